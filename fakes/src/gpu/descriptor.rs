//! The fake GPU's own encoder. It shares nothing with the decoder under test, so a
//! mistake about the layout can't cancel out.

use ginproof_seams::rma::Mr;

const PUT: u16 = 0x01;
const INLINE: u16 = 0x02;
const COUNTER: u16 = 0x04;
const SIGNAL_INC: u16 = 0x08;
const SIGNAL_ADD: u16 = 0x10;
const VA_SIGNAL: u16 = 0x20;
const GET: u16 = 0x40;
const FLUSH: u16 = 0x80;

/// The window that a descriptor reads unless told otherwise. It has no memory.
pub const SOURCE: Mr = Mr(0x5000);
/// The window that a descriptor writes unless told otherwise. It has no memory.
pub const DESTINATION: Mr = Mr(0xD000);

/// A descriptor (GFD), of version 2 unless told otherwise. As from real device code,
/// every bit that its operation doesn't use is noise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Gfd {
    version: u8,
    mask: u16,
    size: Option<u64>,
    source: Option<(Mr, u64)>,
    inline: Option<u64>,
    destination: Option<(Mr, u64)>,
    counter: Option<u32>,
    signal: Option<u32>,
    signal_value: Option<u64>,
    strong: bool,
    noise: u64,
}

const NOTHING: Gfd = Gfd {
    version: 2,
    mask: 0,
    size: None,
    source: None,
    inline: None,
    destination: None,
    counter: None,
    signal: None,
    signal_value: None,
    strong: true,
    noise: 0,
};

/// A put of `size` bytes from [`SOURCE`] to [`DESTINATION`].
pub fn put(size: u64) -> Gfd {
    Gfd {
        mask: PUT,
        size: Some(size),
        ..NOTHING
    }
    .from(SOURCE, 0)
    .to(DESTINATION, 0)
}

/// A put of the low `size` bytes of `value` to [`DESTINATION`].
pub fn put_inline(size: u64, value: u64) -> Gfd {
    Gfd {
        mask: PUT | INLINE,
        source: None,
        inline: Some(value),
        ..put(size)
    }
}

/// A get of `size` bytes from the peer's [`SOURCE`] to [`DESTINATION`].
pub fn get(size: u64) -> Gfd {
    Gfd {
        mask: GET,
        ..put(size)
    }
}

/// A flush.
pub fn flush() -> Gfd {
    Gfd {
        mask: FLUSH,
        ..NOTHING
    }
}

/// Adds 1 to the word at `offset` in the peer's `window`.
pub fn va_signal_inc(window: Mr, offset: u64) -> Gfd {
    Gfd {
        mask: VA_SIGNAL | SIGNAL_INC,
        signal_value: Some(1),
        ..NOTHING
    }
    .from(window, offset)
}

/// Adds `value` to the word at `offset` in the peer's `window`.
pub fn va_signal_add(window: Mr, offset: u64, value: u64) -> Gfd {
    Gfd {
        mask: VA_SIGNAL | SIGNAL_ADD,
        signal_value: Some(value),
        ..NOTHING
    }
    .from(window, offset)
}

impl Gfd {
    /// Reads from `offset` in `window`.
    pub fn from(self, window: Mr, offset: u64) -> Self {
        Self {
            source: Some((window, offset)),
            ..self
        }
    }

    /// Writes to `offset` in `window`.
    pub fn to(self, window: Mr, offset: u64) -> Self {
        Self {
            destination: Some((window, offset)),
            ..self
        }
    }

    /// Adds 1 to counter `id` when it is done.
    pub fn counter(self, id: u32) -> Self {
        Self {
            mask: self.mask | COUNTER,
            counter: Some(id),
            ..self
        }
    }

    /// Adds 1 to the peer's signal `id`.
    pub fn signal_inc(self, id: u32) -> Self {
        Self {
            mask: self.mask | SIGNAL_INC,
            signal: Some(id),
            signal_value: Some(1),
            ..self
        }
    }

    /// Adds `value` to the peer's signal `id`.
    pub fn signal_add(self, id: u32, value: u64) -> Self {
        Self {
            mask: self.mask | SIGNAL_ADD,
            signal: Some(id),
            signal_value: Some(value),
            ..self
        }
    }

    /// Clears the bit that makes its signal strong.
    pub fn weak(self) -> Self {
        Self {
            strong: false,
            ..self
        }
    }

    /// Sets the descriptor version. From 3 on, only 8 words are written.
    pub fn version(self, version: u8) -> Self {
        Self { version, ..self }
    }

    /// Replaces the operation mask, for descriptors that no kernel would write.
    pub fn mask(self, mask: u16) -> Self {
        Self { mask, ..self }
    }

    /// Sets the seed of the noise in its unused bits.
    pub fn noise(self, seed: u64) -> Self {
        Self {
            noise: seed,
            ..self
        }
    }

    /// The words that a GPU writes for it: 16, or 8 from version 3 on.
    ///
    /// # Panics
    ///
    /// If a value doesn't fit its field.
    pub fn words(&self) -> Vec<u64> {
        let count = if self.version >= 3 { 8 } else { 16 };
        let mut words: Vec<u64> = (0..count)
            .map(|index| noise(self.noise, index) | 1)
            .collect();
        let mut set = |word: usize, shift: u32, width: u32, value: Option<u64>| {
            if let Some(value) = value {
                assert!(
                    value >> width == 0,
                    "{value:#x} does not fit in {width} bits"
                );
                words[word] = words[word] & !(((1 << width) - 1) << shift) | value << shift;
            }
        };
        set(0, 1, 4, Some(self.version.into()));
        set(0, 7, 57, self.size);
        set(1, 1, 63, self.source.map(|(_, offset)| offset));
        set(2, 1, 63, self.source.map(|(window, _)| window.0));
        set(1, 8, 48, self.inline.map(|value| value & 0xFFFF_FFFF_FFFF));
        set(2, 8, 16, self.inline.map(|value| value >> 48));
        set(3, 1, 63, self.destination.map(|(_, offset)| offset));
        set(4, 1, 63, self.destination.map(|(window, _)| window.0));
        set(5, 1, 23, self.counter.map(u64::from));
        set(5, 24, 24, self.signal.map(u64::from));
        set(5, 48, 16, self.signal_value.map(|value| value & 0xFFFF));
        set(6, 1, 1, self.signal_value.map(|_| self.strong.into()));
        set(
            6,
            8,
            16,
            self.signal_value.map(|value| value >> 16 & 0xFFFF),
        );
        set(6, 24, 32, self.signal_value.map(|value| value >> 32));
        set(7, 8, 16, Some(self.mask.into()));
        words
    }
}

/// SplitMix64's output function.
fn noise(seed: u64, index: u64) -> u64 {
    let z = seed
        .wrapping_mul(16)
        .wrapping_add(index + 1)
        .wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let z = (z ^ z >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ z >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ z >> 31
}
