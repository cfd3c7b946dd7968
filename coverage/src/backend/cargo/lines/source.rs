//! The source files of a unit, read without LLVM, whose report is silent on what it never saw.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::cfg::Cfg;
use super::outline::{Lines, Module, Outline};
use crate::backend::cargo::workspace::{Package, Workspace};
use crate::model::FileLines;
use crate::{Error, files};

/// A file of a unit that is not all test code.
#[derive(Debug)]
pub(crate) struct Source {
    /// From the workspace root.
    pub path: String,
    pub unit: String,
    pub text: String,
    outline: syn::Result<Outline>,
}

/// The files of the libraries and binaries of `package`, sorted.
pub(crate) fn sources(workspace: &Workspace, package: &Package) -> Vec<Source> {
    read(workspace, package).sources.into_values().collect()
}

/// The code in the libraries and binaries of a package that only a test build compiles.
pub(crate) struct TestCode<'a>(Tree<'a>);

impl<'a> TestCode<'a> {
    pub fn of(workspace: &'a Workspace, package: &'a Package) -> Self {
        Self(read(workspace, package))
    }

    /// Lines and columns count from 1.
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

fn read<'a>(workspace: &'a Workspace, package: &'a Package) -> Tree<'a> {
    let mut tree = Tree {
        workspace,
        package,
        seen: BTreeSet::new(),
        sources: BTreeMap::new(),
    };
    let roots = || package.targets.iter().filter(|target| target.is_product());
    for target in roots() {
        tree.add(Module::owning_its_dir(
            target.src_path.clone(),
            Cfg::All(vec![]),
        ));
    }
    // A macro may declare modules too, so what else lies beside a root counts if it was compiled.
    let foreign = |dir: &Path| {
        ["tests", "benches", "examples", "target"]
            .iter()
            .any(|name| dir == package.dir().join(name))
            || dir.join("Cargo.toml").exists()
    };
    let dirs: BTreeSet<_> = roots()
        .filter_map(|target| target.src_path.parent())
        .collect();
    let mut rest: Vec<_> = dirs
        .iter()
        .flat_map(|dir| files::walk(dir, &|dir| !foreign(dir)))
        .collect();
    rest.retain(|file| files::is_rust(file));
    rest.retain(|file| {
        package
            .targets
            .iter()
            .all(|target| target.src_path != *file)
    });
    // Parents first, since they say which of their children are test code.
    let module_dir = |file: &Path| match file.parent() {
        Some(dir) if file.ends_with("mod.rs") => dir.to_owned(),
        _ => file.with_extension(""),
    };
    rest.sort_by_key(|file| module_dir(file));
    for file in rest {
        if workspace
            .relative(&file)
            .is_some_and(|path| !tree.seen.contains(&path))
        {
            tree.add(Module {
                dir: module_dir(&file),
                file,
                condition: Cfg::unknown(),
            });
        }
    }
    tree
}

struct Tree<'a> {
    workspace: &'a Workspace,
    package: &'a Package,
    seen: BTreeSet<String>,
    sources: BTreeMap<String, Source>,
}

impl Tree<'_> {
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
            .as_mut()
            .map(|it| std::mem::take(&mut it.children))
            .unwrap_or_default();
        if !is_test {
            let unit = self.package.name.clone();
            self.sources.insert(
                path.clone(),
                Source {
                    path,
                    unit,
                    text,
                    outline,
                },
            );
        }
        children.into_iter().for_each(|child| self.add(child));
    }
}

impl Source {
    pub fn has_functions(&self) -> bool {
        self.outline
            .as_ref()
            .is_ok_and(|it| !it.functions.is_empty())
    }

    /// Sets LLVM's `counts` against the source. `is_set` knows the configuration of the build.
    pub(super) fn measure(
        &self,
        mut counts: BTreeMap<usize, u64>,
        is_set: &dyn Fn(&str) -> bool,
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
                file.hits = self
                    .code_in(&[1..=usize::MAX])
                    .map(|line| (line, 0))
                    .collect();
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
        let (mut never_linked, mut not_built) = (Vec::new(), Vec::new());
        for (lines, condition) in &outline.functions {
            if counts.range(lines.clone()).next().is_none() {
                let list = if condition.holds(is_set) {
                    &mut never_linked
                } else {
                    &mut not_built
                };
                list.push(lines.clone());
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
