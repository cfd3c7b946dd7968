//! Spreads work over the workers of a suite.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;

use super::suite::Suite;
use crate::Error;

/// Calls `work` with a worker's number and each of `items`, on the threads of `suite`, and `done` with
/// each result on this one. Neighbours in `items` tend to run one after another.
pub(super) fn in_parallel<T: Send>(
    suite: &Suite,
    items: &[usize],
    work: impl Fn(usize, usize) -> Result<T, Error> + Sync,
    mut done: impl FnMut(usize, T),
) -> Result<(), Error> {
    let (jobs, _turn) = (suite.jobs, suite.turns.together());
    let stride = items.len().div_ceil(jobs);
    let order = (0..stride).flat_map(|first| items.iter().skip(first).step_by(stride));
    let order: Vec<_> = order.copied().collect();
    let turn = AtomicUsize::new(0);
    let (sender, results) = mpsc::channel();
    thread::scope(|scope| {
        for worker in 0..jobs.min(items.len()) {
            let (sender, turn, order, work) = (sender.clone(), &turn, &order, &work);
            scope.spawn(move || {
                while let Some(&item) = order.get(turn.fetch_add(1, Ordering::Relaxed))
                    && sender.send((item, work(worker, item))).is_ok()
                {}
            });
        }
        drop(sender);
        let mut results = results.into_iter();
        results.try_for_each(|(item, result)| result.map(|value| done(item, value)))
    })
}
