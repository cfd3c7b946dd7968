//! A window of more than 4 GiB, on a machine that need not have that much memory.

use std::io;
use std::ptr::{null_mut, with_exposed_provenance_mut};

use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous};

use super::prelude::*;
use crate::plugin::buffer::{GUARD, Window};
use crate::plugin::exchange::Resources;
use crate::plugin::plan::Spot;

const GIB: usize = 1 << 30;

/// The memory that stands in for most of the window.
const FILLER: usize = 4 * MIB;
const SIZE: usize = 4 * GIB + FILLER;

/// The window leaves out a guard at each end.
const WINDOW: usize = SIZE - 2 * GUARD;

/// The ranges that have memory of their own: the start, where 31 and 32 bits end, and the end.
const ISLAND: usize = 256 * KIB;
const ISLANDS: [usize; 4] = [0, 2 * GIB - ISLAND / 2, 4 * GIB - ISLAND / 2, SIZE - ISLAND];

/// Offsets and sizes. Two cross a mark, so that the offset of a later piece does too.
const FAR_RANGES: [(usize, usize); 6] = [
    (2 * GIB - 40 * KIB, 100 * KIB),
    (2 * GIB + 70 * KIB, 8),
    (4 * GIB - 40 * KIB, 100 * KIB),
    (4 * GIB + 70 * KIB + 1, 5000),
    (4 * GIB + 80 * KIB, 8),
    (WINDOW - 1001, 1001),
];

rule_table! {
    Documented(6) => offsets_go_past_4_gib,
}

fn offsets_go_past_4_gib(rank: &Rank) -> Result {
    let conn = rank.connect(1)?;
    let memory = sparse_memory(rank.me).ok();
    let everywhere = |holds: bool| !rank.worker.all_gather(&holds).contains(&false);
    let lack =
        || CaseError::lacking("a plugin and a machine that can register 4 GiB of host memory");
    let is_mapped = everywhere(memory.is_some());
    let memory = memory.filter(|_| is_mapped).ok_or_else(lack)?;
    let buffer = memory.part(GUARD, WINDOW);
    let flags = MrFlags::NONE.force_strong_order(true);
    let mr = conn.plugin.register(conn.coll, buffer.region(), flags).ok();
    let is_registered = everywhere(mr.is_some());
    let mr = mr.filter(|_| is_registered).ok_or_else(lack)?;

    let mut areas = ISLANDS.map(|start| memory.part(start, ISLAND)).to_vec();
    // A stray write anywhere else lands here.
    areas.push(memory.part(FILLER, FILLER));
    let name = "the window".to_owned();
    let resources = Resources {
        sets: [(0, conn.set)].into(),
        windows: [(SIGNALS, Window { name, buffer, mr })].into(),
        areas,
    };

    let signalled = |pair, size| put(pair, size).weak();
    for is_to_itself in [false, true] {
        for (op, is_source_far) in [put, get, signalled]
            .into_iter()
            .flat_map(|op| [(op, false), (op, true)])
        {
            let pairs = rank
                .ring()
                .map(|(from, to)| (from, if is_to_itself { from } else { to }));
            let plan = rank
                .plan([])
                .with_placed(pairs.flat_map(|pair| far_ops(pair, op, is_source_far)));
            let mut exchange = Exchange::new(rank, conn, resources.clone(), plan)?;
            if is_to_itself {
                exchange.rule = Inferred(19);
            }
            rank.finish(&mut exchange)?;
        }
    }
    conn.deregister(mr)?;
    conn.close()
}

/// An operation between each of [`FAR_RANGES`] and the start of the window.
fn far_ops(pair: Pair, op: fn(Pair, usize) -> Op, is_source_far: bool) -> [Op; 6] {
    let (at, mut next) = (|offset| Spot::new(SIGNALS, offset), 16);
    let mut words = [2 * GIB, 4 * GIB]
        .into_iter()
        .cycle()
        .zip((100 * KIB..).step_by(8));
    FAR_RANGES.map(|(far, size)| {
        let near = next;
        next += size + 16;
        let op = match is_source_far {
            true => op(pair, size).between(at(far), at(near)),
            false => op(pair, size).between(at(near), at(far)),
        };
        // Each of these has a follower.
        let op = if size == 8 { op.hinted() } else { op };
        let word = op.signal.and_then(|_| words.next());
        word.map_or(op, |(mark, offset)| op.at_spot(at(mark + offset), 0))
    })
}

/// One small file, mapped over and over, with the islands laid on top. A plugin that pins every
/// page of it therefore costs the machine little more than the page tables.
fn sparse_memory(rank: u32) -> io::Result<Buffer> {
    let filler = memfd_create("filler", MemfdFlags::CLOEXEC)?;
    ftruncate(&filler, FILLER as u64)?;
    // Ranks must not all have the same address (R6).
    let shift = rank as usize % 16 * FILLER;
    let (access, fixed) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::FIXED);
    // SAFETY: the first call reserves new addresses, the others replace only those, and none
    // is ever unmapped.
    unsafe {
        let room = mmap_anonymous(
            null_mut(),
            shift + SIZE,
            ProtFlags::empty(),
            MapFlags::PRIVATE,
        )?;
        let start = room.expose_provenance() + shift;
        let at = |offset| with_exposed_provenance_mut(start + offset);
        for offset in (0..SIZE).step_by(FILLER) {
            mmap(
                at(offset),
                FILLER,
                access,
                MapFlags::SHARED | fixed,
                &filler,
                0,
            )?;
        }
        for offset in ISLANDS {
            mmap_anonymous(at(offset), ISLAND, access, MapFlags::PRIVATE | fixed)?;
        }
        Ok(Buffer::of_host_memory(start as u64, SIZE))
    }
}
