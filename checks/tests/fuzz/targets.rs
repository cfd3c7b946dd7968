//! What must hold for any bytes. `main.rs` tries a few on every test run, and
//! `scripts/fuzz/run.sh` searches for more with libFuzzer.

#[path = "../../../shims/tests/library/mock.rs"]
mod mock;

use std::io::Write;

use ginproof_fakes::gpu::{flush, get, put, put_inline, va_signal_add};
use ginproof_fakes::{FindingKind, Rig};
use ginproof_gpucontext::slot;
use ginproof_shims::library::Image;
use ginproof_suites::proxy::{PEER, ProxyRig};
use ginproof_suites::trace::{Trace, Workload, replay};

pub struct Target {
    /// Good inputs, to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Panics if the input is mishandled. Says whether it was accepted.
    pub run: fn(&[u8]) -> bool,
}

pub fn named(name: &str) -> Target {
    let target = |seeds, run| Target { seeds, run };
    match name {
        "descriptor" => target(descriptors, descriptor),
        "trace" => target(traces, trace),
        "library" => target(libraries, library),
        _ => panic!("there is no target {name}"),
    }
}

fn descriptors() -> Vec<Vec<u8>> {
    let kinds = [
        put(8).counter(1).signal_add(2, 3),
        put_inline(8, 1).signal_inc(0),
        va_signal_add(ginproof_fakes::gpu::SOURCE, 8, 2),
        get(8),
        flush().version(3),
    ];
    kinds
        .map(|gfd| gfd.words().into_iter().flat_map(u64::to_le_bytes).collect())
        .into()
}

/// Any 128 bytes in a slot are one call, or an error that says where and why, or not yet whole.
fn descriptor(bytes: &[u8]) -> bool {
    let mut slot = bytes.to_vec();
    slot.resize(128, 1);
    let words: Vec<u64> = slot
        .as_chunks()
        .0
        .iter()
        .map(|&it| u64::from_le_bytes(it))
        .collect();
    let is_whole = words[..slot::written_words(words[0])]
        .iter()
        .all(|&it| slot::is_written(it));

    let rig = Rig::new();
    rig.set_param("NCCL_GIN_PROXY_QUEUE_SIZE", 1);
    let mut ctx = rig.context(rig.config().contexts(2).signals(5).counters(7));
    ctx.gpu().try_begin(PEER, words).unwrap().finish();
    let (result, calls) = (ctx.progress(), rig.nic().take_ops().len());
    if result.is_ok() {
        ctx.settle().unwrap();
        assert_eq!(
            (calls, ctx.gpu().consumed(PEER)),
            (is_whole.into(), is_whole.into())
        );
    } else {
        let logs = rig.take_logs();
        assert!(
            logs.warnings()[0].starts_with("context 0, peer 2: "),
            "{logs}"
        );
        assert_eq!((calls, ctx.last_error()), (0, Ok(true)));
    }
    let next = &ctx.gpus()[1];
    assert_eq!((next.counter(0), next.signal(0)), (0, 0));
    drop(ctx);
    // Only the plugin knows its windows, so a bad one is for it to refuse.
    let mut findings = rig.finish().findings;
    findings.retain(|it| result.is_ok() || it.kind != FindingKind::Misuse);
    assert_eq!(findings, []);
    calls == 1
}

fn traces() -> Vec<Vec<u8>> {
    let record = |seed| {
        Workload::random(seed, |_| true)
            .record(&Rig::new())
            .unwrap()
            .to_string()
    };
    let short = (0..).map(record).filter(|text| text.len() < 3000);
    short.take(4).map(String::into_bytes).collect()
}

/// A file is refused with a cause, or is a trace that survives a round trip and can be played.
fn trace(bytes: &[u8]) -> bool {
    let trace = match Trace::open(file_of(bytes).path()) {
        Ok(trace) => trace,
        Err(why) => return refused(&why),
    };
    let text = trace.to_string();
    assert_eq!(Trace::parse(&text).unwrap().to_string(), text);
    let setup = trace.setup;
    // Larger ones are valid too, and only slow the search down.
    if setup.contexts * setup.ranks * setup.max_recvs < 256 && setup.counters + setup.signals < 256
    {
        let verdict = Rig::new().run(|rig| drop(replay(rig, &trace)));
        assert!(
            verdict
                .findings
                .iter()
                .all(|it| it.kind != FindingKind::Failure),
            "{verdict}"
        );
    }
    true
}

fn libraries() -> Vec<Vec<u8>> {
    let library = mock::Mock::build(&["-Wl,-z,noseparate-code"]).bytes();
    vec![mock::wheel(&[("lib/libnccl.so.2", &library)]), library]
}

/// A file is refused with a cause, or has tables that we know.
fn library(bytes: &[u8]) -> bool {
    match Image::open(file_of(bytes).path()).map(|image| image.interface()) {
        Ok(found) => assert!(matches!(
            (found.gin, found.rma, found.layouts),
            (11..=15, 14..=17, 1..)
        )),
        Err(why) => return refused(&why),
    }
    true
}

fn refused(why: &dyn std::error::Error) -> bool {
    assert!(why.to_string().contains(' '));
    false
}

fn file_of(bytes: &[u8]) -> tempfile::NamedTempFile {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}
