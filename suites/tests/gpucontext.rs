//! The microtests of `gpucontext`. Descriptors come from the fake GPU's own encoder.

use ginproof_fakes::gpu::{Gfd, flush, get, put, put_inline, va_signal_add, va_signal_inc};
use ginproof_gpucontext::{
    DecodeError, Descriptor, GpuContext, Layout, Location, Operation, PutSource, Signal, SignalOp,
    UnknownLayout, slot,
};
use ginproof_seams::rma::Mr;
use insta::assert_snapshot;
use rstest::rstest;

fn decode(gfd: Gfd) -> Result<Descriptor, DecodeError> {
    Descriptor::decode(gfd.words().first_chunk().unwrap())
}

fn operation(gfd: Gfd) -> Operation {
    decode(gfd).unwrap().operation
}

#[rstest]
fn every_field_survives_any_noise(#[values(1, 2, 3)] version: u8) {
    let mut random = fastrand::Rng::with_seed(version.into());
    for _ in 0..200 {
        let mut bits = |width: u32| random.u64(..) >> (64 - width);
        let [source, destination] = [(); 2].map(|()| Location {
            window: bits(63),
            offset: bits(63),
        });
        let (size, value, counter, id) = (bits(57), bits(64), bits(23) as u32, bits(24) as u32);
        let gfd = put(size)
            .from(Mr(source.window), source.offset)
            .version(version)
            .noise(bits(64));
        let gfd = gfd.to(Mr(destination.window), destination.offset);

        let (op, strong) = (SignalOp::Add, true);
        let signal = Some((id, Signal { op, value, strong }));
        let put = |signal| Operation::Put {
            source: PutSource::Window(source),
            destination,
            size,
            signal,
        };
        assert_eq!(
            decode(gfd),
            Ok(Descriptor {
                operation: put(None),
                counter: None
            })
        );
        let full = Descriptor {
            operation: put(signal),
            counter: Some(counter),
        };
        assert_eq!(decode(gfd.signal_add(id, value).counter(counter)), Ok(full));
        assert_eq!(
            operation(gfd.mask(0x40)),
            Operation::Get {
                source,
                destination,
                size
            }
        );
        let inline = operation(put_inline(8, value).version(version).noise(bits(64)));
        assert!(
            matches!(inline, Operation::Put { source, .. } if source == PutSource::Inline(value))
        );
    }
}

#[rstest]
fn an_inline_value_keeps_all_64_bits(#[values(0, 1, 8)] size: u64) {
    let value = 0x8001_8234_5678_9ABD;
    let inline = PutSource::Inline(value);
    assert!(
        matches!(operation(put_inline(size, value)), Operation::Put { source, .. } if source == inline)
    );
}

#[rstest]
fn a_signal_can_be_weak_from_version_2_on(#[values(0, 1, 2, 3)] version: u8) {
    let location = Location {
        window: 5,
        offset: 16,
    };
    let signal = Signal {
        op: SignalOp::Inc,
        value: 1,
        strong: version < 2,
    };
    let gfd = va_signal_inc(Mr(5), 16).weak().version(version);
    assert_eq!(operation(gfd), Operation::VaSignal { location, signal });
}

#[test]
fn bits_that_a_get_or_a_flush_has_no_use_for_are_ignored() {
    assert!(matches!(
        operation(get(9).mask(0xFF5B)),
        Operation::Get { size: 9, .. }
    ));
    assert_eq!(operation(flush().mask(0xFF9B)), Operation::Flush);
}

#[test]
fn words_that_are_no_descriptor_are_refused_by_field() {
    let refusals = [
        put(8).version(4),
        put(8).mask(0x0106),
        put(8).signal_inc(0).signal_add(0, 1),
        va_signal_add(Mr(1), 0, 1).signal_inc(0),
        va_signal_inc(Mr(1), 0).mask(0x21),
        put_inline(9, 0),
    ];
    assert_snapshot!(refusals.map(|gfd| decode(gfd).unwrap_err().to_string()).join("\n"), @r"
    descriptor version 4 is newer than 3
    operation mask 0x106 names no operation
    operation mask 0x19 has both signal bits
    operation mask 0x38 has both signal bits
    operation mask 0x21 has a VA signal but no signal bit
    inline size 9 is above 8 bytes
    ");
}

#[rstest]
fn a_descriptor_has_16_words_until_version_3(#[values(0, 1, 2, 3, 15)] version: u8) {
    let header = put(8).version(version).words()[0];
    assert_eq!(
        slot::written_words(header),
        if version < 3 { 16 } else { 8 }
    );
}

#[test]
fn only_bit_0_says_written() {
    assert_eq!(
        [0, 1, !1, !0].map(slot::is_written),
        [false, true, false, true]
    );
}

/// No two fields are alike, so none can take another's place.
const CONTEXT: GpuContext = GpuContext {
    ranks: 0x0102,
    queue_size: 0x20,
    rings: 0xA1 << 56,
    produced: 0xA2,
    consumed: 0xA3,
    counters: 0xA4,
    signals: 0xA5,
    signal_offsets: 0xA6,
    last_issued_get: 0xA7,
    last_visible_get: 0xA8,
    flushes_all_puts_on_any_signal: true,
};

#[test]
fn v3_has_every_field_at_its_offset() {
    let bytes = Layout::V3.write(&[CONTEXT]);
    let rows = bytes
        .chunks(8)
        .enumerate()
        .map(|(row, bytes)| format!("{:02}: {bytes:02x?}", row * 8));
    assert_snapshot!(rows.collect::<Vec<_>>().join("\n"), @r"
    00: [02, 01, 00, 00, 20, 00, 00, 00]
    08: [00, 00, 00, 00, 00, 00, 00, a1]
    16: [a2, 00, 00, 00, 00, 00, 00, 00]
    24: [a3, 00, 00, 00, 00, 00, 00, 00]
    32: [a4, 00, 00, 00, 00, 00, 00, 00]
    40: [a5, 00, 00, 00, 00, 00, 00, 00]
    48: [a6, 00, 00, 00, 00, 00, 00, 00]
    56: [a7, 00, 00, 00, 00, 00, 00, 00]
    64: [a8, 00, 00, 00, 00, 00, 00, 00]
    72: [01, 00, 00, 00, 00, 00, 00, 00]
    ");
}

#[rstest]
#[case(1, 48)]
#[case(2, 72)]
#[case(3, 80)]
fn an_array_has_the_stride_of_its_own_layout(#[case] version: i32, #[case] stride: usize) {
    let second = GpuContext {
        ranks: 9,
        flushes_all_puts_on_any_signal: false,
        ..CONTEXT
    };
    let [first_bytes, second_bytes] = [CONTEXT, second].map(|context| Layout::V3.write(&[context]));
    let array = Layout::from_version(version)
        .unwrap()
        .write(&[CONTEXT, second]);
    assert_eq!(
        array,
        [&first_bytes[..stride], &second_bytes[..stride]].concat()
    );
}

#[rstest]
fn other_versions_have_no_layout(#[values(-1, 0, 4)] version: i32) {
    assert_eq!(Layout::from_version(version), Err(UnknownLayout(version)));
}
