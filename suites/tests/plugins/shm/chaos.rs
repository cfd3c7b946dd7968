//! Chaos reorders and delays all that the contract allows, and nothing else.

use ginproof_fakes::Rig;
use ginproof_seams::rma::*;
use rstest::rstest;

use super::*;
use crate::rig;

/// Enough for each reordering to happen.
const ROUNDS: usize = 200;

fn pair(rig: &Rig, seed: u64) -> Pair {
    Pair::on_host_with(rig, 4 * PIECE, || Shm::default().with_chaos(seed))
}

/// In how many rounds `shows` held at some moment. Each round starts with rank 1's part
/// zeroed, issues operations on rank 0, and ends when they have all landed.
fn rounds_with(pair: &Pair, issue: impl Fn() -> Vec<Request>, shows: impl Fn() -> bool) -> usize {
    let round = |_: &usize| {
        pair.far.fill(0);
        let (mut requests, mut shown) = (issue(), false);
        for _ in 0..TURNS {
            pair.turn();
            shown |= shows();
            requests.retain(|request| !pair.ours.test(*request).unwrap());
            if requests.is_empty() {
                pair.theirs.flush(1).unwrap();
                return shown;
            }
        }
        panic!("{} requests are never done", requests.len());
    };
    (0..ROUNDS).filter(round).count()
}

/// Rounds in which a signal at 0 showed before the 8 bytes at 8, which `earlier` puts.
fn overtakings(pair: &Pair, earlier: Lane, strong: bool) -> usize {
    let issue = || {
        let put = pair.ours.shm.put(earlier, pair.hinted(8, 8)).unwrap();
        let signal = pair.inc(0, strong);
        vec![put, pair.put_signal(Transfer::default(), signal)]
    };
    rounds_with(pair, issue, || pair.word(0) == 1 && !pair.has_arrived(8, 8))
}

#[rstest]
fn only_a_strong_signal_waits_and_only_for_its_own_context(rig: Rig) {
    let pair = pair(&rig, 1);
    let same = pair.ours.to(1);
    let other = Lane { context: 1, ..same };
    assert_eq!(overtakings(&pair, same, true), 0);
    assert_ne!(overtakings(&pair, same, false), 0);
    assert_ne!(overtakings(&pair, other, true), 0);
}

#[rstest]
fn a_put_overtakes_another_though_its_signal_is_strong(rig: Rig) {
    let pair = pair(&rig, 2);
    let issue = || {
        vec![
            pair.put(pair.hinted(8, 8)),
            pair.put_signal(pair.hinted(16, 8), pair.inc(0, true)),
        ]
    };
    let has_overtaken = || pair.has_arrived(16, 8) && !pair.has_arrived(8, 8);
    assert_ne!(rounds_with(&pair, issue, has_overtaken), 0);
}

#[rstest]
fn a_strong_signal_overtakes_a_get(rig: Rig) {
    let pair = pair(&rig, 3);
    let reads_the_signal = |_| {
        pair.far.fill(0);
        let get = pair.ours.get(1, pair.hinted(0, 8));
        let signal = pair.put_signal(Transfer::default(), pair.inc(0, true));
        pair.finish(&pair.ours, signal);
        pair.finish(&pair.ours, get);
        pair.ours.flush(0).unwrap();
        pair.near.read()[0] == 1
    };
    assert!((0..ROUNDS).any(reads_the_signal));
}

#[rstest]
fn the_end_of_a_put_lands_first_but_never_its_signal(rig: Rig) {
    let pair = pair(&rig, 4);
    let issue = || vec![pair.put_signal(pair.hinted(PIECE, 3 * PIECE), pair.inc(0, false))];
    let is_backwards = || pair.has_arrived(3 * PIECE, PIECE) && !pair.has_arrived(PIECE, PIECE);
    assert_ne!(rounds_with(&pair, issue, is_backwards), 0);
    let signal_is_early = || pair.word(0) == 1 && !pair.has_arrived(PIECE, 3 * PIECE);
    assert_eq!(rounds_with(&pair, issue, signal_is_early), 0);
}

#[rstest]
fn a_put_is_done_before_it_shows_unless_it_has_a_signal(rig: Rig) {
    let pair = pair(&rig, 5);
    let is_done_unserved = |request| (0..ROUNDS).any(|_| pair.ours.test(request).unwrap());
    assert!(is_done_unserved(pair.put(pair.transfer(8, 8, 8))));
    assert!(!is_done_unserved(
        pair.put_signal(pair.transfer(8, 8, 8), pair.inc(0, false))
    ));
    assert!(!pair.has_arrived(8, 8));
}

#[rstest]
fn a_get_is_done_before_it_shows_until_a_flush(rig: Rig) {
    let pair = pair(&rig, 6);
    let needed_the_flush = |_: &usize| {
        pair.far.fill(0);
        let request = pair.get(pair.transfer(0, 0, 8));
        let is_done = |_| {
            pair.ours.progress();
            pair.theirs.test(request).unwrap()
        };
        assert!((0..TURNS).any(is_done));
        let early = !pair.has_arrived(0, 8);
        pair.theirs.flush(1).unwrap();
        assert!(pair.has_arrived(0, 8));
        early
    };
    assert_ne!((0..ROUNDS).filter(needed_the_flush).count(), 0);
}

/// For each of many puts by a rank to itself, whether it landed at once.
fn promptness(rig: &Rig, plugin: impl Fn() -> Shm, rank: usize) -> Vec<bool> {
    let pair = Pair::on_host_with(rig, 2, plugin);
    let (end, buffer) = [(&pair.ours, &pair.near), (&pair.theirs, &pair.far)][rank];
    let lands = |_| {
        buffer.write(&[1, 0]);
        end.put(rank as u32, pair.transfer(0, 1, 1));
        let landed = buffer.read() == [1, 1];
        end.flush(0).unwrap();
        landed
    };
    (0..ROUNDS).map(lands).collect()
}

#[rstest]
fn a_seed_delays_about_half_of_all_puts_and_always_the_same(rig: Rig) {
    let with = |seed, rank| promptness(&rig, || Shm::default().with_chaos(seed), rank);
    let prompt = with(7, 0).iter().filter(|landed| **landed).count();
    assert!((ROUNDS / 3..ROUNDS * 3 / 4).contains(&prompt), "{prompt}");
    assert_eq!(with(7, 0), with(7, 0));
    assert_ne!(with(7, 0), with(8, 0));
    assert_ne!(with(7, 0), with(7, 1));
}

#[rstest]
fn the_variable_is_the_seed_and_0_is_no_chaos(rig: Rig) {
    let from_params = || promptness(&rig, || Shm::from_params(&*rig.host().params), 0);
    assert_eq!(from_params(), [true; ROUNDS]);
    rig.set_param("GINPROOF_SHM_CHAOS", 0);
    assert_eq!(from_params(), [true; ROUNDS]);
    rig.set_param("GINPROOF_SHM_CHAOS", 7);
    assert_eq!(
        from_params(),
        promptness(&rig, || Shm::default().with_chaos(7), 0)
    );
}
