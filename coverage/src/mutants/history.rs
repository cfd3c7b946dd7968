//! The verdicts of the last sweep, which show those that change from run to run.
//!
//! This is a cache beside the copy: a file that is missing or unreadable only loses the comparison.

use std::collections::{BTreeMap, HashSet};
use std::fs;

use serde::{Deserialize, Serialize};

use super::lab::Lab;
use super::verdicts::Verdicts;
use super::{Mutant, Verdict};
use crate::Error;

const FILE: &str = "last-sweep.json";

#[derive(Serialize, Deserialize)]
pub(super) struct History {
    /// Names the source, the list of mutants and the settings.
    key: String,
    /// By place in the list.
    verdicts: BTreeMap<usize, Verdict>,
}

impl History {
    /// Empty unless the last sweep had this `fingerprint` and the same limits.
    pub fn read(lab: &Lab, fingerprint: &str) -> Self {
        let key = format!("{fingerprint} {:?}", lab.options.limits);
        let last = fs::read(lab.copy.home.join(FILE)).unwrap_or_default();
        let last = serde_json::from_slice::<Self>(&last).ok();
        let verdicts = last
            .filter(|last| last.key == key)
            .map(|last| last.verdicts);
        Self {
            key,
            verdicts: verdicts.unwrap_or_default(),
        }
    }

    pub fn survivors(&self) -> HashSet<usize> {
        let survived = self
            .verdicts
            .iter()
            .filter(|(_, it)| **it == Verdict::Missed);
        survived.map(|(&place, _)| place).collect()
    }

    /// Stores the new `verdicts`, and describes those that turned from a kill or into one.
    pub fn update(
        mut self,
        lab: &Lab,
        list: &[Mutant],
        verdicts: &Verdicts,
    ) -> Result<Vec<String>, Error> {
        let mut changed = Vec::new();
        for (&place, judgement) in &verdicts.judged {
            let now = judgement.verdict;
            if let Some(before) = self.verdicts.insert(place, now)
                && before.is_kill() != now.is_kill()
            {
                changed.push(format!("{} (was {before}, is {now})", list[place].name));
            }
        }
        lab.write(FILE, &serde_json::json!(self).to_string())?;
        Ok(changed)
    }
}
