//! The windows and sets that come and go.

use super::{Generator, LASTING};
use crate::plugin::random::program::{AREAS, Action, Placement, SMALL};

/// Some plugins have room for only a few dozen.
const MOST_SIGNAL_WINDOWS: usize = 8;

const MOST_SETS: usize = 4;

impl Generator {
    pub(super) fn change_a_few(&mut self) {
        for _ in 0..self.rng.usize(1..6) {
            let Some(mut window) = self.deregister_any() else {
                continue;
            };
            // At the same address, as an allocator would have it, and most often with a new size.
            if self.rng.u8(..4) > 0 {
                window.size = self.any_size(window.start, window.has_signals);
            }
            self.register(window);
        }
        if self.rng.u8(..4) == 0 {
            let (set, _) = self.any_set();
            if set != 0 && !self.round.sets.contains(&set) {
                self.destroy(set);
            }
            if self.sets.len() < MOST_SETS {
                let contexts = self.rng.u32(1..=5);
                self.create(contexts);
            }
        }
    }

    pub(super) fn create(&mut self, contexts: u32) -> usize {
        self.made.1 += 1;
        self.sets.insert(self.made.1, contexts);
        self.push(Action::Create(self.made.1, contexts));
        self.made.1
    }

    pub(super) fn destroy(&mut self, set: usize) {
        if self.sets.remove(&set).is_some() {
            self.push(Action::Destroy(set));
        }
    }

    pub(super) fn any_set(&mut self) -> (usize, u32) {
        let chosen = self.rng.choice(&self.sets).expect("set 0 stays");
        (*chosen.0, *chosen.1)
    }

    /// Any but the first `skipped`.
    pub(super) fn any_window(&mut self, skipped: usize) -> Option<usize> {
        self.rng.choice(self.windows.keys().skip(skipped)).copied()
    }

    fn any_size(&mut self, start: usize, has_signals: bool) -> usize {
        let power = 1 << self.rng.u32(3..=17);
        let least = if has_signals { 8 } else { 1 };
        let size = if self.rng.u8(..4) == 0 {
            power
        } else {
            self.rng.usize(least..=power)
        };
        size.min(SMALL - start)
    }

    pub(super) fn register_any(&mut self) {
        let with_signals = self.windows.values().filter(|it| it.has_signals).count();
        let has_signals = with_signals < MOST_SIGNAL_WINDOWS && self.rng.u8(..8) == 0;
        let unit = [1, 1, 8, 4096][self.rng.usize(..4)].max(8 * usize::from(has_signals));
        let start = self.rng.usize(..SMALL - 4096) / unit * unit;
        let area = self
            .rng
            .usize(..AREAS.iter().filter(|size| **size == SMALL).count());
        let size = self.any_size(start, has_signals);
        self.register(Placement {
            area,
            start,
            size,
            has_signals,
        });
    }

    /// Registers nearly all of an area. A large one comes just after a part of it at the same address.
    pub(super) fn register_whole(&mut self, area: usize, has_signals: bool) -> usize {
        let start = self.rng.usize(1..500) * if has_signals { 8 } else { 1 };
        let size = AREAS[area] - start - self.rng.usize(..500);
        let whole = Placement {
            area,
            start,
            size,
            has_signals,
        };
        if size > SMALL {
            self.register(Placement {
                size: size / 3,
                ..whole
            });
            self.deregister(self.made.0 - 1);
        }
        self.register(whole);
        self.made.0 - 1
    }

    fn register(&mut self, window: Placement) {
        let id = self.made.0;
        self.made.0 += 1;
        self.windows.insert(id, window);
        self.unused.push(id);
        self.push(Action::Register(id, window));
    }

    pub(super) fn deregister_any(&mut self) -> Option<Placement> {
        let id = self
            .any_window(LASTING)
            .filter(|id| !self.round.windows.contains(id) && !self.large.contains(id))?;
        self.deregister(id)
    }

    fn deregister(&mut self, id: usize) -> Option<Placement> {
        self.unused.retain(|other| *other != id);
        self.push(Action::Deregister(id));
        self.windows.remove(&id)
    }
}
