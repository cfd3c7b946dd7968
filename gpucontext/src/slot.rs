//! A ring slot: 16 words that arrive in any order, each with a "written" flag.

/// Words in a slot.
pub const WORDS: usize = 16;

/// The leading words of a slot, which hold all of a descriptor's fields.
pub const FIELD_WORDS: usize = 8;

/// The first descriptor version that writes only the [`FIELD_WORDS`].
const FIRST_SHORT_VERSION: u64 = 3;

/// Whether the GPU has written `word` since the proxy last cleared it.
#[inline]
pub fn is_written(word: u64) -> bool {
    bits(word, 0, 0) == 1
}

/// Whether the GPU writes only the [`FIELD_WORDS`] of the descriptor that starts with `header`.
#[inline]
pub fn is_short(header: u64) -> bool {
    version(header) >= FIRST_SHORT_VERSION
}

/// How many words the GPU writes for the descriptor that starts with `header`.
pub fn written_words(header: u64) -> usize {
    if is_short(header) { FIELD_WORDS } else { WORDS }
}

#[inline]
pub(crate) fn version(header: u64) -> u64 {
    bits(header, 1, 4)
}

/// Bits `low` to `high` of `word`, both included. Every field is read through this,
/// because device code leaves old data in the bits that it doesn't use.
#[inline]
pub(crate) fn bits(word: u64, low: u32, high: u32) -> u64 {
    let above = 63 - high;
    (word << above) >> (above + low)
}
