//! What a queue pair is told, and what it answers.

use std::fmt;
use std::net::Ipv6Addr;

/// The three steps, in this order, that connect a new queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transition {
    /// Binds it to a port, open to a peer's writes, reads and atomics.
    Init {
        /// The port.
        port: u8,
        /// The partition, as an index into the port's table.
        pkey_index: u16,
    },
    /// Names the other end, which may be the queue pair itself.
    ReadyToReceive {
        /// The other end's number.
        peer: u32,
        /// The way to its port.
        path: Path,
        /// How many of its reads and atomics are served at once.
        reads: u8,
    },
    /// Lets it send.
    ReadyToSend {
        /// A packet is sent again after 4.096 µs times 2 to this power; 0 is never.
        timeout: u8,
        /// How often, up to 7.
        retries: u8,
        /// How many reads and atomics may be on the wire.
        reads: u8,
    },
}

/// The way from one port to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Path {
    /// Our port.
    pub port: u8,
    /// The other port's address on InfiniBand.
    pub lid: u16,
    /// The bytes in a packet, on which both ends must agree.
    pub mtu: u32,
    /// The quality of service on InfiniBand, up to 15.
    pub service_level: u8,
    /// Required on Ethernet.
    pub route: Option<Route>,
}

/// The global part of a [`Path`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    /// The index of our GID.
    pub source: u8,
    /// The other port's GID.
    pub destination: Ipv6Addr,
    /// On Ethernet, the IP header's type of service.
    pub traffic_class: u8,
}

/// What a work request does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Opcode {
    /// Copies local bytes to the peer.
    #[default]
    Write,
    /// Copies the peer's bytes here.
    Read,
    /// Adds to an aligned `u64` of the peer's, and stores its old value here.
    FetchAdd(u64),
}

/// A byte in registered memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Target {
    /// Its address.
    pub address: u64,
    /// Its region's local or remote key.
    pub key: u32,
}

/// One operation. The default is a write of no bytes, which needs no memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WorkRequest {
    /// Comes back in its completion.
    pub id: u64,
    /// What it does.
    pub opcode: Opcode,
    /// The memory at this end.
    pub local: Target,
    /// The memory at the other.
    pub remote: Target,
    /// How many bytes.
    pub length: u32,
    /// Whether its success is reported. A failure always is.
    pub signaled: bool,
}

/// The end of a work request. Those before it on the queue pair have ended too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completion {
    /// The request's.
    pub id: u64,
    /// After an error the queue pair is dead, and flushes all later requests.
    pub outcome: Result<(), WorkError>,
}

/// An `ibv_wc_status` other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkError(pub u32);

impl WorkError {
    /// Longer than the port's longest message.
    pub const LOCAL_LENGTH: Self = Self(1);
    /// The local key doesn't cover the bytes.
    pub const LOCAL_PROTECTION: Self = Self(4);
    /// An earlier request failed.
    pub const FLUSHED: Self = Self(5);
    /// The peer refused it, as it does a misaligned atomic.
    pub const REMOTE_INVALID_REQUEST: Self = Self(9);
    /// The remote key doesn't cover the bytes.
    pub const REMOTE_ACCESS: Self = Self(10);
    /// The peer never answered.
    pub const RETRIES_EXCEEDED: Self = Self(12);
}

impl fmt::Display for WorkError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let meaning = match *self {
            Self::LOCAL_LENGTH => "the message is too long",
            Self::LOCAL_PROTECTION => "the local memory is not registered",
            Self::FLUSHED => "the queue pair had failed",
            Self::REMOTE_INVALID_REQUEST => "the peer refused it",
            Self::REMOTE_ACCESS => "the remote memory is not registered",
            Self::RETRIES_EXCEEDED => "the peer did not answer",
            _ => "see enum ibv_wc_status",
        };
        write!(f, "status {} ({meaning})", self.0)
    }
}

impl std::error::Error for WorkError {}
