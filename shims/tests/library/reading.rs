//! Which files are taken, and what is said of the others.

use std::process::Command;

use ginproof_shims::library::Image;
use rstest::rstest;

use crate::mock::{Mock, wheel};

fn open(bytes: &[u8]) -> Result<(u32, u32, i32), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let found = Image::open(&file)
        .map_err(|why| why.to_string())?
        .interface();
    Ok((found.gin, found.rma, found.layouts))
}

#[track_caller]
fn assert_refused(bytes: &[u8], cause: &str) {
    let why = open(bytes).unwrap_err();
    assert!(why.contains(cause), "{why}");
}

#[test]
fn the_versions_come_from_the_symbols_in_a_library_or_a_wheel() {
    let library = Mock::build(&["-DGIN=\"15\"", "-DRMA=\"17\""]).bytes();
    let wheel = wheel(&[
        ("lib/libnccl.so", b"a link"),
        ("lib/libnccl.so.2", &library),
    ]);
    assert_eq!(
        [open(&library), open(&wheel)],
        [Ok((15, 17, 3)), Ok((15, 17, 3))]
    );
}

#[rstest]
#[case::stripped("-s", "is stripped")]
#[case::another_library("-DFOREIGN", "is not NCCL")]
#[case::before_gin("-DTABLE=other", "has no GIN host proxy")]
#[case::no_back_end("-DBACKEND=\"other\"", "no pointer rmaBackend")]
#[case::newer_gin_back_end("-DBACKEND=\"_ZL10ginBackend\"", "its ginBackend is a table of v14")]
#[case::no_versions("-DGIN=\"x\"", "no symbol gives the versions")]
#[case::newer_gin("-DGIN=\"16\"", "its GIN table is v16")]
#[case::older_rma("-DRMA=\"13\"", "its RMA table is v13")]
#[case::longer_table("-DSLOTS=18", "its GIN table has 144 bytes")]
fn a_library_that_cannot_be_driven_is_refused(#[case] flag: &str, #[case] cause: &str) {
    assert_refused(&Mock::build(&[flag]).bytes(), cause);
}

#[test]
fn a_library_without_its_local_symbols_is_stripped_too() {
    let mock = Mock::build(&[]);
    let strip = Command::new("strip")
        .arg("--discard-all")
        .arg(&mock.path)
        .status();
    assert!(strip.unwrap().success());
    assert_refused(&mock.bytes(), "is stripped");
}

#[test]
fn another_architecture_or_kind_of_elf_is_named() {
    let library = Mock::build(&[]).bytes();
    for (offset, byte, cause) in [
        (4, 1, "is built for a 32-bit processor"),
        (5, 2, "is built for a big-endian processor"),
        (16, 2, "is a program or an object file"),
        (18, 183, "is built for aarch64"),
        (18, 21, "is built for ppc64le"),
        (18, 243, "is built for ELF machine 243"),
    ] {
        let mut edited = library.clone();
        edited[offset] = byte;
        assert_refused(&edited, cause);
    }
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let library = Mock::build(&[]).bytes();
    for length in [10, 100, library.len() - 1] {
        assert_refused(
            &library[..length],
            &format!("is truncated: it has {length} bytes"),
        );
    }
    let mut wheel = wheel(&[("libnccl.so.2", &library)]);
    assert_refused(&wheel[..wheel.len() / 2], "is damaged or truncated");
    wheel[200] ^= 1;
    assert_refused(&wheel, "is damaged or truncated");
}

#[test]
fn what_is_no_library_is_refused() {
    assert_refused(b"", "is an empty file");
    assert_refused(b"INPUT(libnccl.so.2)", "not a shared library or a wheel");
    assert_refused(&wheel(&[("README", b"hello")]), "holds no libnccl.so");
    for (path, cause) in [
        ("/", "a directory"),
        ("/dev/null", "a device"),
        ("/no/file", "cannot be read"),
    ] {
        let why = Image::open(path).unwrap_err().to_string();
        assert!(why.contains(cause), "{why}");
    }
}
