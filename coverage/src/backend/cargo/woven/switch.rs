//! The crate `__ginproof`, which woven code calls. It is no module of ours: each mutation run
//! compiles it with the workspace's own compiler.
//!
//! It neither allocates nor locks, so it can be called from an allocator or a signal handler.
//!
//! It is told which mutant is active in the soft `RLIMIT_LOCKS`, which Linux has ignored since 2.4.25. Unlike a
//! variable, a limit also reaches a child whose environment was cleared.

#![no_std]

use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64};

const RLIMIT_LOCKS: c_int = 10;
const O_RDWR: c_int = 2;
const SEEK_END: c_int = 2;
const PROT_READ_WRITE: c_int = 3;
const MAP_SHARED: c_int = 1;
/// In place of a site: record the sites that are reached, in the file of the worker that is given
/// in place of an arm.
const RECORD: u32 = 1 << 30;

extern "C" {
    fn getrlimit64(resource: c_int, limits: *mut [u64; 2]) -> c_int;
    fn snprintf(text: *mut c_char, size: usize, format: *const c_char, ...) -> c_int;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn lseek(file: c_int, offset: isize, from: c_int) -> isize;
    fn mmap(at: *mut c_void, size: usize, protection: c_int, flags: c_int, file: c_int, offset: isize) -> *mut c_void;
    fn close(file: c_int) -> c_int;
}

/// The site in the high half and its arm in the low one. 0 until it has been read.
static ACTIVATION: AtomicU64 = AtomicU64::new(0);
/// A byte for each site.
static REACHED: AtomicPtr<AtomicU8> = AtomicPtr::new(core::ptr::null_mut());

/// Which arm of the switch at `site` to take. Arm 0 is the original.
#[inline(never)]
pub fn pick(site: u32) -> u32 {
    let mut activation = ACTIVATION.load(Relaxed);
    if activation == 0 {
        let mut limits = [u64::MAX; 2];
        // SAFETY: `limits` has the layout of an `rlimit64`.
        unsafe { getrlimit64(RLIMIT_LOCKS, &mut limits) };
        activation = limits[0];
        ACTIVATION.store(activation, Relaxed);
    }
    match ((activation >> 32) as u32, activation as u32) {
        (chosen, arm) if chosen == site => return arm,
        (RECORD, worker) => record(site, worker),
        _ => {}
    }
    0
}

fn record(site: u32, worker: u32) {
    let mut reached = REACHED.load(Relaxed);
    // SAFETY: the strings end in zeroes, and the engine gives the file a byte for every site.
    // Threads that race here map it twice, to no harm.
    unsafe {
        if reached.is_null() {
            let mut path = [0; 4096];
            let dir = concat!(env!("GINPROOF_REACH_DIR"), "\0");
            snprintf(path.as_mut_ptr(), path.len(), "%s/%u\0".as_ptr().cast(), dir.as_ptr(), worker);
            let file = open(path.as_ptr(), O_RDWR);
            let size = lseek(file, 0, SEEK_END) as usize;
            reached = mmap(core::ptr::null_mut(), size, PROT_READ_WRITE, MAP_SHARED, file, 0).cast();
            close(file);
            if reached as isize == -1 {
                return;
            }
            REACHED.store(reached, Relaxed);
        }
        let flag = &*reached.add(site as usize);
        if flag.load(Relaxed) == 0 {
            flag.store(1, Relaxed);
        }
    }
}

/// One type for a function's own `impl Iterator` and for the at most one item of its mutants.
pub enum Either<I: Iterator> {
    Real(I),
    Stub(Option<I::Item>),
}

impl<I: Iterator> Either<I> {
    pub fn stub(mut items: impl Iterator<Item = I::Item>) -> Self {
        Self::Stub(items.next())
    }
}

impl<I: Iterator> Iterator for Either<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        self.nth(0)
    }

    fn nth(&mut self, n: usize) -> Option<I::Item> {
        match self {
            Self::Real(real) if n == 0 => real.next(),
            Self::Real(real) => real.nth(n),
            Self::Stub(item) => item.take().filter(|_| n == 0),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        match self {
            Self::Real(real) => real.size_hint(),
            Self::Stub(item) => item.iter().size_hint(),
        }
    }
}

impl<I: DoubleEndedIterator> DoubleEndedIterator for Either<I> {
    fn next_back(&mut self) -> Option<I::Item> {
        match self {
            Self::Real(real) => real.next_back(),
            Self::Stub(item) => item.take(),
        }
    }
}

impl<I: ExactSizeIterator> ExactSizeIterator for Either<I> {}

impl<I: core::iter::FusedIterator> core::iter::FusedIterator for Either<I> {}

impl<I: Iterator<Item: Clone> + Clone> Clone for Either<I> {
    fn clone(&self) -> Self {
        match self {
            Self::Real(real) => Self::Real(real.clone()),
            Self::Stub(item) => Self::Stub(item.clone()),
        }
    }
}
