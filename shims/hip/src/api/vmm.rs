//! Virtual memory management, export and import.

use ginproof_fakes::hip::FakeHip;
use ginproof_seams::DevicePtr;
use ginproof_seams::hip::records::{self, AccessDesc, AllocationProp, MemLocation};
use ginproof_seams::hip::{
    Access, AllocationProperties, DmaBufMapping, FabricHandle, Feature, Grant, Granularity, Handle,
    HandleType, Hip, HipError, Location, Shareable,
};
use ginproof_seams::os::Fd;

use super::arguments::{Address, INVALID, In, Out, record, require, variant};
use super::macros::entry_points;
super::arguments::unshown!(AllocationProp);

entry_points!(
    fn hipMemGetAllocationGranularity(
        hip: &FakeHip,
        bytes: Out<usize>,
        record: In<AllocationProp>,
        which: u32,
    ) {
        let which = variant!(which, Granularity: Minimum | Recommended)?;
        let mut record = record.get()?;
        // HIP doesn't check this, and programs leave it unset.
        record.handle_types = handle_type(record.handle_types).map_or(0, |it| it as u32);
        bytes.set(|| hip.granularity(properties(record)?, which))
    }

    fn hipMemCreate(
        hip: &FakeHip,
        handle: Out<u64>,
        bytes: usize,
        record: In<AllocationProp>,
        flags: u64,
    ) {
        require(flags == 0)?;
        handle.set(|| Ok(hip.mem_create(bytes, properties(record.get()?)?)?.0))
    }

    fn hipMemRetainAllocationHandle(hip: &FakeHip, handle: Out<u64>, address: u64) {
        handle.set(|| Ok(hip.mem_retain(DevicePtr(address))?.0))
    }

    fn hipMemRelease(hip: &FakeHip, handle: u64) {
        hip.mem_release(Handle(handle))
    }

    fn hipMemGetAllocationPropertiesFromHandle(
        hip: &FakeHip,
        record: Out<AllocationProp>,
        handle: u64,
    ) {
        record.set(|| hip.mem_properties(Handle(handle)).map(record_of))
    }

    /// The address that is asked for is a hint, which a runtime may ignore.
    fn hipMemAddressReserve(
        hip: &FakeHip,
        start: Out<u64>,
        bytes: usize,
        alignment: usize,
        hint: u64,
        flags: u64,
    ) {
        require(flags == 0)?;
        start.set(|| Ok(hip.address_reserve(bytes, alignment)?.0))
    }

    fn hipMemAddressFree(hip: &FakeHip, start: u64, bytes: usize) {
        hip.address_free(DevicePtr(start), bytes)
    }

    fn hipMemMap(hip: &FakeHip, start: u64, bytes: usize, offset: usize, handle: u64, flags: u64) {
        require(offset == 0 && flags == 0)?;
        hip.mem_map(DevicePtr(start), bytes, Handle(handle))
    }

    fn hipMemSetAccess(
        hip: &FakeHip,
        start: u64,
        bytes: usize,
        records: In<AccessDesc>,
        count: usize,
    ) {
        let grants = (0..count).map(|index| grant(records.at(index)));
        let grants: Vec<Grant> = grants.collect::<Result<_, _>>()?;
        hip.mem_set_access(DevicePtr(start), bytes, &grants)
    }

    fn hipMemGetAccess(hip: &FakeHip, flags: Out<u64>, who: In<MemLocation>, address: Address) {
        record(hip, &[&flags, &address], &|hip| {
            let who = location(who.get()?)?;
            require(!matches!(who, Location::Device(it) if hip.with_device(it, |_| ()).is_err()))?;
            flags.set(|| Ok(hip.access(DevicePtr(address.0), who).ok_or(INVALID)? as u64))
        })
    }

    fn hipMemUnmap(hip: &FakeHip, start: u64, bytes: usize) {
        // SAFETY: the program has no Rust reference to its memory.
        unsafe { hip.mem_unmap(DevicePtr(start), bytes) }
    }

    fn hipMemExportToShareableHandle(
        hip: &FakeHip,
        shareable: Out<u8>,
        handle: u64,
        kind: u32,
        flags: u64,
    ) {
        require(flags == 0 && shareable.input().address() != 0)?;
        match hip.mem_export(Handle(handle), handle_type(kind)?)? {
            Shareable::Fd(Fd(fd)) => shareable.cast().set(|| Ok(fd)),
            Shareable::Fabric(FabricHandle(bytes)) => shareable.cast().set(|| Ok(bytes)),
        }
    }

    fn hipMemImportFromShareableHandle(hip: &FakeHip, handle: Out<u64>, from: In<u8>, kind: u32) {
        let shareable = match handle_type(kind)? {
            HandleType::PosixFd => Shareable::Fd(descriptor(hip, from)?),
            HandleType::Fabric => Shareable::Fabric(FabricHandle(from.cast().get()?)),
            HandleType::None => return Err(INVALID),
        };
        handle.set(|| Ok(hip.mem_import(shareable)?.0))
    }

    fn hipMemGetHandleForAddressRange(
        hip: &FakeHip,
        fd: Out<i32>,
        start: u64,
        bytes: usize,
        kind: u32,
        flags: u64,
    ) {
        require(kind == records::DMABUF_FD)?;
        let mapping = variant!(flags, DmaBufMapping: Default | Pcie)?;
        fd.set(|| Ok(hip.export_dmabuf(DevicePtr(start), bytes, mapping)?.0))
    }
);

pub fn handle_type(number: u32) -> Result<HandleType, HipError> {
    variant!(number, HandleType: None | PosixFd | Fabric)
}

/// HIP took the descriptor's address until 7.1, and takes its value since.
fn descriptor(hip: &FakeHip, from: In<u8>) -> Result<Fd, HipError> {
    if !hip.current_runtime().has(Feature::ImportByValue) {
        return from.cast().get().map(Fd);
    }
    from.address().try_into().map(Fd).map_err(|_| INVALID)
}

fn location(record: MemLocation) -> Result<Location, HipError> {
    match record.kind {
        records::ON_DEVICE => Ok(Location::Device(record.id)),
        records::ON_HOST => Ok(Location::Host),
        records::ON_HOST_NUMA => Ok(Location::HostNuma(record.id)),
        _ => Err(INVALID),
    }
}

fn grant(record: In<AccessDesc>) -> Result<Grant, HipError> {
    let record = record.get()?;
    Ok(Grant {
        location: location(record.location)?,
        access: variant!(record.flags, Access: None | Read | ReadWrite)?,
    })
}

fn properties(record: AllocationProp) -> Result<AllocationProperties, HipError> {
    require(matches!(record.kind, records::PINNED | records::UNCACHED))?;
    let (location, handle_type) = (
        location(record.location)?,
        handle_type(record.handle_types)?,
    );
    Ok(AllocationProperties::new(location, handle_type)
        .uncached(record.kind == records::UNCACHED)
        .rdma_capable(record.rdma_capable != 0))
}

fn record_of(properties: AllocationProperties) -> AllocationProp {
    let mut record = AllocationProp::default();
    (record.location.kind, record.location.id) = match properties.location {
        Location::Device(device) => (records::ON_DEVICE, device),
        Location::Host => (records::ON_HOST, 0),
        Location::HostNuma(node) => (records::ON_HOST_NUMA, node),
    };
    record.kind = [records::PINNED, records::UNCACHED][usize::from(properties.uncached)];
    record.handle_types = properties.handle_type as u32;
    record.rdma_capable = properties.rdma_capable.into();
    record
}
