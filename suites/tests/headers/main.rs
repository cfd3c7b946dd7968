//! Our layouts against a release's own headers, as a C compiler reads them.
//!
//! `scripts/real/library.sh` runs these, with `NCCL_INCLUDE` set to the headers and
//! `NCCL_LAYOUT` to the version of their GPU context.

use std::collections::HashMap;
use std::mem::offset_of;
use std::process::Command;

use ginproof_fakes::gpu::{Gfd, flush, get, put, put_inline, va_signal_add};
use ginproof_gpucontext::{Descriptor, GpuContext, Layout, slot};
use ginproof_seams::abi::gin::table::DeviceHandle;
use ginproof_seams::rma::Mr;
use ginproof_suites::proxy::prelude::{ProxyRig, Rig};

struct Headers(HashMap<String, u64>);

fn layout() -> i32 {
    std::env::var("NCCL_LAYOUT").unwrap().parse().unwrap()
}

impl Headers {
    fn probe() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let probe = folder.path().join("probe");
        let mut compiler = Command::new("cc");
        compiler.arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/headers/probe.c"
        ));
        compiler
            .arg("-I")
            .arg(std::env::var_os("NCCL_INCLUDE").unwrap());
        compiler
            .arg(format!("-DLAYOUT={}", layout()))
            .arg("-o")
            .arg(&probe);
        assert!(compiler.status().unwrap().success());
        let text = String::from_utf8(Command::new(probe).output().unwrap().stdout).unwrap();
        let pairs = text.lines().map(|line| line.split_once(' ').unwrap());
        Self(
            pairs
                .map(|(name, value)| (name.into(), value.parse().unwrap()))
                .collect(),
        )
    }

    /// Writes a descriptor as the headers lay it out. A value that has several fields
    /// fills them from its low bits up.
    fn encode(&self, noise: u64, operations: &[&str], values: &[(&[&str], u64)]) -> [u64; 8] {
        let mask = operations
            .iter()
            .map(|it| self.0[&format!("ncclGinProxyOp{it}")])
            .sum();
        let version = self.0["NCCL_GIN_PROXY_GFD_VERSION"];
        let mut words = [noise | 1; 8];
        for &(fields, mut value) in [(&["op"][..], mask), (&["version"], version)]
            .iter()
            .chain(values)
        {
            for field in fields {
                let [first, bits] = ["first", "bits"].map(|it| self.0[&format!("{field}.{it}")]);
                let (word, ones) = (&mut words[first as usize / 64], (1 << bits) - 1);
                *word = *word & !(ones << (first % 64)) | (value & ones) << (first % 64);
                value >>= bits;
            }
            assert_eq!(value, 0, "{fields:?} is narrower than ours");
        }
        words
    }
}

/// The decoder and the fake GPU are set against each other in `gpucontext.rs`.
#[test]
#[ignore = "needs a release's headers"]
fn descriptors_decode_as_the_fake_gpus_do() {
    let (headers, mut random) = (Headers::probe(), fastrand::Rng::with_seed(1));
    let version = headers.0["NCCL_GIN_PROXY_GFD_VERSION"];
    for _ in 0..200 {
        let [size, a, b, c, d, value, counter, signal, strong, noise] =
            [57, 63, 63, 63, 63, 64, 23, 24, 1, 64].map(|bits| random.u64(..) >> (64 - bits));
        let check = |ours: Gfd, operations: &[&str], values: &[&[(&[&str], u64)]]| {
            let ours = if strong == 1 { ours } else { ours.weak() };
            let ours = ours.version(version as u8).words();
            let theirs = headers.encode(noise, operations, &values.concat());
            let expected = Descriptor::decode(ours.first_chunk().unwrap()).unwrap();
            assert_eq!(Descriptor::decode(&theirs), Ok(expected));
            let written = headers.0["written"] as usize / 8;
            assert_eq!([slot::written_words(theirs[0]), ours.len()], [written; 2]);
        };
        let from: &[(&[&str], u64)] = &[(&["size"], size), (&["srcHandle"], a), (&["srcOff"], b)];
        let to: &[(&[&str], u64)] = &[(&["dstHandle"], c), (&["dstOff"], d)];
        let ids: &[(&[&str], u64)] = &[(&["counterId"], counter), (&["signalId"], signal)];
        let adds = |value| {
            let parts: &[&str] = &["signalValLow", "signalValLow2", "signalValHigh"];
            [(parts, value), (&["isStrongSignal"], strong)]
        };
        let inline: &[&str] = &["inlineValLow", "inlineValLow2", "inlineValHigh"];

        let full = put(size)
            .from(Mr(a), b)
            .to(Mr(c), d)
            .counter(counter as u32);
        check(
            full.signal_add(signal as u32, value),
            &["Put", "WithCounter", "WithSignalAdd"],
            &[from, to, ids, &adds(value)],
        );
        check(
            put_inline(8, value).to(Mr(c), d).signal_inc(signal as u32),
            &["Put", "WithInline", "WithSignalInc"],
            &[&[(&["size"], 8), (inline, value)], to, ids, &adds(1)],
        );
        check(
            va_signal_add(Mr(a), b, value),
            &["VASignal", "WithSignalAdd"],
            &[
                &[(&["vaSignalHandle"], a), (&["vaSignalOff"], b)],
                &adds(value),
            ],
        );
        check(get(size).from(Mr(a), b).to(Mr(c), d), &["Get"], &[from, to]);
        check(flush(), &["Flush"], &[]);
    }
    assert_eq!(headers.0["slot"] as usize, slot::WORDS * 8);
    assert!(slot::is_written(1 << headers.0["flag.first"]));
}

#[test]
#[ignore = "needs a release's headers"]
fn the_context_is_written_as_kernels_read_it() {
    let Headers(offsets) = Headers::probe();
    let context = GpuContext {
        ranks: 2,
        queue_size: 3,
        rings: 4,
        produced: 5,
        consumed: 6,
        counters: 7,
        signals: 8,
        signal_offsets: 9,
        last_issued_get: 10,
        last_visible_get: 11,
        flushes_all_puts_on_any_signal: true,
    };
    let fields = "flushesAllPutsOnAnySignal nranks queueSize queues pis cis counters signals \
                  signalOffsets lastIssuedGet lastVisibleGet";
    let mut expected = vec![0; offsets["context"] as usize];
    for (value, field) in (1..).zip(fields.split(' ')).skip(usize::from(layout() < 3)) {
        expected[offsets[field] as usize] = value;
    }
    let written = Layout::from_version(layout()).unwrap().write(&[context; 2]);
    assert_eq!(written, expected.repeat(2));
}

#[test]
#[ignore = "needs a release's headers"]
fn the_device_handle_is_nccls() {
    let (Headers(theirs), rig) = (Headers::probe(), Rig::new());
    let handle = rig.context(rig.config()).device_handle();
    for (name, ours) in [
        ("deviceHandle", size_of::<DeviceHandle>()),
        (
            "netDeviceVersion",
            offset_of!(DeviceHandle, net_device_version),
        ),
        ("handle", offset_of!(DeviceHandle, handle)),
        ("size", offset_of!(DeviceHandle, size)),
        (
            "needsProxyProgress",
            offset_of!(DeviceHandle, needs_proxy_progress),
        ),
        ("NCCL_NET_DEVICE_GIN_PROXY", handle.device_type as usize),
        ("NCCL_GIN_PROXY_VERSION", handle.version as usize),
    ] {
        assert_eq!(ours as u64, theirs[name], "{name}");
    }
}
