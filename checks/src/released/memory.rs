//! A library's own `ncclSpace` and `ncclShadowPool`, called by their symbols.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use ginproof_fakes::Rig;
use ginproof_fakes::hip::FakeHip;
use ginproof_seams::abi::Code;
use ginproof_seams::hip::Stream;
use ginproof_seams::{DevicePtr, HostPtr, Status};
use ginproof_shims::library::Attachment;
use ginproof_suites::NotRun;
use ginproof_suites::memory::{OffsetAllocator, ShadowAllocator, Subject};

use super::Released;

/// Either structure, with room to spare for a later release's fields.
#[derive(Default)]
#[repr(C)]
struct Object {
    /// A space's number of boundaries.
    count: i32,
    _capacity: i32,
    /// A space's boundaries.
    cuts: Option<NonNull<u64>>,
    _rest: [u64; 30],
}

/// Each function is safe to call with its own structure, while the rig is attached.
struct Space {
    object: Box<Object>,
    alloc: extern "C" fn(&mut Object, u64, u64, i32, &mut u64) -> Code,
    free: extern "C" fn(&mut Object, u64, u64) -> Code,
    destruct: extern "C" fn(&mut Object),
    _attached: Attachment,
}

/// As for [`Space`].
struct Pool {
    object: Box<Object>,
    alloc: extern "C" fn(&mut Object, usize, &mut u64, &mut *mut u8, u64) -> Code,
    to_host: extern "C" fn(&mut Object, u64, &mut *mut u8) -> Code,
    free: extern "C" fn(&mut Object, u64, u64) -> Code,
    /// `None` once it has been called.
    destruct: Option<extern "C" fn(&mut Object, u64) -> Code>,
    /// Set if the destructor takes no stream. NCCL then waits for its own streams first.
    waits_for: Option<Arc<FakeHip>>,
    _attached: Attachment,
}

impl Released {
    /// The function of that mangled name. Without it the case is not run.
    ///
    /// # Safety
    ///
    /// `F` must be a function pointer with the parameters that the name spells.
    unsafe fn function<F>(&self, rig: &Rig, name: &str) -> F {
        let name = &match self.library.interface().hip {
            true => name.replace("P11CUstream_st", "P12ihipStream_t"),
            false => name.to_owned(),
        };
        let Some(address) = self.library.symbol(name) else {
            NotRun::because(rig, format!("it needs the symbol {name}"));
        };
        // SAFETY: this function's contract.
        unsafe { std::mem::transmute_copy::<*mut c_void, F>(&address) }
    }

    fn construct(&self, rig: &Rig, name: &str) -> Box<Object> {
        // SAFETY: both constructors take only their structure.
        let construct: extern "C" fn(&mut Object) = unsafe { self.function(rig, name) };
        let mut object = Box::default();
        construct(&mut object);
        object
    }
}

impl Subject for Released {
    fn space(&self, rig: &Rig) -> Box<dyn OffsetAllocator> {
        // SAFETY: each field has the type that its name spells.
        Box::new(unsafe {
            Space {
                _attached: self.library.attach(rig),
                object: self.construct(rig, "_Z18ncclSpaceConstructP9ncclSpace"),
                alloc: self.function(rig, "_Z14ncclSpaceAllocP9ncclSpacelliPl"),
                free: self.function(rig, "_Z13ncclSpaceFreeP9ncclSpacell"),
                destruct: self.function(rig, "_Z17ncclSpaceDestructP9ncclSpace"),
            }
        })
    }

    fn shadow_pool(&self, rig: &Rig) -> Box<dyn ShadowAllocator> {
        const ALLOC: &str = "_Z19ncclShadowPoolAllocP14ncclShadowPoolmPPvS2_P11CUstream_st";
        const FREE: &str = "_Z18ncclShadowPoolFreeP14ncclShadowPoolPvP11CUstream_st";
        const DESTRUCT: &str = "_Z22ncclShadowPoolDestructP14ncclShadowPoolP11CUstream_st";
        // Before 2.30.7. It ignores the stream that it is given.
        const OLDER_DESTRUCT: &str = "_Z22ncclShadowPoolDestructP14ncclShadowPool";
        let older = self.library.symbol(OLDER_DESTRUCT).map(|_| OLDER_DESTRUCT);
        // SAFETY: each field has the type that its name spells.
        Box::new(unsafe {
            Pool {
                _attached: self.library.attach(rig),
                object: self.construct(rig, "_Z23ncclShadowPoolConstructP14ncclShadowPool"),
                alloc: self.function(rig, ALLOC),
                to_host: self.function(rig, "_Z20ncclShadowPoolToHostP14ncclShadowPoolPvPS1_"),
                free: self.function(rig, FREE),
                destruct: Some(self.function(rig, older.unwrap_or(DESTRUCT))),
                waits_for: older.map(|_| rig.hip()),
            }
        })
    }
}

impl OffsetAllocator for Space {
    fn alloc(&mut self, limit: u64, size: u64, alignment: u64) -> Result<u64, Status> {
        let alignment = alignment.try_into().or(Err(Status::InvalidArgument))?;
        let mut offset = 0;
        Status::check((self.alloc)(
            &mut self.object,
            limit,
            size,
            alignment,
            &mut offset,
        ))?;
        Ok(offset)
    }

    fn free(&mut self, offset: u64, size: u64) -> Result<(), Status> {
        Status::check((self.free)(&mut self.object, offset, size))
    }

    fn boundaries(&self) -> Vec<u64> {
        let cuts = self.object.cuts.unwrap_or(NonNull::dangling());
        // SAFETY: a space has `count` boundaries there, and none while the pointer is null.
        unsafe { std::slice::from_raw_parts(cuts.as_ptr(), self.object.count as usize) }.to_vec()
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        (self.destruct)(&mut self.object);
    }
}

impl Pool {
    fn destroy(&mut self) -> Result<(), Status> {
        let destruct = self.destruct.take();
        self.waits_for.take().inspect(|hip| hip.settle());
        Status::check(destruct.map_or(0, |destruct| destruct(&mut self.object, Stream::NULL.0)))
    }
}

impl ShadowAllocator for Pool {
    fn alloc(&mut self, size: usize, on: Stream) -> Result<(DevicePtr, Option<HostPtr>), Status> {
        // Neither is null, so that an output which is left alone shows.
        let (mut object, mut host) = (1, ptr::dangling_mut());
        Status::check((self.alloc)(
            &mut self.object,
            size,
            &mut object,
            &mut host,
            on.0,
        ))?;
        Ok((DevicePtr(object), NonNull::new(host).map(HostPtr)))
    }

    fn host_copy(&mut self, object: DevicePtr) -> Result<Option<HostPtr>, Status> {
        let mut host = ptr::dangling_mut();
        Status::check((self.to_host)(&mut self.object, object.0, &mut host))?;
        Ok(NonNull::new(host).map(HostPtr))
    }

    fn free(&mut self, object: DevicePtr, on: Stream) -> Result<(), Status> {
        Status::check((self.free)(&mut self.object, object.0, on.0))
    }

    fn close(mut self: Box<Self>) -> Result<(), Status> {
        self.destroy()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // A case that cares about this outcome closes the pool itself.
        let _ = self.destroy();
    }
}
