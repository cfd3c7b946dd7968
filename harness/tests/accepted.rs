//! The file of accepted findings, which several commands share.

use std::fs;

use ginproof_harness::accepted::{self, Command, FILE};
use rstest::rstest;
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Named {
    name: String,
}

fn add(path: &std::path::Path, command: Command, name: &str) {
    let push = |tables: &mut Vec<Named>| {
        tables.push(Named { name: name.into() });
        true
    };
    accepted::update(path, command, push).unwrap();
}

#[test]
fn a_command_keeps_the_tables_of_another_that_it_cannot_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(FILE);
    let other = "\n[[torture]]\n\"odd key\" = 3\nlines = [\n    { z = 'a \"b\"', a = [1] },\n]\n";
    fs::write(&path, format!("version = 1{other}")).unwrap();
    add(&path, Command::Gate, "a\nb");
    let text = fs::read_to_string(&path).unwrap();
    let expected = format!("version = 1\n\n[[gate]]\nname = \"a b\"\n{other}");
    assert!(text.ends_with(&expected), "{text}");
}

#[test]
fn commands_that_accept_at_the_same_time_lose_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join(FILE);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(move || add(path, Command::Torture, "a"));
        }
    });
    let tables: Vec<Named> = accepted::read(path, Command::Torture, true).unwrap();
    assert_eq!(tables.len(), 8);
}

#[rstest]
#[case("version = 1\n[torture]\nname = 'a'", "must be written [[torture]]")]
#[case("version = 1\n[[gate]]\n\nnome = 'a'", "line 4")]
fn a_damaged_table_is_named(#[case] text: &str, #[case] cause: &str) {
    let error = accepted::parse::<Named>(text, Command::Gate).unwrap_err();
    assert!(error.contains(cause), "{error}");
}

#[rstest]
fn the_default_file_is_at_the_nearest_root(#[values(FILE, "ginproof.toml", ".git")] mark: &str) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("a");
    fs::create_dir_all(root.join("b")).unwrap();
    fs::write(folder.path().join(FILE), "").unwrap();
    fs::write(root.join(mark), "").unwrap();
    assert_eq!(accepted::default_path(&root.join("b")), root.join(FILE));
}
