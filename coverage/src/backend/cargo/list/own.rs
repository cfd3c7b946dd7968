//! The mutants that cargo-mutants doesn't list, and those of any list that are equivalent.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;

use super::unseen;
use crate::backend::cargo::operators::{self, Declarations, Edit, Proofs};
use crate::backend::cargo::sandbox::Sandbox;
use crate::backend::cargo::syntax::{SourceFile, SourceText, TestCode};
use crate::backend::filter::Filter;
use crate::model::{Mutant, Operator, Operators};
use crate::{Error, files};

/// Lines of context on each side of a diff.
const CONTEXT: usize = 3;

/// A file of a package's product.
pub(super) struct Parsed<'a> {
    pub file: &'a SourceFile,
    pub source: SourceText,
    pub syntax: syn::File,
}

/// The source of some packages, and of the members that they depend on.
pub(super) struct Sources<'a> {
    sandbox: &'a Sandbox<'a>,
    packages: &'a [String],
    files: Vec<Parsed<'a>>,
    /// Every Rust file of the workspace.
    paths: Vec<PathBuf>,
    /// The packages' files that don't parse.
    unreadable: Vec<&'a str>,
}

impl<'a> Sources<'a> {
    pub fn read(
        sandbox: &'a Sandbox,
        packages: &'a [String],
        trees: impl Iterator<Item = &'a TestCode<'a>>,
    ) -> Result<Self, Error> {
        let (mut files, mut unreadable) = (Vec::new(), Vec::new());
        for file in trees.flat_map(TestCode::product).filter(|it| it.is_mutated) {
            let mut source = SourceText::read(&sandbox.copy.root.join(&file.path))?;
            match source.parse() {
                Some(syntax) => files.push(Parsed {
                    file,
                    source,
                    syntax,
                }),
                // `include!` also takes a lone expression.
                None if !packages.contains(&file.unit)
                    || syn::parse_str::<syn::Expr>(&source.text).is_ok() => {}
                None => unreadable.push(&*file.path),
            }
        }
        Ok(Self {
            paths: sandbox.sources(),
            unreadable,
            sandbox,
            packages,
            files,
        })
    }

    fn each_file(
        &self,
        users: impl Fn(&str) -> Vec<syn::File>,
        mut visit: impl FnMut(&Parsed, &Declarations),
    ) {
        for package in self.packages {
            let members = self.sandbox.workspace.member(package, "");
            let visible = self.sandbox.with_dependencies(members.ok());
            let files = self
                .files
                .iter()
                .filter(|it| visible.contains(&*it.file.unit));
            let declarations =
                Declarations::of(files.clone().map(|it| &it.syntax), &users(package));
            files
                .filter(|it| it.file.unit == *package)
                .for_each(|it| visit(it, &declarations));
        }
    }

    /// The files of other members that may put a constant of `package` into an array's type, a static or a macro.
    fn users(&self, package: &str) -> Vec<syn::File> {
        static DECLARED: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"pub const ([A-Z0-9_]+):").unwrap());
        static FIXED: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m-u)(?:; (?:\w+::)*|^(?:static |[\w:]+!\()[ -~]*\b)([A-Z][A-Z0-9_]*)\b")
                .unwrap()
        });
        fn names<'t>(pattern: &Regex, text: &'t str) -> Vec<&'t str> {
            pattern
                .captures_iter(text)
                .map(|it| it.extract::<1>().1[0])
                .collect()
        }
        let own = self.files.iter().filter(|it| it.file.unit == package);
        let declared: HashSet<_> = own
            .flat_map(|it| names(&DECLARED, &it.source.text))
            .collect();
        let users = self.sandbox.with_dependents(package);
        let is_user = |path: &PathBuf| {
            let is_product = path
                .strip_prefix(&self.sandbox.copy.root)
                .is_ok_and(|it| it.iter().any(|it| it == "src"));
            is_product
                && (self.sandbox.package_of(path))
                    .is_some_and(|it| it != package && users.contains(it))
        };
        let texts = self
            .paths
            .iter()
            .filter(|it| is_user(it))
            .flat_map(|it| files::read_text(it));
        let texts = texts.filter(|text| names(&FIXED, text).iter().any(|it| declared.contains(it)));
        texts.flat_map(|text| syn::parse_file(&text)).collect()
    }

    /// `stock` has the files in which cargo-mutants has found mutants.
    pub fn mutants(
        &self,
        wanted: Operators,
        filter: &Filter,
        stock: &HashSet<String>,
    ) -> Result<Vec<Mutant>, Error> {
        if let Some(path) = self.unreadable.iter().find(|it| filter.takes_file(it)) {
            return Err(Error::CannotRun(format!(
                "{path} can't be parsed, so its mutants are not known: mend it, or exclude it"
            )));
        }
        let mut list = Vec::new();
        self.each_file(
            |package| self.users(package),
            |parsed, declarations| {
                if filter.takes_file(&parsed.file.path) {
                    let skipped = &self.sandbox.config.skip_calls;
                    let edits =
                        operators::edits(&parsed.source, &parsed.syntax, declarations, skipped);
                    let edits = edits.into_iter().filter(|it| wanted.has(it.operator));
                    list.extend(edits.map(|edit| mutant(parsed, edit)));
                }
            },
        );
        if wanted.has(Operator::Unseen) {
            let files = self
                .files
                .iter()
                .filter(|it| self.packages.contains(&it.file.unit));
            let files = Vec::from_iter(files.filter(|it| filter.takes_file(&it.file.path)));
            list.extend(unseen::mutants(self.sandbox, &files, stock)?);
        }
        list.retain(|mutant| filter.takes(mutant));
        Ok(list)
    }

    /// The keys of the mutants in `list` that provably change nothing.
    pub fn equivalent(&self, list: &[Mutant]) -> HashSet<String> {
        let mut by_file = BTreeMap::<&str, Vec<&Mutant>>::new();
        list.iter()
            .for_each(|it| by_file.entry(&it.file).or_default().push(it));
        let mut keys = HashSet::new();
        self.each_file(
            |_| Vec::new(),
            |parsed, declarations| {
                if let Some(mutants) = by_file.get(&*parsed.file.path) {
                    let proofs = Proofs::of(&parsed.syntax, declarations);
                    let proven = mutants
                        .iter()
                        .filter(|it| proofs.covers(&parsed.source, it));
                    keys.extend(proven.map(|it| it.key()));
                }
            },
        );
        keys
    }
}

fn mutant(parsed: &Parsed, edit: Edit) -> Mutant {
    let mut mutant = Mutant {
        name: String::new(),
        package: parsed.file.unit.clone(),
        file: parsed.file.path.clone(),
        function: edit.function,
        span: parsed.source.span(edit.range),
        replacement: edit.replacement,
        genre: edit.genre,
        diff: String::new(),
    };
    let function = mutant
        .function
        .iter()
        .map(|it| format!(" in {}", it.function_name));
    mutant.name = format!(
        "{} {}{}",
        mutant.place(),
        edit.change,
        String::from_iter(function)
    );
    mutant.diff = diff(&parsed.source, &mutant);
    mutant
}

/// With the heading that cargo-mutants gives its own.
pub(super) fn diff(source: &SourceText, mutant: &Mutant) -> String {
    let (first, last) = (mutant.span.start.line, mutant.span.end.line);
    let (edit, changed) = (
        source.range(mutant.span).unwrap_or_default(),
        source.lines(first..last + 1),
    );
    let text = &source.text;
    let new = [
        &text[changed.start..edit.start],
        &mutant.replacement,
        &text[edit.end..changed.end],
    ]
    .concat();
    let top = first.saturating_sub(CONTEXT).max(1);
    let [before, after] =
        [top..first, last + 1..last + 1 + CONTEXT].map(|it| &text[source.lines(it)]);
    let parts = [
        (' ', before),
        ('-', &text[changed]),
        ('+', &new),
        (' ', after),
    ];
    let [before, old, new, after] = parts.map(|it| it.1.lines().count());
    let (old, new) = (before + old + after, before + new + after);
    let lines = parts
        .iter()
        .flat_map(|(mark, part)| part.lines().map(move |line| format!("{mark}{line}\n")));
    format!(
        "--- {}\n+++ {}\n@@ -{top},{old} +{top},{new} @@\n{}",
        mutant.file,
        mutant.change(),
        String::from_iter(lines)
    )
}
