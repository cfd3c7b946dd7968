//! Which call of which process a run fails.

use std::fmt;
use std::str::FromStr;

use ginproof_fakes::Fault;

/// A fault in one of a command's processes. It reads and prints as `once:9`, or as
/// `once:9@2` in the second process to use HIP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultTarget {
    /// The call, and what follows it.
    pub fault: Fault,
    /// The process, from 1.
    pub process: usize,
}

impl FaultTarget {
    /// The variable that tells the library which call to fail.
    pub const VARIABLE: &str = "GINPROOF_HIP_FAULT";
}

impl fmt::Display for FaultTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.process {
            1 => write!(f, "{}", self.fault),
            process => write!(f, "{}@{process}", self.fault),
        }
    }
}

impl FromStr for FaultTarget {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (fault, process) = text.split_once('@').unwrap_or((text, "1"));
        let number = process.trim().parse().ok().filter(|&number| number > 0);
        Ok(Self {
            fault: Fault::from_str(fault).map_err(|bad| bad.to_string())?,
            process: number.ok_or(format!("{process:?} is not a process: they count from 1"))?,
        })
    }
}
