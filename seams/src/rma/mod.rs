//! The RMA plugin: the network, as one-sided reads and writes.

mod abort;
mod handles;
mod operation;
mod setup;

pub(crate) use abort::BorrowedAbort;
pub use abort::{Abort, AbortFlag};
pub use handles::{Coll, ContextSet, Listener, Mr, Request};
pub use operation::{Lane, Place, Signal, SignalOp, Transfer};
pub use setup::{
    Address, CollProperties, ContextConfig, DEVICE_TYPE_GIN_PROXY, MAX_REQUESTS, MrFlags,
    NetProperties, OptionalCalls, Peers, UNSET_TRAFFIC_CLASS,
};

use crate::os::Fd;
use crate::{Region, Status};

/// An initialised RMA plugin.
///
/// Handles are opaque, and only live ones from the same plugin may be passed back.
/// `connect`, `create_context` and both registrations may wait for every rank to
/// make the same call. The data calls and `test` never wait.
#[cfg_attr(feature = "mock", mockall::automock)]
pub trait Rma: Send + Sync {
    /// Which optional calls this plugin has. The others must not be made.
    fn optional_calls(&self) -> OptionalCalls;

    /// How many network devices there are.
    fn devices(&self) -> Result<u32, Status>;

    /// What one device is and can do.
    fn properties(&self, device: u32) -> Result<NetProperties, Status>;

    /// Starts to listen on `device`. The address is for the other ranks.
    fn listen(&self, device: u32) -> Result<(Listener, Address), Status>;

    /// Connects to all of `addresses`, of which number `rank` is the listener's own.
    fn connect(
        &self,
        listener: Listener,
        addresses: &[Address],
        rank: u32,
        abort: AbortFlag,
    ) -> Result<Coll, Status>;

    /// What a connection guarantees.
    fn coll_properties(&self, coll: Coll) -> Result<CollProperties, Status>;

    /// Creates the contexts that operations are issued on.
    fn create_context(&self, coll: Coll, config: ContextConfig) -> Result<ContextSet, Status>;

    /// Registers `region` by its address.
    fn register(&self, coll: Coll, region: Region, flags: MrFlags) -> Result<Mr, Status>;

    /// Registers `region`, which starts `offset` bytes into the DMA-BUF `fd`. The
    /// descriptor stays the caller's. Only for devices that advertise DMA-BUF.
    fn register_dmabuf(
        &self,
        coll: Coll,
        region: Region,
        fd: Fd,
        offset: u64,
        flags: MrFlags,
    ) -> Result<Mr, Status>;

    /// Ends a registration.
    fn deregister(&self, coll: Coll, mr: Mr) -> Result<(), Status>;

    /// Ends a set of contexts, and whatever is in flight on them.
    fn destroy_context(&self, set: ContextSet) -> Result<(), Status>;

    /// Ends a connection.
    fn close_coll(&self, coll: Coll) -> Result<(), Status>;

    /// Stops listening. Connections made through the listener live on.
    fn close_listener(&self, listener: Listener) -> Result<(), Status>;

    /// Writes local bytes to a peer.
    fn put(&self, lane: Lane, transfer: Transfer) -> Result<Request, Status>;

    /// Writes local bytes to a peer, if there are any, and then signals it.
    fn put_signal(&self, lane: Lane, transfer: Transfer, signal: Signal)
    -> Result<Request, Status>;

    /// Reads a peer's bytes: the source is remote. Optional.
    fn get(&self, lane: Lane, transfer: Transfer) -> Result<Request, Status>;

    /// Makes the data of finished gets visible. `None` means already done. Optional.
    fn flush(&self, lane: Lane, mr: Mr) -> Result<Option<Request>, Status>;

    /// Whether `request` is done. Once it is, it is gone and can't be tested again.
    fn test(&self, coll: Coll, request: Request) -> Result<bool, Status>;

    /// Gives the plugin time to work. Optional.
    fn progress(&self, set: ContextSet) -> Result<(), Status>;

    /// Whether something failed that no request reported. Optional.
    fn last_error(&self, set: ContextSet) -> Result<bool, Status>;
}
