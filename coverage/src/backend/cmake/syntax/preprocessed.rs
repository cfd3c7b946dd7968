//! What the output of `-E -dD` says: which lines of each file were live, and what each macro meant.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use super::expand::Macro;

/// Times are line numbers of the output.
type Time = usize;

/// One reading of a file. A header without a guard may have several.
#[derive(Default)]
pub(crate) struct Inclusion {
    /// As the compiler spelt it.
    pub path: PathBuf,
    /// The lines that gave code, a definition or another file, in order.
    lines: Vec<(usize, Time)>,
    end: Time,
}

impl Inclusion {
    pub fn has_output_in(&self, lines: Range<usize>) -> bool {
        self.first_from(lines.start)
            .is_some_and(|it| it.0 < lines.end)
    }

    fn first_from(&self, line: usize) -> Option<&(usize, Time)> {
        self.lines.get(self.lines.partition_point(|it| it.0 < line))
    }
}

struct Definition<'a> {
    time: Time,
    /// What follows the name. `None` for an `#undef`.
    text: Option<&'a [u8]>,
    parsed: OnceCell<Macro>,
}

#[derive(Default)]
pub(crate) struct Preprocessed<'a> {
    pub inclusions: Vec<Inclusion>,
    macros: HashMap<&'a [u8], Vec<Definition<'a>>>,
}

impl<'a> Preprocessed<'a> {
    pub fn parse(output: &'a [u8]) -> Self {
        let mut all = Self::default();
        let mut open: Vec<(Inclusion, &[u8])> = Vec::new();
        // Markers also name `<built-in>` and the files of `#line`, which are not the open one.
        let (mut line, mut name, mut start) = (0, &b""[..], 0);
        for (time, end) in memchr::memchr_iter(b'\n', output).enumerate() {
            let text = &output[start..end];
            start = end + 1;
            let marker = Marker::parse(text);
            let is_output = marker
                .as_ref()
                .map_or(!text.trim_ascii().is_empty(), |it| it.enters);
            if let Some((top, _)) = open.last_mut().filter(|it| is_output && it.1 == name)
                && top.lines.last().is_none_or(|it| it.0 < line)
            {
                top.lines.push((line, time));
            }
            let Some(marker) = marker else {
                all.note_definition(text, time);
                line += 1;
                continue;
            };
            (line, name) = (marker.line, marker.name);
            if marker.enters || open.is_empty() {
                let inclusion = Inclusion {
                    path: OsString::from_vec(unescaped(name)).into(),
                    lines: Vec::new(),
                    end: Time::MAX,
                };
                open.push((inclusion, name));
            } else if marker.leaves && open.len() > 1 {
                let left = open.pop().map(|it| Inclusion { end: time, ..it.0 });
                all.inclusions.extend(left);
            }
        }
        all.inclusions.extend(open.into_iter().map(|it| it.0));
        all
    }

    fn note_definition(&mut self, line: &'a [u8], time: Time) {
        let defined = line.strip_prefix(b"#define ");
        if let Some(rest) = defined.or(line.strip_prefix(b"#undef ")) {
            let end = rest.iter().position(|it| b"( ".contains(it));
            let (name, text) = rest.split_at(end.unwrap_or(rest.len()));
            self.macros.entry(name).or_default().push(Definition {
                time,
                text: defined.and(Some(text)),
                parsed: OnceCell::new(),
            });
        }
    }

    pub fn is_cpp(&self) -> bool {
        self.macros.contains_key(&b"__cplusplus"[..])
    }

    /// What `name` means on this line of a file.
    pub fn macro_at(&self, name: &str, file: &Inclusion, line: usize) -> Option<&Macro> {
        let all = self.macros.get(name.as_bytes())?;
        let now = file.first_from(line).map_or(file.end, |it| it.1);
        let last = all[..all.partition_point(|it| it.time < now)].last()?;
        let text = last.text?;
        Some(last.parsed.get_or_init(|| Macro::parse(text)))
    }
}

/// `# 12 "file" 1`
struct Marker<'a> {
    line: usize,
    name: &'a [u8],
    enters: bool,
    leaves: bool,
}

impl<'a> Marker<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        let rest = text.strip_prefix(b"# ")?;
        let (open, close) = (memchr::memchr(b'"', rest)?, memchr::memrchr(b'"', rest)?);
        Some(Self {
            line: str::from_utf8(&rest[..open]).ok()?.trim().parse().ok()?,
            name: rest.get(open + 1..close)?,
            enters: rest[close..].starts_with(b"\" 1"),
            leaves: rest[close..].starts_with(b"\" 2"),
        })
    }
}

fn unescaped(mut name: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    loop {
        let byte;
        (byte, name) = match name {
            [
                b'\\',
                a @ b'0'..=b'3',
                b @ b'0'..=b'7',
                c @ b'0'..=b'7',
                rest @ ..,
            ] => ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), rest),
            [b'\\', b't', rest @ ..] => (b'\t', rest),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (*byte, rest),
            [] => return bytes,
        };
        bytes.push(byte);
    }
}

#[cfg(test)]
#[test]
fn a_macro_means_what_it_meant_on_that_line() {
    let output = "# 0 \"a \\303\\251.c\"\n# 0 \"<built-in>\"\n#define A 1\n# 1 \"a \\303\\251.c\"\n\
                  x\n\n# 1 \"b.h\" 1\n#undef A\n#define B(x) x\n# 4 \"a \\303\\251.c\" 2\n\ny\n";
    let all = Preprocessed::parse(output.as_bytes());
    let [header, main] = &all.inclusions[..] else {
        panic!("there are two files")
    };
    assert_eq!(
        [&header.path, &main.path].map(|it| it.to_str().unwrap()),
        ["b.h", "a é.c"]
    );
    let is_defined = |name| [1, 2, 4, 9].map(|line| all.macro_at(name, main, line).is_some());
    assert_eq!(is_defined("A"), [true, true, false, false]);
    assert_eq!(is_defined("B"), [false, false, true, true]);
    let live = [1, 2, 3, 4, 5].map(|line| main.has_output_in(line..line + 1));
    assert_eq!(live, [true, false, true, false, true]);
}
