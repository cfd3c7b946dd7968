//! `ginproof check` on a GPU runtime.

use std::path::{Path, PathBuf};

use super::Args;
use crate::output::{Failure, Outcome};

#[derive(clap::Args)]
#[command(next_help_heading = "GPU runtimes (these need the hw feature)")]
#[group(id = "runtimes", conflicts_with_all = super::PROXY_FLAGS, conflicts_with = "plugins")]
pub struct Flags {
    /// Check this libamdhip64.so against the contract that the fakes keep. Alone, whichever of
    /// HIP and CUDA has a device
    #[arg(long, value_name = "FILE")]
    pub runtime: Option<Option<PathBuf>>,

    /// Also drive our proxy with these kernels, from scripts/gpu.sh. May be repeated
    #[arg(long, value_name = "FILE", requires = "runtime")]
    kernels: Vec<PathBuf>,
}

#[cfg(not(feature = "hw"))]
pub fn run(_: &Args, _: Option<&Path>) -> Outcome {
    Err(Failure::cannot_run(
        "--runtime needs a ginproof that was built with --features hw",
    ))
}

#[cfg(feature = "hw")]
pub fn run(args: &Args, file: Option<&Path>) -> Outcome {
    use ginproof_checks::library::Problem;
    use ginproof_checks::runtime::{Error, Options, check};

    use super::proxy::{detail, report};
    use crate::output::{Finding, shell_line};

    let kernels = &args.runtime.kernels;
    let mut options = Options::default();
    (options.runtime, options.kernels) = (file.map(Into::into), kernels.clone());
    options.case.clone_from(&args.case);
    let checked = check(&options).map_err(|error| match error {
        Error::Refused(_) | Error::NoSuchCase(_) => Failure::bad_input(error),
        _ => Failure::cannot_run(error),
    })?;

    let finding = |problem: &Problem| {
        let case = &problem.sightings[0].case;
        let named = file.map_or(String::new(), |file| format!("={}", file.display()));
        let mut again = vec![
            "ginproof".into(),
            "check".into(),
            format!("--runtime{named}"),
        ];
        again.extend(
            kernels
                .iter()
                .map(|it| format!("--kernels={}", it.display())),
        );
        again.extend(["--case".to_owned(), case.clone()]);
        Finding {
            id: problem.id.clone(),
            message: problem.message.clone(),
            location: Some(ginproof_harness::Location::Name(case.clone())),
            detail: Vec::from_iter(
                Some(detail(problem).join("\n")).filter(|text| !text.is_empty()),
            ),
            replay: shell_line(again),
            ..Finding::default()
        }
    };
    report(args, &checked, finding)
}
