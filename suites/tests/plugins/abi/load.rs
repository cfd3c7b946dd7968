//! A C plugin of each version, behind our seam.

use ginproof_fakes::Rig;
use ginproof_seams::PointerType;
use ginproof_seams::abi::load::{Library, LoadError};
use rstest::rstest;

use super::*;
use crate::rig;

/// Loads `recorder.c` from a file called `name`.
pub fn recorder(name: &str, flags: &[&str]) -> Library {
    let (_folder, file) = compile("recorder.c", name, &[&["-shared"], flags].concat());
    // SAFETY: the library is our own.
    unsafe { Library::open(file) }.unwrap()
}

#[rstest]
fn every_argument_reaches_its_place(rig: Rig, #[values(13, 14, 15, 16, 17)] version: u32) {
    let table = recorder("libnccl-rma.so", &[&format!("-DVERSION={version}")])
        .table()
        .unwrap();
    assert_eq!(
        (table.version(), table.name()),
        (version, "Recorder".to_owned())
    );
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

#[rstest]
#[case("libnccl-rma.so", "INFO WARN INFO WARN WARN")]
#[case("librccl-rma.so", "WARN INFO WARN INFO WARN")]
fn levels_are_read_as_the_librarys_name_suggests(
    rig: Rig,
    #[case] name: &str,
    #[case] levels: &str,
) {
    let _plugin = recorder(name, &["-DVERSION=15"])
        .table()
        .unwrap()
        .init(0)
        .unwrap();
    let logs = rig.take_logs();
    let numbered = logs
        .lines()
        .iter()
        .filter(|line| line.text.starts_with("level"));
    // TRACE, which is 5 or 6, is not captured.
    assert_eq!(
        numbered
            .map(|line| line.level())
            .collect::<Vec<_>>()
            .join(" "),
        levels
    );
}

#[test]
fn version_13_may_be_a_gin_table_if_it_is_for_the_proxy() {
    let gin = |flag| {
        recorder(
            "gin.so",
            &["-DVERSION=13", "-DPREFIX=ncclGinPlugin_v", flag],
        )
        .table()
        .unwrap()
    };
    assert_eq!(gin("-DDEVICE_TYPE=2").init(1).unwrap().finalize(), Ok(()));
    assert!(matches!(
        gin("-DDEVICE_TYPE=3").init(1),
        Err(LoadError::NotForTheProxy(3))
    ));
}

#[rstest]
fn a_plugin_with_no_device_is_finalized_and_passed_over(rig: Rig) {
    let table = recorder("libnccl-rma.so", &["-DVERSION=16", "-DDEVICES=0"])
        .table()
        .unwrap();
    assert!(matches!(table.init(1), Err(LoadError::NoDevice)));
    assert_eq!(
        rig.take_logs().to_string(),
        "INFO init 1\nINFO finalize 0xc0\n"
    );
}

#[rstest]
fn the_net_plugin_is_initialised_on_request(rig: Rig) {
    let net = |flag| recorder("libnccl-net.so", &["-DVERSION=15", flag]).init_net(9);
    assert_eq!(net("-DNET_RESULT=0").unwrap().ctx.addr(), 0x4e);
    assert_eq!(
        rig.take_logs().to_string(),
        "INFO NET init 9, traffic class -1\n"
    );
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
