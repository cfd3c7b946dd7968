//! The variables that the proxy obeys.

use ginproof_seams::params::{Param, Params};
use ginproof_seams::rma::MAX_REQUESTS;

use crate::Error;
use crate::channel::Slot;

/// NCCL's way to write "no choice made".
const UNSET: i64 = -1;

/// The value of [`RING_SLOTS`] that asks for NCCL's depth: the queue size.
const AS_NCCL: i64 = 0;

/// Enough that a block of 256 threads seldom waits for a credit.
const DEEP_RING_SLOTS: u64 = 256;
/// The pinned memory up to which the rings of one set of contexts are deepened unasked.
const DEEP_RING_BUDGET: u64 = 16 << 20;

const QUEUE_SIZE: Param = Param {
    name: "NCCL_GIN_PROXY_QUEUE_SIZE",
    default: UNSET,
};
const RING_SLOTS: Param = Param {
    name: "GINPROOF_RING_SLOTS",
    default: UNSET,
};
const POLL_BATCH: Param = Param {
    name: "NCCL_GIN_PROXY_POLL_BATCH",
    default: 32,
};
const DMABUF_ENABLE: Param = Param {
    name: "NCCL_DMABUF_ENABLE",
    default: 1,
};
const DATA_DIRECT: Param = Param {
    name: "NCCL_IB_DATA_DIRECT",
    default: 1,
};

/// Read once, as NCCL does, so that no two contexts disagree.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    queue_size: i64,
    ring_slots: i64,
    /// At least 1, and never narrowed (P10, G5).
    pub poll_batch: u64,
    pub dmabuf: bool,
    pub data_direct: bool,
}

impl Settings {
    pub fn read(params: &dyn Params) -> Self {
        Self {
            queue_size: QUEUE_SIZE.read(params),
            ring_slots: RING_SLOTS.read(params),
            poll_batch: POLL_BATCH.read(params).max(1).unsigned_abs(),
            dmabuf: DMABUF_ENABLE.read(params) != 0,
            data_direct: DATA_DIRECT.read(params) != 0,
        }
    }

    /// The requests that a ring may have with the plugin, and NCCL's slots (P6). It is a power
    /// of two, because kernels mask the index (G4).
    pub fn queue_size(self, max_recvs: i32) -> Result<u64, Error> {
        let recvs = u64::try_from(max_recvs).ok().filter(|&recvs| recvs != 0);
        let limit = recvs.ok_or(Error::MaxRecvs(max_recvs))? * u64::from(MAX_REQUESTS);
        let default = 1 << limit.ilog2();
        let asked = self.queue_size;
        if asked == UNSET {
            return Ok(default);
        }
        let reason = match u64::try_from(asked) {
            Ok(0) | Err(_) => "is not positive".to_owned(),
            Ok(size) if size > limit => format!("is above the plugin's {limit} requests"),
            Ok(size) if size.is_power_of_two() => return Ok(size),
            Ok(_) => "is not a power of two".to_owned(),
        };
        tracing::info!("{} {asked} {reason}; using {default}", QUEUE_SIZE.name);
        Ok(default)
    }

    /// The slots that a kernel may fill in each of `rings`, which is not 0 (P6). With more than
    /// `queue_size` it reads its credits across the bus less often, which is what bounds a busy ring.
    pub fn ring_slots(self, queue_size: u64, rings: u64) -> u64 {
        let (name, asked) = (RING_SLOTS.name, self.ring_slots);
        if asked == UNSET && self.queue_size == UNSET {
            let affordable = DEEP_RING_BUDGET / size_of::<Slot>() as u64 / rings;
            let most = 1 << affordable.max(queue_size).ilog2();
            return DEEP_RING_SLOTS.clamp(queue_size, most);
        }
        match u64::try_from(asked) {
            Ok(slots) if slots.is_power_of_two() && slots >= queue_size => return slots,
            _ if matches!(asked, UNSET | AS_NCCL) => {}
            _ => tracing::warn!(
                "{name} {asked} is not 0, or a power of two from {queue_size} up; using {queue_size}"
            ),
        }
        queue_size
    }
}

#[cfg(test)]
mod tests {
    use ginproof_seams::params::MockParams;
    use tracing_test::traced_test;

    use super::*;

    fn with(param: Param, text: &str) -> Settings {
        let (mut params, text) = (MockParams::new(), text.to_owned());
        let value = move |name: &str| (name == param.name).then(|| text.clone());
        params.expect_get().returning(value);
        Settings::read(&params)
    }

    /// Checks the level and the end of each line.
    fn are(lines: &[&str], expected: &[(&str, &str)]) -> Result<(), String> {
        let fits = |(line, (level, end)): (&&str, &(&str, &str))| {
            line.contains(level) && line.ends_with(end)
        };
        let all_fit = lines.len() == expected.len() && lines.iter().zip(expected).all(fits);
        all_fit.then_some(()).ok_or_else(|| lines.join("\n"))
    }

    /// P6.
    #[test]
    #[traced_test]
    fn a_queue_size_that_is_not_obeyed_gets_its_reason() {
        for size in ["-1", "-2", "0", "32", "64", "24", ""] {
            assert_eq!(with(QUEUE_SIZE, size).queue_size(1), Ok(32));
        }
        let expected = [
            "NCCL_GIN_PROXY_QUEUE_SIZE is set to -1",
            "NCCL_GIN_PROXY_QUEUE_SIZE is set to -2",
            "NCCL_GIN_PROXY_QUEUE_SIZE -2 is not positive; using 32",
            "NCCL_GIN_PROXY_QUEUE_SIZE is set to 0",
            "NCCL_GIN_PROXY_QUEUE_SIZE 0 is not positive; using 32",
            "NCCL_GIN_PROXY_QUEUE_SIZE is set to 32",
            "NCCL_GIN_PROXY_QUEUE_SIZE is set to 64",
            "NCCL_GIN_PROXY_QUEUE_SIZE 64 is above the plugin's 32 requests; using 32",
            "NCCL_GIN_PROXY_QUEUE_SIZE is set to 24",
            "NCCL_GIN_PROXY_QUEUE_SIZE 24 is not a power of two; using 32",
        ];
        logs_assert(|lines| are(lines, &expected.map(|text| (" INFO ", text))));
    }

    /// P7.
    #[test]
    #[traced_test]
    fn text_with_no_number_gets_a_warning_and_the_default() {
        for size in ["abc", " ", "8\0", "9223372036854775808"] {
            assert_eq!(with(QUEUE_SIZE, size).queue_size(1), Ok(32));
        }
        let expected = [
            r#"NCCL_GIN_PROXY_QUEUE_SIZE="abc" is not a 64-bit integer; using -1"#,
            r#"NCCL_GIN_PROXY_QUEUE_SIZE=" " is not a 64-bit integer; using -1"#,
            r#"NCCL_GIN_PROXY_QUEUE_SIZE="8\0" is not a 64-bit integer; using -1"#,
            r#"NCCL_GIN_PROXY_QUEUE_SIZE="9223372036854775808" is not a 64-bit integer; using -1"#,
        ];
        logs_assert(|lines| are(lines, &expected.map(|text| (" WARN ", text))));
    }

    /// P3, P7.
    #[test]
    #[traced_test]
    fn a_switch_with_no_number_stays_on_and_says_so() {
        assert!(with(DMABUF_ENABLE, "no").dmabuf && with(DATA_DIRECT, "no").data_direct);
        let expected = [
            r#"NCCL_DMABUF_ENABLE="no" is not a 64-bit integer; using 1"#,
            r#"NCCL_IB_DATA_DIRECT="no" is not a 64-bit integer; using 1"#,
        ];
        logs_assert(|lines| are(lines, &expected.map(|text| (" WARN ", text))));
    }

    #[test]
    #[traced_test]
    fn only_ring_slots_that_are_not_obeyed_get_a_warning() {
        for asked in ["-1", "0", "32", "256", "16", "48", "-64"] {
            with(RING_SLOTS, asked).ring_slots(32, 1);
        }
        with(QUEUE_SIZE, "32").ring_slots(32, 1);
        let warning = |asked| {
            format!("GINPROOF_RING_SLOTS {asked} is not 0, or a power of two from 32 up; using 32")
        };
        let expected = [16, 48, -64].map(warning);
        logs_assert(|lines| {
            let warnings = lines.iter().filter(|line| line.contains(" WARN "));
            let expected = expected.each_ref().map(|text| (" WARN ", text.as_str()));
            are(&Vec::from_iter(warnings.copied()), &expected)
        });
    }
}
