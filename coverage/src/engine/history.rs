//! The verdicts of the last mutation run, kept to find those that change from run to run.
//!
//! This is a cache beside the copy: a file that is missing or unreadable only loses the comparison.

use std::collections::{BTreeMap, HashSet};
use std::fs;

use serde::{Deserialize, Serialize};

use super::copy::tree::TreeCopy;
use super::verdicts::Verdicts;
use crate::Error;
use crate::model::{Limits, Mutant, Verdict};

const FILE: &str = "last-run.json";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct History {
    /// Names the source, the list of mutants and the settings.
    key: String,
    /// By index in the list.
    verdicts: BTreeMap<usize, Verdict>,
}

impl History {
    /// Empty unless the last mutation run had this `fingerprint` and the same limits.
    pub fn read(copy: &TreeCopy, fingerprint: &str, limits: Limits) -> Self {
        let key = format!("{fingerprint} {limits:?}");
        let last = fs::read(copy.home.join(FILE)).unwrap_or_default();
        let last = serde_json::from_slice::<Self>(&last).ok();
        let verdicts = last.filter(|it| it.key == key).unwrap_or_default().verdicts;
        Self { key, verdicts }
    }

    pub fn survivors(&self) -> HashSet<usize> {
        let survived = |(&index, &it)| (it == Verdict::Missed).then_some(index);
        self.verdicts.iter().filter_map(survived).collect()
    }

    /// Stores the new `verdicts`, and describes those that turned from a kill or into one.
    pub fn update(
        mut self,
        copy: &TreeCopy,
        list: &[Mutant],
        verdicts: &Verdicts,
    ) -> Result<Vec<String>, Error> {
        let mut changed = Vec::new();
        for (&index, judgement) in &verdicts.judged {
            let now = judgement.verdict;
            if let Some(before) = self.verdicts.insert(index, now)
                && before.is_kill() != now.is_kill()
            {
                changed.push(format!("{} (was {before}, is {now})", list[index].name));
            }
        }
        copy.write(FILE, &serde_json::json!(self).to_string())?;
        Ok(changed)
    }
}
