//! Times our proxy beside NCCL's on a GPU: `gpu_bench KERNELS LIBNCCL PLUGIN`.
//!
//! Both stand behind the same C table, call the same plugin, and get their ticks from the
//! same loop. They take turns, each time on new contexts, since where those lie matters.

mod credits;

use std::error::Error;
use std::ffi::c_void;
use std::path::Path;
use std::sync::{Arc, mpsc};

use ginproof_memory::{Allocators, Seams};
use ginproof_proxy::Proxy;
use ginproof_seams::abi::gin::{ExportedGin, Imported};
use ginproof_seams::abi::load::Library;
use ginproof_seams::gin::{Config, Context, Gin};
use ginproof_seams::hip::{AnyPtr, CopyKind, Hip, RealHip, Vendor};
use ginproof_seams::rma::MrFlags;
use ginproof_seams::{DevicePtr, PointerType, Region, Status};
use ginproof_shims::library::{Image, Unpatched};
use ginproof_suites::gpu::{Kernels, Pace, with_progress};

use credits::{Credits, Watched};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: usize = 21;
const WINDOW_BYTES: usize = 4096;
/// Where a GPU context of any layout points to its consumed indices.
const CONSUMED_AT: usize = 24;

/// Each with the puts of one thread, which take 10 ms or more.
const CASES: [(&str, Pace, u32); 4] = [
    ("gpu-put-1", Pace::Threads(1), 8000),
    ("gpu-put-32", Pace::Threads(32), 4000),
    ("gpu-put-256", Pace::Threads(256), 500),
    ("gpu-round-trip", Pace::InTurn, 4000),
];

struct Bench {
    hip: Arc<dyn Hip>,
    kernels: Kernels,
    window: DevicePtr,
}

struct Round {
    ns_a_put: f64,
    credits: Credits,
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [kernels, nccl, plugin] = &arguments[..] else {
        return Err("usage: gpu_bench KERNELS LIBNCCL PLUGIN".into());
    };
    // SAFETY: the units pass back only handles that they hold.
    let hip: Arc<dyn Hip> = Arc::new(unsafe { RealHip::open(Vendor::Cuda) }?.with_device()?);
    // SAFETY: the three files are what the user says that they are.
    let (kernels, (nccl, cumem), ours) = unsafe {
        let ours = Library::open(plugin)?.table()?.init(1)?;
        let nccl = nccl_on(Path::new(nccl), plugin)?;
        (Kernels::load(Path::new(kernels))?, nccl, ours)
    };
    let allocators = Allocators::new(Seams::real(hip.clone())?);
    // The kind of memory that holds the produced index is worth a tenth of one thread's rate.
    if allocators.cumem() != cumem {
        return Err("only one proxy would use cuMem; set NCCL_CUMEM_ENABLE to 0 or 1".into());
    }
    let host = allocators.host();
    let exported = ExportedGin::new(Arc::new(Proxy::start(Arc::new(ours), host)))?;
    let table = exported.table(15).ok_or("no table of version 15")?;
    // SAFETY: the table is of that version, and works for as long as `exported` lives.
    let ours = unsafe { Imported::at(table, 15, exported) }.ok_or("no table of version 15")?;
    let bench = Bench {
        window: hip.malloc(WINDOW_BYTES)?,
        hip,
        kernels,
    };

    println!("ns a put, as the median (quartiles) of {ROUNDS} rounds");
    for (name, pace, puts) in CASES {
        let mut rounds = [Vec::new(), Vec::new()];
        for round in 0..ROUNDS {
            for which in [round % 2, 1 - round % 2] {
                rounds[which].push(bench.time([&ours, &nccl][which], pace, puts)?);
            }
        }
        report(name, pace, &rounds);
    }
    Ok(())
}

/// `rounds` are ours, and then NCCL's.
fn report(name: &str, pace: Pace, rounds: &[Vec<Round>; 2]) {
    let of = |figure: fn(&Round) -> f64| {
        let figures = |side: &Vec<Round>| quartiles(side.iter().map(figure).collect());
        rounds.each_ref().map(figures)
    };
    let both = |sides: [[f64; 3]; 2]| {
        let [ours, nccl] = sides.map(|[low, mid, high]| format!("{mid:.0} ({low:.0}-{high:.0})"));
        format!("ours={ours} nccl={nccl}")
    };
    let times @ [ours, nccl] = of(|round| round.ns_a_put);
    println!("{name} ratio={:.2} {}", nccl[1] / ours[1], both(times));
    if matches!(pace, Pace::Threads(2..)) {
        let show = |what, figure| println!("  {what}: {}", both(of(figure)));
        show("slots a credit", |round| round.credits.mean_size());
        show("% in whole warps", |round| round.credits.in_whole_warps());
        show("ns between credits", |round| round.credits.median_gap());
    }
}

impl Bench {
    /// Times the puts, after a run that warms up.
    fn time(&self, proxy: &dyn Gin, pace: Pace, puts: u32) -> Result<Round> {
        let listener = proxy.listen(0)?;
        let comm = listener.connect(&[listener.address()], 0, None)?;
        // SAFETY: the block is that long, and is never freed.
        let region = unsafe { Region::new(self.window.0, WINDOW_BYTES, PointerType::DEVICE) };
        let window = comm.register(region, MrFlags::NONE)?;
        let config = Config::default().counters(1).layout(self.kernels.layout());
        let context = comm.create_context(&config)?;
        let (contexts, handle) = (context.device_handle().contexts, window.handle());
        let (consumed, (record, credits)) = (self.consumed(contexts)?, mpsc::channel());
        // SAFETY: neither proxy has GDRCopy here, so the indices are in the contexts' pinned
        // memory, which CUDA gives one address on both sides.
        let mut context: Box<dyn Context> =
            Box::new(unsafe { Watched::new(context, consumed, record) });
        // SAFETY: the contexts have a counter and a thread, and the window is long enough.
        let run =
            |puts| unsafe { (self.kernels).time_puts(&*self.hip, contexts, handle, pace, puts) };
        let time = with_progress([&mut context], || run(puts / 4).and_then(|_| run(puts)))??;
        let time = time.ok_or("the counter did not reach the number of puts")?;
        context.close()?;
        let threads = match pace {
            Pace::Threads(threads) => threads,
            _ => 1,
        };
        Ok(Round {
            ns_a_put: time.as_nanos() as f64 / f64::from(puts * threads),
            credits: credits.recv()?,
        })
    }

    /// The address of the first context's consumed indices.
    fn consumed(&self, contexts: DevicePtr) -> Result<u64> {
        let mut address = 0_u64;
        let to = AnyPtr((&raw mut address).expose_provenance() as u64);
        let from = contexts.offset(CONSUMED_AT).into();
        // SAFETY: the target is `address`, which outlives a copy that is waited for.
        unsafe { (self.hip).memcpy(to, from, size_of::<u64>(), CopyKind::DeviceToHost) }?;
        Ok(address)
    }
}

/// NCCL's proxy, unchanged and on the real driver, over the plugin's own table. Also gives
/// whether it uses cuMem.
///
/// # Safety
///
/// This runs both libraries, and trusts their symbols.
unsafe fn nccl_on(nccl: &Path, plugin: &str) -> Result<(Imported, bool)> {
    // SAFETY: the caller's contract. The plugin stays loaded for as long as the proxy.
    unsafe {
        let nccl = Unpatched::load(&Image::open(nccl)?)?;
        let call = |name: &str| -> Result<u32> {
            let function = nccl.symbol(name).ok_or(format!("NCCL has no {name}"))?;
            let function: extern "C" fn() -> u32 = std::mem::transmute(function);
            Ok(function())
        };
        Status::check(call("_Z19ncclCudaLibraryInitv")?)?;
        let cumem = call("_Z15ncclCuMemEnablev")? != 0;
        let plugin = libloading::Library::new(plugin)?;
        let symbol = format!("ncclRmaPlugin_v{}", nccl.interface().rma);
        let table: *const c_void = *plugin.get(&symbol)?;
        Ok((nccl.gin(table, plugin), cumem))
    }
}

fn quartiles(mut times: Vec<f64>) -> [f64; 3] {
    times.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| times[(times.len() - 1) * quarter / 4])
}
