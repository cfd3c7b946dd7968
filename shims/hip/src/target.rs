//! Which call of which process a run fails.

use std::fmt;
use std::str::FromStr;

use ginproof_fakes::Fault;

use crate::site::ID_DIGITS;

/// A fault in one of a command's processes.
///
/// It reads and prints as `once:9`, or as `once:9@2` in the second process to use HIP. Where
/// numbers change from run to run, `once:a3f2c1d09b7e.3` is the third call from a call site, and
/// `@2` is the second process to make that call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultTarget {
    /// The call, and what follows it.
    pub fault: Fault,
    /// The id of a site, if only its calls are counted.
    pub site: Option<u64>,
    /// The process, from 1.
    pub process: usize,
}

impl FaultTarget {
    /// The variable that tells the library which call to fail.
    pub const VARIABLE: &str = "GINPROOF_HIP_FAULT";
}

impl fmt::Display for FaultTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let site = self.site.map(|id| format!(":{id:0ID_DIGITS$x}."));
        let fault = self.fault.to_string();
        let fault = fault.replacen(':', site.as_deref().unwrap_or(":"), 1);
        match self.process {
            1 => f.write_str(&fault),
            process => write!(f, "{fault}@{process}"),
        }
    }
}

impl FromStr for FaultTarget {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (fault, process) = text.split_once('@').unwrap_or((text, "1"));
        let number = process.trim().parse().ok().filter(|&number| number > 0);
        let (fault, site) = match with_site(fault) {
            Some((fault, site)) => (fault, Some(site)),
            None => (Fault::from_str(fault).map_err(|bad| bad.to_string())?, None),
        };
        Ok(Self {
            fault,
            site,
            process: number.ok_or(format!("{process:?} is not a process: they count from 1"))?,
        })
    }
}

fn with_site(text: &str) -> Option<(Fault, u64)> {
    let (mode, rest) = text.split_once(':')?;
    let (id, rest) = rest.split_once('.').filter(|it| it.0.len() == ID_DIGITS)?;
    let fault = format!("{mode}:{rest}").parse().ok()?;
    Some((fault, u64::from_str_radix(id, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_prints_as_it_was_read() {
        for text in [
            "once:4",
            "from:4:hipErrorOutOfMemory@2",
            "once:00f2c1d09b7e.2",
            "kind:a3f2c1d09b7e.10:hipErrorOutOfMemory@3",
        ] {
            assert_eq!(text.parse::<FaultTarget>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_bad_site_is_quoted_as_it_was_written() {
        for text in ["once:1.2", "once:a3f2c1d09b7e.0", "once:a3f2c1d09b7z.1"] {
            assert!(text.parse::<FaultTarget>().unwrap_err().contains(text));
        }
    }
}
