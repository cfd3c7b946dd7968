//! `ginproof doctor`

mod gpus;
mod verbs;

use std::path::{Path, PathBuf};

use ginproof_coverage::tools::{self, Tool, Toolchain};
use serde::Serialize;

use crate::output::{self, Finding, Outcome, Report, WIDTH, folded};

const EXAMPLES: &str = "\
Examples:
  ginproof doctor
  ginproof doctor --install     # into ~/.cache/ginproof/tools

The exit status is 3 while a tool that the gate needs is missing.";

#[cfg(not(feature = "hw"))]
const WITHOUT_HW: &str = "this ginproof was built without --features hw";

/// Programs that only some uses need.
const OPTIONAL_TOOLS: [(&str, &str); 3] = [
    ("git", "for --base"),
    ("mpirun", "to launch shards"),
    ("srun", "to launch shards"),
];

/// Nothing needs a device; the file shows that its driver is loaded.
const DEVICES: [(&str, &str); 4] = [
    ("AMD GPU", "/dev/kfd"),
    ("NVIDIA GPU", "/dev/nvidiactl"),
    ("GDRCopy", "/dev/gdrdrv"),
    ("RDMA NIC", "/dev/infiniband"),
];

/// Say which tools and devices are there, and install the tools that are missing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Install the pinned release of each missing tool, for this user alone
    #[arg(long)]
    install: bool,

    /// The workspace whose Rust toolchain the tools must fit
    #[arg(long, default_value = ".")]
    dir: PathBuf,
}

#[derive(Serialize)]
struct Part {
    name: &'static str,
    required: bool,
    version: Option<String>,
    path: Option<PathBuf>,
    #[serde(skip)]
    when_absent: String,
}

impl Part {
    fn optional(name: &'static str, path: Option<PathBuf>, when_absent: String) -> Self {
        Self {
            name,
            required: false,
            version: None,
            path,
            when_absent,
        }
    }

    fn row(&self) -> String {
        let place = self.path.as_ref().map(|path| path.display().to_string());
        let place = place.as_ref().unwrap_or(&self.when_absent);
        let version = self.version.as_deref().unwrap_or("-");
        format!("{:<15} {version:<8} {place}\n", self.name)
    }
}

pub fn run(args: Args) -> Outcome {
    let toolchain = match Toolchain::of(&args.dir) {
        // A GPU node often has no Rust, and its devices are still worth listing.
        Err(error) if args.dir.is_dir() && !args.install => {
            return Ok(with_devices("")
                .with_summary("the gate needs Rust")
                .blocked_by([Finding {
                    id: "tool-missing".into(),
                    message: error.to_string(),
                    location: Some(ginproof_harness::Location::Name("rustc".into())),
                    replay: "ginproof doctor".into(),
                    ..Finding::default()
                }]));
        }
        found => found?,
    };
    let (mut programs, mut findings) = (Vec::new(), Vec::new());
    for &tool in Tool::ALL {
        let found = match args.install {
            true => tools::install(&toolchain, tool, &output::note),
            false => toolchain.find(tool),
        };
        let found = found
            .map_err(|error| findings.push(missing(tool, &error.to_string())))
            .ok();
        let (version, path) = found.map(|found| (found.version, found.path)).unzip();
        let when_absent = "MISSING".into();
        programs.push(Part {
            name: tool.name(),
            required: true,
            version,
            path,
            when_absent,
        });
    }
    programs.extend(OPTIONAL_TOOLS.map(|(name, purpose)| {
        let path = tools::on_path(name).into_iter().next();
        Part::optional(name, path, format!("none (only needed {purpose})"))
    }));
    let rows: String = programs.iter().map(Part::row).collect();
    let (needed, absent) = (Tool::ALL.len(), findings.len());
    let rustc = toolchain.release();
    Ok(with_devices(&format!("{:<15} {rustc}\n{rows}", "rustc"))
        .with_summary(format!(
            "{} of the gate's {needed} tools are there",
            needed - absent
        ))
        .blocked_by(findings)
        .with("rustc", rustc)
        .with("tools", programs))
}

/// A report of `tools`' rows, and then of the devices and their runtimes.
fn with_devices(tools: &str) -> Report {
    let devices = DEVICES.map(|(name, file)| {
        let path = Path::new(file).exists().then(|| file.into());
        Part::optional(name, path, "none".into())
    });
    let rows: String = devices.iter().map(Part::row).collect();
    let (runtime_rows, runtimes) = gpus::survey();
    let (verbs_rows, verbs) = verbs::survey();
    Report::new(format!("{tools}{rows}{runtime_rows}{verbs_rows}"))
        .with("devices", devices)
        .with("runtimes", runtimes)
        .with("verbs", verbs)
}

fn missing(tool: Tool, why: &str) -> Finding {
    let (message, detail) = why.split_once("\n\n").unzip();
    Finding {
        id: "tool-missing".into(),
        message: message.unwrap_or(why).into(),
        location: Some(ginproof_harness::Location::Name(tool.name().into())),
        detail: Vec::from_iter(detail.map(Into::into)),
        replay: "ginproof doctor --install".into(),
        ..Finding::default()
    }
}

/// Indented lines under a row.
fn remark(text: &str) -> String {
    let lines = folded(text, WIDTH - 4);
    lines
        .lines()
        .map(|line| format!("    {}\n", line.trim_start()))
        .collect()
}
