//! The fields of a GPU context, whatever its layout.

/// Everything that any layout tells a kernel about one context. Addresses are the
/// GPU's, and 0 is null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GpuContext {
    /// Ranks in the communicator, and so rings in the context.
    pub ranks: i32,
    /// Slots in each ring.
    pub queue_size: u32,
    /// The rings, peer by peer.
    pub rings: u64,
    /// The next index to post at: a `u32` for each peer.
    pub produced: u64,
    /// The oldest index that is not yet done: a `u32` for each peer.
    pub consumed: u64,
    /// This context's counters, a `u64` each.
    pub counters: u64,
    /// This context's signals, a `u64` each.
    pub signals: u64,
    /// What each signal was at its last reset. From v2.
    pub signal_offsets: u64,
    /// The index of the last get: a `u32` for each peer. From v2.
    pub last_issued_get: u64,
    /// The index of the last flushed get: a `u32` for each peer. From v2.
    pub last_visible_get: u64,
    /// Whether any signal exposes every put already received. From v3.
    pub flushes_all_puts_on_any_signal: bool,
}
