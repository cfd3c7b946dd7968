//! Mutants that loop, sleep, eat memory or fork. Each fixture also stops by itself, and then
//! passes: a limit that fails shows as a survivor, and harms nothing.

use std::time::Duration;

use rstest::rstest;

use super::*;
use crate::model::Engine;

const RUNAWAYS: &str = r#"
pub fn no_loop() -> bool { true }
pub fn no_sleep() -> bool { true }
pub fn no_memory() -> bool { true }
pub fn no_fork() -> bool { true }

#[cfg(test)]
mod tests {
    use std::os::unix::process::CommandExt;
    use std::time::{Duration, Instant};

    const LONG: Duration = Duration::from_secs(200);

    #[test] fn loops() {
        let (start, spins) = (Instant::now(), !super::no_loop());
        while spins && start.elapsed() < LONG {}
    }
    #[test] fn sleeps() {
        if !super::no_sleep() { std::thread::sleep(LONG) }
    }
    #[test] fn eats() {
        if !super::no_memory() {
            let _held = std::hint::black_box(vec![1u8; 96 << 20]);
            std::thread::sleep(LONG);
        }
    }
    #[test] fn forks() {
        if !super::no_fork() {
            for _ in 0..20 {
                std::process::Command::new("sleep").arg("200").process_group(0).spawn().unwrap();
            }
            std::thread::sleep(LONG);
        }
    }
}"#;

#[rstest]
#[case::time(Engine::Woven, "no_loop|no_sleep", 1, &["1.0s of CPU", "1.0s asleep"])]
#[case::space(Engine::Woven, "no_memory|no_fork", 100, &["MiB of memory", "processes"])]
#[case::rebuild(Engine::Rebuild, "no_fork", 100, &["processes"])]
fn a_runaway_is_stopped_with_all_its_children(
    #[case] engine: Engine,
    #[case] only: &str,
    #[case] seconds: u64,
    #[case] limits: &[&str],
) {
    let mut bench = Bench::package(RUNAWAYS);
    (
        bench.options.mutation.engine,
        bench.options.mutation.examine_re,
    ) = (engine, vec![only.into()]);
    bench.options.mutation.limits.timeout = Some(Duration::from_secs(seconds));
    (
        bench.options.mutation.limits.memory,
        bench.options.mutation.limits.processes,
    ) = (64 << 20, 16);
    let run = bench.run();
    assert_eq!(verdicts(&run), vec!["timeout"; limits.len()]);
    for (outcome, limit) in run.outcomes.iter().zip(limits) {
        let why = outcome.detail.as_deref().unwrap();
        assert!(
            why.contains(limit) && outcome.killed_by.is_some(),
            "{outcome:?}"
        );
    }
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let mut dirs = processes.flat_map(|process| fs::read_link(process.path().join("cwd")));
    assert_eq!(dirs.find(|dir| dir.starts_with(&bench.root)), None);
}
