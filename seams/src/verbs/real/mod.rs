//! The seam on the real libibverbs, which is loaded at run time.
//!
//! A handle is the address of libibverbs' object. Every `unsafe` call here rests on
//! the contract of [`RealIbv::load`], that handles are live, and on the records.

mod encode;
#[cfg(test)]
mod layout;
mod machine;
mod records;

use std::error::Error;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::ptr;

use libloading::Library;

use self::machine::errno;
use self::records::{ContextHead, CqHead, Device, QpHead, SendWr, Sge};
use super::{
    Access, Completion, Context, Cq, DeviceInfo, Errno, Gid, Ibv, Interface, MemoryRegion, Pd,
    PortInfo, Qp, Transition, WorkError, WorkRequest,
};
use crate::Region;
use crate::abi::{to_handle, to_pointer};
use crate::os::Fd;

const FILE: &str = "libibverbs.so.1";

/// A chain is built on the stack, so a longer one takes more than one doorbell.
const LONGEST_CHAIN: usize = 64;

/// Why libibverbs can't be used.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// The dynamic loader's message.
    #[error("{0}")]
    Library(String),
    /// A function is missing.
    #[error("{FILE} has no {0}; rdma-core 32 or later is needed")]
    TooOld(&'static str),
}

type RegDmaBuf =
    unsafe extern "C" fn(*mut records::Pd, u64, usize, u64, c_int, u32) -> *mut records::Mr;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $reply:ty)?;)*) => {
        /// The verbs of this machine's `libibverbs.so.1`.
        #[derive(Clone, Copy)]
        pub struct RealIbv {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $reply)?,)*
            /// Since rdma-core 34.
            ibv_reg_dmabuf_mr: Option<RegDmaBuf>,
        }

        impl RealIbv {
            /// # Safety
            ///
            /// `library` must be libibverbs, and stay loaded for good if this succeeds.
            unsafe fn bind(library: &Library) -> Result<Self, OpenError> {
                // SAFETY: each type is that of the declaration in `verbs.h`, and the
                // pointers may outlive the borrow since the library stays.
                unsafe {
                    Ok(Self {
                        $($name: *library
                            .get(stringify!($name))
                            .map_err(|_| OpenError::TooOld(stringify!($name)))?,)*
                        ibv_reg_dmabuf_mr: library.get("ibv_reg_dmabuf_mr").ok().map(|f| *f),
                    })
                }
            }
        }
    };
}

functions! {
    ibv_fork_init() -> c_int;
    ibv_get_device_list(*mut c_int) -> *mut *const Device;
    ibv_free_device_list(*mut *const Device);
    ibv_open_device(*const Device) -> *mut ContextHead;
    ibv_close_device(*mut ContextHead) -> c_int;
    ibv_query_device(*mut ContextHead, *mut records::DeviceAttr) -> c_int;
    _ibv_query_gid_ex(*mut ContextHead, u32, u32, *mut records::GidEntry, u32, usize) -> c_int;
    ibv_alloc_pd(*mut ContextHead) -> *mut records::Pd;
    ibv_dealloc_pd(*mut records::Pd) -> c_int;
    ibv_reg_mr_iova2(*mut records::Pd, *mut c_void, usize, u64, u32) -> *mut records::Mr;
    ibv_dereg_mr(*mut records::Mr) -> c_int;
    ibv_create_cq(*mut ContextHead, u32, *mut c_void, *mut c_void, c_int) -> *mut CqHead;
    ibv_destroy_cq(*mut CqHead) -> c_int;
    ibv_create_qp(*mut records::Pd, *mut records::QpInitAttr) -> *mut QpHead;
    ibv_modify_qp(*mut QpHead, *mut records::QpAttr, u32) -> c_int;
    ibv_destroy_qp(*mut QpHead) -> c_int;
}

impl RealIbv {
    /// Loads the library, for good: the drivers that it loads in turn can't be unloaded.
    ///
    /// # Safety
    ///
    /// Its methods must be given only live handles that it made.
    pub unsafe fn load() -> Result<Self, OpenError> {
        // SAFETY: libibverbs runs nothing harmful when it is loaded.
        let library = unsafe { Library::new(FILE) }
            .map_err(|error| OpenError::Library(error.source().unwrap_or(&error).to_string()))?;
        // SAFETY: it is libibverbs, and the next line keeps it loaded.
        let verbs = unsafe { Self::bind(&library) }?;
        mem::forget(library);
        Ok(verbs)
    }

    /// Passes the devices to `visit`. A device that it opens stays valid after the list is freed.
    fn with_devices<T>(&self, visit: impl FnOnce(&[&Device]) -> T) -> Result<T, Errno> {
        let mut count = 0;
        // SAFETY: the list has `count` pointers to devices, until it is freed.
        unsafe {
            let list = made((self.ibv_get_device_list)(&mut count))?;
            let answer = visit(std::slice::from_raw_parts(list.cast(), count as usize));
            (self.ibv_free_device_list)(list);
            Ok(answer)
        }
    }

    fn port(&self, context: Context, port: u8) -> Result<records::PortAttr, Errno> {
        let (context, mut attr) = (
            object::<ContextHead>(context.0),
            records::PortAttr::default(),
        );
        // SAFETY: see the module's comment. In every release that `load` accepts, a context
        // is the end of an extended one, whose query is told the size of our record.
        check(unsafe {
            let extension = context.cast::<records::ContextExtension>().sub(1);
            ((*extension).query_port)(context, port, &mut attr, size_of::<records::PortAttr>())
        })?;
        Ok(attr)
    }
}

impl Ibv for RealIbv {
    fn fork_init(&self) -> Result<(), Errno> {
        // SAFETY: it takes nothing, and may be called again.
        check(unsafe { (self.ibv_fork_init)() })
    }

    fn devices(&self) -> Result<Vec<String>, Errno> {
        match self.with_devices(|all| all.iter().map(|device| text(&device.name)).collect()) {
            // The kernel has no RDMA at all.
            Err(Errno(libc::ENOSYS)) => Ok(Vec::new()),
            listed => listed,
        }
    }

    fn interfaces(&self) -> Result<Vec<Interface>, Errno> {
        machine::interfaces()
    }

    fn open(&self, name: &str) -> Result<Context, Errno> {
        self.with_devices(|all| {
            let device = all.iter().find(|device| text(&device.name) == name);
            // SAFETY: the device is on the list.
            let context = unsafe { (self.ibv_open_device)(*device.ok_or(Errno::NO_DEVICE)?) };
            Ok(Context(handle(made(context)?)))
        })?
    }

    fn close(&self, context: Context) -> Result<(), Errno> {
        // SAFETY: see the module's comment.
        check(unsafe { (self.ibv_close_device)(object(context.0)) })
    }

    fn query_device(&self, context: Context) -> Result<DeviceInfo, Errno> {
        let (context, mut attr) = (object::<ContextHead>(context.0), Default::default());
        // SAFETY: see the module's comment. A context keeps its device.
        let folder = unsafe {
            check((self.ibv_query_device)(context, &mut attr))?;
            text(&(*(*context).device).ibdev_path)
        };
        let byte = |count: c_int| count.try_into().unwrap_or(u8::MAX);
        Ok(DeviceInfo {
            guid: u64::from_be(attr.sys_image_guid),
            pci_path: machine::pci_path(&folder),
            ports: attr.phys_port_cnt,
            max_work_requests: attr.max_qp_wr as u32,
            max_completions: attr.max_cqe as u32,
            max_reads_sent: byte(attr.max_qp_init_rd_atom),
            max_reads_served: byte(attr.max_qp_rd_atom),
            atomics: attr.atomic_cap != records::ATOMIC_NONE,
            peer_memory: machine::has_peer_memory(),
        })
    }

    fn query_port(&self, context: Context, port: u8) -> Result<PortInfo, Errno> {
        Ok(encode::port_info(&self.port(context, port)?))
    }

    fn query_gids(&self, context: Context, port: u8) -> Result<Vec<Gid>, Errno> {
        // A route has one byte for the index, however long the table is.
        let indices = (0..=u8::MAX).take(self.port(context, port)?.gid_tbl_len as usize);
        let mut gids = Vec::new();
        for index in indices {
            let mut entry = records::GidEntry::default();
            let (query, size) = (self._ibv_query_gid_ex, size_of_val(&entry));
            let (context, port) = (object(context.0), port.into());
            // SAFETY: see the module's comment.
            match check(unsafe { query(context, port, index.into(), &mut entry, 0, size) }) {
                Ok(()) => gids.push(Gid {
                    index,
                    address: entry.gid.into(),
                    roce_v2: entry.gid_type == records::GID_TYPE_ROCE_V2,
                }),
                Err(Errno(libc::ENODATA)) => {}
                Err(errno) => return Err(errno),
            }
        }
        Ok(gids)
    }

    fn alloc_pd(&self, context: Context) -> Result<Pd, Errno> {
        // SAFETY: see the module's comment.
        let pd = made(unsafe { (self.ibv_alloc_pd)(object(context.0)) })?;
        Ok(Pd(handle(pd)))
    }

    fn dealloc_pd(&self, pd: Pd) -> Result<(), Errno> {
        // SAFETY: see the module's comment.
        check(unsafe { (self.ibv_dealloc_pd)(object(pd.0)) })
    }

    fn reg_mr(&self, pd: Pd, region: Region, access: Access) -> Result<MemoryRegion, Errno> {
        let (start, size, access) = (region.address(), region.size(), encode::access(access));
        let register = self.ibv_reg_mr_iova2;
        // SAFETY: see the module's comment. `Region` lets a device write the memory.
        unsafe { keys(register(object(pd.0), object(start), size, start, access)) }
    }

    fn reg_dmabuf_mr(
        &self,
        pd: Pd,
        region: Region,
        fd: Fd,
        offset: u64,
        access: Access,
    ) -> Result<MemoryRegion, Errno> {
        let (start, size, access) = (region.address(), region.size(), encode::access(access));
        let register = self.ibv_reg_dmabuf_mr.ok_or(Errno::UNSUPPORTED)?;
        // SAFETY: as for `reg_mr`.
        unsafe { keys(register(object(pd.0), offset, size, start, fd.0, access)) }
    }

    fn dereg_mr(&self, mr: MemoryRegion) -> Result<(), Errno> {
        // SAFETY: see the module's comment.
        check(unsafe { (self.ibv_dereg_mr)(object(mr.handle)) })
    }

    fn create_cq(&self, context: Context, entries: u32) -> Result<Cq, Errno> {
        let none = ptr::null_mut();
        // SAFETY: see the module's comment. A queue needs no tag and no channel.
        let cq = made(unsafe { (self.ibv_create_cq)(object(context.0), entries, none, none, 0) })?;
        Ok(Cq(handle(cq)))
    }

    fn destroy_cq(&self, cq: Cq) -> Result<(), Errno> {
        // SAFETY: see the module's comment.
        check(unsafe { (self.ibv_destroy_cq)(object(cq.0)) })
    }

    fn create_qp(&self, pd: Pd, cq: Cq, depth: u32) -> Result<Qp, Errno> {
        let mut attr = records::QpInitAttr::reliable(object(cq.0), depth);
        // SAFETY: see the module's comment.
        unsafe {
            let qp = made((self.ibv_create_qp)(object(pd.0), &mut attr))?;
            Ok(Qp {
                handle: handle(qp),
                number: (*qp).qp_num,
            })
        }
    }

    fn modify_qp(&self, qp: Qp, transition: Transition) -> Result<(), Errno> {
        let (mut attr, mask) = encode::transition(transition);
        // SAFETY: see the module's comment.
        check(unsafe { (self.ibv_modify_qp)(object(qp.handle), &mut attr, mask) })
    }

    fn destroy_qp(&self, qp: Qp) -> Result<(), Errno> {
        // SAFETY: see the module's comment.
        check(unsafe { (self.ibv_destroy_qp)(object(qp.handle)) })
    }

    fn post_send(&self, qp: Qp, chain: &[WorkRequest]) -> Result<(), Errno> {
        let qp = object::<QpHead>(qp.handle);
        let mut room = MaybeUninit::<[(SendWr, Sge); LONGEST_CHAIN]>::uninit();
        let room = room.as_mut_ptr().cast::<(SendWr, Sge)>();
        chain.chunks(LONGEST_CHAIN).try_for_each(|part| {
            let (mut first, mut refused) = (ptr::null_mut(), ptr::null_mut());
            // SAFETY: see the module's comment. A part fits the room, and each link points
            // to a slot that has been written. The driver has copied them all when the call
            // returns. The device checks each address against its key, so it touches only
            // what a `Region` has vouched for.
            unsafe {
                for (index, request) in part.iter().enumerate().rev() {
                    let slot = room.add(index);
                    slot.write(encode::work(request));
                    (*slot).0.sg_list = &raw mut (*slot).1;
                    (*slot).0.next = first;
                    first = &raw mut (*slot).0;
                }
                check(((*(*qp).context).post_send)(qp, first, &mut refused))
            }
        })
    }

    fn poll_cq(&self, cq: Cq) -> Result<Option<Completion>, Errno> {
        let (cq, mut entry) = (object::<CqHead>(cq.0), records::Wc::default());
        // SAFETY: see the module's comment. There is room for the one entry asked for.
        match unsafe { ((*(*cq).context).poll_cq)(cq, 1, &mut entry) } {
            // What a negative answer means is each driver's own business.
            ..0 => Err(Errno(libc::EIO)),
            0 => Ok(None),
            _ => Ok(Some(Completion {
                id: entry.wr_id,
                outcome: match entry.status {
                    records::WC_SUCCESS => Ok(()),
                    status => Err(WorkError(status)),
                },
            })),
        }
    }
}

fn object<T>(handle: u64) -> *mut T {
    to_pointer(handle).cast()
}

fn handle<T>(object: *mut T) -> u64 {
    to_handle(object.cast())
}

/// Most verbs return the error's number; some return -1 and leave it in `errno`.
fn check(code: c_int) -> Result<(), Errno> {
    match code {
        0 => Ok(()),
        -1 => Err(errno()),
        _ => Err(Errno(code.abs())),
    }
}

fn made<T>(object: *mut T) -> Result<*mut T, Errno> {
    if object.is_null() {
        Err(errno())
    } else {
        Ok(object)
    }
}

/// # Safety
///
/// `mr` must be what a registration has just returned.
unsafe fn keys(mr: *mut records::Mr) -> Result<MemoryRegion, Errno> {
    // SAFETY: this function's contract.
    let &records::Mr { lkey, rkey, .. } = unsafe { &*made(mr)? };
    Ok(MemoryRegion {
        handle: handle(mr),
        local_key: lkey,
        remote_key: rkey,
    })
}

fn text<const N: usize>(field: &[c_char; N]) -> String {
    let bytes = field.map(|byte| byte as u8);
    let text = CStr::from_bytes_until_nul(&bytes).unwrap_or_default();
    text.to_string_lossy().into_owned()
}
