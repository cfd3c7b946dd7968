//! From LLVM's counts and the source to the lines that are judged.

use super::*;
use crate::Error;
use crate::backend::cargo::sample::Sample;
use crate::model::FileLines;

/// The sources of a package that has these files.
fn sources_of(files: &[(&str, &str)]) -> Vec<SourceFile> {
    let sample = Sample::with_packages(&["p"]);
    for (path, text) in files {
        sample.write(&format!("p/{path}"), text);
    }
    sources(&sample.workspace, &sample.workspace.packages[0])
}

fn measured(text: &str, counts: &[(usize, u64)]) -> Result<FileLines, Error> {
    let source = &sources_of(&[("src/lib.rs", text)])[0];
    source.measure(counts.iter().copied().collect(), &["unix"])
}

#[test]
fn every_file_is_the_products_unless_only_tests_bring_it_in() {
    let lib = r#"#[cfg(test)] mod checks; #[cfg(test)] #[path = "both.rs"] mod again; mod both;
        #[path = "../far.rs"] mod far;"#;
    let sources = sources_of(&[
        ("src/lib.rs", lib),
        ("src/checks.rs", "mod helper;"),
        ("src/checks/helper.rs", ""),
        ("src/both.rs", r#"#[path = "lib.rs"] mod circle;"#),
        ("far.rs", ""),
        ("src/tests/mod.rs", "#[cfg(test)] mod a;"),
        ("src/tests/a.rs", ""),
        ("src/by_macro.rs", "#[cfg(test)] mod a;"),
        ("src/by_macro/a.rs", ""),
        ("src/notes.txt", ""),
        ("src/fixture/Cargo.toml", ""),
        ("src/fixture/lib.rs", ""),
    ]);
    let paths: Vec<_> = sources.iter().map(|source| &source.path[2..]).collect();
    let expected = [
        "far.rs",
        "src/both.rs",
        "src/by_macro.rs",
        "src/lib.rs",
        "src/tests/mod.rs",
    ];
    assert_eq!(paths, expected);
}

#[test]
fn the_files_of_other_targets_are_not_the_products() {
    let mut sample = Sample::with_packages(&["p"]);
    let src_path = sample.write("p/src/check.rs", "");
    let target = serde_json::json!({"name": "check", "kind": ["test"], "src_path": src_path});
    let targets = &mut sample.workspace.packages[0].targets;
    targets.push(serde_json::from_value(target).unwrap());
    sample.write("p/src/built/CACHEDIR.TAG", "");
    sample.write("p/src/built/out.rs", "");
    assert_eq!(
        sources(&sample.workspace, &sample.workspace.packages[0]).len(),
        1
    );
}

#[test]
fn a_function_without_counts_is_uncovered_unless_it_was_not_built() {
    let text = "fn ran() {}
        #[cfg(unix)] fn unlinked() {

            // why
        }
        #[cfg(windows)] fn other() {}
        #[test] fn t() {}
        trait T { fn provided() {}
            #[cfg(test)] fn probe() {} }
        #[automatically_derived] impl T for u8 { fn provided() {} }
        const S: S = S {
            #[cfg(test)] a: || 1 };";
    let file = measured(text, &[(1, 4), (7, 1), (12, 0)]).unwrap();
    assert_eq!((&*file.path, &*file.unit), ("p/src/lib.rs", "p"));
    assert_eq!(file.hits, [(1, 4), (2, 0), (5, 0), (8, 0)].into());
    assert_eq!(file.not_built, [6].into());
}

#[test]
fn a_file_that_does_not_parse_is_never_taken_for_covered() {
    assert_eq!(
        measured("fn (\n\nx", &[]).unwrap().hits,
        [(1, 0), (3, 0)].into()
    );
    let error = measured("fn (", &[(1, 1)]).unwrap_err().to_string();
    assert!(error.contains("cannot tell its test code"), "{error}");
    assert_eq!(measured("1 + 2", &[(1, 1)]).unwrap().hits, [(1, 1)].into());
}
