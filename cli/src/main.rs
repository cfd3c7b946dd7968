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
  ginproof gate                 # judge the Cargo workspace in this directory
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
        Err(error) if error.use_stderr() && asks_for_json() => {
            let message = error.render().to_string();
            let message = message.trim_start_matches("error: ");
            return Printer::new(true).print(Err(Error::bad_input(message)));
        }
        Err(error) => error.exit(),
    };
    process::start_debug_log();
    output::announce_interruption();
    let mut printer = Printer::new(cli.json);
    let is_follower = || cli.command.has_ranks() && launcher::is_follower();
    let junit = cli.junit.filter(|_| !is_follower());
    let ready = junit.map_or(Ok(()), |path| printer.create_junit(path));
    printer.print(ready.and_then(|()| cli.command.run()))
}

/// Whether arguments that did not parse ask for JSON: a script gets its object all the same.
fn asks_for_json() -> bool {
    let mut own = std::env::args_os().take_while(|arg| arg != "--");
    own.any(|arg| arg == "--json")
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_arguments_do_not_contradict_each_other() {
        super::Cli::command().debug_assert();
    }
}
