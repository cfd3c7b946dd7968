//! The user's tree is only read, and the copy never goes stale.

use std::fs::File;
use std::os::unix::fs::symlink;
use std::time::SystemTime;

use rstest::rstest;

use super::*;
use crate::Progress;
use crate::backend::cargo::mutants_toml::MutantsToml;
use crate::backend::cargo::workspace::Workspace;
use crate::engine::copy::Entry;

fn contents(dir: &Path) -> Vec<(Vec<u8>, SystemTime, PathBuf)> {
    let files = files::walk(dir, &|dir| !dir.ends_with("target")).into_iter();
    let read = |file: PathBuf| {
        let changed = fs::symlink_metadata(&file).unwrap().modified().unwrap();
        (fs::read(&file).unwrap_or_default(), changed, file)
    };
    files.map(read).collect()
}

#[test]
fn nothing_is_written_to_the_tree_or_through_its_links() {
    let library = r#"pub mod file; pub mod folder; pub mod inside;
        #[test] fn litters() {
            std::fs::write("litter", "").unwrap();
            std::fs::write("data", "changed").unwrap();
            assert!(file::yes() && folder::yes() && inside::yes());
        }"#;
    let bench = Bench::package(library);
    bench.write("data", "kept");
    for (link, target, file) in [
        ("file.rs", "../../file.rs", "../file.rs"),
        ("folder", "../../folder", "../folder/mod.rs"),
        ("inside.rs", "../spare.rs", "spare.rs"),
    ] {
        bench.write(file, "pub fn yes() -> bool { true }");
        symlink(target, bench.root.join("src").join(link)).unwrap();
    }
    symlink("nowhere", bench.root.join("dangling")).unwrap();
    symlink("..", bench.root.join("around")).unwrap();
    let before = contents(bench.dir.path());
    assert_eq!(verdicts(&bench.run()), ["caught"; 3]);
    assert_eq!(contents(bench.dir.path()), before);
}

#[test]
fn a_second_run_sees_every_edit_and_builds_no_dependency_again() {
    let bench = Bench::package(CAUGHT);
    let dependency = "[dependencies]\nouter.path = '../outer'\n";
    bench.write("Cargo.toml", manifest("tiny") + dependency);
    bench.write("../outer/Cargo.toml", manifest("outer"));
    bench.write("../outer/src/lib.rs", "");
    let built = || {
        let deps = bench
            .options
            .out
            .join("mutants.work/0/tree/target/debug/deps");
        let mut files = contents(&deps);
        files.retain(|(_, _, path)| path.to_string_lossy().contains("libouter"));
        files
    };
    let weakened = CAUGHT.replace("assert!(yes())", "yes();");
    // An edit during a run belongs to the next one.
    let edit = |progress| match progress {
        Progress::Stage(stage) if stage.starts_with("running") => {
            bench.write("src/lib.rs", &weakened)
        }
        _ => {}
    };
    let mut verified = bench.options.clone();
    verified.mutation.verify = 1;
    let first = mutate(&verified, &edit).unwrap();
    assert_eq!(
        (verdicts(&first), first.differences),
        (vec!["caught".into()], vec![])
    );

    let before = built();
    let second = bench.run();
    assert_eq!(verdicts(&second), ["missed"]);
    assert_ne!(second.fingerprint, first.fingerprint);
    assert!(!before.is_empty() && built() == before);
}

#[test]
fn two_runs_at_once_do_not_see_each_others_mutants() {
    let bench = Bench::package(&format!("{CAUGHT}pub fn no() -> bool {{ false }}"));
    // Each has taken its copy before either builds.
    let (waits, goes) = std::sync::mpsc::sync_channel(0);
    let only = |name: &str, meet: &dyn Fn()| {
        let mut options = bench.options.clone();
        options.mutation.examine_re = vec![format!("replace {name} ")];
        let progress = |progress| match progress {
            Progress::Stage(stage) if stage.starts_with("building") => meet(),
            _ => {}
        };
        verdicts(&mutate(&options, &progress).unwrap())
    };
    std::thread::scope(|threads| {
        threads.spawn(move || assert_eq!(only("yes", &|| waits.send(()).unwrap()), ["caught"]));
        let goes = goes;
        assert_eq!(only("no", &|| goes.recv().unwrap()), ["missed"]);
    });
}

#[rstest]
#[case::folder("../data", "link/keep")]
#[case::absolute("ABOVE/data", "link/keep")]
#[case::file("../data/keep", "link")]
#[case::broken("../data/new", "link")]
#[case::above("..", "link/data/keep")]
#[case::link_behind_a_link("../hop", "link/on/keep")]
fn no_link_leads_out_of_the_copy(#[case] target: &str, #[case] written: &str) {
    let test = format!("#[test] fn t() {{ let _ = std::fs::write({written:?}, \"lost\"); }}");
    let bench = Bench::package(&[CAUGHT, &test].concat());
    let above = bench.root.parent().unwrap();
    bench.write("../data/keep", "precious");
    bench.write("../hop/other", "");
    symlink("../data", above.join("hop/on")).unwrap();
    symlink(".", above.join("hop/circle")).unwrap();
    symlink(
        target.replace("ABOVE", above.to_str().unwrap()),
        bench.root.join("link"),
    )
    .unwrap();
    let before = contents(above);
    assert_eq!(verdicts(&bench.run()), ["caught"]);
    assert_eq!(contents(above), before);
}

/// The places in the copy of a repository whose workspace is one level down.
fn selected(gitignore: Option<bool>, wanted: &[&str]) -> (Vec<String>, Vec<String>) {
    let bench = Bench::package(CAUGHT);
    bench.write("../.gitignore", "*.log\ncache\ntarget\n");
    for file in ["small.log", "cache/small", "../plan.txt", "../secret.log"] {
        bench.write(file, "words");
    }
    for file in ["huge.log", "cache/huge", "../huge.bin"] {
        File::create(bench.root.join(file))
            .unwrap()
            .set_len(600 << 20)
            .unwrap();
    }
    symlink("/usr", bench.root.join("system")).unwrap();
    crate::git::run(bench.dir.path(), ["init", "-q"]).unwrap();
    fs::create_dir_all(&bench.options.out).unwrap();
    let mut config = MutantsToml::default();
    config.gitignore = gitignore;
    let wanted = Vec::from_iter(wanted.iter().map(PathBuf::from));
    let workspace = Workspace::load(&bench.root).unwrap();
    let contents = (config.contents(&workspace, &wanted, &bench.options.out)).unwrap();
    let files = contents
        .entries
        .iter()
        .filter(|(_, it)| matches!(it, Entry::File(_)));
    let names = files.map(|(place, _)| place.file_name().unwrap().display().to_string());
    let extras = names.filter(|name| !["Cargo.toml", "lib.rs", ".gitignore"].contains(&&**name));
    (extras.collect(), contents.left_out_from_root())
}

#[rstest]
#[case::by_default(None, &[], "small small.log plan.txt")]
#[case::none_that_is_ignored(Some(true), &[], "plan.txt")]
#[case::all_that_is_ignored(Some(false), &[], "huge small huge.log small.log plan.txt")]
#[case::asked_for(Some(true), &["cache/huge", "../secret.log"], "huge plan.txt secret.log")]
fn what_is_ignored_or_outside_is_copied_only_if_it_is_small(
    #[case] gitignore: Option<bool>,
    #[case] wanted: &[&str],
    #[case] files: &str,
) {
    let (copied, left_out) = selected(gitignore, wanted);
    assert_eq!(copied.join(" "), files);
    assert!(
        ["system", "../huge.bin"]
            .iter()
            .all(|it| left_out.contains(&it.to_string()))
    );
}
