//! The verbs' objects, each with its owner.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use ginproof_seams::os::Fd;
use ginproof_seams::verbs::{Access, Context, Cq, Errno, Ibv, MemoryRegion, Pd, Qp, Target};
use ginproof_seams::{Failed, Owner, PointerType, Region};

use super::error::Error;

/// An open card, with a protection domain of its own.
pub struct Nic<I> {
    pub ibv: Arc<I>,
    pub context: Context,
    pd: Pd,
}

/// A DMA-BUF's descriptor, and where a region starts in it.
pub type DmaBuf = (Fd, u64);

impl<I: Ibv + 'static> Nic<I> {
    /// Whatever is made on it must be released before its owner is.
    pub fn open(ibv: &Arc<I>, device: &str) -> Result<(Self, Owner), Error> {
        let context = ibv.open(device).map_err(Error::to("open the device"))?;
        let open = own(ibv, "close the device", move |ibv| ibv.close(context));
        let pd = (ibv.alloc_pd(context)).map_err(Error::to("make a protection domain"))?;
        let domain = own(ibv, "free a protection domain", move |ibv| {
            ibv.dealloc_pd(pd)
        });
        let ibv = Arc::clone(ibv);
        Ok((Self { ibv, context, pd }, domain.over(open)))
    }

    /// No attribute reports this, so it registers a bad descriptor. Only a device that has the
    /// verb gets as far as refusing the arguments.
    pub fn takes_dmabuf(&self) -> bool {
        // SAFETY: the range is empty.
        let nothing = unsafe { Region::new(0, 0, PointerType::DEVICE) };
        let answer = (self.ibv).reg_dmabuf_mr(self.pd, nothing, Fd(-1), 0, Access::default());
        !matches!(answer, Err(Errno::UNSUPPORTED | Errno::UNKNOWN_TO_KERNEL))
    }

    pub fn register(
        &self,
        region: Region,
        dmabuf: Option<DmaBuf>,
        access: Access,
    ) -> Result<(MemoryRegion, Owner), Error> {
        let mr = match dmabuf {
            None => {
                (self.ibv.reg_mr(self.pd, region, access)).map_err(Error::to("register memory"))
            }
            Some((fd, offset)) => (self.ibv.reg_dmabuf_mr(self.pd, region, fd, offset, access))
                .map_err(Error::to("register a DMA-BUF")),
        }?;
        Ok((
            mr,
            own(&self.ibv, "deregister memory", move |ibv| ibv.dereg_mr(mr)),
        ))
    }

    /// A scratch word that receives the results of fetch-and-adds and flushes.
    pub fn sink(&self) -> Result<(Target, Owner), Error> {
        let word = Arc::new(AtomicU64::new(0)); // ginproof: skip nothing reads the word
        let address = word.as_ptr().expose_provenance() as u64;
        // SAFETY: the word is an atomic, and its owner is beneath the registration's.
        let region = unsafe { Region::new(address, size_of::<u64>(), PointerType::HOST) };
        let (mr, registration) = self.register(region, None, Access::default())?;
        let memory = Owner::new(move || {
            drop(word);
            Ok(())
        });
        let key = mr.local_key;
        Ok((Target { address, key }, registration.over(memory)))
    }

    /// After a failure every work request gets a completion, so both queues have the same depth.
    pub fn queue_pair(&self, depth: u32) -> Result<(Qp, Cq, Owner), Error> {
        let ibv = &self.ibv;
        let cq =
            (ibv.create_cq(self.context, depth)).map_err(Error::to("make a completion queue"))?;
        let queue = own(ibv, "free a completion queue", move |ibv| {
            ibv.destroy_cq(cq)
        });
        let qp = (ibv.create_qp(self.pd, cq, depth)).map_err(Error::to("make a queue pair"))?;
        let pair = own(ibv, "free a queue pair", move |ibv| ibv.destroy_qp(qp));
        Ok((qp, cq, pair.over(queue)))
    }
}

fn own<I: Ibv + 'static>(
    ibv: &Arc<I>,
    action: &'static str,
    release: impl FnOnce(&I) -> Result<(), Errno> + Send + Sync + 'static,
) -> Owner {
    let ibv = Arc::clone(ibv);
    Owner::new(move || {
        release(&ibv).map_err(|errno| Failed::to(action)(Error::Verb(action, errno).into()))
    })
}
