//! Symmetric windows: buffers that every rank of a team has mapped, and that the network
//! can reach (W1 to W20).
//!
//! Registering and creating a device communicator are collective, and fail on every rank
//! or on none. A failure undoes all that the call had done.

mod device_table;
mod directory;
mod flat;
mod layout;
mod memory;
mod network;
mod physical;
mod single_process;
mod table;
mod window;

use std::ops::Range;
use std::sync::Arc;

use ginproof_seams::group::Queue;
use ginproof_seams::{DevicePtr, Region, gin};
use parking_lot::Mutex;

pub use directory::Directory;
pub use layout::Options;
pub use network::Backend;
pub use single_process::SingleProcess;
pub use window::{Flags, Info, Window};

use crate::communicator::Outcome;
use crate::error::{Result, require};
use crate::{Communicator, Error};
use layout::Layout;
use table::Table;

/// A window that is there once the outermost group has ended.
pub struct Pending(Outcome<Window>);

impl Pending {
    /// The window; `None` while its group is open, or if that failed.
    pub fn window(&self) -> Option<Window> {
        self.0.get().and_then(|outcome| outcome.ok())
    }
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
    pub fn new(comm: &Communicator, options: Options) -> Result<Self> {
        let (layout, directory) = (Layout::new(comm, &options)?, Directory::default());
        let table = Table::new(comm, &layout, options, &directory);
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
        let message = "this communicator has no symmetric memory";
        require(self.is_supported(), Error::Usage(message))?;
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
        self.table.lock().device_table.first_block()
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
