//! Which proxy a rig tests.

use std::fmt;

use ginproof_fakes::Rig;
use ginproof_fakes::gpu::Gpu;
use ginproof_proxy::Proxy;
use ginproof_seams::Status;
use ginproof_seams::abi::gin::ExportedGin;
use ginproof_seams::gin::Gin;

/// Something that a case needs and that not every proxy has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Feature {
    /// This layout of the GPU context.
    Layout(i32),
    /// Descriptors of version 3, which have 8 words.
    ShortDescriptors,
    /// More than one descriptor a tick, and the aggregation hint.
    Batching,
    /// A list of peers in place of a stride.
    PeerList,
    /// An abort flag in `connect`.
    AbortFlag,
    /// Counters and consumed indices in memory that GDRCopy maps.
    GdrCopy,
    /// Rings that start at an index other than 0.
    FirstIndex,
    /// Calls to CUDA, where the case chooses the runtime.
    Cuda,
    /// `getGinProperties`.
    Properties,
    /// A backend version, by which the host chooses the layout.
    BackendVersion,
    /// Descriptors of version 2, whose signals may be weak.
    WeakSignals,
    /// One call of the plugin's progress in a tick, and not one for each context or peer.
    OneProgress,
    /// A `listen` and a `connect` of its own. Without them the host calls the plugin's.
    Connection,
    /// Contexts of the plugin's, which the proxy creates, asks for errors and destroys.
    PluginContexts,
    /// Slots of 16 words.
    LongSlots,
    /// Gets and flushes.
    Gets,
    /// Contexts with no signals or no counters.
    EmptyPools,
    /// Signals that name a window and an offset.
    VaSignals,
    /// More than one context in a set.
    SeveralContexts,
    /// Counter and signal ids of more than 16 bits.
    WideIds,
    /// Inline puts that are not known to crash it (G18). A case about them runs all the same.
    SoundInlinePuts,
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Layout(version) => write!(f, "GPU context v{version}"),
            Self::ShortDescriptors => f.write_str("short descriptors"),
            Self::Batching => f.write_str("poll batches"),
            Self::PeerList => f.write_str("a list of peers"),
            Self::AbortFlag => f.write_str("an abort flag"),
            Self::GdrCopy => f.write_str("GDRCopy"),
            Self::FirstIndex => f.write_str("rings that start past index 0"),
            Self::Cuda => f.write_str("CUDA"),
            Self::Properties => f.write_str("getGinProperties"),
            Self::BackendVersion => f.write_str("a backend version"),
            Self::WeakSignals => f.write_str("weak signals"),
            Self::OneProgress => f.write_str("one progress call a tick"),
            Self::Connection => f.write_str("a proxy that connects by itself"),
            Self::PluginContexts => f.write_str("contexts in the plugin"),
            Self::LongSlots => f.write_str("slots of 16 words"),
            Self::Gets => f.write_str("gets and flushes"),
            Self::EmptyPools => f.write_str("contexts without signals or counters"),
            Self::VaSignals => f.write_str("VA signals"),
            Self::SeveralContexts => f.write_str("several contexts in a set"),
            Self::WideIds => f.write_str("ids of more than 16 bits"),
            Self::SoundInlinePuts => f.write_str("inline puts that work"),
        }
    }
}

/// A proxy that cases can run on.
pub trait Subject: Send + Sync {
    /// Whether it has `feature`.
    fn has(&self, feature: Feature) -> bool;

    /// Starts it on the rig's fakes, as they and the parameters are configured now.
    fn start(&self, rig: &Rig) -> Box<dyn Gin>;

    /// Has its C table destroy a null context, which [`Gin`] cannot express. By
    /// default this uses the table that ginproof exports a proxy through.
    fn destroy_null_context(&self, rig: &Rig) -> Result<(), Status> {
        ExportedGin::new(self.start(rig).into())?
            .imported(15)
            .ok_or(Status::Internal)?
            .destroy_null_context()
    }

    /// Is called for each new set of contexts, with the fake GPU of each context.
    fn created(&self, _rig: &Rig, _gpus: &[Gpu]) {}
}

/// Our own proxy: the subject of a rig that was given no other.
#[derive(Clone, Copy, Debug, Default)]
pub struct Own;

impl Subject for Own {
    fn has(&self, _: Feature) -> bool {
        true
    }

    fn start(&self, rig: &Rig) -> Box<dyn Gin> {
        Box::new(Proxy::start(rig.nic(), rig.host()))
    }
}
