//! How a library names its implementation, and exports it.

use std::ffi::CStr;
use std::ops::Deref;

use crate::Status;
use crate::rma::Rma;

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
