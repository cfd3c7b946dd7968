//! The user's own files, and the one that each file in a copy comes from.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::alignment;
use crate::Error;
use crate::backend::cmake::build::Build;
use crate::backend::cmake::paths;
use crate::backend::cmake::syntax::{Source, outline};
use crate::engine::copy::Entry;
use crate::error::At;

/// How alike a renamed copy and its original have to be.
const LEAST_LIKENESS: f64 = 0.6;

pub(super) struct Originals<'a> {
    build: &'a Build,
    generated: &'a BTreeMap<PathBuf, PathBuf>,
    /// For each path from the root, the file in the snapshot.
    files: BTreeMap<&'a str, &'a Path>,
    sources: RefCell<HashMap<String, Rc<Source>>>,
    /// The keys of `generated` that have matched a file.
    used: RefCell<BTreeSet<&'a Path>>,
}

/// A file's path from the root and its text, or else the name under which to list it, if any.
type Found = Result<(String, Rc<Source>), Option<String>>;

impl<'a> Originals<'a> {
    pub fn of(build: &'a Build, generated: &'a BTreeMap<PathBuf, PathBuf>) -> Self {
        let contents = build.copy.contents();
        let files = contents
            .entries
            .iter()
            .filter_map(|(place, entry)| match entry {
                Entry::File(from) => {
                    Some((place.strip_prefix(&contents.root).ok()?.to_str()?, &**from))
                }
                _ => None,
            });
        let is_made = |path: &str| {
            generated
                .iter()
                .any(|(made, from)| Path::new(path).starts_with(made) && !from.starts_with(made))
        };
        Self {
            build,
            generated,
            files: files.filter(|it| !is_made(it.0)).collect(),
            sources: RefCell::default(),
            used: RefCell::default(),
        }
    }

    /// The paths of the files in C or C++.
    pub fn code(&self) -> Vec<String> {
        let all = self.files.keys().filter(|it| paths::is_code(it.as_ref()));
        all.map(|&it| it.into()).collect()
    }

    pub fn source(&self, path: &str) -> Result<Rc<Source>, Error> {
        if let Some(source) = self.sources.borrow().get(path) {
            return Ok(source.clone());
        }
        let source = Rc::new(Source::new(&fs::read(self.files[path]).at(path)?));
        self.sources
            .borrow_mut()
            .insert(path.into(), source.clone());
        Ok(source)
    }

    /// The path from the root, if `file` is one of them in the user's own tree.
    pub fn path_of(&self, file: &Path) -> Option<String> {
        let contents = self.build.copy.contents();
        let path = crate::files::relative(&contents.root_in(&contents.top), file)
            .filter(|_| file.is_absolute());
        path.filter(|it| self.files.contains_key(&**it))
    }

    pub fn unused_setting(&self) -> Option<&Path> {
        let mut keys = self.generated.keys().map(PathBuf::as_path);
        keys.find(|it| !self.used.borrow().contains(it))
    }

    /// For the file at `place` from the copy's home, whose text is `copy`.
    pub fn find(&self, place: &Path, copy: &Source) -> Result<Found, Error> {
        let file = self.build.home().join(place);
        // A setting may name a file that the build makes from the build directory, or as if that
        // were called `build`.
        let names = match (
            file.strip_prefix(&self.build.copy.root),
            file.strip_prefix(&self.build.dir),
        ) {
            (Ok(path), _) => vec![path],
            (_, Ok(path)) => vec![place, path],
            _ => return Ok(Err(None)),
        };
        let found = |path: &str| Ok(Ok((path.to_owned(), self.source(path)?)));
        let mut settings = self.generated.iter().rev();
        let setting = settings.find_map(|(made, from)| {
            Some((
                made,
                from,
                names.iter().find_map(|it| it.strip_prefix(made).ok())?,
            ))
        });
        let name = names[0].to_string_lossy();
        if let Some((made, from, rest)) = setting {
            self.used.borrow_mut().insert(made);
            let expected = PathBuf::from_iter(from.join(rest).components());
            if let Some(path) = self.original_near(&expected, copy)? {
                return found(path);
            }
        }
        if names.len() == 1 && self.files.contains_key(&*name) {
            return found(&name);
        }
        // Such as a header that CMake copies into the build directory.
        for (path, _) in self
            .files
            .iter()
            .filter(|it| Path::new(it.0).file_name() == file.file_name())
        {
            if self.source(path)?.bytes == copy.bytes {
                return found(path);
            }
        }
        // Or the code that `configure_file` fills in.
        let template = file.with_added_extension("in");
        let has_functions = outline::items(&copy.tokens)
            .iter()
            .any(|it| it.body.is_some());
        for path in self
            .files
            .keys()
            .filter(|it| has_functions && Path::new(it).file_name() == template.file_name())
        {
            if alignment::likeness(&copy.tokens, &self.source(path)?.tokens) > LEAST_LIKENESS {
                return found(path);
            }
        }
        let is_listed =
            !copy.tokens.is_empty() && !file.iter().any(|it| it == "CMakeFiles" || it == "_deps");
        Ok(Err(is_listed.then(|| name.into())))
    }

    /// The file at `expected`, or else the one beside it that is most like the copy. Those whose
    /// names start like the copy's are tried first, as `p2p.cc` is for `p2p_tmp.cc`.
    fn original_near(&self, expected: &Path, copy: &Source) -> Result<Option<&'a str>, Error> {
        if let Some((path, _)) = self.files.get_key_value(&*expected.to_string_lossy()) {
            return Ok(Some(path));
        }
        let stem = |path: &Path| {
            path.file_prefix()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        let beside = self.files.keys().filter(|it| {
            Path::new(it).parent() == expected.parent() && paths::is_code(it.as_ref())
        });
        let (namesakes, others): (Vec<&str>, Vec<&str>) =
            beside.partition(|it| stem(expected).contains(&stem(it.as_ref())));
        for group in [namesakes, others] {
            let mut best = (LEAST_LIKENESS, None);
            for path in group {
                let likeness = alignment::likeness(&copy.tokens, &self.source(path)?.tokens);
                if likeness > best.0 {
                    best = (likeness, Some(path));
                }
            }
            if best.1.is_some() {
                return Ok(best.1);
            }
        }
        Ok(None)
    }
}
