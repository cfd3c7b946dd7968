//! `ginproof doctor`

use std::path::{Path, PathBuf};

use ginproof_coverage::cmake_tools::{self, Need};
use ginproof_coverage::tools::{self, Tool, Toolchain};
use ginproof_harness::text::note;
use ginproof_harness::{Finding, Report};
use serde_json::{Value, json};

use crate::output::{Outcome, WIDTH, folded};

const EXAMPLES: &str = "\
Examples:
  ginproof doctor
  ginproof doctor --install     # into ~/.cache/ginproof/tools

The exit status is 3 while a tool that the gate needs is missing.";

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
    /// Install the required version of each missing tool, for this user alone
    #[arg(long)]
    install: bool,

    /// The Cargo workspace or CMake project that the tools must fit
    #[arg(long, default_value = ".")]
    dir: PathBuf,
}

pub fn run(args: Args) -> Outcome {
    if let Some(needs) = cmake_tools::needs(&args.dir)? {
        return Ok(for_cmake(needs));
    }
    let toolchain = match Toolchain::of(&args.dir) {
        // A GPU node often has no Rust, and its devices are still worth listing.
        Err(error) if args.dir.is_dir() && !args.install => {
            let missing = Finding::new("tool-missing", error.to_string(), "ginproof doctor");
            let report = with_devices(Table::default()).with_summary("the gate needs Rust");
            return Ok(report.blocked_by([missing.at("rustc")]));
        }
        found => found?,
    };
    let mut table = Table(format!("{:<15} {}\n", "rustc", toolchain.release()));
    let (mut programs, mut findings) = (Vec::new(), Vec::new());
    for &tool in Tool::ALL {
        let name = tool.name();
        let missing = |why| Finding::new("tool-missing", why, "ginproof doctor --install").at(name);
        let not_installed = |why| missing(format!("cannot install {name}")).with_detail(why);
        let found = match args.install {
            true => tools::install(&toolchain, tool, &note).map_err(not_installed),
            false => toolchain.find(tool).map_err(|why| missing(why.to_string())),
        };
        let found = found.map_err(|finding| findings.push(finding)).ok();
        let (version, path) = found.map(|found| (found.version, found.path)).unzip();
        table.row(name, version.as_deref(), path.as_deref(), "MISSING");
        programs.push(json!({ "name": name, "required": true, "version": version, "path": path }));
    }
    Ok(summed_up(table, programs, findings).with("rustc", toolchain.release()))
}

/// These tools come from the system's packages, so `--install` has nothing to do.
fn for_cmake(needs: Vec<Need>) -> Report {
    let (mut table, mut programs, mut findings) = (Table::default(), Vec::new(), Vec::new());
    for Need {
        name,
        is_required,
        found,
    } in needs
    {
        let (version, path) = found.clone().ok().unzip();
        table.row(
            &name,
            version.as_deref(),
            path.as_deref(),
            if is_required { "MISSING" } else { "none" },
        );
        programs.push(
            json!({ "name": name, "required": is_required, "version": version, "path": path }),
        );
        match found {
            Err(why) if is_required => {
                findings.push(Finding::new("tool-missing", why, "ginproof doctor").at(name))
            }
            Err(why) => table.remark(&why),
            Ok(_) => {}
        }
    }
    summed_up(table, programs, findings)
}

/// Adds the optional tools and the devices. Each finding is about one of the required `programs`.
fn summed_up(mut table: Table, mut programs: Vec<Value>, findings: Vec<Finding>) -> Report {
    let needed = programs.iter().filter(|it| it["required"] == true).count();
    for (name, purpose) in OPTIONAL_TOOLS {
        let path = tools::on_path(name).into_iter().next();
        programs.push(table.optional(name, path, &format!("none (only needed {purpose})")));
    }
    let there = needed - findings.len();
    with_devices(table)
        .with_summary(format!("{there} of the gate's {needed} tools are there"))
        .blocked_by(findings)
        .with("tools", programs)
}

/// A report of the rows so far, and then of the devices and their runtimes.
fn with_devices(mut table: Table) -> Report {
    let devices = DEVICES.map(|(name, file)| {
        let path = Path::new(file).exists().then(|| file.into());
        table.optional(name, path, "none")
    });
    let (runtimes, verbs) = table.hardware();
    let report = Report::new(table.0).with("devices", devices);
    report.with("runtimes", runtimes).with("verbs", verbs)
}

/// The text of the report. A method that returns a value gives its rows as JSON.
#[derive(Default)]
struct Table(String);

impl Table {
    fn row(&mut self, name: &str, version: Option<&str>, path: Option<&Path>, or_else: &str) {
        let place = path.map_or(or_else.into(), Path::to_string_lossy);
        self.0 += &format!("{name:<15} {:<8} {place}\n", version.unwrap_or("-"));
    }

    fn optional(&mut self, name: &str, path: Option<PathBuf>, or_else: &str) -> Value {
        self.row(name, None, path.as_deref(), or_else);
        json!({ "name": name, "required": false, "version": null, "path": path })
    }

    /// Adds indented lines under a row.
    fn remark(&mut self, text: &str) {
        for line in folded(text, WIDTH - 4).lines() {
            self.0 += &format!("    {}\n", line.trim_start());
        }
    }

    #[cfg(not(feature = "hw"))]
    fn hardware(&mut self) -> (Value, Value) {
        for name in ["HIP, CUDA", "verbs"] {
            self.row(name, None, None, "not looked for");
            self.remark("this ginproof was built without --features hw");
        }
        (Value::Null, Value::Null)
    }

    /// The GPU runtimes, and the ports of the verbs devices.
    #[cfg(feature = "hw")]
    fn hardware(&mut self) -> (Value, Value) {
        let runtimes = ginproof_checks::devices::gpu_runtimes();
        for it in &runtimes {
            self.row(&it.name, it.version.as_deref(), it.path.as_deref(), "none");
            it.reason.iter().for_each(|why| self.remark(why));
            for (ordinal, gpu) in it.devices.iter().enumerate() {
                let (name, kind, gib) = (&gpu.name, &gpu.architecture, gpu.memory >> 30);
                let about = format!("GPU {ordinal}: {name}, {kind}, {gib} GiB at {}", gpu.bus_id);
                self.remark(&[&[about], &*gpu.features].concat().join(", "));
            }
        }
        let (ports, reason) = match ginproof_checks::devices::verbs_ports() {
            Ok(ports) if ports.is_empty() => (ports, Some("libibverbs finds no device".into())),
            Ok(ports) => (ports, None),
            Err(reason) => (Vec::new(), Some(reason)),
        };
        let state = match ports.iter().filter(|port| port.usable).count() {
            0 => "none",
            1 => "1 usable port",
            usable => &format!("{usable} usable ports"),
        };
        self.row("verbs", None, None, state);
        reason.iter().for_each(|why| self.remark(why));
        let mut listed = Vec::new();
        for port in ports {
            self.remark(&format!("{}: {}", port.name, port.detail));
            listed.push(json!({ "name": port.name, "usable": port.usable, "detail": port.detail }));
        }
        let verbs = json!({ "ports": listed, "reason": reason });
        (json!(runtimes), verbs)
    }
}
