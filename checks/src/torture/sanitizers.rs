//! Finds the reports of ASan, LSan, MSan, TSan and UBSan in a run.
//!
//! The exit status can't tell: it is whatever the options make it, it may be an abort, and
//! after some reports the program goes on.

use std::io;
use std::path::Path;

/// The variables that hold their options.
pub const VARIABLES: [&str; 5] = [
    "ASAN_OPTIONS",
    "LSAN_OPTIONS",
    "MSAN_OPTIONS",
    "TSAN_OPTIONS",
    "UBSAN_OPTIONS",
];

/// How many lines of a report are kept, which is enough for its first stack.
const KEPT: usize = 12;

const UNDEFINED: &str = ": runtime error: ";

/// The options that send reports to `folder`, where no redirection can lose them.
pub fn options(folder: &Path) -> String {
    format!(
        "color=never:print_summary=1:log_path=\"{}/report\"",
        folder.display()
    )
}

/// What the sanitizers wrote in `folder`.
pub fn read(folder: &Path) -> io::Result<String> {
    let files = folder.read_dir()?.map(|entry| Ok(entry?.path()));
    let mut files = files.collect::<io::Result<Vec<_>>>()?;
    files.sort();
    let texts = files.iter().map(std::fs::read);
    let bytes = texts.collect::<io::Result<Vec<_>>>()?.concat();
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The first lines of each report, from what was `logged` and what was `printed`. A report
/// is printed if the command sets options of its own, or is GCC's UBSan beside its ASan.
pub fn reports<'a>(logged: &'a str, printed: &'a str) -> Vec<Vec<&'a str>> {
    let mut reports = split(logged, |line| is_headline(line) || line.contains(UNDEFINED));
    reports.extend(split(printed, is_headline));
    if reports.is_empty() {
        // That UBSan still has ASan log its summary.
        return split(logged, |line| {
            line.starts_with("SUMMARY: UndefinedBehavior")
        });
    }
    reports
}

fn split(text: &str, starts_one: fn(&str) -> bool) -> Vec<Vec<&str>> {
    let lines: Vec<_> = text.lines().filter(|line| !line.is_empty()).collect();
    let reports = lines.chunk_by(|_, next| !starts_one(next));
    reports
        .filter(|report| starts_one(report[0]))
        .map(|report| report[..report.len().min(KEPT)].to_vec())
        .collect()
}

fn is_headline(line: &str) -> bool {
    let follows = |word: &str| {
        let tool = line.split(word).nth(1).and_then(|it| it.split_once(':'));
        tool.is_some_and(|(tool, _)| tool.ends_with("Sanitizer") && !tool.contains(' '))
    };
    let warnings = ["WARNING: ThreadSanitizer: ", "WARNING: MemorySanitizer: "];
    follows("ERROR: ")
        || warnings.iter().any(|it| line.contains(it))
        || line.contains("Sanitizer: CHECK failed")
        || is_undefined_behaviour(line)
}

/// A program may print "runtime error" too, but hardly after a line and a column.
fn is_undefined_behaviour(line: &str) -> bool {
    let Some((place, _)) = line.split_once(" runtime error: ") else {
        return false;
    };
    let place = place.split(":\x1b").next().unwrap_or(place);
    let parts = place.trim_end_matches(':').rsplit(':');
    parts.take_while(|it| it.parse::<u32>().is_ok()).count() >= 2
}

/// A headline without the process ids and addresses that differ from run to run.
pub fn stable_headline(headline: &str) -> String {
    let line = headline.rsplit("==ERROR: ").next().unwrap_or(headline);
    let end = [" on 0x", " on address", " on unknown address", " (pid="];
    let end = end.iter().filter_map(|it| line.find(it)).min();
    let words = line[..end.unwrap_or(line.len())].trim_start_matches("WARNING: ");
    let hidden = |word| {
        if str::contains(word, "0x") {
            "..."
        } else {
            word
        }
    };
    words.split(' ').map(hidden).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headlines(printed: &str) -> Vec<String> {
        reports("", printed)
            .iter()
            .map(|it| stable_headline(it[0]))
            .collect()
    }

    #[test]
    fn each_sanitizers_report_is_known_by_its_headline() {
        let printed = "\
starting
==71==ERROR: AddressSanitizer: attempting double-free on 0x602000000010 in thread T0:
SUMMARY: AddressSanitizer: double-free
==72==ERROR: LeakSanitizer: detected memory leaks
WARNING: ThreadSanitizer: data race (pid=73)
a.c:3:14: runtime error: load of misaligned address 0x55d1 for type 'int'
";
        let expected = [
            "AddressSanitizer: attempting double-free",
            "LeakSanitizer: detected memory leaks",
            "ThreadSanitizer: data race",
            "a.c:3:14: runtime error: load of misaligned address ... for type 'int'",
        ];
        assert_eq!(headlines(printed), expected);
        let coloured = "\x1b[1ma.c:3:14:\x1b[1m\x1b[31m runtime error: \x1b[1m\x1b[0moverflow";
        assert_eq!(headlines(coloured).len(), 1);
    }

    #[test]
    fn a_programs_own_errors_and_a_sanitizers_remarks_are_no_reports() {
        let printed = "\
upload.cpp:8: runtime error: hipErrorUnknown
HIP runtime error: unknown error
ERROR: built without AddressSanitizer: skipping
==71==WARNING: AddressSanitizer failed to allocate 0xffffffff bytes
";
        assert_eq!(headlines(printed), [""; 0]);
    }
}
