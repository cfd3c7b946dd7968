//! Builds many mutants as one, each behind a switch.
//!
//! The compiler is the only judge of types, so a weave is tried, and each error takes out the switch
//! that caused it. An object that has compiled is kept: the switches that it has too many are never on.

mod blame;
pub mod diagnostics;
mod render;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use super::build::{Build, Edited, Make, ObjectId};
use super::list::Listed;
use super::survey::Compiled;
use crate::Error;
use crate::engine::mutator::Fate;
use crate::engine::trial::Activation;
use crate::error::At;
use crate::model::Fallback;
use crate::process::Usage;
use render::{Switch, WovenFile};

/// The number under which programs that the build runs record what they reach. No worker has it.
const BUILD_WORKER: usize = 1 << 20;

pub(super) struct Weave<'a> {
    files: Vec<WovenFile<'a>>,
    /// By site, those that have no switch.
    left_out: BTreeMap<usize, Fate>,
    /// The sites of code that runs during the build, where no switch is on.
    pub run_by_the_build: BTreeSet<usize>,
    sites: usize,
    pub objects: BTreeSet<ObjectId>,
    pub cost: Usage,
}

impl<'a> Weave<'a> {
    /// A mutant's site is its index in `mutants`.
    pub fn plan(mutants: &[&Listed<'a>]) -> Self {
        let (mut by_place, mut left_out) = (
            BTreeMap::<&Path, (&Compiled, Vec<_>)>::new(),
            BTreeMap::new(),
        );
        let mut run_by_the_build = BTreeSet::new();
        for (id, listed) in mutants.iter().enumerate() {
            for &(copy, candidate) in &listed.edits {
                let switches = &mut by_place.entry(&copy.place).or_insert((copy, Vec::new())).1;
                match copy.site(candidate) {
                    Ok(site) => switches.push(Switch::new(id, candidate, site)),
                    Err(why) => drop(left_out.insert(id, Fate::Rebuild(why))),
                }
                run_by_the_build.extend(candidate.is_constexpr.then_some(id));
            }
        }
        let files = Vec::from_iter(
            by_place
                .into_values()
                .map(|(copy, switches)| WovenFile::new(copy, switches)),
        );
        for id in files.iter().flat_map(WovenFile::crossing) {
            left_out.insert(id, Fate::Rebuild(Fallback::Syntax));
        }
        Self {
            objects: files
                .iter()
                .flat_map(|it| it.copy.objects.iter().cloned())
                .collect(),
            files,
            left_out,
            run_by_the_build,
            sites: mutants.len(),
            cost: Usage::default(),
        }
    }

    /// Builds, and takes out switches, until it compiles. False if it never will.
    pub fn build(&mut self, build: &Build) -> Result<bool, Error> {
        let reached = build.reach_dir.join(BUILD_WORKER.to_string());
        fs::create_dir_all(&build.reach_dir)
            .and_then(|()| fs::write(&reached, vec![0; self.sites]))
            .at(&reached)?;
        build.invalidate(self.objects.clone())?;
        let mut how = Make {
            limit: Activation::Record.limit(BUILD_WORKER),
            ..Make::default()
        };
        loop {
            self.files
                .iter_mut()
                .for_each(|it| it.render(|id| !self.left_out.contains_key(&id)));
            let output = build.make(&self.edited(), how)?;
            self.cost = Usage {
                cpu: self.cost.cpu + output.usage.cpu,
                ..self.cost.max(output.usage)
            };
            if output.status.success() {
                build.keep_weave();
                let flags = fs::read(&reached).at(&reached)?;
                self.run_by_the_build
                    .extend((0..self.sites).filter(|&site| flags[site] != 0));
                return Ok(true);
            }
            let blamed = blame::blame(&self.files, &diagnostics::parse(build, &output.text()));
            if blamed.is_empty() {
                build.copy.write("woven-errors.txt", &output.text())?;
                return Ok(false);
            }
            // An error in a file that many objects read would only be met again in each.
            let is_shared = |file: &&WovenFile| file.copy.objects.len() > 1;
            how.keeps_going = !self
                .files
                .iter()
                .filter(is_shared)
                .flat_map(|it| &it.switches)
                .any(|it| blamed.contains_key(&it.id));
            self.left_out.extend(blamed);
        }
    }

    pub fn edited(&self) -> Vec<Edited<'a>> {
        self.files
            .iter()
            .map(|it| it.copy.edited(it.text.clone()))
            .collect()
    }

    /// What became of the mutant at each site.
    pub fn take_fates(&mut self) -> Vec<Fate> {
        let runs = |site: usize| Fate::Runs {
            site: site as u32,
            arm: 1,
        };
        (0..self.sites)
            .map(|site| self.left_out.remove(&site).unwrap_or(runs(site)))
            .collect()
    }
}
