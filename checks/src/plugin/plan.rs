//! The operations of a case. Every rank writes the same plan, so each knows what it must
//! issue and what must arrive.

use std::fmt;

use ginproof_seams::rma::{MrFlags, SignalOp};

/// From one rank, to another.
pub type Pair = (u32, u32);

/// The windows that [`Plan::with`] places operations in.
pub const SOURCE: usize = 1;
pub const DESTINATION: usize = 2;
/// This is also the window that a flush is given.
pub const SIGNALS: usize = 0;

/// A byte of a window, on whichever rank.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Spot {
    pub window: usize,
    pub offset: usize,
}

impl Spot {
    pub fn new(window: usize, offset: usize) -> Self {
        Self { window, offset }
    }
}

/// The issuing rank, the set, the context and the peer.
pub type LaneId = (u32, usize, u32, u32);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum OpKind {
    #[default]
    Put,
    /// A put of no bytes, whose data handles are null.
    BareSignal,
    Get,
    /// Waits for the rank's earlier gets. Its handle is the signals', or null.
    Flush {
        with_handle: bool,
    },
}

#[derive(Clone, Copy)]
pub struct Signal {
    pub op: SignalOp,
    pub value: u64,
    pub strong: bool,
    /// Its word on the target.
    pub word: Spot,
    /// What the word holds before any signal.
    pub start: u64,
    /// Whether the case chose the word. Otherwise it is this signal's alone.
    pub shared: bool,
}

impl Signal {
    pub fn amount(self) -> u64 {
        match self.op {
            SignalOp::Inc => 1,
            SignalOp::Add => self.value,
        }
    }

    pub fn adding_nothing(mut self) -> Self {
        (self.op, self.value) = (SignalOp::Add, 0);
        self
    }
}

#[derive(Clone, Copy, Default)]
#[must_use]
pub struct Op {
    pub kind: OpKind,
    /// The rank that issues it.
    pub from: u32,
    pub to: u32,
    /// The set of contexts. A connection's first is 0.
    pub set: usize,
    pub context: u32,
    pub size: usize,
    pub hinted: bool,
    pub signal: Option<Signal>,
    pub source: Spot,
    pub destination: Spot,
    /// Its place among the operations of all ranks, which the plan gives it.
    pub number: usize,
}

pub fn put((from, to): Pair, size: usize) -> Op {
    Op {
        from,
        to,
        size,
        ..Op::default()
    }
}

pub fn get(pair: Pair, size: usize) -> Op {
    Op {
        kind: OpKind::Get,
        ..put(pair, size)
    }
}

pub fn bare_signal(pair: Pair) -> Op {
    Op {
        kind: OpKind::BareSignal,
        ..put(pair, 0).weak()
    }
}

/// With the arguments that NCCL's proxy gives (R20).
pub fn flush(rank: u32, with_handle: bool) -> Op {
    Op {
        kind: OpKind::Flush { with_handle },
        ..put((rank, rank), 0)
    }
}

impl Op {
    /// With a weak signal, which adds 1 to a word of its own.
    pub fn weak(self) -> Self {
        self.with_signal(|_| ())
    }

    pub fn strong(self) -> Self {
        self.with_signal(|signal| signal.strong = true)
    }

    pub fn by(self, op: SignalOp, value: u64) -> Self {
        self.with_signal(|signal| (signal.op, signal.value) = (op, value))
    }

    /// A plan has to choose all of its words, or none.
    pub fn at_word(self, word: usize) -> Self {
        self.at_spot(Spot::new(SIGNALS, 8 * word), 0)
    }

    /// With a signal to `word`, which starts at `start`.
    pub fn at_spot(self, word: Spot, start: u64) -> Self {
        self.with_signal(|signal| (signal.word, signal.start, signal.shared) = (word, start, true))
    }

    /// For [`Plan::with_placed`].
    pub fn between(mut self, source: Spot, destination: Spot) -> Self {
        (self.source, self.destination) = (source, destination);
        self
    }

    pub fn hinted(mut self) -> Self {
        self.hinted = true;
        self
    }

    pub fn on(self, context: u32) -> Self {
        Self { context, ..self }
    }

    pub fn in_set(self, set: usize) -> Self {
        Self { set, ..self }
    }

    pub fn lane(&self) -> LaneId {
        (self.from, self.set, self.context, self.to)
    }

    /// Whether the two are on one context of one rank, whatever their peers.
    pub fn shares_a_context_with(&self, other: &Self) -> bool {
        (self.from, self.set, self.context) == (other.from, other.set, other.context)
    }

    pub fn is_flush(&self) -> bool {
        matches!(self.kind, OpKind::Flush { .. })
    }

    /// Whether it names a source and a destination, even if it moves no byte.
    pub fn has_ranges(&self) -> bool {
        matches!(self.kind, OpKind::Put | OpKind::Get)
    }

    /// The ranks whose memory it reads and writes.
    pub fn ends(&self) -> Pair {
        if self.kind == OpKind::Get {
            (self.to, self.from)
        } else {
            (self.from, self.to)
        }
    }

    fn with_signal(mut self, change: impl FnOnce(&mut Signal)) -> Self {
        change(self.signal.get_or_insert(Signal {
            op: SignalOp::Inc,
            value: 1,
            strong: false,
            word: Spot::default(),
            start: 0,
            shared: false,
        }));
        self
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ((reader, writer), size) = (self.ends(), self.size);
        let name = match (self.kind, self.signal) {
            (OpKind::Flush { .. }, _) => return write!(f, "a flush"),
            (OpKind::Get, _) => "get",
            (OpKind::BareSignal, _) => "bare signal",
            (OpKind::Put, None) => "put",
            (OpKind::Put, Some(_)) => "put with signal",
        };
        let hinted = if self.hinted { "hinted " } else { "" };
        write!(f, "a {hinted}{name} ({size} B, rank {reader} to {writer}")?;
        if self.set != 0 {
            write!(f, ", set {}", self.set)?;
        }
        match self.context {
            0 => write!(f, ")"),
            context => write!(f, ", context {context})"),
        }
    }
}

/// How much of a rank's three windows the plan has taken.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub source: usize,
    pub destination: usize,
    pub words: usize,
}

#[derive(Clone)]
pub struct Plan {
    pub me: u32,
    /// Those that this rank is an end of.
    pub ops: Vec<Op>,
    /// The most requests in flight on a lane. At first it is well within what R24 promises.
    pub depth: usize,
    /// Whether ranges lie at odd offsets, a byte or so apart.
    pub unaligned: bool,
    pub signal_flags: MrFlags,
    /// How many contexts the operations of all ranks use.
    pub contexts: u32,
    extents: Vec<Extent>,
    numbered: usize,
}

impl Plan {
    pub fn empty(me: u32, ranks: u32) -> Self {
        Self {
            me,
            ops: Vec::new(),
            depth: 16,
            unaligned: false,
            signal_flags: MrFlags::NONE.force_strong_order(true),
            contexts: 1,
            extents: vec![Extent::default(); ranks as usize],
            numbered: 0,
        }
    }

    /// Gives each operation ranges of its own, with untouched bytes between them.
    #[must_use]
    pub fn with(mut self, ops: impl IntoIterator<Item = Op>) -> Self {
        let unaligned = self.unaligned;
        let take = |end: &mut usize, size: usize, gap: usize| {
            let start = match (*end, unaligned) {
                (0, _) => 0,
                (end, true) => end + gap,
                (end, false) => (end + gap).next_multiple_of(8),
            };
            *end = start + size;
            start
        };
        for mut op in ops {
            let (reader, writer) = op.ends();
            if op.has_ranges() {
                // The gaps differ, so that to confuse the two offsets shows.
                let from = take(&mut self.extents[reader as usize].source, op.size, 9);
                let to = take(&mut self.extents[writer as usize].destination, op.size, 2);
                op = op.between(Spot::new(SOURCE, from), Spot::new(DESTINATION, to));
            }
            if let Some(signal) = &mut op.signal {
                let words = &mut self.extents[op.to as usize].words;
                if !signal.shared {
                    signal.word = Spot::new(SIGNALS, 8 * *words);
                }
                *words = (signal.word.offset / 8 + 1).max(*words);
            }
            self.push(op);
        }
        self
    }

    /// Adds operations whose ranges and words the case has chosen. None may overlap.
    #[must_use]
    pub fn with_placed(mut self, ops: impl IntoIterator<Item = Op>) -> Self {
        ops.into_iter().for_each(|op| self.push(op));
        self
    }

    fn push(&mut self, mut op: Op) {
        (op.number, self.numbered) = (self.numbered, self.numbered + 1);
        self.contexts = self.contexts.max(op.context + 1);
        if op.from == self.me || op.to == self.me {
            self.ops.push(op);
        }
    }

    /// The size of the windows, which is the same on every rank and never 0.
    pub fn extent(&self) -> Extent {
        let most = |part: fn(&Extent) -> usize| self.extents.iter().map(part).fold(1, usize::max);
        Extent {
            source: most(|extent| extent.source),
            destination: most(|extent| extent.destination),
            words: most(|extent| extent.words),
        }
    }
}
