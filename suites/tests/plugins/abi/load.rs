//! A C plugin of each version, behind our seam.

use ginproof_fakes::Rig;
use ginproof_seams::PointerType;
use ginproof_seams::abi::load::{AnyTable, Library, LoadError};
use rstest::rstest;
use serial_test::serial;
use tracing_test::traced_test;

use super::*;
use crate::rig;
use crate::traced::{exactly, messages};

/// Loads `recorder.c` from a file called `name`.
pub fn recorder(name: &str, flags: &[&str]) -> Library {
    let (_folder, file) = compile("recorder.c", name, &[&["-shared"], flags].concat());
    // SAFETY: the library is our own.
    unsafe { Library::open(file) }.unwrap()
}

fn table_of(name: &str, flags: &[&str]) -> AnyTable {
    recorder(name, flags).table().unwrap()
}

#[rstest]
#[serial]
fn every_argument_reaches_its_place(rig: Rig, #[values(13, 14, 15, 16, 17)] version: u32) {
    let table = table_of("libnccl-rma.so", &[&format!("-DVERSION={version}")]);
    assert_eq!((table.version(), &*table.name()), (version, "Recorder"));
    assert!(table.optional_calls() == OptionalCalls::ALL && table.registers_dmabuf());
    // SAFETY: the recorder touches no memory.
    let region = unsafe { Region::new(0xda7a, 64, PointerType::DEVICE) };
    let answers =
        call_everything(&table.init(9).unwrap(), region, Fd(8), Peers::Stride(2)).unwrap();
    insta::assert_snapshot!(
        format!("v{version}"),
        format!("{}{answers}", rig.take_logs())
    );
}

#[test]
#[traced_test]
#[serial]
fn levels_are_read_as_the_librarys_name_suggests() {
    for name in ["libnccl-rma.so", "librccl-rma.so"] {
        table_of(name, &["-DVERSION=15"]).init(0).unwrap();
    }
    logs_assert(|lines| {
        let messages = messages(lines);
        let levels = messages
            .iter()
            .filter_map(|it| Some(it.split_once(" level ")?.0));
        let nccl = "INFO WARN INFO WARN TRACE WARN";
        let rccl = "WARN INFO WARN INFO WARN TRACE";
        assert_eq!(Vec::from_iter(levels).join(" "), [nccl, rccl].join(" "));
        Ok(())
    });
}

#[test]
#[serial]
fn version_13_may_be_a_gin_table_if_it_is_for_the_proxy() {
    let flags = |kind| ["-DVERSION=13", "-DPREFIX=ncclGinPlugin_v", kind];
    let init = |kind| table_of("gin.so", &flags(kind)).init(1);
    assert_eq!(init("-DDEVICE_TYPE=2").unwrap().finalize(), Ok(()));
    let refused = init("-DDEVICE_TYPE=3");
    assert!(matches!(refused, Err(LoadError::NotForTheProxy(3))));
}

#[test]
#[traced_test]
#[serial]
fn a_plugin_with_no_device_is_finalized_and_passed_over() {
    let table = table_of("libnccl-rma.so", &["-DVERSION=16", "-DDEVICES=0"]);
    assert!(matches!(table.init(1), Err(LoadError::NoDevice)));
    logs_assert(exactly(&["INFO init 1", "INFO finalize 0xc0"]));
}

#[test]
#[traced_test]
#[serial]
fn the_net_plugin_is_initialised_on_request() {
    let net = |flag| recorder("libnccl-net.so", &["-DVERSION=15", flag]).init_net(9);
    assert_eq!(net("-DNET_RESULT=0").unwrap().ctx.addr(), 0x4e);
    logs_assert(exactly(&["INFO NET init 9, traffic class -1"]));
    assert_eq!(
        net("-DNET_RESULT=2").unwrap_err().to_string(),
        "NET init returned 2 (system error)"
    );
    let none = net("-DNO_NET").unwrap_err().to_string();
    assert!(
        none.ends_with("libnccl-net.so does not export ncclNetPlugin_v11 or v12"),
        "{none}"
    );
}
