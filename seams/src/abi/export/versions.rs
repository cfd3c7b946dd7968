//! The table of each version.

use super::plugin::Plugin;
use super::{data, setup};
use crate::abi::tables::{Table, V14, V15, V16, V17};
use crate::rma::OptionalCalls;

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
