//! `--library`, which `check` and `replay` share.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use ginproof_checks::library::{Error, Identity, Image, Refusal, Source};

use crate::flag;
use crate::output::Failure;

#[derive(clap::Args)]
pub struct LibraryFlag {
    /// Use the proxy of this libnccl.so, or of the wheel that holds one, in place of ours
    #[arg(long, value_name = "FILE")]
    library: Option<PathBuf>,
}

impl LibraryFlag {
    pub fn open(&self) -> Result<Source, Failure> {
        match self.library.as_ref().map(Image::open) {
            None => Ok(Source::Own),
            Some(Ok(image)) => Ok(Source::Library(image)),
            Some(Err(why @ Refusal::Machine)) => Err(Failure::cannot_run(self.about(why))),
            Some(Err(why)) => Err(Failure::bad_input(self.about(why))),
        }
    }

    pub fn failure(&self, error: Error) -> Failure {
        match error {
            Error::Refused(why) => Failure::bad_input(self.about(why)),
            Error::Worker(_) => Failure::cannot_run(error),
            _ => Failure::bad_input(error),
        }
    }

    /// The first words of a command line that uses the same proxy.
    pub fn command(&self, name: &str) -> Vec<String> {
        let library = flag::words("--library", self.library.as_deref().map(Path::display));
        [vec!["ginproof".to_owned(), name.to_owned()], library].concat()
    }

    fn about(&self, why: impl Display) -> String {
        format!(
            "{} {why}",
            self.library.clone().unwrap_or_default().display()
        )
    }
}

/// The lines that say which proxy a report is about.
pub fn heading(subject: &Identity) -> String {
    let untested = match subject.tested {
        true => "",
        false => "untested: ginproof goes by this release's symbols, and knows none of its bugs\n",
    };
    match &subject.interface {
        Some(interface) => format!("{}: {interface}\n{untested}", subject.name),
        None => format!("{}'s own proxy\n", subject.name),
    }
}
