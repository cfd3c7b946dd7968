//! What only our offset allocator promises.

use ginproof_memory::Space;

use crate::cases::space::agrees_with_a_model;
use crate::support::*;

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn aligned_calls_agree_with_a_model(rig: Rig, #[values(1, 2, 3, 4)] seed: u64) {
    agrees_with_a_model(&rig, seed, &[1, 2, 3, 8, 16]);
}

#[test]
fn s6_padding_is_there_for_the_next_allocation() {
    let mut space = Space::default();
    let offsets =
        [(10, 1), (5, 1), (4, 8)].map(|(size, alignment)| space.alloc(99, size, alignment));
    assert_eq!(
        (offsets, space.boundaries()),
        ([Ok(0), Ok(10), Ok(16)], vec![15, 16, 20])
    );
    assert_eq!(space.alloc(99, 1, 1), Ok(15));
}

#[test]
fn s4_size_zero_never_changes_anything() {
    let mut space = Space::default();
    assert_eq!((space.alloc(99, 0, 1), space.is_empty()), (Ok(0), true));
    space.alloc(99, 10, 1).unwrap();
    assert_eq!(
        [1, 8].map(|alignment| space.alloc(99, 0, alignment)),
        [Ok(10), Ok(16)]
    );
    assert_eq!(
        [5, 10].map(|offset| space.free(offset, 0).is_ok()),
        [true, false]
    );
    assert_eq!((space.boundaries(), space.is_empty()), (vec![10], false));
}

#[test]
fn s3_sums_that_overflow_do_not_fit() {
    let mut space = Space::default();
    space.alloc(u64::MAX, u64::MAX - 1, 1).unwrap();
    for (size, alignment) in [(2, 1), (1, 4), (1, 0)] {
        assert_eq!(
            status(space.alloc(u64::MAX, size, alignment)),
            Err(Status::Internal)
        );
    }
    assert_eq!(status(space.free(1, u64::MAX)), Err(Status::Internal));
}
