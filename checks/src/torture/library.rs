//! The fake HIP library, as bytes inside this program.

use std::path::Path;

use ginproof_harness::{Error, Report};

static LIBRARY: &[u8] = ginproof_embed::include_cdylib!(ginproof_hip);

pub(super) fn bytes() -> Result<&'static [u8], Error> {
    let cause = "this ginproof was built without its fake HIP library; build it with Cargo";
    (!LIBRARY.is_empty())
        .then_some(LIBRARY)
        .ok_or(Error::cannot_run(cause))
}

/// Writes the library and its headers under `prefix`.
pub fn export(prefix: &Path) -> Result<Report, Error> {
    let library = ginproof_hip::export(bytes()?, prefix)
        .map_err(|why| Error::CannotRun(format!("cannot export to {}: {why}", prefix.display())))?;
    let headers = prefix.join("include/ginproof");
    let (file, folder) = (library.display(), headers.display());
    let report = Report::new(format!("library: {file}\nheaders: {folder}"));
    Ok(report.with("library", library).with("headers", headers))
}
