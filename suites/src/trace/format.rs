//! The lines of a trace file.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// One line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Line {
    /// The first line.
    Setup(Setup),
    /// The GPU writes a descriptor.
    Post(Post),
    /// From now on the plugin reports these requests as done.
    Finish(Vec<u64>),
    /// One progress call, and what it must do.
    Tick(Tick),
}

/// The proxy and the plugin that a trace runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    /// The version of the file format.
    pub format: u32,
    /// Ranks in the communicator.
    pub ranks: u32,
    /// Contexts in the set.
    pub contexts: u32,
    /// Signals in each context.
    pub signals: u32,
    /// Counters in each context.
    pub counters: u32,
    /// The layout of the GPU context.
    pub backend_version: i32,
    /// The plugin's `maxRecvs`.
    pub max_recvs: u32,
    /// `NCCL_GIN_PROXY_QUEUE_SIZE`.
    pub queue_size: i64,
    /// `NCCL_GIN_PROXY_POLL_BATCH`.
    pub poll_batch: i64,
    /// Whether the plugin's flush takes a request, or is done at once.
    pub flush_returns_request: bool,
}

/// A descriptor that the GPU writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Post {
    /// The context.
    pub context: u32,
    /// The ring.
    pub peer: u32,
    /// Its first 8 words. Below descriptor version 3 the other 8 are written as 1.
    pub words: [Hex; 8],
}

/// What one tick did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tick {
    /// Its data calls, in order.
    pub calls: Vec<DataCall>,
    /// The consumed indices afterwards, by context and peer.
    pub consumed: Vec<Vec<u32>>,
    /// The counters afterwards, by context and id.
    pub counters: Vec<Vec<u64>>,
}

/// A data call. The fields that its `op` doesn't have are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct DataCall {
    /// `put`, `put_signal`, `get` or `flush`.
    pub op: String,
    /// The context.
    pub context: u32,
    /// The peer.
    pub peer: u32,
    /// The bytes to move.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// Where they are, unless they are inline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub src: Option<Place>,
    /// The bytes that the plugin found at an inline put's source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inline: Option<Hex>,
    /// Where they go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dst: Option<Place>,
    /// The signal's word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<Place>,
    /// What is done to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal_op: Option<SignalOp>,
    /// The signal's operand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Hex>,
    /// Whether the signal is strong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strong: Option<bool>,
    /// The aggregation hint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<bool>,
    /// The window that a flush names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    /// The request, numbered from 1; null for a flush that is done at once.
    pub request: Option<u64>,
}

/// A byte of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Place {
    /// The window.
    pub window: Window,
    /// Bytes from its start.
    pub offset: Hex,
}

/// What a signal does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SignalOp {
    /// Adds 1.
    Inc,
    /// Adds the value.
    Add,
}

/// A window in a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// The proxy's own signal region: `"signals"`.
    Signals,
    /// The proxy's own staging for inline values: `"staging"`.
    Staging,
    /// A handle that was passed through from the descriptor.
    Handle(Hex),
}

/// A 64-bit value, written as a string because JSON readers round large numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hex(pub u64);

impl Hex {
    fn parse<E: de::Error>(text: &str) -> Result<Self, E> {
        let digits = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"));
        let digits = digits.filter(|digits| !digits.starts_with('+'));
        let value = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
        let unexpected = de::Unexpected::Str(text);
        value
            .map(Self)
            .ok_or_else(|| E::invalid_value(unexpected, &"64 bits of hex, as in \"0x1f\""))
    }
}

impl fmt::Display for Hex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Hex {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?)
    }
}

impl Serialize for Window {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Signals => serializer.serialize_str("signals"),
            Self::Staging => serializer.serialize_str("staging"),
            Self::Handle(handle) => handle.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Window {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match String::deserialize(deserializer)?.as_str() {
            "signals" => Ok(Self::Signals),
            "staging" => Ok(Self::Staging),
            handle => Hex::parse::<D::Error>(handle)
                .map(Self::Handle)
                .map_err(|_| {
                    let expected = "\"signals\", \"staging\" or a handle in hex";
                    de::Error::invalid_value(de::Unexpected::Str(handle), &expected)
                }),
        }
    }
}
