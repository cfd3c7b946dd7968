//! Builds `stand_in.c`. The tests of other crates use this file too.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

/// The libraries that RCCL is linked with, each with the version of its symbols, and the symbols.
const ROCM: [(&str, &str, &str); 4] = [
    (
        "libamdhip64.so.7",
        "hip_4.2",
        "hipGetDevice hipDeviceGetPCIBusId hipMemGetAllocationGranularity hipMemCreate \
         hipMemAddressReserve hipMemMap hipMemSetAccess hipMemUnmap hipMemRelease \
         hipMemAddressFree hipMemGetHandleForAddressRange hipMemset hipMemcpy hipDeviceSynchronize \
         hipProfilerStart __hipRegisterFatBinary __hipRegisterFunction _Z24hipExtModuleLaunchKernelv",
    ),
    ("librocm_smi64.so.1", "", "rsmi_init"),
    ("libroctx64.so.4", "ROCTX_4.0", "roctxRangePushA"),
    (
        "librocprofiler-register.so.0",
        "",
        "rocprofiler_register_library_api_table",
    ),
];

/// A library that passes for RCCL, in a folder of its own. What it was linked with has gone.
pub struct StandIn {
    pub path: PathBuf,
    _folder: TempDir,
}

impl StandIn {
    /// Compiles it for GIN version `gin`, with `flags` added.
    pub fn build(gin: u32, flags: &[&str]) -> Self {
        let [folder, rocm] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let write = |name: &str, text: &str| std::fs::write(rocm.path().join(name), text).unwrap();
        for (name, version, symbols) in ROCM {
            let define = |symbol| format!(".globl {symbol}\n{symbol}: ud2\n");
            write("it.s", &String::from_iter(symbols.split(' ').map(define)));
            write("it.map", &format!("{version} {{ global: *; }};"));
            let linker = format!("-Wl,-soname,{name},--version-script,it.map,-z,noexecstack");
            compile(rocm.path(), &["it.s", "-nostdlib", &linker, "-o", name]);
        }
        // The debug information of a proxy is found by the name of its source.
        write("gin_host_proxy.cc", include_str!("stand_in.c"));
        let (path, gin) = (folder.path().join("librccl.so.1"), format!("-DGIN={gin}"));
        let own = ["-std=gnu11", "-g", "-w", &gin, "-o", path.to_str().unwrap()];
        let source = ["-xc", "gin_host_proxy.cc", "-xnone"];
        let libraries = ROCM.map(|it| it.0);
        compile(rocm.path(), &[&own, flags, &source, &libraries].concat());
        Self {
            path,
            _folder: folder,
        }
    }
}

fn compile(folder: &Path, arguments: &[&str]) {
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC"]).args(arguments);
    assert!(compiler.current_dir(folder).status().unwrap().success());
}
