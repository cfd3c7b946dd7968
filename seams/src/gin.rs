//! A GIN back end, seen from above: NCCL's GIN table with owners for handles.
//!
//! Our proxy and a released library's both stand behind these traits, so one test
//! runs on either. Each object releases what it holds when it is dropped; `close`
//! does the same and reports a failure.

use crate::rma::{AbortFlag, Address, Mr, MrFlags, Peers, UNSET_TRAFFIC_CLASS};
use crate::{DevicePtr, Region, Status};

/// What a back end can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Properties {
    /// Whether a signal can order what was issued before it.
    pub strong_signals: bool,
    /// Whether a signal can lie in any window.
    pub va_signals: bool,
}

impl Properties {
    /// A back end that can do these.
    pub const fn new(strong_signals: bool, va_signals: bool) -> Self {
        Self {
            strong_signals,
            va_signals,
        }
    }
}

/// The contexts to create. Counts are signed, as they are in C.
///
/// ```
/// # use ginproof_seams::gin::Config;
/// let config = Config::default().contexts(2).signals(8).layout(2);
/// assert_eq!((config.contexts, config.signals, config.counters), (2, 8, 0));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// How many contexts; 1 by default.
    pub contexts: i32,
    /// Signals in each context; none by default.
    pub signals: i32,
    /// Counters in each context; none by default.
    pub counters: i32,
    /// NCCL's backend version: the layout of the GPU context that the kernels were
    /// compiled for. 3 by default, in every release.
    pub layout: i32,
    /// Passed to the plugin; unset by default.
    pub traffic_class: i32,
    /// Passed to the plugin; every rank by default.
    pub peers: Peers,
    /// The index of each ring's first descriptor, so that a test can reach the wrap
    /// at 2^32 at once. The GPU's side must start its indices there too. NCCL's
    /// tables have no such field: there it is 0, the default.
    pub first_index: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            contexts: 1,
            signals: 0,
            counters: 0,
            layout: 3,
            traffic_class: UNSET_TRAFFIC_CLASS,
            peers: Peers::Stride(1),
            first_index: 0,
        }
    }
}

impl Config {
    /// Sets the number of contexts.
    #[must_use]
    pub fn contexts(self, contexts: i32) -> Self {
        Self { contexts, ..self }
    }

    /// Sets the signals in each context.
    #[must_use]
    pub fn signals(self, signals: i32) -> Self {
        Self { signals, ..self }
    }

    /// Sets the counters in each context.
    #[must_use]
    pub fn counters(self, counters: i32) -> Self {
        Self { counters, ..self }
    }

    /// Sets the layout of the GPU context.
    #[must_use]
    pub fn layout(self, layout: i32) -> Self {
        Self { layout, ..self }
    }

    /// Sets the traffic class.
    #[must_use]
    pub fn traffic_class(self, traffic_class: i32) -> Self {
        Self {
            traffic_class,
            ..self
        }
    }

    /// Sets the ranks to reach.
    #[must_use]
    pub fn peers(self, peers: Peers) -> Self {
        Self { peers, ..self }
    }

    /// Sets the index of each ring's first descriptor.
    #[must_use]
    pub fn first_index(self, first_index: u32) -> Self {
        Self {
            first_index,
            ..self
        }
    }
}

/// What a kernel is given: NCCL's `ncclNetDeviceHandle_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceHandle {
    /// Which kind of back end made it.
    pub device_type: i32,
    /// The back end's device version.
    pub version: i32,
    /// The array of GPU contexts.
    pub contexts: DevicePtr,
    /// Bytes that NCCL should copy to the GPU; 0 if they are there already.
    pub size: usize,
    /// Whether a CPU thread has to call [`Context::progress`].
    pub needs_progress: bool,
}

/// A GIN back end.
#[cfg_attr(feature = "mock", mockall::automock)]
pub trait Gin: Send + Sync {
    /// What it can do.
    fn properties(&self) -> Result<Properties, Status>;

    /// Starts to listen on a network device.
    fn listen(&self, device: u32) -> Result<Box<dyn Listener>, Status>;
}

/// One rank, waiting to connect.
#[cfg_attr(feature = "mock", mockall::automock)]
pub trait Listener: Send + Sync {
    /// What the other ranks need in order to connect.
    fn address(&self) -> Address;

    /// Connects to all of `addresses`, of which number `rank` is our own.
    fn connect(
        &self,
        addresses: &[Address],
        rank: u32,
        abort: AbortFlag,
    ) -> Result<Box<dyn Comm>, Status>;

    /// Stops listening.
    fn close(self: Box<Self>) -> Result<(), Status>;
}

/// One rank's connection to all the others.
#[cfg_attr(feature = "mock", mockall::automock)]
pub trait Comm: Send + Sync {
    /// Registers memory, on every rank at once.
    fn register(&self, region: Region, flags: MrFlags) -> Result<Box<dyn Window>, Status>;

    /// Creates contexts, on every rank at once.
    fn create_context(&self, config: &Config) -> Result<Box<dyn Context>, Status>;

    /// Disconnects. Close its windows and contexts first.
    fn close(self: Box<Self>) -> Result<(), Status>;
}

/// Registered memory.
#[cfg_attr(feature = "mock", mockall::automock)]
pub trait Window: Send + Sync {
    /// The handle by which a descriptor names this window.
    fn handle(&self) -> Mr;

    /// Deregisters it.
    fn close(self: Box<Self>) -> Result<(), Status>;
}

/// Says whether anything has failed on a [`Context`].
pub type ErrorWatch = Box<dyn Fn() -> Result<bool, Status> + Send + Sync>;

/// A set of contexts and the rings that feed them.
#[cfg_attr(feature = "mock", mockall::automock)]
pub trait Context: Send {
    /// What a kernel is given.
    fn device_handle(&self) -> DeviceHandle;

    /// One tick: reaps what has finished, and submits what has been posted.
    fn progress(&mut self) -> Result<(), Status>;

    /// Whether anything has failed.
    fn last_error(&self) -> Result<bool, Status>;

    /// [`Context::last_error`] for another thread, which may ask during a tick. Once
    /// the contexts are destroyed it fails with invalid usage.
    fn error_watch(&self) -> ErrorWatch;

    /// Destroys the contexts.
    fn close(self: Box<Self>) -> Result<(), Status>;
}
