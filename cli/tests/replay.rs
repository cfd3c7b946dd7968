//! `ginproof replay`, on recorded traces and on edited copies of one.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

fn traces() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../suites/traces")
}

fn recorded() -> String {
    std::fs::read_to_string(traces().join("long-01.jsonl")).unwrap()
}

/// Replays `bytes` as "my trace.jsonl", and returns the exit status and all output.
fn replay(bytes: impl AsRef<[u8]>, flags: &[&str]) -> (i32, String) {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("my trace.jsonl"), bytes).unwrap();
    run(Command::new(env!("CARGO_BIN_EXE_ginproof"))
        .current_dir(&dir)
        .args(["replay", "my trace.jsonl"])
        .args(flags))
}

fn run(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

/// The recorded trace with the first `from` replaced.
fn edited(from: &str, to: &str) -> String {
    assert!(recorded().contains(from), "{from}");
    recorded().replacen(from, to, 1)
}

#[test]
fn every_recorded_trace_replays() {
    let files = traces()
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files = files.filter(|path| path.extension().is_some_and(|it| it == "jsonl"));
    let outcome = run(Command::new(env!("CARGO_BIN_EXE_ginproof"))
        .arg("replay")
        .args(files));
    assert_eq!(outcome, (0, "PASS: 24 of 24 traces replay\n".into()));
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
    assert_eq!(
        replay(edited("\"size\":1073741823", "\"size\":7"), &[]),
        (1, expected.into())
    );
}

#[test]
fn junit_has_a_case_for_each_trace() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let good = traces().join("long-01.jsonl");
    let flags = [
        good.to_str().unwrap(),
        "--junit",
        file.path().to_str().unwrap(),
    ];
    let (status, _) = replay(edited("\"size\":1073741823", "\"size\":7"), &flags);
    let xml = std::fs::read_to_string(file).unwrap();
    let parts = [
        r#"tests="2" failures="1""#,
        "name=\"my trace.jsonl\" time=\"0\">\n      <failure type=\"trace-differs\"",
        "long-01.jsonl\" time=\"0\">\n    </testcase>",
    ];
    assert!(
        status == 1 && parts.iter().all(|it| xml.contains(it)),
        "{xml}"
    );
}

#[test]
fn every_part_of_a_tick_is_compared() {
    for (from, to, field) in [
        (
            "\"consumed\":[[0,0],[0,0]]",
            "\"consumed\":[[0,0],[0,1]]",
            "consumed[1][1]",
        ),
        (
            "\"counters\":[[0,0,0,0]",
            "\"counters\":[[0,0,0]",
            "counters[0][3]",
        ),
        ("\"op\":\"get\"", "\"op\":\"put\"", "calls[0].op"),
        ("\"hint\":true", "\"hint\":false", "calls[0].hint"),
        ("\"hint\":true,", "", "calls[0].hint"),
        ("\"request\":2", "\"request\":null", "calls[1].request"),
        ("\"inline\":\"0x8", "\"inline\":\"0x9", "calls[2].inline"),
        (
            "\"window\":\"signals\"",
            "\"window\":\"0x1\"",
            "calls[2].signal.window",
        ),
        ("\"finish\":[", "\"finish\":[999,", "finish"),
        ("\"queue_size\":4", "\"queue_size\":2", "post"),
    ] {
        let (status, json) = replay(edited(from, to), &["--json"]);
        let finding = &serde_json::from_str::<Value>(&json).unwrap()["findings"][0];
        assert_eq!(
            (status, &finding["id"]),
            (1, &"trace-differs".into()),
            "{field}"
        );
        assert_eq!(
            finding["message"],
            format!("{field} is not what the trace has")
        );
    }
}

#[test]
fn a_descriptor_that_the_proxy_refuses_is_a_difference_with_its_cause() {
    let (status, text) = replay(edited("\"0xfa6c784c6c00400f\"", "\"0x1\""), &[]);
    assert_eq!(status, 1);
    assert!(
        text.contains("operation mask 0x0 names no operation"),
        "{text}"
    );
}

#[test]
fn a_trace_as_people_save_it_replays_too() {
    let clean = recorded();
    let upper = clean.split('"').map(|it| {
        if it.starts_with("0x") {
            it.to_uppercase()
        } else {
            it.into()
        }
    });
    let utf16 = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for bytes in [
        format!("\u{feff}{}", clean.replace('\n', " \r\n\r\n")).into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
        clean.trim_end().into(),
        upper.collect::<Vec<_>>().join("\"").into_bytes(),
        utf16,
    ] {
        assert_eq!(
            replay(bytes, &[]),
            (0, "PASS: 1 of 1 traces replay\n".into())
        );
    }
}

#[test]
fn a_file_that_is_no_trace_is_refused_by_name_and_line() {
    let setup = recorded().lines().next().unwrap().to_owned();
    for (text, cause) in [
        (String::new(), "it has no tick"),
        (setup.clone(), "it has no tick"),
        (
            format!("{setup}\n\n{setup}"),
            "line 3: a trace has only one setup line",
        ),
        (
            "{\"finish\":[]}".into(),
            "line 1: a trace starts with a setup line",
        ),
        (format!("[{setup}]"), "line 1: it is not a JSON object"),
        (
            edited("\"signals\",", "\"SIGNALS\","),
            "expected \"signals\", \"staging\" or a handle",
        ),
        (recorded()[..300].into(), "line 3: EOF while parsing"),
        (
            edited("\"format\":1", "\"format\":2,\"new\":0"),
            "line 1: it is in format 2",
        ),
        (
            edited("\"ranks\":2", "\"ranks\":4097"),
            "ranks is 4097; the range is 1 to 4096",
        ),
        (
            edited("\"signals\":3", "\"signals\":4000000000"),
            "contexts x signals is 8000000000",
        ),
        (
            edited("\"backend_version\":1", "\"backend_version\":0"),
            "backend_version is 0",
        ),
        (
            edited("\"peer\":1", "\"peer\":2"),
            "line 3: peer is 2; the range is 0 to 1",
        ),
        (
            edited("\"hint\"", "\"hnit\""),
            "line 11: unknown field `hnit`",
        ),
        (
            edited("\"0x2000000063\"", "\"0xg\""),
            "line 3: invalid value: string \"0xg\"",
        ),
    ] {
        let (status, output) = replay(text, &[]);
        assert_eq!(status, 2, "{output}");
        assert!(
            output.starts_with("error: my trace.jsonl: ") && output.contains(cause),
            "{output}"
        );
    }
    assert_eq!(
        replay([0x80, 0], &[]),
        (2, "error: my trace.jsonl: it is not text\n".into())
    );
}
