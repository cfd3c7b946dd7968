//! The fake GPU at work on a program.

use std::collections::VecDeque;
use std::sync::Arc;

use ginproof_fakes::gpu::{self, Gpu};
use ginproof_fakes::memory::{Memory, View};
use ginproof_memory::windows::Info;

use super::program::KernelOp;
use crate::testbed::call::Position;

pub struct Kernel {
    rank: u32,
    gpu: Gpu,
    memory: Arc<Memory>,
    pub windows: Vec<Info>,
    ops: VecDeque<KernelOp>,
    /// How many messages have been awaited from each rank. Its signal has the same number,
    /// and is never reset.
    awaited: Vec<u64>,
    in_flight: u32,
}

impl Kernel {
    pub fn new(rank: u32, gpu: Gpu, memory: Arc<Memory>) -> Self {
        Self {
            awaited: vec![0; gpu.published().ranks as usize],
            rank,
            gpu,
            memory,
            windows: Vec::new(),
            ops: VecDeque::new(),
            in_flight: 0,
        }
    }

    pub fn launch(&mut self, program: Vec<KernelOp>) {
        self.ops = program.into();
    }

    pub fn is_done(&self) -> bool {
        self.ops.is_empty() && self.in_flight == 0
    }

    /// Runs until it would have to wait, or for one sum. Says whether anything has moved.
    pub fn advance(&mut self) -> bool {
        let before = (self.ops.len(), self.in_flight);
        while let Some(op) = self.ops.pop_front() {
            if !self.attempt(&op) {
                self.ops.push_front(op);
                break;
            }
            if matches!(op, KernelOp::Sum { .. }) {
                break;
            }
        }
        let gpu = &self.gpu;
        let unconsumed = |peer| gpu.produced(peer).wrapping_sub(gpu.consumed(peer));
        self.in_flight = (0..self.awaited.len() as u32).map(unconsumed).sum();
        before != (self.ops.len(), self.in_flight)
    }

    pub fn view(&self, at: Position, bytes: usize) -> View {
        let start = self.windows[at.buffer].range.start.offset(at.offset);
        let view = self.memory.device_view(start, bytes);
        view.expect("a GPU can reach the bytes of a window")
    }

    fn attempt(&mut self, op: &KernelOp) -> bool {
        match *op {
            KernelOp::Put {
                peer,
                from,
                to,
                bytes,
                signals,
            } => {
                let named = |place: Position| {
                    let window = &self.windows[place.buffer];
                    (window.gin[0][0], (window.offset + place.offset) as u64)
                };
                let (from, to) = (named(from), named(to));
                let put = gpu::put(bytes as u64).from(from.0, from.1).to(to.0, to.1);
                let signalling = signals.then(|| put.signal_inc(self.rank));
                self.gpu.try_post(peer, signalling.unwrap_or(put))
            }
            KernelOp::Await(rank) => {
                let has_come = self.gpu.signal(rank) > self.awaited[rank as usize];
                self.awaited[rank as usize] += u64::from(has_come);
                has_come
            }
            KernelOp::Sum {
                format,
                ref terms,
                to,
                bytes,
            } => {
                let terms = Vec::from_iter(terms.iter().map(|&at| self.view(at, bytes).read()));
                self.view(to, bytes).write(&format.sum(&terms));
                true
            }
        }
    }
}
