//! A window's handle, its options, and what the host can ask about it.

use std::ops::Range;

use ginproof_seams::DevicePtr;
use ginproof_seams::rma::Mr;

use crate::Allocators;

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

impl Allocators {
    /// The user's range of a window, whichever communicator it belongs to.
    pub fn window_range(&self, window: Window) -> Option<Range<DevicePtr>> {
        self.0.windows.lock().get(&window.0).cloned()
    }
}
