//! The model of a rank's memory: what every byte holds before an exchange, and after it.
//!
//! Memory holds the rank's pattern, but for the ranges and words of the plan. So a source needs
//! no filling, and a byte that is copied anywhere by mistake differs from the one it replaces.

use std::collections::BTreeMap;
use std::ops::Range;

use ginproof_seams::rma::{ContextSet, Place};

use super::Exchange;
use crate::plugin::buffer::{BLANK, Buffer, REUSED, Window, difference};
use crate::plugin::error::{Result, Rule, Symptom};
use crate::plugin::plan::{Op, OpKind, Spot};

/// Memory is filled and compared in pieces that stay in the cache.
const CHUNK: usize = 64 << 10;

/// What a plan's numbers stand for.
#[derive(Clone, Default)]
pub struct Resources {
    pub sets: BTreeMap<usize, ContextSet>,
    pub windows: BTreeMap<usize, Window>,
    /// The memory that is filled and checked. It holds every range of the plan.
    pub areas: Vec<Buffer>,
}

impl Resources {
    pub fn buffer(&self, spot: Spot) -> &Buffer {
        &self.windows[&spot.window].buffer
    }

    pub fn place(&self, spot: Spot) -> Place {
        self.windows[&spot.window].at(spot.offset)
    }

    pub fn address(&self, spot: Spot) -> u64 {
        self.buffer(spot).address() + spot.offset as u64
    }

    fn range(&self, spot: Spot, size: usize) -> Range<u64> {
        let start = self.address(spot);
        start..start + size as u64
    }
}

/// What a range holds in place of the rank's pattern.
enum Contents<'a> {
    All(u8),
    Word(u64),
    /// What this operation has brought.
    Delivered(&'a Op),
    Anything,
}

type Ranges<'a> = Vec<(Range<u64>, Contents<'a>)>;

impl Exchange<'_> {
    /// The bytes that `op` moves, from `start` on.
    pub(super) fn bytes_of(&self, op: &Op, start: usize, size: usize) -> Vec<u8> {
        let source = self.resources.buffer(op.source);
        source.pattern(self.seed + op.ends().0, op.source.offset + start, size)
    }

    /// Overwrites the source of a put that is done, after a look at what is there.
    pub(super) fn reuse_source(&self, op: &Op) -> Result {
        let source = self.resources.buffer(op.source);
        // The end comes first, since a plugin that is still reading gets there last.
        for start in (0..op.size).step_by(CHUNK).rev() {
            let (offset, size) = (op.source.offset + start, CHUNK.min(op.size - start));
            let found = source.read(offset, size)?;
            source.write(offset, &vec![REUSED; size])?;
            if let Some(at) = difference(&found, &self.bytes_of(op, start, size)) {
                let fault = format!("byte {} of the source of {op} was overwritten", start + at);
                return Err(Rule::Inferred(11).wrong(Symptom::Bytes, fault));
            }
        }
        Ok(())
    }

    pub(super) fn fill_memory(&self) -> Result {
        let mut ranges = Ranges::new();
        for op in self
            .plan
            .ops
            .iter()
            .filter(|it| it.ends().1 == self.plan.me)
        {
            if op.size > 0 {
                let range = self.resources.range(op.destination, op.size);
                ranges.push((range, Contents::All(BLANK)));
            }
        }
        for word in self.arrivals.words() {
            ranges.push((
                self.resources.range(word.spot, 8),
                Contents::Word(word.start),
            ));
        }
        self.for_each_chunk(ranges, |chunk, bytes| chunk.write(0, &bytes))
    }

    /// Checks that nothing but the plan's ranges and words has changed.
    pub fn check_no_stray_write(&self) -> Result {
        let (me, resources, mut ranges) = (self.plan.me, &self.resources, Ranges::new());
        for op in self.plan.ops.iter().filter(|op| op.size > 0) {
            if op.kind == OpKind::Put && op.from == me {
                ranges.push((resources.range(op.source, op.size), Contents::All(REUSED)));
            }
            if op.ends().1 == me {
                let range = resources.range(op.destination, op.size);
                ranges.push((range, Contents::Delivered(op)));
            }
        }
        for word in self.arrivals.words() {
            ranges.push((resources.range(word.spot, 8), Contents::Word(word.total())));
        }
        for &(spot, size) in &self.refusals.unknown {
            ranges.push((resources.range(spot, size), Contents::Anything));
        }
        self.for_each_chunk(ranges, |chunk, expected| {
            let found = chunk.read(0, expected.len())?;
            let Some(at) = difference(&found, &expected) else {
                return Ok(());
            };
            let (byte, found, expected) = (chunk.address() + at as u64, found[at], expected[at]);
            let byte = self.describe(byte);
            let fault =
                format!("a stray write changed {byte} from {expected:#04x} to {found:#04x}");
            Err(Rule::Inferred(11).wrong(Symptom::Bytes, fault))
        })
    }

    /// Calls `visit` with each piece of the areas, and the bytes that the model has for it.
    fn for_each_chunk(
        &self,
        mut ranges: Ranges,
        mut visit: impl FnMut(&Buffer, Vec<u8>) -> Result,
    ) -> Result {
        ranges.sort_by_key(|(range, _)| range.start);
        for area in &self.resources.areas {
            for offset in (0..area.size()).step_by(CHUNK) {
                let chunk = area.part(offset, CHUNK.min(area.size() - offset));
                visit(&chunk, self.model_of(&chunk, &ranges)?)?;
            }
        }
        Ok(())
    }

    fn model_of(&self, chunk: &Buffer, ranges: &Ranges) -> Result<Vec<u8>> {
        let mut bytes = chunk.pattern(self.seed + self.plan.me, 0, chunk.size());
        let (start, end) = (chunk.address(), chunk.address() + chunk.size() as u64);
        let from_here = &ranges[ranges.partition_point(|(range, _)| range.end <= start)..];
        for (range, contents) in from_here.iter().take_while(|(range, _)| range.start < end) {
            let (first, last) = (range.start.max(start), range.end.min(end));
            let (at, size) = ((first - start) as usize, (last - first) as usize);
            let (skipped, part) = ((first - range.start) as usize, &mut bytes[at..][..size]);
            part.copy_from_slice(&match contents {
                Contents::All(byte) => vec![*byte; size],
                Contents::Word(value) => value.to_ne_bytes()[skipped..][..size].to_vec(),
                Contents::Delivered(op) => self.bytes_of(op, skipped, size),
                Contents::Anything => chunk.read(at, size)?,
            });
        }
        Ok(bytes)
    }

    /// Names an address by the nearest window, or the smallest of those that hold it.
    fn describe(&self, address: u64) -> String {
        let bounds = |it: &Window| (it.buffer.address(), it.buffer.size() as u64);
        let distance = |window: &&Window| {
            let (start, size) = bounds(window);
            let gap = start.saturating_sub(address) + (address + 1).saturating_sub(start + size);
            (gap, size)
        };
        let Some(window) = self.resources.windows.values().min_by_key(distance) else {
            return "a byte outside every window".into();
        };
        let ((start, size), name) = (bounds(window), &window.name);
        match address.checked_sub(start) {
            None => format!("byte {} before {name}", start - address),
            Some(offset) if offset < size => format!("byte {offset} of {name}"),
            Some(offset) => format!("byte {} after the end of {name}", offset - size + 1),
        }
    }
}
