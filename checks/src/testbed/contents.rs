//! What a rank's buffers hold before a call, and what they must hold after it.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::call::{CollectiveCall, GUARD, Position};
use super::matrix::Collective;
use super::pattern::{self, POISON};
use super::subject::{Result, StepError};

/// A block repeats after so many elements. It is a prime, so that no piece or slice that
/// lands in the wrong place is likely to fit there.
const PERIOD: usize = 8191;

/// About how many bytes are written or read at once.
const PIECE: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Role {
    /// The block of this number.
    Input(u32),
    Output(u32),
    Poison,
    /// The guard on one side of this buffer.
    Before(&'static str),
    After(&'static str),
}

/// Some bytes of a buffer.
struct Span {
    role: Role,
    start: Position,
    bytes: usize,
    /// What they are, over and over.
    tile: Vec<u8>,
}

impl Span {
    fn new(role: Role, start: Position, bytes: usize, period: &[u8]) -> Self {
        let tile = period.repeat(bytes.min(PIECE).div_ceil(period.len()));
        Self {
            role,
            start,
            bytes,
            tile,
        }
    }

    fn pieces(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let piece = |at: usize| (at, &self.tile[..self.tile.len().min(self.bytes - at)]);
        (0..self.bytes).step_by(self.tile.len()).map(piece)
    }
}

/// One rank's buffers in one call.
pub struct Contents {
    call: CollectiveCall,
    rank: u32,
    /// In the order in which they are written.
    before: Vec<Span>,
}

impl Contents {
    pub fn new(call: CollectiveCall, rank: u32) -> Self {
        let poison = |start, bytes| Span::new(Role::Poison, start, bytes, &[POISON]);
        let mut before = vec![poison(call.output(rank), call.blocks(call.output_blocks()))];
        for (buffer, (name, bytes)) in call.buffers().into_iter().enumerate() {
            let guard =
                |role, start| Span::new(role, start, GUARD, &[pattern::guard(rank, buffer)]);
            before.push(guard(Role::Before(name), Position { buffer, offset: 0 }));
            let end = Position::start(buffer).plus(bytes);
            before.push(guard(Role::After(name), end));
            if call.scratch(0).buffer == buffer {
                before.push(poison(call.scratch(0), bytes));
            }
        }
        before.extend((0..call.input_blocks()).map(|block| {
            let start = call.input(rank).plus(call.blocks(block));
            let period = period(&call, Some(rank), block);
            Span::new(Role::Input(block), start, call.blocks(1), &period)
        }));
        Self { call, rank, before }
    }

    pub fn fill(&self, mut write: impl FnMut(Position, &[u8]) -> Result) -> Result {
        for span in &self.before {
            for (at, piece) in span.pieces() {
                write(span.start.plus(at), piece)?;
            }
        }
        Ok(())
    }

    /// Compares the output bit for bit, and then all that should not have changed.
    pub fn validate(&self, mut read: impl FnMut(Position, usize) -> Result<Vec<u8>>) -> Result {
        let outputs = self.outputs();
        let kept = self.before.iter().filter(|span| self.is_kept(span));
        for span in outputs.iter().chain(kept) {
            for (at, expected) in span.pieces() {
                let found = read(span.start.plus(at), expected.len())?;
                if found != expected {
                    return Err(self.mismatch(span.role, at, &found, expected));
                }
            }
        }
        Ok(())
    }

    fn is_kept(&self, span: &Span) -> bool {
        let output = self.call.output(self.rank);
        let end = output.offset + self.call.blocks(self.call.output_blocks());
        let is_output =
            span.start.buffer == output.buffer && (output.offset..end).contains(&span.start.offset);
        !is_output && !matches!(span.role, Role::Poison)
    }

    fn outputs(&self) -> Vec<Span> {
        let (call, rank) = (&self.call, self.rank);
        if call.case.collective.ends_at_root() && rank != call.root() {
            return Vec::new();
        }
        let output = |block| {
            let (from, theirs) = match call.case.collective {
                Collective::AllGather | Collective::Gather => (Some(block), 0),
                Collective::AllToAll => (Some(block), rank),
                Collective::Broadcast => (Some(call.root()), 0),
                Collective::Scatter => (Some(call.root()), rank),
                Collective::AllReduce | Collective::Reduce => (None, 0),
                Collective::ReduceScatter => (None, rank),
            };
            let start = call.output(rank).plus(call.blocks(block));
            let period = period(call, from, theirs);
            Span::new(Role::Output(block), start, call.blocks(1), &period)
        };
        (0..call.output_blocks()).map(output).collect()
    }

    /// Describes the first difference in a piece, which starts `piece` bytes into its span.
    fn mismatch(&self, role: Role, piece: usize, found: &[u8], expected: &[u8]) -> StepError {
        let (call, dtype) = (&self.call, self.call.case.dtype);
        let pairs = found.iter().zip(expected);
        let at = pairs.take_while(|(a, b)| a == b).count();
        let overrun = |distance: usize, side: &str, name: &str| {
            let values = format!("{:#04x}, not {:#04x}", found[at], expected[at]);
            format!("byte {distance} {side} the {name} is {values}")
        };
        let element = |what: &str, block: u32| {
            let index = (call.blocks(block) + piece + at) / dtype.size();
            let [found, expected] =
                [found, expected].map(|bytes| &bytes[at - at % dtype.size()..][..dtype.size()]);
            let hint = match found.iter().all(|&byte| byte == POISON) {
                true => ": it was never written",
                false => "",
            };
            let [found, expected] = [found, expected].map(|bytes| dtype.show(call.family, bytes));
            format!("{what} element {index} is {found}, not {expected}{hint}")
        };
        let (id, text) = match role {
            Role::Output(block) => ("wrong-output", element("output", block)),
            Role::Input(block) => ("input-changed", element("input", block)),
            Role::Before(name) => ("overrun", overrun(GUARD - at, "before", name)),
            Role::After(name) => ("overrun", overrun(at + 1, "after", name)),
            Role::Poison => unreachable!("poison is there to be overwritten"),
        };
        let family = match dtype.is_fp8() {
            true => format!(" ({:?})", call.family).to_uppercase(),
            false => String::new(),
        };
        StepError::Failed(id.into(), format!("rank {}{family}: {text}", self.rank))
    }
}

/// One period of an input block of `rank`, or with no rank of that block's sum. Each case
/// has its own, so that what an earlier one left behind is wrong.
fn period(call: &CollectiveCall, rank: Option<u32>, block: u32) -> Vec<u8> {
    let (case, count) = (call.case, call.case.count.min(PERIOD));
    let seed = |salt: u32| {
        let mut hasher = DefaultHasher::new();
        (case.to_string(), call.family as u8, salt).hash(&mut hasher);
        hasher.finish()
    };
    let format = case.dtype.format(call.family);
    match format.filter(|_| case.collective.sums()) {
        Some(format) => pattern::terms(seed(block), format, call.ranks, rank, count),
        None => {
            let lane = rank.unwrap_or(0) * call.ranks + block;
            pattern::bytes(seed(0), lane, count * case.dtype.size())
        }
    }
}
