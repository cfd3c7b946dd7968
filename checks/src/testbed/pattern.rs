//! Inputs that leave a wrong result nowhere to hide.

use super::number::Format;

/// What an output holds before a case. No input or sum has an element of these bytes.
pub const POISON: u8 = 0xFF;

/// Bytes to copy run from 1 to this prime, and guards lie above them.
const MAX_DATA_BYTE: u64 = 191;

/// A guard's bytes differ by buffer and by rank, or else an overrun would copy one guard
/// onto its like.
pub fn guard(rank: u32, buffer: usize) -> u8 {
    (MAX_DATA_BYTE + 1 + (3 * u64::from(rank) + buffer as u64) % 62) as u8
}

/// Bytes to copy. With one seed, any two `lane`s below 191 differ in every byte.
pub fn bytes(seed: u64, lane: u32, len: usize) -> Vec<u8> {
    let (mut random, mut bytes) = (Xorshift(seed), vec![0; len]);
    for byte in &mut bytes {
        *byte = (1 + ((random.next() >> 32) + lane as u64) % MAX_DATA_BYTE) as u8;
    }
    bytes
}

/// `count` terms of one rank, or with no rank their sums over all `ranks`.
///
/// The terms of an element are integers times one power of two, and so small that every
/// partial sum is exact. Their sum is not 0, and among several ranks it is no one's term.
pub fn terms(seed: u64, format: Format, ranks: u32, rank: Option<u32>, count: usize) -> Vec<u8> {
    // Past 8 ranks in E5M2 there is no room for all, and they take turns to add 0.
    let adding = format.exact_integers().min(ranks.into()) as usize;
    let largest = format.exact_integers() / adding as u64;
    let (mut random, mut column) = (Xorshift(seed), vec![0; adding]);
    let mut bytes = vec![0; count * format.size()];
    for index in 0..count {
        let total = loop {
            let mut total = 0;
            for term in &mut column {
                let drawn = random.next();
                let size = 1 + ((drawn >> 1) % largest) as i64;
                *term = if drawn & 1 == 0 { size } else { -size };
                total += *term;
            }
            if total != 0 && (ranks == 1 || !column.contains(&total)) {
                break total;
            }
        };
        let turn = |rank| (rank as usize + index) % ranks as usize;
        let integer = rank.map_or(total, |rank| column.get(turn(rank)).copied().unwrap_or(0));
        let scale = f64::from(1 << (random.next() % 5)) / 4.0;
        format.store(&mut bytes, index * format.size(), integer as f64 * scale);
    }
    bytes
}

/// Xorshift, which unoptimised is several times as fast as `fastrand`.
struct Xorshift(u64);

impl Xorshift {
    fn next(&mut self) -> u64 {
        // Zero would stay zero.
        let mut state = if self.0 == 0 { u64::MAX } else { self.0 };
        state ^= state << 13;
        state ^= state >> 7;
        self.0 = state ^ (state << 17);
        self.0
    }
}
