//! Symmetric windows: buffers that every rank of a team has mapped, and that the network
//! can reach (W1 to W20).
//!
//! Registering and creating a device communicator are collective, and fail on every rank
//! or on none. A failure undoes all that the call had done.

mod directory;
mod flat;
mod layout;
mod listing;
mod memory;
mod network;
mod record;
mod single_process;
mod table;

use std::ops::Range;
use std::sync::Arc;

use ginproof_seams::group::Queue;
use ginproof_seams::registry::{NoRegistry, Registry};
use ginproof_seams::rma::Mr;
use ginproof_seams::{DevicePtr, Region, gin};
use parking_lot::Mutex;

pub use directory::Directory;
pub use network::Backend;
pub use single_process::SingleProcess;

use crate::communicator::Outcome;
use crate::error::{Result, require};
use crate::{Communicator, Error};
use layout::Layout;
use table::Table;

/// `ncclWindow_t`: the device address of a window's descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window(pub DevicePtr);

impl Window {
    /// No window: what a communicator without symmetric support registers.
    pub const NULL: Self = Self(DevicePtr::NULL);
}

/// Options of a window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags {
    /// `NCCL_WIN_COLL_SYMMETRIC`: collectives may use the symmetric kernels on it.
    pub symmetric_collectives: bool,
    /// `NCCL_WIN_STRICT_ORDERING`: the network's writes to it keep their order.
    pub strict_ordering: bool,
}

/// What a communicator has for its windows.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// Its registration cache, kernels and multicast teams; none by default.
    pub registry: Arc<dyn Registry>,
    /// The back end for kernels that use the network; none by default.
    pub gin: Option<Backend>,
    /// The back end for one-sided calls from the host; none by default.
    pub rma: Option<Backend>,
    /// Whether all GPUs of a machine reach each other; they do by default.
    pub p2p: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            registry: Arc::new(NoRegistry),
            gin: None,
            rma: None,
            p2p: true,
        }
    }
}

/// A window that is there once the outermost group has ended.
pub struct Pending(Outcome<Window>);

impl Pending {
    /// The window; `None` while its group is open, or if that failed.
    pub fn window(&self) -> Option<Window> {
        self.0.get().and_then(|outcome| outcome.ok())
    }
}

/// What the host knows about a window.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Info {
    /// The user's range.
    pub range: Range<DevicePtr>,
    /// Its options.
    pub flags: Flags,
    /// Where it starts in its memory, which is what the network's handles name.
    pub offset: usize,
    /// Where we reach its start on each rank of our team, ourselves included.
    pub team: Vec<DevicePtr>,
    /// For each segment, its handle on each GIN connection. Empty until GIN is active.
    pub gin: Vec<Vec<Mr>>,
    /// Its handle on each RMA connection, if it has any.
    pub rma: Vec<Mr>,
}

/// The windows of one rank of a communicator. Dropping it destroys those that are left.
///
/// A plugin must not call this from inside its own calls; it has the [`Directory`].
pub struct Windows {
    comm: Communicator,
    layout: Layout,
    directory: Directory,
    table: Arc<Mutex<Table>>,
}

impl Windows {
    /// Works out the team and the stride. Nothing is acquired until the first window.
    pub fn start(comm: &Communicator, options: Options) -> Result<Self> {
        let (layout, directory) = (Layout::of(comm, &options)?, Directory::default());
        let table = Table::open(comm, &layout, options, &directory);
        Ok(Self {
            comm: comm.clone(),
            layout,
            directory,
            table: Arc::new(Mutex::new(table)),
        })
    }

    /// Whether there can be windows. That takes cuMem, `NCCL_WIN_ENABLE`, P2P, and either
    /// GIN or a single team.
    pub fn is_supported(&self) -> bool {
        self.layout.supported
    }

    /// The ranks that map each other's memory, ourselves included.
    pub fn team(&self) -> Range<u32> {
        self.layout.team.clone()
    }

    /// How far apart two neighbours of the team have the same window.
    pub fn stride(&self) -> usize {
        self.layout.stride
    }

    /// The lookup that a plugin may use from inside its own calls (W4, W5).
    pub fn directory(&self) -> Directory {
        self.directory.clone()
    }

    /// `ncclCommWindowRegister`, on every rank at once. The buffer must be VMM memory. All
    /// of each segment under it is shared with the team and with the network.
    pub fn register(&self, buffer: Region, flags: Flags) -> Result<Pending> {
        let (start, bytes) = (DevicePtr(buffer.address()), buffer.size());
        let is_buffer = start != DevicePtr::NULL && bytes != 0;
        require(
            is_buffer,
            Error::Argument("a window can't be null or empty"),
        )?;
        if !self.is_supported() {
            return Ok(Pending(Arc::new(Ok(Window::NULL).into())));
        }
        self.queue(Queue::Windows, move |table, ready| {
            table.register(ready, start, bytes, flags)
        })
    }

    /// The part of `ncclDevCommCreate` that concerns windows, on every rank at once (W6).
    ///
    /// The first call that wants `gin` connects it, and registers every window with it. The
    /// answer is a window of `resource_bytes` zeros for the kernels' own use, or null for
    /// none; [`Windows::deregister`] ends it.
    pub fn create_device_comm(&self, resource_bytes: usize, gin: bool) -> Result<Pending> {
        let complaint = "this communicator has no symmetric memory";
        require(self.is_supported(), Error::Usage(complaint))?;
        self.queue(Queue::DeviceComms, move |table, ready| {
            table.create_device_comm(ready, resource_bytes, gin)
        })
    }

    /// `ncclCommWindowDeregister`. No other rank takes part. If the window is still there
    /// after a failure, nothing has changed; if a plugin failed, its buffer must not be freed.
    pub fn deregister(&self, window: Window) -> Result<()> {
        if window == Window::NULL {
            return Ok(());
        }
        self.comm.on_device(|switched| {
            switched?;
            self.table.lock().deregister(window)
        })
    }

    /// What is known about `window`.
    pub fn info(&self, window: Window) -> Result<Info> {
        self.table.lock().info(window)
    }

    /// The window that starts nearest below `address`, or at it, if it holds it. Of
    /// several with one start, the newest.
    pub fn find(&self, address: DevicePtr) -> Option<Window> {
        self.table.lock().find(address)
    }

    /// The GIN connections, to create contexts on. Empty until GIN is active.
    pub fn gin_connections(&self) -> Vec<Arc<dyn gin::Comm>> {
        self.table.lock().gin.connections.clone()
    }

    /// The first block of the table by which kernels find a window; null before the first.
    pub fn device_table(&self) -> DevicePtr {
        self.table.lock().listings.first_block()
    }

    /// The [boundaries](crate::Space::boundaries) of the offsets that are in use.
    pub fn offsets(&self) -> Vec<u64> {
        self.table.lock().offsets()
    }

    /// Destroys the windows that are left, and then what they shared (W18). It goes on after
    /// a failure, and returns the first.
    pub fn close(self) -> Result<()> {
        self.table.lock().clear()
    }

    fn queue(
        &self,
        queue: Queue,
        work: impl FnOnce(&mut Table, Result<()>) -> Result<Window> + Send + 'static,
    ) -> Result<Pending> {
        let (comm, table) = (self.comm.clone(), Arc::clone(&self.table));
        let work = move || comm.on_device(|ready| work(&mut table.lock(), ready));
        self.comm.in_group(queue, || Ok(work)).map(Pending)
    }
}
