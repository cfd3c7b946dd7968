//! The source files of a unit. We find them ourselves, since LLVM's report leaves out the code
//! that was never compiled or linked.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cargo_metadata::camino::Utf8Path;

use super::cfg::Cfg;
use super::outline::{Lines, Module, Outline};
use crate::backend::cargo::workspace::{Package, Workspace};
use crate::model::{FileLines, FunctionLines};
use crate::{Error, files};

/// A file of a unit that is not all test code.
#[derive(Debug)]
pub(crate) struct SourceFile {
    /// From the workspace root.
    pub path: String,
    pub unit: String,
    pub text: String,
    /// Whether some module declares it, and doesn't ask for it to be skipped.
    pub is_mutated: bool,
    outline: syn::Result<Outline>,
}

/// The files of the libraries and binaries of `package`, sorted.
pub(crate) fn sources(workspace: &Workspace, package: &Package) -> Vec<SourceFile> {
    read(workspace, package).sources.into_values().collect()
}

/// The code in the libraries and binaries of a package that only a test build compiles.
pub(crate) struct TestCode<'a>(ModuleTree<'a>);

impl<'a> TestCode<'a> {
    pub fn of(workspace: &'a Workspace, package: &'a Package) -> Self {
        Self(read(workspace, package))
    }

    /// The files that are not all test code.
    pub fn product(&self) -> impl Iterator<Item = &SourceFile> {
        self.0.sources.values()
    }

    /// Whether this position is in test code. Lines and columns count from 1.
    pub fn holds(&self, file: &str, line: usize, column: usize) -> bool {
        let Some(file) = self.0.workspace.relative(file.as_ref()) else {
            return false;
        };
        let Some(source) = self.0.sources.get(&file) else {
            return self.0.seen.contains(&file);
        };
        let column = column.saturating_sub(1);
        let mut ranges = source.outline.iter().flat_map(|it| &it.test_code);
        ranges.any(|range| range.contains(&proc_macro2::LineColumn { line, column }))
    }
}

fn read<'a>(workspace: &'a Workspace, package: &'a Package) -> ModuleTree<'a> {
    let mut tree = ModuleTree {
        workspace,
        package,
        seen: BTreeSet::new(),
        sources: BTreeMap::new(),
    };
    for target in package.products() {
        tree.add(Module::owning_its_dir(
            target.src_path.clone().into(),
            Cfg::all(&[]),
        ));
    }
    // A macro may declare modules too, so any other file beside a root counts if it was compiled.
    let is_foreign = |dir: &Path| {
        let others = ["tests", "benches", "examples", "target"].map(|it| package.dir().join(it));
        others.iter().any(|it| it == dir) || dir.join("Cargo.toml").exists()
    };
    let dirs = BTreeSet::from_iter(package.products().filter_map(|it| it.src_path.parent()));
    let walk = |dir: &Utf8Path| files::walk(dir.as_ref(), &|dir| !is_foreign(dir));
    let mut rest: Vec<_> = dirs.into_iter().flat_map(walk).collect();
    let is_root = |file: &Path| package.targets.iter().any(|it| it.src_path == file);
    rest.retain(|file| files::is_rust(file) && !is_root(file));
    // Parents first, since they say which of their children are test code.
    rest.sort_by_key(|file| module_dir(file));
    for file in rest {
        if (workspace.relative(&file)).is_some_and(|path| !tree.seen.contains(&path)) {
            // `declare!(os)` may stand for `mod os;`.
            let dir = module_dir(&file);
            let name = dir.file_name().unwrap_or_default().to_string_lossy();
            let mut outlines = tree.sources.values().flat_map(|it| &it.outline);
            tree.add(Module {
                is_mutated: outlines.any(|it| it.words_in_macros.contains(&*name)),
                dir,
                file,
                condition: Cfg::unknown(),
            });
        }
    }
    tree
}

/// The directory that holds the submodules of `file`, and has its module's name.
pub(crate) fn module_dir(file: &Path) -> PathBuf {
    match file.parent() {
        Some(dir) if file.ends_with("mod.rs") => dir.to_owned(),
        _ => file.with_extension(""),
    }
}

struct ModuleTree<'a> {
    workspace: &'a Workspace,
    package: &'a Package,
    seen: BTreeSet<String>,
    sources: BTreeMap<String, SourceFile>,
}

impl ModuleTree<'_> {
    fn add(&mut self, module: Module) {
        let (Some(path), Ok(text)) = (
            self.workspace.relative(&module.file),
            files::read_text(&module.file),
        ) else {
            return;
        };
        let is_test = module.condition.only_in_tests();
        let first_visit = self.seen.insert(path.clone());
        // A file that tests include as well as the product is the product's.
        if !first_visit && (is_test || self.sources.contains_key(&path)) {
            return;
        }
        let mut outline = module.outline(&text);
        // `include!` also takes a lone expression.
        if outline.is_err() && syn::parse_str::<syn::Expr>(&text).is_ok() {
            outline = Ok(Outline::default());
        }
        let children = outline
            .as_ref()
            .map_or(Vec::new(), |it| it.children.clone());
        if !is_test {
            let unit = self.package.name.clone();
            let source = SourceFile {
                path,
                unit,
                text,
                is_mutated: module.is_mutated,
                outline,
            };
            self.sources.insert(source.path.clone(), source);
        }
        children.into_iter().for_each(|child| self.add(child));
    }
}

impl SourceFile {
    pub fn functions(&self) -> impl Iterator<Item = &FunctionLines> {
        self.outline
            .iter()
            .flat_map(|it| &it.functions)
            .map(|it| &it.0)
    }

    /// Compares LLVM's `counts` with the source, for a build with these `cfg_options`.
    pub fn measure(
        &self,
        mut counts: BTreeMap<usize, u64>,
        cfg_options: &[&str],
    ) -> Result<FileLines, Error> {
        let mut file = FileLines {
            path: self.path.clone(),
            unit: self.unit.clone(),
            ..FileLines::default()
        };
        let outline = match &self.outline {
            Ok(outline) => outline,
            // Nothing of it ran, and there are no functions to tell its code from the rest.
            Err(_) if counts.is_empty() => {
                let code = self.code_in(&[1..=usize::MAX]);
                file.hits = code.map(|line| (line, 0)).collect();
                return Ok(file);
            }
            Err(error) => {
                return Err(Error::CannotRun(format!(
                    "{}:{}: cannot tell its test code from the rest: {error}",
                    self.path,
                    error.span().start().line
                )));
            }
        };
        file.uncounted = super::uncounted::bodies(&self.text, &counts);
        let (mut never_linked, mut not_built) = (Vec::new(), Vec::new());
        for (FunctionLines { lines, .. }, condition) in &outline.functions {
            if counts.range(lines.clone()).next().is_none() {
                match condition.holds(cfg_options) {
                    true => never_linked.push(lines.clone()),
                    false => not_built.push(lines.clone()),
                }
            }
        }
        let is_product = |line: &usize| !outline.test_lines().any(|lines| lines.contains(line));
        file.not_built = self.code_in(&not_built).filter(is_product).collect();
        counts.extend(self.code_in(&never_linked).map(|line| (line, 0)));
        counts.retain(|line, _| is_product(line));
        file.hits = counts;
        Ok(file)
    }

    /// The lines in `ranges` that are neither blank nor a comment.
    fn code_in(&self, ranges: &[Lines]) -> impl Iterator<Item = usize> {
        let lines = (1..).zip(self.text.lines().map(str::trim));
        lines
            .filter(|(_, text)| !text.is_empty() && !text.starts_with("//"))
            .map(|(line, _)| line)
            .filter(move |line| ranges.iter().any(|range| range.contains(line)))
    }
}
