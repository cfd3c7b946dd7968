//! The shared library under C programs, whose parts are in `c/`.

use std::path::Path;
use std::process::Command;

use insta::assert_snapshot;

/// Runs one part of `c/SOURCE.c`, and returns all that it printed and then its exit status.
fn run(source: &str, part: &str, variables: &[(&str, &str)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let built = std::env::current_exe()
        .unwrap()
        .with_file_name("libginproof_hip.so");
    ginproof_hip::export(&std::fs::read(built).unwrap(), folder.path()).unwrap();
    let compiled = Command::new("cc")
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/c/{source}.c")))
        .args("-g -Wall -Werror -pthread -Iinclude -Llib -lamdhip64 -o program".split(' '))
        .current_dir(&folder)
        .status();
    assert!(compiled.unwrap().success());
    let output = Command::new("sh")
        .args(["-c", &format!("./program {part} 2>&1; echo status $?")])
        .env("LD_LIBRARY_PATH", "lib")
        .envs(variables.iter().copied())
        .current_dir(&folder)
        .output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

fn calls(part: &str) -> String {
    run("calls", part, &[])
}

fn control(part: &str) -> String {
    run("control", part, &[])
}

#[test]
fn devices_answer_as_they_are_configured() {
    assert_snapshot!(calls("devices"), @r#"
    hipInit()
    hipRuntimeGetVersion() -> Hip 70200000
    hipDriverGetVersion() -> Hip 70200000
    hipGetDeviceCount() -> 2
    hipSetDevice(1)
    hipGetDevice() -> 1
    hipDeviceGet(0) -> 0
    hipDeviceGetAttribute(PciBus, 1) -> 17
    hipDeviceGetAttribute(WarpSize, 1) -> 64
    hipDeviceCanAccessPeer(0, 1) -> true
    hipDeviceGetPCIBusId(1) -> "0000:11:00.0"
    hipDeviceGetName(0) -> gfx90a
    hipDeviceTotalMem(0) -> gfx90a
    hipMemGetInfo() -> 1073741824, 1073741824
    hipDeviceGetStreamPriorityRange() -> 1 to -1
    hipGetDevicePropertiesR0600(1) -> gfx90a
    hipGetDeviceCount() -> hipErrorNoDevice
    status 0
    "#);
}

#[test]
fn the_last_error_is_sticky_from_hip_7() {
    assert_snapshot!(calls("errors"), @"
    hipSetDevice(5) -> hipErrorInvalidDevice
    hipSetDevice(0)
    hipPeekAtLastError() -> hipErrorInvalidDevice
    hipGetLastError() -> hipErrorInvalidDevice
    hipGetLastError() -> none
    hipMalloc(...) -> hipErrorInvalidValue
    hipGetLastError() -> hipErrorInvalidValue
    hipSetDevice(5) -> hipErrorInvalidDevice
    hipSetDevice(0)
    hipGetLastError() -> none
    status 0
    ");
}

#[test]
fn blocks_streams_and_pools_get_their_arguments() {
    assert_snapshot!(calls("blocks"), @"
    hipMalloc(4) -> dev#0
    hipExtMallocWithFlags(4, Uncached) -> dev#1
    hipHostMalloc(4, 0x2) -> pin#0
    hipHostGetDevicePointer(MemoryType, pin#0) -> 1
    hipHostGetDevicePointer(MemoryType, dev#0) -> 2
    hipPointerGetAttribute(MemoryType, dev#0) -> 2
    hipMemGetAddressRange(dev#0+3) -> dev#0, 4
    hipMemcpyHtoD(dev#0, addr?0, 4, HostToDevice)
    hipMemset(dev#0, 45, 1)
    hipMemcpyDtoD(dev#1, dev#0, 4, DeviceToDevice)
    hipMemcpy(dev#0, dev#1, 4, DeviceToDevice)
    hipMemcpyDtoH(addr?1, dev#0, 4, DeviceToHost)
    hipStreamCreateWithPriority(NonBlocking, -1) -> stream#0
    hipMemsetAsync(dev#0, 61, 2, stream#0)
    hipMemcpyAsync(pin#0, dev#0, 4, DeviceToHost, stream#0)
    hipStreamQuery(stream#0) -> hipErrorNotReady
    hipStreamSynchronize(stream#0)
    hipFree(dev#0)
    hipFree(dev#1)
    hipHostFree(pin#0)
    hipHostFree(...)
    hipHostAlloc(1, 0x0) -> pin#1
    hipMallocHost(2, 0x0) -> pin#2
    hipFreeHost(pin#1)
    hipFreeHost(pin#2)
    hipMemPoolCreate(Device(0), None, 4096) -> pool#0
    hipMallocFromPoolAsync(8, pool#0, stream#0) -> dev#2
    hipFreeAsync(dev#2, stream#0)
    hipMemPoolDestroy(pool#0)
    hipStreamDestroy(stream#0)
    hipStreamCreate(Blocking) -> stream#1
    hipStreamCreateWithFlags(NonBlocking) -> stream#2
    hipStreamDestroy(stream#1)
    hipStreamDestroy(stream#2)
    hipStreamSynchronize(per-thread)
    hipDeviceSynchronize()
    status 0
    ");
}

#[test]
fn vmm_reads_the_records_of_hip_6() {
    assert_snapshot!(calls("vmm"), @"
    hipMemGetAllocationGranularity(Device(0) PosixFd uncached rdma, Minimum) -> 8192
    hipMemCreate(8192, Device(0) PosixFd uncached rdma) -> mem#0
    hipMemAddressReserve(16384, 0) -> va#0
    hipMemGetAllocationPropertiesFromHandle(mem#0) -> Device(0) PosixFd uncached rdma
    hipMemExportToShareableHandle(mem#0, PosixFd) -> fd#0
    hipMemImportFromShareableHandle(fd#0) -> mem#1
    hipMemMap(va#0, 8192, mem#0)
    hipMemMap(va#0+8192, 8192, mem#1)
    hipMemSetAccess(va#0, 16384, Device(0) rw, Device(1) r)
    hipMemcpyHtoD(va#0, addr?0, 2, HostToDevice)
    hipMemcpyDtoH(addr?1, va#0+8192, 2, DeviceToHost)
    hipMemGetHandleForAddressRange(va#0, 8192) -> fd#1
    hipMemRetainAllocationHandle(va#0) -> mem#0
    hipMemRelease(mem#0)
    hipMemUnmap(va#0, 16384)
    hipMemAddressFree(va#0, 16384)
    hipMemRelease(mem#0)
    hipMemRelease(mem#1)
    status 0
    ");
}

#[test]
fn rocr_says_where_a_block_lies_in_its_dma_buf() {
    assert_snapshot!(calls("rocr"), @"
    ginproof: hsa_amd_portable_export_dmabuf before HIP 7.0 is not faked, and gives hipErrorNotSupported
    ginproof: not faked: hsa_amd_portable_export_dmabuf before HIP 7.0 in call 6, hsa_amd_portable_export_dmabuf
    not faked: hsa_amd_portable_export_dmabuf before HIP 7.0 in call 6, hsa_amd_portable_export_dmabuf
    status 1
    ");
}

#[test]
fn a_descriptor_is_imported_by_address_before_hip_7_1_and_by_value_since() {
    assert_eq!(calls("imports"), "status 0\n");
}

#[test]
fn bad_arguments_are_refused_and_nothing_is_written() {
    assert_eq!(calls("bad_arguments"), "status 0\n");
}

#[test]
fn what_is_not_faked_is_a_finding() {
    assert_snapshot!(calls("not_faked"), @"
    ginproof: hipCreateSurfaceObject is not faked, and gives hipErrorNotSupported
    ginproof: not faked: hipCreateSurfaceObject in call 1, hipCreateSurfaceObject
    status 1
    ");
}

#[test]
fn only_the_main_thread_has_to_restore_its_capture_mode() {
    assert_snapshot!(calls("capture_modes"), @"
    ginproof: leak: capture-mode#1 from call 2, hipThreadExchangeStreamCaptureMode, is still live
    status 1
    ");
}

#[test]
fn the_process_is_judged_after_its_destructors() {
    assert_eq!(calls("freed_by_a_destructor"), "status 0\n");
}

#[test]
fn the_environment_sets_the_fault_and_the_failing_status() {
    let leaky = |name, value| run("calls", "leaky", &[(name, value)]);
    let leak = "ginproof: leak: dev#0 (8 B) from call 1, hipMalloc, is still live";
    let expected = format!("{leak}\nhipMalloc gave 0\nstatus 23\n");
    assert_eq!(leaky("GINPROOF_HIP_STATUS", " 23\r"), expected);
    let failed = leaky("GINPROOF_HIP_FAULT", "once:1");
    assert_eq!(failed, "hipMalloc gave 999\nstatus 0\n");
    assert_snapshot!(leaky("GINPROOF_HIP", "gpus=2"), @r#"
    ginproof: GINPROOF_HIP: "gpus=2" is not a setting: write devices, version, arch, memory, granularity, vmm, pools, fabric, large-bar or a device attribute, with a value
    status 2
    "#);
}

#[test]
fn the_nth_call_fails() {
    assert_snapshot!(control("nth"), @"
    hipMalloc(1) -> dev#0
    hipMalloc(2) -> hipErrorOutOfMemory (injected)
    hipGetLastError() -> hipErrorOutOfMemory
    hipSetDevice(0)
    hipFree(dev#0) -> an error (injected)
    status 0
    ");
}

#[test]
fn hooks_nest_and_go_on_to_the_fake() {
    assert_snapshot!(control("nested"), @"
    hipMalloc(111) -> dev#0
    hipFree(dev#0)
    hipMalloc(1) -> dev#1
    hipFree(dev#1)
    hipMalloc(10) -> dev#2
    hipFree(dev#2)
    status 0
    ");
}

#[test]
fn a_hook_may_answer_in_the_fakes_place() {
    assert_snapshot!(control("answers"), @"
    hipGetDeviceCount() -> ok (injected)
    hipRuntimeGetVersion() -> ok (injected)
    hipCreateSurfaceObject(...) -> ok (injected)
    hipGetLastError() -> none
    status 0
    ");
}

#[test]
fn a_hook_that_proves_nothing_is_a_finding() {
    assert_snapshot!(control("bad_hooks"), @"
    ginproof: misuse: hipFre can't be hooked
    ginproof: misuse: a hook on any call can't run that function
    ginproof: misuse: hipSetDevice was called, which line 1 forbids
    ginproof: idle hook: hipMalloc was hooked at line 5, which never fired
    ginproof: idle hook: hipMemset was hooked at line 6, which never fired
    status 1
    ");
}

#[test]
fn each_rig_has_its_own_findings() {
    assert_snapshot!(run("control", "rigs", &[("GINPROOF_HIP", "devices=3")]), @r#"
    ginproof: misuse: a rig was begun and never ended
    misuse: "devices=many" is not a setting: write devices=N, up to 128
    leak: dev#0 (2 B) from call 2, hipMalloc, is still live
    leak: dev#0 (1 B) from call 1, hipMalloc, is still live
    misuse: no rig was begun
    status 1
    "#);
}

#[test]
fn a_sweep_in_the_program_names_its_replay() {
    let one = |fault| run("control", "sweep", &[("GINPROOF_FAULT", fault)]);
    assert_snapshot!(one("kind:2"), @"
    leak: dev#0 (8 B) from call 1, hipMalloc, is still live
    fault: call 2, hipMemset, and every later call of that kind
    replay: GINPROOF_FAULT=kind:2 ./program sweep

    1 of 1 faults had findings
    status 0
    ");
    let all = control("sweep");
    assert!(
        all.ends_with("5 of 5 faults had findings\nstatus 0\n"),
        "{all}"
    );
    assert!(one("soon").starts_with("GINPROOF_FAULT: \"soon\" is not a fault"));
}

/// A test for each part that checks itself, and must leave no finding.
macro_rules! clean_parts {
    ($source:ident: $($part:ident)*) => {
        mod $source {$(
            #[test]
            fn $part() {
                let output = super::run(stringify!($source), stringify!($part), &[]);
                assert_eq!(output, "status 0\n");
            }
        )*}
    };
}

clean_parts!(devices: setup contexts streams lookup);
clean_parts!(memory: one_row rows slices arrays managed pointers pools symbols ipc);
clean_parts!(work: events values kernels capture graphs graph_memory user_objects failed_wait);

#[test]
fn a_graphs_block_is_checked_as_any_other() {
    let output = run("work", "bad_graph_memory", &[]);
    for finding in ["use after free: dev#0", "double free: dev#0", "leak: dev#1"] {
        assert!(output.contains(finding), "no {finding:?} in {output}");
    }
}

#[test]
fn what_gives_no_order_hides_no_race() {
    let output = run("work", "hidden_races", &[]);
    for race in [
        "dev#0 is written",
        "dev#1 is allocated",
        "dev#0+1 is written",
    ] {
        assert!(output.contains(race), "no {race:?} in {output}");
    }
}

#[test]
fn a_device_follows_its_architecture_unless_it_is_told_otherwise() {
    assert_snapshot!(run("devices", "architectures", &[]), @"
    arch=gfx942: 9.4, warp 64
    arch=gfx90a:xnack+: 9.0, warp 64
    arch=gfx1100: 11.0, warp 32
    warpSize=16: 11.0, warp 16
    status 0
    ");
}

#[test]
fn the_environment_hides_and_reorders_devices() {
    let visible = |rocr, hip| {
        let variables = [
            ("GINPROOF_HIP", "devices=3"),
            ("ROCR_VISIBLE_DEVICES", rocr),
            ("HIP_VISIBLE_DEVICES", hip),
        ];
        let output = run("devices", "visible", &variables);
        output.replace("0000:", "").replace(":00.0", "")
    };
    assert_eq!(visible("", "2,0,2,7,1"), "12 10 status 0\n");
    assert_eq!(visible("1,2", "1"), "12 status 0\n");
    assert_eq!(visible("", "-1"), "status 0\n");
}

#[test]
fn every_kind_of_launch_runs_the_stand_in_with_the_arguments_of_its_time() {
    assert_eq!(run("work", "launches", &[]), "status 0\n");
}

#[test]
fn a_stand_in_that_proves_nothing_is_a_finding() {
    assert_snapshot!(run("work", "idle_stand_in", &[]), @"
    ginproof: idle hook: append has a stand-in at line 1, and was never launched
    ginproof: misuse: a stand-in needs its parameters and its function
    status 1
    ");
}

#[test]
fn a_race_names_both_calls() {
    let output = run("work", "race", &[]);
    let source = include_str!("c/work.c");
    let first = source
        .lines()
        .position(|it| it.contains("OK(hipMemsetAsync_spt("));
    let first = first.unwrap() + 1;
    let at = |line| format!("{}/tests/c/work.c:{line},", env!("CARGO_MANIFEST_DIR"));
    for part in [
        "race: dev#0+4 is written".to_owned(),
        format!("call 4, hipMemsetAsync_spt ({}", at(first)),
        format!("call 5, hipMemsetAsync ({}", at(first + 1)),
        "with no order between them\nstatus 1".to_owned(),
    ] {
        assert!(output.contains(&part), "no {part:?} in {output}");
    }
}

#[test]
fn bad_settings_say_what_to_write() {
    let bad = "devices=129 devices=-1 version=5.7 version=7 version=7.100 arch= memory=1T \
               memory=99999999999G granularity=2K granularity=12K vmm=yes fabric \
               large-bar=2";
    for text in bad.split(' ') {
        let error = text.parse::<ginproof_hip::Settings>().unwrap_err();
        let key = text.split('=').next().unwrap();
        assert!(
            error.to_string().contains(&format!("write {key}=")),
            "{error}"
        );
    }
}
