//! Runs a `Command` under a supervisor. The command can't be used again.

use std::io;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::exit::{Exit, Output};
use super::log::LogEntry;
use super::pipe::{OutputTail, wait_readable};
use super::supervised::Supervised;
use super::supervisor;
use super::tree::{self, Process};
use super::watchdog::{Budget, Usage, watch};

/// Runs a program to its end with no input, and keeps all of its output.
pub fn run(command: &mut Command) -> io::Result<Output> {
    supervise(command, usize::MAX, Duration::MAX, None)
}

/// Runs a program until it ends or `limit` runs out, and keeps the tail of its output.
pub fn run_at_most(command: &mut Command, limit: Duration) -> io::Result<Output> {
    supervise(command, 1 << 16, limit, None)
}

/// Runs a program to its end, for a caller that has budgets for the processes that it starts.
/// About ten times a second `on_sample` gets them all, parents before their children, with the
/// time for which the program has run.
pub fn run_sampled(
    command: &mut Command,
    mut on_sample: impl FnMut(&[Process], Duration),
) -> io::Result<Output> {
    supervise(command, 16 << 20, Duration::MAX, Some(&mut on_sample))
}

type OnSample<'a> = &'a mut dyn FnMut(&[Process], Duration);

fn supervise(
    command: &mut Command,
    keep: usize,
    limit: Duration,
    mut on_sample: Option<OnSample>,
) -> io::Result<Output> {
    let entry = LogEntry::command(command);
    let ((stdout, stdout_sink), (stderr, stderr_sink)) = (io::pipe()?, io::pipe()?);
    let mut tails = [
        OutputTail::new(stdout, keep)?,
        OutputTail::new(stderr, keep)?,
    ];
    command.stdin(Stdio::null());
    command.stdout(stdout_sink).stderr(stderr_sink);
    supervisor::interpose(command);
    let child = command.spawn().inspect_err(|error| entry.end(error))?;
    let mut supervised = Supervised::new(child.id().cast_signed());
    // The command would hold the pipes open.
    command.stdout(Stdio::null()).stderr(Stdio::null());

    let poll = |time| {
        wait_readable(tails.iter().filter_map(OutputTail::pipe), time);
        tails
            .iter_mut()
            .try_for_each(|tail| tail.read().map(drop))?;
        // The supervisor holds both pipes, so they close only when everything has ended.
        io::Result::Ok(tails.iter().all(|tail| tail.pipe().is_none()).then_some(()))
    };
    let (ended, watched) = watch(&Budget::of_wall_time(limit), poll, |time| {
        if let Some(on_sample) = &mut on_sample {
            on_sample(&tree::below(supervised.pid), time);
        }
        Usage::default()
    })?;
    let (exit, usage) = supervised.kill()?;
    let status = ended.map_or(Exit::Hung, |()| exit);
    entry.end(status);
    Ok(Output {
        status,
        stdout: tails[0].take(),
        stderr: tails[1].take(),
        usage: usage.max(watched),
    })
}
