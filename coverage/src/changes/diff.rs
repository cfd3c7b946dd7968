//! Reads a unified diff.
//!
//! The parser inside cargo-mutants drops a damaged hunk without a word, cuts a path at a space and
//! refuses Git's octal escapes. Each would let a change through unjudged, so this one is strict.

/// What a diff says of the new side of one file.
#[derive(Debug, Default, PartialEq)]
pub(super) struct FileDiff {
    /// As the diff names it, with its `b/`.
    pub path: String,
    /// Every line of the new file that the diff shows, by number.
    pub shown: Vec<(usize, String)>,
    /// The lines among them that are new.
    pub added: Vec<usize>,
    /// The lines that stand after a deletion.
    pub after_deletion: Vec<usize>,
}

/// The files that `text` changes. The error names the line at fault.
pub(super) fn parse(text: &str) -> Result<Vec<FileDiff>, String> {
    let mut files: Vec<FileDiff> = Vec::new();
    let mut is_diff = false;
    let mut after_hunk = false;
    let mut lines = (1..).zip(text.lines()).peekable();
    while let Some((number, line)) = lines.next() {
        let at = |why: &str| format!("line {number}: {why}");
        if let Some(name) = line.strip_prefix("+++ ") {
            let path = unquote(name).ok_or_else(|| at("the file's name is badly quoted"))?;
            if !lines.peek().is_some_and(|(_, next)| next.starts_with("@@")) {
                return Err(at("no hunk follows this file's name"));
            }
            files.push(FileDiff {
                path,
                ..FileDiff::default()
            });
        } else if line.starts_with("@@") {
            let file = files
                .last_mut()
                .ok_or_else(|| at("a hunk comes before any `+++` line"))?;
            read_hunk(line, &mut lines.by_ref().map(|(_, line)| line), file).map_err(at)?;
            after_hunk = true;
            continue;
        } else if after_hunk && line.starts_with('+') {
            return Err(at("the hunk is longer than its `@@` line says"));
        } else if announces_more(line) && lines.peek().is_none_or(|(_, next)| next.is_empty()) {
            return Err(at("the diff is cut short after this line"));
        } else if line.starts_with("Binary files ") && line.ends_with(".rs differ") {
            return Err(at(
                "a Rust file's changes are left out: make the diff with --text",
            ));
        }
        after_hunk = false;
        is_diff |= line.starts_with("diff --git ") || line.starts_with("+++ ");
    }
    is_diff
        .then_some(files)
        .ok_or_else(|| "it is not a unified diff, as `git diff --no-color` writes".into())
}

/// Whether `line` is a header that is never a file's last. Only the `index` line of an empty file
/// that is new or deleted is, and that one has no mode.
fn announces_more(line: &str) -> bool {
    line.starts_with("diff --git ")
        || line.starts_with("--- a/")
        || line.starts_with("index ") && line.ends_with(" 100644")
}

fn read_hunk<'a>(
    header: &str,
    lines: &mut impl Iterator<Item = &'a str>,
    file: &mut FileDiff,
) -> Result<(), &'static str> {
    let (mut old, start, mut new) = hunk_header(header).ok_or("this is not `@@ -A,B +C,D @@`")?;
    // An empty range is named by the line before it.
    let mut number = start + usize::from(new == 0);
    while old > 0 || new > 0 {
        let line = lines.next().ok_or("the diff ends inside this hunk")?;
        // Editors trim the space from a blank line of context.
        let (mark, text) = line
            .split_at_checked(1)
            .unwrap_or((if line.is_empty() { " " } else { "?" }, ""));
        match mark {
            "\\" => continue,
            "-" if old > 0 => {
                old -= 1;
                file.after_deletion.push(number);
                continue;
            }
            "+" if new > 0 => file.added.push(number),
            " " if old > 0 && new > 0 => old -= 1,
            _ => return Err("the lines of this hunk do not match its `@@` line"),
        }
        file.shown.push((number, text.to_owned()));
        (new, number) = (new - 1, number + 1);
    }
    Ok(())
}

/// The old length, the new start and the new length.
fn hunk_header(line: &str) -> Option<(usize, usize, usize)> {
    let range = |text: &str| -> Option<(usize, usize)> {
        let (start, length) = text.split_once(',').unwrap_or((text, "1"));
        Some((
            start.parse::<u32>().ok()? as usize,
            length.parse::<u32>().ok()? as usize,
        ))
    };
    let (old, new) = line
        .strip_prefix("@@ -")?
        .split_once(" @@")?
        .0
        .split_once(" +")?;
    let (start, length) = range(new)?;
    Some((range(old)?.1, start, length))
}

/// A name without the time stamp after it, or the C quotes that Git puts round an unusual one.
fn unquote(name: &str) -> Option<String> {
    let name = name.split('\t').next()?.trim_end();
    let Some(quoted) = name.strip_prefix('"') else {
        return Some(name.to_owned());
    };
    let mut bytes = quoted.strip_suffix('"')?.bytes();
    let mut plain = Vec::new();
    while let Some(byte) = bytes.next() {
        plain.push(match byte {
            b'\\' => match bytes.next()? {
                b't' => b'\t',
                b'n' => b'\n',
                first @ b'0'..=b'3' => {
                    let digits = [first, bytes.next()?, bytes.next()?];
                    u8::from_str_radix(str::from_utf8(&digits).ok()?, 8).ok()?
                }
                other => other,
            },
            _ => byte,
        });
    }
    Some(String::from_utf8_lossy(&plain).into_owned())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[test]
    fn lines_are_numbered_as_in_the_new_file() {
        let text = "--- a/x.rs\n+++ b/x.rs\n@@ -1,3 +1,3 @@ fn f\n a\n--- b\n+++ c\n\n\
                    @@ -9 +8,0 @@\n-gone\n\\ No newline at end of file\n-- \n2.47.3\n";
        let expected = FileDiff {
            path: "b/x.rs".into(),
            shown: vec![(1, "a".into()), (2, "++ c".into()), (3, String::new())],
            added: vec![2],
            after_deletion: vec![2, 9],
        };
        assert_eq!(parse(text), Ok(vec![expected]));
    }

    #[test]
    fn notes_on_pictures_and_final_newlines_are_passed_over() {
        let text = "Binary files a/x.png and b/x.png differ\n\
                    +++ x\n@@ -1 +1 @@\n-a\n\\ No newline at end of file\n+a\n";
        assert_eq!(parse(text).unwrap()[0].added, [1]);
    }

    #[test]
    fn a_new_empty_file_changes_no_line() {
        let text = "diff --git a/x.rs b/x.rs\nnew file mode 100644\nindex 0000000..e69de29\n";
        assert_eq!(parse(text), Ok(vec![]));
    }

    #[rstest]
    #[case("b/my dir/x.rs\t", "b/my dir/x.rs")]
    #[case("x.rs\t2026-01-01 00:00:00", "x.rs")]
    #[case(r#""b/caf\303\251 \"q\".rs""#, "b/café \"q\".rs")]
    fn names_are_read_whole(#[case] written: &str, #[case] name: &str) {
        assert_eq!(unquote(written).unwrap(), name);
    }

    #[rstest]
    #[case("fn main() {}\n", "not a unified diff")]
    #[case("diff -r a/x.rs b/x.rs\n3c3\n< a\n---\n> b\n", "not a unified diff")]
    #[case("--- a/x.rs\n+++ b/x.rs\n", "line 2: no hunk follows")]
    #[case(
        "diff --git a/x.rs b/x.rs\nBinary files a/x.rs and b/x.rs differ\n",
        "--text"
    )]
    #[case(
        "diff --git a/x.rs b/x.rs\r--- a/x.rs\r",
        "line 1: the diff is cut short"
    )]
    #[case(
        "diff --git a/x.rs b/x.rs\nindex 1..2 100644\n\n",
        "line 2: the diff is cut short"
    )]
    #[case(
        "diff --git a/x.rs b/x.rs\n--- a/x.rs",
        "line 2: the diff is cut short"
    )]
    #[case("@@ -1 +1 @@\n-a\n+b\n", "line 1: a hunk comes before")]
    #[case("+++ x\n@@ -1,2 +1,2 @@\n a\n", "line 2: the diff ends inside")]
    #[case("+++ x\n@@ -1 +1 @@\n-a\n+b\n+c\n", "line 5: the hunk is longer")]
    #[case("+++ x\n@@ -1 +1 @@\n-a\n-b\n", "do not match")]
    #[case("+++ x\n@@ -1 +1 @@\n+a\n+b\n", "do not match")]
    #[case("+++ x\n@@ -1 +1 @@\n-a\n b\n", "do not match")]
    #[case("+++ x\n@@ -1 +1 @@\n+a\n b\n", "do not match")]
    #[case("+++ x\n@@ -1 +1 @@\né\n", "do not match")]
    #[case("+++ x\n@@@ -1 -1 +1 @@@\n", "this is not")]
    #[case("+++ x\n@@ -1 +18446744073709551615,0 @@\n", "this is not")]
    #[case("+++ \"x\\3\"\n", "badly quoted")]
    fn a_damaged_diff_is_refused(#[case] text: &str, #[case] cause: &str) {
        let error = parse(text).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
