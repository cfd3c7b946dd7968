//! Only what a run wrote is removed from the directory for reports.

use std::fs;
use std::os::unix::fs::symlink;

use rstest::rstest;
use tempfile::TempDir;

use super::*;
use crate::files;

fn run(out: &Path) -> Result<(), Error> {
    publish(&mut passing(&options(Stages::All)), out)
}

fn contents(dir: &Path) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    let files = files::walk(dir, &|_| true).into_iter();
    files
        .map(|it| (it.clone(), fs::read(it).unwrap()))
        .collect()
}

#[track_caller]
fn assert_refused_and_untouched(out: &Path, culprit: &str) {
    let before = contents(out);
    let error = run(out).unwrap_err();
    let name = culprit.split('/').next().unwrap();
    assert!(
        matches!(&error, Error::BadInput(why) if why.contains(name)),
        "{error}"
    );
    assert!(contents(out) == before);
}

#[rstest]
fn a_file_of_the_users_is_never_replaced(
    #[values(
        "summary.md",
        "results.json",
        "lcov.info",
        "ginproof.sarif",
        "report.html/index.html",
        "mutants.out/caught.txt",
        "mutants.out/diff/mine.diff"
    )]
    file: &str,
    #[values(false, true)] after_a_run: bool,
) {
    let out = TempDir::new().unwrap();
    if after_a_run {
        run(out.path()).unwrap();
    }
    let path = out.path().join(file);
    if path.parent().unwrap().is_file() {
        fs::remove_file(path.parent().unwrap()).unwrap();
    }
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, "mine").unwrap();
    assert_refused_and_untouched(out.path(), file);
}

#[test]
fn a_directory_of_the_users_is_not_built_in() {
    let out = TempDir::new().unwrap();
    fs::create_dir(out.path().join("mutants.work")).unwrap();
    fs::write(out.path().join("mutants.work/notes"), "mine").unwrap();
    assert_refused_and_untouched(out.path(), "mutants.work");
}

#[test]
fn a_link_in_a_reports_place_is_the_users() {
    let out = TempDir::new().unwrap();
    run(out.path()).unwrap();
    fs::rename(out.path().join("summary.md"), out.path().join("kept.md")).unwrap();
    symlink("kept.md", out.path().join("summary.md")).unwrap();
    assert_refused_and_untouched(out.path(), "summary.md");
}

#[test]
fn a_file_saved_during_a_run_is_kept() {
    let out = TempDir::new().unwrap();
    let folder = Folder::claim(out.path(), Path::new("none"), drop).unwrap();
    fs::write(out.path().join("junit.xml"), "mine").unwrap();
    assert!(folder.publish(&mut passing(&options(Stages::All))).is_err());
    assert_eq!(fs::read(out.path().join("junit.xml")).unwrap(), b"mine");
}

#[test]
fn our_own_reports_are_replaced_beside_the_users_other_files() {
    let out = TempDir::new().unwrap();
    fs::write(out.path().join("notes.md"), "mine").unwrap();
    run(out.path()).unwrap();
    publish(&mut passing(&options(Stages::Coverage)), out.path()).unwrap();
    assert!(!out.path().join("mutants.out").exists());
    assert_eq!(fs::read(out.path().join("notes.md")).unwrap(), b"mine");
}

#[test]
fn reports_without_a_record_are_known_by_the_results_that_came_after_them() {
    let out = TempDir::new().unwrap();
    let results = serde_json::to_string(&passing(&options(Stages::All))).unwrap();
    let write = |name: &str, text: &str| fs::write(out.path().join(name), text).unwrap();
    write(files::LOCK, "");
    write("summary.md", "## ginproof: PASS");
    write(Results::FILE, "{}");
    assert_refused_and_untouched(out.path(), Results::FILE);
    write(Results::FILE, &results);
    run(out.path()).unwrap();
}
