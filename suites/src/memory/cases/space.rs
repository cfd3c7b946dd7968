//! The offset allocator.

use ginproof_suites::memory::OffsetAllocator;
use ginproof_suites::memory::prelude::*;

const LIMIT: u64 = 200;

/// A space in which `used` offsets from 0 were taken, and then `holes` were freed.
fn space_with_holes(rig: &Rig, used: u64, holes: &[(u64, u64)]) -> Box<dyn OffsetAllocator> {
    let mut space = rig.space();
    assert_eq!(space.alloc(LIMIT, used, 1), Ok(0));
    for &(offset, size) in holes {
        assert_eq!(space.free(offset, size), Ok(()));
    }
    space
}

/// Random calls, checked against a flag for each offset.
pub fn agrees_with_a_model(rig: &Rig, seed: u64, alignments: &[u64]) {
    let (mut space, mut random) = (rig.space(), fastrand::Rng::with_seed(seed));
    let mut used = [false; LIMIT as usize];
    let all = |used: &[bool], offset: u64, size: u64, are: bool| {
        let run = used.get(offset as usize..(offset + size) as usize);
        run.is_some_and(|run| run.iter().all(|&flag| flag == are))
    };
    for step in 0..300 {
        let (size, allocates) = (random.u64(1..24), random.u8(..3) == 0);
        let (got, expected) = if allocates {
            let alignment = alignments[random.usize(..alignments.len())];
            let mut offsets = (0..LIMIT).step_by(alignment as usize);
            let fit = offsets.find(|&offset| all(&used, offset, size, false));
            (space.alloc(LIMIT, size, alignment), fit)
        } else {
            let offset = random.u64(..LIMIT);
            let freed = space.free(offset, size).map(|()| offset);
            (freed, all(&used, offset, size, true).then_some(offset))
        };
        assert_eq!(got, expected.ok_or(Status::Internal), "step {step}");
        if let Some(offset) = expected {
            used[offset as usize..][..size as usize].fill(allocates);
        }
        let at = |offset: u64| used.get(offset as usize) == Some(&true);
        let changes: Vec<_> = (1..=LIMIT).filter(|&cut| at(cut) != at(cut - 1)).collect();
        assert_eq!(space.boundaries(), changes, "step {step}");
    }
}

cases!(
    #[rules(S1)]
    fn ranges_that_touch_merge(rig: &Rig) {
        let mut space = rig.space();
        assert_eq!(space.boundaries(), [0; 0]);
        assert_eq!(
            [10, 5].map(|size| space.alloc(LIMIT, size, 1)),
            [Ok(0), Ok(10)]
        );
        assert_eq!(space.boundaries(), [15]);
    }

    #[rules(S1, S2)]
    fn filling_a_gap_joins_its_neighbours(rig: &Rig) {
        let mut space = space_with_holes(rig, 30, &[(10, 10)]);
        assert_eq!(space.boundaries(), [10, 20, 30]);
        assert_eq!(space.alloc(LIMIT, 10, 1), Ok(10));
        assert_eq!(space.boundaries(), [30]);
    }

    #[rules(S2)]
    fn the_lowest_gap_that_fits_is_taken(rig: &Rig) {
        let mut space = space_with_holes(rig, 50, &[(10, 10), (30, 10)]);
        let offsets = [15, 4, 6].map(|size| space.alloc(LIMIT, size, 1));
        assert_eq!(offsets, [Ok(50), Ok(10), Ok(14)]);
        assert_eq!(space.boundaries(), [30, 40, 65]);
    }

    #[rules(S2)]
    fn a_gap_must_fit_after_the_padding(rig: &Rig) {
        let mut space = space_with_holes(rig, 32, &[(1, 10)]);
        assert_eq!(space.alloc(LIMIT, 4, 8), Ok(32));
        assert_eq!(space.alloc(LIMIT, 3, 8), Ok(8));
    }

    #[rules(S2)]
    fn the_limit_ends_only_the_last_gap(rig: &Rig) {
        let mut space = space_with_holes(rig, 50, &[(30, 10)]);
        assert_eq!(space.alloc(5, 10, 1), Ok(30));
    }

    #[rules(S2, S3)]
    fn what_passes_the_limit_is_refused_and_changes_nothing(rig: &Rig) {
        let mut space = space_with_holes(rig, 10, &[]);
        assert_eq!(space.alloc(20, 11, 1), Err(Status::Internal));
        assert_eq!(space.boundaries(), [10]);
        assert_eq!(space.alloc(20, 10, 1), Ok(10));
    }

    #[rules(S4)]
    fn size_zero_at_a_used_range_changes_nothing(rig: &Rig) {
        let mut space = space_with_holes(rig, 16, &[(1, 7)]);
        assert_eq!(space.alloc(LIMIT, 0, 8), Ok(8));
        assert_eq!(space.boundaries(), [1, 8, 16]);
    }

    #[rules(S5)]
    fn any_part_of_a_used_range_can_be_freed(rig: &Rig) {
        let after = |hole| space_with_holes(rig, 30, &[(0, 10), hole]).boundaries();
        assert_eq!(after((10, 5)), [15, 30], "a prefix");
        assert_eq!(after((25, 5)), [10, 25], "a suffix");
        assert_eq!(after((15, 5)), [10, 15, 20, 30], "the middle");
        assert_eq!(after((10, 20)), [0; 0], "all of it");
    }

    #[rules(S5)]
    fn a_free_outside_one_used_range_is_refused(
        rig: &Rig,
        #[values((10, 1), (15, 10), (30, 1), (40, 1), (5, 6), (5, 20), (25, 6))] range: (u64, u64),
    ) {
        let mut space = space_with_holes(rig, 30, &[(10, 10)]);
        assert_eq!(space.free(range.0, range.1), Err(Status::Internal));
        assert_eq!(space.boundaries(), [10, 20, 30]);
    }

    #[rules(S5)]
    fn a_free_in_an_empty_space_is_refused(rig: &Rig) {
        assert_eq!(rig.space().free(0, 1), Err(Status::Internal));
    }

    #[rules(S6, B9)]
    fn padding_stays_free(rig: &Rig) {
        let mut space = rig.space();
        assert_eq!(
            [1, 16].map(|alignment| space.alloc(LIMIT, 1, alignment)),
            [Ok(0), Ok(16)]
        );
        assert_eq!([0, 16].map(|offset| space.free(offset, 1)), [Ok(()); 2]);
        let left = space.boundaries();
        assert!(
            left.is_empty(),
            "all was freed, and {left:?} is still in use"
        );
    }

    #[rules(S1, S2, S3, S5)]
    fn unaligned_calls_agree_with_a_model(rig: &Rig, #[values(1, 2, 3)] seed: u64) {
        agrees_with_a_model(rig, seed, &[1]);
    }
);
