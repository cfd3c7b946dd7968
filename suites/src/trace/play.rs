//! Playing a trace on a proxy, and finding the first difference.

use std::num::NonZeroU64;

use ginproof_fakes::Rig;
use ginproof_fakes::rma::{Action, Op};
use ginproof_seams::rma::{self, Mr, Request};
use ginproof_seams::{PointerType, Status};
use serde::{Deserialize, Serialize};
use serde_json::Value;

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
    let differs = |line, field: &str, expected: &str, actual: String| {
        let (field, expected) = (field.to_owned(), expected.to_owned());
        ReplayError::Differs(Difference {
            line,
            field,
            expected,
            actual,
        })
    };
    let mut player = Player::start(rig, trace.setup)
        .map_err(|status| differs(1, "setup", "success", status.to_string()))?;
    for &(line, ref step) in &trace.steps {
        match step {
            Line::Setup(_) => {}
            Line::Post(post) if player.post(post) => {}
            Line::Post(_) => {
                return Err(differs(line, "post", "a free slot", "a full ring".into()));
            }
            Line::Finish(requests) => {
                if let Some(number) = requests.iter().find(|&&number| !player.finish(number)) {
                    let actual = format!("request {number} is not");
                    return Err(differs(
                        line,
                        "finish",
                        "requests that are in flight",
                        actual,
                    ));
                }
            }
            Line::Tick(expected) => {
                let actual = player.tick().map_err(|status| {
                    let logs = rig.take_logs();
                    let cause = logs.warnings().last().map(|text| format!(" ({text})"));
                    differs(
                        line,
                        "tick",
                        "success",
                        format!("{status}{}", cause.unwrap_or_default()),
                    )
                })?;
                if actual != *expected {
                    let [expected, actual] =
                        [expected, &actual].map(|tick| serde_json::json!(tick));
                    let (field, expected, actual) = first_difference("", &expected, &actual);
                    return Err(differs(
                        line,
                        field.trim_start_matches('.'),
                        &expected,
                        actual,
                    ));
                }
            }
        }
    }
    Ok(())
}

fn features(trace: &Trace) -> impl Iterator<Item = Feature> {
    let is_short = |(_, step): &(usize, Line)| matches!(step, Line::Post(post) if is_short(post));
    [
        Some(Feature::Layout(trace.setup.backend_version)),
        (trace.setup.poll_batch > 1).then_some(Feature::Batching),
        trace
            .steps
            .iter()
            .any(is_short)
            .then_some(Feature::ShortDescriptors),
    ]
    .into_iter()
    .flatten()
}

fn is_short(post: &Post) -> bool {
    post.words[0].0 >> 1 & 0xF >= 3
}

/// The path to the first leaf where two values differ, and both leaves.
fn first_difference(path: &str, expected: &Value, actual: &Value) -> (String, String, String) {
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
            index.map(|index| {
                (
                    format!("{path}[{index}]"),
                    left.get(index),
                    right.get(index),
                )
            })
        }
        _ => None,
    };
    let show = |value: Option<&Value>| value.map_or_else(|| "nothing".to_owned(), Value::to_string);
    match inner {
        Some((path, Some(expected), Some(actual))) => first_difference(&path, expected, actual),
        Some((path, expected, actual)) => (path, show(expected), show(actual)),
        None => (path.to_owned(), expected.to_string(), actual.to_string()),
    }
}

/// Plays the lines of a trace one at a time, and reports each tick as a trace has it.
pub struct Player<'rig> {
    rig: &'rig Rig,
    setup: Setup,
    session: Session<'rig>,
}

impl<'rig> Player<'rig> {
    /// Configures the rig as `setup` says, and creates the contexts.
    pub fn start(rig: &'rig Rig, setup: Setup) -> Result<Self, Status> {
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
        let Setup {
            ranks, counters, ..
        } = self.setup;
        let gpus = self.session.gpus().iter();
        Ok(Tick {
            calls: self
                .rig
                .nic()
                .take_ops()
                .into_iter()
                .map(|op| self.call(op))
                .collect(),
            consumed: gpus
                .clone()
                .map(|gpu| (0..ranks).map(|peer| gpu.consumed(peer)).collect())
                .collect(),
            counters: gpus
                .map(|gpu| (0..counters).map(|id| gpu.counter(id)).collect())
                .collect(),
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
        match self
            .rig
            .nic()
            .registration(mr)
            .map(|about| about.region.pointer_type())
        {
            None => Window::Handle(Hex(mr.0)),
            Some(PointerType::HOST) => Window::Staging,
            Some(_) => Window::Signals,
        }
    }
}
