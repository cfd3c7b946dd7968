//! The errors in a build's output, from gcc, clang and the linker.

use std::path::PathBuf;

use crate::backend::cmake::build::Build;

pub(crate) struct Diagnostic {
    pub message: String,
    /// Where the error is, if that is in the copy.
    pub place: Option<Place>,
    /// The places of its notes, and of what led the compiler there.
    pub related: Vec<Place>,
    /// For the linker's error, the function that names what is missing.
    pub function: Option<String>,
}

pub(crate) struct Place {
    /// From the copy's home.
    pub file: PathBuf,
    pub line: usize,
    /// In bytes, from 1. gcc gives none far along a line.
    pub column: Option<usize>,
}

pub(crate) fn parse(build: &Build, output: &str) -> Vec<Diagnostic> {
    let (mut all, mut context, mut function) = (Vec::<Diagnostic>::new(), Vec::new(), None);
    for line in output.lines() {
        if let Some((_, name)) = line.split_once(": in function `") {
            function = name.split(['(', '<', '[', '\'']).next().map(String::from);
        } else if let Some(at) = line
            .find("undefined reference to")
            .or(line.find("undefined symbol: "))
        {
            all.push(Diagnostic {
                message: format!("error: {}", &line[at..]),
                place: None,
                related: Vec::new(),
                function: Some(function.clone().unwrap_or_default()),
            });
        } else if let Some((file, line, column, text)) = split(line) {
            let place = (build.place_of(&build.dir, file.as_ref())).map(|file| Place {
                file,
                line,
                column,
            });
            match (text.trim_start().split_once(": "), all.last_mut()) {
                (Some(("error" | "fatal error", _)), _) => all.push(Diagnostic {
                    message: text.trim().into(),
                    place,
                    related: std::mem::take(&mut context),
                    function: None,
                }),
                (Some(("note", _)), Some(last)) => last.related.extend(place),
                // gcc indents such lines as "required from here", which come before their error.
                _ if text.starts_with("  ") => context.extend(place),
                _ => {}
            }
        }
    }
    all
}

/// `FILE:LINE:COLUMN:TEXT`, where the column may be missing.
fn split(line: &str) -> Option<(&str, usize, Option<usize>, &str)> {
    fn number(text: &str) -> Option<(usize, &str)> {
        let (digits, rest) = text.split_once(':')?;
        Some((digits.parse().ok()?, rest))
    }
    line.match_indices(':').find_map(|(at, _)| {
        let (row, rest) = number(&line[at + 1..])?;
        let (column, text) =
            number(rest).map_or((None, rest), |(column, text)| (Some(column), text));
        text.starts_with(' ')
            .then_some((&line[..at], row, column.filter(|&it| it > 0), text))
    })
}
