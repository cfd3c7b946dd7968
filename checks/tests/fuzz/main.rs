//! The fuzz targets, on their seeds and on seeded damage to those.
#![cfg(target_arch = "x86_64")]

mod targets;

use fastrand::Rng;
use rstest::rstest;

fn damaged(rng: &mut Rng, mut bytes: Vec<u8>) -> Vec<u8> {
    for _ in 0..rng.u32(1..=4) {
        // Headers and indices lie at the two ends of a file.
        let reach = rng.usize(1..=bytes.len()).min(1 << rng.u32(4..16));
        let at = if rng.bool() {
            reach - 1
        } else {
            bytes.len() - reach
        };
        let at = rng.usize(at.saturating_sub(2000)..=at);
        match rng.u32(..16) {
            0 => bytes.truncate(at + 1),
            1 => bytes.insert(at, rng.u8(..)),
            2 | 3 => bytes[at] = [0, 0xFF, b'9'][rng.usize(..3)],
            _ => bytes[at] ^= 1 << rng.u32(..8),
        }
    }
    bytes
}

#[rstest]
fn any_bytes_are_handled_or_refused(#[values("descriptor", "trace", "library")] name: &str) {
    let (target, mut rng) = (targets::named(name), Rng::with_seed(1));
    let seeds = (target.seeds)();
    assert!(seeds.iter().all(|seed| (target.run)(seed)));
    let inputs = seeds
        .iter()
        .cycle()
        .take(300)
        .map(|seed| damaged(&mut rng, seed.clone()));
    let accepted = inputs.filter(|input| (target.run)(input)).count();
    assert!(
        (1..300).contains(&accepted),
        "{accepted} of 300 were accepted"
    );
}
