//! The shadow pool.

use std::collections::BTreeMap;

use ginproof_fakes::hip::{
    FreeAsync, MallocFromPoolAsync, MemsetAsync, PoolCreate, PoolDestroy, StreamSynchronize,
};
use ginproof_seams::HostPtr;
use ginproof_seams::hip::{HandleType, StreamFlags};
use ginproof_suites::memory::ShadowAllocator;
use ginproof_suites::memory::prelude::*;

/// The smallest object that gets an allocation of its own.
const LARGE: usize = 21_846;

/// Three fill a page.
const THIRD: usize = 20_480;

fn object(pool: &mut Box<dyn ShadowAllocator>, size: usize) -> DevicePtr {
    pool.alloc(size, Stream::NULL).unwrap().0
}

/// The bytes of a live host copy of at least `size`. No other reference to them may be alive.
fn bytes_of<'a>(host: Option<HostPtr>, size: usize) -> &'a mut [u8] {
    // SAFETY: each caller has just got the host copy of an object of that size.
    unsafe { std::slice::from_raw_parts_mut(host.unwrap().0.as_ptr(), size) }
}

/// The size of each allocation that `action` makes on the device.
fn allocations(rig: &Rig, action: impl FnOnce()) -> Vec<usize> {
    let calls = rig.record(action).1.of::<MallocFromPoolAsync>();
    calls.iter().map(|call| call.bytes).collect()
}

/// The pages of each class: their slots, and the order in which they are tried.
#[derive(Default)]
struct Model {
    pages: Vec<(usize, Vec<Option<DevicePtr>>, DevicePtr)>,
}

impl Model {
    /// Where the next object of `class` goes, unless it needs a new page at `fresh`.
    fn take(&mut self, class: usize, fresh: DevicePtr) -> DevicePtr {
        let is_open = |(of, slots, _): &(_, Vec<_>, _)| *of == class && slots.contains(&None);
        let index = self.pages.iter().rposition(is_open).unwrap_or_else(|| {
            self.pages
                .push((class, vec![None; (65_536 / class).min(64)], fresh));
            self.pages.len() - 1
        });
        let (_, slots, start) = &mut self.pages[index];
        let slot = slots.iter().position(Option::is_none).unwrap();
        *slots[slot].insert(start.offset(slot * class))
    }

    fn free(&mut self, object: DevicePtr) {
        for index in 0..self.pages.len() {
            let slots = &mut self.pages[index].1;
            if let Some(slot) = slots.iter().position(|&used| used == Some(object)) {
                let was_full = !slots.contains(&None);
                slots[slot] = None;
                if was_full {
                    self.pages[index..].rotate_left(1);
                }
                return;
            }
        }
    }
}

cases!(
    #[rules(H1)]
    fn size_zero_gives_nulls_and_sets_nothing_up(rig: &Rig) {
        let mut pool = rig.shadow_pool();
        let _unused = rig.on::<PoolCreate>().never();
        assert_eq!(pool.alloc(0, Stream::NULL), Ok((DevicePtr::NULL, None)));
        assert_eq!(pool.close(), Ok(()));
    }

    #[rules(H1)]
    fn the_first_object_creates_one_pool_on_the_current_device(rig: &Rig) {
        rig.hip().set_device_count(3);
        rig.hip().set_device(2).unwrap();
        let mut pool = rig.shadow_pool();
        let (_, calls) = rig.record(|| [8, LARGE].map(|size| object(&mut pool, size)));
        let created = calls.of::<PoolCreate>();
        let created = created
            .iter()
            .map(|call| (call.properties.device, call.properties.handle_type));
        assert_eq!(created.collect::<Vec<_>>(), [(2, HandleType::None)]);
    }

    #[rules(H1)]
    fn a_failed_set_up_is_tried_again(rig: &Rig) {
        let mut pool = rig.shadow_pool();
        let _full = rig.on::<PoolCreate>().once().fail(HipError::OUT_OF_MEMORY);
        assert_eq!(pool.alloc(8, Stream::NULL), Err(Status::Hip));
        assert_ne!(object(&mut pool, 8), DevicePtr::NULL);
    }

    /// Each value is a size, its class, and the bytes of its page.
    #[rules(H2)]
    fn small_objects_share_pages_by_class(
        rig: &Rig,
        #[values(
            (1, 1, 64), (15, 15, 960), (17, 18, 1152), (100, 104, 6656), (1024, 1024, 65536),
            (21845, 22528, 65536)
        )]
        sizes: (usize, usize, usize),
    ) {
        let ((size, class, page), mut pool) = (sizes, rig.shadow_pool());
        let made = allocations(rig, || {
            let first = object(&mut pool, size);
            assert_eq!(object(&mut pool, size), first.offset(class));
        });
        assert_eq!(made, [page]);
    }

    #[rules(H2)]
    fn a_page_holds_one_class(rig: &Rig) {
        let mut pool = rig.shadow_pool();
        let take = |size| assert_ne!(object(&mut pool, size), DevicePtr::NULL);
        let made = allocations(rig, || [17, 19, 18].into_iter().for_each(take));
        assert_eq!(made, [18 * 64, 20 * 64]);
    }

    #[rules(H2)]
    fn a_full_page_is_followed_by_a_new_one(
        rig: &Rig,
        #[values((8, 64), (20480, 3))] page: (usize, usize),
    ) {
        let ((size, slots), mut pool) = (page, rig.shadow_pool());
        let mut take =
            |count| allocations(rig, || (0..count).for_each(|_| _ = object(&mut pool, size)));
        assert_eq!([take(slots).len(), take(1).len()], [1, 1]);
    }

    #[rules(H2, H4)]
    fn a_large_object_has_its_own_allocation_and_is_freed_at_once(rig: &Rig) {
        let (mut pool, mut large) = (rig.shadow_pool(), DevicePtr::NULL);
        assert_eq!(
            allocations(rig, || large = object(&mut pool, LARGE)),
            [LARGE]
        );
        assert_eq!(pool.free(large, Stream::NULL), Ok(()));
        assert!(rig.memory().device_view(large, 1).is_none());
    }

    #[rules(H3)]
    fn new_memory_is_zeroed_on_the_callers_stream(rig: &Rig, #[values(100, 21846)] size: usize) {
        let (hip, mut pool) = (rig.hip(), rig.shadow_pool());
        let stream = hip.stream_create(StreamFlags::NonBlocking).unwrap();
        let (object, _) = pool.alloc(size, stream).unwrap();
        assert_eq!(
            rig.read_device(object, 1),
            [FRESH],
            "nothing waits for the stream"
        );
        hip.stream_synchronize(stream)
            .and(hip.stream_destroy(stream))
            .unwrap();
        assert_eq!(rig.read_device(object, size), vec![0; size]);
    }

    #[rules(H3)]
    fn a_slot_that_is_used_again_has_a_zeroed_twin_and_its_old_bytes(rig: &Rig) {
        let mut pool = rig.shadow_pool();
        let (first, host) = pool.alloc(24, Stream::NULL).unwrap();
        rig.hip().settle();
        rig.write_device(first, &[7; 24]);
        bytes_of(host, 24).fill(7);
        pool.free(first, Stream::NULL).unwrap();
        let (again, host) = pool.alloc(24, Stream::NULL).unwrap();
        rig.hip().settle();
        assert_eq!((again, rig.read_device(again, 24)), (first, vec![7; 24]));
        assert_eq!(bytes_of(host, 24), [0; 24]);
        assert_eq!(host.unwrap().address() % 16, 0);
    }

    #[rules(H4)]
    fn the_lowest_free_slot_is_taken(rig: &Rig) {
        let mut pool = rig.shadow_pool();
        let objects = [8; 4].map(|size| object(&mut pool, size));
        for index in [1, 2] {
            pool.free(objects[index], Stream::NULL).unwrap();
        }
        assert_eq!(
            [8; 2].map(|size| object(&mut pool, size)),
            [objects[1], objects[2]]
        );
    }

    #[rules(H4)]
    fn the_page_that_was_reopened_last_is_used_first(rig: &Rig) {
        let mut pool = rig.shadow_pool();
        let objects = [THIRD; 7].map(|size| object(&mut pool, size));
        for index in [4, 0, 5] {
            pool.free(objects[index], Stream::NULL).unwrap();
        }
        let expected = [objects[0], objects[4], objects[5], objects[6].offset(THIRD)];
        assert_eq!([THIRD; 4].map(|size| object(&mut pool, size)), expected);
    }

    #[rules(H4)]
    fn an_empty_page_stays(rig: &Rig) {
        let mut pool = rig.shadow_pool();
        let only = object(&mut pool, 8);
        let _kept = rig.on::<FreeAsync>().never();
        assert_eq!(pool.free(only, Stream::NULL), Ok(()));
        assert_eq!(object(&mut pool, 8), only);
    }

    #[rules(H5)]
    fn null_has_no_twin_and_can_be_freed(rig: &Rig) {
        let mut pool = rig.shadow_pool();
        assert_eq!(pool.host_copy(DevicePtr::NULL), Ok(None));
        assert_eq!(pool.free(DevicePtr::NULL, Stream::NULL), Ok(()));
    }

    #[rules(H5)]
    fn only_the_start_of_a_live_object_is_known(rig: &Rig) {
        let mut pool = rig.shadow_pool();
        let [live, freed] = [8; 2].map(|size| object(&mut pool, size));
        pool.free(freed, Stream::NULL).unwrap();
        for unknown in [live.offset(1), freed] {
            assert_eq!(pool.host_copy(unknown), Err(Status::Internal));
            assert_eq!(pool.free(unknown, Stream::NULL), Err(Status::Internal));
        }
    }

    #[rules(H6)]
    fn teardown_frees_each_allocation_then_waits_once_then_destroys_the_pool(rig: &Rig) {
        let mut pool = rig.shadow_pool();
        for size in [THIRD, THIRD, THIRD, 8, 8, LARGE] {
            object(&mut pool, size);
        }
        let (closed, calls) = rig.record(|| pool.close());
        let calls = calls.only(&["hip.free", "hip.stream_synchronize", "hip.pool_destroy"]);
        assert_eq!((closed, calls.of::<FreeAsync>().len()), (Ok(()), 3));
        assert_eq!(
            calls.names()[3..],
            ["hip.stream_synchronize", "hip.pool_destroy"]
        );
    }

    #[rules(H6)]
    fn teardown_of_an_unused_pool_does_nothing(rig: &Rig) {
        let pool = rig.shadow_pool();
        let _idle = (
            rig.on::<StreamSynchronize>().never(),
            rig.on::<PoolDestroy>().never(),
        );
        assert_eq!(pool.close(), Ok(()));
    }

    /// The ledger reports the leak if it is not.
    #[rules(B10)]
    fn a_large_object_that_cannot_be_zeroed_is_freed(rig: &Rig) {
        let mut pool = rig.shadow_pool();
        let _failing = rig.on::<MemsetAsync>().once().fail(HipError::UNKNOWN);
        assert_eq!(pool.alloc(LARGE, Stream::NULL), Err(Status::Hip));
    }

    #[rules(B11)]
    fn a_page_without_memory_is_not_kept(rig: &Rig) {
        let mut pool = rig.shadow_pool();
        let _full = rig
            .on::<MallocFromPoolAsync>()
            .once()
            .fail(HipError::OUT_OF_MEMORY);
        assert_eq!(pool.alloc(8, Stream::NULL), Err(Status::Hip));
        let is_backed = rig.memory().device_view(object(&mut pool, 8), 8).is_some();
        assert!(is_backed, "the next object is not in GPU memory");
    }

    #[rules(H5, B12)]
    fn an_unused_pool_knows_no_object(rig: &Rig, #[values("lookup", "free")] call: &str) {
        let (mut pool, unknown) = (rig.shadow_pool(), DevicePtr(0x1000));
        let answer = match call {
            "lookup" => pool.host_copy(unknown).map(drop),
            _ => pool.free(unknown, Stream::NULL),
        };
        assert_eq!(answer, Err(Status::Internal));
    }

    #[rules(H2, H3, H4, H5)]
    fn random_calls_agree_with_a_model(rig: &Rig, #[values(1, 2, 3)] seed: u64) {
        const CLASSES: [(usize, usize); 5] = [
            (17, 18),
            (18, 18),
            (9000, 9216),
            (20_000, THIRD),
            (LARGE, 0),
        ];
        let (mut pool, mut random) = (rig.shadow_pool(), fastrand::Rng::with_seed(seed));
        let (mut model, mut live) = (Model::default(), BTreeMap::new());
        for step in 1..=150_u8 {
            let victim = live.keys().nth(random.usize(..live.len() * 2 + 1)).copied();
            if let Some(victim) = victim {
                let tag = bytes_of(pool.host_copy(victim).unwrap(), 1)[0];
                assert_eq!(Some(tag), live.remove(&victim), "step {step}");
                assert_eq!(pool.free(victim, Stream::NULL), Ok(()), "step {step}");
                model.free(victim);
                continue;
            }
            for _ in 0..random.u8(1..3) {
                let (size, class) = CLASSES[random.usize(..CLASSES.len())];
                let (object, host) = pool.alloc(size, Stream::NULL).unwrap();
                assert!(
                    class == 0 || object == model.take(class, object),
                    "step {step}"
                );
                assert!(*bytes_of(host, size) == *vec![0; size], "step {step}");
                bytes_of(host, size).fill(step);
                assert_eq!(live.insert(object, step), None, "step {step}");
            }
        }
    }
);
