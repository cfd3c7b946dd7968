//! The directory for reports, which may hold the user's own files too.
//!
//! A record lists each report that we wrote there, with a checksum. Nothing else is removed or
//! replaced, and a directory in which something else has a report's name is refused.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ginproof_harness::junit;
use serde::{Deserialize, Serialize};

use super::{elements, html, lcov, sarif};
use crate::engine::out_dir::{MUTANTS_OUT, NAMES, WORK};
use crate::error::At;
use crate::gate::{Results, run};
use crate::{Error, files};

const RECORD: &str = ".ginproof.written";
const RECORD_VERSION: u32 = 1;
const STAGED: &str = ".ginproof.staged";

/// Makes the text of a report; `None` if its stage did not run.
type Render = fn(&Results) -> Option<String>;

/// In the order of writing. A merge goes by the results file, so that one comes last.
const REPORTS: [(&str, Render); 7] = [
    ("ginproof.sarif", |results| Some(sarif::render(results))),
    ("lcov.info", lcov::render),
    ("mutation.json", elements::render),
    ("junit.xml", |results| Some(junit::render(&results.cases()))),
    ("summary.md", |results| Some(results.markdown())),
    ("report.html", |results| Some(html::render(results))),
    (Results::FILE, |results| serde_json::to_string(results).ok()),
];

#[derive(Default, Serialize, Deserialize)]
struct Record {
    version: u32,
    /// By name.
    checksums: BTreeMap<String, u32>,
}

/// A directory that no other run is using.
pub(crate) struct Folder {
    path: PathBuf,
    /// Whether this is our own place in the build directory, where users keep nothing.
    is_default: bool,
    _lock: File,
}

impl Folder {
    /// Takes `path` and removes the reports of an earlier run. `default` is the place that
    /// reports have in the build directory. `waiting` is called if another run is there.
    pub fn claim(path: &Path, default: &Path, waiting: impl FnOnce(String)) -> Result<Self, Error> {
        let is_default = match (path.canonicalize(), default.canonicalize()) {
            (Ok(path), Ok(real)) => path.starts_with(real) && !default.is_symlink(),
            _ => false,
        };
        // A directory that we refuse is not even given a lock file.
        if !path.join(files::LOCK).exists() {
            own_reports(path, is_default)?;
        }
        let folder = Self {
            _lock: files::lock(path, waiting)?,
            path: path.into(),
            is_default,
        };
        folder.clear()?;
        Ok(folder)
    }

    fn clear(&self) -> Result<(), Error> {
        let reports = own_reports(&self.path, self.is_default)?;
        let rest = [STAGED, RECORD].map(|name| self.path.join(name));
        (reports.iter().chain(&rest)).try_for_each(|path| files::remove(path))
    }

    /// Concludes the run, and writes all its reports or none. Each appears with one rename.
    pub fn publish(&self, results: &mut Results) -> Result<(), Error> {
        run::conclude(results)?;
        results.out = self.path.clone();
        // The user may have saved a file here while we ran.
        self.clear()?;
        self.stage_and_move(results)
            .inspect_err(|_| drop(self.clear()))
    }

    fn stage_and_move(&self, results: &Results) -> Result<(), Error> {
        let staged = self.path.join(STAGED);
        fs::create_dir(&staged).at(&self.path)?;
        let mut written = Vec::new();
        if let Some(run) = &results.mutation {
            run.write(&staged.join(MUTANTS_OUT))?;
            written.push(MUTANTS_OUT);
        }
        for (name, render) in REPORTS {
            if let Some(text) = render(results) {
                files::write_synced(&staged.join(name), &text).at(self.path.join(name))?;
                written.push(name);
            }
        }
        let mut record = Record {
            version: RECORD_VERSION,
            ..Record::default()
        };
        for name in &written {
            (record.checksums).insert(name.to_string(), checksum(&staged.join(name))?);
        }
        // The record comes first, so a run that is killed leaves nothing that looks foreign.
        let record = serde_json::json!(record).to_string();
        files::write_atomic(&self.path.join(RECORD), &record)?;
        for name in written {
            fs::rename(staged.join(name), self.path.join(name)).at(self.path.join(name))?;
        }
        files::remove(&staged)
    }
}

/// The reports in `dir`, or an error if something else has the name of one.
fn own_reports(dir: &Path, is_default: bool) -> Result<Vec<PathBuf>, Error> {
    let refuse = |path: &Path| {
        Err(Error::BadInput(format!(
            "{} is not as ginproof wrote it, and a run would replace it: move it away, or name \
             another directory with --out",
            path.display()
        )))
    };
    let work = dir.join(WORK);
    let is_filled = fs::read_dir(&work).map_or(work.is_file(), |mut it| it.next().is_some());
    if is_filled && !work.join(files::CACHE_TAG).exists() {
        return refuse(&work);
    }
    let record = fs::read(dir.join(RECORD)).ok();
    let record = record.map(|bytes| serde_json::from_slice::<Record>(&bytes).unwrap_or_default());
    let mut reports = Vec::new();
    for name in NAMES {
        let path = dir.join(name);
        let Ok(entry) = path.symlink_metadata() else {
            continue;
        };
        let is_ours = match &record {
            _ if entry.is_symlink() || entry.is_dir() && name != MUTANTS_OUT => false,
            _ if is_default => true,
            // `--junit` empties its file before the run.
            _ if name == "junit.xml" && entry.len() == 0 => true,
            Some(record) => record.checksums.get(name) == Some(&checksum(&path)?),
            None => came_with_results(dir, &path),
        };
        if !is_ours {
            return refuse(&path);
        }
        reports.push(path);
    }
    Ok(reports)
}

/// For reports that have no record. The run that wrote the results in `dir` wrote them last, and
/// had removed all else of these names, so what has not changed since is that run's.
fn came_with_results(dir: &Path, report: &Path) -> bool {
    // Unlike the time of modification, this one also moves when a file is renamed or restored.
    let changed = |path: &Path| path.metadata().ok().map(|it| (it.ctime(), it.ctime_nsec()));
    let results = dir.join(Results::FILE);
    let is_older = |path: &PathBuf| changed(path).is_some_and(|it| Some(it) <= changed(&results));
    let parts = files::walk(report, &|_| true);
    dir.join(files::LOCK).exists()
        && parts.iter().chain([&report.into()]).all(is_older)
        && Results::read(&results).is_ok()
}

/// Of a file, or of the names and contents of all files in a directory.
fn checksum(path: &Path) -> Result<u32, Error> {
    if !path.is_dir() {
        return Ok(crc32fast::hash(&fs::read(path).at(path)?));
    }
    let entries = fs::read_dir(path).at(path)?;
    let mut entries = entries.collect::<Result<Vec<_>, _>>().at(path)?;
    entries.sort_by_key(fs::DirEntry::file_name);
    let mut sum = crc32fast::Hasher::new();
    for entry in entries {
        sum.update(entry.file_name().as_encoded_bytes());
        if (entry.file_type()).is_ok_and(|it| it.is_file() || it.is_dir()) {
            sum.update(&checksum(&entry.path())?.to_le_bytes());
        }
    }
    Ok(sum.finalize())
}
