//! The unit. It knows its seams only as traits.

use std::sync::Arc;

use ginproof_seams::alloc::Allocator;
use ginproof_seams::{DevicePtr, Failed, Owner, Status};

use crate::{Bell, Doorbells};

pub struct Mailbox {
    allocator: Arc<dyn Allocator>,
    bells: Arc<dyn Doorbells>,
    page: DevicePtr,
    bell: Bell,
    owner: Owner,
}

impl Mailbox {
    pub const CAPACITY: usize = 64;

    pub fn open(allocator: Arc<dyn Allocator>, bells: Arc<dyn Doorbells>) -> Result<Self, Status> {
        let (source, driver) = (allocator.clone(), bells.clone());
        let page = allocator.pinned(Self::CAPACITY)?;
        // SAFETY: the page is ours, and goes only once the device has let go of it.
        let free = move || unsafe { source.free_pinned(page) }.map_err(Failed::to("free the page"));
        let memory = Owner::new(free);
        let bell = bells.attach(page.device)?;
        let detach = move || driver.detach(bell).map_err(Failed::to("detach the bell"));
        Ok(Self {
            allocator,
            bells,
            page: page.device,
            bell,
            owner: Owner::new(detach).over(memory),
        })
    }

    /// Hands `message` to the device. A busy device is asked once more.
    pub fn send(&self, message: &[u8]) -> Result<(), Status> {
        if message.len() > Self::CAPACITY {
            return Err(Status::InvalidArgument);
        }
        self.allocator.upload(self.page, message)?;
        match self.bells.ring(self.bell, message.len()) {
            Err(Status::InProgress) => self.bells.ring(self.bell, message.len()),
            answer => answer,
        }
    }

    pub fn close(self) -> Result<(), Status> {
        self.owner.close().map_err(|failed| failed.status)
    }
}
