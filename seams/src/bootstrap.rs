//! NCCL's bootstrap network: the slow channel on which ranks set things up together.

use std::ops::Range;

use crate::Status;
use crate::hip::Handle;
use crate::os::Fd;

/// One rank's end of the bootstrap network.
///
/// A `team` is a run of ranks that holds the caller; all of them must make the same call.
/// A call that fails breaks this rank's links, so that whoever waits for it fails too.
pub trait Bootstrap: Send + Sync {
    /// Waits until every rank of `team` has come with the same `tag`.
    fn barrier(&self, team: Range<u32>, tag: u32) -> Result<(), Status>;

    /// The `bytes` of each rank of `team`, in rank order. All must pass the same length.
    fn all_gather(&self, team: Range<u32>, bytes: &[u8]) -> Result<Vec<Vec<u8>>, Status>;

    /// Sends a message, and doesn't wait for it to be received.
    fn send(&self, to: u32, tag: u32, bytes: &[u8]) -> Result<(), Status>;

    /// Waits for the oldest message with this `tag`, which must be `len` bytes long.
    fn receive(&self, from: u32, tag: u32, len: usize) -> Result<Vec<u8>, Status>;

    /// Has the service thread of `owner`, a rank on this host, export one of its handles.
    /// The caller closes the descriptor. A failure here breaks no link.
    fn fetch_fd(&self, owner: u32, handle: Handle) -> Result<Fd, Status>;
}
