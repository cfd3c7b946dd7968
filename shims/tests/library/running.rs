//! Where a loaded library's calls go. A process can attach only one rig at a time.

use ginproof_fakes::{Finding, FindingKind, Rig};
use ginproof_seams::gin::Gin;
use ginproof_shims::library::{Image, Library, Unpatched};
use insta::assert_snapshot;
use serial_test::serial;

use crate::mock::Mock;

fn load(flags: &[&str]) -> Result<Library, String> {
    let mock = Mock::build(flags);
    // SAFETY: the library is ours.
    let library = unsafe { Library::load(&Image::open(&mock.path).unwrap()) };
    library.map_err(|why| why.to_string())
}

/// Calls one of the mock's `use_` functions, which must go well.
#[track_caller]
pub fn call(library: &Library, name: &str) {
    // SAFETY: that is the signature of each.
    let function: extern "C" fn() -> i32 =
        unsafe { std::mem::transmute(library.symbol(name).unwrap()) };
    assert_eq!(function(), 0, "the line of C that went wrong");
}

fn calls_of(name: &str, rig: &Rig) -> String {
    let library = load(&[]).unwrap();
    let _attached = library.attach(rig);
    rig.record(|| call(&library, name)).1.to_string()
}

#[test]
#[serial]
fn the_runtime_is_the_rigs() {
    assert_snapshot!(calls_of("use_runtime", &Rig::new()), @"
    hip.set_device(0)
    hip.get_device() -> 0
    hip.device_attribute(MemoryPools, 0) -> 1
    hip.exchange_capture_mode(Relaxed) -> Global
    hip.exchange_capture_mode(Global) -> Relaxed
    hip.stream_create(NonBlocking) -> stream#0
    hip.malloc(8) -> dev#0
    hip.host_malloc(8, 0x2) -> pin#0
    hip.memset(dev#0, 1, 8)
    hip.memset_async(dev#0, 2, 4, stream#0)
    hip.memcpy_async(pin#0, dev#0, 8, Default, stream#0)
    hip.stream_synchronize(stream#0)
    hip.pool_create(Device(0), None, 1048576) -> pool#0
    hip.malloc_from_pool_async(16, pool#0, stream#0) -> dev#1
    hip.free_async(dev#1, stream#0)
    hip.stream_synchronize(stream#0)
    hip.pool_destroy(pool#0)
    hip.free(dev#0)
    hip.host_free(pin#0)
    hip.stream_destroy(stream#0)
    hip.set_device(99) -> hipErrorInvalidDevice
    hip.take_last_error() -> hipErrorInvalidDevice
    hip.take_last_error() -> none
    ");
}

#[test]
#[serial]
fn the_driver_is_the_rigs() {
    assert_snapshot!(calls_of("use_driver", &Rig::new()), @"
    hip.device_get(0) -> 0
    hip.device_attribute(VirtualMemory, 0) -> 1
    hip.granularity(Device(0) PosixFd rdma, Minimum) -> 4096
    hip.mem_create(4096, Device(0) PosixFd rdma) -> mem#0
    hip.address_reserve(4096, 4096) -> va#0
    hip.mem_map(va#0, 4096, mem#0)
    hip.mem_set_access(va#0, 4096, Device(0) rw)
    hip.address_range(va#0+8) -> va#0, 4096
    hip.export_dmabuf(va#0, 4096, pcie) -> fd#0
    hip.mem_retain(va#0) -> mem#0
    hip.mem_release(mem#0)
    hip.mem_unmap(va#0, 4096)
    hip.mem_release(mem#0)
    hip.address_free(va#0, 4096)
    ");
}

#[test]
#[serial]
fn the_heap_is_the_rigs_while_one_is_attached() {
    assert_snapshot!(calls_of("use_the_heap", &Rig::new()), @"
    heap.allocate(6, 16) -> heap#0
    heap.allocate(5000, 16) -> heap#1
    heap.free(heap#0)
    heap.free(heap#1)
    heap.allocate(10, 256) -> heap#2
    heap.free(heap#2)
    ");
    let library = load(&[]).unwrap();
    call(&library, "use_the_heap");
}

#[test]
#[serial]
fn what_is_not_faked_fails_and_is_named() {
    let rig = Rig::new();
    for what in [
        "cudaLaunchKernel",
        "cuCtxCreate",
        "CUDA's device attribute 7",
        "cuMemMap at an offset",
        "dlopen(libm.so.6)",
    ] {
        rig.expect(Finding::new(FindingKind::NotFaked, what));
    }
    assert_eq!(calls_of("use_the_unfaked", &rig), "");
}

#[test]
#[serial]
fn each_rig_has_its_own_parameters_and_log() {
    let library = load(&[]).unwrap();
    for value in [5, 6] {
        let rig = Rig::new();
        rig.set_param("NCCL_MOCK", value);
        let _attached = library.attach(&rig);
        call(&library, "use_a_parameter");
        assert_eq!(
            rig.take_logs().to_string(),
            format!("WARN read {value}\nINFO cuMem is 1\n")
        );
    }
}

#[test]
#[serial]
fn the_proxy_calls_the_rigs_plugin() {
    let (library, rig) = (load(&[]).unwrap(), Rig::new());
    let proxy = library.gin(&rig);
    let (_, calls) = rig.record(|| proxy.listen(1).unwrap().close().unwrap());
    assert_eq!(
        calls.names(),
        [
            "rma.listen",
            "heap.allocate",
            "rma.close_listener",
            "heap.free"
        ]
    );
}

#[test]
#[serial]
fn an_unpatched_library_says_its_version() {
    let mock = Mock::build(&["-DVERSION=24001"]);
    // SAFETY: the library is ours.
    let library = unsafe { Unpatched::load(&Image::open(&mock.path).unwrap()) }.unwrap();
    assert_eq!(library.version(), 24001);
}

#[test]
#[serial]
fn a_library_that_cannot_be_loaded_or_patched_is_refused() {
    for (flag, cause) in [
        ("-DNEEDS_MORE", "undefined symbol: not_defined_anywhere"),
        ("-DTOO_SHORT", "cudaTiny is too short to be replaced"),
    ] {
        let why = load(&[flag]).err().unwrap();
        assert!(why.contains(cause), "{why}");
    }
}
