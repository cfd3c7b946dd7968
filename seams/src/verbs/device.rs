//! What devices, their ports and the machine's interfaces are.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

/// What a device can do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The same for all functions of one card.
    pub guid: u64,
    /// Its folder in sysfs, unless it is made of software.
    pub pci_path: Option<String>,
    /// How many ports it has.
    pub ports: u8,
    /// The most work requests that a queue pair holds.
    pub max_work_requests: u32,
    /// The most completions that a queue holds.
    pub max_completions: u32,
    /// How many reads and atomics a queue pair can have on the wire.
    pub max_reads_sent: u8,
    /// How many of a peer's it can serve at once.
    pub max_reads_served: u8,
    /// Whether it has fetch-and-add.
    pub atomics: bool,
    /// Whether a kernel module lets it register GPU memory by address.
    pub peer_memory: bool,
}

/// What a port is wired to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LinkLayer {
    /// Ports are found by LID.
    #[default]
    InfiniBand,
    /// RoCE: ports are found by GID.
    Ethernet,
}

impl fmt::Display for LinkLayer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::InfiniBand => "InfiniBand",
            Self::Ethernet => "RoCE",
        })
    }
}

/// The state of a port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortInfo {
    /// Whether it can carry data.
    pub active: bool,
    /// What it is wired to.
    pub link_layer: LinkLayer,
    /// Its address on InfiniBand.
    pub lid: u16,
    /// Whether it needs a [`Route`](super::Route) even on InfiniBand.
    pub needs_route: bool,
    /// The bytes in a packet: a power of two from 256 to 4096.
    pub mtu: u32,
    /// The most bytes that one work request moves.
    pub max_message: u32,
    /// In Mbit/s; 0 if it is not known.
    pub speed: i32,
}

/// An entry in a port's table of global addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gid {
    /// Its place in the table.
    pub index: u8,
    /// On Ethernet, an IP address of the port.
    pub address: Ipv6Addr,
    /// Whether it is for RoCE version 2, which routers can carry.
    pub roce_v2: bool,
}

/// One address of an IP interface.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    /// Such as `eth0`.
    pub name: String,
    /// The address.
    pub address: IpAddr,
}
