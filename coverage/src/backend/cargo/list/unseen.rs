//! Has cargo-mutants list the code that it passes over: `new`, `Default`, `unsafe fn`, the items
//! given to a macro, and files that it doesn't find.
//!
//! That code is disguised, without moving any token, and put into a package of its own.

use std::collections::HashSet;
use std::ops::Range;

use syn::parse::Parse;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};

use super::own::{self, Parsed};
use super::stock;
use crate::backend::cargo::sandbox::Sandbox;
use crate::backend::cargo::syntax::{bytes, contents_of, is_skipped};
use crate::model::{Genre, Mutant};
use crate::{Error, files};

/// Each has as many characters as the word, and is no name that a program would have.
const DISGUISES: [(&str, &str); 2] = [("new", "ǹew"), ("Default", "Ḑefault")];
/// The keys of `mutants.toml` that say what the mutants are.
const KEYS: [&str; 3] = ["error_values", "skip_calls", "skip_calls_defaults"];
const MANIFEST: &str =
    "[package]\nname = \"unseen\"\nversion = \"0.0.0\"\nedition = \"2021\"\n[workspace]\n";

/// May repeat mutants that cargo-mutants lists by itself, but not of the files that it has `seen`
/// and that have nothing to disguise.
pub(super) fn mutants(
    sandbox: &Sandbox,
    files: &[&Parsed],
    seen: &HashSet<String>,
) -> Result<Vec<Mutant>, Error> {
    let dir = sandbox.copy.home.join("unseen");
    files::remove(&dir)?;
    std::fs::create_dir_all(dir.join("src"))
        .map_err(|error| Error::CannotRun(format!("{}: {error}", dir.display())))?;
    let (mut root, mut passed_over) = (String::new(), Vec::new());
    for (index, parsed) in files.iter().enumerate() {
        let mut disguise = Disguise::default();
        disguise.visit_file(&parsed.syntax);
        if !seen.contains(&parsed.file.path) {
            disguise.passed_over.push(0..parsed.source.text.len());
        }
        if !disguise.passed_over.is_empty() {
            sandbox.copy.write(
                &format!("unseen/src/file{index}.rs"),
                &disguise.apply(parsed),
            )?;
            root += &format!("mod file{index};\n");
        }
        passed_over.push(disguise.passed_over);
    }
    if root.is_empty() {
        return Ok(Vec::new());
    }
    sandbox.copy.write("unseen/src/lib.rs", &root)?;
    sandbox.copy.write("unseen/Cargo.toml", MANIFEST)?;
    let mut config = sandbox.config.table.clone();
    config.retain(|key, _| KEYS.contains(&key));
    let listed = stock::parse(
        sandbox,
        stock::configured(sandbox, &config)?.arg("--dir").arg(dir),
    )?;
    let restore = |mutant: Mutant| {
        let index: usize = mutant
            .file
            .strip_prefix("src/file")?
            .strip_suffix(".rs")?
            .parse()
            .ok()?;
        let start = files[index].source.range(mutant.span)?.start;
        let is_new = passed_over[index].iter().any(|it| it.contains(&start));
        is_new.then(|| restored(files[index], mutant))
    };
    Ok(listed
        .into_iter()
        .filter_map(restore)
        .filter(|it| !is_noise(it))
        .collect())
}

fn restored(parsed: &Parsed, mut mutant: Mutant) -> Mutant {
    let plain = |text: &str| {
        DISGUISES
            .iter()
            .fold(text.to_owned(), |text, (word, disguise)| {
                text.replace(disguise, word)
            })
    };
    let change = plain(mutant.change());
    (mutant.file, mutant.package) = (parsed.file.path.clone(), parsed.file.unit.clone());
    mutant.name = format!("{} {change}", mutant.place());
    if let Some(function) = &mut mutant.function {
        function.function_name = plain(&function.function_name);
    }
    mutant.diff = own::diff(&parsed.source, &mutant);
    mutant
}

/// `new` and `default` usually make the same value, or call each other.
fn is_noise(mutant: &Mutant) -> bool {
    let mut names = mutant.function.iter().map(|it| &it.function_name);
    mutant.genre == Genre::FnValue
        && mutant.replacement == "Default::default()"
        && names.any(|name| name.ends_with("::new") || name.ends_with("::default"))
}

#[derive(Default)]
struct Disguise {
    passed_over: Vec<Range<usize>>,
    /// Words to disguise, and other text to blank.
    hidden: Vec<Range<usize>>,
}

impl Disguise {
    fn apply(&self, parsed: &Parsed) -> String {
        let mut hidden = self.hidden.clone();
        hidden.sort_by_key(|it| it.start);
        let mut text = parsed.source.text.clone();
        for range in hidden.into_iter().rev() {
            let old = &text[range.clone()];
            let new = match DISGUISES.iter().find(|it| it.0 == old) {
                Some((_, disguise)) => disguise.to_string(),
                None => old.replace(|c| c != '\n', " "),
            };
            text.replace_range(range, &new);
        }
        parsed.source.as_saved(text)
    }

    fn function(&mut self, node: &impl Spanned, signature: &syn::Signature, is_associated: bool) {
        let count = self.hidden.len();
        if let syn::Safety::Unsafe(keyword) = &signature.safety {
            self.hidden.push(bytes(keyword));
        }
        self.hidden
            .extend((is_associated && signature.ident == "new").then(|| bytes(&signature.ident)));
        if self.hidden.len() > count {
            self.passed_over.push(bytes(node));
        }
    }

    /// Blanks all of a macro's call but its functions, which are then returned.
    fn unwrap<T: Parse + Spanned>(
        &mut self,
        node: &impl Spanned,
        call: &syn::Macro,
        keeps: fn(&T) -> bool,
    ) -> Vec<T> {
        let items = Vec::from_iter(contents_of(call).into_iter().map(|it| it.0).filter(keeps));
        if !items.is_empty() {
            let whole = bytes(node);
            let mut at = whole.start;
            for item in items.iter().map(bytes) {
                self.hidden.push(at..item.start);
                at = item.end;
            }
            self.hidden.push(at..whole.end);
            self.passed_over.push(whole);
        }
        items
    }
}

impl Visit<'_> for Disguise {
    fn visit_item_fn(&mut self, node: &syn::ItemFn) {
        self.function(node, &node.sig, false);
        visit::visit_item_fn(self, node);
    }

    fn visit_impl_item_fn(&mut self, node: &syn::ImplItemFn) {
        self.function(node, &node.sig, true);
        visit::visit_impl_item_fn(self, node);
    }

    fn visit_trait_item_fn(&mut self, node: &syn::TraitItemFn) {
        self.function(node, &node.sig, true);
        visit::visit_trait_item_fn(self, node);
    }

    fn visit_item_impl(&mut self, node: &syn::ItemImpl) {
        let name = node.trait_.as_ref().and_then(|it| it.0.segments.last());
        if let Some(name) = name.filter(|it| it.ident == "Default") {
            self.hidden.push(bytes(&name.ident));
            self.passed_over.push(bytes(node));
        }
        visit::visit_item_impl(self, node);
    }

    fn visit_item_macro(&mut self, node: &syn::ItemMacro) {
        use syn::Item::{Fn, Impl, Macro, Mod, Trait};
        if node.ident.is_none() && !is_skipped(&node.attrs) {
            let items = self.unwrap(node, &node.mac, |it| {
                matches!(it, Fn(_) | Impl(_) | Macro(_) | Mod(_) | Trait(_))
            });
            items.iter().for_each(|it| self.visit_item(it));
        }
    }

    fn visit_impl_item_macro(&mut self, node: &syn::ImplItemMacro) {
        use syn::ImplItem::{Fn, Macro};
        if !is_skipped(&node.attrs) {
            let items = self.unwrap(node, &node.mac, |it| matches!(it, Fn(_) | Macro(_)));
            items.iter().for_each(|it| self.visit_impl_item(it));
        }
    }
}
