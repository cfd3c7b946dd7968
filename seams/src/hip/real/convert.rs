//! The seam's arguments as C records, and back.

use super::records::{self, AccessDesc, AllocationProp, MemLocation, PoolProps};
use crate::hip::{AllocationProperties, Grant, HandleType, HipError, Location, PoolProperties};

fn location(location: Location) -> MemLocation {
    let (kind, id) = match location {
        Location::Device(device) => (records::ON_DEVICE, device),
        Location::Host => (records::ON_HOST, 0),
        Location::HostNuma(node) => (records::ON_HOST_NUMA, node),
    };
    MemLocation { kind, id }
}

pub fn grant(grant: &Grant) -> AccessDesc {
    AccessDesc {
        location: location(grant.location),
        flags: grant.access as u32,
    }
}

pub fn pool(properties: PoolProperties) -> PoolProps {
    PoolProps {
        kind: records::PINNED,
        handle_types: properties.handle_type as u32,
        location: location(Location::Device(properties.device)),
        max_size: properties.max_bytes,
        ..PoolProps::default()
    }
}

pub fn allocation(properties: AllocationProperties) -> AllocationProp {
    AllocationProp {
        kind: match properties.uncached {
            true => records::UNCACHED,
            false => records::PINNED,
        },
        handle_types: properties.handle_type as u32,
        location: location(properties.location),
        rdma_capable: properties.rdma_capable.into(),
        ..AllocationProp::default()
    }
}

/// Memory that others created may allow several handle types; the one that reaches
/// furthest stands for them.
pub fn properties(record: AllocationProp) -> Result<AllocationProperties, HipError> {
    let allows = |&kind: &HandleType| record.handle_types & kind as u32 != 0;
    let mut handle_types = [HandleType::Fabric, HandleType::PosixFd].into_iter();
    Ok(AllocationProperties {
        location: match record.location.kind {
            records::ON_DEVICE => Location::Device(record.location.id),
            records::ON_HOST => Location::Host,
            records::ON_HOST_NUMA => Location::HostNuma(record.location.id),
            _ => return Err(HipError::NOT_SUPPORTED),
        },
        handle_type: handle_types.find(allows).unwrap_or(HandleType::None),
        uncached: record.kind == records::UNCACHED,
        rdma_capable: record.rdma_capable != 0,
    })
}
