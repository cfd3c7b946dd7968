//! `--shard`, the launcher's rank, and `ginproof merge`

use rstest::rstest;

use crate::command::GINPROOF;
use crate::tree::{DOUBLE, NOT_RUN, Run, TEST, Tree, UNTESTED};

#[test]
fn merged_shards_give_the_verdict_of_a_whole_run() {
    let tree = Tree::package(&[DOUBLE, UNTESTED, TEST]);
    let ids = [
        "floor-missed",
        NOT_RUN,
        "mutant-survived",
        "mutant-survived",
        "mutant-survived",
    ];
    tree.configure("floors.src = 100");
    let whole = tree.json("gate --out whole").finds(&ids);
    for shard in 0..2 {
        let run = tree.json(&format!("gate --shard {shard}/2 --out s{shard}"));
        run.shows(&format!("\"summary\": \"shard {shard}/2 only: "));
    }
    let merged = tree.json("merge s1 s0 --out merged").finds(&ids);
    for key in ["findings", "units", "summary", "uncovered"] {
        assert_eq!(merged[key], whole[key]);
    }
    for file in [
        "lcov.info",
        "ginproof.sarif",
        "mutants.out/caught.txt",
        "mutants.out/missed.txt",
    ] {
        let read = |dir| tree.read(&format!("{dir}/{file}"));
        assert_eq!(read("merged"), read("whole"));
    }
}

#[test]
fn a_merge_takes_each_shard_of_one_run_exactly_once() {
    // One mutant, so one of the shards is empty.
    let tree =
        Tree::package(&["pub fn yes() -> bool { true }\n#[test] fn t() { assert!(yes()) }\n"]);
    let shard = |args: &str| tree.json(&format!("mutants {args}")).passes();
    shard("--shard 0/2 --out s0");
    shard("--shard 1/2 --out s1");
    let report = tree.json("merge s0 s1").passes();
    assert_eq!(report["summary"], "1 of 1 mutant caught");

    let refuses = |args, cause| tree.text(&format!("merge s0 {args}")).refuses(2, cause);
    refuses("target/ginproof --out x", "is not a shard");
    refuses("", "missing shard 1/2");
    assert_eq!(tree.reports_in("target/ginproof"), [""; 0]);
    refuses("s1 s1", "repeated shard 1/2");
    refuses("s1 s2", "s2 holds no results.json");
    refuses("s1 --out s0", "would replace");

    let results = tree.read("s1/results.json");
    tree.write("cut/results.json", &results[..results.len() / 2]);
    refuses("cut", "damaged");
    tree.write("new/results.json", r#"{"version": 9}"#);
    refuses("new", "format version 9");

    shard("--shard 1/3 --out third");
    refuses("third", "one is among 3 shards, one among 2");
    shard("--shard 1/2 --all-features --out other");
    refuses("other", "mismatched shards");
    tree.write("tests/more.rs", "#[test] fn t() {}");
    shard("--shard 1/2 --out other");
    refuses("other", "mismatched shards");
}

#[test]
fn a_failing_test_fails_the_merge() {
    let tree = Tree::package(&[DOUBLE, "#[test] fn broken() { panic!() }"]);
    for shard in 0..2 {
        let run = tree.text(&format!("gate --shard {shard}/2 --out all/{shard}"));
        assert_eq!(run.status, Some(1));
    }
    let report = tree.json("merge all").finds(&["test-failed"]);
    assert!(report["total"]["mutants"].is_null());
}

#[test]
fn launched_ranks_take_a_shard_each_in_one_directory() {
    let tree = Tree::package(&[DOUBLE, TEST]);
    let old = "target/ginproof/shard-2-of-3/results.json";
    tree.write(old, "left by a launch of three");
    let launch = |rank| {
        let place = [("SLURM_PROCID", rank), ("SLURM_STEP_NUM_TASKS", "2")];
        let _ = Run::of(tree.command("gate").envs(place)).exits(0);
    };
    std::thread::scope(|threads| {
        threads.spawn(|| launch("1"));
        launch("0");
    });
    for _again in 0..2 {
        let report = tree.json("merge target/ginproof").passes();
        assert_eq!(report["total"]["mutants"]["caught"], 5);
    }
}

/// `$0` is `ginproof`.
#[rstest]
#[case::srun_pty("SLURM_PTY_PORT=40000 \"$0\" gate --json")]
#[case::srun_pty_with_pmi("SLURM_PTY_PORT=40000 PMI_RANK=0 PMI_SIZE=8 \"$0\" gate --json")]
#[case::any_launchers_shell(
    "echo '\"$G\" gate --json; exit' | G=$0 OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=8 sh"
)]
fn an_interactive_shell_under_a_launcher_is_no_shard(#[case] line: &str) {
    let tree = Tree::package(&[DOUBLE, UNTESTED, TEST]);
    let script = format!("export SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=8; {line}");
    let run = Run::of(tree.program("sh").args(["-c", &script, GINPROOF]));
    run.notes("this process does all the work");
    let report = run.finds(&[
        NOT_RUN,
        "mutant-survived",
        "mutant-survived",
        "mutant-survived",
    ]);
    assert_eq!(report["total"]["mutants"]["caught"], 5);
}

#[test]
fn shards_of_an_earlier_source_merge_only_outside_the_workspace() {
    let tree = Tree::package(&[DOUBLE, TEST]);
    tree.json("mutants --shard 0/1 --out s0").passes();
    tree.write("tests/new.rs", "#[test] fn broken() { panic!() }");
    tree.text("merge s0").refuses(2, "stale shards");
    assert_eq!(tree.reports_in("target/ginproof"), [""; 0]);
    tree.text("merge s0 --dir absent --out o")
        .refuses(2, "not a directory");
    tree.write("Cargo.toml", "[");
    tree.text("merge s0")
        .refuses(2, "no usable Cargo workspace");
    tree.json("merge s0 --dir ..").passes();
}

#[test]
fn a_run_keeps_other_shards_tests_out_while_it_confirms_a_kill() {
    // With the mutant on, the test notes whether another shard could have started a test.
    let tree = Tree::empty();
    let (source, log) = (tree.root.join("src"), tree.root.with_file_name("log"));
    let test = format!(
        "#[test] fn t() {{
            if yes() {{ return }}
            let is_open = std::fs::File::open({source:?}).unwrap().try_lock_shared().is_ok();
            let log = std::fs::read_to_string({log:?}).unwrap();
            std::fs::write({log:?}, log + if is_open {{ \"open \" }} else {{ \"closed \" }}).unwrap();
            panic!();
        }}"
    );
    tree.configure("").library(&[crate::tree::YES, &test]);
    for (engine, runs) in [
        ("woven", "open open closed "),
        ("rebuild", "open closed closed "),
    ] {
        tree.write("../log", "");
        tree.json(&format!("mutants --engine {engine}")).passes();
        assert_eq!(tree.read("../log"), runs);
    }
}
