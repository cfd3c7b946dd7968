//! `ginproof testbed`, on the built-in plugin and on C that is built from the starter.

mod command;
mod starter;

use rstest::rstest;
use tempfile::{TempDir, tempdir};

use crate::command::{Run, attributes, text};
use crate::starter::starter_with;

/// Where the starter writes what has arrived.
const COPY: &str = "h->is_get ? bytes : m->bytes, h->size);";

fn shell(folder: &TempDir, line: &str) -> Run {
    command::shell(folder, &format!("export UT_TIMEOUT_US=120000000; {line}"))
}

#[test]
fn a_plugin_in_c_passes_and_the_report_says_what_the_flag_does() {
    let line = "ginproof testbed --plugin 'my plugin.so' --ranks 3 --case reg-off.graph";
    let run = shell(&starter_with("", ""), line).exits(0);
    run.shows("\n    3  single         15       0        0 ");
    run.shows("\n    3  multi          15       0        0 ");
    run.shows("NCCL_SINGLE_PROC_MEM_REG_ENABLE changes no result of these collectives");
    run.shows("\nPASS: 30 passed, 0 failed, 0 not run\n");
    assert_eq!(run.stdout.lines().find(|line| line.len() > 80), None);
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
    let report = shell(&folder, line).finds(&[id]);
    let finding = &report["findings"][0];
    let message = text(&finding["message"]);
    assert!(message.contains(words), "{message}");
    assert_eq!(report["summary"], "0 passed, 1 failed, 1 not run");

    let xml = std::fs::read_to_string(folder.path().join("out.xml")).unwrap();
    let of = |element, attribute| attributes(&xml, element, attribute);
    assert_eq!(of("testsuites", "tests"), ["2"]);
    assert_eq!(of("testsuites", "failures"), ["1"]);
    assert_eq!(of("testsuite", "name"), ["testbed.2-ranks.multi"]);
    assert_eq!(of("failure", "message"), [message]);
    let reason = "the limit on failures, 1, was reached";
    assert_eq!(of("skipped", "message"), [reason]);

    let again = shell(&folder, text(&finding["replay"])).exits(1);
    again.shows(words).shows("1 failed, 0 not run\n");
}

#[test]
fn launched_ranks_give_one_report() {
    let launch = "export PMI_SIZE=2 MPI_LOCALNRANKS=2 GINPROOF_MEET_DIR=.
        PMI_RANK=1 ginproof testbed --case Reduce.reg-off &
        PMI_RANK=0 ginproof testbed --case Reduce.reg-off && wait $!";
    let run = shell(&tempdir().unwrap(), launch).exits(0);
    assert_eq!(run.stdout.matches("PASS: 4 passed").count(), 1, "{run:?}");
}

#[test]
fn it_answers_without_running_a_case() {
    let with = |variables, flags| {
        shell(
            &tempdir().unwrap(),
            &format!("{variables} ginproof testbed {flags}"),
        )
    };
    let testbed = |flags| with("", flags);
    testbed("--list | wc -l").prints(0, "626\n");
    testbed("--list --quick | wc -l").prints(0, "522\n");
    testbed("--case AllReduce.u8").refuses(2, "no case has every word of \"AllReduce.u8\"");
    testbed("--ranks 65").refuses(2, "one machine runs 1 to 64 ranks");
    testbed("--plugin ./absent.so").refuses(2, "cannot load ./absent.so");
    testbed("--library absent.so").refuses(2, "absent.so is not a file");
    testbed("--junit /dev/null/out.xml").refuses(2, "cannot write /dev/null/out.xml");
    with("UT_POW2_GPUS=yes", "").refuses(2, "UT_POW2_GPUS=\"yes\" is not a whole number");
    let launched = with("PMI_RANK=0 PMI_SIZE=2", "--ranks 2,4");
    launched.refuses(2, "--ranks is 4, but the launcher started 2");
    with("UT_REDOPS=max", "").refuses(3, "nothing to run");
}

#[test]
fn a_library_that_is_no_nccl_gets_no_verdict() {
    let line = "ginproof testbed --library 'my plugin.so'";
    let run = shell(&starter_with("", ""), line);
    match cfg!(feature = "hw") {
        true => run.refuses(2, "does not export ncclCommWindowRegister"),
        false => run.refuses(3, "--features hw"),
    }
}

#[test]
fn a_full_disk_under_the_junit_file_is_no_pass() {
    let line = "ginproof testbed --ranks 2 --case Broadcast.u8.n1.out-of-place --junit /dev/full";
    shell(&tempdir().unwrap(), line).refuses(3, "No space left");
}
