//! The sizes and kinds of operation that every random run has to include.
//!
//! A fault at one size, in one kind of operation, is too rare to leave to chance.

use fastrand::Rng;

use crate::plugin::random::program::LARGE;

/// Every size up to this is tried, since limits for inline data are seldom round numbers.
const EVERY_SIZE_TO: usize = 520;

/// The most that goes between the small windows.
const MOST_SMALL: usize = (1 << 16) + 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Put,
    SignalledPut,
    Get,
    BareSignal,
    Flush,
}

#[derive(Clone, Copy)]
pub struct Card {
    pub kind: Kind,
    pub size: usize,
    pub hinted: bool,
}

impl Card {
    /// Any small operation, most often with a size at which a plugin may change its method.
    pub fn any(rng: &mut Rng) -> Self {
        let kind = match rng.u8(..20) {
            0..6 => Kind::Put,
            6..12 => Kind::SignalledPut,
            12..16 => Kind::Get,
            16..18 => Kind::BareSignal,
            _ => Kind::Flush,
        };
        let power = 1usize << rng.u32(..=16);
        let size = match rng.u8(..10) {
            0 => 0,
            1..4 => power,
            4..6 => power + 2 * usize::from(rng.bool()) - 1,
            6 => (power >> rng.u32(..4)).max(1) * rng.usize(1..8) % MOST_SMALL,
            _ => rng.usize(1..=power),
        };
        Self::new(kind, size, rng.bool())
    }

    pub fn any_large(rng: &mut Rng) -> Self {
        let power = 1 << rng.u32(17..=22);
        of_each_kind(rng.usize(power..=power + 1), false)[rng.usize(..3)]
    }

    fn new(kind: Kind, size: usize, hinted: bool) -> Self {
        let size = match kind {
            Kind::BareSignal | Kind::Flush => 0,
            // No host issues an empty get.
            Kind::Get => size.max(1),
            Kind::Put | Kind::SignalledPut => size,
        };
        Self { kind, size, hinted }
    }
}

/// Each power of two in `exponents`, and its neighbours.
fn edges(exponents: std::ops::RangeInclusive<u32>) -> impl Iterator<Item = usize> {
    exponents.flat_map(|exponent| [(1 << exponent) - 1, 1 << exponent, (1 << exponent) + 1])
}

fn of_each_kind(size: usize, hinted: bool) -> [Card; 3] {
    [Kind::Put, Kind::SignalledPut, Kind::Get].map(|kind| Card::new(kind, size, hinted))
}

/// Up to 64 KiB, shuffled.
pub fn small(rng: &mut Rng) -> Vec<Card> {
    let mut cards = Vec::new();
    let round = (1..=16).flat_map(|nth| [nth * 100, nth * 512, nth * 1000, nth * 4096]);
    // What is left of a packet after its header.
    let payloads =
        (10..=16).flat_map(|exponent| (1..=16).map(move |words| (1 << exponent) - 8 * words));
    for size in (0..=EVERY_SIZE_TO).chain(round).chain(payloads) {
        cards.extend(of_each_kind(size, rng.bool()));
    }
    for size in edges(0..=16) {
        cards.extend(
            [false, true]
                .into_iter()
                .flat_map(|hinted| of_each_kind(size, hinted)),
        );
    }
    rng.shuffle(&mut cards);
    cards
}

/// From 128 KiB to past 16 MiB, the largest last.
pub fn large(rng: &mut Rng) -> Vec<Card> {
    let between =
        (16..22).flat_map(|exponent| [3 << exponent, rng.usize(1 << exponent..2 << exponent)]);
    let mut sizes: Vec<usize> = edges(17..=24).chain(between).collect();
    sizes.push(rng.usize((1 << 24) + 2..LARGE - (1 << 20)));
    sizes.sort_unstable();
    let mut cards = Vec::from_iter(sizes.into_iter().flat_map(|size| of_each_kind(size, false)));
    cards.iter_mut().for_each(|card| card.hinted = rng.bool());
    cards
}
