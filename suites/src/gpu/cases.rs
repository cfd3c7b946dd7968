//! NCCL's own device code drives our proxy.

use ginproof_fakes::Rig;

use crate::cases;
use crate::gpu::job::{HALF, run, source};
use crate::gpu::step::Signal::{At, Indexed};
use crate::gpu::step::*;

/// Every 16-bit piece differs, since a descriptor holds the value in pieces.
const WIDE: u64 = 0x0877_6655_4433_2211;

cases!(
    #[rules(Kernels)]
    fn a_put_has_arrived_when_its_signal_has(rig: &Rig, #[values(1, 8, 200_001)] size: usize) {
        let send = vec![put(HALF + 3, 5, size).incrementing(Indexed(2))];
        let receive = vec![
            signal_is(Indexed(2), 1),
            sees(HALF + 3, &source(0, 5, size)),
        ];
        run(rig, [(0, send), (1, receive)]);
    }

    #[rules(Kernels)]
    fn a_rank_is_its_own_peer(rig: &Rig) {
        let steps = vec![
            put(HALF, 9, 100).incrementing(Indexed(0)).on_own_rank(),
            signal_is(Indexed(0), 1),
            sees(HALF, &source(1, 9, 100)),
        ];
        run(rig, [(1, steps)]);
    }

    #[rules(Kernels)]
    fn an_inline_put_writes_just_its_bytes(rig: &Rig, #[values(1, 2, 4, 8)] size: usize) {
        let send = vec![put_value(64, WIDE, size).incrementing(Indexed(1))];
        let receive = vec![
            signal_is(Indexed(1), 1),
            sees(64, &WIDE.to_le_bytes()[..size]),
        ];
        run(rig, [(1, send), (0, receive)]);
    }

    #[rules(Kernels)]
    fn a_get_is_visible_after_a_flush(rig: &Rig, #[values(1, 200_001)] size: usize) {
        let steps = vec![
            get(HALF + 1, 7, size),
            flush(),
            sees(HALF + 1, &source(1, 7, size)),
        ];
        run(rig, [(0, steps)]);
    }

    #[rules(Kernels)]
    fn a_flush_frees_the_source(rig: &Rig) {
        let send = vec![
            put(HALF, 0, 50_000),
            flush(),
            store(0, b"overwritten"),
            put(HALF + 50_000, 0, 11).incrementing(Indexed(0)).strong(),
        ];
        let receive = vec![
            signal_is(Indexed(0), 1),
            sees(HALF, &source(0, 0, 50_000)),
            sees(HALF + 50_000, b"overwritten"),
        ];
        run(rig, [(0, send), (1, receive)]);
    }

    #[rules(Kernels)]
    fn indexed_signals_keep_64_bits_and_their_own_word(rig: &Rig) {
        let send = vec![
            nothing().adding(Indexed(3), WIDE),
            nothing().incrementing(Indexed(3)).strong(),
            nothing().adding(Indexed(3), 5).on_context(0),
        ];
        let receive = vec![
            signal_is(Indexed(3), WIDE + 1),
            signal_is(Indexed(3), 5).on_context(0),
            signal_is(Indexed(2), 0),
        ];
        run(rig, [(0, send), (1, receive)]);
    }

    #[rules(Kernels)]
    fn a_signal_counts_from_its_reset(rig: &Rig) {
        let send = vec![
            nothing().adding(Indexed(1), 7),
            signal_is(Indexed(0), 1),
            nothing().adding(Indexed(1), 2),
        ];
        let receive = vec![
            signal_is(Indexed(1), 7),
            reset_signal(1),
            signal_is(Indexed(1), 0),
            nothing().incrementing(Indexed(0)),
            signal_is(Indexed(1), 2),
        ];
        run(rig, [(0, send), (1, receive)]);
    }

    #[rules(Kernels)]
    fn a_va_signal_changes_a_word_of_the_window(rig: &Rig) {
        let send = vec![
            nothing().incrementing(At(HALF + 8)),
            put(HALF + 64, 0, 1000).adding(At(HALF + 16), WIDE).strong(),
        ];
        let receive = vec![
            signal_is(At(HALF + 8), 1),
            signal_is(At(HALF + 16), WIDE),
            sees(HALF + 64, &source(0, 0, 1000)),
        ];
        run(rig, [(0, send), (1, receive)]);
    }

    #[rules(Kernels)]
    fn counters_count_their_own_puts_from_their_reset(rig: &Rig) {
        let piece = |n: usize| put(HALF + 8 * n, 8 * n, 8).incrementing(Indexed(0));
        let send = vec![
            piece(0).counted(3),
            piece(1).counted(3),
            piece(2).counted(3).on_context(0),
            counter_is(3, 2),
            counter_is(3, 1).on_context(0),
            counter_is(2, 0),
            reset_counter(3),
            piece(3).counted(3),
            flush(),
            counter_is(3, 1),
        ];
        let receive = vec![
            signal_is(Indexed(0), 3),
            signal_is(Indexed(0), 1).on_context(0),
            sees(HALF, &source(0, 0, 32)),
        ];
        run(rig, [(0, send), (1, receive)]);
    }

    /// Each ring goes round eight times, and the threads compete for its credits.
    #[rules(Kernels)]
    fn a_burst_from_both_ranks_loses_nothing(rig: &Rig) {
        let sender = |rank: usize, thread: usize| {
            let piece = |at: usize| match thread % 2 {
                0 => put(HALF + at, at, 8).counted(1),
                _ => {
                    let value = source(rank, at, 8).try_into().unwrap();
                    put_value(HALF + at, u64::from_le_bytes(value), 8)
                }
            };
            let steps = (0..16).map(|n| piece(8 * (16 * thread + n)).incrementing(Indexed(0)));
            (rank, steps.collect())
        };
        let receiver = |rank: usize| {
            let steps = vec![
                signal_is(Indexed(0), 2048),
                sees(HALF, &source(1 - rank, 0, 8 * 2048)),
                counter_is(1, 1024),
            ];
            (rank, steps)
        };
        let senders = (0..256).map(|thread| sender(thread / 128, thread % 128));
        run(rig, senders.chain([receiver(0), receiver(1)]));
    }
);
