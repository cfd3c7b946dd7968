//! One finding for each cause, and what it says.

use rstest::rstest;

use crate::Folder;
use crate::command::{column, text};
use crate::programs::{place_of, programs};

#[rstest]
#[case("exits", "leak", 20)]
#[case("returns", "leak", 20)]
#[case("asserts", "abort", 40)]
fn forty_checks_that_give_up_are_one_short_finding(
    programs: Folder,
    #[case] mode: &str,
    #[case] id: &str,
    #[case] failed_sites: usize,
) {
    let run = programs.torture(&format!("-- ./program {mode}")).exits(1);
    run.shows(&format!("      and {} more\n", failed_sites - 4));
    assert!(run.stdout.lines().count() <= 20, "{}", run.stdout);
    let run = programs.torture(&format!("--json -- ./program {mode}"));
    let finding = run.finding(id);
    let detail = text(&finding["detail"]).lines();
    let others = detail.filter(|line| line.contains("(once:"));
    assert_eq!(others.count(), failed_sites - 1);
}

#[rstest]
fn two_leaks_in_two_functions_stay_apart(programs: Folder) {
    let expected = [2, 6].map(|call| format!("leak: when call {call}, hipMemset, fails"));
    assert_eq!(programs.findings("-- ./program two_leaks"), expected);
}

#[rstest]
fn crashes_are_told_apart_by_where_they_happen(programs: Folder) {
    let run = programs.torture("--json -- ./program two_crashes");
    let report = run.finds(&["crash", "crash"]);
    let details = column(&report["findings"], "detail");
    for (detail, mark) in details.iter().zip(["crash: shared", "crash: own"]) {
        let place = format!("  that happened at {}", place_of(mark));
        assert!(text(detail).contains(&place), "{detail}");
    }
}

#[rstest]
fn the_leaks_of_a_run_with_no_fault_are_one_finding(programs: Folder) {
    let run = programs.torture("-- ./program leaks_in_a_loop").exits(1);
    run.shows("and so are 2 more from there\n    dev#3 (8 B)");
    run.shows("findings 1\n");
}

#[rstest]
fn a_site_that_always_leaks_does_not_hide_one_more_leak(programs: Folder) {
    let expected = [
        "leak: with no call failed",
        "leak: when call 3, hipSetDevice, fails",
    ];
    let found = programs.findings("-- ./program leaks_one_more_on_an_error");
    assert_eq!(found, expected);
}

#[rstest]
fn a_race_names_both_of_its_lines_once(programs: Folder) {
    let [first, second] = ["race: first", "race: second"].map(place_of);
    let run = programs.torture("--allow leak,race -- ./program races");
    let run = run.exits(1);
    run.shows("call 3, hipMemset and written by call 4, hipMemsetAsync, with no order");
    run.shows(&format!("the first call is at {first}"));
    run.shows(&format!("the second is at {second}"));
    assert_eq!(run.stdout.matches("with no order").count(), 1);

    let alone = programs.shell("LD_LIBRARY_PATH=hip/lib ./program races");
    let alone = alone.exits(1);
    alone.notes(&format!("hipMemset ({first}"));
    alone.notes(&format!("hipMemsetAsync ({second}"));
}

#[rstest]
fn a_cpu_access_to_device_memory_names_the_block(programs: Folder) {
    let touched = "the CPU touched dev#0+8 (64 B) from call 1, hipMalloc, which it can't reach";
    let run = programs.torture("--json -- ./program touches_device_memory");
    let crash = format!("the command died of SIGSEGV: {touched}");
    assert!(text(&run.finding("crash")["detail"]).starts_with(&crash));

    let command = "./program touches_device_memory 1";
    programs
        .torture(&format!("-- {command}"))
        .refuses(3, &crash);
    let alone = programs.shell(&format!("LD_LIBRARY_PATH=hip/lib {command}; exit $?"));
    alone.exits(139).notes(&format!("ginproof: {touched}\n"));
}
