//! `ginproof testbed`, on the built-in plugin and on C that is built from the starter.

mod command;
mod starter;

use std::process::Command;

use rstest::rstest;
use serde_json::Value;
use tempfile::{TempDir, tempdir};

use crate::starter::starter_with;

/// Where the starter writes what has arrived.
const COPY: &str = "h->is_get ? bytes : m->bytes, h->size);";

fn shell(folder: &TempDir, line: &str) -> (i32, String) {
    let mut shell = Command::new("sh");
    let script = format!("ginproof() {{ \"$0\" \"$@\"; }}; export UT_TIMEOUT_US=120000000; {line}");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_ginproof")]);
    command::status_and_text(shell.current_dir(folder))
}

#[test]
fn a_plugin_in_c_passes_and_the_report_says_what_the_flag_does() {
    let line = "ginproof testbed --plugin 'my plugin.so' --ranks 3 --case reg-off.graph";
    let (status, text) = shell(&starter_with("", ""), line);
    assert_eq!(status, 0, "{text}");
    for part in [
        "\n    3  single         15       0        0 ",
        "\n    3  multi          15       0        0 ",
        "NCCL_SINGLE_PROC_MEM_REG_ENABLE has no effect on these collectives.",
        "\nPASS: 30 passed, 0 failed, 0 not run\n",
    ] {
        assert!(text.contains(part), "{text}");
    }
    assert!(text.lines().all(|line| line.len() <= 80), "{text}");
}

#[rstest]
#[case(
    "h->is_get ? bytes : m->bytes, h->size - 1);",
    "wrong-output",
    "output element 0 is 255 (0xff), not "
)]
#[case(
    "m->bytes, h->size); bytes[h->size] = 9;",
    "overrun",
    "byte 1 after the output is 0x09, not 0xc"
)]
#[case(
    "m->bytes, h->size); abort();",
    "worker-died",
    " crashed with SIGABRT in "
)]
fn a_flawed_plugin_fails_and_its_replay_does_too(
    #[case] copy: &str,
    #[case] id: &str,
    #[case] words: &str,
) {
    let folder = starter_with(COPY, copy);
    let line = "ginproof testbed --plugin 'my plugin.so' --ranks 2 --processes multi \
                --case Broadcast.u8.n1.out-of-place --max-failures 1 --junit out.xml --json";
    let (status, text) = shell(&folder, line);
    let report: Value = serde_json::from_str(&text).unwrap();
    let finding = &report["findings"][0];
    assert_eq!((status, finding["id"].as_str()), (1, Some(id)), "{text}");
    assert!(
        finding["message"].as_str().unwrap().contains(words),
        "{text}"
    );
    assert_eq!(report["summary"], "0 passed, 1 failed, 1 not run");

    let xml = std::fs::read_to_string(folder.path().join("out.xml")).unwrap();
    let junit = roxmltree::Document::parse(&xml).unwrap();
    let of = |tag: &str, attribute: &str| {
        let nodes = junit.descendants().filter(|node| node.has_tag_name(tag));
        nodes
            .map(|node| node.attribute(attribute).unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [of("testsuites", "tests"), of("testsuites", "failures")],
        [["2"], ["1"]]
    );
    assert_eq!(of("testsuite", "name"), ["testbed.2-ranks.multi"]);
    assert_eq!(
        of("failure", "message"),
        [finding["message"].as_str().unwrap()]
    );
    assert_eq!(
        of("skipped", "message"),
        ["the limit on failures, 1, was reached"]
    );

    let (status, text) = shell(&folder, finding["replay"].as_str().unwrap());
    assert!(
        status == 1 && text.contains(words) && text.ends_with("1 failed, 0 not run\n"),
        "{text}"
    );
}

#[test]
fn launched_ranks_give_one_report() {
    let launch = "export PMI_SIZE=2 MPI_LOCALNRANKS=2 GINPROOF_MEET_DIR=.
        PMI_RANK=1 \"$0\" testbed --case Reduce.reg-off &
        PMI_RANK=0 \"$0\" testbed --case Reduce.reg-off && wait $!";
    let (status, text) = shell(&tempdir().unwrap(), launch);
    assert_eq!(
        (status, text.matches("PASS: 4 passed").count()),
        (0, 1),
        "{text}"
    );
}

#[rstest]
#[case("ginproof testbed --list | wc -l", 0, "626")]
#[case("ginproof testbed --list --quick | wc -l", 0, "522")]
#[case(
    "ginproof testbed --case AllReduce.u8",
    2,
    "no case has every word of \"AllReduce.u8\""
)]
#[case("ginproof testbed --ranks 65", 2, "one machine runs 1 to 64 ranks")]
#[case("ginproof testbed --plugin ./absent.so", 2, "cannot load ./absent.so")]
#[case("ginproof testbed --library absent.so", 2, "absent.so is not a file")]
#[case(
    "ginproof testbed --junit absent/out.xml",
    2,
    "cannot write absent/out.xml"
)]
#[case(
    "export UT_POW2_GPUS=yes; ginproof testbed",
    2,
    "UT_POW2_GPUS=\"yes\" is not a whole number"
)]
#[case(
    "export PMI_RANK=0 PMI_SIZE=2; ginproof testbed --ranks 2,4",
    2,
    "--ranks is 4, but the launcher started 2"
)]
#[case("export UT_REDOPS=max; ginproof testbed", 3, "nothing to run")]
fn it_answers_without_running_a_case(#[case] line: &str, #[case] status: i32, #[case] words: &str) {
    let (found, text) = shell(&tempdir().unwrap(), line);
    assert!(found == status && text.contains(words), "{found}: {text}");
}

#[test]
fn a_library_that_is_no_nccl_gets_no_verdict() {
    let (status, text) = shell(
        &starter_with("", ""),
        "ginproof testbed --library 'my plugin.so'",
    );
    let expected = match cfg!(feature = "hw") {
        true => (2, "does not export ncclCommWindowRegister"),
        false => (3, "--features hw"),
    };
    assert!(
        status == expected.0 && text.contains(expected.1),
        "{status}: {text}"
    );
}

#[test]
fn a_full_disk_under_the_junit_file_is_no_pass() {
    let line =
        "ginproof testbed --ranks 2 --case Broadcast.u8.n1.out-of-place --junit /dev/full 2>&1";
    let (status, text) = shell(&tempdir().unwrap(), line);
    assert!(
        status == 3 && text.contains("No space left"),
        "{status}: {text}"
    );
}
