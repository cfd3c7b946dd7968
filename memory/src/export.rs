//! What a rank tells the others about memory that they may map (M14 to M16).

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{FabricHandle, Handle, HandleType, Location, Shareable};

use crate::communicator::{to_bytes, to_words};
use crate::error::{Attempt, Result, require};
use crate::resource::Owned;
use crate::{Allocators, Communicator, Error};

/// Stands for host memory, in place of a device's ordinal.
const HOST: u64 = u64::MAX;

/// Describes one segment of one rank. Every byte of its encoding is set, so that no stale
/// memory goes to another rank.
#[derive(Clone, Copy)]
pub(crate) struct ExportDescriptor {
    pub address: DevicePtr,
    pub rank: u32,
    device: u64,
    pub bytes: usize,
    handle_type: u64,
    /// The fabric handle, or else the owner's own handle and then zeros.
    payload: [u8; 64],
}

impl ExportDescriptor {
    /// The length of the encoding: five words, and the payload.
    pub const BYTES: usize = 104;

    pub fn on_host(&self) -> bool {
        self.device == HOST
    }

    pub fn encode(&self) -> Vec<u8> {
        let (rank, bytes) = (self.rank.into(), self.bytes as u64);
        let head = to_bytes(&[self.address.0, rank, self.device, bytes, self.handle_type]);
        [&head[..], &self.payload].concat()
    }

    pub fn decode_all(bytes: &[u8]) -> impl Iterator<Item = Self> {
        let records = bytes.as_chunks::<{ Self::BYTES }>().0.iter();
        records.map(|record| {
            let words = to_words(record);
            Self {
                address: DevicePtr(words[0]),
                rank: words[1] as u32,
                device: words[2],
                bytes: words[3] as usize,
                handle_type: words[4],
                payload: *record.last_chunk().expect("a record ends with its payload"),
            }
        })
    }
}

impl Communicator {
    pub(crate) fn export(
        &self,
        (address, bytes): (DevicePtr, usize),
        handle: Handle,
        location: Location,
        handle_type: HandleType,
    ) -> Result<ExportDescriptor> {
        let mut payload = [0; 64];
        payload[..8].copy_from_slice(&handle.0.to_le_bytes());
        // A descriptor means nothing to another process, so the importer asks for its own.
        if handle_type == HandleType::Fabric {
            let exported = self.process.hip().mem_export(handle, handle_type);
            if let Shareable::Fabric(fabric) = exported.trying_to("export memory")? {
                payload = fabric.0;
            }
        }
        let device = match location {
            Location::Device(device) => device as u64,
            Location::Host | Location::HostNuma(_) => HOST,
        };
        Ok(ExportDescriptor {
            address,
            rank: self.rank,
            device,
            bytes,
            handle_type: handle_type as u64,
            payload,
        })
    }

    /// A handle of our own for what another rank exports.
    pub(crate) fn import(&self, export: &ExportDescriptor) -> Result<Owned<Handle>> {
        let (process, rank) = (&self.process, export.rank);
        if export.handle_type == HandleType::Fabric as u64 {
            return process.import_handle(Shareable::Fabric(FabricHandle(export.payload)));
        }
        let is_fd = export.handle_type == HandleType::PosixFd as u64;
        require(
            is_fd,
            Error::Unshareable(rank, "has no handle that can be imported"),
        )?;
        let host = self.peers.get(rank as usize).map(|owner| owner.host);
        let nearby = self
            .bootstrap
            .as_ref()
            .filter(|_| host == Some(self.own_peer().host));
        let problem = "is on another host, which a descriptor can't leave";
        let bootstrap = nearby.ok_or(Error::Unshareable(rank, problem))?;
        let fd = bootstrap.fetch_fd(rank, Handle(to_words(&export.payload)[0]));
        let fd = fd.trying_to("get a descriptor from its owner")?;
        let fd = process.own(fd, Allocators::close_fd);
        process.import_handle(Shareable::Fd(fd.get()))
    }
}
