//! `ginproof replay`, on recorded traces and on edited copies of one.

mod command;

use command::{Run, attributes, shell};
use rstest::rstest;

const TRACES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../suites/traces");
const RECORDED: &str = include_str!("../../suites/traces/long-01.jsonl");

/// Replays `bytes` as "my trace.jsonl". `more` continues the shell's line.
fn replay(bytes: impl AsRef<[u8]>, more: &str) -> Run {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("my trace.jsonl"), bytes).unwrap();
    shell(&dir, &format!("ginproof replay 'my trace.jsonl' {more}"))
}

/// The recorded trace with the first `from` replaced.
fn edited(from: &str, to: &str) -> String {
    assert!(RECORDED.contains(from), "{from}");
    RECORDED.replacen(from, to, 1)
}

#[test]
fn every_recorded_trace_replays() {
    shell(TRACES, "ginproof replay *.jsonl").prints(0, "PASS: 24 of 24 traces replay\n");
}

#[test]
fn one_changed_value_is_shown_with_its_line() {
    let expected = "\
trace-differs: calls[1].size is not what the trace has
  at: my trace.jsonl:11
    expected: 7
    actual:   1073741823
  replay: ginproof replay 'my trace.jsonl'

FAIL: 0 of 1 traces replay
";
    replay(edited("size\":1073741823", "size\":7"), "").prints(1, expected);
}

#[test]
fn a_trace_that_is_taken_for_the_junit_file_is_not_overwritten() {
    let line =
        "echo mine >a.jsonl; ginproof replay --junit a.jsonl 2>/dev/null; echo $?; cat a.jsonl";
    let dir = tempfile::tempdir().unwrap();
    shell(&dir, line).prints(0, "2\nmine\n");
}

#[test]
fn junit_has_a_case_for_each_trace() {
    let more = format!("'{TRACES}/long-01.jsonl' --junit j >/dev/null; test $? = 1 && cat j");
    let run = replay(edited("size\":1073741823", "size\":7"), &more).exits(0);
    assert_eq!(attributes(&run.stdout, "testcase", "name").len(), 2);
    run.shows("name=\"my trace.jsonl\" time=\"0\">\n      <failure type=\"trace-differs\"");
    run.shows("long-01.jsonl\" time=\"0\">\n    </testcase>");
}

#[rstest]
#[case(
    "consumed\":[[0,0],[0,0]]",
    "consumed\":[[0,0],[0,1]]",
    "consumed[1][1]"
)]
#[case("counters\":[[0,0,0,0]", "counters\":[[0,0,0]", "counters[0][3]")]
#[case("op\":\"get", "op\":\"put", "calls[0].op")]
#[case("hint\":true", "hint\":false", "calls[0].hint")]
#[case("\"hint\":true,", "", "calls[0].hint")]
#[case("request\":2", "request\":null", "calls[1].request")]
#[case("inline\":\"0x8", "inline\":\"0x9", "calls[2].inline")]
#[case("window\":\"signals", "window\":\"0x1", "calls[2].signal.window")]
#[case("finish\":[", "finish\":[999,", "finish")]
#[case("queue_size\":4", "queue_size\":2", "post")]
fn every_part_of_a_tick_is_compared(#[case] from: &str, #[case] to: &str, #[case] field: &str) {
    let finding = replay(edited(from, to), "--json").finding("trace-differs");
    let expected = format!("{field} is not what the trace has");
    assert_eq!(finding["message"], expected);
}

#[test]
fn a_descriptor_that_the_proxy_refuses_is_a_difference_with_its_cause() {
    let run = replay(edited("\"0xfa6c784c6c00400f\"", "\"0x1\""), "").exits(1);
    run.shows("operation mask 0x0 names no operation");
}

#[test]
fn a_trace_as_people_save_it_replays_too() {
    let upper = RECORDED.split('"').map(|it| match it.starts_with("0x") {
        true => it.to_uppercase(),
        false => it.into(),
    });
    let marked = format!("\u{feff}{RECORDED}");
    for bytes in [
        marked.replace('\n', " \r\n\r\n").into_bytes(),
        RECORDED.replace('\n', "\r").into_bytes(),
        RECORDED.trim_end().into(),
        upper.collect::<Vec<_>>().join("\"").into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        replay(bytes, "").prints(0, "PASS: 1 of 1 traces replay\n");
    }
}

#[test]
fn a_file_that_is_no_trace_is_refused_by_name_and_line() {
    let refuses = |text: &str, cause| {
        let run = replay(text, "").exits(2);
        assert!(run.stderr.starts_with("error: my trace.jsonl: "), "{run:?}");
        run.notes(cause);
    };
    let setup = RECORDED.lines().next().unwrap();
    refuses("", "it has no tick");
    refuses(setup, "it has no tick");
    let twice = format!("{setup}\n\n{setup}");
    refuses(&twice, "line 3: a trace has only one setup line");
    refuses(
        "{\"finish\":[]}",
        "line 1: a trace starts with a setup line",
    );
    refuses(&format!("[{setup}]"), "line 1: it is not a JSON object");
    refuses(&RECORDED[..300], "line 3: EOF while parsing");
    let no_window = "expected \"signals\", \"staging\" or a handle";
    let (ranks, peer) = (
        "ranks is 4097; the range is 1 to 4096",
        "line 3: peer is 2; the range is 0 to 1",
    );
    let signals = "contexts x signals is 8000000000";
    for (from, to, cause) in [
        ("\"signals\",", "\"SIGNALS\",", no_window),
        (
            "format\":1",
            "format\":2,\"new\":0",
            "line 1: it is in format 2",
        ),
        ("ranks\":2", "ranks\":4097", ranks),
        ("\"signals\":3", "\"signals\":4000000000", signals),
        ("_version\":1", "_version\":0", "backend_version is 0"),
        ("peer\":1", "peer\":2", peer),
        ("\"hint\"", "\"hnit\"", "line 11: unknown field `hnit`"),
        (
            "0x2000000063",
            "0xg",
            "line 3: invalid value: string \"0xg\"",
        ),
    ] {
        refuses(&edited(from, to), cause);
    }
    let run = replay([0x80, 0], "").exits(2);
    assert_eq!(run.stderr, "error: my trace.jsonl: it is not text\n");
}
