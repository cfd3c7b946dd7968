//! Our own stack: a kernel on the fake GPU, windows from `memory`, our proxy and a plugin.

mod bootstrap;
mod kernel;
mod program;

use std::fmt::Display;
use std::io::Write;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use ginproof_fakes::Rig;
use ginproof_fakes::gpu::Gpu;
use ginproof_memory::windows::{self, Backend, Flags, SingleProcess, Window, Windows};
use ginproof_memory::{Allocators, Communicator, Error, Peer, UserBuffer};
use ginproof_proxy::Proxy;
use ginproof_seams::gin::{Config, Context};
use ginproof_seams::hip::Hip;
use ginproof_seams::{Failed, PointerType, Region};

use self::bootstrap::ThreadBootstrap;
use self::kernel::Kernel;
use self::program::KernelOp;
use super::batch::WorkerState;
use super::call::{CollectiveCall, Position};
use super::number::Fp8Family;
use super::subject::{LocalRanks, Result, StepError};
use crate::rma::{PluginSource, TrackedPlugin};
use ginproof_suites::memory::MemoryRig;

pub struct OwnRanks<'a> {
    state: &'a WorkerState<'a>,
    bootstrap: ThreadBootstrap,
    /// Until it has been judged.
    fakes: Option<Fakes>,
    ranks: Vec<OwnRank>,
    recorded: Option<Vec<Vec<KernelOp>>>,
}

struct Fakes {
    rig: Arc<Rig>,
    allocators: Allocators,
}

struct OwnRank {
    number: u32,
    plugin: Arc<TrackedPlugin>,
    windows: Arc<Windows>,
    context: Box<dyn Context>,
    kernel: Kernel,
    buffers: Vec<(UserBuffer, usize)>,
    registered: Vec<Window>,
}

impl<'a> OwnRanks<'a> {
    pub fn start(state: &'a WorkerState<'a>, source: &PluginSource, flag: bool) -> Result<Self> {
        let rig = Arc::new(Rig::new());
        rig.hip().set_device_count(state.local.len());
        for (name, value) in std::env::vars_os() {
            rig.set_param(&name.to_string_lossy(), value.display());
        }
        let allocators = rig.allocators();
        // A rig that is dropped after a failure would panic over the leaks.
        let mut own = ManuallyDrop::new(Self {
            state,
            bootstrap: ThreadBootstrap::new(),
            fakes: Some(Fakes { rig, allocators }),
            ranks: Vec::new(),
            recorded: None,
        });
        let start = |rank| own.start_rank(rank, source, flag);
        let calls = state.local.clone().map(start).collect::<Result<_>>()?;
        own.ranks = own.run_on_threads(calls)?;
        Ok(ManuallyDrop::into_inner(own))
    }

    /// Starts the plugin for one rank, and returns the rest of its set-up.
    fn start_rank(
        &self,
        number: u32,
        source: &PluginSource,
        flag: bool,
    ) -> Result<impl FnOnce() -> Result<OwnRank, Error> + Send + use<>> {
        let (Fakes { rig, allocators }, state) = (self.fakes(), self.state);
        let tracker = state.worker.tracker();
        let plugin = source
            .table(tracker)
            .and_then(|table| TrackedPlugin::start(table, tracker));
        let plugin = Arc::new(self.check(number, "start the plugin", plugin)?);
        plugin.accept_fake_gpu_memory(rig.memory());

        // Each worker counts as a machine, so a team never has to share memory across them.
        let each = state.local.len() as u32;
        let peer = |rank: u32| Peer::new((rank / each).into(), 0, (rank % each) as i32);
        let peers = (0..state.ranks).map(peer).collect();
        let bootstrap = self.bootstrap.for_rank(number, rig.hip());
        let comm = Communicator::join(allocators, number, peers, Some(bootstrap));
        let comm = self.check(number, "join the communicator", comm)?;
        check_flag(SingleProcess::new(&comm), flag, each > 1)?;

        let mut options = windows::Options::default();
        let proxy = Proxy::start(Arc::clone(&plugin), allocators.host());
        options.gin = Some(Backend::new(Arc::new(proxy)));
        let rig = Arc::clone(rig);
        let config = Config::default().signals(state.ranks as i32);
        Ok(move || {
            let windows = Arc::new(Windows::new(&comm, options)?);
            windows.create_device_comm(0, true)?;
            let context = windows.gin_connections()[0].create_context(&config);
            let context = context.map_err(Failed::to("create a context"))?;
            let gpu = Gpu::attach(&rig, context.device_handle().contexts, config.layout, 0);
            Ok(OwnRank {
                number,
                plugin,
                windows,
                context,
                kernel: Kernel::new(number, gpu, rig.memory()),
                buffers: Vec::new(),
                registered: Vec::new(),
            })
        })
    }

    fn fakes(&self) -> &Fakes {
        self.fakes.as_ref().expect("nothing follows `destroy`")
    }

    fn run_on_threads<T, F>(&self, calls: Vec<F>) -> Result<Vec<T>>
    where
        T: Send + 'static,
        F: FnOnce() -> Result<T, Error> + Send + 'static,
    {
        let results = self.bootstrap.run(self.state, &self.fakes().rig, calls);
        results.inspect_err(|_| self.print_warnings())
    }

    fn check<T>(&self, rank: u32, action: &str, result: Result<T, impl Display>) -> Result<T> {
        result.map_err(|error| {
            self.print_warnings();
            StepError::call_failed(format!("rank {rank} failed to {action}: {error}"))
        })
    }

    /// They say more than a status, and a finding shows the end of a worker's output.
    fn print_warnings(&self) {
        for warning in self.fakes().rig.take_logs().warnings() {
            let _ = writeln!(std::io::stderr(), "{warning}");
        }
    }

    /// Has each rank do `action` in turn, with its GPU current.
    fn each<E: Display>(
        &mut self,
        action: &str,
        mut work: impl FnMut(&mut OwnRank) -> Result<(), E>,
    ) -> Result {
        for local in 0..self.ranks.len() {
            let number = self.ranks[local].number;
            let selected = self.fakes().rig.hip().set_device(local as i32);
            self.check(number, action, selected)?;
            let result = work(&mut self.ranks[local]);
            self.check(number, action, result)?;
        }
        Ok(())
    }

    fn programs(&self, call: &CollectiveCall) -> Vec<Vec<KernelOp>> {
        let program = |rank| program::for_rank(call, rank);
        self.state.local.clone().map(program).collect()
    }
}

/// The flag changes no result, so its three decisions are looked at directly (W20).
fn check_flag(decisions: SingleProcess, flag: bool, shares_process: bool) -> Result {
    let held_back = shares_process && !flag;
    let check = |what: &str, found: bool, expected: bool| {
        let set = format!("NCCL_SINGLE_PROC_MEM_REG_ENABLE={}", u8::from(flag));
        let fault = || StepError::Failed("W20".into(), format!("with {set}, {what:?} is {found}"));
        (found == expected).then_some(()).ok_or_else(fault)
    };
    let allows_nvls = decisions.allows_nvls_registration(false);
    check("allows NVLS registration", allows_nvls, !held_back)?;
    let in_jobs = decisions.prepares_tasks_in_jobs();
    check("prepares tasks in jobs", in_jobs, flag)?;
    let falls_back = decisions.forces_fallback(false);
    check("forces the fallback kernels", falls_back, held_back)
}

impl LocalRanks for OwnRanks<'_> {
    fn families(&self) -> &'static [Fp8Family] {
        &[Fp8Family::Ocp, Fp8Family::Fnuz]
    }

    fn wants_scratch(&self) -> bool {
        true
    }

    fn allocate(&mut self, sizes: &[usize]) -> Result {
        let allocators = self.fakes().allocators.clone();
        self.each("allocate", |rank| {
            for &bytes in sizes {
                rank.buffers.push((allocators.mem_alloc(bytes)?, bytes));
            }
            Ok::<_, Error>(())
        })
    }

    fn register(&mut self) -> Result {
        let flags = Flags {
            symmetric_collectives: true,
            strict_ordering: false,
        };
        let registering = |rank: &OwnRank| {
            // SAFETY: no reference reaches fake GPU memory, and `free` follows `deregister`.
            let region = |(buffer, bytes): &(UserBuffer, usize)| unsafe {
                Region::new(buffer.address().0, *bytes, PointerType::DEVICE)
            };
            let regions: Vec<_> = rank.buffers.iter().map(region).collect();
            let windows = Arc::clone(&rank.windows);
            move || {
                let register = |region| {
                    let window = windows.register(region, flags)?.window();
                    let window = window.unwrap_or(Window::NULL);
                    Ok((window, windows.info(window)?))
                };
                Result::<(Vec<_>, Vec<_>), Error>::from_iter(regions.into_iter().map(register))
            }
        };
        let registered = self.run_on_threads(self.ranks.iter().map(registering).collect())?;
        for (rank, windows) in self.ranks.iter_mut().zip(registered) {
            (rank.registered, rank.kernel.windows) = windows;
        }
        Ok(())
    }

    fn write(&self, local: usize, at: Position, bytes: &[u8]) -> Result {
        self.ranks[local].kernel.view(at, bytes.len()).write(bytes);
        Ok(())
    }

    fn read(&self, local: usize, at: Position, bytes: usize) -> Result<Vec<u8>> {
        Ok(self.ranks[local].kernel.view(at, bytes).read())
    }

    fn record(&mut self, call: &CollectiveCall) -> Result {
        self.recorded = Some(self.programs(call));
        Ok(())
    }

    fn execute(&mut self, call: &CollectiveCall) -> Result {
        let programs = self.recorded.take().unwrap_or_else(|| self.programs(call));
        for (rank, program) in self.ranks.iter_mut().zip(programs) {
            rank.kernel.launch(program);
        }
        loop {
            self.state.enter_step("execute");
            let moved = self.ranks.iter_mut().map(|rank| rank.kernel.advance());
            let has_moved = moved.filter(|&moved| moved).count() > 0;
            if self.ranks.iter().all(|rank| rank.kernel.is_done()) {
                break;
            }
            if has_moved {
                self.state.heartbeat()
            } else {
                self.state.pause()
            }
            self.serve()?;
        }
        self.ranks.iter().try_for_each(|rank| {
            let failed = self.check(rank.number, "ask for errors", rank.context.last_error())?;
            let message = failed.then_some("queryLastError reports an error");
            self.check(rank.number, "execute", message.map_or(Ok(()), Err))
        })
    }

    fn serve(&mut self) -> Result {
        for local in 0..self.ranks.len() {
            let ticked = self.ranks[local].context.progress();
            self.check(self.ranks[local].number, "make progress", ticked)?;
        }
        Ok(())
    }

    fn deregister(&mut self) -> Result {
        self.each("deregister a window", |rank| {
            rank.kernel.windows.clear();
            let mut windows = rank.registered.drain(..);
            windows.try_for_each(|window| rank.windows.deregister(window))
        })
    }

    fn free(&mut self) -> Result {
        self.each("free a buffer", |rank| {
            let mut buffers = rank.buffers.drain(..);
            buffers.try_for_each(|(mut buffer, _)| buffer.free())
        })
    }

    fn destroy(&mut self) -> Result {
        const ALONE: &str = "the threads have ended, and the proxy has gone";
        let mut plugins = Vec::new();
        for rank in mem::take(&mut self.ranks) {
            let (number, windows) = (rank.number, Arc::into_inner(rank.windows).expect(ALONE));
            self.check(number, "destroy its context", rank.context.close())?;
            self.check(number, "close its windows", windows.close())?;
            plugins.push((number, Arc::into_inner(rank.plugin).expect(ALONE)));
        }
        for (number, plugin) in plugins {
            self.check(number, "finalize the plugin", plugin.finalize())?;
        }
        let Fakes { rig, allocators } = self.fakes.take().expect("it is destroyed once");
        drop(allocators);
        let verdict = Arc::into_inner(rig).expect(ALONE).finish();
        match verdict.findings.first() {
            Some(finding) => Err(StepError::Failed("unclean".into(), finding.to_string())),
            None => Ok(()),
        }
    }
}
