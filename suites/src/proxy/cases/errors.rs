//! Descriptors that can't be carried out, and plugins that fail.

use ginproof_fakes::rma::{Flush, Get, LastError, Progress, Put, PutSignal, Test};
use ginproof_suites::proxy::prelude::*;

/// Posts `gfd`, and returns the tick's error. Nothing may have reached the plugin.
#[track_caller]
fn refusal(rig: &Rig, gfd: Gfd) -> Status {
    let mut ctx = rig.context(rig.config_up_to(2).signals(5).counters(7));
    ctx.gpu().post(PEER, gfd);
    let Err(status) = ctx.progress() else {
        panic!("{}", carried_out(rig, ctx));
    };
    assert_eq!(rig.nic().take_ops(), []);
    assert_eq!((ctx.last_error(), ctx.gpu().consumed(PEER)), (Ok(true), 0));
    status
}

/// Describes the effect of a descriptor that should have been refused.
fn carried_out(rig: &Rig, mut ctx: Session) -> String {
    let ops = rig.nic().take_ops();
    ctx.settle().expect("a later tick failed");
    let sizes = Vec::from_iter(ops.iter().filter_map(Op::transfer).map(|it| it.size));
    let signals = Vec::from_iter(ops.iter().filter_map(Op::signal).map(|it| it.op));
    let next = ctx.gpus().get(1);
    match next.map_or((0, 0), |gpu| (gpu.counter(0), gpu.signal(0))) {
        (0, 0) => format!("it was sent, with sizes {sizes:?} and signals {signals:?}"),
        (_, 0) => "it was sent, and changed the next context's counter".to_owned(),
        _ => "it was sent, and changed the next context's signal".to_owned(),
    }
}

cases!(
    #[rules(P13)]
    fn a_failed_put_is_a_lasting_error(rig: &Rig) {
        let _fails = rig.on::<Put>().fail(Status::Remote);
        assert_eq!(refusal(rig, put(8)), Status::Remote);
    }

    #[rules(P13)]
    fn a_failed_signal_is_a_lasting_error(rig: &Rig, #[values(false, true)] by_address: bool) {
        let _fails = rig.on::<PutSignal>().fail(Status::Remote);
        let gfd = if by_address {
            rig.needs(Feature::VaSignals);
            va_signal_inc(SOURCE, 0)
        } else {
            put(8).signal_inc(0)
        };
        assert_eq!(refusal(rig, gfd), Status::Remote);
    }

    #[rules(P13)]
    fn a_failed_get_is_a_lasting_error(rig: &Rig) {
        rig.needs(Feature::Gets);
        let _fails = rig.on::<Get>().fail(Status::Timeout);
        assert_eq!(refusal(rig, get(8)), Status::Timeout);
    }

    #[rules(P13)]
    fn a_failed_flush_is_a_lasting_error(rig: &Rig) {
        rig.needs(Feature::Gets);
        let _fails = rig.on::<Flush>().fail(Status::System);
        assert_eq!(refusal(rig, flush()), Status::System);
    }

    #[rules(P13, G16)]
    fn a_failed_test_is_a_lasting_error_and_gives_no_credit(rig: &Rig) {
        let mut ctx = rig.context(rig.config().counters(1));
        ctx.issue(PEER, [put(8).counter(0)]);
        let _fails = rig.on::<Test>().fail(Status::Remote);
        assert_eq!(
            (ctx.progress(), ctx.last_error()),
            (Err(Status::Remote), Ok(true))
        );
        assert_eq!((ctx.gpu().consumed(PEER), ctx.gpu().counter(0)), (0, 0));
        ctx.close().unwrap();
    }

    #[rules(P13)]
    fn a_failure_ends_the_tick(rig: &Rig) {
        let mut ctx = rig.context(rig.config_up_to(2));
        for (context, peer) in [(0, 1), (0, 1), (0, 2), (1, 0)] {
            if let Some(gpu) = ctx.gpus().get(context) {
                gpu.post(peer, put(8));
            }
        }
        let fails = rig.on::<Put>().fail(Status::Remote);
        // A proxy that progresses the plugin after each peer does so before it fails.
        let _no_progress = rig
            .has(Feature::Connection)
            .then(|| rig.on::<Progress>().never());
        assert_eq!((ctx.progress(), fails.fired()), (Err(Status::Remote), 1));
    }

    #[rules(P13, G15)]
    fn with_no_error_of_its_own_the_proxy_asks_the_plugin(rig: &Rig) {
        rig.needs(Feature::PluginContexts);
        let ctx = rig.context(rig.config());
        assert_eq!(ctx.last_error(), Ok(false));
        let _has_error = rig.on::<LastError>().returns(Ok(true));
        assert_eq!(ctx.last_error(), Ok(true));
        let _cannot_say = rig.on::<LastError>().fail(Status::Remote);
        assert_eq!(ctx.last_error(), Err(Status::Remote));
    }

    #[rules(P13)]
    fn another_thread_sees_the_error(rig: &Rig) {
        let mut ctx = rig.context(rig.config());
        let watch = ctx.error_watch();
        let ask = || std::thread::scope(|scope| scope.spawn(&watch).join().unwrap());
        assert_eq!(ask(), Ok(false));
        let _fails = rig.on::<Put>().fail(Status::Remote);
        ctx.gpu().post(PEER, put(8));
        assert_eq!((ctx.progress(), ask()), (Err(Status::Remote), Ok(true)));
    }

    #[rules(P8, P13)]
    fn a_watch_that_outlives_its_contexts_does_not_ask_the_plugin(rig: &Rig) {
        let watch = rig.context(rig.config()).error_watch();
        let _freed = rig.on::<LastError>().never();
        assert_eq!(watch(), Err(Status::InvalidUsage));
    }

    #[rules(P13)]
    fn a_plugin_need_not_report_errors(rig: &Rig) {
        rig.nic()
            .configure(|nic| nic.optional_calls.last_error = false);
        assert_eq!(rig.context(rig.config()).last_error(), Ok(false));
    }

    #[rules(P13)]
    fn a_get_needs_a_plugin_with_get(rig: &Rig) {
        rig.needs(Feature::Gets);
        rig.nic().configure(|nic| nic.optional_calls.get = false);
        assert_eq!(refusal(rig, get(8)), Status::InvalidUsage);
    }

    #[rules(P13)]
    fn a_flush_needs_a_plugin_with_flush(rig: &Rig) {
        rig.needs(Feature::Gets);
        rig.nic().configure(|nic| nic.optional_calls.flush = false);
        assert_eq!(refusal(rig, flush()), Status::InvalidUsage);
    }

    #[rules(P13)]
    fn a_mask_with_no_operation_is_an_internal_error(rig: &Rig, #[values(0x00, 0x0A)] mask: u16) {
        assert_eq!(
            refusal(rig, put(8).signal_inc(0).mask(mask)),
            Status::Internal
        );
    }

    #[rules(G12)]
    fn a_counter_past_the_contexts_own_is_refused(rig: &Rig) {
        rig.needs(Feature::SeveralContexts);
        assert_eq!(refusal(rig, put(8).counter(7)), Status::InvalidArgument);
    }

    #[rules(G12)]
    fn a_signal_past_the_contexts_own_is_refused(rig: &Rig) {
        rig.needs(Feature::SeveralContexts);
        assert_eq!(refusal(rig, put(8).signal_inc(5)), Status::InvalidArgument);
    }

    #[rules(G12)]
    fn more_than_8_inline_bytes_are_refused(rig: &Rig) {
        assert_eq!(refusal(rig, put_inline(9, 0)), Status::Internal);
    }

    #[rules(G12)]
    fn both_signal_bits_at_once_are_refused(rig: &Rig) {
        assert_eq!(
            refusal(rig, put(8).signal_inc(0).signal_add(0, 2)),
            Status::Internal
        );
    }
);
