//! What every random run has to hold, whatever its seed.

use std::collections::{BTreeMap, BTreeSet};

use rstest::rstest;

use super::generate::generate;
use super::program::{AREAS, Action, FIRST_CONTEXTS, Program};
use crate::plugin::options::StepList;
use crate::plugin::plan::{Op, OpKind};

fn ops(program: &Program) -> Vec<Op> {
    let op = |action| match action {
        Action::Issue(op) => Some(op),
        _ => None,
    };
    Vec::from_iter(program.steps.iter().filter_map(|step| op(step.action)))
}

/// Panics unless a correct host could take these steps.
fn assert_is_legal(program: &Program) {
    let (mut windows, mut sets) = (BTreeMap::new(), BTreeMap::from([(0, FIRST_CONTEXTS)]));
    for round in program.steps.chunk_by(|a, b| a.round == b.round) {
        let (mut ranges, mut words) = (BTreeSet::new(), BTreeSet::new());
        let (mut used_windows, mut used_sets) = (BTreeSet::new(), BTreeSet::new());
        let mut hinted_lanes = BTreeMap::new();
        for step in round {
            let op = match step.action {
                Action::Issue(op) => op,
                Action::Register(id, window) => {
                    assert!(window.size > 0 && window.start + window.size <= AREAS[window.area]);
                    assert!(windows.insert(id, window).is_none());
                    continue;
                }
                Action::Deregister(id) => {
                    assert!(windows.remove(&id).is_some() && !used_windows.contains(&id));
                    continue;
                }
                Action::Create(id, contexts) => {
                    assert!(sets.insert(id, contexts).is_none());
                    continue;
                }
                Action::Destroy(id) => {
                    assert!(sets.remove(&id).is_some() && !used_sets.contains(&id));
                    continue;
                }
                Action::Fill => continue,
            };
            assert!(op.context < sets[&op.set] && (op.kind != OpKind::Get || op.size > 0));
            used_sets.insert(op.set);
            assert!(
                hinted_lanes
                    .remove(&op.from)
                    .is_none_or(|it| it == op.lane())
            );
            hinted_lanes.extend(op.hinted.then_some((op.from, op.lane())));
            let ends = [(op.ends().0, op.source), (op.ends().1, op.destination)];
            for (rank, spot) in ends.into_iter().filter(|_| op.has_ranges()) {
                let window = windows[&spot.window];
                let range = (rank, window.area, window.start + spot.offset, op.size);
                assert!(spot.offset + op.size <= window.size, "{step}");
                assert!(op.size == 0 || ranges.insert(range), "{step}");
                used_windows.insert(spot.window);
            }
            if let Some(spot) = op.signal.map(|signal| signal.word) {
                let window = windows[&spot.window];
                assert!(window.has_signals && spot.offset + 8 <= window.size);
                assert_eq!((window.start % 8, spot.offset % 8), (0, 0));
                words.insert((op.to, window.area, window.start + spot.offset, 8));
                used_windows.insert(spot.window);
            }
        }
        assert!(hinted_lanes.is_empty() && ranges.is_disjoint(&words));
        let sorted = Vec::from_iter(ranges.union(&words));
        for [(rank, area, start, size), next] in sorted.array_windows() {
            assert!((*rank, *area, start + size) <= (next.0, next.1, next.2));
        }
    }
}

#[rstest]
fn a_run_and_any_part_of_it_are_legal(#[values(1, 4, 9)] ranks: u32) {
    for seed in [0, 1, u64::MAX] {
        let (program, mut rng) = (generate(seed, ranks), fastrand::Rng::with_seed(seed));
        assert_is_legal(&program);
        let mut numbers = program.numbers(|_| true);
        rng.shuffle(&mut numbers);
        for count in [1, 50, 2000] {
            assert_is_legal(&program.only(&numbers[..count]));
        }
    }
}

#[rstest]
fn every_kind_of_operation_gets_every_power_of_two_and_its_neighbours(#[values(0, 7)] seed: u64) {
    let ops = ops(&generate(seed, 4));
    let ops = Vec::from_iter(ops.into_iter().filter(|op| op.from != op.to));
    let found = ops
        .iter()
        .map(|op| (op.kind == OpKind::Get, op.signal.is_some(), op.size));
    let found = BTreeSet::from_iter(found);
    let edges = (1..=24).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
    for size in edges.chain(1..=520) {
        for (is_get, signals) in [(false, false), (false, true), (true, false)] {
            assert!(found.contains(&(is_get, signals, size)), "{size}");
        }
    }
    assert!(found.contains(&(false, false, 0)) && found.contains(&(false, true, 0)));
}

#[rstest]
fn a_run_reaches_every_pair_and_renews_hundreds_of_windows(#[values(0, 7)] seed: u64) {
    let program = generate(seed, 4);
    let ops = ops(&program);
    let pairs = BTreeSet::from_iter(ops.iter().map(|op| (op.from, op.to, op.hinted)));
    assert_eq!(pairs.len(), 4 * 4 * 2);
    assert!(BTreeSet::from_iter(ops.iter().map(|op| op.set)).len() > 4);

    let (mut sizes, mut resized, mut live, mut most) = (BTreeMap::new(), 0, 0, 0);
    for step in &program.steps {
        if let Action::Register(_, window) = step.action {
            let old = sizes.insert((window.area, window.start), window.size);
            resized += usize::from(old.is_some_and(|old| old != window.size));
            live += 1;
        }
        live -= usize::from(matches!(step.action, Action::Deregister(_)));
        most = most.max(live);
    }
    let used = BTreeSet::from_iter(ops.iter().map(|op| op.destination.window));
    assert!(
        most > 256 && resized > 50 && used.len() > 256,
        "{most} {resized} {}",
        used.len()
    );
}

#[test]
fn a_part_has_the_steps_that_make_what_it_uses() {
    let program = generate(0, 4);
    let is_put = |op: Op| op.kind == OpKind::Put && op.signal.is_none() && op.set > 0;
    let is_apart = |op: Op| op.source.window != op.destination.window;
    let puts =
        program.numbers(|it| matches!(it.action, Action::Issue(op) if is_put(op) && is_apart(op)));
    let part = program.only(&puts[..1]);
    // Its set, its two windows, and itself.
    assert_eq!(part.steps.len(), 4);
    assert_eq!(part.only(&part.numbers(|_| true)).steps.len(), 4);
}

#[test]
fn a_list_of_steps_is_read_as_it_is_written() {
    let list = StepList::of(vec![3, 17, 40, 41, 42]);
    assert_eq!(list.to_string(), "3,17,40-42");
    assert_eq!("3, 17,40 - 42".parse(), Ok(list.clone()));
    assert_eq!(list.numbers(43).unwrap(), [3, 17, 40, 41, 42]);
    assert!(list.numbers(42).is_err());
    for bad in ["", "3,", "5-4", "-1", "a"] {
        assert!(bad.parse::<StepList>().is_err(), "{bad}");
    }
}
