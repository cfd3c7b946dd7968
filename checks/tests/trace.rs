//! The format and the limits of a trace, as `docs/traces.md` states them.

use std::path::Path;

use ginproof_fakes::Rig;
use ginproof_suites::trace::{Trace, TraceError, replay};
use rstest::rstest;
use serde_json::{Value, json};

/// The recorder of commit 59dc239 wrote this, with every kind of line and every field. It stands
/// for the traces that users have stored, so it must never be regenerated or edited.
const STORED: &str = include_str!("fixtures/trace-59dc239.jsonl");

fn open(bytes: &[u8]) -> Result<Trace, TraceError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Trace::open(file.path())
}

#[test]
fn a_trace_from_an_earlier_version_is_read_whole_and_replays() {
    let trace = open(STORED.as_bytes()).unwrap();
    assert_eq!(trace.to_string(), STORED);
    assert_eq!(replay(&Rig::new(), &trace), Ok(()));
}

#[test]
fn utf_16_is_read_in_either_byte_order_and_broken_text_is_refused() {
    let marked = format!("\u{feff}{STORED}");
    for encode in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes = Vec::from_iter(marked.encode_utf16().flat_map(encode));
        assert_eq!(open(&bytes).unwrap().to_string(), STORED);
        let lone_surrogate = [&bytes[..], &encode(0xD800)].concat();
        for broken in [&bytes[..bytes.len() - 1], &lone_surrogate, b"{\xFF}"] {
            assert!(matches!(open(broken), Err(TraceError::NotText)));
        }
    }
}

/// Parses a trace whose setup is the smallest, but for `changes`.
fn parse(changes: &Value) -> Result<Trace, TraceError> {
    let mut setup = json!({
        "format": 1, "ranks": 1, "contexts": 1, "signals": 0, "counters": 0, "backend_version": 1,
        "max_recvs": 1, "queue_size": 1, "poll_batch": 1, "flush_returns_request": true,
    });
    let fields = setup.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    let tick = json!({"tick": {"calls": [], "consumed": [], "counters": []}});
    Trace::parse(&format!("{}\n{tick}", json!({ "setup": setup })))
}

#[rstest]
#[case::ranks("ranks", json!({"ranks": 4096}), "ranks is 4097")]
#[case::contexts("contexts", json!({"contexts": 256}), "contexts is 257")]
#[case::max_recvs("max_recvs", json!({"max_recvs": 1024}), "max_recvs is 1025")]
#[case::signals("signals", json!({"contexts": 2, "signals": 1 << 19}), "x signals is 1048578")]
#[case::counters("counters", json!({"contexts": 2, "counters": 1 << 19}), "x counters is 1048578")]
#[case::slots("contexts", json!({"contexts": 32, "ranks": 4096, "queue_size": 32}), "x queue_size is 4325376")]
#[case::default_queue("ranks", json!({"ranks": 128, "max_recvs": 1024, "queue_size": -1}), "x queue_size is 4227072")]
fn a_setup_may_reach_a_limit_and_not_pass_it(
    #[case] field: &str,
    #[case] mut at_limit: Value,
    #[case] complaint: &str,
) {
    parse(&at_limit).unwrap();
    at_limit[field] = (at_limit[field].as_u64().unwrap() + 1).into();
    let refusal = parse(&at_limit).unwrap_err().to_string();
    assert!(refusal.contains(complaint), "{refusal}");
}

#[rstest]
fn a_count_of_zero_is_refused(#[values("ranks", "contexts", "max_recvs")] field: &str) {
    let refusal = parse(&json!({ field: 0 })).unwrap_err().to_string();
    assert!(refusal.contains(&format!("{field} is 0;")), "{refusal}");
}

#[test]
fn a_file_past_256_mib_is_refused_and_so_is_one_that_never_ends() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((256 << 20) + 1).unwrap();
    for path in [file.path(), Path::new("/dev/zero")] {
        let refusal = Trace::open(path).unwrap_err().to_string();
        assert_eq!(refusal, "it is larger than the limit of 256 MiB");
    }
}
