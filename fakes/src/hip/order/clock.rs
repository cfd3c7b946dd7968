//! Vector clocks over queues.

use std::collections::BTreeMap;

/// Work that runs in order: a stream's, or that of one branch of a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Queue {
    pub device: i32,
    /// 0 for the device's null stream.
    pub id: u64,
    /// Whether it and the null stream wait for each other.
    pub is_blocking: bool,
}

impl Queue {
    pub fn null(device: i32) -> Self {
        Self {
            device,
            id: 0,
            is_blocking: true,
        }
    }

    /// Whether its new work waits for what `other` holds, though nobody asked for that.
    pub fn implicitly_follows(self, other: Self) -> bool {
        let are_blocking = self.is_blocking && other.is_blocking;
        are_blocking && self.device == other.device && (self.id == 0) != (other.id == 0)
    }
}

/// For each queue, the number of its last operation that is included. With each operation, a
/// clock includes all that it follows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clock(BTreeMap<Queue, u64>);

impl Clock {
    pub fn of(&self, queue: Queue) -> u64 {
        self.0.get(&queue).copied().unwrap_or(0)
    }

    pub fn raise(&mut self, queue: Queue, number: u64) {
        let entry = self.0.entry(queue).or_default();
        *entry = number.max(*entry);
    }

    pub fn join(&mut self, other: &Self) {
        other
            .entries()
            .for_each(|(queue, number)| self.raise(queue, number));
    }

    pub fn entries(&self) -> impl Iterator<Item = (Queue, u64)> {
        self.0.iter().map(|(&queue, &number)| (queue, number))
    }
}
