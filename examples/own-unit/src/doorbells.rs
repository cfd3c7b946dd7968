//! The seam: what the unit needs of a driver.

use ginproof_seams::{DevicePtr, Status};

/// A doorbell, by the driver's number for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bell(pub u64);

pub trait Doorbells: Send + Sync {
    /// A doorbell for `page`, which must stay until the bell is detached.
    fn attach(&self, page: DevicePtr) -> Result<Bell, Status>;
    /// Has the device read `bytes` of the page. A busy device answers `InProgress`.
    fn ring(&self, bell: Bell, bytes: usize) -> Result<(), Status>;
    fn detach(&self, bell: Bell) -> Result<(), Status>;
}
