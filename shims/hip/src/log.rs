//! What the library in a program tells `ginproof torture`: a file for each process, named
//! by its number, with a record on each line, as JSON.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ginproof_fakes::Finding;
use serde::{Deserialize, Serialize};

use crate::stack::Frame;

/// The variable that names the folder.
pub const VARIABLE: &str = "GINPROOF_HIP_LOG";

/// A program that spins on a failing call must not fill the disk.
pub const MAX_CALLS: usize = 100_000;

/// A program may have been linked with the library of another release.
const HEADER: &str = "ginproof-hip-log 2\n";

/// The most of a signal's message that is kept. As JSON, it may take six times as many bytes.
const MESSAGE_BYTES: usize = 240;

/// A call that can fail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Its number in the journal.
    pub number: usize,
    /// The HIP function.
    pub name: String,
    /// Whether the fault plan failed it.
    pub injected: bool,
    /// Its callers in the program.
    pub stack: Vec<Frame>,
}

/// A line of the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    /// A call that can fail.
    Call(Call),
    /// What the rig found.
    Finding(Finding),
    /// Later calls are left out.
    Full,
    /// The program began a rig of its own.
    OwnRig,
    /// A fork of the process made calls.
    Forked,
    /// The process exited, and its leaks have been listed.
    Judged,
    /// The process got a fatal signal, with the C library's last message if there was one.
    Signal(i32, String),
}

/// Hands the line of a [`Record::Signal`] to `write`. It doesn't allocate, so a signal handler may
/// call it.
pub(crate) fn with_signal_line(signal: i32, message: &[u8], write: impl FnOnce(&[u8])) {
    #[derive(Serialize)]
    enum Borrowed<'a> {
        Signal(i32, &'a str),
    }
    let message = message[..message.len().min(MESSAGE_BYTES)].trim_ascii_end();
    let message = message.utf8_chunks().next().map_or("", |it| it.valid());
    let mut line = io::Cursor::new([0; 7 * MESSAGE_BYTES]);
    let _ = serde_json::to_writer(&mut line, &Borrowed::Signal(signal, message));
    let _ = line.write(b"\n");
    write(&line.get_ref()[..line.position() as usize]);
}

pub(crate) struct Writer {
    /// From 1, in the order that processes first used HIP.
    pub process: usize,
    /// `None` after an error: a log with a hole in it must not end as a whole one does.
    path: Option<PathBuf>,
    calls: usize,
    marks: Vec<Record>,
}

impl Writer {
    pub fn create(folder: &Path) -> io::Result<Self> {
        let mut process = 1;
        loop {
            let path = folder.join(process.to_string());
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => process += 1,
                file => {
                    file?.write_all(HEADER.as_bytes())?;
                    return Ok(Self {
                        process,
                        path: Some(path),
                        calls: 0,
                        marks: Vec::new(),
                    });
                }
            }
        }
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub fn write(&mut self, record: &Record) {
        if let Record::Call(_) = record {
            self.calls += 1;
            if self.calls > MAX_CALLS {
                return self.write_once(&Record::Full);
            }
        }
        // Opened each time, since the program may close descriptors that it doesn't know.
        let append = |path: &PathBuf| {
            let mut file = File::options().append(true).open(path)?;
            file.write_all((serde_json::to_string(record)? + "\n").as_bytes())
        };
        self.path = self.path.take().filter(|path| append(path).is_ok());
    }

    pub fn write_once(&mut self, mark: &Record) {
        if !self.marks.contains(mark) {
            self.marks.push(mark.clone());
            self.write(mark);
        }
    }
}

/// The records of each process. A last line that a kill cut short is left out.
pub fn read(folder: &Path) -> io::Result<Vec<Vec<Record>>> {
    let mut logs = Vec::new();
    loop {
        let text = match std::fs::read(folder.join((logs.len() + 1).to_string())) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(logs),
            bytes => String::from_utf8_lossy(&bytes?).into_owned(),
        };
        let records = parse(&text).ok_or_else(|| io::Error::other("a log of calls is damaged"))?;
        logs.push(records);
    }
}

fn parse(text: &str) -> Option<Vec<Record>> {
    let mut lines = text
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'));
    lines
        .next()
        .is_none_or(|first| first == HEADER)
        .then_some(())?;
    lines.map(|line| serde_json::from_str(line).ok()).collect()
}

#[cfg(test)]
mod tests {
    use ginproof_fakes::FindingKind::*;

    use super::*;

    fn call(injected: bool) -> Record {
        Record::Call(Call {
            number: 3,
            name: "hipFree".into(),
            injected,
            stack: vec![Frame {
                file: "/my @ folder/a.out".into(),
                address: 4660,
            }],
        })
    }

    #[test]
    fn each_process_gets_back_what_it_wrote() {
        let folder = tempfile::tempdir().unwrap();
        let finding = |kind| Record::Finding(Finding::new(kind, "dev#0"));
        let kinds = [Leak, DoubleFree, WrongFree, FreedInUse, UseAfterFree];
        let logs = [
            vec![call(false), call(true), Record::Forked, Record::Judged],
            kinds
                .into_iter()
                .chain([Misuse, NotFaked, IdleHook, Failure])
                .map(finding)
                .collect(),
        ];
        for records in &logs {
            let mut log = Writer::create(folder.path()).unwrap();
            records.iter().for_each(|record| log.write(record));
        }
        assert_eq!(read(folder.path()).unwrap(), logs);
    }

    #[test]
    fn calls_past_the_limit_are_left_out_and_findings_are_not() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = Writer::create(folder.path()).unwrap();
        log.calls = MAX_CALLS - 1;
        let leak = Record::Finding(Finding::leak("dev#0"));
        for record in [&call(false), &call(false), &call(false), &leak] {
            log.write(record);
        }
        let expected = [[call(false), Record::Full, leak]];
        assert_eq!(read(folder.path()).unwrap(), expected);
    }

    #[test]
    fn a_log_that_lost_a_record_never_says_that_it_is_whole() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = Writer::create(folder.path()).unwrap();
        let (path, aside) = (folder.path().join("1"), folder.path().join("aside"));
        std::fs::rename(&path, &aside).unwrap();
        log.write(&Record::Finding(Finding::leak("dev#0")));
        std::fs::rename(&aside, &path).unwrap();
        log.write(&Record::Judged);
        assert_eq!(read(folder.path()).unwrap(), [[]]);
    }

    #[test]
    fn a_signals_message_is_cut_to_one_line_that_fits() {
        let (mut text, worst) = (HEADER.to_owned(), "\x01".repeat(MESSAGE_BYTES));
        for message in ["a\tb\ncd\n", &worst.repeat(2)] {
            with_signal_line(6, message.as_bytes(), |line| {
                text += str::from_utf8(line).unwrap()
            });
        }
        let expected = ["a\tb\ncd", &worst].map(|text| Record::Signal(6, text.into()));
        assert_eq!(parse(&text), Some(expected.into()));
    }

    #[test]
    fn only_a_last_line_may_be_damaged() {
        assert_eq!(parse(""), Some(vec![]));
        assert_eq!(parse(&format!("{HEADER}Judg")), Some(vec![]));
        assert_eq!(parse(&format!("{HEADER}\"Judg\n\"Judged\"\n")), None);
        assert_eq!(parse("ginproof-hip-log 1\n\"Judged\"\n"), None);
    }
}
