//! Slices of the matrix, which between them have every collective, type and mode.

use ginproof_checks::testbed::Processes::{self, Multi, Single};
use ginproof_checks::testbed::{Standing, Step, Swept};
use rstest::rstest;
use serial_test::file_serial;

use crate::{options, problems, run, run_with, set_in_worker};

#[track_caller]
fn assert_passed(swept: &Swept, cases: usize) {
    assert_eq!(problems(swept), [""; 0]);
    assert_eq!(
        (swept.count(Standing::Passed), swept.cases.len()),
        (cases, cases)
    );
}

#[rstest]
#[file_serial(path => "/proc/self/comm")]
fn every_collective_type_and_mode_passes(#[values(Single, Multi)] processes: Processes) {
    let cases = "n4314 AllToAll.n5003 Scatter.n4096";
    assert_passed(&run(&options(2, processes, cases)), 174);
}

#[rstest]
#[file_serial(path => "/proc/self/comm")]
fn more_ranks_pass(
    #[values((3, Single), (4, Multi), (8, Single), (8, Multi))] shape: (u32, Processes),
) {
    let cases = "reg-off.direct AllReduce.e5m2.n3";
    assert_passed(&run(&options(shape.0, shape.1, cases)), 19);
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn one_rank_is_its_own_root() {
    assert_passed(&run(&options(1, Multi, "reg-off.graph")), 15);
}

#[rstest]
#[file_serial(path => "/proc/self/comm")]
fn chaos_changes_no_result(#[values(Single, Multi)] processes: Processes) {
    let cases = "reg-off u8.n1.graph AllGather.u8.n1048575.direct AllReduce.f16.n1";
    let swept = run_with(options(3, processes, cases), |point| {
        if point.step == Step::Init {
            set_in_worker("GINPROOF_SHM_CHAOS", "7");
        }
    });
    assert_passed(&swept, 45);
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn a_sum_of_many_pieces_passes() {
    let case = "ReduceScatter.f16.n1048575.in-place.graph";
    assert_passed(&run(&options(2, Multi, case)), 1);
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn the_environment_is_the_workers_alone() {
    const FLAG: &str = "NCCL_SINGLE_PROC_MEM_REG_ENABLE";
    let before: Vec<_> = std::env::vars_os().collect();
    let swept = run_with(
        options(2, Multi, "Broadcast.u32.n4314.in-place.direct"),
        |point| {
            let flag = if point.case.ends_with("reg-on") {
                "1"
            } else {
                "0"
            };
            let seen = [
                FLAG,
                "NCCL_CUMEM_ENABLE",
                "NCCL_WIN_ENABLE",
                "NCCL_LSA_TEAM_SIZE",
            ];
            assert_eq!(
                seen.map(|name| std::env::var(name).unwrap()),
                [flag, "1", "1", "0"]
            );
        },
    );
    assert_passed(&swept, 2);
    assert_eq!(std::env::vars_os().collect::<Vec<_>>(), before);
}
