//! libibverbs, as far as one-sided traffic on reliable connections needs it.
//!
//! The seam is thin: a method is one verb, and makes no choice of its own.

mod device;
#[cfg(feature = "hw")]
mod real;
mod work;

use std::{fmt, io};

pub use device::{DeviceInfo, Gid, Interface, LinkLayer, PortInfo};
#[cfg(feature = "hw")]
pub use real::{OpenError, RealIbv};
pub use work::{Completion, Opcode, Path, Route, Target, Transition, WorkError, WorkRequest};

use crate::Region;
use crate::os::Fd;

/// Why a verb failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

impl Errno {
    /// `EBADF`.
    pub const BAD_FD: Self = Self(libc::EBADF);
    /// `EBUSY`: something still uses the object.
    pub const BUSY: Self = Self(libc::EBUSY);
    /// `EFAULT`: the device can't reach the memory.
    pub const FAULT: Self = Self(libc::EFAULT);
    /// `EINVAL`.
    pub const INVALID: Self = Self(libc::EINVAL);
    /// `ENODEV`.
    pub const NO_DEVICE: Self = Self(libc::ENODEV);
    /// `ENOMEM`, which is also how a full send queue answers.
    pub const NO_MEMORY: Self = Self(libc::ENOMEM);
    /// `EOPNOTSUPP`: the device or the library lacks the verb.
    pub const UNSUPPORTED: Self = Self(libc::EOPNOTSUPP);
    /// `EPROTONOSUPPORT`: the kernel lacks the verb.
    pub const UNKNOWN_TO_KERNEL: Self = Self(libc::EPROTONOSUPPORT);
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        io::Error::from_raw_os_error(self.0).fmt(f)
    }
}

impl std::error::Error for Errno {}

/// An open device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context(pub u64);

/// A protection domain. A queue pair can use only the regions of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pd(pub u64);

/// A completion queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cq(pub u64);

/// A queue pair, for a reliable connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Qp {
    /// What the verbs know it by.
    pub handle: u64,
    /// What the other end knows it by. No two on a device have the same.
    pub number: u32,
}

/// Registered memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoryRegion {
    /// What the verbs know it by.
    pub handle: u64,
    /// The key for our own work requests.
    pub local_key: u32,
    /// The key for a peer's.
    pub remote_key: u32,
}

/// What may be done to a region. Our own device may always read and write it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access {
    /// Peers may write it, read it and add to it.
    pub remote: bool,
    /// A write to it may overtake earlier writes on the bus. Devices may ignore this.
    pub relaxed_ordering: bool,
}

/// The verbs. Handles are opaque, and only live ones may be passed back.
pub trait Ibv: Send + Sync {
    /// Keeps registered memory with this process when it forks. It fails once any memory
    /// has been registered without that.
    fn fork_init(&self) -> Result<(), Errno>;

    /// The names of the devices.
    fn devices(&self) -> Result<Vec<String>, Errno>;

    /// The addresses of the IP interfaces that are up. This is no verb, but two queue
    /// pairs have to learn of each other somehow.
    fn interfaces(&self) -> Result<Vec<Interface>, Errno>;

    /// Opens a device.
    fn open(&self, name: &str) -> Result<Context, Errno>;

    /// Closes a device.
    fn close(&self, context: Context) -> Result<(), Errno>;

    /// What a device can do.
    fn query_device(&self, context: Context) -> Result<DeviceInfo, Errno>;

    /// The state of a port. The first is 1.
    fn query_port(&self, context: Context, port: u8) -> Result<PortInfo, Errno>;

    /// The entries in a port's GID table that are in use.
    fn query_gids(&self, context: Context, port: u8) -> Result<Vec<Gid>, Errno>;

    /// Makes a protection domain.
    fn alloc_pd(&self, context: Context) -> Result<Pd, Errno>;

    /// Ends a protection domain, which must be empty.
    fn dealloc_pd(&self, pd: Pd) -> Result<(), Errno>;

    /// Registers `region` by its address.
    fn reg_mr(&self, pd: Pd, region: Region, access: Access) -> Result<MemoryRegion, Errno>;

    /// Registers `region`, which starts `offset` bytes into the DMA-BUF `fd`. Work
    /// requests name it by its address all the same.
    fn reg_dmabuf_mr(
        &self,
        pd: Pd,
        region: Region,
        fd: Fd,
        offset: u64,
        access: Access,
    ) -> Result<MemoryRegion, Errno>;

    /// Ends a registration.
    fn dereg_mr(&self, mr: MemoryRegion) -> Result<(), Errno>;

    /// Makes a queue with room for `entries` completions.
    fn create_cq(&self, context: Context, entries: u32) -> Result<Cq, Errno>;

    /// Ends a completion queue, which no queue pair may still use.
    fn destroy_cq(&self, cq: Cq) -> Result<(), Errno>;

    /// Makes a queue pair with room for `depth` work requests. One keeps its place
    /// until its completion, or that of a later one, has been polled.
    fn create_qp(&self, pd: Pd, cq: Cq, depth: u32) -> Result<Qp, Errno>;

    /// Takes a queue pair to its next state.
    fn modify_qp(&self, qp: Qp, transition: Transition) -> Result<(), Errno>;

    /// Ends a queue pair, and whatever is in flight on it.
    fn destroy_qp(&self, qp: Qp) -> Result<(), Errno>;

    /// Posts `chain` with one ring of the doorbell. After an error, a first part of
    /// it may be in flight.
    fn post_send(&self, qp: Qp, chain: &[WorkRequest]) -> Result<(), Errno>;

    /// Takes the oldest completion.
    fn poll_cq(&self, cq: Cq) -> Result<Option<Completion>, Errno>;
}
