//! The test bed and the plugin suite both load a plugin once before their first case.

use std::fs::File;
use std::sync::Arc;

use ginproof_checks::plugin;
use ginproof_checks::rma::PluginSource;
use ginproof_checks::testbed::{Processes, Subject};
use ginproof_harness::CaseFilter;
use ginproof_harness::CaseStatus::{Failed, Passed};
use ginproof_harness::ranks::Team;
use ginproof_plugins::Shm;
use ginproof_seams::abi::export;
use ginproof_seams::abi::load::AnyTable;
use ginproof_seams::rma::OptionalCalls;
use serial_test::file_serial;

use crate::{LONG_TIMEOUT, findings, options, run, statuses};

/// `shm`, but for a crash in the first process that loads it.
fn crashes_once() -> PluginSource {
    let folder = tempfile::tempdir().unwrap();
    PluginSource::Table(Arc::new(move || {
        if File::create_new(folder.path().join("loaded")).is_ok() {
            std::process::abort();
        }
        let table = export::v17::<Shm>(OptionalCalls::ALL);
        // SAFETY: it is a table of that version, and its code is this program's.
        unsafe { AnyTable::at((&raw const table).cast(), 17) }.unwrap()
    }))
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn a_crash_there_fails_the_test_bed_though_it_never_comes_again() {
    let mut options = options(1, Processes::Multi, "Gather.u8.n1.in-place");
    options.subject = Subject::Own(crashes_once());
    let report = run(&options);
    assert_eq!(statuses(&report), [Failed, Passed]);
    let expected = "worker-died: rank 0 crashed with SIGABRT in init";
    assert_eq!(findings(&report), [expected]);
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn a_crash_there_fails_the_plugin_though_it_never_comes_again() {
    let options = plugin::Options {
        source: crashes_once(),
        cases: CaseFilter::new(["R1"]),
        timeout: LONG_TIMEOUT,
        ..Default::default()
    };
    let report = plugin::run(&mut Team::local(1), &options, &drop).unwrap();
    assert_eq!(findings(&report), ["R1: rank 0 crashed with SIGABRT"]);
    assert!(report.findings[0].fails());
}
