//! The reference collectives, as what one rank's kernel does. They are plain on purpose:
//! every rank sends straight to every other.

use crate::testbed::call::{CollectiveCall, Position};
use crate::testbed::matrix::Collective;
use crate::testbed::number::Format;

/// The most bytes of one put or one sum. A long message is thus many puts in flight, which
/// only its strong signal orders.
const PIECE: usize = 1 << 18;

pub enum KernelOp {
    /// With `signals`, it then adds 1 to the peer's count of our messages.
    Put {
        peer: u32,
        from: Position,
        to: Position,
        bytes: usize,
        signals: bool,
    },
    /// Waits for one more message from this rank.
    Await(u32),
    Sum {
        format: Format,
        terms: Vec<Position>,
        to: Position,
        bytes: usize,
    },
}

pub fn for_rank(call: &CollectiveCall, me: u32) -> Vec<KernelOp> {
    let ops = Vec::new();
    let mut program = Program { call, me, ops };
    program.write();
    program.ops
}

struct Program<'a> {
    call: &'a CollectiveCall,
    me: u32,
    ops: Vec<KernelOp>,
}

impl Program<'_> {
    fn write(&mut self) {
        let (call, me) = (self.call, self.me);
        let (everyone, root) = (0..call.ranks, call.root()..call.root() + 1);
        let if_root = if me == call.root() {
            everyone.clone()
        } else {
            0..0
        };
        let (targets, sources) = match call.case.collective {
            Collective::Broadcast | Collective::Scatter => (if_root, root),
            Collective::Gather | Collective::Reduce => (root, if_root),
            _ => (everyone.clone(), everyone),
        };
        for peer in targets {
            let (offset, bytes) = self.part_for(peer);
            let to = match call.output_blocks() {
                _ if call.case.collective.sums() => call.scratch(me),
                1 => call.output(peer),
                _ => call.output(peer).plus(call.blocks(me)),
            };
            self.send(peer, call.input(me).plus(offset), to, bytes);
        }
        self.ops.extend(sources.clone().map(KernelOp::Await));
        match call.case.collective {
            Collective::AllReduce => self.sum_and_share(),
            summing if summing.sums() && !sources.is_empty() => {
                self.sum(call.output(me), call.blocks(1));
            }
            _ => {}
        }
    }

    /// The offset and the size of what `peer` gets of an input.
    fn part_for(&self, peer: u32) -> (usize, usize) {
        let call = self.call;
        if call.case.collective == Collective::AllReduce {
            let edge = |rank: u32| {
                call.case.count * rank as usize / call.ranks as usize * call.case.dtype.size()
            };
            return (edge(peer), edge(peer + 1) - edge(peer));
        }
        (call.blocks(peer % call.input_blocks()), call.blocks(1))
    }

    /// In place this is safe: a peer overwrites only the slice that it has had from us.
    fn sum_and_share(&mut self) {
        let (offset, bytes) = self.part_for(self.me);
        let slice = self.call.output(self.me).plus(offset);
        self.sum(slice, bytes);
        (0..self.call.ranks).for_each(|peer| self.send(peer, slice, slice, bytes));
        self.ops.extend((0..self.call.ranks).map(KernelOp::Await));
    }

    fn send(&mut self, peer: u32, from: Position, to: Position, bytes: usize) {
        let bytes = if (peer, from) == (self.me, to) {
            0
        } else {
            bytes
        };
        // An empty message is still a signal.
        self.ops
            .extend((0..bytes.max(1)).step_by(PIECE).map(|at| KernelOp::Put {
                peer,
                from: from.plus(at),
                to: to.plus(at),
                bytes: PIECE.min(bytes - at),
                signals: at + PIECE >= bytes,
            }));
    }

    fn sum(&mut self, to: Position, bytes: usize) {
        let call = self.call;
        let format = call.case.dtype.format(call.family);
        let format = format.expect("the matrix sums only floating-point types");
        self.ops.extend((0..bytes).step_by(PIECE).map(|at| {
            KernelOp::Sum {
                format,
                terms: (0..call.ranks)
                    .map(|rank| call.scratch(rank).plus(at))
                    .collect(),
                to: to.plus(at),
                bytes: PIECE.min(bytes - at),
            }
        }));
    }
}
