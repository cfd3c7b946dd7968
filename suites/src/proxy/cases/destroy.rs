//! Destroying contexts.

use ginproof_fakes::rma::DestroyContext;
use ginproof_suites::proxy::prelude::*;

/// Starts a put with a signal and a counter, and an inline put of `value` to word `word` of `window`.
fn start_traffic(rig: &Rig, ctx: &mut Session, window: Mr, word: usize, value: u64) {
    let second = match rig.has(Feature::SoundInlinePuts) {
        true => put_inline(8, value).to(window, 8 * word as u64),
        false => put(8),
    };
    ctx.issue(PEER, [put(8).signal_add(1, value).counter(2), second]);
}

cases!(
    /// The other sets have requests in flight when it goes, and start more afterwards.
    #[rules(P8)]
    fn the_other_sets_carry_on_when_one_is_destroyed(rig: &Rig, #[values(0, 1, 2)] gone: usize) {
        let (buffer, comm) = (rig.device_buffer("buf", 32), rig.connect());
        let window = comm.register(&buffer).unwrap();
        let create = |_| comm.create(rig.config().signals(2).counters(3)).unwrap();
        let mut sets = Vec::from_iter((0..3).map(create));
        let mut destroyed = sets.remove(gone);
        destroyed.issue(PEER, [put(8).signal_inc(1).counter(2)]);
        destroyed.settle().unwrap();

        let start_on_each = |sets: &mut [Session], first: usize| {
            for (word, ctx) in (first..).zip(sets) {
                start_traffic(rig, ctx, window.handle(), word, 10 << word);
            }
        };
        start_on_each(&mut sets, 0);
        assert_eq!(destroyed.close(), Ok(()));
        start_on_each(&mut sets, 2);
        sets.iter_mut().for_each(|ctx| ctx.settle().unwrap());

        let gpus = sets.iter().map(Session::gpu);
        let seen = gpus.map(|gpu| (gpu.consumed(PEER), gpu.counter(2), gpu.signal(1)));
        assert_eq!(Vec::from_iter(seen), [(4, 2, 50), (4, 2, 100)]);
        if rig.has(Feature::SoundInlinePuts) {
            assert_eq!(
                buffer.read(),
                [10, 20, 40, 80].map(u64::to_le_bytes).concat()
            );
        }
    }

    #[rules(P8)]
    fn the_plugins_context_ends_before_anything_is_released(rig: &Rig) {
        rig.needs(Feature::PluginContexts);
        let comm = rig.connect();
        let ctx = comm.create(rig.config()).unwrap();
        let (_, calls) = rig.record(|| ctx.close().unwrap());
        assert_eq!(calls.names()[0], "rma.destroy_context");
    }

    #[rules(P8)]
    fn destroying_a_null_context_succeeds(rig: &Rig) {
        let _never = rig.on::<DestroyContext>().never();
        assert_eq!(rig.destroy_null_context(), Ok(()));
    }

    /// The ledger reports any leak, and any memory that is freed while it is registered.
    #[rules(P8, G3, G11, G17)]
    fn destroy_releases_everything_and_deregisters_first(rig: &Rig) {
        let ctx = rig.context(rig.config_up_to(2).signals(5).counters(7));
        assert_eq!(ctx.close(), Ok(()));
    }

    #[rules(P8)]
    fn a_failure_to_end_the_plugins_context_is_reported(rig: &Rig) {
        rig.needs(Feature::PluginContexts);
        let _stuck = rig.on::<DestroyContext>().fail(Status::Remote);
        assert_eq!(rig.context(rig.config()).close(), Err(Status::Remote));
    }
);
