//! The liberties that a host takes with set-up, each followed by data to prove that it took.

use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, BorrowedFd, IntoRawFd};
use std::thread;
use std::time::Duration;

use ginproof_seams::abi::Opaque;
use ginproof_seams::abi::load::Loaded;
use ginproof_seams::hip::DmaBufMapping;
use ginproof_seams::os::Fd;
use ginproof_seams::rma::Abort;
use ginproof_seams::{DevicePtr, PointerType};
use rustix::fs::{MemfdFlags, fstat, ftruncate, memfd_create};

use super::prelude::*;
use crate::plugin::buffer::Buffer;
use crate::plugin::plan::Plan;

/// Long enough for a rank to be waiting in a call. No verdict depends on that.
const MOMENT: Duration = Duration::from_millis(20);

cases! {
    Inferred(2) => init_and_finalize_repeat,
    Inferred(2) => init_repeats_without_finalize,
    Inferred(5) => a_connection_outlives_its_listener,
    Documented(6) => each_handle_names_its_own_buffer_on_every_rank,
    Inferred(6) => one_buffer_registers_twice,
    Inferred(7) => a_late_rank_is_waited_for,
    Inferred(8) => host_memory_registers,
    Inferred(8) => a_dmabuf_stays_the_callers(provokes),
    Inferred(9) => a_stride_reaches_its_peers,
    Inferred(10) => a_list_reaches_its_peers,
    Documented(10) => the_abort_flag_ends_a_connect,
    Documented(10) => the_abort_flag_ends_a_registration,
    Inferred(31) => connect_ignores_its_ctx(provokes),
}

fn init_and_finalize_repeat(rank: &Rank) -> Step {
    for _ in 0..2 {
        let plugin = rank.init_again()?;
        let link = rank.connect(&plugin, 1)?;
        // A finalize in between must leave the other communicators working.
        ManuallyDrop::into_inner(rank.init_again()?).finalize()?;
        rank.carry_out(link, two_puts(rank))?;
        link.close()?;
        ManuallyDrop::into_inner(plugin).finalize()?;
    }
    rank.exchange(two_puts(rank))
}

/// NCCL does so for each plugin that it tries and passes over.
fn init_repeats_without_finalize(rank: &Rank) -> Step {
    for _ in 0..16 {
        rank.init_again().map(|_never_finalized| ())?;
    }
    let plugin = rank.init_again()?;
    let link = rank.connect(&plugin, 1)?;
    rank.carry_out(link, two_puts(rank))?;
    link.close()
}

fn a_connection_outlives_its_listener(rank: &Rank) -> Step {
    let (listener, addresses) = rank.listen(&rank.plugin)?;
    let coll = rank.plugin.connect(listener, &addresses, rank.me, None)?;
    rank.plugin.close_listener(listener)?;
    let link = Link::on(&rank.plugin, None, coll, 1, Peers::Stride(1))?;
    rank.carry_out(link, two_puts(rank))?;
    link.close()
}

fn each_handle_names_its_own_buffer_on_every_rank(rank: &Rank) -> Step {
    rank.needs_ranks_to_pass(2);
    let link = rank.link(1)?;
    let plan = rank
        .plan()
        .with(rank.pairs(rank.ranks).map(|pair| put(pair, 200)));
    let prepare = |_| Exchange::prepare(rank, link, plan.clone());
    let mut exchanges = (0..4).map(prepare).collect::<Step<Vec<_>>>()?;
    rank.finish(&mut exchanges)?;
    exchanges.iter().try_for_each(Exchange::deregister)?;
    link.close()
}

/// Windows may overlap, and the end of one must not end the other.
fn one_buffer_registers_twice(rank: &Rank) -> Step {
    rank.exchange_with(rank.around(|pair| [put(pair, 1000)]), |exchange| {
        let link = exchange.link;
        for window in [&mut exchange.source, &mut exchange.destination] {
            let second =
                link.plugin
                    .register(link.coll, window.buffer.region(), MrFlags::default())?;
            link.deregister(std::mem::replace(&mut window.mr, second))?;
        }
        rank.worker.barrier();
        Ok(())
    })
}

fn a_late_rank_is_waited_for(rank: &Rank) -> Step {
    rank.needs_a_peer()?;
    let dawdle = || {
        thread::sleep(if rank.me == 1 {
            5 * MOMENT
        } else {
            Duration::ZERO
        })
    };
    let (listener, addresses) = rank.listen(&rank.plugin)?;
    dawdle();
    let coll = rank.plugin.connect(listener, &addresses, rank.me, None)?;
    dawdle();
    let link = Link::on(&rank.plugin, Some(listener), coll, 1, Peers::Stride(1))?;
    dawdle();
    rank.carry_out(link, two_puts(rank))?;
    link.close()
}

/// The proxy stages inline values there, whatever the device advertises.
fn host_memory_registers(rank: &Rank) -> Step {
    let (link, buffer) = (rank.link(1)?, Buffer::allocate(4 * KIB, rank.me, None)?);
    let mr = link
        .plugin
        .register(link.coll, buffer.region(), MrFlags::default())?;
    rank.worker.barrier();
    link.deregister(mr)?;
    link.close()
}

/// Without a GPU the descriptor is plain memory, which the plugin may well refuse.
fn a_dmabuf_stays_the_callers(rank: &Rank) -> Step {
    const SIZE: usize = 64 * KIB;
    let advertised = PointerType(rank.properties()?.ptr_support).contains(PointerType::DMABUF);
    rank.needs(advertised, "a device that advertises DMA-BUF")?;
    let (link, region) = (
        rank.link(1)?,
        rank.buffer(SIZE)?.region_as(PointerType::DEVICE),
    );
    let start = DevicePtr(region.address());
    let exported = rank.gpu.as_ref().and_then(|gpu| {
        let exported = gpu.export_dmabuf_with_offset(start, SIZE, DmaBufMapping::Default);
        exported.ok().map(|dmabuf| (dmabuf.fd, dmabuf.offset))
    });
    let plain = || {
        let file = memfd_create("dmabuf", MemfdFlags::CLOEXEC)?;
        ftruncate(&file, SIZE as u64).map(|()| (Fd(file.into_raw_fd()), 0))
    };
    let (fd, offset) = exported
        .map_or_else(plain, Ok)
        .map_err(|error| Stop::Blocked(error.to_string()))?;
    // SAFETY: it is only asked about, to learn whether it is still open.
    let fd = unsafe { BorrowedFd::borrow_raw(fd.0) };
    let identity = || fstat(fd).ok().map(|stat| (stat.st_dev, stat.st_ino));
    let before = identity();

    let registered = link.plugin.register_dmabuf(
        link.coll,
        region,
        Fd(fd.as_raw_fd()),
        offset,
        MrFlags::default(),
    );
    rank.rule.require(identity() == before, || {
        "regMrSymDmaBuf closed the descriptor".to_owned()
    })?;
    rank.needs_to_pass(registered.is_ok(), "a DMA-BUF that the plugin takes");
    rank.worker.barrier();
    registered.map_or(Ok(()), |mr| link.deregister(mr))?;
    rank.rule.require(identity() == before, || {
        "deregMrSym closed the descriptor".to_owned()
    })?;
    link.close()
}

fn a_stride_reaches_its_peers(rank: &Rank) -> Step {
    // Version 13 has no stride, so its contexts reach every rank.
    rank.needs_to_pass(rank.table.version() >= 14, "a table of version 14 or later");
    let divisor = (2..rank.ranks).find(|stride| rank.ranks.is_multiple_of(*stride));
    rank.needs_to_pass(divisor.is_some(), "4 or more ranks, and no prime number");
    for stride in divisor.into_iter().chain([rank.ranks]) {
        // The last stride leaves no other peer, so its contexts only have to be made.
        let pairs = (0..rank.ranks).map(|from| (from, (from + stride) % rank.ranks));
        let puts = pairs
            .filter(|(from, to)| from != to)
            .map(|pair| put(pair, 100).strong());
        among(rank, Peers::Stride(stride as i32), rank.plan().with(puts))?;
    }
    Ok(())
}

fn a_list_reaches_its_peers(rank: &Rank) -> Step {
    rank.needs_version(17)?;
    // With fewer, the list leaves nobody out.
    rank.needs_ranks_to_pass(4);
    let mut peers = [rank.ranks - 1, 0, 1]
        .map(|ahead| ((rank.me + ahead) % rank.ranks) as i32)
        .to_vec();
    peers.sort_unstable();
    peers.dedup();
    among(rank, Peers::List(peers), two_puts(rank))
}

fn among(rank: &Rank, peers: Peers, plan: Plan) -> Step {
    let (listener, addresses) = rank.listen(&rank.plugin)?;
    let coll = rank.plugin.connect(listener, &addresses, rank.me, None)?;
    let link = Link::on(&rank.plugin, Some(listener), coll, 1, peers)?;
    rank.carry_out(link, plan)?;
    link.close()
}

fn the_abort_flag_ends_a_connect(rank: &Rank) -> Step {
    rank.needs_version(17)?;
    rank.needs_a_peer()?;
    let (listener, addresses) = rank.listen(&rank.plugin)?;
    let abort = Abort::default();
    aborted_alone(rank, &abort, || {
        _ = rank
            .plugin
            .connect(listener, &addresses, 0, Some(abort.clone()))
    })
}

fn the_abort_flag_ends_a_registration(rank: &Rank) -> Step {
    rank.needs_version(17)?;
    rank.needs_a_peer()?;
    let (listener, addresses) = rank.listen(&rank.plugin)?;
    let abort = Abort::default();
    let coll = rank
        .plugin
        .connect(listener, &addresses, rank.me, Some(abort.clone()))?;
    let region = rank.buffer(4 * KIB)?.region();
    rank.worker.barrier();
    aborted_alone(rank, &abort, || {
        _ = rank.plugin.register(coll, region, MrFlags::default())
    })
}

/// Makes a collective `call` on rank 0 alone. It need not wait for the others, so any
/// result will do, as long as there is one.
fn aborted_alone(rank: &Rank, abort: &Abort, call: impl FnOnce()) -> Step {
    rank.skip_finalize();
    if rank.me == 0 {
        let abort = abort.clone();
        thread::spawn(move || {
            thread::sleep(MOMENT);
            abort.raise();
        });
        call();
    }
    rank.worker.barrier();
    Ok(())
}

fn connect_ignores_its_ctx(rank: &Rank) -> Step {
    let noise = || -> Opaque {
        vec![0xA5A5_A5A5_A5A5_A5A5u64; KIB]
            .leak()
            .as_mut_ptr()
            .cast()
    };
    let ctx = rank.net.map_or_else(noise, |net| net.ctx);
    let (listener, addresses) = rank.listen(&rank.plugin)?;
    // SAFETY: a plugin that follows it harms only this worker.
    let connect =
        |plugin: &Loaded| unsafe { plugin.connect_with(ctx, listener, &addresses, rank.me, None) };
    let coll = rank.plugin.call("connect", connect)?;
    let link = Link::on(&rank.plugin, Some(listener), coll, 1, Peers::Stride(1))?;
    rank.carry_out(link, two_puts(rank))?;
    link.close()
}
