//! A summary for a pull request's comment or a job's page.

use ginproof_harness::text::without_controls;
use ginproof_harness::{Finding, Location};

use super::notes::notes;
use super::repeated::joined;
use super::survivors::Condensed;
use super::table::{rows, verdict};
use crate::gate::Results;
use crate::words::count;

/// GitHub takes 65,536 characters in a comment; findings past this many are only counted.
const BUDGET: usize = 50_000;
/// Evidence with more lines than this starts folded.
const OPEN_LINES: usize = 15;
/// Evidence is cut after this many lines, so that one finding can't use up the budget.
const MOST_LINES: usize = 100;

impl Results {
    /// The verdict, the table and the findings, in GitHub's Markdown.
    pub fn markdown(&self) -> String {
        let findings = self.findings();
        let (verdict, summary) = (verdict(self, &findings), escaped(&self.summary()));
        let mut text = format!("## ginproof: {verdict}\n\n{summary}\n\n");
        for (index, row) in rows(self).iter().enumerate() {
            let cells: Vec<_> = row.iter().map(|cell| escaped(cell)).collect();
            text += &format!("| {} |\n", cells.join(" | "));
            if index == 0 {
                text += &format!("|---|{}\n", "--:|".repeat(row.len() - 1));
            }
        }
        let notes = notes(self).into_iter();
        let notes =
            notes.map(|(title, it)| format!("\n{title}:\n\n{}", fenced("text", &it.join("\n"))));
        let condensed = Condensed::of(self, &findings);
        let findings = joined(&condensed.map_or(findings, |it| it.findings));
        let (mut room, mut left_out) = (BUDGET.saturating_sub(text.len()), 0);
        let mut fits = |section: &String| {
            let left = room.checked_sub(section.len());
            (room, left_out) = (left.unwrap_or(room), left_out + usize::from(left.is_none()));
            left.is_some()
        };
        // The notes get their room first, since one of them may say why there is no verdict.
        let notes = String::from_iter(notes.filter(&mut fits));
        text.extend(findings.iter().map(section).filter(fits));
        text += &notes;
        if left_out > 0 {
            let sections = count(left_out, "section");
            text += &format!("\nLeft out for length: {sections}. See report.html.\n");
        }
        text
    }
}

fn section(finding: &Finding) -> String {
    let at = |place: &Location| format!(" at {}", escaped(&place.to_string()));
    let place = finding.location.as_ref().map(at).unwrap_or_default();
    let detail = evidence(&finding.detail);
    let (message, replay) = (escaped(&finding.message), fenced("sh", &finding.replay));
    let (id, label) = (&finding.id, if finding.fails() { "" } else { " (warning)" });
    format!("\n**{id}**{label}{place}: {message}\n\n{detail}{replay}")
}

fn evidence(lines: &[String]) -> String {
    let (shown, rest) = lines.split_at(lines.len().min(MOST_LINES));
    let mut text = shown.join("\n");
    if !rest.is_empty() {
        text += &format!("\nand {}; see report.html", count(rest.len(), "more line"));
    }
    let block = fenced("diff", &text);
    match lines.len() {
        0 => String::new(),
        1..=OPEN_LINES => block + "\n",
        _ => format!("<details><summary>Show</summary>\n\n{block}\n</details>\n\n"),
    }
}

/// Text that stays on its line and forms no tag, link, emphasis or table cell.
fn escaped(text: &str) -> String {
    let mut plain = String::new();
    for c in text.chars() {
        match c {
            '<' => plain += "&lt;",
            '>' => plain += "&gt;",
            '&' => plain += "&amp;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' | '@' => {
                plain.extend(['\\', c])
            }
            _ if c.is_control() => plain.push(' '),
            _ => plain.push(c),
        }
    }
    plain
}

/// A code block whose fence is longer than any run of backticks in `text`. Control characters are
/// spelt out, since people print this file.
fn fenced(language: &str, text: &str) -> String {
    let text = without_controls(text);
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{text}\n{fence}\n")
}

#[cfg(test)]
mod tests {
    use super::{escaped, fenced};

    #[test]
    fn text_stays_text() {
        assert_eq!(escaped("a || <b>\n[c](d)"), r"a \|\| &lt;b&gt; \[c\](d)");
        assert_eq!(fenced("", "\x1b[2J\r\t"), "```\n\\u{1b}[2J\\r\t\n```\n");
        assert_eq!(escaped("&lt;"), "&amp;lt;");
        assert_eq!(fenced("sh", "````\n<b>"), "`````sh\n````\n<b>\n`````\n");
    }
}
