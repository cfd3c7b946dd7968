//! Playing a trace on a proxy, and finding the first difference.

use std::num::NonZeroU64;

use ginproof_fakes::Rig;
use ginproof_fakes::gpu::Gpu;
use ginproof_fakes::rma::{Action, Op};
use ginproof_seams::rma::{self, Mr, Request};
use ginproof_seams::{PointerType, Status};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::format::{DataCall, Hex, Line, Place, Post, Setup, SignalOp, Tick, Window};
use super::read::Trace;
use crate::proxy::{Feature, ProxyRig, Session};

/// Where a proxy first departs from a trace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Difference {
    /// The line of the file, from 1.
    pub line: usize,
    /// Which value differs, such as `calls[2].size`.
    pub field: String,
    /// What the trace has there.
    pub expected: String,
    /// What the proxy did.
    pub actual: String,
}

impl Difference {
    /// A difference on the setup line. [`replay`] corrects the line for a later one.
    fn new(field: &str, expected: impl ToString, actual: impl ToString) -> Self {
        Self {
            line: 1,
            field: field.trim_start_matches('.').to_owned(),
            expected: expected.to_string(),
            actual: actual.to_string(),
        }
    }
}

/// Why a trace did not replay.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReplayError {
    /// The proxy did something else.
    #[error("line {}: {}: expected {}, actual {}", .0.line, .0.field, .0.expected, .0.actual)]
    Differs(Difference),
    /// The trace uses something that this proxy lacks.
    #[error("it needs {0}")]
    Needs(Feature),
}

/// Replays `trace` on the rig's proxy. The rig should be fresh.
pub fn replay(rig: &Rig, trace: &Trace) -> Result<(), ReplayError> {
    if let Some(feature) = features(trace).find(|&feature| !rig.has(feature)) {
        return Err(ReplayError::Needs(feature));
    }
    let mut player = Player::start(rig, trace.setup)
        .map_err(|status| ReplayError::Differs(Difference::new("setup", "success", status)))?;
    trace.steps.iter().try_for_each(|&(line, ref step)| {
        let on_line = |difference| ReplayError::Differs(Difference { line, ..difference });
        player.play(step).map_err(on_line)
    })
}

fn features(trace: &Trace) -> impl Iterator<Item = Feature> {
    let posts = trace.steps.iter().filter_map(|(_, step)| match step {
        Line::Post(post) => Some(post),
        _ => None,
    });
    let has_short = posts.clone().any(is_short);
    let features = [
        Some(Feature::Layout(trace.setup.backend_version)),
        (trace.setup.poll_batch > 1).then_some(Feature::Batching),
        has_short.then_some(Feature::ShortDescriptors),
        (trace.setup.contexts > 1).then_some(Feature::SeveralContexts),
    ];
    let of_posts = posts.flat_map(features_of_post);
    features.into_iter().chain(of_posts).flatten()
}

fn features_of_post(post: &Post) -> [Option<Feature>; 4] {
    let field =
        |word: usize, shift: u32, bits: u32| post.words[word].0 >> shift & ((1 << bits) - 1);
    let has = |bits: u64| field(7, 8, 16) & bits != 0;
    let (counts, signals, is_va, is_get_or_flush) = (has(0x04), has(0x18), has(0x20), has(0xC0));
    let is_weak = signals && field(0, 1, 4) >= 2 && field(6, 1, 1) == 0;
    let is_wide = (counts && field(5, 17, 7) != 0) || (signals && !is_va && field(5, 40, 8) != 0);
    [
        is_get_or_flush.then_some(Feature::Gets),
        is_va.then_some(Feature::VaSignals),
        is_weak.then_some(Feature::WeakSignals),
        is_wide.then_some(Feature::WideIds),
    ]
}

fn is_short(post: &Post) -> bool {
    post.words[0].0 >> 1 & 0xF >= 3
}

/// The path to the first leaf where two values differ, and both leaves.
fn first_difference(path: &str, expected: &Value, actual: &Value) -> Difference {
    let inner = match (expected, actual) {
        (Value::Object(left), Value::Object(right)) => {
            // A different operation explains every other difference.
            let mut keys = ["op"]
                .into_iter()
                .chain(left.keys().chain(right.keys()).map(String::as_str));
            let key = keys.find(|&key| left.get(key) != right.get(key));
            key.map(|key| (format!("{path}.{key}"), left.get(key), right.get(key)))
        }
        (Value::Array(left), Value::Array(right)) => {
            let index = (0..left.len().max(right.len())).find(|&i| left.get(i) != right.get(i));
            index.map(|i| (format!("{path}[{i}]"), left.get(i), right.get(i)))
        }
        _ => None,
    };
    let show = |value: Option<&Value>| value.map_or_else(|| "nothing".to_owned(), Value::to_string);
    match inner {
        Some((path, Some(expected), Some(actual))) => first_difference(&path, expected, actual),
        Some((path, expected, actual)) => Difference::new(&path, show(expected), show(actual)),
        None => Difference::new(path, expected, actual),
    }
}

/// Plays the lines of a trace one at a time, and reports each tick as a trace has it.
pub(super) struct Player<'rig> {
    rig: &'rig Rig,
    setup: Setup,
    session: Session<'rig>,
}

impl<'rig> Player<'rig> {
    /// Configures the rig as `setup` says, and creates the contexts.
    pub fn start(rig: &'rig Rig, setup: Setup) -> Result<Self, Status> {
        rig.use_nccl_depth();
        rig.set_param("NCCL_GIN_PROXY_QUEUE_SIZE", setup.queue_size);
        rig.set_param("NCCL_GIN_PROXY_POLL_BATCH", setup.poll_batch);
        rig.nic().configure(|nic| {
            nic.dmabuf = false;
            nic.max_recvs = setup.max_recvs as i32;
            nic.flush_returns_request = setup.flush_returns_request;
        });
        let config = rig
            .config()
            .layout(setup.backend_version)
            .contexts(setup.contexts as i32);
        let config = config
            .signals(setup.signals as i32)
            .counters(setup.counters as i32);
        Ok(Self {
            rig,
            setup,
            session: rig.try_connect(setup.ranks)?.create(config)?,
        })
    }

    /// Plays one line, and compares the result with what the line says.
    fn play(&mut self, line: &Line) -> Result<(), Difference> {
        match line {
            Line::Setup(_) => Ok(()),
            Line::Post(post) if self.post(post) => Ok(()),
            Line::Post(_) => Err(Difference::new("post", "a free slot", "a full ring")),
            Line::Finish(requests) => {
                let Some(number) = requests.iter().find(|&&number| !self.finish(number)) else {
                    return Ok(());
                };
                let expected = "requests that are in flight";
                let actual = format!("request {number} is not");
                Err(Difference::new("finish", expected, actual))
            }
            Line::Tick(expected) => match self.tick() {
                Ok(actual) if actual == *expected => Ok(()),
                Ok(actual) => Err(first_difference("", &json!(expected), &json!(actual))),
                Err(status) => {
                    let logs = self.rig.take_logs();
                    let cause = logs.warnings().last().map(|text| format!(" ({text})"));
                    let actual = format!("{status}{}", cause.unwrap_or_default());
                    Err(Difference::new("tick", "success", actual))
                }
            },
        }
    }

    /// Writes a descriptor, and says whether its ring had room.
    pub fn post(&self, post: &Post) -> bool {
        let mut words: Vec<u64> = post.words.iter().map(|word| word.0).collect();
        words.resize(if is_short(post) { 8 } else { 16 }, 1);
        let posting = self.session.gpus()[post.context as usize].try_begin(post.peer, words);
        posting.map(|posting| posting.finish()).is_some()
    }

    /// Finishes a request, and says whether it was in flight.
    pub fn finish(&self, number: u64) -> bool {
        let nic = self.rig.nic();
        let request = NonZeroU64::new(number)
            .map(Request)
            .filter(|&it| nic.is_in_flight(it));
        request.map(|request| nic.complete(request)).is_some()
    }

    /// Makes one progress call.
    pub fn tick(&mut self) -> Result<Tick, Status> {
        self.session.progress()?;
        let (setup, gpus) = (self.setup, self.session.gpus());
        let consumed = |gpu: &Gpu| (0..setup.ranks).map(|peer| gpu.consumed(peer)).collect();
        let counters = |gpu: &Gpu| (0..setup.counters).map(|id| gpu.counter(id)).collect();
        let ops = self.rig.nic().take_ops();
        Ok(Tick {
            calls: ops.into_iter().map(|op| self.call(op)).collect(),
            consumed: gpus.iter().map(consumed).collect(),
            counters: gpus.iter().map(counters).collect(),
        })
    }

    fn call(&self, op: Op) -> DataCall {
        let (transfer, signal) = (op.transfer(), op.signal());
        let (name, window) = match op.action {
            Action::Put(_) => ("put", None),
            Action::PutSignal(..) => ("put_signal", None),
            Action::Get(_) => ("get", None),
            Action::Flush(mr) => ("flush", Some(self.window(mr))),
            _ => ("unknown", None),
        };
        DataCall {
            op: name.to_owned(),
            context: op.lane.context,
            peer: op.lane.peer,
            size: transfer.map(|transfer| transfer.size),
            src: transfer
                .filter(|_| op.inline.is_none())
                .map(|transfer| self.place(transfer.source)),
            inline: op.inline.map(Hex),
            dst: transfer.map(|transfer| self.place(transfer.destination)),
            signal: signal.map(|signal| self.place(signal.place)),
            signal_op: signal.map(|signal| match signal.op {
                rma::SignalOp::Inc => SignalOp::Inc,
                rma::SignalOp::Add => SignalOp::Add,
            }),
            value: signal.map(|signal| Hex(signal.value)),
            strong: signal.map(|signal| signal.strong),
            hint: transfer.map(|transfer| transfer.more_follows),
            window,
            request: op.request.map(|request| request.0.get()),
        }
    }

    fn place(&self, place: rma::Place) -> Place {
        Place {
            window: self.window(place.mr),
            offset: Hex(place.offset),
        }
    }

    /// Only the proxy registers anything: its signals on the GPU, its staging on the host.
    fn window(&self, mr: Mr) -> Window {
        let registration = self.rig.nic().registration(mr);
        match registration.map(|it| it.region.pointer_type()) {
            None => Window::Handle(Hex(mr.0)),
            Some(PointerType::HOST) => Window::Staging,
            Some(_) => Window::Signals,
        }
    }
}
