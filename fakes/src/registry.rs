//! The fake registration cache and multicast teams of a communicator.
//!
//! ```
//! use ginproof_fakes::{Rig, registry::FakeRegistry};
//! use ginproof_seams::{DevicePtr, registry::Registry};
//!
//! let rig = Rig::new();
//! let registry = rig.fake::<FakeRegistry>();
//! let registration = registry.register(DevicePtr(0x1000), 64).unwrap();
//! assert_eq!(rig.ledger().live(), ["local#0"]);
//! registry.deregister(registration).unwrap();
//! ```

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ginproof_seams::registry::{LocalRegistration, Registry};
use ginproof_seams::{DevicePtr, Status};

use crate::memory::ADDRESS;
use crate::{Fake, Id, Kind, Ledger, Rig, Show, World, fake_seam};

const LOCAL: Kind = Kind::new("local");
const BINDING: Kind = Kind::new("binding");

/// A [`Registry`] that enters registrations and bindings in the ledger.
pub struct FakeRegistry {
    world: World,
    registrations: AtomicU64,
}

impl Fake for FakeRegistry {
    fn attach(rig: &Rig) -> Self {
        Self {
            world: rig.world().clone(),
            registrations: AtomicU64::new(0),
        }
    }
}

fake_seam! {
    impl Registry for FakeRegistry as "registry" {
        RegisterLocal = fn register(&self, buffer: DevicePtr, bytes: usize)
            -> Result<LocalRegistration, Status> => on_register;
        DeregisterLocal = fn deregister(&self, registration: LocalRegistration)
            -> Result<(), Status> => on_deregister excuses LOCAL.id(registration.0);
        PrepareKernels = fn prepare_kernels(&self) -> Result<(), Status> => on_prepare_kernels;
        Bind = fn bind(&self, slice: DevicePtr, bytes: usize) -> Result<(), Status> => on_bind;
        Unbind = fn unbind(&self, slice: DevicePtr)
            -> Result<(), Status> => on_unbind excuses BINDING.id(slice.0);
    }
}

impl FakeRegistry {
    fn on_register(&self, _: RegisterLocal) -> Result<LocalRegistration, Status> {
        let registration = LocalRegistration(self.registrations.fetch_add(1, Relaxed));
        self.world.ledger().acquire(LOCAL.id(registration.0));
        Ok(registration)
    }

    fn on_deregister(&self, call: DeregisterLocal) -> Result<(), Status> {
        self.release(LOCAL.id(call.registration.0))
    }

    fn on_prepare_kernels(&self, _: PrepareKernels) -> Result<(), Status> {
        Ok(())
    }

    fn on_bind(&self, Bind { slice, .. }: Bind) -> Result<(), Status> {
        let ledger = self.world.ledger();
        if !ledger.require_live(ADDRESS.id(slice.0)) {
            return Err(Status::InvalidArgument);
        }
        ledger.acquire(BINDING.id(slice.0));
        Ok(())
    }

    fn on_unbind(&self, call: Unbind) -> Result<(), Status> {
        self.release(BINDING.id(call.slice.0))
    }

    fn release(&self, id: Id) -> Result<(), Status> {
        let released = self.world.ledger().release(id);
        released.then_some(()).ok_or(Status::InvalidArgument)
    }
}

impl Show for LocalRegistration {
    fn show(&self, ledger: &Ledger) -> String {
        ledger.name(LOCAL.id(self.0))
    }
}
