//! Unusual ways in which a host may set a plugin up. Each then moves data, to show that it worked.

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

/// Long enough for a rank to be waiting in a call. No verdict depends on that.
const SHORT_DELAY: Duration = Duration::from_millis(20);

rule_table! {
    Inferred(2) => init_and_finalize_repeat,
    Inferred(2) => init_repeats_without_finalize,
    Inferred(5) => a_connection_outlives_its_listener,
    Documented(6) => each_handle_names_its_own_buffer_on_every_rank,
    Inferred(6) => one_buffer_registers_twice,
    Inferred(7) => a_late_rank_is_waited_for,
    Inferred(8) => host_memory_registers,
    Inferred(8) => a_dmabuf_stays_the_callers(BadInput),
    Inferred(9) => a_stride_reaches_its_peers,
    Inferred(10) => a_list_reaches_its_peers,
    Documented(10) => the_abort_flag_ends_a_connect,
    Documented(10) => the_abort_flag_ends_a_registration,
    Inferred(31) => connect_ignores_its_ctx(BadInput),
}

fn init_and_finalize_repeat(rank: &Rank) -> Result {
    for _ in 0..2 {
        let plugin = rank.init_again()?;
        let conn = rank.connect_plugin(&plugin, 1)?;
        // A finalize in between must leave the other communicators working.
        ManuallyDrop::into_inner(rank.init_again()?).finalize()?;
        rank.exchange_and_close(conn, two_puts(rank))?;
        ManuallyDrop::into_inner(plugin).finalize()?;
    }
    rank.exchange(two_puts(rank))
}

/// NCCL does so for each plugin that it tries and passes over.
fn init_repeats_without_finalize(rank: &Rank) -> Result {
    for _ in 0..16 {
        rank.init_again().map(|_never_finalized| ())?;
    }
    let plugin = rank.init_again()?;
    let conn = rank.connect_plugin(&plugin, 1)?;
    rank.exchange_and_close(conn, two_puts(rank))
}

fn a_connection_outlives_its_listener(rank: &Rank) -> Result {
    let (listener, addresses) = rank.listen(&rank.plugin)?;
    let coll = rank.plugin.connect(listener, &addresses, rank.me, None)?;
    rank.plugin.close_listener(listener)?;
    let conn = Connection::new(&rank.plugin, None, coll, 1, Peers::Stride(1))?;
    rank.exchange_and_close(conn, two_puts(rank))
}

fn each_handle_names_its_own_buffer_on_every_rank(rank: &Rank) -> Result {
    rank.needs_ranks_for_a_pass(2);
    let conn = rank.connect(1)?;
    let plan = rank.plan(rank.pairs(rank.ranks).map(|pair| put(pair, 200)));
    let prepare = |_| Exchange::prepare(rank, conn, plan.clone());
    let mut exchanges = (0..4).map(prepare).collect::<Result<Vec<_>>>()?;
    rank.finish(&mut exchanges)?;
    exchanges.iter().try_for_each(Exchange::deregister)?;
    conn.close()
}

/// Windows may overlap, and the end of one must not end the other.
fn one_buffer_registers_twice(rank: &Rank) -> Result {
    rank.exchange_with(rank.ring_plan(|pair| [put(pair, 1000)]), |exchange| {
        let conn = exchange.conn;
        for (_, window) in exchange.resources.windows.range_mut(SOURCE..=DESTINATION) {
            let second = conn.register(&window.buffer)?;
            conn.deregister(std::mem::replace(&mut window.mr, second))?;
        }
        rank.worker.barrier();
        Ok(())
    })
}

fn a_late_rank_is_waited_for(rank: &Rank) -> Result {
    rank.needs_a_peer()?;
    let delay_rank_1 = || thread::sleep(5 * SHORT_DELAY * u32::from(rank.me == 1));
    let (listener, addresses) = rank.listen(&rank.plugin)?;
    delay_rank_1();
    let coll = rank.plugin.connect(listener, &addresses, rank.me, None)?;
    delay_rank_1();
    let conn = Connection::new(&rank.plugin, Some(listener), coll, 1, Peers::Stride(1))?;
    delay_rank_1();
    rank.exchange_and_close(conn, two_puts(rank))
}

/// The proxy stages inline values there, whatever the device advertises.
fn host_memory_registers(rank: &Rank) -> Result {
    let (conn, buffer) = (rank.connect(1)?, Buffer::allocate(4 * KIB, rank.me, None)?);
    let mr = conn.register(&buffer)?;
    rank.worker.barrier();
    conn.deregister(mr)?;
    conn.close()
}

/// Without a GPU the descriptor is plain memory, which the plugin may well refuse.
fn a_dmabuf_stays_the_callers(rank: &Rank) -> Result {
    const SIZE: usize = 64 * KIB;
    let advertised = rank.advertises(PointerType::DMABUF)?;
    rank.needs(advertised, "a device that advertises DMA-BUF")?;
    let conn = rank.connect(1)?;
    let region = rank.buffer(SIZE)?.region_as(PointerType::DEVICE);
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
        .map_err(|error| CaseError::Blocked(error.to_string()))?;
    // SAFETY: it is only asked about, to learn whether it is still open.
    let fd = unsafe { BorrowedFd::borrow_raw(fd.0) };
    let identity = || fstat(fd).ok().map(|stat| (stat.st_dev, stat.st_ino));
    let before = identity();
    let stays_open = |call| {
        let fault = format!("{call} closed the descriptor");
        rank.rule.require(identity() == before, fault)
    };
    let (plugin, fd) = (conn.plugin, Fd(fd.as_raw_fd()));
    let registered = plugin.register_dmabuf(conn.coll, region, fd, offset, MrFlags::NONE);
    stays_open("regMrSymDmaBuf")?;
    rank.needs_for_a_pass(registered.is_ok(), "a DMA-BUF that the plugin takes");
    rank.worker.barrier();
    registered.map_or(Ok(()), |mr| conn.deregister(mr))?;
    stays_open("deregMrSym")?;
    conn.close()
}

fn a_stride_reaches_its_peers(rank: &Rank) -> Result {
    // Version 13 has no stride, so its contexts reach every rank.
    rank.needs_for_a_pass(rank.table.version() >= 14, "a table of version 14 or later");
    let divisor = (2..rank.ranks).find(|stride| rank.ranks.is_multiple_of(*stride));
    rank.needs_for_a_pass(divisor.is_some(), "4 or more ranks, and no prime number");
    for stride in divisor.into_iter().chain([rank.ranks]) {
        // The last stride leaves no other peer, so its contexts only have to be made.
        let pairs = (0..rank.ranks).map(|from| (from, (from + stride) % rank.ranks));
        let puts = pairs
            .filter(|(from, to)| from != to)
            .flat_map(|pair| [put(pair, 100).strong(), put(pair, 100), get(pair, 100)]);
        exchange_among(rank, Peers::Stride(stride as i32), rank.plan(puts))?;
    }
    Ok(())
}

fn a_list_reaches_its_peers(rank: &Rank) -> Result {
    rank.needs_version(17)?;
    // With fewer, the list leaves nobody out.
    rank.needs_ranks_for_a_pass(4);
    let mut peers = [rank.ranks - 1, 0, 1]
        .map(|ahead| ((rank.me + ahead) % rank.ranks) as i32)
        .to_vec();
    peers.sort_unstable();
    peers.dedup();
    exchange_among(rank, Peers::List(peers), two_puts(rank))
}

fn exchange_among(rank: &Rank, peers: Peers, plan: Plan) -> Result {
    let (listener, addresses) = rank.listen(&rank.plugin)?;
    let coll = rank.plugin.connect(listener, &addresses, rank.me, None)?;
    let conn = Connection::new(&rank.plugin, Some(listener), coll, 1, peers)?;
    rank.exchange_and_close(conn, plan)
}

fn the_abort_flag_ends_a_connect(rank: &Rank) -> Result {
    rank.needs_version(17)?;
    rank.needs_a_peer()?;
    let (listener, addresses) = rank.listen(&rank.plugin)?;
    let abort = Abort::default();
    let flag = Some(abort.clone());
    let connect = || _ = rank.plugin.connect(listener, &addresses, 0, flag);
    abort_on_rank_0(rank, abort, connect)
}

fn the_abort_flag_ends_a_registration(rank: &Rank) -> Result {
    rank.needs_version(17)?;
    rank.needs_a_peer()?;
    let (listener, addresses) = rank.listen(&rank.plugin)?;
    let abort = Abort::default();
    let flag = Some(abort.clone());
    let coll = rank.plugin.connect(listener, &addresses, rank.me, flag)?;
    let region = rank.buffer(4 * KIB)?.region();
    rank.worker.barrier();
    let register = || _ = rank.plugin.register(coll, region, MrFlags::NONE);
    abort_on_rank_0(rank, abort, register)
}

/// Makes a collective `call` on rank 0 alone. It need not wait for the others, so any
/// result will do, as long as there is one.
fn abort_on_rank_0(rank: &Rank, abort: Abort, call: impl FnOnce()) -> Result {
    rank.skip_finalize();
    if rank.me == 0 {
        thread::spawn(move || {
            thread::sleep(SHORT_DELAY);
            abort.raise();
        });
        call();
    }
    rank.worker.barrier();
    Ok(())
}

fn connect_ignores_its_ctx(rank: &Rank) -> Result {
    let noise: Opaque = vec![0xA5u8; 8 * KIB].leak().as_mut_ptr().cast();
    let ctx = rank.net.map_or(noise, |net| net.ctx);
    let (listener, addresses) = rank.listen(&rank.plugin)?;
    // SAFETY: a plugin that follows it harms only this worker.
    let connect =
        |plugin: &Loaded| unsafe { plugin.connect_with(ctx, listener, &addresses, rank.me, None) };
    let coll = rank.plugin.call("connect", connect)?;
    let conn = Connection::new(&rank.plugin, Some(listener), coll, 1, Peers::Stride(1))?;
    rank.exchange_and_close(conn, two_puts(rank))
}
