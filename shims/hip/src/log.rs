//! What the library in a program tells `ginproof torture`: a file for each process, named
//! by its number, with a record on each line and tabs between the fields.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ginproof_fakes::{Finding, FindingKind};

use crate::stack::Frame;

/// The variable that names the folder.
pub const VARIABLE: &str = "GINPROOF_HIP_LOG";

/// A program that spins on a failing call must not fill the disk.
pub const MAX_CALLS: usize = 100_000;

const HEADER: &str = "ginproof-hip-log 1\n";

/// The kinds that a rig under C can find.
const KINDS: [FindingKind; 9] = [
    FindingKind::Leak,
    FindingKind::DoubleFree,
    FindingKind::WrongFree,
    FindingKind::FreedInUse,
    FindingKind::UseAfterFree,
    FindingKind::Misuse,
    FindingKind::NotFaked,
    FindingKind::IdleHook,
    FindingKind::Failure,
];

/// A call that can fail.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub number: usize,
    pub name: String,
    pub struck: bool,
    pub stack: Vec<Frame>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    Call(Call),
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

/// The line of a [`Record::Signal`], cut to fit in `room`. A signal handler may call this.
pub fn signal_line<'a>(room: &'a mut [u8], signal: i32, message: &[u8]) -> &'a [u8] {
    let last = room.len() - 1;
    let mut rest = &mut room[..last];
    let _ = write!(rest, "signal\t{signal}\t");
    for byte in message.trim_ascii_end() {
        let _ = rest.write(&[if byte.is_ascii_control() { b' ' } else { *byte }]);
    }
    let end = last - rest.len();
    room[end] = b'\n';
    &room[..=end]
}

impl Record {
    fn line(&self) -> String {
        let mut fields = match self {
            Self::Call(call) => {
                let word = if call.struck { "struck" } else { "call" };
                let frames = call.stack.iter();
                [word.to_owned(), call.number.to_string(), call.name.clone()]
                    .into_iter()
                    .chain(frames.map(|frame| format!("{}@{}", frame.address, frame.file)))
                    .collect()
            }
            Self::Finding(finding) => vec![
                finding.kind.to_string(),
                finding.subject.clone(),
                finding.detail.clone(),
            ],
            mark => vec![format!("{mark:?}")],
        };
        for field in &mut fields {
            *field = field.replace(['\t', '\n'], " ");
        }
        fields.join("\t") + "\n"
    }

    fn parse(line: &str) -> Option<Self> {
        let frame = |field: &&str| {
            let (address, file) = field.split_once('@')?;
            let (address, file) = (address.parse().ok()?, file.to_owned());
            Some(Frame { file, address })
        };
        match line.split('\t').collect::<Vec<_>>()[..] {
            [word @ ("call" | "struck"), number, name, ref stack @ ..] => Some(Self::Call(Call {
                number: number.parse().ok()?,
                name: name.to_owned(),
                struck: word == "struck",
                stack: stack.iter().map(frame).collect::<Option<_>>()?,
            })),
            ["signal", number, message] => Some(Self::Signal(number.parse().ok()?, message.into())),
            [kind, subject, detail] => {
                let kind = KINDS.into_iter().find(|it| it.to_string() == kind)?;
                Some(Self::Finding(Finding::new(kind, subject).detail(detail)))
            }
            _ => [Self::Full, Self::OwnRig, Self::Forked, Self::Judged]
                .into_iter()
                .find(|mark| format!("{mark:?}") == line),
        }
    }
}

pub struct Writer {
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
            file.write_all(record.line().as_bytes())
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
        let records = parse(&text).ok_or_else(|| io::Error::other("a log of calls is garbled"))?;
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
    lines
        .map(|line| Record::parse(line.strip_suffix('\n')?))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(struck: bool) -> Record {
        Record::Call(Call {
            number: 3,
            name: "hipFree".into(),
            struck,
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
        let logs = [
            vec![call(false), call(true), Record::Forked, Record::Judged],
            KINDS.map(finding).to_vec(),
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
        let mut room = [0; 16];
        let line = str::from_utf8(signal_line(&mut room, 6, b"a\tb\ncdefgh\n")).unwrap();
        let expected = Record::Signal(6, "a b cd".into());
        assert_eq!(parse(&format!("{HEADER}{line}")), Some(vec![expected]));
    }

    #[test]
    fn only_a_last_line_may_be_damaged() {
        assert_eq!(parse(""), Some(vec![]));
        assert_eq!(parse(&format!("{HEADER}Judg")), Some(vec![]));
        assert_eq!(parse(&format!("{HEADER}Judg\nJudged\n")), None);
        assert_eq!(parse("ginproof-hip-log 2\nJudged\n"), None);
    }
}
