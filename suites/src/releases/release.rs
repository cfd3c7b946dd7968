//! How the releases differ.

use crate::proxy::Feature;

/// A release of NCCL or RCCL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Release {
    /// As `ncclGetVersion` has it.
    pub version: u32,
    gin: u32,
    rma: u32,
    /// The newest layout of GPU context.
    layouts: i32,
    /// The newest version of descriptor.
    descriptors: u8,
    batching: bool,
    /// Whether it calls HIP, and so is RCCL.
    hip: bool,
}

/// The releases that we have run, oldest first. Before GIN v14 a proxy calls no RMA table, and
/// before v13 its descriptors have no version.
#[rustfmt::skip]
const RELEASES: [Release; 7] = [
    Release { version: 22809, gin: 11, rma: 14, layouts: 1, descriptors: 0, batching: false, hip: false },
    Release { version: 22907, gin: 12, rma: 14, layouts: 1, descriptors: 0, batching: false, hip: false },
    Release { version: 23004, gin: 13, rma: 14, layouts: 1, descriptors: 1, batching: false, hip: false },
    Release { version: 23007, gin: 14, rma: 14, layouts: 2, descriptors: 2, batching: false, hip: false },
    Release { version: 23102, gin: 14, rma: 15, layouts: 2, descriptors: 2, batching: true, hip: false },
    Release { version: 23203, gin: 14, rma: 16, layouts: 3, descriptors: 2, batching: true, hip: false },
    Release { version: 23207, gin: 15, rma: 17, layouts: 3, descriptors: 3, batching: true, hip: false },
];

impl Release {
    /// The release, and whether it is in the table. For any other, what its symbols don't show is
    /// taken from the newest release in the table whose GIN and RMA tables are no newer.
    pub fn of(version: u32, gin: u32, rma: u32, layouts: i32, hip: bool) -> (Self, bool) {
        let is_no_newer = |row: &&Self| row.gin <= gin && row.rma <= rma;
        let like = RELEASES.iter().rfind(is_no_newer).unwrap_or(&RELEASES[0]);
        let release = Self {
            version,
            gin,
            rma,
            layouts,
            hip,
            ..*like
        };
        (release, RELEASES.contains(&release))
    }

    /// Such as `NCCL 2.32.3`.
    pub fn name(&self) -> String {
        let name = name_of(self.version);
        if self.hip {
            name.replace("NCCL", "RCCL")
        } else {
            name
        }
    }

    /// The versions of its tables, contexts and descriptors, for a report's heading.
    pub fn interface(&self) -> String {
        let rma = (self.gin >= 14).then(|| format!("RMA v{}, ", self.rma));
        let descriptors = match self.descriptors {
            0 => "descriptors of 64 bytes".to_owned(),
            newest => format!("descriptors to v{newest}"),
        };
        let (gin, rma, layouts) = (self.gin, rma.unwrap_or_default(), self.layouts);
        format!("GIN v{gin}, {rma}contexts to v{layouts}, {descriptors}")
    }

    /// Whether its proxy has `feature`.
    pub fn has(&self, feature: Feature) -> bool {
        match feature {
            Feature::Layout(layout) => layout <= self.layouts,
            Feature::ShortDescriptors => self.descriptors >= 3,
            Feature::Batching => self.batching,
            Feature::PeerList | Feature::AbortFlag => self.gin >= 15,
            Feature::WeakSignals => self.descriptors >= 2,
            Feature::Properties | Feature::BackendVersion | Feature::OneProgress => self.gin >= 14,
            Feature::Connection | Feature::PluginContexts | Feature::EmptyPools => self.gin >= 13,
            Feature::LongSlots | Feature::Gets => self.gin >= 13,
            Feature::VaSignals | Feature::SeveralContexts => self.gin >= 12,
            Feature::WideIds | Feature::SoundInlinePuts => self.gin >= 12,
            Feature::Cuda => !self.hip,
            Feature::GdrCopy | Feature::FirstIndex => false,
        }
    }
}

pub(super) fn name_of(version: u32) -> String {
    let (major, minor, patch) = (version / 10_000, version / 100 % 100, version % 100);
    format!("NCCL {major}.{minor}.{patch}")
}
