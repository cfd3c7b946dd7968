//! Finding a plugin as NCCL does.

use ginproof_fakes::Rig;
use ginproof_seams::abi::load::{Library, discover};
use rstest::rstest;
use serial_test::serial;

use super::load::recorder;
use crate::{built, rig};

/// Makes a library of `version` findable as `name`: the loader knows those that it has
/// loaded by their sonames, so no search path has to change.
fn install(name: &str, version: u32, devices: u32) {
    let flags = [
        format!("-Wl,-soname,{name}"),
        format!("-DVERSION={version}"),
        format!("-DDEVICES={devices}"),
    ];
    recorder(name, &flags.each_ref().map(String::as_str));
}

/// The version of the table that `entry` leads to, or why there is none.
fn open(entry: &str) -> Result<u32, String> {
    // SAFETY: all that it can find is ours, or the C library.
    let table = unsafe { Library::open(entry) }.and_then(|library| library.table());
    table
        .map(|table| table.version())
        .map_err(|error| error.to_string())
}

#[test]
#[serial]
fn a_short_name_is_expanded_for_either_host() {
    install("libnccl-rma-one.so", 14, 1);
    install("librccl-rma-two.so", 15, 1);
    assert_eq!(
        ["one", "two", "libnccl-rma-one.so"].map(open),
        [Ok(14), Ok(15), Ok(14)]
    );
    let errors = ["three", "libthree.so", "./three"].map(|entry| open(entry).unwrap_err());
    let names_tried = errors.map(|error| error.matches("cannot open shared").count());
    assert_eq!(names_tried, [3, 1, 1]);
}

#[test]
#[serial]
fn a_library_with_no_table_is_told_apart() {
    let lacks = "does not export any of ncclRmaPlugin_v13 to v17, or ncclGinPlugin_v13";
    assert_eq!(open("libc.so.6"), Err(format!("libc.so.6 {lacks}")));
    assert_eq!(open("STATIC_PLUGIN"), Err(format!("STATIC_PLUGIN {lacks}")));
}

#[rstest]
#[serial]
fn our_libraries_have_versions_17_to_14(#[values("example", "shm")] name: &str) {
    // SAFETY: the library is our own.
    let library = unsafe { Library::open(built(name)) }.unwrap();
    let versions: Vec<_> = library.tables().iter().map(|it| it.version()).collect();
    assert_eq!(versions, [17, 16, 15, 14]);
    assert_eq!(library.table_of(15).unwrap().name().to_lowercase(), name);
    assert!(library.table_of(13).is_err());
}

#[rstest]
#[serial]
fn the_first_usable_plugin_of_the_rma_gin_and_net_lists_wins(rig: Rig) {
    install("libnccl-rma-empty.so", 17, 0);
    install("libnccl-rma-good.so", 16, 1);
    install("libnccl-gin-second.so", 15, 1);
    install("libnccl-net-third.so", 14, 1);
    let found = |lists: [&str; 3]| {
        for (kind, list) in ["RMA", "GIN", "NET"].into_iter().zip(lists) {
            rig.set_param(&format!("NCCL_{kind}_PLUGIN"), list);
        }
        // SAFETY: all that it can find is ours.
        let plugin = unsafe { discover(&*rig.host().params, 1) };
        plugin
            .map(|plugin| plugin.table().version())
            .map_err(|error| error.to_string())
    };
    assert_eq!(found(["absent,,empty,good", "second", "third"]), Ok(16));
    assert_eq!(found(["empty", "second", "third"]), Ok(15));
    assert_eq!(found(["none", "NONE", "third"]), Ok(14));
    let none = "no usable RMA plugin; devices reported no device";
    assert_eq!(found(["empty", "none", "none"]), Err(none.to_owned()));
}

#[test]
#[serial]
fn a_library_stays_loaded_until_it_is_unloaded() {
    let name = "libnccl-rma-brief.so";
    let library = recorder(name, &["-DVERSION=15"]);
    let is_mapped = || {
        std::fs::read_to_string("/proc/self/maps")
            .unwrap()
            .contains(name)
    };
    assert!(is_mapped());
    // SAFETY: none of its tables was taken.
    unsafe { library.unload() };
    assert!(!is_mapped());
}
