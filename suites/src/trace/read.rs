//! Reading a trace, and refusing one that can't be played.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::format::{Line, Setup};

/// The newest version of the file format.
pub(super) const FORMAT: u32 = 1;

/// The largest trace file that is read.
const MAX_BYTES: u64 = 256 << 20;

const MAX_RANKS: u64 = 4096;
const MAX_CONTEXTS: u64 = 256;
const MAX_MAX_RECVS: u64 = 1024;
/// Signals, or counters, over all contexts.
const MAX_WORDS: u64 = 1 << 20;
/// 512 MiB of rings.
const MAX_SLOTS: u64 = 1 << 22;

/// A whole trace. It displays as the text of its file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trace {
    /// The first line.
    pub setup: Setup,
    /// The others, each with its line number.
    pub steps: Vec<(usize, Line)>,
}

/// Why a file is not a trace.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TraceError {
    /// It could not be read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// It is past the limit on size.
    #[error("it is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    /// It is neither UTF-8 nor UTF-16 with a byte-order mark.
    #[error("it is not text")]
    NotText,
    /// It has no tick, so replaying it would check nothing.
    #[error("it has no tick, so there is nothing to compare")]
    NoTick,
    /// One of its lines is wrong.
    #[error("line {line}: {problem}")]
    Line {
        /// The line's number, from 1.
        line: usize,
        /// What is wrong with it.
        problem: String,
    },
}

impl Trace {
    /// A trace of these lines, numbered as they will be in its file.
    pub(super) fn of(setup: Setup, lines: impl IntoIterator<Item = Line>) -> Self {
        Self {
            setup,
            steps: (2..).zip(lines).collect(),
        }
    }

    /// Reads a trace file.
    pub fn open(path: &Path) -> Result<Self, TraceError> {
        let file = File::open(path)?;
        if file.metadata()?.len() > MAX_BYTES {
            return Err(TraceError::TooLarge);
        }
        // A pipe has no length.
        let mut bytes = Vec::new();
        if file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
            return Err(TraceError::TooLarge);
        }
        // A byte-order mark overrides UTF-8, which matters because PowerShell's `>` writes UTF-16.
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Self::parse(&text),
            (_, _, true) => Err(TraceError::NotText),
        }
    }

    /// Parses the text of a trace, with any line endings, blank lines and a byte-order mark.
    pub fn parse(text: &str) -> Result<Self, TraceError> {
        let text = text.trim_start_matches('\u{feff}');
        let ending = if text.contains('\n') { '\n' } else { '\r' };
        let lines = (1..).zip(text.split(ending).map(str::trim));
        let mut lines = lines.filter(|(_, text)| !text.is_empty());
        let on = |line| move |problem| TraceError::Line { line, problem };

        let (number, first) = lines.next().ok_or(TraceError::NoTick)?;
        let setup = parse_setup(first).map_err(on(number))?;
        let steps =
            lines.map(|(number, text)| Ok((number, parse_step(text, &setup).map_err(on(number))?)));
        let steps: Vec<_> = steps.collect::<Result<_, TraceError>>()?;
        if !steps.iter().any(|(_, step)| matches!(step, Line::Tick(_))) {
            return Err(TraceError::NoTick);
        }
        Ok(Self { setup, steps })
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let setup = Line::Setup(self.setup);
        let mut lines = [&setup]
            .into_iter()
            .chain(self.steps.iter().map(|(_, step)| step));
        lines.try_for_each(|line| {
            writeln!(f, "{}", serde_json::to_string(line).or(Err(fmt::Error))?)
        })
    }
}

fn parse_line(text: &str) -> Result<Line, String> {
    if !text.starts_with('{') {
        return Err("it is not a JSON object; a trace has one on each line".to_owned());
    }
    // serde_json sees one line at a time, so its own line number is always 1.
    serde_json::from_str(text).map_err(|error| error.to_string().replace("at line 1 col", "at col"))
}

fn parse_setup(text: &str) -> Result<Setup, String> {
    // The version comes first: a newer file may have fields that we would call unknown.
    let loose: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
    if let Some(format) = loose["setup"]["format"]
        .as_u64()
        .filter(|&it| it != u64::from(FORMAT))
    {
        return Err(format!(
            "it is in format {format}, and this ginproof reads format {FORMAT}"
        ));
    }
    let Line::Setup(setup) = parse_line(text)? else {
        return Err("a trace starts with a setup line".to_owned());
    };
    let [ranks, contexts, max_recvs] =
        [setup.ranks, setup.contexts, setup.max_recvs].map(u64::from);
    within("ranks", ranks, 1, MAX_RANKS)?;
    within("contexts", contexts, 1, MAX_CONTEXTS)?;
    within("max_recvs", max_recvs, 1, MAX_MAX_RECVS)?;
    let [signals, counters] = [setup.signals, setup.counters].map(u64::from);
    within("contexts x signals", contexts * signals, 0, MAX_WORDS)?;
    within("contexts x counters", contexts * counters, 0, MAX_WORDS)?;
    let most = 32 * max_recvs;
    let queue_size = u64::try_from(setup.queue_size)
        .ok()
        .filter(|size| size.is_power_of_two());
    let slots = contexts * ranks * queue_size.unwrap_or(most).min(most);
    within("contexts x ranks x queue_size", slots, 1, MAX_SLOTS)?;
    within("backend_version", setup.backend_version, 1, 3)?;
    Ok(setup)
}

fn parse_step(text: &str, setup: &Setup) -> Result<Line, String> {
    let line = parse_line(text)?;
    match line {
        Line::Setup(_) => return Err("a trace has only one setup line".to_owned()),
        Line::Post(post) => {
            within("context", post.context, 0, setup.contexts - 1)?;
            within("peer", post.peer, 0, setup.ranks - 1)?;
        }
        Line::Finish(_) | Line::Tick(_) => {}
    }
    Ok(line)
}

fn within<T: Ord + fmt::Display>(what: &str, value: T, min: T, max: T) -> Result<(), String> {
    if value < min || value > max {
        return Err(format!("{what} is {value}; the range is {min} to {max}"));
    }
    Ok(())
}
