//! Our proxy beside NCCL's, through the same GIN table and over the same C plugin, with a
//! bare loop as the floor. `scripts/bench/proxy.sh` runs it.

mod floor;
mod kernel;
mod workloads;

use std::error::Error;
use std::ffi::c_void;
use std::sync::Arc;

use ginproof_fakes::Rig;
use ginproof_proxy::Proxy;
use ginproof_seams::abi::gin::ExportedGin;
use ginproof_seams::abi::load::AnyTable;
use ginproof_seams::abi::tables::{Table, V17};
use ginproof_seams::gin::{Comm, Config, Context, Gin};
use ginproof_seams::rma::Peers;
use ginproof_shims::library::{Image, Library};
use ginproof_suites::proxy::ProxyRig;

use floor::Floor;
use kernel::Kernel;
use workloads::Workload;

/// Odd, so that the median is a sample.
const ROUNDS: usize = 401;
/// Where a ring's pages lie decides how they share the caches, so one context is no sample.
const ROUNDS_PER_CONTEXT: usize = 16;

type Failure = Box<dyn Error>;

fn main() -> Result<(), Failure> {
    let arguments: Vec<String> = std::env::args().filter(|word| word != "--bench").collect();
    let [_, nccl, plugin, filters @ ..] = &arguments[..] else {
        return Err("usage: proxy NCCL-LIBRARY NULL-PLUGIN [CASE...]".into());
    };
    // SAFETY: the script built this plugin, with these two symbols, and it stays loaded.
    let (_plugin, table, delay) = unsafe {
        let plugin = libloading::Library::new(plugin)?;
        let table = *plugin.get::<*const c_void>("ncclRmaPlugin_v17")?;
        let delay = *plugin.get::<*mut u64>("null_plugin_delay")?;
        (plugin, table, delay)
    };
    let rig = Rig::new();
    rig.use_nccl_depth();
    // SAFETY: the library is a released NCCL, and the table is of its version, 17.
    let (theirs, loaded, slots) = unsafe {
        let library = Box::leak(Box::new(Library::load(&Image::open(nccl)?)?));
        assert_eq!(library.interface().rma, 17, "the plugin has no other table");
        let loaded = AnyTable::at(table, 17).ok_or("no such version")?.init(1)?;
        (
            library.gin_over_table(&rig, table),
            loaded,
            *table.cast::<Table<V17>>(),
        )
    };
    let exported = ExportedGin::new(Arc::new(Proxy::start(Arc::new(loaded), rig.host())))?;
    let ours = exported.imported(15).ok_or("no such version")?;

    let is_wanted =
        |name: &str| filters.is_empty() || filters.iter().any(|part| name.contains(part));
    for workload in workloads::all() {
        if is_wanted(&workload.name) {
            // SAFETY: the plugin reads this only when it is called, and nobody is calling it.
            unsafe { delay.write(workload.delay) };
            compare(&rig, &workload, &ours, &theirs, slots)?;
        }
    }
    Ok(())
}

/// A context, and the kernel that feeds it.
struct Side {
    context: Box<dyn Context>,
    kernel: Kernel,
    _comm: Box<dyn Comm>,
}

impl Side {
    fn on(rig: &Rig, gin: &dyn Gin, peers: usize) -> Result<Self, Failure> {
        let listener = gin.listen(0)?;
        let comm = listener.connect(&vec![listener.address(); peers], 0, None)?;
        let config = Config::default().counters(1).signals(4);
        let context =
            comm.create_context(&config.peers(Peers::List((0..peers as i32).collect())))?;
        Ok(Self {
            kernel: Kernel::attach(rig, context.device_handle().contexts),
            context,
            _comm: comm,
        })
    }

    fn sample(&mut self, workload: &Workload) -> f64 {
        let tick = || self.context.progress().expect("no tick fails");
        workload.sample(&mut self.kernel, tick)
    }
}

fn compare(
    rig: &Rig,
    workload: &Workload,
    ours: &dyn Gin,
    theirs: &dyn Gin,
    slots: Table<V17>,
) -> Result<(), Failure> {
    let mut times: [Vec<f64>; 3] = Default::default();
    while times[0].len() < ROUNDS {
        let side = |gin| Side::on(rig, gin, workload.peers);
        let (mut ours, mut theirs, mut bare) = (side(ours)?, side(theirs)?, side(ours)?);
        let mut floor = Floor::over(&bare.kernel, slots);
        for _ in 0..ROUNDS_PER_CONTEXT.min(ROUNDS - times[0].len()) {
            times[0].push(ours.sample(workload));
            times[1].push(theirs.sample(workload));
            times[2].push(workload.sample(&mut bare.kernel, || floor.tick()));
        }
    }
    let [ours, theirs, floor] = times.map(Quartiles::of);
    println!("{} ratio={:.2}", workload.name, theirs.median / ours.median);
    println!(
        "  ns a {}: ours {ours}, NCCL {theirs}, floor {floor}",
        workload.unit()
    );
    Ok(())
}

/// Displays as the median, and then the quartiles.
struct Quartiles {
    median: f64,
    quartiles: (f64, f64),
}

impl Quartiles {
    fn of(mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        let quartile = |nth: usize| samples[nth * (samples.len() - 1) / 4];
        Self {
            median: quartile(2),
            quartiles: (quartile(1), quartile(3)),
        }
    }
}

impl std::fmt::Display for Quartiles {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (low, high) = self.quartiles;
        write!(f, "{:.1} ({low:.1}-{high:.1})", self.median)
    }
}
