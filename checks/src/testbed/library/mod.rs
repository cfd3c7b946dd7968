//! A real NCCL or RCCL on real GPUs, through its public API. One thread drives all of a
//! worker's ranks, in groups.

mod api;

use std::path::Path;

use ginproof_seams::hip::{
    AnyPtr, Attribute, CopyKind, Hip, HipError, RealHip, Stream, StreamFlags, Vendor,
};

use self::api::{Api, Graph, Graphs, Opaque, UniqueId, call};
use super::batch::WorkerState;
use super::call::{CollectiveCall, Position};
use super::matrix::Collective;
use super::number::Fp8Family::{self, Fnuz, Ocp};
use super::subject::{LocalRanks, Result, StepError, SubjectInfo};

const SUM: i32 = 0;
const WIN_COLL_SYMMETRIC: i32 = 1;

/// The AMD GPUs whose FP8 is OCP's. On the others it is FNUZ.
const OCP_ARCHITECTURES: [&str; 4] = ["gfx950", "gfx1200", "gfx1201", "gfx1250"];

pub struct LibraryRanks<'a> {
    state: &'a WorkerState<'a>,
    nccl: Api,
    hip: RealHip,
    graphs: Graphs,
    families: &'static [Fp8Family],
    ranks: Vec<GpuRank>,
    recorded: Vec<Graph>,
}

struct GpuRank {
    number: u32,
    device: i32,
    stream: Stream,
    comm: Opaque,
    buffers: Vec<GpuBuffer>,
}

struct GpuBuffer {
    address: Opaque,
    bytes: usize,
    window: Opaque,
}

impl From<HipError> for StepError {
    fn from(error: HipError) -> Self {
        Self::call_failed(format!("the GPU runtime failed: {error}"))
    }
}

fn open(file: &Path) -> Result<(Api, RealHip)> {
    // SAFETY: only a worker gets here, and harm to a worker is what we report.
    let nccl = unsafe { Api::open(file) }?;
    if !nccl.has("ncclCommWindowRegister") {
        return Err(StepError::call_failed(format!(
            "{} does not export ncclCommWindowRegister: it is no NCCL or RCCL with windows",
            file.display()
        )));
    }
    // SAFETY: a worker passes back only handles that it holds.
    let hip = unsafe { RealHip::find() }.map_err(|why| StepError::NotRun(why.to_string()))?;
    Ok((nccl, hip))
}

/// What the library and the GPU are, and how many GPUs there are.
pub fn identify(file: &Path) -> Result<SubjectInfo> {
    let ((nccl, hip), mut code) = (open(file)?, 0);
    // SAFETY: that is its type in `nccl.h`.
    unsafe { call!(nccl, "ncclGetVersion", &raw mut code => *mut i32) }?;
    let is_cuda = hip.runtime().vendor == Vendor::Cuda;
    let product = if is_cuda { "NCCL" } else { "RCCL" };
    let version = format!("{}.{}.{}", code / 10_000, code / 100 % 100, code % 100);
    let (count, gpu) = (hip.device_count()?, hip.device_properties(0)?.name);
    let name = format!("{product} {version} on {count} x {gpu}");
    let gpus = Some(count as u32);
    Ok(SubjectInfo { name, gpus })
}

fn families(hip: &RealHip) -> Result<&'static [Fp8Family]> {
    let architecture = hip.device_properties(0)?.architecture;
    let is_ocp = hip.runtime().vendor == Vendor::Cuda
        || OCP_ARCHITECTURES.contains(&architecture.split(':').next().unwrap_or_default());
    Ok(if is_ocp { &[Ocp] } else { &[Fnuz] })
}

impl<'a> LibraryRanks<'a> {
    pub fn start(state: &'a WorkerState<'a>, file: &Path) -> Result<Self> {
        let (nccl, hip) = open(file)?;
        let mut ranks = Vec::new();
        for number in state.local.clone() {
            let device = number as i32 % hip.device_count()?;
            hip.set_device(device)?;
            if hip.device_attribute(Attribute::VirtualMemory, device) != Ok(1) {
                return Err(StepError::NotRun(format!(
                    "GPU {device} has no cuMem, which windows need"
                )));
            }
            ranks.push(GpuRank {
                number,
                device,
                stream: hip.stream_create(StreamFlags::NonBlocking)?,
                comm: 0,
                buffers: Vec::new(),
            });
        }
        let mut id = UniqueId([0; 128]);
        if state.worker.rank() == 0 {
            // SAFETY: that is its type in `nccl.h`.
            unsafe { call!(nccl, "ncclGetUniqueId", &raw mut id => *mut UniqueId) }?;
        }
        let ids = state.worker.all_gather(&id.0.to_vec());
        id.0.copy_from_slice(&ids[0]);
        nccl.group(|| {
            on_each(&hip, &mut ranks, |rank| {
                let (size, number) = (state.ranks as i32, rank.number as i32);
                // SAFETY: those are its types, and the output stays put until the group ends.
                unsafe {
                    call!(nccl, "ncclCommInitRank", &raw mut rank.comm => *mut Opaque, size => i32,
                        id => UniqueId, number => i32)
                }
            })
        })?;
        Ok(Self {
            state,
            graphs: Graphs::new(&hip)?,
            families: families(&hip)?,
            nccl,
            hip,
            ranks,
            recorded: Vec::new(),
        })
    }

    fn enqueue(&mut self, call: &CollectiveCall) -> Result {
        let nccl = &self.nccl;
        let name = match call.case.collective {
            // RCCL had it first, with a capital T.
            Collective::AllToAll if nccl.has("ncclAlltoAll") => "ncclAlltoAll".to_owned(),
            collective => format!("nccl{collective:?}"),
        };
        let (count, dtype, root) = (call.case.count, call.case.dtype as i32, call.root() as i32);
        let enqueue = |rank: &mut GpuRank| {
            let from = rank.at(call.input(rank.number));
            let to = rank.at(call.output(rank.number));
            macro_rules! collective {
                ($($extra:expr),*) => {
                    call!(nccl, &name, from => Opaque, to => Opaque, count => usize, dtype => i32,
                        $($extra => i32,)* rank.comm => Opaque, rank.stream.0 => Opaque)
                };
            }
            // SAFETY: those are their types in `nccl.h`, and the buffers are large enough.
            unsafe {
                match call.case.collective {
                    Collective::AllGather | Collective::AllToAll => collective!(),
                    Collective::AllReduce | Collective::ReduceScatter => collective!(SUM),
                    Collective::Broadcast | Collective::Gather | Collective::Scatter => {
                        collective!(root)
                    }
                    Collective::Reduce => collective!(SUM, root),
                }
            }
        };
        nccl.group(|| on_each(&self.hip, &mut self.ranks, enqueue))
    }

    fn wait(&mut self) -> Result {
        on_each(&self.hip, &mut self.ranks, |rank| {
            loop {
                self.state.enter_step("execute");
                let (status, mut code) = (self.hip.stream_query(rank.stream), 0);
                // SAFETY: those are its types in `nccl.h`.
                unsafe {
                    call!(self.nccl, "ncclCommGetAsyncError", rank.comm => Opaque, &raw mut code => *mut i32)
                }?;
                self.nccl.check("the collective", code)?;
                match status {
                    Err(HipError::NOT_READY) => self.state.pause(),
                    status => return Ok(status?),
                }
            }
        })
    }

    /// # Safety
    ///
    /// The host's side must be valid for the copy.
    unsafe fn copy(
        &self,
        local: usize,
        to: u64,
        from: u64,
        bytes: usize,
        kind: CopyKind,
    ) -> Result {
        self.hip.set_device(self.ranks[local].device)?;
        // SAFETY: this function's contract, and the wait below.
        unsafe { self.hip.memcpy(AnyPtr(to), AnyPtr(from), bytes, kind) }?;
        // A copy from pageable memory may return before it has landed.
        Ok(self.hip.device_synchronize()?)
    }
}

impl GpuRank {
    fn at(&self, place: Position) -> Opaque {
        self.buffers[place.buffer].address + place.offset as u64
    }
}

/// Has each rank do `work` in turn, with its GPU current.
fn on_each(
    hip: &RealHip,
    ranks: &mut [GpuRank],
    mut work: impl FnMut(&mut GpuRank) -> Result,
) -> Result {
    ranks.iter_mut().try_for_each(|rank| {
        hip.set_device(rank.device)?;
        work(rank).map_err(|error| match error {
            StepError::Failed(id, message) => {
                StepError::Failed(id, format!("rank {}: {message}", rank.number))
            }
            not_run => not_run,
        })
    })
}

impl LocalRanks for LibraryRanks<'_> {
    fn families(&self) -> &'static [Fp8Family] {
        self.families
    }

    fn wants_scratch(&self) -> bool {
        false
    }

    fn allocate(&mut self, sizes: &[usize]) -> Result {
        on_each(&self.hip, &mut self.ranks, |rank| {
            for &bytes in sizes {
                let (mut address, window) = (0, 0);
                // SAFETY: those are its types in `nccl.h`.
                unsafe {
                    call!(self.nccl, "ncclMemAlloc", &raw mut address => *mut Opaque, bytes => usize)
                }?;
                rank.buffers.push(GpuBuffer {
                    address,
                    bytes,
                    window,
                });
            }
            Ok(())
        })
    }

    fn register(&mut self) -> Result {
        let nccl = &self.nccl;
        let register = |rank: &mut GpuRank| {
            // SAFETY: those are its types, and the output stays put until the group ends.
            rank.buffers.iter_mut().try_for_each(|buffer| unsafe {
                call!(nccl, "ncclCommWindowRegister", rank.comm => Opaque, buffer.address => Opaque,
                    buffer.bytes => usize, &raw mut buffer.window => *mut Opaque, WIN_COLL_SYMMETRIC => i32)
            })
        };
        nccl.group(|| on_each(&self.hip, &mut self.ranks, register))?;
        let mut buffers = self.ranks.iter().flat_map(|rank| &rank.buffers);
        match buffers.any(|buffer| buffer.window == 0) {
            true => Err(StepError::NotRun(
                "the library gives these ranks no symmetric windows".into(),
            )),
            false => Ok(()),
        }
    }

    fn write(&self, local: usize, at: Position, bytes: &[u8]) -> Result {
        let to = self.ranks[local].at(at);
        let from = bytes.as_ptr().expose_provenance() as u64;
        // SAFETY: the host's side is a slice of that length.
        unsafe { self.copy(local, to, from, bytes.len(), CopyKind::HostToDevice) }
    }

    fn read(&self, local: usize, at: Position, bytes: usize) -> Result<Vec<u8>> {
        let mut found = vec![0_u8; bytes];
        let to = found.as_mut_ptr().expose_provenance() as u64;
        let from = self.ranks[local].at(at);
        // SAFETY: the host's side is a vector of that length.
        unsafe { self.copy(local, to, from, bytes, CopyKind::DeviceToHost) }?;
        Ok(found)
    }

    fn record(&mut self, call: &CollectiveCall) -> Result {
        on_each(&self.hip, &mut self.ranks, |rank| {
            self.graphs.begin(rank.stream.0)
        })?;
        self.enqueue(call)?;
        on_each(&self.hip, &mut self.ranks, |rank| {
            self.recorded.push(self.graphs.end(rank.stream.0)?);
            Ok(())
        })
    }

    fn execute(&mut self, call: &CollectiveCall) -> Result {
        let recorded = std::mem::take(&mut self.recorded);
        if recorded.is_empty() {
            self.enqueue(call)?;
        }
        for (rank, graph) in self.ranks.iter().zip(&recorded) {
            self.hip.set_device(rank.device)?;
            self.graphs.launch(graph, rank.stream.0)?;
        }
        self.wait()?;
        recorded
            .into_iter()
            .try_for_each(|graph| self.graphs.destroy(graph))
    }

    /// The library has threads of its own.
    fn serve(&mut self) -> Result {
        Ok(())
    }

    fn deregister(&mut self) -> Result {
        on_each(&self.hip, &mut self.ranks, |rank| {
            // SAFETY: those are its types in `nccl.h`, and the window is that communicator's.
            rank.buffers.iter().try_for_each(|buffer| unsafe {
                call!(self.nccl, "ncclCommWindowDeregister", rank.comm => Opaque, buffer.window => Opaque)
            })
        })
    }

    fn free(&mut self) -> Result {
        on_each(&self.hip, &mut self.ranks, |rank| {
            // SAFETY: that is its type in `nccl.h`, and the buffer is no window any more.
            let free = |buffer: GpuBuffer| unsafe {
                call!(self.nccl, "ncclMemFree", buffer.address => Opaque)
            };
            rank.buffers.drain(..).try_for_each(free)
        })
    }

    fn destroy(&mut self) -> Result {
        on_each(&self.hip, &mut self.ranks, |rank| {
            // SAFETY: that is its type in `nccl.h`, and nothing uses the communicator afterwards.
            unsafe { call!(self.nccl, "ncclCommDestroy", rank.comm => Opaque) }?;
            Ok(self.hip.stream_destroy(rank.stream)?)
        })
    }
}
