//! The formats against their definitions, and the promises of the inputs.

use rstest::rstest;

use super::number::Dtype::{self, *};
use super::number::Format;
use super::number::Fp8Family::{self, Fnuz, Ocp};
use super::pattern;

fn format(dtype: Dtype, family: Fp8Family) -> Format {
    dtype.format(family).unwrap()
}

#[rstest]
#[case(E4m3, Ocp, 0x38, 448.0, -9, &[0x7F, 0xFF], &[])]
#[case(E5m2, Ocp, 0x3C, 57_344.0, -16, &[0x7D, 0x7E, 0x7F, 0xFD, 0xFE, 0xFF], &[0x7C, 0xFC])]
#[case(E4m3, Fnuz, 0x40, 240.0, -10, &[0x80], &[])]
#[case(E5m2, Fnuz, 0x40, 57_344.0, -17, &[0x80], &[])]
fn fp8_is_as_defined(
    #[case] dtype: Dtype,
    #[case] family: Fp8Family,
    #[case] one: u64,
    #[case] largest: f64,
    #[case] smallest_power: i32,
    #[case] nans: &[u64],
    #[case] infinities: &[u64],
) {
    let format = format(dtype, family);
    let those = |is: fn(f64) -> bool| (0..256).filter(move |&bits| is(format.decode(bits)));
    assert_eq!(those(f64::is_nan).collect::<Vec<_>>(), nans);
    assert_eq!(those(f64::is_infinite).collect::<Vec<_>>(), infinities);
    let finite = those(f64::is_finite).map(|bits| format.decode(bits));
    assert_eq!(finite.fold(0.0, f64::max), largest);
    assert_eq!((format.decode(one), format.encode(-1.0)), (1.0, one | 0x80));
    assert_eq!(format.decode(1), 1.0 / f64::from(1 << -smallest_power));
    assert!(format.decode(format.encode(largest * 2.0)).is_nan());
}

#[test]
fn the_wider_formats_agree_with_the_processor() {
    for value in [0.0_f32, 0.25, -1.0, 3.5, -192.0, 1024.0] {
        let (single, double) = (u64::from(value.to_bits()), f64::from(value));
        for (dtype, bits) in [(F64, double.to_bits()), (F32, single), (Bf16, single >> 16)] {
            assert_eq!(format(dtype, Ocp).encode(double), bits);
            assert_eq!(format(dtype, Ocp).decode(bits), double);
        }
    }
    assert_eq!(
        [0x3C00, 0xC100, 0x7BFF].map(|bits| format(F16, Ocp).decode(bits)),
        [1.0, -2.5, 65_504.0]
    );
}

#[test]
fn what_is_not_exact_is_not_rounded() {
    let format = format(E5m2, Ocp);
    assert!(format.decode(format.encode(9.0)).is_nan());
}

/// Every subset is a partial sum in some order, and an inexact one would be NaN.
#[rstest]
fn every_partial_sum_is_exact_and_no_total_is_zero_or_poison(
    #[values((F64, Ocp), (F32, Ocp), (F16, Ocp), (Bf16, Ocp), (E4m3, Ocp), (E4m3, Fnuz), (E5m2, Ocp), (E5m2, Fnuz))]
    of: (Dtype, Fp8Family),
) {
    let format = format(of.0, of.1);
    let nan = format.encode(f64::NAN).to_le_bytes();
    for ranks in [1, 2, 3, 5, 8, 9] {
        let terms = |rank| pattern::terms(ranks.into(), format, ranks, rank, 40);
        let (all, totals): (Vec<_>, _) = ((0..ranks).map(Some).map(terms).collect(), terms(None));
        assert_eq!(format.sum(&all), totals);
        for subset in 1..1_usize << ranks {
            let chosen = (0..all.len()).filter(|rank| subset >> rank & 1 == 1);
            let sums = format.sum(&chosen.map(|rank| all[rank].clone()).collect::<Vec<_>>());
            assert!(sums.chunks(format.size()).all(|sum| !nan.starts_with(sum)));
        }
        for total in totals.chunks(format.size()) {
            assert!(
                total.iter().any(|&byte| byte != 0)
                    && total.iter().any(|&byte| byte != pattern::POISON)
            );
        }
    }
}

#[test]
fn copied_bytes_differ_from_each_other_rank_and_from_zero_poison_and_guards() {
    let lanes: Vec<_> = (0..64).map(|lane| pattern::bytes(5, lane, 300)).collect();
    for at in 0..300 {
        let mut taken = std::collections::BTreeSet::from([0, pattern::POISON]);
        assert!(lanes.iter().all(|lane| taken.insert(lane[at])));
        assert!((0..8).all(|rank| (0..3).all(|buffer| taken.insert(pattern::guard(rank, buffer)))));
    }
}
