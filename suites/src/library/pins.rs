//! The known bugs, and exactly how each shows on each release.

/// One symptom of one bug. On its releases, its case must show it.
pub(crate) struct Pin {
    pub bug: &'static str,
    pub releases: &'static [u32],
    pub case: &'static str,
    pub symptom: &'static str,
    /// Whether other cases may show it too, since any teardown does.
    pub everywhere: bool,
}

/// What a bug is, in one line.
pub(crate) fn title(bug: &str) -> &'static str {
    match bug {
        "G1" => "A DMA-BUF descriptor leaks when the plugin refuses it twice",
        "G2" => "An unknown backend version fails late, and leaks what was made",
        "G3" => "Destroying contexts leaks their signal offsets",
        "G4" => "The queue size is not a power of two when maxRecvs is not",
        "G5" => "A poll batch of 2^31 stops all submission",
        "G6" => "A counter id is cut to 16 bits",
        "G7" => "A ring stalls at its 2^32nd descriptor",
        "G8" => "A failure while creating contexts leaks",
        "G9" => "A flush on a context with no signals passes a null handle",
        "G10" => "A half-written descriptor makes the tick spin",
        "G11" => "Inline staging is freed before it is deregistered",
        "G12" => "A descriptor that is out of range is carried out",
        "G13" => "When the plugin fails to close something, the rest leaks",
        _ => "a known bug",
    }
}

pub(crate) const PINS: &[Pin] = &[];
