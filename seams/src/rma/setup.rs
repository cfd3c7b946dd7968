//! The arguments and answers of the set-up calls.

use crate::PointerType;

/// Requests that may be in flight on a lane for each of a device's `max_recvs`.
pub const MAX_REQUESTS: u32 = 32;

/// `NCCL_NET_DEVICE_GIN_PROXY`, the device type that the host proxy serves.
pub const DEVICE_TYPE_GIN_PROXY: i32 = 2;

/// The traffic class that leaves the choice to the plugin.
pub const UNSET_TRAFFIC_CLASS: i32 = i32::MIN;

/// What a listener tells the other ranks: NCCL's 128-byte handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(pub [u8; 128]);

/// Which of the optional calls a plugin has.
///
/// ```
/// # use ginproof_seams::rma::OptionalCalls;
/// const ONLY_GET: OptionalCalls = {
///     let mut calls = OptionalCalls::NONE;
///     calls.get = true;
///     calls
/// };
/// assert!(ONLY_GET.get && !ONLY_GET.flush);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OptionalCalls {
    /// [`Rma::get`](super::Rma::get).
    pub get: bool,
    /// [`Rma::flush`](super::Rma::flush).
    pub flush: bool,
    /// [`Rma::progress`](super::Rma::progress).
    pub progress: bool,
    /// [`Rma::last_error`](super::Rma::last_error).
    pub last_error: bool,
}

impl OptionalCalls {
    /// No optional call.
    pub const NONE: Self = Self {
        get: false,
        flush: false,
        progress: false,
        last_error: false,
    };

    /// These four calls, and never one that a later release adds.
    pub const ALL: Self = Self {
        get: true,
        flush: true,
        progress: true,
        last_error: true,
    };
}

/// What a network device is and can do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NetProperties {
    /// The device's name.
    pub name: String,
    /// The kinds of memory that it registers, as a mask.
    pub pointer_support: PointerType,
    /// Times [`MAX_REQUESTS`], how many requests may be in flight on a lane.
    pub max_recvs: i32,
    /// Which kind of GIN back end it is for.
    pub device_type: i32,
    /// Its folder in sysfs, from which the host works out which GPU is nearest.
    pub pci_path: Option<String>,
    /// The same for all ports of one card.
    pub guid: u64,
    /// In Mbit/s.
    pub speed: i32,
    /// Which port of the card it is.
    pub port: i32,
}

impl NetProperties {
    /// A device for the host proxy.
    pub fn new(name: &str, pointer_support: PointerType, max_recvs: i32) -> Self {
        Self {
            name: name.to_owned(),
            pointer_support,
            max_recvs,
            device_type: DEVICE_TYPE_GIN_PROXY,
            pci_path: None,
            guid: 0,
            speed: 100_000,
            port: 0,
        }
    }
}

/// What a connection guarantees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CollProperties {
    /// Whether a signal from any peer exposes every put already received.
    pub flushes_all_puts_on_any_signal: bool,
}

impl CollProperties {
    /// Sets that guarantee.
    #[must_use]
    pub const fn flushes_all_puts_on_any_signal(mut self, flushes: bool) -> Self {
        self.flushes_all_puts_on_any_signal = flushes;
        self
    }
}

/// The ranks that a context has to reach.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Peers {
    /// Every rank that is a multiple of this many ranks from our own.
    Stride(i32),
    /// Exactly these.
    List(Vec<i32>),
}

impl Peers {
    /// The peers of `rank` among `ranks`, in the ascending order that plugins search
    /// them in. `None` for a stride that doesn't divide the ranks.
    ///
    /// ```
    /// # use ginproof_seams::rma::Peers;
    /// assert_eq!(Peers::Stride(2).listed(3, 4), Some(vec![1, 3]));
    /// assert_eq!(Peers::Stride(3).listed(3, 4), None);
    /// ```
    pub fn listed(&self, rank: i32, ranks: i32) -> Option<Vec<i32>> {
        let mut peers = match *self {
            Self::List(ref peers) => peers.clone(),
            Self::Stride(stride) if stride > 0 && ranks % stride == 0 => {
                let is_peer = |peer: &i32| (peer - rank) % stride == 0;
                (0..ranks).filter(is_peer).collect()
            }
            Self::Stride(_) => return None,
        };
        peers.sort_unstable();
        Some(peers)
    }
}

/// What [`Rma::create_context`](super::Rma::create_context) is to make.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ContextConfig {
    /// How many contexts.
    pub contexts: u32,
    /// Their quality of service, or [`UNSET_TRAFFIC_CLASS`].
    pub traffic_class: i32,
    /// The ranks that they have to reach.
    pub peers: Peers,
}

impl ContextConfig {
    /// So many contexts, of this class, for these ranks.
    pub const fn new(contexts: u32, traffic_class: i32, peers: Peers) -> Self {
        Self {
            contexts,
            traffic_class,
            peers,
        }
    }
}

/// Options of a registration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MrFlags {
    /// `FORCE_SO`: writes to the region keep their order.
    pub force_strong_order: bool,
    /// `SIGNAL_NEVER_RESET`: only the plugin ever writes the region.
    pub signal_never_reset: bool,
}

impl MrFlags {
    /// No option, as by default.
    pub const NONE: Self = Self {
        force_strong_order: false,
        signal_never_reset: false,
    };

    /// Sets `FORCE_SO`.
    #[must_use]
    pub const fn force_strong_order(mut self, force_strong_order: bool) -> Self {
        self.force_strong_order = force_strong_order;
        self
    }

    /// Sets `SIGNAL_NEVER_RESET`.
    #[must_use]
    pub const fn signal_never_reset(mut self, signal_never_reset: bool) -> Self {
        self.signal_never_reset = signal_never_reset;
        self
    }
}
