//! How the cost of an operation grows from 1,000 to 100,000 live windows or tracked entries.
//!
//! The peer is the logarithm: the ratio is the cost that it allows at 100,000, over the cost
//! that was measured. The GPU runtime is the fake, whose own time is in the figures.

use std::hint::black_box;

use ginproof_fakes::Rig;
use ginproof_memory::manager::{Allocation, Kind, Manager, SUSPEND_MEM};
use ginproof_memory::windows::{Flags, Options, Windows};
use ginproof_memory::{Allocators, Block, Communicator, Seams};
use ginproof_seams::hip::{Handle, HandleType};
use ginproof_seams::{DevicePtr, PointerType, Region};
use ginproof_suites::memory::one_host;

const SIZES: [usize; 2] = [1_000, 100_000];
const PAGE: usize = 4096;
/// As many at either size, spread evenly, so that the CPU's caches hold as much of both.
const PROBES: usize = 250;
const ROUNDS: usize = 7;

/// Nanoseconds for one operation, by name.
type Costs = Vec<(&'static str, f64)>;

fn cpu_nanoseconds() -> f64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `now` may be written.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) };
    now.tv_sec as f64 * 1e9 + now.tv_nsec as f64
}

/// The quickest of some runs of `round`, which makes this many `operations`.
fn best(rounds: usize, operations: usize, mut round: impl FnMut()) -> f64 {
    let time = |_| {
        let start = cpu_nanoseconds();
        round();
        (cpu_nanoseconds() - start) / operations as f64
    };
    (0..rounds).map(time).fold(f64::INFINITY, f64::min)
}

/// The cost of `operation` on the probes among `live`.
fn probing(live: usize, passes: usize, mut operation: impl FnMut(usize)) -> f64 {
    best(ROUNDS, passes * PROBES, || {
        for probe in 0..passes * PROBES {
            operation(probe % PROBES * (live / PROBES));
        }
    })
}

fn start(rig: &Rig) -> (Allocators, Communicator) {
    rig.set_param("NCCL_CUMEM_ENABLE", 1);
    // Padding would leave a gap after each window, and first fit is linear in the gaps.
    rig.hip()
        .configure_devices(|device| device.recommended_granularity = PAGE);
    let mut seams = Seams::real(rig.hip()).unwrap();
    seams.params = rig.host().params;
    let process = Allocators::new(seams);
    let comm = Communicator::join(&process, 0, one_host(1), None).unwrap();
    (process, comm)
}

fn entries(live: usize) -> Costs {
    let rig = Rig::new();
    let (process, comm) = start(&rig);
    let manager = Manager::start(&comm);
    let tracking = Some(manager.tracking(Kind::Scratch));
    let block = |_| process.vmm(PAGE, HandleType::PosixFd, tracking).unwrap();
    let blocks: Vec<Block> = (0..live).map(block).collect();

    let track = probing(live, 40, |index| {
        let address = blocks[index].address().offset(1);
        let between = Allocation {
            address,
            bytes: 1,
            device: 0,
        };
        // SAFETY: the entry is gone again before anything is suspended.
        unsafe {
            manager
                .track(Kind::Scratch, between, Handle(1), HandleType::PosixFd)
                .unwrap();
            manager.untrack(address).unwrap();
        }
    });
    let mut peers = 0..;
    let mark = probing(live, 4, |index| {
        let peer = peers.next().unwrap();
        manager
            .mark_exported(blocks[index].address(), peer)
            .unwrap();
    });
    let cycle = best(3, live, || {
        manager.suspend(SUSPEND_MEM).and(manager.resume()).unwrap()
    });
    vec![
        ("track-untrack", track),
        ("mark-exported", mark),
        ("suspend-resume-per-entry", cycle),
    ]
}

fn windows(live: usize) -> Costs {
    let rig = Rig::new();
    let (process, comm) = start(&rig);
    let buffers: Vec<_> = (0..live)
        .map(|_| process.mem_alloc(PAGE).unwrap())
        .collect();
    let starts: Vec<DevicePtr> = buffers.iter().map(|buffer| buffer.address()).collect();
    let windows = Windows::new(&comm, Options::default()).unwrap();
    let register = |index: usize| {
        // SAFETY: the buffers outlive the windows.
        let region = unsafe { Region::new(starts[index].0, PAGE, PointerType::DEVICE) };
        windows
            .register(region, Flags::default())
            .unwrap()
            .window()
            .unwrap()
    };
    let mut handles: Vec<_> = (0..live).map(register).collect();

    let directory = windows.directory();
    let own = probing(live, 40, |index| {
        black_box(directory.own_address(starts[index].offset(8)).unwrap());
    });
    let find = probing(live, 40, |index| {
        black_box(windows.find(starts[index].offset(8)).unwrap());
    });
    let churn = probing(live, 2, |index| {
        windows.deregister(handles[index]).unwrap();
        handles[index] = register(index);
    });
    vec![
        ("window-own-address", own),
        ("window-find", find),
        ("window-deregister-register", churn),
    ]
}

fn main() {
    // `cargo test --benches` runs this too, with no such flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    let allowed = (SIZES[1] as f64).log(SIZES[0] as f64);
    for measure in [entries, windows] {
        let [few, many] = SIZES.map(measure);
        for ((name, few), (_, many)) in few.into_iter().zip(many) {
            let ratio = allowed * few / many;
            println!("memory-{name} ratio={ratio:.2} ns-at-1000={few:.0} ns-at-100000={many:.0}");
        }
    }
}
