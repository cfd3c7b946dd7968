//! How the processes of a run ended, if not by `exit`.

use ginproof_harness::process::Exit;
use ginproof_hip::log::Record;
use ginproof_hip::signals::FATAL;

use super::run::Run;
use super::symptom::{Kind, Symptom};

impl Run {
    /// The crash or the hang, if the command itself ended in one.
    pub fn own_death(&self) -> Option<Symptom> {
        let logged = self.logs.iter().filter_map(|log| fatal_signal(log));
        let mut own = logged.filter(|it| self.exit == Exit::Signal(it.signal));
        let own = own.next().and_then(|it| it.symptom("the command"));
        own.or_else(|| self.death())
    }

    /// As far as the exit status tells.
    fn death(&self) -> Option<Symptom> {
        match self.exit {
            Exit::Hung => Some(Symptom::new(Kind::Hang, "the command did not end in time")),
            Exit::Signal(signal) => death_of("the command", signal, ""),
            Exit::Code(_) => None,
        }
    }

    /// Every crash, abort and hang, and whether some other process went unjudged.
    pub fn endings(&self) -> Vec<Symptom> {
        let (mut endings, mut own_death, mut unjudged) = (Vec::new(), self.death(), 0);
        for log in &self.logs {
            let Some(fatal) = fatal_signal(log) else {
                unjudged += usize::from(!log.iter().any(is_an_exit));
                continue;
            };
            let own = own_death.take_if(|_| self.exit == Exit::Signal(fatal.signal));
            let who = own.map_or("a process", |_| "the command");
            endings.extend(fatal.symptom(who));
        }
        // A hang kills every process before it is judged. If the command died of a signal that no
        // log has, it may itself be one of the unjudged processes.
        let explained = match &own_death {
            Some(_) if self.exit == Exit::Hung => unjudged,
            death => usize::from(death.is_some()),
        };
        endings.extend(own_death);
        endings.extend((unjudged > explained).then(|| {
            let text = "a process ended with no exit handlers, so its leaks are unknown";
            Symptom::new(Kind::Unchecked, text)
        }));
        endings
    }
}

fn is_an_exit(record: &Record) -> bool {
    matches!(record, Record::Judged(_))
}

struct Fatal<'a> {
    signal: i32,
    message: &'a str,
    /// The records that follow it, which begin with its stack.
    rest: &'a [Record],
}

/// The first signal that no proper exit followed. The program's own handler may have gone on to
/// raise another, as by `abort`.
fn fatal_signal(log: &[Record]) -> Option<Fatal<'_>> {
    let since_exit = log.rsplit(is_an_exit).next()?;
    (1..)
        .zip(since_exit)
        .find_map(|(next, record)| match record {
            Record::Signal(signal, message) => Some(Fatal {
                signal: *signal,
                message,
                rest: &since_exit[next..],
            }),
            _ => None,
        })
}

impl Fatal<'_> {
    fn symptom(&self, who: &str) -> Option<Symptom> {
        // Other threads may have logged calls in between.
        let own = self
            .rest
            .iter()
            .take_while(|it| !matches!(it, Record::Signal(..)));
        let frames = own.filter_map(|record| match record {
            Record::SignalFrame(frame) => Some(frame.clone()),
            _ => None,
        });
        Some(Symptom {
            stack: frames.collect(),
            ..death_of(who, self.signal, self.message)?
        })
    }
}

/// An abort is often a program's own way to handle an error, as by `assert`, so it can be
/// allowed alone. Any other message is the C library's verdict on a corrupted heap or stack.
fn death_of(who: &str, signal: i32, message: &str) -> Option<Symptom> {
    let (_, name) = FATAL.into_iter().find(|it| it.0 == signal)?;
    let text = format!("{who} died of {name}");
    let is_an_assert = message.contains("Assertion `") && !message.contains(" malloc.c:");
    Some(match signal {
        libc::SIGABRT if message.is_empty() || is_an_assert => Symptom::new(Kind::Abort, text),
        libc::SIGABRT => Symptom::new(Kind::Crash, format!("{text} in the C library: {message}")),
        _ if message.is_empty() => Symptom::new(Kind::Crash, text),
        _ => Symptom::new(Kind::Crash, format!("{text}: {message}")),
    })
}
