//! Pairs untaken branches with entries, one each, by their function and the code of their line.

use super::Comparison;
use crate::gate::results::Results;
use crate::gate::spelling::{Spellings, key};
use crate::model::{Entry, EntryKind};

impl Comparison {
    pub(super) fn add_branches(
        &mut self,
        results: &Results,
        spellings: &Spellings,
        mut entries: Vec<&Entry>,
    ) {
        for file in results
            .files()
            .iter()
            .filter(|it| it.missed_branch_floor().is_some())
        {
            let code = spellings.file(&file.path);
            for (line, untaken) in file.untaken() {
                let function = results.function_at(&file.path, line);
                let function = function.map_or("", |it| &results.functions[it].name);
                let entry = Entry {
                    code: code.text_of(line..=line),
                    ..Entry::new(EntryKind::BranchFloorMissed, &file.path, function)
                };
                let own = entries.extract_if(.., |it| key(it) == key(&entry));
                if own.take(untaken).count() == untaken {
                    let excused = self.excused.branches.entry(file.path.clone());
                    excused.or_default().insert(line);
                }
                self.next.extend(vec![entry; untaken]);
            }
        }
        for entry in entries {
            self.unmatched(entry, results.measured_all_of(&entry.file));
        }
    }
}
