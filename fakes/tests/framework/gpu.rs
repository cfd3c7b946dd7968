//! The fake GPU, on a context that the test publishes by hand.

use std::sync::atomic::Ordering::Relaxed;

use ginproof_fakes::Rig;
use ginproof_fakes::gpu::{self, Gfd, Gpu, flush, put};
use ginproof_fakes::memory::Buffer;
use ginproof_seams::DevicePtr;
use ginproof_seams::rma::Mr;

use crate::panic_of;

/// Two rings of two slots, published as the second context of an array.
struct Context {
    /// Rings, produced, consumed, counters, signals, offsets, and the two for gets.
    arrays: [Buffer; 8],
    gpu: Gpu,
}

fn start(buffer: &Buffer) -> DevicePtr {
    DevicePtr(buffer.region().address())
}

fn context(rig: &Rig, layout: i32) -> Context {
    let stride = [48, 72, 80][layout as usize - 1];
    let arrays = [512, 8, 8, 16, 16, 16, 8, 8].map(|bytes| rig.device_buffer("array", bytes));
    let pointers = arrays.iter().map(|array| start(array).0);
    let words = [2 << 32 | 2].into_iter().chain(pointers).chain([1]);
    let bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
    let contexts = rig.device_buffer("contexts", 2 * stride);
    contexts
        .part(stride, stride)
        .unwrap()
        .write(&bytes[..stride]);
    let gpu = Gpu::attach(rig, start(&contexts), layout, 1);
    Context { arrays, gpu }
}

impl Context {
    fn slot(&self, slot: usize) -> Vec<u64> {
        let words = &self.arrays[0].u64s()[16 * slot..][..16];
        words.iter().map(|word| word.load(Relaxed)).collect()
    }
}

#[test]
fn each_layout_has_its_own_fields() {
    let rig = Rig::new();
    for (layout, pointers) in [(1, 5), (2, 8), (3, 8)] {
        let Context { arrays, gpu } = context(&rig, layout);
        let it = gpu.published();
        let mut expected = arrays.each_ref().map(start);
        expected[pointers..].fill(DevicePtr::NULL);
        let (first, second) = expected.split_at(5);
        assert_eq!(
            [it.rings, it.produced, it.consumed, it.counters, it.signals],
            first
        );
        assert_eq!(
            [it.signal_offsets, it.last_issued_get, it.last_visible_get],
            second
        );
        assert_eq!(it.flushes_all_puts_on_any_signal, layout == 3);
    }
}

#[test]
fn what_a_gpu_could_not_reach_fails_the_test() {
    let rig = Rig::new();
    let (on_host, blank) = (rig.host_buffer("host", 48), rig.device_buffer("blank", 48));
    let attach = |buffer, layout| panic_of(|| Gpu::attach(&rig, start(buffer), layout, 0));
    assert_eq!(attach(&on_host, 1), "context 0 is not in GPU memory");
    assert_eq!(
        attach(&blank, 1),
        "the GPU can't reach 0 bytes of the rings"
    );
    assert_eq!(attach(&blank, 4), "no device code has layout 4");
    let ctx = context(&rig, 1);
    assert_eq!(
        panic_of(|| ctx.gpu.counter(2)),
        "the GPU can't reach 8 bytes of the counters"
    );
}

#[test]
fn a_ring_starts_at_any_index_wraps_and_waits_for_credit() {
    let rig = Rig::new();
    let ctx = context(&rig, 3);
    ctx.gpu.start_at(u32::MAX);
    ctx.gpu.post(1, put(1));
    assert!(ctx.gpu.try_post(1, put(2)) && !ctx.gpu.try_post(1, put(3)));
    assert_eq!([ctx.slot(3), ctx.slot(2)], [put(1).words(), put(2).words()]);
    assert_eq!([ctx.gpu.produced(0), ctx.gpu.produced(1)], [u32::MAX, 1]);
    assert_eq!(
        panic_of(|| ctx.gpu.post(1, put(3))),
        "the ring to peer 1 is full"
    );

    ctx.arrays[2].part(4, 4).unwrap().fill(0);
    assert_eq!([ctx.gpu.consumed(0), ctx.gpu.consumed(1)], [u32::MAX, 0]);
    let stale = panic_of(|| ctx.gpu.post(1, put(3)));
    assert_eq!(stale, "the slot for index 1 of peer 1 still has flags set");
}

#[test]
fn half_a_descriptor_can_be_posted_and_no_word_is_written_twice() {
    let rig = Rig::new();
    let (ctx, words) = (context(&rig, 3), flush().version(3).words());
    let mut posting = ctx.gpu.begin(0, flush().version(3));
    posting.write([7, 0]);
    assert_eq!(ctx.slot(0)[..8], [words[0], 0, 0, 0, 0, 0, 0, words[7]]);
    ctx.arrays[0].fill(0);
    posting.finish();
    assert_eq!(ctx.slot(0), [&[0], &words[1..7], &[0; 9]].concat());
}

#[test]
fn a_reset_writes_the_signal_only_where_there_are_no_offsets() {
    let rig = Rig::new();
    for (layout, word) in [(1, 2), (2, 7)] {
        let ctx = context(&rig, layout);
        let [counter, signal] = [3, 4].map(|array| &ctx.arrays[array].u64s()[1]);
        counter.store(4, Relaxed);
        signal.store(5, Relaxed);
        assert_eq!(
            [ctx.gpu.counter(1), ctx.gpu.signal(1), ctx.gpu.signal(0)],
            [4, 5, 0]
        );
        ctx.gpu.reset_signal(1);
        signal.fetch_add(2, Relaxed);
        assert_eq!((ctx.gpu.signal(1), signal.load(Relaxed)), (2, word));
    }
}

/// The first 8 words with their flags and noise cleared: noise is what varies with the seed.
fn fields(descriptor: Gfd) -> Vec<u64> {
    let samples: Vec<_> = (0..64).map(|seed| descriptor.noise(seed).words()).collect();
    assert!(samples.iter().flatten().all(|word| word & 1 == 1));
    let always_set = |word: usize| samples.iter().fold(!1, |bits, words| bits & words[word]);
    (0..8).map(always_set).collect()
}

#[test]
fn a_descriptor_has_each_field_in_its_place_and_noise_elsewhere() {
    let full = put(3).from(Mr(5), 6).to(Mr(7), 8).counter(9);
    let full = full.signal_add(10, 0x1111_2222_3333_4444);
    let signal = [0x4444_0000_0A00_0012, 0x0011_1122_2233_3302];
    assert_eq!(
        fields(full),
        [0x184, 12, 10, 16, 14, signal[0], signal[1], 0x1500]
    );
    assert_eq!(
        fields(full.weak().version(3))[..7],
        [0x186, 12, 10, 16, 14, signal[0], signal[1] - 2]
    );
    let inline = fields(gpu::put_inline(8, 0x1122_3344_5566_7788));
    assert_eq!(inline[1..3], [0x0033_4455_6677_8800, 0x0011_2200]);
    assert_eq!(
        panic_of(|| put(1).counter(1 << 23).words()),
        "0x800000 does not fit in 23 bits"
    );
}

#[test]
fn each_operation_has_its_mask() {
    for (descriptor, mask) in [
        (gpu::put_inline(1, 0), 0x03),
        (put(1).signal_inc(0), 0x09),
        (gpu::va_signal_inc(Mr(1), 0), 0x28),
        (gpu::va_signal_add(Mr(1), 0, 2), 0x30),
        (gpu::get(1), 0x40),
        (flush(), 0x80),
        (flush().mask(0xFFFF), 0xFFFF),
    ] {
        assert_eq!(fields(descriptor)[7], mask << 8, "{descriptor:?}");
    }
}

#[test]
fn every_bit_outside_a_field_is_noise() {
    let noisy = |descriptor: Gfd| -> Vec<u64> {
        let word = |seed, at: usize| descriptor.noise(seed).words()[at];
        let varying = |at| (1..64).fold(0, |bits, seed| bits | word(seed, at) ^ word(0, at));
        (0..9).map(varying).collect()
    };
    let (tail, whole) = (0xFFFF_FFFF_FF00_00FE, !1);
    let full = [0x60, 0, 0, 0, 0, 0, 0xFF00_0000_0000_00FC, tail, whole];
    assert_eq!(noisy(put(1).counter(0).signal_inc(0)), full);
    let inline = [0xFF00_0000_0000_00FE, tail, 0, 0, whole];
    assert_eq!(noisy(gpu::put_inline(1, 0))[1..6], inline);
    let values = [
        gpu::va_signal_inc(Mr(1), 0),
        gpu::va_signal_add(Mr(1), 0, 7),
    ];
    assert_eq!(values.map(|signal| fields(signal)[5] >> 48), [1, 7]);
}

#[test]
fn one_flag_that_is_left_in_a_slot_fails_the_next_post() {
    let rig = Rig::new();
    let ctx = context(&rig, 3);
    ctx.arrays[0].u64s()[7].store(1, Relaxed);
    let stale = panic_of(|| ctx.gpu.post(0, put(1)));
    assert_eq!(stale, "the slot for index 0 of peer 0 still has flags set");
}
