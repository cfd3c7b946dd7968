//! Many survivors, as people see them.

use ginproof_harness::Finding;
use insta::assert_snapshot;

use super::*;
use crate::model::{Function, Position, Span};

/// A survivor on `line` of `file`, in the function that starts on the last tenth line.
pub(super) fn survivor(file: &str, line: usize, reached: bool) -> Outcome {
    let mut outcome = outcome(line, Verdict::Missed);
    let span = |line, column| Span {
        start: Position { line, column },
        end: Position { line, column: 8 },
    };
    let name = format!("f{}", line / 10);
    let mutant = &mut outcome.mutant;
    mutant.name = format!("{file}:{line}:7: replace * with + in {name}");
    (mutant.file, mutant.span) = (file.into(), span(line, 7));
    mutant.function = Some(Function {
        function_name: name,
        return_type: String::new(),
        span: span(line / 10 * 10, 1),
    });
    outcome.reached_by = Some(Vec::from_iter(reached.then(|| "p::suite good".into())));
    outcome
}

pub(super) fn with(outcomes: impl IntoIterator<Item = Outcome>) -> Results {
    let mut results = passing(&options(Stages::All));
    results.mutation.as_mut().unwrap().outcomes.extend(outcomes);
    results
}

fn in_one_file(many: usize) -> Results {
    with((1..=many).map(|line| survivor("p/a.rs", line, true)))
}

#[test]
fn ten_survivors_keep_their_diffs_and_eleven_are_joined() {
    let few = in_one_file(10);
    assert_eq!(few.for_terminal().condensed, None);
    assert_eq!(few.markdown().matches("\n+x + 2\n").count(), 10);

    let many = in_one_file(11);
    let report = many.for_terminal();
    assert_eq!(report.condensed.unwrap().len(), 1);
    assert_eq!(report.findings, many.findings());
    assert_eq!(report.cases, many.report().cases);
    assert!(report.body.contains(&report.findings[0].replay));
    assert!(!many.markdown().contains("+x + 2"));
}

#[test]
fn many_survivors_are_grouped_by_file_and_function() {
    let reached = [12, 11, 31, 32, 33, 1].map(|line| survivor("p/b.rs", line, true));
    let unreached = [13, 17, 21, 22, 25].map(|line| survivor("p/b.rs", line, false));
    let mut outcomes = [&reached[..], &unreached, &[survivor("p/a.rs", 5, false)]].concat();
    outcomes[2].flaky_test = Some("p::suite odd".into());
    for unbuilt in &mut outcomes[3..5] {
        (unbuilt.only_in_lines_build, unbuilt.reached_by) = (true, Some(Vec::new()));
        unbuilt.detail = Some("the mutants' build lacks a feature".into());
    }
    outcomes[5].mutant.function = None;
    outcomes[5].mutant.name = "p/b.rs:1:7: replace * with +".into();
    let mut results = with(outcomes);
    let run = results.mutation.as_mut().unwrap();
    run.unmatched_exclusions.push("gone".into());

    let block = |it: &Finding| {
        let (place, detail) = (&it.location, it.detail.join("\n"));
        format!("{} at {place:?}\n{detail}\n{}\n\n", it.message, it.replay)
    };
    let condensed = results.for_terminal().condensed.unwrap();
    assert_snapshot!("grouped", String::from_iter(condensed.iter().map(block)));
}

#[test]
fn accepted_survivors_are_neither_listed_nor_counted() {
    let mut results = in_one_file(12);
    results.accepted.excused.survivors.insert(3);
    let joined = &results.for_terminal().condensed.unwrap()[0];
    assert_eq!(joined.message, "11 mutants not caught");
    assert!(!joined.detail.iter().any(|it| it.starts_with("  3:7")));
    results.accepted.excused.survivors.insert(4);
    assert_eq!(results.for_terminal().condensed, None);
}

#[test]
fn survivors_within_the_floor_are_joined_as_a_warning() {
    let mut results = in_one_file(11);
    results.mutant_floor = Some(1.0);
    let line = "**mutant-survived** (warning) at p/a.rs: 11 mutants not caught";
    assert!(results.markdown().contains(line));
}

#[test]
fn many_functions_that_no_test_runs_take_a_line_each() {
    let function = |line: usize| {
        let file = if line < 11 { "p/a.rs" } else { "p/b.rs" };
        let fields = json!({
            "file": file, "unit": "p", "name": format!("f{line}"),
            "first": line, "last": line, "state": "not_run", "is_old": false,
        });
        serde_json::from_value(fields).unwrap()
    };
    let mut results = with([]);
    results.functions = (1..=10).map(function).collect();
    assert_eq!(results.for_terminal().condensed, None);

    results.functions.push(function(11));
    let (joined, all) = (
        results.for_terminal().condensed.unwrap(),
        results.findings(),
    );
    assert_eq!((joined.len(), &joined[1]), (2, &all[10]));
    assert_eq!(joined[0].detail.len(), 10);
    assert_eq!(joined[0].detail[9], "10    no test runs f10");
    assert!(results.markdown().contains("at p/a.rs: 10 findings"));
}

#[test]
fn a_summary_folds_and_cuts_a_long_list() {
    let text = in_one_file(5000).markdown();
    assert!(text.contains("at p/a.rs: 5000 mutants not caught\n\n<details>"));
    assert!(text.contains("  1:7     replace * with +\n"));
    assert!(text.contains("\nand 5401 more lines; see report.html\n"));
    assert!(!text.contains("Left out"));
}

#[test]
fn a_long_summary_fits_a_comment_and_says_what_it_left_out() {
    let mut results = with((0..1000).map(|file| survivor(&format!("p/{file}.rs"), 1, true)));
    results.no_verdict = Some("the disk is full. ".repeat(20));
    let text = results.markdown();
    let left_out = 1000 - text.matches("**mutant-survived**").count();
    assert!((40_000..65_536).contains(&text.len()));
    assert!(text.contains(&format!("Left out for length: {left_out} sections")));
    assert!(text.contains("the disk is full"));
}
