//! The random choices by which chaos mode reorders and delays operations.

use fastrand::Rng;

/// Seeded choices. The default never perturbs anything, and always picks the first.
#[derive(Debug, Default)]
pub struct Chaos(Option<Rng>);

impl Chaos {
    /// The default, if there is no seed. Each `stream` of a seed makes choices of its own.
    pub fn seeded(seed: Option<u64>, stream: u32) -> Self {
        Self(seed.map(|seed| Rng::with_seed(seed.rotate_left(32).wrapping_add(stream.into()))))
    }

    /// Whether to delay or reorder the next step.
    pub fn perturbs(&mut self) -> bool {
        self.0.as_mut().is_some_and(|rng| rng.u8(..4) == 0)
    }

    /// One of `count` things, of which there must be some.
    pub fn pick(&mut self, count: usize) -> usize {
        self.0.as_mut().map_or(0, |rng| rng.usize(..count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A seed in a bug report has to give the same run in another build.
    #[test]
    fn a_seed_always_perturbs_the_same_steps() {
        let mut chaos = Chaos::seeded(Some(7), 1);
        let perturbed: Vec<_> = (0..40).filter(|_| chaos.perturbs()).collect();
        assert_eq!(perturbed, [4, 6, 16, 19, 20, 24, 34, 39]);
    }
}
