//! The source of every liberty that the plugin takes.

use fastrand::Rng;

/// Seeded choices. The default is calm: it never strikes, and picks the first.
#[derive(Debug, Default)]
pub struct Chaos(Option<Rng>);

impl Chaos {
    /// Calm without a seed. Each `stream` of a seed makes choices of its own.
    pub fn seeded(seed: Option<u64>, stream: u32) -> Self {
        Self(seed.map(|seed| Rng::with_seed(seed.rotate_left(32).wrapping_add(stream.into()))))
    }

    /// Whether to take a liberty now.
    pub fn strikes(&mut self) -> bool {
        self.0.as_mut().is_some_and(|rng| rng.u8(..4) == 0)
    }

    /// One of `count` things, of which there must be some.
    pub fn pick(&mut self, count: usize) -> usize {
        self.0.as_mut().map_or(0, |rng| rng.usize(..count))
    }
}
