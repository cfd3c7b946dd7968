//! The test bed and the plugin suite both load a plugin once before their first case.

use std::fs::File;
use std::sync::Arc;

use ginproof_checks::plugin;
use ginproof_checks::rma::PluginSource;
use ginproof_checks::testbed::Standing::{Failed, Passed};
use ginproof_checks::testbed::{Processes, Subject};
use ginproof_harness::ranks::Team;
use ginproof_plugins::Shm;
use ginproof_seams::abi::export;
use ginproof_seams::abi::load::AnyTable;
use ginproof_seams::rma::OptionalCalls;
use serial_test::file_serial;

use crate::{LONG_TIMEOUT, options, problems, run, standings};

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
    let swept = run(&options);
    assert_eq!(standings(&swept), [Failed, Passed]);
    assert_eq!(
        problems(&swept),
        ["worker-died: rank 0 crashed with SIGABRT in init"]
    );
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn a_crash_there_fails_the_plugin_though_it_never_comes_again() {
    let mut options = plugin::Options::default();
    (options.case, options.timeout) = (Some("R1".into()), LONG_TIMEOUT);
    let checked = plugin::check(&mut Team::local(1), &crashes_once(), &options, |_, _| ());
    let [problem] = checked.unwrap().problems.try_into().unwrap();
    assert_eq!(
        (&*problem.id, &*problem.message, problem.fails),
        ("R1", "rank 0 crashed with SIGABRT", true)
    );
}
