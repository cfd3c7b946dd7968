//! A table of any version, behind one set of calls.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use crate::abi::log::{Levels, file_of};
use crate::abi::records::{ConfigV13, ConfigV14, ConfigV17, RmaProperties};
use crate::abi::tables::{Table, V13, V14, V15, V16, V17, call};
use crate::abi::{Opaque, to_pointer};
use crate::os::Fd;
use crate::params::Env;
use crate::rma::{ContextConfig, MrFlags, OptionalCalls, Peers};
use crate::{Region, Status};

/// A plugin's table, of whichever version.
#[derive(Clone, Copy)]
pub struct AnyTable {
    pub(super) slots: Slots,
    pub(super) levels: Levels,
}

#[derive(Clone, Copy)]
pub(super) enum Slots {
    V13(Table<V13>),
    V14(Table<V14>),
    V15(Table<V15>),
    V16(Table<V16>),
    V17(Table<V17>),
}

/// Evaluates the first expression whose list has the table's version. With no lists,
/// the one expression serves them all.
macro_rules! by_version {
    ($any:expr, $table:ident => $all:expr) => {
        by_version!($any, $table, V13 V14 V15 V16 V17 => $all)
    };
    ($any:expr, $table:ident, $($($version:ident)+ => $value:expr),+ $(,)?) => {
        match &$any.slots {
            $($(#[allow(unused_variables)] Slots::$version($table) => $value,)+)+
        }
    };
}
pub(super) use by_version;

/// # Safety
///
/// `string` must be null or end with a NUL.
pub(super) unsafe fn text(string: *const c_char) -> Option<String> {
    // SAFETY: this function's contract.
    let string = (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) })?;
    Some(string.to_string_lossy().into_owned())
}

impl AnyTable {
    /// Copies the table at `address`, if `version` is 13 to 17.
    ///
    /// # Safety
    ///
    /// It must be a table of that version, whose code stays loaded and touches no
    /// memory but its own and what it is given. It must be given only live handles.
    pub unsafe fn at(address: *const c_void, version: u32) -> Option<Self> {
        // SAFETY: this function's contract.
        let slots = unsafe {
            match version {
                13 => Slots::V13(*address.cast()),
                14 => Slots::V14(*address.cast()),
                15 => Slots::V15(*address.cast()),
                16 => Slots::V16(*address.cast()),
                17 => Slots::V17(*address.cast()),
                _ => return None,
            }
        };
        let levels = Levels::detect(&Env, file_of(address));
        Some(Self { slots, levels })
    }

    /// Its version, 13 to 17.
    pub fn version(&self) -> u32 {
        by_version!(self, table, V13 => 13, V14 => 14, V15 => 15, V16 => 16, V17 => 17)
    }

    /// What the plugin calls itself.
    pub fn name(&self) -> String {
        // SAFETY: the slot is null or a constant string.
        unsafe { text(by_version!(self, table => table.name)) }.unwrap_or_default()
    }

    /// Which of the optional slots are filled.
    pub fn optional_calls(&self) -> OptionalCalls {
        by_version!(self, table => OptionalCalls {
            get: table.iget.is_some(),
            flush: table.iflush.is_some(),
            progress: table.rma_progress.is_some(),
            last_error: table.query_last_error.is_some(),
        })
    }

    /// Whether `regMrSymDmaBuf` is filled, as it must be if a device advertises DMA-BUF.
    pub fn registers_dmabuf(&self) -> bool {
        by_version!(self, table => table.reg_mr_sym_dma_buf.is_some())
    }

    pub(super) fn missing_slot(&self) -> Option<&'static str> {
        let required = by_version!(self, table => [
            ("name", !table.name.is_null()),
            ("init", table.init.is_some()),
            ("devices", table.devices.is_some()),
            ("getProperties", table.get_properties.is_some()),
            ("listen", table.listen.is_some()),
            ("connect", table.connect.is_some()),
            ("createContext", table.create_context.is_some()),
            ("regMrSym", table.reg_mr_sym.is_some()),
            ("deregMrSym", table.dereg_mr_sym.is_some()),
            ("destroyContext", table.destroy_context.is_some()),
            ("closeColl", table.close_coll.is_some()),
            ("closeListen", table.close_listen.is_some()),
            ("iput", table.iput.is_some()),
            ("iputSignal", table.iput_signal.is_some()),
            ("test", table.test.is_some()),
            ("finalize", table.finalize.is_some()),
        ]);
        let properties = by_version!(self, table,
            V13 V14 V15 => true,
            V16 V17 => table.get_rma_properties.is_some(),
        );
        let mut slots = required
            .into_iter()
            .chain([("getRmaProperties", properties)]);
        slots.find(|(_, filled)| !filled).map(|(name, _)| name)
    }

    pub(super) fn rma_properties(&self, coll: Opaque) -> Result<RmaProperties, Status> {
        let mut properties = RmaProperties::default();
        by_version!(self, table,
            V13 V14 V15 => Ok(()),
            V16 V17 => call!(table.get_rma_properties, coll, &mut properties),
        )?;
        Ok(properties)
    }

    pub(super) fn connect(
        &self,
        ctx: Opaque,
        addresses: &[Opaque],
        rank: i32,
        listener: Opaque,
        abort: *mut u32,
    ) -> Result<Opaque, Status> {
        let (first, ranks, mut coll) =
            (addresses.as_ptr(), addresses.len() as i32, ptr::null_mut());
        by_version!(self, table,
            V13 V14 V15 V16 => call!(table.connect, ctx, first, ranks, rank, listener, &mut coll),
            V17 => call!(table.connect, ctx, first, ranks, rank, listener, &mut coll, abort),
        )?;
        Ok(coll)
    }

    /// `listed` is `config.peers` as a list, for version 17.
    pub(super) fn create_context(
        &self,
        coll: Opaque,
        config: &ContextConfig,
        listed: &[i32],
    ) -> Result<Opaque, Status> {
        let (n_contexts, traffic_class) = (config.contexts as i32, config.traffic_class);
        let mut v13 = ConfigV13 {
            n_contexts,
            traffic_class,
            ..ConfigV13::default()
        };
        let mut v14 = ConfigV14 {
            n_contexts,
            traffic_class,
            rank_stride: match config.peers {
                Peers::Stride(stride) => stride,
                Peers::List(_) => 1,
            },
        };
        let mut v17 = ConfigV17 {
            n_contexts,
            traffic_class,
            peer_array: listed.as_ptr(),
            peer_array_count: listed.len() as i32,
        };
        let (mut set, mut for_gin) = (ptr::null_mut(), ptr::null_mut());
        by_version!(self, table,
            V13 => call!(table.create_context, coll, &mut v13, &mut set, &mut for_gin),
            V14 V15 V16 => call!(table.create_context, coll, &mut v14, &mut set),
            V17 => call!(table.create_context, coll, &mut v17, &mut set),
        )?;
        Ok(set)
    }

    pub(super) fn register(
        &self,
        coll: Opaque,
        region: Region,
        dmabuf: Option<(Fd, u64)>,
        flags: MrFlags,
    ) -> Result<Opaque, Status> {
        let (data, size) = (to_pointer(region.address()), region.size());
        let (kind, flags) = (region.pointer_type().0, flags.bits());
        let (mut mr, mut for_gin) = (ptr::null_mut(), ptr::null_mut());
        match dmabuf {
            None => by_version!(self, table,
                V13 => call!(table.reg_mr_sym, coll, data, size, kind, flags, &mut mr, &mut for_gin),
                V14 V15 V16 V17 => call!(table.reg_mr_sym, coll, data, size, kind, flags, &mut mr),
            ),
            Some((Fd(fd), offset)) => by_version!(self, table,
                V13 => call!(
                    table.reg_mr_sym_dma_buf,
                    coll, data, size, kind, offset, fd, flags, &mut mr, &mut for_gin
                ),
                V14 V15 V16 V17 => call!(
                    table.reg_mr_sym_dma_buf, coll, data, size, kind, offset, fd, flags, &mut mr
                ),
            ),
        }?;
        Ok(mr)
    }
}
