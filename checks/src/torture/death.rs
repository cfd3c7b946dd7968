//! How the processes of a run ended, if not by `exit`.

use ginproof_harness::process::Exit;
use ginproof_hip::log::Record;
use ginproof_hip::signals::FATAL;

use super::run::Run;
use super::symptom::{Kind, Symptom};

impl Run {
    /// The crash or the hang, if the command itself ended in one.
    pub fn death(&self) -> Option<Symptom> {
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
            let Some((signal, message)) = fatal_signal(log) else {
                unjudged += usize::from(!log.contains(&Record::Judged));
                continue;
            };
            let own = own_death.take_if(|_| self.exit == Exit::Signal(signal));
            let who = own.map_or("a process", |_| "the command");
            endings.extend(death_of(who, signal, message));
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

/// The first signal that no proper exit followed. The program's own handler may have gone on to
/// raise another, as by `abort`.
fn fatal_signal(log: &[Record]) -> Option<(i32, &str)> {
    let since_exit = log.rsplit(|record| *record == Record::Judged).next()?;
    since_exit.iter().find_map(|record| match record {
        Record::Signal(signal, message) => Some((*signal, message.as_str())),
        _ => None,
    })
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
        _ => Symptom::new(Kind::Crash, text),
    })
}
