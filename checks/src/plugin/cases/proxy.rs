//! Our proxy over the plugin, driven by the fake GPU.

use std::collections::VecDeque;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use ginproof_fakes::Rig;
use ginproof_fakes::gpu::{self, Gfd, Gpu};
use ginproof_fakes::memory::View;
use ginproof_proxy::Proxy;
use ginproof_seams::PointerType;
use ginproof_seams::gin::{Config, Context, Gin};
use ginproof_seams::rma::Mr;

use super::prelude::*;
use crate::plugin::buffer::{BLANK, difference, pattern};
use crate::plugin::error::Rule;

/// The burst's puts, and the bytes of each.
const PUTS: usize = 256;
const BYTES: usize = 24;

/// Where things land in a destination, after the burst.
const INLINE_AT: usize = PUTS * BYTES;
const VA_SIGNAL_AT: usize = INLINE_AT + 8;
const GET_AT: usize = VA_SIGNAL_AT + 8;
const WINDOW_SIZE: usize = GET_AT + KIB;

const INLINE_VALUE: u64 = 0x0123_4567_89AB_CDEF;
const SIGNAL: u32 = 65_536 + 3;

rule_table! {
    Rule::Proxy => our_proxy_moves_every_kind_of_descriptor(Mixed),
}

fn our_proxy_moves_every_kind_of_descriptor(rank: &Rank) -> Result {
    if rank.gpu.is_some() {
        // The fake GPU's memory is the host's, which a plugin for real ones need not take.
        let conn = rank.connect(1)?;
        let window = Buffer::allocate(KIB, rank.me, None)?;
        let window = rank.register(conn, "a window", window, MrFlags::NONE);
        let is_refused = matches!(window, Err(CaseError::Blocked(_)));
        rank.needs(!is_refused, "a plugin that takes host memory")?;
        rank.worker.barrier();
        conn.deregister(window?.mr)?;
        conn.close()?;
    }
    let rig = ManuallyDrop::new(Rig::new());
    rank.plugin.accept_fake_gpu_memory(rig.memory());
    // The rig has taken this thread's logs.
    run(rank, &rig).inspect_err(|_| _ = write!(std::io::stderr(), "{}", rig.take_logs()))?;
    let verdict = ManuallyDrop::into_inner(rig).finish();
    let first = verdict.findings.first();
    first.map_or(Ok(()), |finding| Err(rank.rule.broken(finding.to_string())))
}

/// As in every case, nothing is released unless all goes well: hence `ManuallyDrop`.
fn run(rank: &Rank, rig: &Rig) -> Result {
    let next = (rank.me + 1) % rank.ranks;
    let previous = (rank.me + rank.ranks - 1) % rank.ranks;
    let proxy = Proxy::start(Arc::clone(&rank.plugin), rig.host());
    let listener = ManuallyDrop::new(Gin::listen(&proxy, rank.options.device)?);
    let comm =
        ManuallyDrop::new(listener.connect(&rank.addresses(listener.address()), rank.me, None)?);

    let buffers = ManuallyDrop::new(
        ["source", "destination"].map(|name| rig.device_buffer(name, WINDOW_SIZE)),
    );
    let [source, destination] = &*buffers;
    source.write(&pattern(rank.me, 0, WINDOW_SIZE));
    destination.write(&expected(None));
    let strong_order = MrFlags::NONE.force_strong_order(true);
    let register = |region, flags| {
        comm.register(region, flags)
            .map(ManuallyDrop::new)
            .map_err(|status| rank.refusal(PointerType::HOST, status))
    };
    let from = register(source.region(), MrFlags::NONE)?;
    let to = register(destination.region(), strong_order)?;

    let config = Config::default()
        .contexts(2)
        .signals(SIGNAL as i32 + 1)
        .counters(1);
    let context = comm.create_context(&config)?;
    let attach = |index| Gpu::attach(rig, context.device_handle().contexts, config.layout, index);
    let can_flush = rank.plugin.optional_calls().flush;
    let mut kernel = ManuallyDrop::new(Kernel {
        gpus: [attach(0), attach(1)],
        context,
        peer: next,
        unposted: descriptors(from.handle(), to.handle(), can_flush),
        destination: View::clone(destination),
        expected: expected(Some((previous, next))),
        seen: (0, 0),
    });
    rank.worker.barrier();
    rank.finish(&mut *kernel)?;

    ManuallyDrop::into_inner(kernel).context.close()?;
    [to, from]
        .into_iter()
        .try_for_each(|window| ManuallyDrop::into_inner(window).close())?;
    ManuallyDrop::into_inner(comm).close()?;
    ManuallyDrop::into_inner(listener).close()?;
    drop(ManuallyDrop::into_inner(buffers));
    Ok(())
}

/// Each with its context. The burst's puts land in reverse order, and a signal ends them.
fn descriptors(from: Mr, to: Mr, can_flush: bool) -> VecDeque<(usize, Gfd)> {
    let at = |offset: usize| offset as u64;
    let burst = (0..PUTS).map(|nth| {
        gpu::put(at(BYTES))
            .from(from, at(nth * BYTES))
            .to(to, at((PUTS - 1 - nth) * BYTES))
            .counter(0)
    });
    let last = gpu::put_inline(8, INLINE_VALUE)
        .to(to, at(INLINE_AT))
        .signal_add(SIGNAL, 7);
    let others = [
        gpu::get(at(KIB)).from(from, at(GET_AT)).to(to, at(GET_AT)),
        gpu::va_signal_add(to, at(VA_SIGNAL_AT), 5),
    ];
    let others = others.into_iter().chain(can_flush.then(gpu::flush));
    others
        .map(|gfd| (1, gfd))
        .chain(burst.chain([last]).map(|gfd| (0, gfd)))
        .collect()
}

/// The bytes of a destination at the start or, given the previous and the next rank, at the end.
fn expected(neighbours: Option<(u32, u32)>) -> Vec<u8> {
    let Some((previous, next)) = neighbours else {
        return [vec![BLANK; VA_SIGNAL_AT], vec![0; 8], vec![BLANK; KIB]].concat();
    };
    let burst = pattern(previous, 0, INLINE_AT)
        .rchunks(BYTES)
        .collect::<Vec<_>>()
        .concat();
    let words = [INLINE_VALUE, 5].map(u64::to_ne_bytes).concat();
    [burst, words, pattern(next, GET_AT, KIB)].concat()
}

struct Kernel {
    context: Box<dyn Context>,
    gpus: [Gpu; 2],
    peer: u32,
    unposted: VecDeque<(usize, Gfd)>,
    destination: View,
    expected: Vec<u8>,
    /// How many descriptors were unposted and unconsumed after the last step.
    seen: (usize, u32),
}

impl Kernel {
    fn unconsumed(&self) -> u32 {
        self.gpus
            .iter()
            .map(|gpu| gpu.produced(self.peer) - gpu.consumed(self.peer))
            .sum()
    }

    /// What is wrong with the first `size` bytes of the destination.
    fn mismatch_in(&self, size: usize) -> Option<String> {
        let found = self.destination.read();
        let at = difference(&found[..size], &self.expected[..size])?;
        let what = match at {
            ..INLINE_AT => "a put",
            INLINE_AT..VA_SIGNAL_AT => "an inline put",
            VA_SIGNAL_AT..GET_AT => "a VA signal",
            _ => "a get",
        };
        Some(format!(
            "byte {at} of the window, from {what}, is {:#04x}, not {:#04x}",
            found[at], self.expected[at]
        ))
    }
}

impl Traffic for Kernel {
    fn step(&mut self) -> Result<bool> {
        while self
            .unposted
            .pop_front_if(|(context, gfd)| self.gpus[*context].try_post(self.peer, *gfd))
            .is_some()
        {}
        self.context.progress()?;
        if self.gpus[0].signal(SIGNAL) != 0
            && let Some(fault) = self.mismatch_in(VA_SIGNAL_AT)
        {
            return Err(Documented(15).wrong(
                Symptom::Order,
                format!("through our proxy, a strong signal showed while {fault}"),
            ));
        }
        let now = (self.unposted.len(), self.unconsumed());
        Ok(std::mem::replace(&mut self.seen, now) != now)
    }

    fn unfinished(&mut self) -> Result<Option<CaseError>> {
        let left = self.unposted.len() + self.unconsumed() as usize;
        Ok((left > 0).then(|| {
            CaseError::TimedOut(
                Rule::Proxy,
                Symptom::Unfinished,
                format!("{left} descriptors were never done"),
            )
        }))
    }

    fn missing(&mut self) -> Result<Option<CaseError>> {
        let signal = self.gpus[0].signal(SIGNAL);
        let unsignalled =
            || (signal != 7).then(|| format!("signal {SIGNAL} came to {signal}, not 7"));
        Ok(self
            .mismatch_in(WINDOW_SIZE)
            .or_else(unsignalled)
            .map(|fault| CaseError::TimedOut(Rule::Proxy, Symptom::Bytes, fault)))
    }

    fn final_checks(&mut self) -> Result {
        let counter = self.gpus[0].counter(0);
        let fault = format!("the counter came to {counter}, not {PUTS}");
        Rule::Proxy.require(counter == PUTS as u64, fault)?;
        let has_failed = self.context.last_error()?;
        Rule::Proxy.require(!has_failed, "queryLastError reports an error")
    }
}
