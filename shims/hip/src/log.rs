//! What the library in a program tells `ginproof torture`: a file for each process, named
//! by its number, with a record on each line, as JSON.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ginproof_fakes::Finding;
use serde::{Deserialize, Serialize};

use crate::leftovers::Leftovers;
use crate::site::Site;
use crate::stack::Frame;

/// The variable that names the folder.
pub const VARIABLE: &str = "GINPROOF_HIP_LOG";

/// With this variable set, a process that logs keeps no journal, which makes its calls cheaper.
pub const NO_JOURNAL: &str = "GINPROOF_HIP_LOG_NO_JOURNAL";

/// A program may have been linked with the library of another release.
const HEADER: &str = "ginproof-hip-log 3\n";

/// The most of a signal's message that is kept. As JSON, it may take six times as many bytes.
const MESSAGE_BYTES: usize = 240;

/// A call that can fail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Its number in the journal.
    pub number: usize,
    /// Where it was made.
    pub site: Site,
    /// Its place among the calls from that site, from 1.
    pub nth: usize,
}

/// What the rig found, and where.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Found {
    /// The first finding of its kind with these stacks.
    pub finding: Finding,
    /// The HIP function of the call that the finding names, if it names one.
    pub function: String,
    /// The stack of that call.
    pub stack: Vec<Frame>,
    /// That of the earlier call of a race.
    pub earlier_stack: Vec<Frame>,
    /// How many resources leaked. Other findings are logged at once, and not counted.
    pub count: usize,
}

/// What a process did, if it lived to tell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// How many calls that can fail it made to each function.
    pub calls: BTreeMap<String, usize>,
    /// The sum of the ids of their sites, which no order of threads changes.
    pub digest: u64,
    /// How many kernel launches ran nothing.
    pub empty_launches: usize,
    /// Whether the program called `exit`, and did not return from `main`.
    pub called_exit: bool,
    /// Whether another thread than the main one ended it.
    pub ended_by_a_worker: bool,
    /// From its first HIP call to its end.
    pub lifetime: (SystemTime, SystemTime),
}

/// A line of the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    /// In a run with no fault: the first, second or last call from a site.
    Call(Call),
    /// The first call that the fault failed.
    Failed(Call),
    /// A call that can fail followed that one.
    WentOn,
    /// So did one to the same function.
    CalledAgain,
    /// What the rig found.
    Finding(Found),
    /// A second thread made a call.
    Threaded,
    /// The program began a rig of its own.
    OwnRig,
    /// The program asked for the journal.
    ReadJournal,
    /// A fork of the process made calls.
    Forked,
    /// The heap blocks and descriptors that the process left at exit.
    Left(Leftovers),
    /// The process exited, and its leaks have been listed.
    Judged(Summary),
    /// The process got a fatal signal, with the C library's last message or the block that the CPU
    /// touched, if there was one.
    Signal(i32, String),
    /// The next frame of the stack that got the signal.
    SignalFrame(Frame),
}

/// The records that a signal handler writes, since it may not allocate.
#[derive(Serialize)]
pub(crate) enum Borrowed<'a> {
    Signal(i32, &'a str),
    SignalFrame { file: &'a str, address: usize },
}

impl<'a> Borrowed<'a> {
    pub fn signal(signal: i32, message: &'a [u8]) -> Self {
        let message = message[..message.len().min(MESSAGE_BYTES)].trim_ascii_end();
        let message = message.utf8_chunks().next().map_or("", |it| it.valid());
        Self::Signal(signal, message)
    }

    /// Hands the record's line to `write`, unless it is too long.
    pub fn with_line(&self, write: impl FnOnce(&[u8])) {
        let mut line = io::Cursor::new([0; 7 * MESSAGE_BYTES]);
        if serde_json::to_writer(&mut line, self).is_ok() && line.write_all(b"\n").is_ok() {
            write(&line.get_ref()[..line.position() as usize]);
        }
    }
}

pub(crate) struct Writer {
    /// From 1, in the order that processes first used HIP.
    pub process: usize,
    /// `None` after an error: a log with a hole in it must not end as a whole one does.
    path: Option<PathBuf>,
    marks: Vec<Record>,
}

/// Makes the first of the files `PREFIX1`, `PREFIX2` and so on that no process has made.
pub(crate) fn take_a_number(folder: &Path, prefix: &str) -> io::Result<(usize, PathBuf)> {
    let mut number = 1;
    loop {
        let path = folder.join(format!("{prefix}{number}"));
        match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            file => return file.map(|_| (number, path)),
        }
    }
}

impl Writer {
    pub fn create(folder: &Path) -> io::Result<Self> {
        let (process, path) = take_a_number(folder, "")?;
        append(&path, HEADER)?;
        Ok(Self {
            process,
            path: Some(path),
            marks: Vec::new(),
        })
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub fn write(&mut self, record: &Record) {
        let write = |path: &PathBuf| append(path, &(serde_json::to_string(record)? + "\n"));
        self.path = self.path.take().filter(|path| write(path).is_ok());
    }

    pub fn write_once(&mut self, mark: &Record) {
        if !self.marks.contains(mark) {
            self.marks.push(mark.clone());
            self.write(mark);
        }
    }
}

/// The file is opened each time, since the program may close descriptors that it doesn't know.
fn append(path: &Path, text: &str) -> io::Result<()> {
    let mut file = File::options().append(true).open(path)?;
    file.write_all(text.as_bytes())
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
    use super::*;

    fn frame() -> Frame {
        Frame {
            file: "/my @ folder/a.out".into(),
            address: 4660,
        }
    }

    #[test]
    fn each_process_gets_back_what_it_wrote() {
        let folder = tempfile::tempdir().unwrap();
        let found = Found {
            function: "hipMalloc".into(),
            finding: Finding::leak("dev#0"),
            stack: vec![frame()],
            earlier_stack: Vec::new(),
            count: 2,
        };
        let logs = [
            vec![Record::Forked, Record::WentOn],
            vec![Record::Finding(found)],
        ];
        for records in &logs {
            let mut log = Writer::create(folder.path()).unwrap();
            records.iter().for_each(|record| log.write(record));
        }
        assert_eq!(read(folder.path()).unwrap(), logs);
    }

    #[test]
    fn a_signals_frame_is_written_whole_or_not_at_all() {
        let (mut text, address) = (HEADER.to_owned(), frame().address);
        for file in [&frame().file, &"long/".repeat(1000)] {
            let record = Borrowed::SignalFrame { file, address };
            record.with_line(|line| text += str::from_utf8(line).unwrap());
        }
        assert_eq!(parse(&text), Some(vec![Record::SignalFrame(frame())]));
    }

    #[test]
    fn a_log_that_lost_a_record_never_says_that_it_is_whole() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = Writer::create(folder.path()).unwrap();
        let (path, aside) = (folder.path().join("1"), folder.path().join("aside"));
        std::fs::rename(&path, &aside).unwrap();
        log.write(&Record::Forked);
        std::fs::rename(&aside, &path).unwrap();
        log.write(&Record::WentOn);
        assert_eq!(read(folder.path()).unwrap(), [[]]);
    }

    #[test]
    fn a_signals_message_is_cut_to_one_line_that_fits() {
        let (mut text, worst) = (HEADER.to_owned(), "\x01".repeat(MESSAGE_BYTES));
        for message in ["a\tb\ncd\n", &worst.repeat(2)] {
            Borrowed::signal(6, message.as_bytes())
                .with_line(|line| text += str::from_utf8(line).unwrap());
        }
        let expected = ["a\tb\ncd", &worst].map(|text| Record::Signal(6, text.into()));
        assert_eq!(parse(&text), Some(expected.into()));
    }

    #[test]
    fn only_a_last_line_may_be_damaged() {
        assert_eq!(parse(""), Some(vec![]));
        assert_eq!(parse(&format!("{HEADER}Judg")), Some(vec![]));
        assert_eq!(parse(&format!("{HEADER}\"Judg\n\"Forked\"\n")), None);
        assert_eq!(parse("ginproof-hip-log 1\n\"Forked\"\n"), None);
    }
}
