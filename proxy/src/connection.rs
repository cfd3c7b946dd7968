//! What the objects of one proxy, and of one of its connections, share.

use std::sync::Arc;

use ginproof_seams::rma::{Coll, NetProperties, OptionalCalls};
use ginproof_seams::{Host, Owner};

use crate::settings::Settings;

/// What every object of one proxy shares.
pub(crate) struct Backend<R: ?Sized> {
    pub host: Host,
    pub settings: Settings,
    pub optional_calls: OptionalCalls,
    pub rma: Arc<R>,
}

/// The connection itself. Whatever was made on it keeps it open.
pub(crate) struct Connection<R: ?Sized> {
    pub backend: Arc<Backend<R>>,
    pub coll: Coll,
    pub ranks: usize,
    pub properties: NetProperties,
    pub owner: Owner,
}
