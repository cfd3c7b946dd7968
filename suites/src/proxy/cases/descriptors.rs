//! Which plugin call each descriptor becomes.

use ginproof_seams::rma::{Signal, SignalOp, Transfer};
use ginproof_suites::proxy::prelude::*;

/// Values with the first and the last bit of their fields set.
const WINDOW: Mr = Mr(0x4321_0FED_CBA9_8765);
const OFFSET: u64 = 0x6789_ABCD_EF01_2343;
const VALUE: u64 = 0x8123_C567_89AB_8DEF;

fn context(rig: &Rig, version: u8) -> Session<'_> {
    if version == 3 {
        rig.needs(Feature::ShortDescriptors);
    }
    rig.context(rig.config_up_to(3).signals(5).counters(7))
}

fn transfer(source: (Mr, u64), destination: (Mr, u64), size: u64) -> Transfer {
    let [source, destination] = [source, destination].map(|(mr, offset)| Place { mr, offset });
    Transfer::new(source, destination, size)
}

/// Whether `mr` is the registration of the session's signals.
fn is_the_signals(rig: &Rig, ctx: &Session, mr: Mr) -> bool {
    rig.nic()
        .registration(mr)
        .is_some_and(|it| it.region.address() == ctx.gpu().published().signals.0)
}

cases!(
    #[rules(P10)]
    fn a_put_keeps_every_field(rig: &Rig, #[values(1, 2, 3)] version: u8) {
        let gfd = put(1 << 30)
            .from(WINDOW, 5)
            .to(Mr(9), OFFSET)
            .version(version);
        let [op] = context(rig, version).submit(PEER, [gfd]);
        assert_eq!(
            op.action,
            Action::Put(transfer((WINDOW, 5), (Mr(9), OFFSET), 1 << 30))
        );
        assert_eq!((op.lane.context, op.lane.peer), (0, PEER));
    }

    #[rules(P10)]
    fn a_get_reads_from_the_source(rig: &Rig, #[values(2, 3)] version: u8) {
        rig.needs(Feature::Gets);
        let gfd = get(24).from(Mr(9), OFFSET).to(WINDOW, 5).version(version);
        let [op] = context(rig, version).submit(PEER, [gfd]);
        assert_eq!(
            op.action,
            Action::Get(transfer((Mr(9), OFFSET), (WINDOW, 5), 24))
        );
    }

    #[rules(P10, G18)]
    fn an_inline_put_is_sent_from_registered_host_memory(
        rig: &Rig,
        #[values(1, 6, 7, 8)] size: u64,
    ) {
        let [op] = context(rig, 2).submit(PEER, [put_inline(size, VALUE).to(WINDOW, OFFSET)]);
        assert_eq!(op.inline, Some(VALUE & (u64::MAX >> (64 - 8 * size))));
        let sent = op.transfer().unwrap();
        assert_eq!(
            (sent.destination, sent.size),
            (
                Place {
                    mr: WINDOW,
                    offset: OFFSET
                },
                size
            )
        );
    }

    /// The fake NIC reads each source again when it completes the put.
    #[rules(P10)]
    fn inline_values_stay_put_until_they_are_done(rig: &Rig) {
        rig.set_param("NCCL_GIN_PROXY_QUEUE_SIZE", 4);
        let (buffer, mut ctx) = (rig.device_buffer("buf", 96), context(rig, 2));
        let window = ctx.connection().register(&buffer).unwrap();
        for value in 0..12 {
            ctx.issue(
                value as u32 % RANKS,
                [put_inline(8, value + 1).to(window.handle(), 8 * value)],
            );
        }
        ctx.settle().unwrap();
        assert_eq!(
            buffer.read(),
            (1..=12).flat_map(u64::to_le_bytes).collect::<Vec<_>>()
        );
    }

    #[rules(P10)]
    fn a_signal_lies_in_its_own_contexts_part_of_the_region(rig: &Rig) {
        rig.needs(Feature::SeveralContexts);
        let mut ctx = context(rig, 2);
        ctx.gpus()[2].post(PEER, put(16).signal_add(4, VALUE));
        let op = ctx.tick()[0];
        let signal = op.signal().unwrap();
        assert!(is_the_signals(rig, &ctx, signal.place.mr));
        assert_eq!((op.lane.context, signal.place.offset), (2, 8 * (2 * 5 + 4)));
        assert_eq!((signal.op, signal.value), (SignalOp::Add, VALUE));
        assert_eq!(
            op.transfer(),
            Some(transfer((SOURCE, 0), (DESTINATION, 0), 16))
        );
    }

    #[rules(P10)]
    fn a_kernel_sees_signals_arrive_and_can_reset_them(rig: &Rig, #[values(1, 2)] layout: i32) {
        let mut ctx = rig.context(rig.config().layout(layout).signals(5));
        ctx.issue(
            PEER,
            [put(8).signal_add(3, 40), put_inline(4, 9).signal_inc(3)],
        );
        ctx.settle().unwrap();
        assert_eq!(ctx.gpu().signal(3), 41);
        ctx.gpu().reset_signal(3);
        ctx.issue(PEER, [put(8).signal_inc(3)]);
        ctx.settle().unwrap();
        assert_eq!(ctx.gpu().signal(3), 1);
    }

    #[rules(P10)]
    fn a_signal_is_weak_only_from_version_2_on(rig: &Rig, #[values(1, 2, 3)] version: u8) {
        if version > 1 {
            rig.needs(Feature::WeakSignals);
        }
        let gfd = put(8).signal_inc(0).version(version);
        let ops = context(rig, version).submit(PEER, [gfd, gfd.weak()]);
        assert_eq!(
            ops.map(|op| op.signal().unwrap().strong),
            [true, version == 1]
        );
    }

    #[rules(P10)]
    fn a_va_signal_moves_no_data(rig: &Rig, #[values(2, 3)] version: u8) {
        rig.needs(Feature::VaSignals);
        let gfd = va_signal_add(WINDOW, OFFSET, VALUE).weak().version(version);
        let [op] = context(rig, version).submit(PEER, [gfd]);
        let place = Place {
            mr: WINDOW,
            offset: OFFSET,
        };
        let signal = Signal {
            place,
            op: SignalOp::Add,
            value: VALUE,
            strong: !rig.has(Feature::WeakSignals),
        };
        assert_eq!(op.action, Action::PutSignal(Transfer::default(), signal));
    }

    #[rules(P10)]
    fn a_flush_names_the_signal_region(rig: &Rig) {
        rig.needs(Feature::Gets);
        let mut ctx = context(rig, 2);
        let [op] = ctx.submit(0, [flush()]);
        assert!(matches!(op.action, Action::Flush(mr) if is_the_signals(rig, &ctx, mr)));
    }

    #[rules(G9)]
    fn a_flush_without_signals_still_names_registered_memory(rig: &Rig) {
        rig.needs(Feature::Gets);
        let [op] = rig.context(rig.config()).submit(0, [flush()]);
        assert!(matches!(op.action, Action::Flush(mr) if rig.nic().registration(mr).is_some()));
    }

    /// A VA signal goes before a get, a get before a flush, and a flush before a put.
    #[rules(P10)]
    fn the_first_operation_bit_decides(rig: &Rig) {
        rig.needs(Feature::Gets);
        let masks = [0xE9, 0xC1, 0x81].map(|mask| put(8).signal_inc(0).mask(mask));
        let [signal, get, flush] = context(rig, 2).submit(PEER, masks);
        assert!(matches!(
            signal.action,
            Action::PutSignal(Transfer { size: 0, .. }, _)
        ));
        assert!(matches!(
            (get.action, flush.action),
            (Action::Get(_), Action::Flush(_))
        ));
    }

    #[rules(P10)]
    fn long_and_short_descriptors_share_a_slot(rig: &Rig) {
        rig.set_param("NCCL_GIN_PROXY_QUEUE_SIZE", 1);
        let mut ctx = context(rig, 3);
        for (size, version) in (1..).zip([2, 3, 2, 2, 3, 3]) {
            let [op] = ctx.submit(PEER, [put(size).version(version)]);
            assert_eq!(op.transfer().unwrap().size, size);
            ctx.settle().unwrap();
        }
    }
);
