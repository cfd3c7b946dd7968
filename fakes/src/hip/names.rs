//! What the runtime's resources are called in the ledger, and its values in the journal.

use ginproof_seams::hip::{
    Access, AllocationProperties, AnyPtr, Attribute, CaptureMode, CopyKind, DeviceProperties,
    DmaBufMapping, Grant, Granularity, Handle, HandleType, HipError, HostFlags, Location,
    MallocKind, PointerAttribute, Pool, PoolProperties, PriorityRange, Runtime, Shareable, Stream,
    StreamFlags,
};

use super::{Event, Graph, GraphExec, PER_THREAD, UserObject};
use crate::memory::ADDRESS;
use crate::show::{name_of, show};
use crate::{Kind, Reply, show_by_debug};

pub(super) const DEVICE: Kind = ADDRESS.sibling("dev");
pub(super) const PINNED: Kind = ADDRESS.sibling("pin");
pub(super) const MANAGED: Kind = ADDRESS.sibling("managed");
pub(super) const REGISTERED: Kind = ADDRESS.sibling("registered");
pub(super) const IPC: Kind = ADDRESS.sibling("ipc");
pub(super) const RESERVATION: Kind = ADDRESS.sibling("va");
/// A mapping of VMM memory, by its first address.
pub const MAPPING: Kind = Kind::new("map");
/// Physical memory, and the reference that it is made with.
pub(super) const MEMORY: Kind = Kind::new("mem");
/// A later reference, which takes the name of its memory.
pub(super) const REFERENCE: Kind = MEMORY.sibling("ref");
pub(super) const STREAM: Kind = Kind::new("stream");
pub(super) const POOL: Kind = Kind::new("pool");
/// An [`Event`].
pub const EVENT: Kind = Kind::new("event");
/// A [`Graph`].
pub const GRAPH: Kind = Kind::new("graph");
/// A [`GraphExec`].
pub const EXECUTABLE: Kind = Kind::new("exec");
/// The program's own references to a [`UserObject`].
pub const USER_OBJECT: Kind = Kind::new("object");

show_by_debug!(
    Attribute,
    CaptureMode,
    CopyKind,
    Granularity,
    HandleType,
    Location,
    MallocKind,
    PointerAttribute,
    StreamFlags,
);

impl Reply for Runtime {}

/// The grants of a [`MemSetAccess`](super::MemSetAccess).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grants(pub Vec<Grant>);

impl From<&[Grant]> for Grants {
    fn from(grants: &[Grant]) -> Self {
        Self(grants.to_vec())
    }
}

show! {
    HipError => |error, _| error.describe().map_or_else(|| format!("{error:?}"), |(name, _)| name.into());
    Runtime => |runtime, _| format!("{:?} {}", runtime.vendor, runtime.version);
    DeviceProperties => |properties, _| properties.architecture.clone();
    PriorityRange => |range, _| format!("{} to {}", range.least, range.greatest);
    HostFlags => |flags, _| format!("{:#x}", flags.0);
    Handle => |handle, ledger| ledger.name_or_null(MEMORY.id(handle.0));
    Stream => |stream, ledger| match *stream {
        PER_THREAD => "per-thread".to_owned(),
        _ => ledger.name_or_null(STREAM.id(stream.0)),
    };
    Event => |event, ledger| ledger.name_or_null(EVENT.id(event.0));
    Graph => |graph, ledger| ledger.name_or_null(GRAPH.id(graph.0));
    GraphExec => |executable, ledger| ledger.name_or_null(EXECUTABLE.id(executable.0));
    UserObject => |object, ledger| ledger.name_or_null(USER_OBJECT.id(object.0));
    Pool => |pool, ledger| ledger.name_or_null(POOL.id(pool.0));
    AnyPtr => |pointer, ledger| name_of(ledger, pointer.0);
    PoolProperties => |pool, _| {
        format!("Device({}), {:?}, {}", pool.device, pool.handle_type, pool.max_bytes)
    };
    AllocationProperties => |properties, _| {
        let uncached = if properties.uncached { " uncached" } else { "" };
        let rdma = if properties.rdma_capable { " rdma" } else { "" };
        format!("{:?} {:?}{uncached}{rdma}", properties.location, properties.handle_type)
    };
    Grants => |grants, _| grants.0.iter().map(show_grant).collect::<Vec<_>>().join(", ");
    Shareable => |shareable, ledger| match shareable {
        Shareable::Fd(fd) => fd.show(ledger),
        Shareable::Fabric(_) => "fabric".to_owned(),
    };
    DmaBufMapping => |mapping, _| match mapping {
        DmaBufMapping::Default => String::new(),
        DmaBufMapping::Pcie => "pcie".to_owned(),
    };
}

fn show_grant(grant: &Grant) -> String {
    let access = match grant.access {
        Access::None => "none",
        Access::Read => "r",
        Access::ReadWrite => "rw",
    };
    format!("{:?} {access}", grant.location)
}
