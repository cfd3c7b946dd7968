//! Slices of the matrix, which between them have every collective, type and mode.

use ginproof_checks::testbed::Processes::{self, Multi, Single};
use ginproof_harness::{CaseStatus, Report};
use rstest::rstest;
use serial_test::file_serial;

use crate::{findings, options, run, run_with, run_with_variable, statuses};

#[track_caller]
fn assert_passed(report: &Report, cases: usize) {
    assert_eq!(findings(report), [""; 0]);
    assert_eq!(statuses(report), vec![CaseStatus::Passed; cases]);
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
    let report = run_with_variable(options(3, processes, cases), "GINPROOF_SHM_CHAOS", "7");
    assert_passed(&report, 45);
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
    let before: Vec<_> = std::env::vars_os().collect();
    let options = options(2, Multi, "Broadcast.u32.n4314.in-place.direct");
    let report = run_with(options, |point| {
        let flag = u8::from(point.case.ends_with("reg-on")).to_string();
        let names = ["SINGLE_PROC_MEM_REG_ENABLE", "CUMEM_ENABLE", "WIN_ENABLE"];
        let value = |name| std::env::var(format!("NCCL_{name}")).unwrap();
        assert_eq!(names.map(value), [&flag, "1", "1"]);
        assert_eq!(value("LSA_TEAM_SIZE"), "0");
    });
    assert_passed(&report, 2);
    assert_eq!(std::env::vars_os().collect::<Vec<_>>(), before);
}
