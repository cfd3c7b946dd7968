//! The seam's fake.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use ginproof_fakes::memory::{ADDRESS, Memory};
use ginproof_fakes::{Fake, Kind, Ledger, Rig, Show, World, fake_seam};
use ginproof_seams::{DevicePtr, Status};

use crate::{Bell, Doorbells};

const BELL: Kind = Kind::new("bell");

impl Show for Bell {
    fn show(&self, ledger: &Ledger) -> String {
        ledger.name(BELL.id(self.0))
    }
}

pub struct FakeDoorbells {
    world: World,
    memory: Arc<Memory>,
    next: AtomicU64,
    pages: Mutex<HashMap<u64, DevicePtr>>,
    /// What the device has read.
    pub received: Mutex<Vec<Vec<u8>>>,
}

impl Fake for FakeDoorbells {
    fn attach(rig: &Rig) -> Self {
        Self {
            world: rig.world().clone(),
            memory: rig.memory(),
            next: AtomicU64::new(1),
            pages: Mutex::default(),
            received: Mutex::default(),
        }
    }
}

fake_seam! {
    impl Doorbells for FakeDoorbells as "bells" {
        Attach = fn attach(&self, page: DevicePtr) -> Result<Bell, Status> => on_attach;
        Ring = fn ring(&self, bell: Bell, bytes: usize) -> Result<(), Status> => on_ring;
        Detach = fn detach(&self, bell: Bell) -> Result<(), Status> => on_detach else stuck;
    }
}

impl FakeDoorbells {
    fn on_attach(&self, Attach { page }: Attach) -> Result<Bell, Status> {
        let (ledger, number) = (self.world.ledger(), self.next.fetch_add(1, Relaxed));
        ledger.acquire(BELL.id(number));
        ledger.depend(BELL.id(number), ADDRESS.id(page.0));
        self.pages.lock().unwrap().insert(number, page);
        Ok(Bell(number))
    }

    fn on_ring(&self, Ring { bell, bytes }: Ring) -> Result<(), Status> {
        if !self.world.ledger().require_live(BELL.id(bell.0)) {
            return Err(Status::InvalidArgument);
        }
        let page = self.pages.lock().unwrap()[&bell.0];
        let view = self.memory.device_view(page, bytes);
        let message = view.expect("the device can reach the message").read();
        self.received.lock().unwrap().push(message);
        Ok(())
    }

    fn on_detach(&self, Detach { bell }: Detach) -> Result<(), Status> {
        let was_live = self.world.ledger().release(BELL.id(bell.0));
        was_live.then_some(()).ok_or(Status::InvalidArgument)
    }

    fn stuck(&self, Detach { bell }: Detach) {
        self.world.ledger().excuse(BELL.id(bell.0));
    }
}
