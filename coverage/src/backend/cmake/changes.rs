//! What a change to a CMake project touches, and how far beyond its own lines that reaches.

use std::collections::BTreeSet;
use std::path::Path;

use super::survey::Survey;
use super::syntax::outline::{self, Item, spelling};
use super::syntax::{Kind, Source, text_at};
use super::{paths, settings};
use crate::engine::changes::functions::{Function, match_functions, missing, no_longer_named};
use crate::engine::changes::{Changes, Edit, irrelevant, read};
use crate::model::Selection;
use crate::{Error, files};

/// How the macros that declare one test case start.
const CASES: [&str; 4] = ["TEST", "TYPED_TEST", "TEMPLATE_TEST_CASE", "SCENARIO"];

/// The change that the selection names, if any.
pub(super) fn read(
    root: &Path,
    survey: &Survey,
    selection: &Selection,
) -> Result<Option<Changes>, Error> {
    let is_unit = |file: &Path| survey.files.iter().any(|it| root.join(&it.path) == file);
    let is_setting = |it: &Path| paths::is_cmake(it) || it.ends_with(settings::FILE);
    let is_irrelevant = irrelevant::test(root, || names_in_sources(root), is_setting);
    let mut edits = match (&selection.base, &selection.in_diff) {
        (Some(base), _) => read::since(
            root,
            &root.join("target"),
            base,
            paths::is_code,
            is_unit,
            &is_irrelevant,
        )?,
        (None, Some(file)) => read::diff_file(root, file, paths::is_code)?,
        (None, None) => return Ok(None),
    };
    let built = paths::build_dirs(root);
    edits.retain(|edit| {
        edit.old.is_some()
            || !edit
                .path
                .iter()
                .any(|it| built.iter().any(|dir| it.starts_with(dir)))
    });
    if edits.is_empty() {
        return Err(Error::CannotRun(
            "nothing to judge: the change only adds the files of a build".into(),
        ));
    }
    let (mut changes, mut old_functions, mut new_functions) =
        (Changes::default(), Vec::new(), Vec::new());
    for (index, edit) in edits.iter().enumerate() {
        let old_path = edit.old.as_ref().map(|it| &it.path);
        if !edit
            .path
            .iter()
            .chain(old_path)
            .any(|it| paths::is_code(it))
        {
            changes.is_wide |= !is_irrelevant(edit);
            continue;
        }
        let path = edit.path.as_ref().and_then(|it| files::relative(root, it));
        path.iter().for_each(|it| changes.add_edit(it, index, edit));
        let Some([old, new]) = versions(edit) else {
            changes.is_wide = true;
            continue;
        };
        let is_unit = edit.path.as_deref().is_some_and(is_unit);
        changes.is_wide |= old_path.is_some_and(|it| Some(it) != edit.path.as_ref())
            || reaches_far(&old, &new, is_unit);
        let old_path = old_path.and_then(|it| files::relative(root, it));
        for (all, path, source) in [
            (&mut old_functions, old_path, old),
            (&mut new_functions, path, new),
        ] {
            all.extend(
                functions(&source).filter_map(|it| Some((path.clone().filter(|_| is_unit)?, it))),
            );
        }
    }
    // A function that has lost a call may have lost its only test.
    let dropped = BTreeSet::from_iter(no_longer_named(&old_functions, &new_functions));
    for file in survey.files.iter().filter(|_| !dropped.is_empty()) {
        for function in functions(&file.source).filter(|it| dropped.contains(&it.name)) {
            changes
                .files
                .entry(file.path.clone())
                .or_default()
                .retried
                .extend(function.lines());
        }
    }
    match_functions(&mut changes, old_functions, &new_functions);
    Ok(Some(Changes {
        root: root.into(),
        edits,
        ..changes
    }))
}

/// The code and the build's scripts, in which each word of a script is quoted as a string is.
fn names_in_sources(root: &Path) -> String {
    let all = files::walk(root, &|dir| !paths::is_build_dir(dir));
    let text = |file: &Path| files::read_text(file).unwrap_or_default();
    String::from_iter(all.iter().map(|file| match () {
        () if paths::is_code(file) => text(file),
        () if paths::is_cmake(file) || file.ends_with(settings::FILE) => {
            text(file).replace([' ', '\t', '\n', '(', ')'], "\"")
        }
        () => String::new(),
    }))
}

/// The file before and after. `None` if either can't be read.
fn versions(edit: &Edit) -> Option<[Source; 2]> {
    let old = edit
        .old
        .as_ref()
        .map_or(Some(Vec::new()), |it| it.bytes())?;
    let new = edit
        .path
        .as_ref()
        .map_or(Some(Vec::new()), |it| std::fs::read(it).ok())?;
    Some([old, new].map(|it| Source::new(&it)))
}

fn functions(source: &Source) -> impl Iterator<Item = Function> {
    outline::items(&source.tokens)
        .into_iter()
        .filter_map(|item| {
            let tokens = &source.tokens[item.tokens.clone()];
            let (head, body) = tokens.split_at(item.body? - item.tokens.start);
            let name = head
                .iter()
                .position(|it| &*it.text == "(")
                .map_or("", |at| text_at(head, at.wrapping_sub(1)));
            Some(Function {
                name: name.into(),
                head: item.scope + &spelling(head),
                body: spelling(body),
                tokens: tokens.iter().map(|it| it.span.start).collect(),
                mentions: body
                    .iter()
                    .filter(|it| it.kind == Kind::Word)
                    .map(|it| it.text.to_string())
                    .collect(),
            })
        })
}

/// Whether turning `old` into `new` can change how the tests treat code other than the edited
/// functions. In a unit, only functions may change. Elsewhere, only test cases may be added.
fn reaches_far(old: &Source, new: &Source, is_unit: bool) -> bool {
    let items = |source: &Source| {
        let is_compared = |it: &Item| !is_unit || it.body.is_none();
        let items = outline::items(&source.tokens)
            .into_iter()
            .filter(is_compared);
        Vec::from_iter(items.map(|it| (spelling(&source.tokens[it.tokens]), it.scope)))
    };
    // Each with the code that follows it, so that a condition can't move unnoticed.
    let directives = |source: &Source| {
        let others = source.directives.iter().filter(|it| it.name() != "include");
        Vec::from_iter(others.map(|it| {
            (
                it.squeezed(),
                spelling(&source.tokens[it.next..(it.next + 8).min(source.tokens.len())]),
            )
        }))
    };
    let includes =
        |source: &Source| Vec::from_iter(source.directives.iter().map(|it| it.squeezed()));
    let (old_items, new_items) = (items(old), items(new));
    let is_a_case = |(text, _): &(String, String)| CASES.iter().any(|it| text.starts_with(it));
    let is_new = old.bytes.is_empty();
    missing(&old_items, &new_items).next().is_some()
        || missing(&includes(old), &includes(new)).next().is_some()
        || !is_unit && !missing(&new_items, &old_items).all(is_a_case)
        || !is_new && directives(old) != directives(new)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::a_body("int f() { a; }", "int f() { b; } int g(); int h() {}", true, false)]
    #[case::a_comment("int n = 1;", "int n /* c */ =\n1;", true, false)]
    #[case::a_constant("int n = 1;", "int n = 2;", true, true)]
    #[case::a_member(
        "struct A { int a; int f() {} };",
        "struct A { long a; int f() {} };",
        true,
        true
    )]
    #[case::a_macro("#define A 1\n", "#define A 2\n", true, true)]
    #[case::a_moved_condition("#if A\na;\n#endif\nb;", "#if A\na;\nb;\n#endif", true, true)]
    #[case::a_new_header("", "#pragma once\nint f() {}", true, false)]
    #[case::a_new_case(
        "TEST(A, B) {}",
        "#include <a>\nTEST(A, B) {}\nTEST_F(A, C) {}",
        false,
        false
    )]
    #[case::an_edited_case("TEST(A, B) { a; }", "TEST(A, B) { return; a; }", false, true)]
    #[case::a_new_helper("TEST(A, B) {}", "TEST(A, B) {} int n = f();", false, true)]
    fn only_functions_and_new_cases_stay_near(
        #[case] old: &str,
        #[case] new: &str,
        #[case] is_unit: bool,
        #[case] is_far: bool,
    ) {
        let [old, new] = [old, new].map(|it| Source::new(it.as_bytes()));
        assert_eq!(reaches_far(&old, &new, is_unit), is_far);
    }
}
