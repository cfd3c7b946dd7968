//! Any [`Rma`] as a C table of version 14 to 17.
//!
//! Some of the table's calls take no context, so the implementation has to be found
//! from nothing. A library names it by a type, with [`export_rma_plugin!`].
//!
//! A panic becomes an internal error, and a null output an invalid argument.
//!
//! [`export_rma_plugin!`]: crate::export_rma_plugin

mod data;
mod lent;
mod setup;

use std::ffi::CStr;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};

#[doc(hidden)]
pub use lent::Lent;
pub(super) use setup::{array, listener_addresses};

use super::Code;
use super::tables::{Table, V14, V15, V16, V17};
use crate::Status;
use crate::rma::{OptionalCalls, Rma};

/// Where a table finds its implementation. With any `impl Rma for Mine`:
///
/// ```
/// use std::{ffi::CStr, ops::Deref};
///
/// use ginproof_seams::abi::export::Plugin;
/// use ginproof_seams::rma::{OptionalCalls, Rma};
/// use ginproof_seams::{Status, export_rma_plugin};
///
/// # use ginproof_seams::abi::load::Loaded as Mine;
/// # fn start() -> Result<&'static Mine, Status> { Err(Status::System) }
/// struct Exported;
///
/// impl Plugin for Exported {
///     const NAME: &'static CStr = c"Mine";
///
///     fn rma() -> Result<impl Deref<Target: Rma>, Status> {
///         let mine: &'static Mine = start()?;
///         Ok(mine)
///     }
/// }
///
/// export_rma_plugin!(Exported, OptionalCalls::ALL);
/// assert!(ncclRmaPlugin_v17.iget.is_some());
/// ```
pub trait Plugin: 'static {
    /// The name that the host prints.
    const NAME: &'static CStr;

    /// The implementation, which is the same for every communicator. `init` fails
    /// if this does.
    fn rma() -> Result<impl Deref<Target: Rma>, Status>;

    /// Called when a communicator has finished with the plugin.
    fn finalize() {}
}

/// Exports a [`Plugin`](crate::abi::export::Plugin) from a `cdylib`, as
/// `ncclRmaPlugin_v14` to `ncclRmaPlugin_v17`. The second argument is a constant
/// [`OptionalCalls`](crate::rma::OptionalCalls); the slots of the others are null.
#[macro_export]
macro_rules! export_rma_plugin {
    ($plugin:ty, $calls:expr) => {
        $crate::export_rma_plugin!(@table $plugin, $calls, ncclRmaPlugin_v14, V14, v14);
        $crate::export_rma_plugin!(@table $plugin, $calls, ncclRmaPlugin_v15, V15, v15);
        $crate::export_rma_plugin!(@table $plugin, $calls, ncclRmaPlugin_v16, V16, v16);
        $crate::export_rma_plugin!(@table $plugin, $calls, ncclRmaPlugin_v17, V17, v17);
    };
    (@table $plugin:ty, $calls:expr, $symbol:ident, $version:ident, $build:ident) => {
        #[unsafe(no_mangle)]
        static $symbol: $crate::abi::tables::Table<$crate::abi::tables::$version> =
            $crate::abi::export::$build::<$plugin>($calls);
    };
}

/// A table with the slots that every version shares, and these.
macro_rules! table {
    ($calls:ident, iget: $iget:expr, $($slot:ident: $value:expr),* $(,)?) => {
        Table {
            name: P::NAME.as_ptr(),
            init: Some(setup::init::<P>),
            devices: Some(setup::devices::<P>),
            get_properties: Some(setup::get_properties::<P>),
            listen: Some(setup::listen::<P>),
            reg_mr_sym: Some(setup::register::<P>),
            reg_mr_sym_dma_buf: Some(setup::register_dmabuf::<P>),
            dereg_mr_sym: Some(setup::deregister::<P>),
            destroy_context: Some(setup::destroy_context::<P>),
            close_coll: Some(setup::close_coll::<P>),
            close_listen: Some(setup::close_listener::<P>),
            iget: if $calls.get { Some($iget) } else { None },
            iflush: if $calls.flush { Some(data::flush::<P>) } else { None },
            test: Some(data::test::<P>),
            rma_progress: if $calls.progress { Some(data::progress::<P>) } else { None },
            query_last_error: if $calls.last_error { Some(data::last_error::<P>) } else { None },
            finalize: Some(setup::finalize::<P>),
            $($slot: $value),*
        }
    };
}

/// The table of version 14, in which no operation is hinted.
#[doc(hidden)]
pub const fn v14<P: Plugin>(calls: OptionalCalls) -> Table<V14> {
    table! {
        calls,
        iget: data::get_v14::<P>,
        iput: Some(data::put_v14::<P>),
        iput_signal: Some(data::put_signal_v14::<P>),
        get_rma_properties: (),
        connect: Some(setup::connect_v14::<P>),
        create_context: Some(setup::create_context_v14::<P>),
    }
}

/// The table of version 15.
#[doc(hidden)]
pub const fn v15<P: Plugin>(calls: OptionalCalls) -> Table<V15> {
    table! {
        calls,
        iget: data::get::<P>,
        iput: Some(data::put::<P>),
        iput_signal: Some(data::put_signal::<P>),
        get_rma_properties: (),
        connect: Some(setup::connect_v14::<P>),
        create_context: Some(setup::create_context_v14::<P>),
    }
}

/// The table of version 16.
#[doc(hidden)]
pub const fn v16<P: Plugin>(calls: OptionalCalls) -> Table<V16> {
    table! {
        calls,
        iget: data::get::<P>,
        iput: Some(data::put::<P>),
        iput_signal: Some(data::put_signal::<P>),
        get_rma_properties: Some(setup::get_rma_properties::<P>),
        connect: Some(setup::connect_v14::<P>),
        create_context: Some(setup::create_context_v14::<P>),
    }
}

/// The table of version 17.
#[doc(hidden)]
pub const fn v17<P: Plugin>(calls: OptionalCalls) -> Table<V17> {
    table! {
        calls,
        iget: data::get::<P>,
        iput: Some(data::put::<P>),
        iput_signal: Some(data::put_signal::<P>),
        get_rma_properties: Some(setup::get_rma_properties::<P>),
        connect: Some(setup::connect::<P>),
        create_context: Some(setup::create_context::<P>),
    }
}

/// Runs the body of a C entry point, which a panic must not leave.
pub(super) fn guarded(body: impl FnOnce() -> Result<(), Status>) -> Code {
    Status::code(catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(Status::Internal)))
}

/// The same for an entry point with an output. That is checked first, so that
/// nothing is made which the caller can't be given.
///
/// # Safety
///
/// `out` must be null or writable.
pub(super) unsafe fn answer<T>(out: *mut T, body: impl FnOnce() -> Result<T, Status>) -> Code {
    guarded(|| {
        if out.is_null() {
            return Err(Status::InvalidArgument);
        }
        let value = body()?;
        // SAFETY: it is not null, so by this function's contract it is writable.
        unsafe { out.write(value) };
        Ok(())
    })
}

/// A C `int` that counts or numbers something.
pub(super) fn natural(number: i32) -> Result<u32, Status> {
    number.try_into().map_err(|_| Status::InvalidArgument)
}
