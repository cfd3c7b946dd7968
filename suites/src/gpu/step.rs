//! What a kernel's thread does, and what it must see, as a case states it.

use super::kernels::{Op, Place, RawStep, SignalKind};

/// Stands for the rank's window until the job knows its handle.
pub(super) const WINDOW: u64 = 1;

/// Offsets are in a rank's window. A transfer goes to the other rank, on context 1, so that
/// a wrong stride in either shows.
#[derive(Clone)]
pub(super) struct Step {
    pub raw: RawStep,
    pub to_self: bool,
    /// What the rank's own window must hold, and where, from this step on.
    pub contents: Option<Contents>,
}

#[derive(Clone)]
pub(super) struct Contents {
    pub at: usize,
    pub bytes: Vec<u8>,
    /// Whether the kernel writes the bytes, or finds them.
    pub stored: bool,
}

/// Which word a signal changes.
#[derive(Clone, Copy)]
pub(super) enum Signal {
    Indexed(u32),
    /// A VA signal.
    At(usize),
}

fn step(op: Op, fill: impl FnOnce(&mut RawStep)) -> Step {
    let mut raw = RawStep {
        op,
        context: 1,
        ..RawStep::default()
    };
    fill(&mut raw);
    Step {
        raw,
        to_self: false,
        contents: None,
    }
}

fn place(offset: usize) -> Place {
    Place {
        window: WINDOW,
        offset: offset as u64,
    }
}

fn transfer(op: Op, to: usize, from: usize, size: usize) -> Step {
    step(op, |raw| {
        (raw.to, raw.from, raw.size) = (place(to), place(from), size as u64);
    })
}

pub(super) fn put(to: usize, from: usize, size: usize) -> Step {
    transfer(Op::Put, to, from, size)
}

pub(super) fn get(to: usize, from: usize, size: usize) -> Step {
    transfer(Op::Get, to, from, size)
}

/// An inline put of the low `size` bytes of `value`.
pub(super) fn put_value(to: usize, value: u64, size: usize) -> Step {
    step(Op::PutValue, |raw| {
        (raw.to, raw.value, raw.size) = (place(to), value, size as u64);
    })
}

/// A put of nothing, to carry a signal.
pub(super) fn nothing() -> Step {
    step(Op::Put, |_| ())
}

pub(super) fn flush() -> Step {
    step(Op::Flush, |_| ())
}

/// Waits for the signal to reach `value`, and must not find it beyond.
pub(super) fn signal_is(signal: Signal, value: u64) -> Step {
    match signal {
        Signal::Indexed(_) => step(Op::WaitSignal, |raw| raw.value = value).naming(signal),
        Signal::At(at) => {
            step(Op::WaitWord, |raw| raw.value = value).holding(at, &value.to_le_bytes(), false)
        }
    }
}

/// Waits for the counter to reach `value`, and must not find it beyond.
pub(super) fn counter_is(id: u32, value: u64) -> Step {
    step(Op::WaitCounter, |raw| raw.value = value).counted(id)
}

pub(super) fn reset_signal(id: u32) -> Step {
    step(Op::ResetSignal, |_| ()).naming(Signal::Indexed(id))
}

pub(super) fn reset_counter(id: u32) -> Step {
    step(Op::ResetCounter, |_| ()).counted(id)
}

/// The kernel reads its window, at once, and must find `bytes`.
pub(super) fn sees(at: usize, bytes: &[u8]) -> Step {
    step(Op::Copy, |_| ()).holding(at, bytes, false)
}

/// The kernel writes its window.
pub(super) fn store(at: usize, bytes: &[u8]) -> Step {
    step(Op::Copy, |_| ()).holding(at, bytes, true)
}

impl Step {
    pub fn incrementing(self, signal: Signal) -> Self {
        self.naming(signal)
    }

    pub fn adding(mut self, signal: Signal, value: u64) -> Self {
        (self.raw.adds, self.raw.signal_value) = (1, value);
        self.naming(signal)
    }

    /// Its signal also announces everything before it.
    pub fn strong(mut self) -> Self {
        self.raw.strong = 1;
        self
    }

    pub fn counted(mut self, id: u32) -> Self {
        (self.raw.counted, self.raw.counter) = (1, id.into());
        self
    }

    pub fn on_context(mut self, context: u32) -> Self {
        self.raw.context = context.into();
        self
    }

    pub fn on_own_rank(mut self) -> Self {
        self.to_self = true;
        self
    }

    fn naming(mut self, signal: Signal) -> Self {
        (self.raw.signal_kind, self.raw.signal) = match signal {
            Signal::At(at) => (SignalKind::Addressed, place(at)),
            Signal::Indexed(id) => {
                let offset = id.into();
                (SignalKind::Indexed, Place { window: 0, offset })
            }
        };
        self
    }

    fn holding(mut self, at: usize, bytes: &[u8], stored: bool) -> Self {
        let bytes = bytes.to_vec();
        self.contents = Some(Contents { at, bytes, stored });
        self
    }
}
