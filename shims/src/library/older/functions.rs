//! The proxy functions of GIN v11 and v12, as a GIN table of version 13.
//!
//! This plays the part of NCCL that calls them: it listens and connects on the plugin, and makes
//! up a communicator. Each function is sound if its caller keeps the interface of version 13.

use std::ffi::c_void;
use std::mem::transmute;
use std::ptr;

use ginproof_seams::abi::records::{ConfigV13, ConfigV14, NetPropertiesV12};
use ginproof_seams::abi::tables::{Out, Table, V13};
use ginproof_seams::abi::{Code, Opaque};
use ginproof_seams::rma::UNSET_TRAFFIC_CLASS;

use super::fields::Fields;
use super::plugin::{self, Link, slots};
use super::{current, forward};

/// The plugin's contexts are made on connecting, before a case says how many it wants. No trace
/// has more.
const CONTEXTS: i32 = 256;

/// The symbol that creates contexts. Version 12 added their number to its parameters.
pub(in crate::library) fn create_symbol(version: u32) -> String {
    let counts = if version == 11 { "iii" } else { "iiii" };
    format!("_Z25ncclGinProxyCreateContextP8ncclCommPv{counts}PS1_PP")
}

type Gin = *const plugin::SlotsV11;

/// The library's functions.
#[derive(Clone, Copy)]
pub(in crate::library) struct Functions {
    pub(super) version: u32,
    fields: Fields,
    /// Its parameters depend on the version.
    create: unsafe extern "C" fn(),
    destroy: unsafe extern "C" fn(Gin, Opaque) -> Code,
    register: unsafe extern "C" fn(Gin, Opaque, Opaque, usize, i32, i32, Out, Out) -> Code,
    deregister: unsafe extern "C" fn(Gin, Opaque, Opaque) -> Code,
    progress: unsafe extern "C" fn(Gin, Opaque) -> Code,
    last_error: unsafe extern "C" fn(Gin, Opaque, *mut u8) -> Code,
}

impl Functions {
    /// How the symbols start, in the order of the fields. The rest of each names types.
    pub fn symbols(version: u32) -> [String; 6] {
        let with_table = |name: &str| {
            format!(
                "_Z{}ncclGinProxy{name}P13ncclGin_v{version}_t",
                name.len() + 12
            )
        };
        [
            create_symbol(version),
            with_table("DestroyContext"),
            with_table("Register"),
            with_table("Deregister"),
            with_table("Progress"),
            with_table("QueryLastError"),
        ]
    }

    /// # Safety
    ///
    /// `addresses` must be those of [`Functions::symbols`], and `fields` the same library's.
    #[allow(clippy::missing_transmute_annotations, reason = "the fields say it")]
    pub unsafe fn at(version: u32, addresses: [*mut c_void; 6], fields: Fields) -> Self {
        let [create, destroy, register, deregister, progress, last_error] = addresses;
        // SAFETY: this function's contract.
        unsafe {
            Self {
                version,
                fields,
                create: transmute(create),
                destroy: transmute(destroy),
                register: transmute(register),
                deregister: transmute(deregister),
                progress: transmute(progress),
                last_error: transmute(last_error),
            }
        }
    }
}

pub(super) fn as_v13(plugin: &Table<V13>) -> Table<V13> {
    Table {
        listen: Some(listen),
        close_listen: Some(close_listener),
        connect: Some(connect),
        close_coll: Some(disconnect),
        create_context: Some(create_context),
        destroy_context: Some(destroy_context),
        reg_mr_sym: Some(register),
        dereg_mr_sym: Some(deregister),
        rma_progress: Some(progress),
        query_last_error: Some(last_error),
        ..*plugin
    }
}

/// # Safety
///
/// As for [`current`], with an adapter that has functions.
unsafe fn library() -> (&'static Functions, Gin) {
    // SAFETY: this function's contract.
    let (functions, gin) = unsafe { current() }
        .functions
        .as_ref()
        .expect("it has functions");
    (functions, gin)
}

/// One of the library's structures, zeroed but for what its proxy reads.
struct Structure(*mut [u64]);

impl Structure {
    fn new(bytes: usize) -> Self {
        Self(Box::into_raw(vec![0; bytes.div_ceil(8)].into()))
    }

    fn pointer(&self) -> Opaque {
        self.0.cast()
    }

    fn field<T>(&self, offset: usize, bytes: usize) -> *mut T {
        assert!(offset + bytes <= self.0.len() * 8);
        self.pointer().wrapping_byte_add(offset).cast()
    }

    fn set<T>(&self, offset: usize, value: T) {
        // SAFETY: `field` checks that it lies in the structure, which the library has yet to see.
        unsafe {
            self.field::<T>(offset, size_of::<T>())
                .write_unaligned(value)
        }
    }
}

impl Drop for Structure {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and the library's contexts have gone before their connection.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

struct Listener {
    device: i32,
    inner: Opaque,
}

struct Connection {
    device: i32,
    link: Link,
    comm: Structure,
    shared: Structure,
    /// Registering takes a proxy context, and reads only its connection and the device's
    /// properties. A real one would put its own calls and leaks in every case.
    registrar: Structure,
}

impl Connection {
    fn link(&self) -> Opaque {
        (&raw const self.link).cast_mut().cast()
    }
}

slots! {
    fn listen(ctx: Opaque, device: i32, address: Opaque, out: Out) {
        let mut inner = ptr::null_mut();
        let code = forward!(listen(ctx, device, address, &mut inner));
        if code == 0 {
            *out = Box::into_raw(Box::new(Listener { device, inner })).cast();
        }
        code
    }

    fn close_listener(listener: Opaque) {
        forward!(close_listen(Box::from_raw(listener.cast::<Listener>()).inner))
    }

    fn connect(
        ctx: Opaque, addresses: *const Opaque, ranks: i32, rank: i32, listener: Opaque, out: Out,
    ) {
        let (Functions { fields, .. }, gin) = library();
        let Listener { device, inner } = *listener.cast();
        let registrar = Structure::new(fields.context_size);
        let properties: *mut NetPropertiesV12 =
            registrar.field(fields.properties, plugin::COMMON_PROPERTIES);
        let (mut coll, mut set) = (ptr::null_mut(), ptr::null_mut());
        let mut code = plugin::get_properties(device, properties);
        if code == 0 {
            code = forward!(connect(ctx, addresses, ranks, rank, inner, &mut coll));
        }
        if code != 0 {
            return code;
        }
        let mut config =
            ConfigV14 { n_contexts: CONTEXTS, traffic_class: UNSET_TRAFFIC_CLASS, rank_stride: 1 };
        code = forward!(create_context(coll, &mut config, &mut set));
        if code != 0 {
            forward!(close_coll(coll));
            return code;
        }
        let made = Box::into_raw(Box::new(Connection {
            device,
            link: Link { coll, set },
            comm: Structure::new(fields.comm_size),
            shared: Structure::new(fields.shared_size),
            registrar,
        }));
        *out = made.cast();
        let made = &*made;
        made.shared.set(fields.plugin, gin);
        made.comm.set(fields.shared, made.shared.pointer());
        made.comm.set(fields.ranks, ranks);
        made.registrar.set(fields.coll, made.link());
        0
    }

    fn disconnect(connection: Opaque) {
        let Link { coll, set } = Box::from_raw(connection.cast::<Connection>()).link;
        let codes = [forward!(destroy_context(set)), forward!(close_coll(coll))];
        codes.into_iter().find(|&code| code != 0).unwrap_or(0)
    }

    fn create_context(connection: Opaque, config: *mut ConfigV13, context: Out, handle: Out) {
        type V11 = unsafe extern "C" fn(Opaque, Opaque, i32, i32, i32, Out, Out) -> Code;
        type V12 = unsafe extern "C" fn(Opaque, Opaque, i32, i32, i32, i32, Out, Out) -> Code;
        let (functions, on, config) = (library().0, &*connection.cast::<Connection>(), *config);
        let (comm, link) = (on.comm.pointer(), on.link());
        // These releases make a pool of each whatever the kernels need, and can't make an empty one.
        let (signals, counters) = (config.n_signals.max(1), config.n_counters.max(1));
        match (functions.version, config.n_contexts) {
            (11, 1) => transmute::<unsafe extern "C" fn(), V11>(functions.create)(
                comm, link, on.device, signals, counters, context, handle,
            ),
            (11, _) => ginproof_seams::Status::code(Err(ginproof_seams::Status::InvalidUsage)),
            (_, contexts) => transmute::<unsafe extern "C" fn(), V12>(functions.create)(
                comm, link, on.device, signals, counters, contexts, context, handle,
            ),
        }
    }

    fn destroy_context(context: Opaque) {
        let (functions, gin) = library();
        (functions.destroy)(gin, context)
    }

    fn register(
        connection: Opaque, data: Opaque, size: usize, kind: i32, flags: u64, mr: Out,
        gin_handle: Out,
    ) {
        let (functions, gin) = library();
        let context = (*connection.cast::<Connection>()).registrar.pointer();
        (functions.register)(gin, context, data, size, kind, flags as i32, mr, gin_handle)
    }

    fn deregister(connection: Opaque, mr: Opaque) {
        let (functions, gin) = library();
        (functions.deregister)(gin, (*connection.cast::<Connection>()).registrar.pointer(), mr)
    }

    fn progress(context: Opaque) {
        let (functions, gin) = library();
        (functions.progress)(gin, context)
    }

    fn last_error(context: Opaque, has_error: *mut u8) {
        let (functions, gin) = library();
        (functions.last_error)(gin, context, has_error)
    }
}
