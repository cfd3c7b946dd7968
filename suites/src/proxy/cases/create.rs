//! What creating contexts acquires and publishes.

use ginproof_fakes::rma::{CreateContext, Register, RegisterDmaBuf};
use ginproof_seams::PointerType;
use ginproof_seams::rma::{ContextConfig, Peers};
use ginproof_suites::proxy::prelude::*;

/// Every count differs from the others, so that mixing two up fails a case.
fn full(rig: &Rig) -> Config {
    rig.config_up_to(4).signals(5).counters(7)
}

cases!(
    #[rules(P4)]
    fn the_plugin_gets_the_contexts_class_and_stride(rig: &Rig) {
        rig.needs(Feature::PluginContexts);
        let _ctx = rig.context(
            rig.config()
                .contexts(2)
                .traffic_class(9)
                .peers(Peers::Stride(1)),
        );
        let ContextConfig {
            contexts,
            traffic_class,
            peers,
            ..
        } = rig.journal().of::<CreateContext>().remove(0).config;
        assert_eq!((contexts, traffic_class), (2, 9));
        assert!(
            [Peers::Stride(1), Peers::List(vec![0, 1, 2])].contains(&peers),
            "{peers:?}"
        );
    }

    #[rules(P4)]
    fn the_plugin_gets_the_list_of_peers(rig: &Rig) {
        let _ctx = rig.context(rig.config().peers(Peers::List(vec![0, 2])));
        assert_eq!(
            rig.journal().of::<CreateContext>()[0].config.peers,
            Peers::List(vec![0, 2])
        );
    }

    #[rules(P5)]
    fn the_device_handle_names_the_proxy(rig: &Rig) {
        let handle = rig.context(rig.config()).device_handle();
        assert_eq!(
            (handle.device_type, handle.version, handle.size),
            (2, 100, 0)
        );
        assert!(handle.needs_progress);
    }

    #[rules(P4)]
    fn each_context_is_found_at_the_stride_of_its_layout(
        rig: &Rig,
        #[values(1, 2, 3)] layout: i32,
    ) {
        rig.use_nccl_depth();
        let ctx = rig.context(full(rig).layout(layout));
        let first = *ctx.gpu().published();
        for (index, context) in ctx.gpus().iter().map(|gpu| gpu.published()).enumerate() {
            assert_eq!((context.ranks, context.queue_size), (RANKS, 32));
            assert_eq!(context.counters, first.counters.offset(index * 7 * 8));
            assert_eq!(context.signals, first.signals.offset(index * 5 * 8));
        }
    }

    #[rules(P4)]
    fn each_context_has_its_own_signal_offsets(rig: &Rig, #[values(2, 3)] layout: i32) {
        let ctx = rig.context(full(rig).layout(layout));
        let first = ctx.gpu().published().signal_offsets;
        for (index, gpu) in ctx.gpus().iter().enumerate() {
            assert_eq!(gpu.published().signal_offsets, first.offset(index * 5 * 8));
        }
    }

    #[rules(P4)]
    fn everything_that_a_kernel_reads_is_zeroed_and_apart(rig: &Rig) {
        let ctx = rig.context(full(rig));
        let indices = RANKS as usize * 4;
        for context in ctx.gpus().iter().map(|gpu| gpu.published()) {
            let ring = context.queue_size as usize * ctx.gpu().slots().words() * 8;
            let of_all = [
                (context.rings, RANKS as usize * ring),
                (context.produced, indices),
                (context.consumed, indices),
                (context.counters, 7 * 8),
                (context.signals, 5 * 8),
            ];
            let from_layout_2 = [
                (context.last_issued_get, indices),
                (context.last_visible_get, indices),
                (context.signal_offsets, 5 * 8),
            ];
            let later = from_layout_2
                .into_iter()
                .filter(|_| rig.has(Feature::Layout(2)));
            for (start, bytes) in of_all.into_iter().chain(later) {
                let view = rig.memory().device_view(start, bytes).expect("GPU memory");
                assert_eq!(view.read(), vec![0; bytes]);
                // An array that overlapped this one would now fail the line above.
                view.fill(0xF0);
            }
        }
    }

    /// Device code with short descriptors caches the consumed indices there.
    #[rules(P4)]
    fn the_produced_indices_have_room_for_as_many_again(rig: &Rig) {
        rig.needs(Feature::ShortDescriptors);
        let ctx = rig.context(rig.config());
        let both = rig
            .memory()
            .device_view(ctx.gpu().published().produced, RANKS as usize * 8);
        assert_eq!(both.expect("GPU memory").read(), [0; RANKS as usize * 8]);
    }

    #[rules(P4)]
    fn layout_3_tells_kernels_what_a_signal_flushes(rig: &Rig, #[values(false, true)] all: bool) {
        rig.nic()
            .configure(|nic| nic.coll_properties.flushes_all_puts_on_any_signal = all);
        let ctx = rig.context(rig.config().layout(3).contexts(2));
        assert!(
            ctx.gpus()
                .iter()
                .all(|gpu| gpu.published().flushes_all_puts_on_any_signal == all)
        );
    }

    #[rules(P4)]
    fn signals_are_registered_in_order_and_from_layout_2_as_never_reset(
        rig: &Rig,
        #[values(1, 2, 3)] layout: i32,
    ) {
        let ctx = rig.context(full(rig).layout(layout));
        let [call] = &rig.journal().of::<RegisterDmaBuf>()[..] else {
            panic!("the signals are one registration");
        };
        assert_eq!(call.region.address(), ctx.gpu().published().signals.0);
        assert_eq!(call.region.size(), ctx.gpus().len() * 5 * 8);
        assert_eq!(
            call.flags,
            MrFlags::NONE
                .force_strong_order(true)
                .signal_never_reset(layout > 1)
        );
    }

    #[rules(P4)]
    fn each_context_registers_a_staging_word_for_each_slot(rig: &Rig) {
        rig.use_nccl_depth();
        let ctx = rig.context(rig.config_up_to(2));
        let calls = rig.journal().of::<Register>();
        let seen = calls
            .iter()
            .map(|call| (call.region.pointer_type(), call.region.size(), call.flags));
        let staging = (PointerType::HOST, RANKS as usize * 32 * 8, MrFlags::NONE);
        assert_eq!(seen.collect::<Vec<_>>(), vec![staging; ctx.gpus().len()]);
    }

    #[rules(P4)]
    fn credits_and_counters_reach_the_gpu_through_gdrcopy(rig: &Rig) {
        rig.needs(Feature::GdrCopy);
        rig.allocator().set_gdrcopy(true);
        let mut ctx = rig.context(full(rig));
        ctx.issue(PEER, [put(8).counter(6)]);
        ctx.settle().unwrap();
        assert_eq!((ctx.gpu().consumed(PEER), ctx.gpu().counter(6)), (1, 1));
    }

    #[rules(P5)]
    fn without_counters_or_signals_their_pointers_are_null(rig: &Rig) {
        rig.needs(Feature::EmptyPools);
        let _none = rig.on::<RegisterDmaBuf>().never();
        let ctx = rig.context(rig.config().contexts(2));
        for context in ctx.gpus().iter().map(|gpu| gpu.published()) {
            let pointers = [context.counters, context.signals, context.signal_offsets];
            assert_eq!(pointers, [DevicePtr::NULL; 3]);
        }
    }

    #[rules(G2)]
    fn an_unknown_layout_is_refused_and_leaves_nothing(rig: &Rig, #[values(0, 4)] layout: i32) {
        rig.needs(Feature::BackendVersion);
        assert_eq!(
            rig.connect().create(full(rig).layout(layout)).err(),
            Some(Status::Internal)
        );
    }

    #[rules(G8)]
    fn a_failed_create_leaves_nothing_behind(rig: &Rig) -> Swept {
        let comm = rig.connect();
        rig.armed(|| comm.create(rig.config().signals(5).counters(7)))
            .map(drop)
    }
);
