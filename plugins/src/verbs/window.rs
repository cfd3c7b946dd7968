//! A registration: where its bytes are on each rank.

use ginproof_seams::verbs::Target;

use super::error::Error;

pub struct Window {
    /// Ours, with the key for our own work requests.
    pub local: Span,
    /// Every rank's, with the key for a peer's.
    pub remote: Vec<Span>,
}

#[derive(Clone, Copy)]
pub struct Span {
    pub address: u64,
    pub size: u64,
    pub key: u32,
}

impl Span {
    /// A device would check the range too, but its refusal kills the queue pair.
    pub fn at(self, offset: u64, size: u64) -> Result<Target, Error> {
        let limit = self.size;
        if offset.checked_add(size).is_none_or(|end| end > limit) {
            return Err(Error::OutOfRange {
                offset,
                size,
                limit,
            });
        }
        Ok(Target {
            address: self.address + offset,
            key: self.key,
        })
    }
}
