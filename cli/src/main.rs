//! The `ginproof` command: arguments and printing. Each command has a file in `commands/`.

mod commands;
mod flag;
mod output;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use ginproof_harness::{Error, launcher, process};

use crate::output::Printer;

const AFTER_HELP: &str = "\
Examples:
  ginproof doctor --install     # fetch the tools that the gate needs
  ginproof gate                 # judge the Cargo or CMake project here
  ginproof help gate            # the flags and examples of one command

Exit status:
  0  passed
  1  findings
  2  bad usage or input
  3  could not run (missing tool, broken build, nothing to test)";

/// Microtests and mutation testing for the GIN host proxy of NCCL and RCCL
#[derive(Parser)]
#[command(name = "ginproof", version, after_help = AFTER_HELP, max_term_width = output::WIDTH)]
#[command(color = clap::ColorChoice::Never)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,

    /// Print one JSON object, with a `findings` array, in place of the text
    #[arg(long, global = true, display_order = 900)]
    json: bool,

    /// Also write the results to this file, as JUnit XML
    #[arg(long, global = true, value_name = "FILE", display_order = 901)]
    junit: Option<PathBuf>,
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return refuse(&error),
    };
    process::start_debug_log();
    output::announce_interruption();
    let mut printer = Printer::new(cli.json);
    let is_follower = || cli.command.has_ranks() && launcher::is_follower();
    let junit = cli.junit.filter(|_| !is_follower());
    let ready = junit.map_or(Ok(()), |path| printer.create_junit(path));
    printer.print(ready.and_then(|()| cli.command.run()))
}

/// Ends on arguments that did not parse. A script still gets its object, and no old verdict.
fn refuse(error: &clap::Error) -> ExitCode {
    let own = std::env::args_os().take_while(|arg| arg != "--");
    let own = Vec::from_iter(own.map(|arg| arg.to_string_lossy().into_owned()));
    let json = own.iter().any(|arg| arg == "--json");
    let named = own.windows(2).find_map(|pair| match &*pair[0] {
        "--junit" => Some(&*pair[1]),
        _ => pair[1].strip_prefix("--junit="),
    });
    // With its value left out, the flag takes the next argument, which may be an input.
    let junit = named.filter(|path| path.ends_with(".xml"));
    if !error.use_stderr() || !json && junit.is_none() {
        error.exit();
    }
    let mut printer = Printer::new(json);
    let _ = junit.map(|path| printer.create_junit(path.into()));
    let message = error.render().to_string();
    printer.print(Err(Error::bad_input(message.trim_start_matches("error: "))))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_arguments_do_not_contradict_each_other() {
        super::Cli::command().debug_assert();
    }
}
