//! Shards: what they must agree on, and what their merge keeps.

use std::fs;
use std::path::{Path, PathBuf};

use rstest::rstest;
use tempfile::TempDir;

use super::*;
use crate::backend::Project;
use crate::gate::shards;
use crate::model::{Difference, Entry, EntryKind, Shard, Unreliability, UnreliableTest};
use crate::report::shard_dirs;

/// Two shards with a caught mutant each.
fn halves() -> Vec<Results> {
    let half = |index| {
        let mut options = options(Stages::All);
        options.mutation.shard = Some(Shard { index, count: 2 });
        let mut results = passing(&options);
        results.tree_digest = "tree".into();
        let run = part(&mut results);
        (run.listed, run.outcomes[0].index) = (2, 1 - index);
        results
    };
    vec![half(0), half(1)]
}

fn part(results: &mut Results) -> &mut MutationRun {
    results.mutation.as_mut().unwrap()
}

/// Writes each to a directory of its own in a new one.
fn stored(shards: &[Results]) -> TempDir {
    let all = TempDir::new().unwrap();
    for (index, shard) in shards.iter().enumerate() {
        let dir = all.path().join(index.to_string());
        fs::create_dir(&dir).unwrap();
        fs::write(dir.join(Results::FILE), json!(shard).to_string()).unwrap();
    }
    all
}

/// A merge outside any workspace.
fn merge(dirs: &[PathBuf], out: &Path) -> Result<Results, Error> {
    crate::merge(dirs, &merging(out, TempDir::new().unwrap().path()))
}

fn merged(shards: &[Results]) -> Result<Results, Error> {
    let all = stored(shards);
    merge(&[all.path().into()], all.path())
}

#[test]
fn whatever_one_shard_found_fails_the_merge() {
    let mut shards = halves();
    assert_eq!(ids(&merged(&shards).unwrap()), [""; 0]);
    let run = part(&mut shards[1]);
    run.outcomes[0].verdict = Verdict::Missed;
    run.unmatched_exclusions.push("gone".into());
    run.unreliable_tests = ["p a", "p b", "p a", "p c"]
        .map(|name| UnreliableTest {
            name: name.into(),
            kind: Unreliability::Flakes,
            output: String::new(),
        })
        .into();
    run.differences.push(Difference {
        name: "m".into(),
        woven: Verdict::Caught,
        rebuilt: Verdict::Missed,
    });
    let expected = "test-flaky ".repeat(3) + "mutant-survived exclusion-unmatched engines-differ";
    assert_eq!(ids(&merged(&shards).unwrap()).join(" "), expected);

    shards[0].measured.as_mut().unwrap().tests[0].status = Status::Failed("output".into());
    shards[0].mutation = None;
    let all = merged(&shards).unwrap();
    assert_eq!(
        (ids(&all), all.mutation),
        (vec!["test-failed".into()], None)
    );
}

#[test]
fn a_test_is_idle_only_if_it_is_in_every_shard_that_had_mutants() {
    let mut shards = halves();
    for (shard, idle) in shards.iter_mut().zip([["a", "b"], ["b", "c"]]) {
        part(shard).idle_tests = idle.map(String::from).into();
        part(shard).verified = 3;
    }
    let all = merged(&shards).unwrap().mutation.unwrap();
    assert_eq!((all.idle_tests, all.verified), (vec!["b".into()], 6));

    let moved = part(&mut shards[1]).outcomes.remove(0);
    part(&mut shards[0]).outcomes.push(moved);
    assert_eq!(
        merged(&shards).unwrap().mutation.unwrap().idle_tests,
        ["a", "b"]
    );
}

#[test]
fn a_mutant_that_one_shard_left_untried_leaves_the_merge_without_a_verdict() {
    let mut shards = halves();
    let run = part(&mut shards[1]);
    (run.outcomes, run.untried) = (Vec::new(), 1);
    let why = merged(&shards).unwrap().no_verdict.unwrap();
    assert!(why.contains("left 1 mutant untried"), "{why}");
}

#[test]
fn the_old_survivors_of_every_shard_are_kept() {
    let mut shards = halves();
    let run = part(&mut shards[1]);
    run.outcomes[0].verdict = Verdict::Missed;
    run.old_survivors = std::mem::take(&mut run.outcomes);
    let run = merged(&shards).unwrap().mutation.unwrap();
    assert_eq!((run.outcomes.len(), run.old_survivors.len()), (1, 1));
}

#[rstest]
fn a_shard_past_the_last_is_refused(#[values("2/2", "3/2", "0/0")] text: &str) {
    assert!(text.parse::<Shard>().is_err());
}

fn entry() -> Entry {
    Entry::new(EntryKind::FunctionNotRun, "p/src/lib.rs", "f")
}

type Spoil = fn(&mut Vec<Results>);

#[rstest]
#[case((|all| all.clear()) as Spoil, "holds no results.json")]
#[case((|all| drop(all.remove(0))) as Spoil, "missing shard 0/2: found 1 of 2")]
#[case((|all| all.push(all[1].clone())) as Spoil, "repeated shard 1/2")]
#[case((|all| all[1].shard = None) as Spoil, "is not a shard")]
#[case((|all| all[1].shard = Some(Shard { index: 2, count: 2 })) as Spoil, "is not a shard")]
#[case((|all| all[1].shard = "1/3".parse().ok()) as Spoil, "one is among 3 shards, one among 2")]
#[case((|all| all[1].tree_digest.push('x')) as Spoil, "their source differs")]
#[case((|all| all[1].settings_digest.push('x')) as Spoil, "command or filters differ")]
#[case((|all| part(&mut all[1]).fingerprint.push('x')) as Spoil, "lists of mutants")]
#[case((|all| part(&mut all[1]).outcomes.clear()) as Spoil, "1 verdicts, not one for each of 2")]
#[case((|all| part(&mut all[1]).outcomes[0].index = 1) as Spoil, "not one for each of 2")]
#[case((|all| all[1].mutation = None) as Spoil, "the mutants were not run")]
#[case((|all| part(&mut all[1]).outcomes[0].index = 2) as Spoil, "not one for each of 2")]
#[case((|all| all[1].iterated = Some(Vec::new())) as Spoil, "different survivors")]
#[case((|all| all[1].accepted.entries.push(entry())) as Spoil, "accepted findings differ")]
fn shards_that_are_not_one_whole_run_are_refused(#[case] spoil: Spoil, #[case] cause: &str) {
    let mut shards = halves();
    spoil(&mut shards);
    let error = merged(&shards).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn a_merge_passes_over_its_earlier_result_and_never_replaces_a_shard() {
    let all = stored(&halves());
    let (top, dirs) = (all.path(), ["0", "1"].map(|name| all.path().join(name)));
    merge(&dirs, top).unwrap();
    assert_eq!(merge(&[top.into()], top).unwrap().shard(), None);
    let error = merge(&dirs, &dirs[0]).unwrap_err().to_string();
    assert!(error.contains("would replace"), "{error}");

    fs::rename(top.join(Results::FILE), dirs[1].join(Results::FILE)).unwrap();
    let error = merge(&dirs, top);
    assert!(error.unwrap_err().to_string().contains("is not a shard"));
}

#[test]
fn a_merge_does_not_replace_a_whole_run_with_the_shards_below_it() {
    let all = stored(&halves());
    let (top, whole) = (all.path(), json!(passing(&options(Stages::All))));
    fs::write(top.join(Results::FILE), whole.to_string()).unwrap();
    let error = merge(&[top.into()], top).unwrap_err().to_string();
    assert!(error.contains("would replace"), "{error}");
}

#[test]
fn absurd_times_and_counts_do_not_stop_a_merge() {
    let mut shards = halves();
    for run in shards.iter_mut().map(part) {
        (run.started, run.seconds, run.verified) = (u64::MAX, 1e18, usize::MAX);
    }
    assert_eq!(ids(&merged(&shards).unwrap()), [""; 0]);
}

#[test]
fn results_of_another_format_are_refused() {
    let all = TempDir::new().unwrap();
    let file = all.path().join(Results::FILE);
    fs::write(&file, r#"{"version": 9}"#).unwrap();
    let error = Results::read(&file).unwrap_err().to_string();
    assert!(error.contains("format version 9"), "{error}");
}

#[test]
fn the_trees_digest_follows_code_and_configuration_but_not_the_place_or_a_log() {
    let of = |file: &str| {
        let sample = Sample::with_packages(&["p"]);
        sample.write(file, "text");
        shards::tree_digest(&project(&sample, &Options::default()).unwrap().layout())
    };
    let plain = of("job.log");
    assert_eq!(of("target/generated.rs"), plain);
    for file in ["p/tests/more.rs", "mutants.toml", "p/x.snap"] {
        assert_ne!(of(file), plain, "{file}");
    }
}

#[test]
fn a_shard_of_other_stages_or_members_does_not_pass_for_one_of_these() {
    let of = |options: &Options| shards::settings_digest(options, None);
    let mut every_member = options(Stages::All);
    every_member.selection.every_member = true;
    assert_ne!(of(&every_member), of(&options(Stages::All)));
    assert_ne!(of(&options(Stages::Mutants)), of(&options(Stages::All)));
}

#[test]
fn a_rank_waits_until_the_others_have_left_their_directories() {
    let shared = TempDir::new().unwrap();
    let [own, other] = [0, 1].map(|index| Shard { index, count: 2 });
    let dir = shard_dirs::own_dir(shared.path(), shared.path(), other).unwrap();
    let working = std::cell::Cell::new(Some(crate::files::lock(&dir, drop).unwrap()));
    shard_dirs::wait_for_the_others(shared.path(), own, &|_| drop(working.take())).unwrap();
    assert!(working.take().is_none(), "it never had to wait");
}

#[test]
fn a_launch_removes_only_the_results_of_launches_of_another_size() {
    let sample = Sample::with_packages(&[]);
    let (shared, dirs) = (
        &sample.workspace.root,
        ["shard-0-of-3", "shard-0-of-2", "shard-x", "best-of-3"],
    );
    for dir in dirs {
        sample.write(&format!("{dir}/results.json"), "");
    }
    let own = shard_dirs::own_dir(shared, shared, Shard { index: 1, count: 2 }).unwrap();
    assert_eq!(own, shared.join("shard-1-of-2"));
    let kept = dirs.map(|dir| shared.join(dir).join(Results::FILE).exists());
    assert_eq!(kept, [false, true, true, true]);
}
