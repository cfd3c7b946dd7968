//! Two ranks of our proxy on one GPU, joined by the shm plugin, with a kernel driving both.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{ptr, thread};

use ginproof_fakes::Rig;
use ginproof_memory::{Allocators, Seams};
use ginproof_plugins::Shm;
use ginproof_proxy::Proxy;
use ginproof_seams::gin::{Comm, Config, Context, Gin, Window};
use ginproof_seams::hip::HostFlags;
use ginproof_seams::rma::MrFlags;
use ginproof_seams::{DevicePtr, HostPtr, PointerType, Region, Status};

use super::kernels::{Kernels, Op, Program, RawStep};
use super::step::{Step, WINDOW};
use crate::hip::{GpuRuntime, Guard};
use crate::{NotRun, rig_local};

/// A window is this many bytes of [`source`], and then as many zeroes.
pub(super) const HALF: usize = 256 << 10;

const RANKS: usize = 2;

/// What a rank's window starts with at `at`. No byte is 0, and the ranks' differ.
pub(super) fn source(rank: usize, at: usize, len: usize) -> Vec<u8> {
    let byte = |index: usize| (1 + (index + index / 251 + 100 * rank) % 251) as u8;
    (at..at + len).map(byte).collect()
}

/// The fields are dropped in this order.
struct Rank {
    context: Box<dyn Context>,
    window: Box<dyn Window>,
    comm: Box<dyn Comm>,
}

/// Runs one kernel, with a thread for each list of steps, on the rank that it is paired with.
///
/// # Panics
///
/// Unless every step sees what it states, and afterwards no other byte of a window has changed.
pub(super) fn run(rig: &Rig, threads: impl IntoIterator<Item = (usize, Vec<Step>)>) {
    let gpu = GpuRuntime::of(rig);
    let Some(kernels) = rig_local::get::<Kernels>(rig) else {
        NotRun::because(rig, "no kernels were given".into());
    };
    gpu.need(gpu.is_cuda(), "CUDA, which the kernels are built for");
    let mut images = [0, 1].map(|rank| [source(rank, 0, HALF), vec![0; HALF]].concat());
    let memory = images.each_ref().map(|image| {
        let block = gpu.block(image.len());
        gpu.write(*block, image);
        block
    });
    let memory = memory.each_ref().map(|block| **block);
    let mut ranks = connect(&gpu, kernels.layout(), memory);

    let threads: Vec<_> = threads.into_iter().collect();
    let mut arena = PinnedArena::on(&gpu);
    let laid_out = |(rank, steps): &(usize, Vec<Step>)| {
        let raw = |step| lay_out(step, *rank, &ranks[*rank], memory[*rank], &mut arena);
        let steps: Vec<_> = steps.iter().map(raw).collect();
        Program {
            contexts: ranks[*rank].context.device_handle().contexts.0,
            rank: *rank as u64,
            ranks: RANKS as u64,
            steps: arena.add(&steps),
            count: steps.len() as u64,
        }
    };
    let programs: Vec<_> = threads.iter().map(laid_out).collect();
    let start = arena.add(&programs);
    let contexts = ranks.iter_mut().map(|rank| &mut rank.context);
    // SAFETY: the addresses are those of the contexts, windows and pinned memory above.
    let ran = with_progress(contexts, || unsafe { kernels.run(start, programs.len()) });
    assert_eq!(ran, Ok(Ok(())), "the proxy's and the kernel's results");

    for (thread, ((rank, steps), program)) in threads.iter().zip(&programs).enumerate() {
        let done = arena.read::<RawStep>(program.steps, steps.len());
        for (number, (step, done)) in steps.iter().zip(done).enumerate() {
            let place = format!("thread {thread}, step {number} ({:?})", done.op);
            if matches!(done.op, Op::WaitSignal | Op::WaitCounter | Op::WaitWord) {
                let (seen, expected) = (done.seen, done.value);
                assert!(
                    seen == expected,
                    "{place} read {seen:#x}, not {expected:#x}"
                );
            }
            let Some(contents) = &step.contents else {
                continue;
            };
            images[*rank][contents.at..][..contents.bytes.len()].copy_from_slice(&contents.bytes);
            if done.op == Op::Copy && !contents.stored {
                let seen = arena.read(done.to.offset, contents.bytes.len());
                assert_same(&place, contents.at, &seen, &contents.bytes);
            }
        }
    }
    for (rank, image) in images.iter().enumerate() {
        let found = gpu.read(memory[rank], image.len());
        assert_same(&format!("in the end, rank {rank}"), 0, &found, image);
    }
    for rank in ranks {
        let closed = [rank.context.close(), rank.window.close(), rank.comm.close()];
        assert_eq!(closed, [Ok(()); 3]);
    }
}

/// Makes progress on `contexts`, on a thread of its own, for as long as `work` takes.
pub fn with_progress<'a, T>(
    contexts: impl IntoIterator<Item = &'a mut Box<dyn Context>>,
    work: impl FnOnce() -> T,
) -> Result<T, Status> {
    let (mut contexts, done) = (Vec::from_iter(contexts), AtomicBool::new(false));
    thread::scope(|scope| {
        let proxy = scope.spawn(|| {
            while !done.load(Relaxed) {
                let ticked = contexts
                    .iter_mut()
                    .try_for_each(|context| context.progress());
                // A kernel may now wait for ever, and then only this says why.
                ticked.inspect_err(|status| eprintln!("a tick failed: {status}"))?;
            }
            Ok(())
        });
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        done.store(true, Relaxed);
        match (proxy.join(), result) {
            (Ok(ticked), Ok(result)) => ticked.map(|()| result),
            (Err(panic), _) | (_, Err(panic)) => std::panic::resume_unwind(panic),
        }
    })
}

/// Each rank has a thread, since the plugin's set-up waits for them all.
fn connect(gpu: &GpuRuntime, layout: i32, memory: [DevicePtr; RANKS]) -> [Rank; RANKS] {
    let host = Allocators::new(Seams::real(gpu.shared()).unwrap()).host();
    let proxy = Proxy::start(Arc::new(Shm::default().with_gpu(gpu.shared())), host);
    let listeners = [0, 1].map(|_| Gin::listen(&proxy, 0).unwrap());
    let addresses = listeners.each_ref().map(|listener| listener.address());
    let config = Config::default().contexts(2).signals(4).counters(4);
    let config = config.layout(layout);
    let join = |rank: usize| -> Result<_, Status> {
        let comm = listeners[rank].connect(&addresses, rank as u32, None)?;
        // SAFETY: the block is that long, and outlives the rank.
        let region = unsafe { Region::new(memory[rank].0, 2 * HALF, PointerType::DEVICE) };
        Ok(Rank {
            window: comm.register(region, MrFlags::NONE)?,
            context: comm.create_context(&config)?,
            comm,
        })
    };
    thread::scope(|scope| {
        let ranks = [0, 1].map(|rank| scope.spawn(move || join(rank)));
        ranks.map(|rank| rank.join().unwrap().expect("a rank is set up"))
    })
}

/// Gives a step its real handles and addresses.
fn lay_out(
    step: &Step,
    own: usize,
    rank: &Rank,
    memory: DevicePtr,
    arena: &mut PinnedArena,
) -> RawStep {
    let mut raw = step.raw;
    raw.peer = if step.to_self { own } else { 1 - own } as u64;
    for place in [&mut raw.to, &mut raw.from, &mut raw.signal] {
        if place.window == WINDOW {
            place.window = rank.window.handle().0;
        }
    }
    if let Some(contents) = &step.contents {
        let (in_window, len) = (memory.offset(contents.at).0, contents.bytes.len());
        assert!(contents.at + len <= 2 * HALF, "the step lies in its window");
        raw.size = len as u64;
        (raw.to.offset, raw.from.offset) = match contents.stored {
            true => (in_window, arena.add(&contents.bytes)),
            // The target starts with wrong bytes, or a copy that never happened would pass.
            false => (arena.add(&vec![0xEE_u8; len]), in_window),
        };
    }
    // Likewise for a wait.
    raw.seen = !raw.value;
    raw
}

fn assert_same(place: &str, start: usize, found: &[u8], expected: &[u8]) {
    if let Some(at) = (0..expected.len()).find(|&at| found[at] != expected[at]) {
        let (byte, found, expected) = (start + at, found[at], expected[at]);
        panic!("{place}: byte {byte} is {found:#04x}, not {expected:#04x}");
    }
}

/// Pinned memory for what the kernel reads and reports.
struct PinnedArena<'gpu> {
    block: Guard<'gpu, HostPtr>,
    used: usize,
}

impl<'gpu> PinnedArena<'gpu> {
    const BYTES: usize = 4 << 20;

    fn on(gpu: &'gpu GpuRuntime) -> Self {
        let block = gpu.pinned(Self::BYTES, HostFlags::MAPPED);
        Self { block, used: 0 }
    }

    /// Copies `values` in, and gives their address.
    fn add<T: Copy>(&mut self, values: &[T]) -> u64 {
        let start = self.used.next_multiple_of(align_of::<T>());
        self.used = start + size_of_val(values);
        assert!(self.used <= Self::BYTES, "the case fits in pinned memory");
        // SAFETY: the range is in our block and aligned, and no kernel runs yet.
        unsafe {
            let to = self.block.0.add(start).cast::<T>().as_ptr();
            to.copy_from_nonoverlapping(values.as_ptr(), values.len());
        }
        self.block.address() + start as u64
    }

    /// What is now where [`PinnedArena::add`] put `len` values of this type.
    fn read<T: Copy>(&self, address: u64, len: usize) -> Vec<T> {
        let start = ptr::with_exposed_provenance::<T>(address as usize);
        // SAFETY: `add` initialised them, the kernel wrote only integers, and it has ended.
        unsafe { std::slice::from_raw_parts(start, len) }.to_vec()
    }
}
