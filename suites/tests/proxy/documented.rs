//! The microtests that the README and the guide show.

use std::panic::catch_unwind;
use std::sync::Arc;

use ginproof_fakes::gpu::Gpu;
use ginproof_fakes::rma::RegisterDmaBuf;
use ginproof_fakes::{FaultMode, FindingKind, sweep};
use ginproof_proxy::Proxy;
use ginproof_seams::params::MockParams;
use ginproof_suites::proxy::prelude::*;
use insta::assert_snapshot;
use mockall::predicate::{eq, ne};
use rstest::rstest;

use crate::rig;

#[rstest]
fn credit_waits_for_the_oldest_request(rig: Rig) {
    let mut ctx = rig.context(Config::default());
    let [older, newer] = ctx.issue(PEER, [put(8), put(16)]);
    rig.nic().complete(newer);
    ctx.tick();
    assert_eq!(ctx.gpu().consumed(PEER), 0);
    rig.nic().complete(older);
    ctx.tick();
    assert_eq!(ctx.gpu().consumed(PEER), 2);
}

#[rstest]
fn a_refused_dmabuf_is_retried_with_a_fresh_export(rig: Rig) {
    let (comm, buf) = (rig.connect(), rig.device_buffer("buf", 4096));
    let _refuse = rig.on::<RegisterDmaBuf>().once().fail(Status::System);
    let (_window, calls) = rig.record(|| comm.register(&buf).unwrap());
    assert_snapshot!(calls, @r"
    hip.runtime() -> Hip 71260540
    os.page_size() -> 4096
    hip.export_dmabuf(buf, 4096) -> fd#0
    rma.register_dmabuf(coll#0, buf, 4096, fd#0, 0) -> System (injected)
    os.close(fd#0)
    hip.export_dmabuf(buf, 4096) -> fd#1
    rma.register_dmabuf(coll#0, buf, 4096, fd#1, 0) -> mr#0
    os.close(fd#1)
    ");
}

#[test]
fn a_failed_create_leaves_nothing_behind() {
    let report = sweep(|rig| {
        let comm = rig.connect();
        rig.armed(|| comm.create(Config::default())).map(drop)
    });
    report.assert_clean();
    assert!(report.absorbed(FaultMode::Once).is_empty());
}

/// The test body, which every implementation shares.
fn the_buffer_is_freed(rig: Rig, unit: fn(&Rig)) {
    rig.known_bug("my fork", "BUG-1", Finding::leak("dev#0"));
    unit(&rig);
}

#[test]
fn my_fork_still_has_its_known_bug() {
    let forgets_to_free = |rig: &Rig| _ = rig.host().allocator.device(48);
    the_buffer_is_freed(Rig::testing("my fork"), forgets_to_free);
}

#[rstest]
#[case::fixed("my fork", |_: &Rig| (), "stale known bug: BUG-1")]
#[case::one_more("my fork", |rig: &Rig| _ = [48; 2].map(|size| rig.host().allocator.device(size)), "leak: dev#1")]
#[case::another_leak("my fork", |rig: &Rig| _ = rig.host().allocator.pinned(48), "leak: pin#0")]
#[case::not_the_fork(Rig::OWN, |rig: &Rig| _ = rig.host().allocator.device(48), "leak: dev#0")]
fn the_guides_known_bug_excuses_nothing_else(
    #[case] implementation: &str,
    #[case] unit: fn(&Rig),
    #[case] finding: &str,
) {
    let test = || the_buffer_is_freed(Rig::testing(implementation), unit);
    let text: Box<String> = catch_unwind(test).unwrap_err().downcast().unwrap();
    assert!(text.trim_start().starts_with(finding), "{text}");
}

#[rstest]
fn a_forks_known_bug_is_not_due_on_our_proxy(rig: Rig) {
    let finding = Finding::new(FindingKind::FreedInUse, "heap#0");
    rig.known_bug("my fork", "G11", finding);
    rig.context(Config::default()).close().unwrap();
}

#[rstest]
fn a_variable_is_read_once_however_many_contexts_there_are(rig: Rig) {
    let (mut params, mut host) = (MockParams::new(), rig.host());
    let size = params.expect_get().with(eq("NCCL_GIN_PROXY_QUEUE_SIZE"));
    size.once().return_const(Some("8".to_owned()));
    params
        .expect_get()
        .with(ne("NCCL_GIN_PROXY_QUEUE_SIZE"))
        .return_const(None);
    host.params = Arc::new(params);
    let listener = Proxy::start(rig.nic(), host).listen(0).unwrap();
    let comm = listener.connect(&[listener.address()], 0, None).unwrap();
    for _ in 0..2 {
        let context = comm.create_context(&Config::default()).unwrap();
        let gpu = Gpu::attach(&rig, context.device_handle().contexts, 3, 0);
        assert_eq!(gpu.published().queue_size, 8);
    }
}

#[rstest]
fn every_example_in_the_docs_is_a_test(#[values("README.md", "docs/microtests.md")] page: &str) {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let tests = [
        include_str!("documented.rs"),
        include_str!("main.rs"),
        include_str!("../gin_table.rs"),
        include_str!("../plugins/shm/setup.rs"),
        include_str!("../../src/proxy/cases/settings.rs"),
    ];
    let tests = squeezed(&tests.concat());
    let page =
        std::fs::read_to_string(format!("{}/../{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let examples: Vec<&str> = page
        .split("```rust")
        .skip(1)
        .filter_map(|rest| rest.split("```").next())
        .collect();
    assert!(!examples.is_empty());
    for example in examples {
        assert!(
            tests.contains(&squeezed(example)),
            "no test reads:{example}"
        );
    }
}
