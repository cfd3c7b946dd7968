//! Happens-before by brute force: a node for each call, explicit edges, and a search.

use std::collections::{BTreeMap, BTreeSet};

/// A stream. `id` 0 is the device's null stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Queue {
    pub device: i32,
    pub id: usize,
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
}

/// One byte of physical memory, and the buffer through which it is reached.
#[derive(Clone, Copy, Debug)]
pub struct Byte {
    pub buffer: usize,
    pub memory: usize,
    pub offset: usize,
}

#[derive(Clone, Debug, Default)]
pub enum Effect {
    #[default]
    Nothing,
    Fill(Vec<Byte>, u8),
    /// To the first bytes, from the second.
    Copy(Vec<Byte>, Vec<Byte>),
    /// Takes away a buffer's addresses.
    Release(usize),
}

impl Effect {
    /// Each byte, and whether it is written.
    fn uses(&self) -> Vec<(Byte, bool)> {
        let (written, read): (&[Byte], &[Byte]) = match self {
            Self::Fill(to, _) => (to, &[]),
            Self::Copy(to, from) => (to, from),
            _ => (&[], &[]),
        };
        let written = written.iter().map(|&byte| (byte, true));
        Vec::from_iter(written.chain(read.iter().map(|&byte| (byte, false))))
    }

    fn conflicts_with(&self, earlier: &Self) -> bool {
        let own = self.uses();
        earlier.uses().iter().any(|(old, wrote)| match self {
            Self::Release(buffer) => old.buffer == *buffer,
            _ => own.iter().any(|(new, writes)| {
                (new.memory, new.offset) == (old.memory, old.offset) && (*wrote || *writes)
            }),
        })
    }
}

#[derive(Clone)]
struct Node {
    after: Vec<usize>,
    call: usize,
    effect: Effect,
}

#[derive(Clone, Default)]
pub struct Model {
    nodes: Vec<Node>,
    last: BTreeMap<Queue, usize>,
    /// What the host has waited for.
    awaited: Vec<usize>,
    /// The value of each byte if all work ran in the order of the calls, and the node that wrote it.
    pub bytes: BTreeMap<(usize, usize), (u8, usize)>,
    /// The earlier and the later call of each race.
    pub races: BTreeSet<(usize, usize)>,
}

impl Model {
    /// A node that follows `after` and all that the host has waited for.
    pub fn add(&mut self, after: &[usize], call: usize, effect: Effect) -> usize {
        let (node, after) = (self.nodes.len(), [after, &self.awaited].concat());
        let ordered = self.closure(&after);
        for (index, earlier) in self.nodes.iter().enumerate() {
            if !ordered[index] && effect.conflicts_with(&earlier.effect) {
                self.races.insert((earlier.call, call));
            }
        }
        let written = match &effect {
            Effect::Fill(to, value) => Vec::from_iter(to.iter().map(|it| (it, *value))),
            Effect::Copy(to, from) => to
                .iter()
                .zip(from.iter().map(|it| self.value(it)))
                .collect(),
            _ => Vec::new(),
        };
        for (byte, value) in written {
            self.bytes.insert((byte.memory, byte.offset), (value, node));
        }
        self.nodes.push(Node {
            after,
            call,
            effect,
        });
        node
    }

    /// As [`Model::add`], as the next node of `queue`.
    pub fn enqueue(&mut self, queue: Queue, after: &[usize], call: usize, effect: Effect) -> usize {
        let before = self.ends(|other| other == queue || meet(queue, other));
        let node = self.add(&[after, &before].concat(), call, effect);
        self.last.insert(queue, node);
        node
    }

    /// A node of `queue` that touches nothing.
    pub fn mark(&mut self, queue: Queue, after: &[usize]) -> usize {
        self.enqueue(queue, after, 0, Effect::Nothing)
    }

    /// What the host waits for with `queue`.
    pub fn work_of(&self, queue: Queue) -> Vec<usize> {
        self.ends(|other| other == queue || (queue.id == 0 && meet(queue, other)))
    }

    /// The last node of each queue that is `wanted`.
    pub fn ends(&self, wanted: impl Fn(Queue) -> bool) -> Vec<usize> {
        let ends = self.last.iter().filter(|(queue, _)| wanted(**queue));
        ends.map(|(_, &node)| node).collect()
    }

    pub fn wait(&mut self, nodes: &[usize]) {
        self.awaited.extend(nodes);
    }

    /// For each node, whether the host knows it to be done.
    pub fn seen(&self) -> Vec<bool> {
        self.closure(&self.awaited)
    }

    fn value(&self, byte: &Byte) -> u8 {
        let written = self.bytes.get(&(byte.memory, byte.offset));
        written.map_or(ginproof_fakes::memory::FRESH, |&(value, _)| value)
    }

    fn closure(&self, nodes: &[usize]) -> Vec<bool> {
        let (mut found, mut open) = (vec![false; self.nodes.len()], nodes.to_vec());
        while let Some(node) = open.pop() {
            if !std::mem::replace(&mut found[node], true) {
                open.extend(&self.nodes[node].after);
            }
        }
        found
    }
}

/// Whether one is a null stream, and the other a blocking stream of the same device.
fn meet(one: Queue, other: Queue) -> bool {
    let has_null = one.id == 0 || other.id == 0;
    has_null && one.device == other.device && one.is_blocking && other.is_blocking
}
