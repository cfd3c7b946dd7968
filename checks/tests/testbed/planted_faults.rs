//! Each planted fault is caught, with its place and both values.

use std::cell::RefCell;
use std::io::Write;

use ginproof_checks::testbed::Processes::{self, Multi, Single};
use ginproof_checks::testbed::{HookPoint, Step};
use ginproof_harness::Report;
use rstest::rstest;
use serial_test::file_serial;

use crate::{findings, options, run_with, run_with_variable};

/// Has `plant` spoil what rank 1 ends with. Returns the one finding, and the bits that
/// the `size` bytes at `at` had, as a report writes them.
fn spoil(case: &str, at: (isize, usize), plant: impl Fn(&HookPoint) + 'static) -> [String; 2] {
    let options = options(2, Multi, &format!("{case}.direct.reg-on"));
    let report = run_with(options, move |point| {
        if (point.step, point.rank) == (Step::Validate, 1) {
            let bytes = point.read(at.0, at.1).into_iter().rev();
            let bits = String::from_iter(bytes.map(|byte| format!("{byte:02x}")));
            // Not `eprint!`, which `cargo test` would capture.
            let _ = write!(std::io::stderr(), "0x{bits}");
            plant(point);
        }
    });
    [only(&report), report.findings[0].detail[0][2..].to_owned()]
}

fn only(report: &Report) -> String {
    let [finding] = findings(report).try_into().unwrap();
    finding
}

#[track_caller]
fn assert_reads(finding: &str, start: &str, end: &str) {
    assert!(finding.starts_with(start), "{finding}");
    assert!(finding.ends_with(end), "{finding}");
}

#[rstest]
#[case("AllReduce.f64", 8, "")]
#[case("AllReduce.f32", 4, "")]
#[case("Reduce.f16", 2, "")]
#[case("ReduceScatter.bf16", 2, "")]
#[case("AllReduce.e4m3", 1, " (OCP)")]
#[case("ReduceScatter.e5m2", 1, " (OCP)")]
#[file_serial(path => "/proc/self/comm")]
fn a_zeroed_element_is_caught(#[case] case: &str, #[case] size: usize, #[case] family: &str) {
    let at = 4313 * size as isize;
    let zero = move |point: &HookPoint| point.write(at, &vec![0; size]);
    let [finding, right] = spoil(&format!("{case}.n4314.in-place"), (at, size), zero);
    let zeros = "00".repeat(size);
    let start =
        format!("wrong-output: rank 1{family}: output element 4313 is 0.0 (0x{zeros}), not ");
    assert_reads(&finding, &start, &format!(" ({right})"));
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn an_fp8_case_runs_in_both_families() {
    let passes = RefCell::new(0);
    let [finding, _] = spoil("Reduce.e4m3.n1.in-place", (0, 1), move |point| {
        if passes.replace(1) == 1 {
            point.write(0, &[0x80]);
        }
    });
    let start = "wrong-output: rank 1 (FNUZ): output element 0 is NaN (0x80), not ";
    assert!(finding.starts_with(start), "{finding}");
}

/// The second case shares its buffers with the first, and its call leaves them as they were.
#[rstest]
#[case("Broadcast.u32.out-of-place", "4294967295 (0xffffffff)")]
#[case("Reduce.f32.out-of-place", "NaN (0xffffffff)")]
#[case("AllReduce.f32.out-of-place", "NaN (0xffffffff)")]
#[case("Broadcast.u32.in-place", "")]
#[case("AllReduce.f32.in-place", "")]
#[file_serial(path => "/proc/self/comm")]
fn an_output_that_was_not_written_is_caught(#[case] case: &str, #[case] found: &str) {
    let before = RefCell::new(Vec::new());
    let options = options(2, Single, &format!("{case}.reg-off"));
    let report = run_with(options, move |point| {
        match (point.step, point.rank, point.case.contains("graph")) {
            (Step::Execute, 1, true) => *before.borrow_mut() = point.read(0, 4 * 4314),
            (Step::Validate, 1, true) => point.write(0, &before.borrow()),
            _ => {}
        }
    });
    let finding = only(&report);
    let start = format!("wrong-output: rank 1: output element 0 is {found}");
    assert!(finding.starts_with(&start), "{finding}");
    assert_eq!(finding.ends_with("it was never written"), !found.is_empty());
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn the_result_of_the_case_before_is_caught() {
    let stale = RefCell::new(None);
    let options = options(2, Multi, "AllReduce.out-of-place.reg-off");
    let report = run_with(options, move |point| {
        if (point.step, point.rank) == (Step::Validate, 0) {
            point.write(0, stale.borrow_mut().get_or_insert(point.read(0, 4 * 4314)));
        }
    });
    let start = "wrong-output: rank 0: output element 0 is ";
    assert_reads(&only(&report), start, "");
}

#[rstest]
#[file_serial(path => "/proc/self/comm")]
fn swapped_ranks_are_caught_in_one_byte(
    #[values("AllGather", "AllToAll", "Gather")] collective: &str,
) {
    let swap = |point: &HookPoint| point.write(0, &[point.read(1, 1), point.read(0, 1)].concat());
    let [finding, bits] = spoil(&format!("{collective}.u8.n1.out-of-place"), (0, 2), swap);
    let [right, found] = u16::from_str_radix(&bits[2..], 16).unwrap().to_le_bytes();
    let values = format!("{found} ({found:#04x}), not {right} ({right:#04x})");
    let expected = format!("wrong-output: rank 1: output element 0 is {values}");
    assert_eq!(finding, expected);
}

#[rstest]
#[case("AllGather.u8.n7.out-of-place", 14, "after the output")]
#[case("AllGather.u8.n7.out-of-place", -1, "before the output")]
#[case("AllReduce.f16.n3.in-place", 6, "after the buffer")]
#[file_serial(path => "/proc/self/comm")]
fn an_overrun_of_one_byte_is_caught(#[case] case: &str, #[case] at: isize, #[case] place: &str) {
    let [finding, guard] = spoil(case, (at, 1), move |point| point.write(at, &[7]));
    let expected = format!("overrun: rank 1: byte 1 {place} is 0x07, not {guard}");
    assert_eq!(finding, expected);
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn an_overrun_into_the_rest_of_the_input_is_caught() {
    let [finding, right] = spoil("Scatter.u8.n1.in-place", (-1, 1), |point| {
        point.write(-1, &[0])
    });
    let start = "input-changed: rank 1: input element 0 is 0 (0x00), not ";
    assert_reads(&finding, start, &format!("({right})"));
}

#[rstest]
#[case(Single, "on", "0", "=1, \"allows NVLS registration\" is false")]
#[case(Single, "off", "1", "=0, \"allows NVLS registration\" is true")]
#[case(Multi, "on", "0", "=1, \"prepares tasks in jobs\" is false")]
#[file_serial(path => "/proc/self/comm")]
fn a_flag_that_does_not_arrive_is_caught(
    #[case] processes: Processes,
    #[case] flag: &str,
    #[case] seen: &'static str,
    #[case] message: &str,
) {
    let case = format!("Broadcast.u32.n4314.in-place.direct.reg-{flag}");
    let name = "NCCL_SINGLE_PROC_MEM_REG_ENABLE";
    let report = run_with_variable(options(2, processes, &case), name, seen);
    assert_eq!(only(&report), format!("W20: with {name}{message}"));
}

/// Without windows there is nothing to test, which must not pass.
#[rstest]
#[file_serial(path => "/proc/self/comm")]
fn a_call_that_fails_is_named(#[values(Single, Multi)] processes: Processes) {
    let options = options(2, processes, "Gather.u8.n1.in-place.graph");
    let report = run_with_variable(options, "NCCL_WIN_ENABLE", "0");
    let end = ": this communicator has no symmetric memory";
    assert_reads(&only(&report), "call-failed: rank ", end);
}

/// With that variable the windows never free their flat range (A4).
#[rstest]
#[file_serial(path => "/proc/self/comm")]
fn a_leak_is_caught_once_the_communicators_have_gone(
    #[values(Single, Multi)] processes: Processes,
) {
    let options = options(2, processes, "Gather.u8.n1.in-place.graph");
    let report = run_with_variable(options, "NCCL_CUMEM_SKIP_FREE", "1");
    assert_reads(&only(&report), "unclean: leak: va#", "");
}
