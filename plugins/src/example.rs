//! The plugin that only counts.

use std::ffi::CStr;
use std::ops::Deref;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ginproof_seams::abi::export::Plugin;
use ginproof_seams::os::Fd;
use ginproof_seams::rma::{
    AbortFlag, Address, Coll, CollProperties, ContextConfig, ContextSet, Lane, Listener, Mr,
    MrFlags, NetProperties, OptionalCalls, Request, Rma, Signal, Transfer,
};
use ginproof_seams::{PointerType, Region, Status};

use crate::handles::Handles;

/// A plugin that behaves as RCCL's example does: it moves no data and contacts no
/// peer, and every request is done at once. It shows what a proxy submits.
///
/// ```
/// use ginproof_plugins::Example;
/// use ginproof_seams::rma::Rma;
///
/// let example = Example::default();
/// assert_eq!(example.devices(), Ok(1));
/// assert_eq!(example.counts().operations, 0);
/// ```
#[derive(Debug, Default)]
pub struct Example {
    handles: Handles,
    operations: AtomicU64,
    hinted: AtomicU64,
}

/// What an [`Example`] has been asked to do. Flushes are not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Puts, puts with a signal, and gets.
    pub operations: u64,
    /// Those of them that carried the aggregation hint.
    pub hinted: u64,
}

impl Example {
    /// The totals so far.
    pub fn counts(&self) -> Counts {
        Counts {
            operations: self.operations.load(Relaxed),
            hinted: self.hinted.load(Relaxed),
        }
    }

    fn count(&self, transfer: Transfer) -> Request {
        self.operations.fetch_add(1, Relaxed);
        self.hinted.fetch_add(transfer.more_follows.into(), Relaxed);
        Request(self.handles.next())
    }
}

/// The one behind the C tables. Its totals are the process's, and are never reset.
static EXPORTED: LazyLock<Example> = LazyLock::new(Example::default);

impl Plugin for Example {
    const NAME: &'static CStr = c"Example";

    fn rma() -> Result<impl Deref<Target: Rma>, Status> {
        Ok(&*EXPORTED)
    }

    fn finalize() {
        let Counts { operations, hinted } = EXPORTED.counts();
        tracing::info!("RMA/Example: {operations} data ops, {hinted} aggregated");
    }
}

impl Rma for Example {
    fn optional_calls(&self) -> OptionalCalls {
        OptionalCalls::ALL
    }

    fn devices(&self) -> Result<u32, Status> {
        Ok(1)
    }

    fn properties(&self, device: u32) -> Result<NetProperties, Status> {
        match device {
            0 => Ok(NetProperties::new("RMA Example", PointerType::DEVICE, 1)),
            _ => Err(Status::InvalidArgument),
        }
    }

    fn listen(&self, device: u32) -> Result<(Listener, Address), Status> {
        self.properties(device)?;
        Ok((Listener(self.handles.next().get()), Address([0; 128])))
    }

    fn connect(&self, _: Listener, _: &[Address], _: u32, _: AbortFlag) -> Result<Coll, Status> {
        Ok(Coll(self.handles.next().get()))
    }

    fn coll_properties(&self, _: Coll) -> Result<CollProperties, Status> {
        Ok(Default::default())
    }

    fn create_context(&self, _: Coll, _: ContextConfig) -> Result<ContextSet, Status> {
        Ok(ContextSet(self.handles.next().get()))
    }

    fn register(&self, _: Coll, _: Region, _: MrFlags) -> Result<Mr, Status> {
        Ok(Mr(self.handles.next().get()))
    }

    fn register_dmabuf(
        &self,
        coll: Coll,
        region: Region,
        _: Fd,
        _: u64,
        flags: MrFlags,
    ) -> Result<Mr, Status> {
        self.register(coll, region, flags)
    }

    fn deregister(&self, _: Coll, _: Mr) -> Result<(), Status> {
        Ok(())
    }

    fn destroy_context(&self, _: ContextSet) -> Result<(), Status> {
        Ok(())
    }

    fn close_coll(&self, _: Coll) -> Result<(), Status> {
        Ok(())
    }

    fn close_listener(&self, _: Listener) -> Result<(), Status> {
        Ok(())
    }

    fn put(&self, _: Lane, transfer: Transfer) -> Result<Request, Status> {
        Ok(self.count(transfer))
    }

    fn put_signal(&self, _: Lane, transfer: Transfer, _: Signal) -> Result<Request, Status> {
        Ok(self.count(transfer))
    }

    fn get(&self, _: Lane, transfer: Transfer) -> Result<Request, Status> {
        Ok(self.count(transfer))
    }

    fn flush(&self, _: Lane, _: Mr) -> Result<Option<Request>, Status> {
        Ok(Some(Request(self.handles.next())))
    }

    fn test(&self, _: Coll, _: Request) -> Result<bool, Status> {
        Ok(true)
    }

    fn progress(&self, _: ContextSet) -> Result<(), Status> {
        Ok(())
    }

    fn last_error(&self, _: ContextSet) -> Result<bool, Status> {
        Ok(false)
    }
}
