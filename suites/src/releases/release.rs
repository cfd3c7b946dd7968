//! How the releases differ.

use crate::proxy::Feature;

/// A release of NCCL.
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
}

/// The releases that we have run, oldest first.
#[rustfmt::skip]
const RELEASES: [Release; 4] = [
    Release { version: 23007, gin: 14, rma: 14, layouts: 2, descriptors: 2, batching: false },
    Release { version: 23102, gin: 14, rma: 15, layouts: 2, descriptors: 2, batching: true },
    Release { version: 23203, gin: 14, rma: 16, layouts: 3, descriptors: 2, batching: true },
    Release { version: 23207, gin: 15, rma: 17, layouts: 3, descriptors: 3, batching: true },
];

impl Release {
    /// The release, and whether it is in the table. For any other, what its symbols don't show is
    /// taken from the newest release in the table whose GIN and RMA tables are no newer.
    pub fn of(version: u32, gin: u32, rma: u32, layouts: i32) -> (Self, bool) {
        let is_no_newer = |row: &&Self| row.gin <= gin && row.rma <= rma;
        let like = RELEASES.iter().rfind(is_no_newer).unwrap_or(&RELEASES[0]);
        let release = Self {
            version,
            gin,
            rma,
            layouts,
            ..*like
        };
        (release, RELEASES.contains(&release))
    }

    /// Such as `NCCL 2.32.3`.
    pub fn name(&self) -> String {
        name_of(self.version)
    }

    /// The versions of its tables, contexts and descriptors, for a report's heading.
    pub fn interface(&self) -> String {
        format!(
            "GIN v{}, RMA v{}, contexts to v{}, descriptors to v{}",
            self.gin, self.rma, self.layouts, self.descriptors
        )
    }

    /// Whether its proxy has `feature`.
    pub fn has(&self, feature: Feature) -> bool {
        match feature {
            Feature::Layout(layout) => layout <= self.layouts,
            Feature::ShortDescriptors => self.descriptors >= 3,
            Feature::Batching => self.batching,
            Feature::PeerList | Feature::AbortFlag => self.gin >= 15,
            Feature::GdrCopy | Feature::FirstIndex => false,
        }
    }
}

pub(super) fn name_of(version: u32) -> String {
    let (major, minor, patch) = (version / 10_000, version / 100 % 100, version % 100);
    format!("NCCL {major}.{minor}.{patch}")
}
