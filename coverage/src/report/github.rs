//! Findings as workflow commands, which GitHub shows beside the lines of a pull request.

use ginproof_harness::{Finding, Location};

use crate::gate::Results;

impl Results {
    /// An `::error` line for each finding, for the log of a GitHub Actions job.
    pub fn github_annotations(&self) -> Vec<String> {
        Vec::from_iter(self.findings().iter().map(|it| self.annotation(it)))
    }

    fn annotation(&self, finding: &Finding) -> String {
        let mut properties = Vec::new();
        if let Some(Location::File(file, line)) = &finding.location {
            let file = self.root_in_repository.join(file);
            properties.push(format!("file={}", property(&file.to_string_lossy())));
            properties.extend(line.map(|line| format!("line={line}")));
        }
        properties.push(format!("title={}", finding.id));
        let detail: String = finding.detail.iter().map(|it| format!("{it}\n")).collect();
        let text = format!("{}\n{detail}replay: {}", finding.message, finding.replay);
        let level = if finding.fails() { "error" } else { "warning" };
        format!("::{level} {}::{}", properties.join(","), data(&text))
    }
}

fn data(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_cannot_end_a_command_or_start_another() {
        assert_eq!(super::data("50%\r\n::error::x"), "50%25%0D%0A::error::x");
        assert_eq!(super::property("a,line=1::b"), "a%2Cline=1%3A%3Ab");
    }
}
