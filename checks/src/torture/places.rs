//! Call stacks as places in the source.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use ginproof_hip::stack::Frame;

#[derive(Default)]
pub struct Places(HashMap<Frame, Vec<String>>);

impl Places {
    /// The call, and its caller in case the first is a wrapper. With no debug information,
    /// or no `addr2line`, it is the address in the file.
    pub fn of(&mut self, stack: &[Frame]) -> Option<String> {
        let own = stack
            .iter()
            .filter(|frame| !frame.file.contains("/libc.so"));
        let mut lines = Vec::new();
        for frame in own.clone() {
            let known = self
                .0
                .entry(frame.clone())
                .or_insert_with(|| lines_of(frame));
            if known.is_empty() {
                break;
            }
            let is_inline_wrapper = |line: &&String| line.contains("include/hip/");
            lines.extend(known.iter().filter(|it| !is_inline_wrapper(it)).cloned());
        }
        lines.truncate(2);
        if lines.is_empty() {
            let Frame { file, address } = own.into_iter().next()?;
            return Some(format!("{}+{address:#x}", shorten(file)));
        }
        Some(lines.join(", from "))
    }
}

/// Innermost first, where functions were inlined.
fn lines_of(Frame { file, address }: &Frame) -> Vec<String> {
    let output = Command::new("addr2line")
        .args(["-i", "-e", file, &format!("{address:#x}")])
        .env_remove("DEBUGINFOD_URLS")
        .output();
    let text = output.map(|output| output.stdout).unwrap_or_default();
    let place = |line: &str| {
        let (file, number) = line.split(" (discriminator").next()?.rsplit_once(':')?;
        let number = number.parse::<u32>().ok().filter(|&number| number > 0)?;
        Some(format!("{}:{number}", shorten(file)))
    };
    let text = String::from_utf8_lossy(&text);
    text.lines().filter_map(place).collect()
}

fn shorten(file: &str) -> String {
    let (file, here) = (Path::new(file), std::env::current_dir().unwrap_or_default());
    file.strip_prefix(here)
        .unwrap_or(file)
        .display()
        .to_string()
}
