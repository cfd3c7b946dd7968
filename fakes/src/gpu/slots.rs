//! The slots of a ring, which were half as long before NCCL 2.30.

/// How a proxy's device code lays out a descriptor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slots {
    /// 16 words, with a version. From NCCL 2.30.
    #[default]
    Versioned,
    /// 8 words, with the operation where the version now is. NCCL 2.29.7.
    Unversioned,
    /// The same, with ids of 16 bits. NCCL 2.28.7 to 2.29.3.
    NarrowIds,
}

impl Slots {
    /// The 64-bit words in a slot.
    pub const fn words(self) -> usize {
        match self {
            Self::Versioned => 16,
            Self::Unversioned | Self::NarrowIds => 8,
        }
    }

    /// The same descriptor as `words`, which are versioned, in this layout. Noise stays noise.
    ///
    /// # Panics
    ///
    /// If this layout can't express it.
    pub fn encode(self, mut words: Vec<u64>) -> Vec<u64> {
        if self == Self::Versioned {
            return words;
        }
        let mask = words[7] >> 8 & 0xFFFF;
        let operations = if self == Self::NarrowIds { 0x1F } else { 0x3F };
        assert!(mask <= operations, "no operation is {mask:#x} in {self:?}");
        words.truncate(8);
        words[0] = words[0] & !0x7E | mask << 1;
        if self == Self::NarrowIds {
            let (counter, signal) = (words[5] >> 1 & 0x7F_FFFF, words[5] >> 24 & 0xFF_FFFF);
            let fits = |id: u64, used_by: u64| mask & used_by == 0 || id <= 0xFFFF;
            assert!(
                fits(counter, 0x04) && fits(signal, 0x18),
                "an id does not fit in 16 bits"
            );
            // The first and the last byte are reserved, but for the flag.
            let kept = words[5] & 0xFF00_0000_0000_00FF;
            words[5] =
                kept | (counter & 0xFFFF) << 8 | (signal & 0xFFFF) << 24 | words[5] >> 48 << 40;
        }
        words
    }
}
