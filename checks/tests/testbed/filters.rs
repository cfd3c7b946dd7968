//! The matrix, and what narrows it.

use std::collections::BTreeSet;

use ginproof_checks::testbed::{self, Options, RcclVariables};
use ginproof_harness::{CaseFilter, CaseStatus, Error, Report};
use rstest::rstest;
use serial_test::file_serial;

use crate::LONG_TIMEOUT;

/// `variables` holds assignments, with spaces between them.
fn filtered(variables: &str, pattern: &str) -> Result<Options, Error> {
    let value = |name: &str| {
        let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
        pairs.find(|pair| pair.0 == name).map(|pair| pair.1.into())
    };
    Ok(Options {
        variables: RcclVariables::read(value)?,
        cases: CaseFilter::new(pattern.split_whitespace()),
        timeout: Some(LONG_TIMEOUT),
        ..Options::default()
    })
}

fn run(variables: &str, pattern: &str) -> Result<Report, Error> {
    testbed::run(None, &filtered(variables, pattern)?, &drop)
}

fn count(variables: &str, pattern: &str) -> usize {
    filtered(variables, pattern).unwrap().names().unwrap().len()
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn the_matrix_has_626_different_cases() {
    let names = Options::default().names().unwrap();
    assert_eq!((names.len(), BTreeSet::from_iter(&names).len()), (626, 626));
    let collectives = "AllGather AllReduce AllToAll Broadcast Gather Reduce ReduceScatter Scatter";
    let count_of = |collective| count("", &format!("{collective}.reg-on"));
    let each = Vec::from_iter(collectives.split(' ').map(count_of));
    assert_eq!(each, [112, 144, 28, 32, 32, 48, 168, 32]);
    assert_eq!([count("", "reg-off"), count("", "n4314.REG-OFF")], [30, 30]);
}

#[rstest]
#[case("UT_DATATYPES=ncclUint8", 59)]
#[case("UT_DATATYPES=ncclFloat64;ncclInt8,ncclFloat16,", 120)]
#[case("UT_DATATYPES=ncclFloat8e4m3", 60)]
#[case("UT_DATATYPES=ncclFp8E5M2", 60)]
#[case("UT_DATATYPES= UT_REDOPS=max,Sum", 626)]
#[file_serial(path => "/proc/self/comm")]
fn types_and_operations_narrow_the_cases(#[case] variables: &str, #[case] cases: usize) {
    assert_eq!(count(variables, ""), cases);
}

const ONE_CASE: &str = "Broadcast.u8.n1.in-place.direct";

#[rstest]
#[case("", "2s 2m 3s 3m 4s 4m 8s 8m")]
#[case("UT_MAX_GPUS=5 UT_PROCESS_MASK=1", "2s 3s 4s 5s")]
#[case(
    "UT_MIN_GPUS=1 UT_MAX_GPUS=5 UT_POW2_GPUS=1 UT_PROCESS_MASK=2",
    "1m 2m 4m"
)]
#[file_serial(path => "/proc/self/comm")]
fn ranks_and_processes_follow_their_filters(#[case] variables: &str, #[case] shapes: &str) {
    let report = run(variables, ONE_CASE).unwrap();
    let ran = report.cases.iter().map(|case| {
        assert_eq!(case.status, CaseStatus::Passed);
        let processes = case.fields["processes"].as_str().unwrap();
        format!("{}{processes:.1}", case.fields["ranks"])
    });
    assert_eq!(ran.collect::<Vec<_>>().join(" "), shapes);
}

#[rstest]
#[case("UT_DATATYPES=ncclInt8", "no case")]
#[case("UT_REDOPS=prod", "no case")]
#[case("UT_MIN_GPUS=4 UT_MAX_GPUS=3", "no number of ranks")]
#[case("UT_PROCESS_MASK=0", "no process mode")]
#[file_serial(path => "/proc/self/comm")]
fn nothing_left_is_not_a_pass(#[case] variables: &str, #[case] message: &str) {
    let error = run(variables, ONE_CASE).unwrap_err();
    let is_expected = matches!(&error, Error::CannotRun(why) if why.contains(message));
    assert!(is_expected, "{error}");
}

#[rstest]
#[case(
    "UT_DATATYPES=float",
    "",
    "UT_DATATYPES has \"float\", which is none of ncclInt8,"
)]
#[case("UT_MIN_GPUS=two", "", "UT_MIN_GPUS=\"two\" is not a whole number")]
#[case("UT_MAX_GPUS=4000000000", "", "one machine runs 1 to 64 ranks")]
#[case(
    "",
    "AllToAll.in-place",
    "no case has every word of \"AllToAll.in-place\""
)]
#[file_serial(path => "/proc/self/comm")]
fn a_mistake_is_refused(#[case] variables: &str, #[case] pattern: &str, #[case] message: &str) {
    let error = run(variables, pattern).unwrap_err();
    let is_expected = matches!(&error, Error::BadInput(why) if why.starts_with(message));
    assert!(is_expected, "{error}");
}
