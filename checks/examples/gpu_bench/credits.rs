//! A record of the credits that a proxy gives, taken after each tick.
//!
//! Where the plugin finishes a request in the next tick, each credit is one batch.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;
use std::time::Instant;

use ginproof_seams::Status;
use ginproof_seams::gin::{Context, DeviceHandle, ErrorWatch};

const WARP: u32 = 32;

/// Each value of a ring's consumed index, and when it was first seen.
pub struct Credits(Vec<(u32, Instant)>);

impl Credits {
    fn sizes(&self) -> impl Iterator<Item = u32> {
        self.0.windows(2).map(|pair| pair[1].0 - pair[0].0)
    }

    /// The slots in a credit, on average.
    pub fn mean_size(&self) -> f64 {
        f64::from(self.sizes().sum::<u32>()) / self.sizes().count() as f64
    }

    /// The percentage of the slots that went back a whole warp at a time.
    pub fn in_whole_warps(&self) -> f64 {
        let whole: u32 = self.sizes().filter(|size| size % WARP == 0).sum();
        100.0 * f64::from(whole) / f64::from(self.sizes().sum::<u32>())
    }

    /// The median nanoseconds from one credit to the next.
    pub fn median_gap(&self) -> f64 {
        let mut gaps = Vec::from_iter(self.0.windows(2).map(|pair| pair[1].1 - pair[0].1));
        gaps.sort();
        gaps[gaps.len() / 2].as_nanos() as f64
    }
}

/// Contexts whose first ring is watched. Closing them sends the record.
pub struct Watched {
    context: Box<dyn Context>,
    consumed: &'static AtomicU32,
    credits: Credits,
    record: Sender<Credits>,
}

impl Watched {
    /// # Safety
    ///
    /// `consumed` must be the host's address of a word that lives as long as `context`.
    pub unsafe fn new(context: Box<dyn Context>, consumed: u64, record: Sender<Credits>) -> Self {
        let consumed = std::ptr::with_exposed_provenance_mut(consumed as usize);
        Self {
            context,
            // SAFETY: the caller's contract. The reference does not leave `self`.
            consumed: unsafe { AtomicU32::from_ptr(consumed) },
            credits: Credits(vec![(0, Instant::now())]),
            record,
        }
    }
}

impl Context for Watched {
    fn device_handle(&self) -> DeviceHandle {
        self.context.device_handle()
    }

    fn progress(&mut self) -> Result<(), Status> {
        self.context.progress()?;
        let (consumed, Credits(seen)) = (self.consumed.load(Relaxed), &mut self.credits);
        if seen.last().is_none_or(|last| last.0 != consumed) {
            seen.push((consumed, Instant::now()));
        }
        Ok(())
    }

    fn last_error(&self) -> Result<bool, Status> {
        self.context.last_error()
    }

    fn error_watch(&self) -> ErrorWatch {
        self.context.error_watch()
    }

    fn close(self: Box<Self>) -> Result<(), Status> {
        self.record.send(self.credits).or(Err(Status::Internal))?;
        self.context.close()
    }
}
