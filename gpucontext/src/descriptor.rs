//! What a descriptor asks for. `docs/proxy.md` has the table of its bits.

use crate::slot::{self, FIELD_WORDS, bits};

const NEWEST_VERSION: u64 = 3;
/// Older descriptors have no strength bit, and all their signals are strong.
const FIRST_VERSION_WITH_WEAK_SIGNALS: u64 = 2;
const MAX_INLINE_BYTES: u64 = 8;

const PUT: u64 = 1;
const INLINE: u64 = 2; // ginproof: skip it is only tested together with PUT, so 3 is as good
const COUNTER: u64 = 4;
const SIGNAL_INC: u64 = 8;
const SIGNAL_ADD: u64 = 16;
const VA_SIGNAL: u64 = 32;
const GET: u64 = 64;
const FLUSH: u64 = 128;

/// One request from a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    /// What to do.
    pub operation: Operation,
    /// The counter to add 1 to when it is done.
    pub counter: Option<u32>,
}

/// The network operation of a [`Descriptor`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Write to the peer.
    Put {
        /// The local bytes.
        source: PutSource,
        /// Their place on the peer.
        destination: Location,
        /// How many there are.
        size: u64,
        /// One of the context's signals on the peer, by id, to update afterwards.
        signal: Option<(u32, Signal)>,
    },
    /// Update a word in any window of the peer, and move no data.
    VaSignal {
        /// The word.
        location: Location,
        /// The update.
        signal: Signal,
    },
    /// Read from the peer.
    Get {
        /// The peer's bytes.
        source: Location,
        /// Their local place.
        destination: Location,
        /// How many there are.
        size: u64,
    },
    /// Make the data of finished gets visible.
    Flush,
}

/// A byte of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    /// The window's handle.
    pub window: u64,
    /// Bytes from its start.
    pub offset: u64,
}

/// Where a put's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PutSource {
    /// In a window.
    Window(Location),
    /// In the descriptor: the low bytes of this value.
    Inline(u64),
}

/// An update of a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal {
    /// What is done.
    pub op: SignalOp,
    /// The operand.
    pub value: u64,
    /// Whether it orders everything posted before it.
    pub strong: bool,
}

/// What is done to a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignalOp {
    /// Add 1.
    Inc,
    /// Add the value.
    Add,
}

/// Why some words are not a descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// Its fields may have moved, so none can be trusted.
    #[error("descriptor version {0} is newer than {NEWEST_VERSION}")]
    Version(u64),
    /// None of the operation bits is set.
    #[error("operation mask {0:#x} names no operation")]
    NoOperation(u64),
    /// Increment and add are both asked for.
    #[error("operation mask {0:#x} has both signal bits")]
    BothSignalOps(u64),
    /// A VA signal says neither increment nor add.
    #[error("operation mask {0:#x} has a VA signal but no signal bit")]
    NoSignalOp(u64),
    /// More bytes are to be sent inline than a descriptor holds.
    #[error("inline size {0} is above {MAX_INLINE_BYTES} bytes")]
    InlineSize(u64),
}

impl Descriptor {
    /// Decodes the leading words of a slot, of any descriptor version up to 3.
    ///
    /// ```
    /// use ginproof_gpucontext::{Descriptor, Operation};
    ///
    /// let flush = Descriptor::decode(&[0b111, 1, 1, 1, 1, 1, 1, 0x8001]).unwrap();
    /// assert_eq!(flush.operation, Operation::Flush);
    /// ```
    pub fn decode(words: &[u64; FIELD_WORDS]) -> Result<Self, DecodeError> {
        Self::decode_then(words, Ok)
    }

    /// Decodes as [`Descriptor::decode`] does, and hands the descriptor to `then`.
    ///
    /// Each kind of descriptor has its own call of `then`. Where that is inlined, its match
    /// on the operation costs nothing, and no field is read that the kind doesn't use.
    #[inline(always)]
    pub fn decode_then<T, E: From<DecodeError>>(
        words: &[u64; FIELD_WORDS],
        then: impl FnOnce(Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let fields = Fields(words);
        // As in NCCL's proxy, a VA signal outranks a get, a get a flush, and a flush a put.
        if fields.version() > NEWEST_VERSION {
            Err(DecodeError::Version(fields.version()).into())
        } else if fields.mask() & (VA_SIGNAL | GET | FLUSH | INLINE | PUT) == PUT {
            fields.put_then(PutSource::Window(fields.source()), then)
        } else if fields.has(VA_SIGNAL) {
            then(fields.with(Operation::VaSignal {
                location: fields.source(),
                signal: fields.signal()?,
            }))
        } else if fields.has(GET) {
            then(fields.with(Operation::Get {
                source: fields.source(),
                destination: fields.destination(),
                size: fields.size(),
            }))
        } else if fields.has(FLUSH) {
            then(fields.with(Operation::Flush))
        } else if !fields.has(PUT) {
            Err(DecodeError::NoOperation(fields.mask()).into())
        } else if fields.size() <= MAX_INLINE_BYTES {
            fields.put_then(PutSource::Inline(fields.inline_value()), then)
        } else {
            Err(DecodeError::InlineSize(fields.size()).into())
        }
    }
}

#[derive(Clone, Copy)]
struct Fields<'a>(&'a [u64; FIELD_WORDS]);

impl Fields<'_> {
    #[inline(always)]
    fn put_then<T, E: From<DecodeError>>(
        self,
        source: PutSource,
        then: impl FnOnce(Descriptor) -> Result<T, E>,
    ) -> Result<T, E> {
        let put = |signal| Operation::Put {
            source,
            destination: self.destination(),
            size: self.size(),
            signal,
        };
        if !self.has(SIGNAL_INC) && !self.has(SIGNAL_ADD) {
            return then(self.with(put(None)));
        }
        then(self.with(put(Some((self.signal_id(), self.signal()?)))))
    }

    #[inline(always)]
    fn with(self, operation: Operation) -> Descriptor {
        let counter = self.has(COUNTER).then(|| self.counter_id());
        Descriptor { operation, counter }
    }

    #[inline(always)]
    fn inline_value(self) -> u64 {
        joined(bits(self.0[1], 8, 55), bits(self.0[2], 8, 23), 48)
    }

    #[inline(always)]
    fn signal(self) -> Result<Signal, DecodeError> {
        let adds = self.has(SIGNAL_ADD);
        if adds == self.has(SIGNAL_INC) {
            return Err(match adds {
                true => DecodeError::BothSignalOps(self.mask()),
                false => DecodeError::NoSignalOp(self.mask()),
            });
        }
        Ok(Signal {
            op: if adds { SignalOp::Add } else { SignalOp::Inc },
            value: joined(bits(self.0[5], 48, 63), bits(self.0[6], 8, 55), 16),
            strong: self.version() < FIRST_VERSION_WITH_WEAK_SIGNALS || bits(self.0[6], 1, 1) == 1,
        })
    }

    #[inline(always)]
    fn version(self) -> u64 {
        slot::version(self.0[0])
    }

    #[inline(always)]
    fn size(self) -> u64 {
        bits(self.0[0], 7, 63)
    }

    #[inline(always)]
    fn source(self) -> Location {
        Location {
            offset: bits(self.0[1], 1, 63),
            window: bits(self.0[2], 1, 63),
        }
    }

    #[inline(always)]
    fn destination(self) -> Location {
        Location {
            offset: bits(self.0[3], 1, 63),
            window: bits(self.0[4], 1, 63),
        }
    }

    #[inline(always)]
    fn counter_id(self) -> u32 {
        bits(self.0[5], 1, 23) as u32
    }

    #[inline(always)]
    fn signal_id(self) -> u32 {
        bits(self.0[5], 24, 47) as u32
    }

    #[inline(always)]
    fn mask(self) -> u64 {
        bits(self.0[7], 8, 23)
    }

    #[inline(always)]
    fn has(self, bit: u64) -> bool {
        self.mask() & bit != 0
    }
}

/// A 64-bit value that is split over two words, with `low_bits` of its bits in the first.
#[inline(always)]
fn joined(low: u64, high: u64, low_bits: u32) -> u64 {
    debug_assert!(low >> low_bits == 0 && high.leading_zeros() >= low_bits);
    low | (high << low_bits) // ginproof: skip the parts share no bit, so `^` is as good
}
