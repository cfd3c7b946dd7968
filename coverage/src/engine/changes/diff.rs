//! Reads a unified diff.
//!
//! A damaged diff must be refused, or part of a change would go unjudged. The parsers of diffy,
//! flickzeug and cargo-mutants accept one that is cut short after a header, or that has a hunk
//! longer than its `@@` line says. So this one is our own.

use std::iter::Peekable;

pub(crate) const NO_FILE: &str = "/dev/null";

/// What a diff says of one file.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct FileDiff {
    /// As the diff names it, with its `b/`; [`NO_FILE`] if it is deleted.
    pub path: String,
    /// Likewise before the change; empty if the diff doesn't say.
    pub old_path: String,
    /// Every line of the new file that the diff shows, by number.
    pub shown: Vec<(usize, String)>,
    /// The lines among them that are new.
    pub added: Vec<usize>,
    /// Each deleted line, with the number of the line that now stands after it.
    pub deleted: Vec<(usize, String)>,
    /// Whether the old file and the new one end without a line break, where the diff says so.
    pub unterminated: [bool; 2],
    /// Whether the diff leaves out the file's contents.
    pub is_binary: bool,
    /// Whether each path starts with the directory that was compared, as those of `diff -r` do.
    pub names_its_trees: bool,
    pub is_renamed: bool,
    /// Whether the old file is still there.
    pub is_copy: bool,
    /// Git's name for the old contents.
    pub old_blob: Option<String>,
    pub old_mode: Option<u32>,
}

/// The files that `text` changes. The error names the line at fault.
pub(crate) fn parse(text: &str) -> Result<Vec<FileDiff>, String> {
    let mut files: Vec<FileDiff> = Vec::new();
    // Whether Git's header has begun the last file, and no `+++` line has followed.
    let mut in_header = false;
    let mut old_path = None;
    let mut after_hunk = false;
    let mut lines = (1..).zip(text.lines()).peekable();
    while let Some((number, line)) = lines.next() {
        let at = |why: &str| format!("line {number}: {why}");
        let badly_quoted = || at("the file's name is badly quoted");
        if let Some(name) = line.strip_prefix("+++ ") {
            let path = unquote(name).ok_or_else(badly_quoted)?;
            if !lines.peek().is_some_and(|(_, next)| next.starts_with("@@")) {
                return Err(at("no hunk follows this file's name"));
            }
            let header = files.pop_if(|_| std::mem::take(&mut in_header));
            files.push(FileDiff {
                path,
                old_path: old_path.take().unwrap_or_default(),
                names_its_trees: header.is_none() && name.contains('\t'),
                ..header.unwrap_or_default()
            });
        } else if line.starts_with("@@") {
            let file = files.last_mut().filter(|_| !in_header);
            let file = file.ok_or_else(|| at("a hunk comes before any `+++` line"))?;
            read_hunk(line, &mut lines, file).map_err(at)?;
            after_hunk = true;
            continue;
        } else if after_hunk && line.starts_with('+') {
            return Err(at("the hunk is longer than its `@@` line says"));
        } else if announces_more(line) && lines.peek().is_none_or(|(_, next)| next.is_empty()) {
            return Err(at("the diff is cut short after this line"));
        } else if line.starts_with("Only in ") && line.contains(": ") {
            return Err(at(
                "a whole file is left out: make the diff with `diff -ruN`",
            ));
        } else if let Some(name) = line.strip_prefix("--- ") {
            old_path = unquote(name);
        } else if let Some(names) = line.strip_prefix("diff --git ") {
            files.push(named(names, " ").ok_or_else(badly_quoted)?);
            in_header = true;
        } else if let Some(file) = files.last_mut().filter(|_| in_header) {
            read_header(line, file);
        } else if let Some(names) = line.strip_prefix("Binary files ") {
            let file = named(names.trim_end_matches(" differ"), " and ");
            files.extend(file.map(|file| FileDiff {
                is_binary: true,
                ..file
            }));
        }
        if (files.last()).is_some_and(|it| it.is_binary && it.path.ends_with(".rs")) {
            let why = "a Rust file's changes are left out: make the diff with --text";
            return Err(at(why));
        }
        after_hunk = false;
    }
    let none = "it is not a unified diff, as `git diff --no-color` writes";
    (!files.is_empty()).then_some(files).ok_or(none.into())
}

/// A file from its old and new names. A name may hold the separator too, but unless the file was
/// renamed, which another line then says, the two are equally long.
fn named(names: &str, separator: &str) -> Option<FileDiff> {
    let middle = names.len().saturating_sub(separator.len()) / 2;
    let splits = names.match_indices(separator).map(|(at, _)| at);
    let at = splits.min_by_key(|at| at.abs_diff(middle))?;
    let name = |name: &str| unquote(name).unwrap_or_else(|| name.into());
    Some(FileDiff {
        old_path: name(&names[..at]),
        path: name(&names[at + separator.len()..]),
        ..FileDiff::default()
    })
}

/// One of the lines between `diff --git` and the hunks. Some files have nothing else.
fn read_header(line: &str, file: &mut FileDiff) {
    let mode = |digits| u32::from_str_radix(digits, 8).ok();
    let after = |prefix| line.strip_prefix(prefix);
    if let Some(name) = after("rename from ").and_then(unquote) {
        (file.old_path, file.is_renamed) = (name, true);
    } else if let Some(name) = after("rename to ").or(after("copy to ")).and_then(unquote) {
        file.path = name;
    } else if line.starts_with("new file mode ") {
        file.old_path = NO_FILE.into();
    } else if let Some(digits) = after("deleted file mode ") {
        (file.path, file.old_mode) = (NO_FILE.into(), mode(digits));
    } else if let Some(digits) = after("old mode ") {
        file.old_mode = mode(digits);
    } else if let Some((blob, rest)) = after("index ").and_then(|it| it.split_once("..")) {
        file.old_blob = Some(blob.into());
        file.old_mode = file.old_mode.or(rest.split(' ').nth(1).and_then(mode));
    }
    file.is_copy |= line.starts_with("copy from ");
    file.is_binary |= line.starts_with("Binary files ") || line == "GIT binary patch";
}

impl FileDiff {
    /// The old side, given the `new` one, which has `\n` for its line breaks.
    pub fn undo(&self, new: &str) -> String {
        let mut old = String::new();
        let mut deleted = self.deleted.iter().peekable();
        for (number, line) in (1..).zip(new.lines().map(Some).chain([None])) {
            while let Some((_, gone)) = deleted.next_if(|it| it.0 <= number || line.is_none()) {
                old.extend([gone, "\n"]);
            }
            if let Some(line) = line.filter(|_| self.added.binary_search(&number).is_err()) {
                old.extend([line, "\n"]);
            }
        }
        let [old_end, new_end] = self.unterminated;
        if old_end || !new_end && !new.is_empty() && !new.ends_with('\n') {
            old.pop();
        }
        old
    }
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
    lines: &mut Peekable<impl Iterator<Item = (usize, &'a str)>>,
    file: &mut FileDiff,
) -> Result<(), &'static str> {
    let (mut old, start, mut new) = hunk_header(header).ok_or("this is not `@@ -A,B +C,D @@`")?;
    // An empty range is named by the line before it.
    let mut number = start + usize::from(new == 0);
    while old > 0 || new > 0 {
        let (_, line) = lines.next().ok_or("the diff ends inside this hunk")?;
        // Editors trim the space from a blank line of context.
        let (mark, text) = line
            .split_at_checked(1)
            .unwrap_or((if line.is_empty() { " " } else { "?" }, ""));
        // "\ No newline at end of file" is about the line before it.
        if lines.next_if(|(_, next)| next.starts_with('\\')).is_some() {
            file.unterminated[0] |= mark != "+";
            file.unterminated[1] |= mark != "-";
        }
        match mark {
            "-" if old > 0 => {
                old -= 1;
                file.deleted.push((number, text.into()));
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
        let [start, length] = [start, length].map(str::parse::<u32>);
        Some((start.ok()? as usize, length.ok()? as usize))
    };
    let (ranges, _) = line.strip_prefix("@@ -")?.split_once(" @@")?;
    let (old, new) = ranges.split_once(" +")?;
    let (start, length) = range(new)?;
    Some((range(old)?.1, start, length))
}

/// A name without the time stamp after it, or the C quotes that Git puts round an unusual one.
fn unquote(name: &str) -> Option<String> {
    // `diff -N` dates a missing file at the start of 1970, in the local time zone.
    if name.contains("\t1970-01-01 ") || name.contains("\t1969-12-31 ") {
        return Some(NO_FILE.into());
    }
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
            old_path: "a/x.rs".into(),
            deleted: vec![(2, "-- b".into()), (9, "gone".into())],
            unterminated: [true, false],
            ..FileDiff::default()
        };
        assert_eq!(parse(text), Ok(vec![expected]));
    }

    #[test]
    fn notes_on_pictures_and_final_newlines_add_no_line() {
        let text = "Binary files a/x.png and b/x.png differ\n\
                    +++ x\n@@ -1 +1 @@\n-a\n\\ No newline at end of file\n+a\n";
        assert_eq!(parse(text).unwrap()[1].added, [1]);
    }

    #[test]
    fn a_new_empty_file_changes_no_line() {
        let text = "diff --git a/x.rs b/x.rs\nnew file mode 100644\nindex 0000000..e69de29\n";
        let file = &parse(text).unwrap()[0];
        assert_eq!((&*file.old_path, &*file.added), (NO_FILE, &[][..]));
    }

    #[rstest]
    #[case::edited("@@ -1,3 +1,3 @@\n a\n-b\n+c\n d\n", "a\nc\nd\n", "a\nb\nd\n")]
    #[case::emptied("@@ -1,2 +0,0 @@\n-a\n-b\n", "", "a\nb\n")]
    #[case::gained_its_end("@@ -1 +1 @@\n-a\n\\ No newline\n+a\n", "a\n", "a")]
    #[case::lost_its_end("@@ -1 +1 @@\n-a\n+a\n\\ No newline\n", "a", "a\n")]
    #[case::never_had_one("@@ -0,0 +1 @@\n+a\n", "a\nb", "b")]
    fn a_diff_can_be_undone(#[case] hunk: &str, #[case] new: &str, #[case] old: &str) {
        assert_eq!(parse(&format!("+++ x\n{hunk}")).unwrap()[0].undo(new), old);
    }

    #[rstest]
    #[case("a/x y b/z\nrename from x y\nrename to z", ["x y", "z"])]
    #[case("a/x y b/x y\nold mode 100755\nnew mode 100644", ["a/x y", "b/x y"])]
    #[case("a/x b/x\ndeleted file mode 100644\nindex e69de29..0000000", ["a/x", NO_FILE])]
    fn a_file_without_hunks_is_a_change_too(#[case] header: &str, #[case] names: [&str; 2]) {
        let file = &parse(&format!("diff --git {header}\n")).unwrap()[0];
        assert_eq!([&file.old_path, &file.path], names);
    }

    #[rstest]
    #[case("b/my dir/x.rs\t", "b/my dir/x.rs")]
    #[case("x.rs\t2026-01-01 00:00:00", "x.rs")]
    #[case("x.rs\t1970-01-01 00:00:00.000000000 +0000", NO_FILE)]
    #[case(r#""b/caf\303\251 \"q\".rs""#, "b/café \"q\".rs")]
    fn names_are_read_whole(#[case] written: &str, #[case] name: &str) {
        assert_eq!(unquote(written).unwrap(), name);
    }

    #[rstest]
    #[case("fn main() {}\n", "not a unified diff")]
    #[case("diff -r a/x.rs b/x.rs\n3c3\n< a\n---\n> b\n", "not a unified diff")]
    #[case("--- a/x.rs\n+++ b/x.rs\n", "line 2: no hunk follows")]
    #[case("diff --git a/x.rs b/x.rs\nBinary files a and b differ\n", "--text")]
    #[case("diff --git a/x b/x\r--- a/x\r", "line 1: the diff is cut short")]
    #[case("diff --git a b\nindex 1..2 100644\n\n", "2: the diff is cut short")]
    #[case("diff --git a/x b/x\n--- a/x", "line 2: the diff is cut short")]
    #[case("Only in old/tests: t.rs\n+++ x\n@@ -1 +1 @@\n-a\n+b\n", "diff -ruN")]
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
