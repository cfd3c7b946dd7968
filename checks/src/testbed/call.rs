//! One collective call, and where its data lies.

use super::matrix::{Collective, MatrixCase};
use super::number::Fp8Family;

/// The bytes of the guard on each side of a buffer's data. Both lie inside its window.
pub const GUARD: usize = 4096;

/// A byte of one of a rank's buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub buffer: usize,
    pub offset: usize,
}

impl Position {
    /// Where a buffer's data starts.
    pub fn start(buffer: usize) -> Self {
        let offset = GUARD;
        Self { buffer, offset }
    }

    pub fn plus(self, bytes: usize) -> Self {
        let offset = self.offset + bytes;
        Self { offset, ..self }
    }
}

/// Inputs and outputs are made of blocks of `count` elements: one, or one for each rank.
#[derive(Clone, Copy)]
pub struct CollectiveCall {
    pub case: MatrixCase,
    pub ranks: u32,
    pub family: Fp8Family,
    /// Whether the subject wants a last buffer, to collect the terms of a sum in.
    pub wants_scratch: bool,
}

impl CollectiveCall {
    pub fn root(&self) -> u32 {
        u32::from(self.case.collective.ends_at_root()) % self.ranks
    }

    /// The bytes of so many blocks.
    pub fn blocks(&self, blocks: u32) -> usize {
        blocks as usize * self.case.count * self.case.dtype.size()
    }

    pub fn input_blocks(&self) -> u32 {
        match self.case.collective {
            Collective::AllToAll | Collective::ReduceScatter | Collective::Scatter => self.ranks,
            _ => 1,
        }
    }

    pub fn output_blocks(&self) -> u32 {
        match self.case.collective {
            Collective::AllToAll | Collective::AllGather | Collective::Gather => self.ranks,
            _ => 1,
        }
    }

    pub fn input(&self, rank: u32) -> Position {
        let is_inside = self.case.in_place && self.input_blocks() < self.output_blocks();
        Position::start(0).plus(self.blocks(if is_inside { rank } else { 0 }))
    }

    pub fn output(&self, rank: u32) -> Position {
        let is_inside = self.case.in_place && self.output_blocks() < self.input_blocks();
        let start = Position::start(usize::from(!self.case.in_place));
        start.plus(self.blocks(if is_inside { rank } else { 0 }))
    }

    /// Where the terms from `rank` are collected.
    pub fn scratch(&self, rank: u32) -> Position {
        let summed_here = match self.case.collective {
            Collective::AllReduce => self.case.count.div_ceil(self.ranks as usize),
            _ => self.case.count,
        };
        let start = Position::start(self.output(0).buffer + 1);
        start.plus(rank as usize * summed_here * self.case.dtype.size())
    }

    /// What each buffer is, and its bytes between the guards.
    pub fn buffers(&self) -> Vec<(&'static str, usize)> {
        let input = self.blocks(self.input_blocks());
        let output = self.blocks(self.output_blocks());
        let mut buffers = match self.case.in_place {
            true => vec![("buffer", input.max(output))],
            false => vec![("input", input), ("output", output)],
        };
        if self.wants_scratch && self.case.collective.sums() {
            buffers.push(("scratch buffer", self.scratch(self.ranks).offset - GUARD));
        }
        buffers
    }
}
