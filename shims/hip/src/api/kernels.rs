//! The program's kernels and modules, and what can be asked about them. No device code is loaded.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ginproof_fakes::hip::FakeHip;
use ginproof_fakes::{Id, Kind, Ledger};
use ginproof_seams::hip::HipError;
use parking_lot::Mutex;

use super::arguments::{Argument, INVALID, In, Out, Released, Resource, require, unshown};
use super::attributes::current;
use super::errors::lasting;
use super::macros::recorded_entry_points;

/// The names of kernels, by their handles.
static KERNELS: Mutex<BTreeMap<u64, String>> = Mutex::new(BTreeMap::new());

/// A kernel: what the host's code knows it by, or a `hipFunction_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Kernel(pub u64);

impl Kernel {
    /// Any address will do but null, since a test that no HIP compiler built registers none.
    pub fn check(self) -> Result<(), HipError> {
        (self.0 != 0)
            .then_some(())
            .ok_or(HipError::INVALID_DEVICE_FUNCTION)
    }

    pub fn name(self) -> String {
        KERNELS
            .lock()
            .get(&self.0)
            .cloned()
            .unwrap_or_else(|| "a kernel".to_owned())
    }
}

impl Argument for Kernel {
    fn text(&self, _: &Ledger) -> String {
        self.name()
    }
}

/// A `hipModule_t`.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Module(u64);

impl Resource for Module {
    fn id(&self) -> Id {
        Kind::new("module").id(self.0)
    }
}

impl Argument for Module {
    fn text(&self, ledger: &Ledger) -> String {
        ledger.name(self.id())
    }
}

/// A `hipFuncAttributes`.
#[derive(Default)]
#[repr(C)]
struct Attributes {
    binary_version: i32,
    cache_mode: i32,
    constant_bytes: usize,
    local_bytes: usize,
    max_dynamic_shared_bytes: i32,
    max_threads: i32,
    registers: i32,
    carveout: i32,
    ptx_version: i32,
    shared_bytes: usize,
}

unshown!(Attributes);

#[unsafe(no_mangle)]
extern "C" fn __hipRegisterFunction(_binary: u64, kernel: Kernel, _: u64, name: In<c_char>) {
    KERNELS
        .lock()
        .insert(kernel.0, name.string().unwrap_or_default());
}

#[unsafe(no_mangle)]
extern "C" fn hipKernelNameRef(kernel: Kernel) -> *const c_char {
    lasting(&kernel.name())
}

#[unsafe(no_mangle)]
extern "C" fn hipKernelNameRefByPtr(kernel: Kernel) -> *const c_char {
    hipKernelNameRef(kernel)
}

recorded_entry_points!(
    fn hipModuleLoad(hip: &FakeHip, module: Out<Module>, file: In<c_char>) {
        let is_there = std::path::Path::new(&file.string()?).is_file();
        module.set(|| is_there.then(|| load(hip)).ok_or(HipError::FILE_NOT_FOUND))
    }

    #[also("hipModuleLoadDataEx")]
    fn hipModuleLoadData(hip: &FakeHip, module: Out<Module>, image: In<u8>) {
        image.get().and_then(|_| module.set(|| Ok(load(hip))))
    }

    fn hipModuleUnload(hip: &FakeHip, module: Released<Module>) {
        let is_released = module.0.0 != 0 && hip.ledger().release(module.0.id());
        is_released.then_some(()).ok_or(HipError::INVALID_HANDLE)
    }

    /// A module has a kernel of every name, and one name always has one handle.
    fn hipModuleGetFunction(hip: &FakeHip, kernel: Out<Kernel>, module: Module, name: In<c_char>) {
        let name = name.string()?;
        if module.0 == 0 || !hip.ledger().require_live(module.id()) {
            return Err(HipError::INVALID_HANDLE);
        }
        let handle = lasting(&name).addr() as u64;
        KERNELS.lock().insert(handle, name);
        kernel.set(|| Ok(Kernel(handle)))
    }

    fn hipGetFuncBySymbol(_hip: &FakeHip, function: Out<Kernel>, kernel: Kernel) {
        function.set(|| kernel.check().map(|()| kernel))
    }

    fn hipFuncGetAttributes(hip: &FakeHip, attributes: Out<Attributes>, kernel: Kernel) {
        attributes.set(|| attributes_of(hip, kernel))
    }

    /// The attribute is a `hipFunction_attribute`.
    fn hipFuncGetAttribute(hip: &FakeHip, value: Out<i32>, attribute: u32, kernel: Kernel) {
        let it = attributes_of(hip, kernel)?;
        let values = [
            it.max_threads,
            0,
            0,
            0,
            it.registers,
            it.ptx_version,
            it.binary_version,
            0,
            it.max_dynamic_shared_bytes,
            0,
        ];
        value.set(|| values.get(attribute as usize).copied().ok_or(INVALID))
    }

    /// It takes the most dynamic shared memory, and the percentage that is preferred for it.
    fn hipFuncSetAttribute(hip: &FakeHip, kernel: Kernel, attribute: u32, value: i32) {
        let most = attributes_of(hip, kernel)?.max_dynamic_shared_bytes;
        require(
            (attribute == 8 && (0..=most).contains(&value))
                || (attribute == 9 && (-1..=100).contains(&value)),
        )
    }

    #[also("hipFuncSetSharedMemConfig")]
    fn hipFuncSetCacheConfig(_hip: &FakeHip, kernel: Kernel, preference: u32) {
        kernel.check().and(require(preference <= 3))
    }

    #[also(
        "hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
        "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor",
        "hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags"
    )]
    fn hipOccupancyMaxActiveBlocksPerMultiprocessor(
        hip: &FakeHip,
        blocks: Out<i32>,
        kernel: Kernel,
        threads: i32,
        shared: usize,
    ) {
        blocks.set(|| kernel.check().and(blocks_per_unit(hip, threads, shared)))
    }

    #[also(
        "hipModuleOccupancyMaxPotentialBlockSize",
        "hipModuleOccupancyMaxPotentialBlockSizeWithFlags"
    )]
    fn hipOccupancyMaxPotentialBlockSize(
        hip: &FakeHip,
        blocks: Out<i32>,
        threads: Out<i32>,
        kernel: Kernel,
        shared: usize,
        limit: i32,
    ) {
        let most = attributes_of(hip, kernel)?.max_threads;
        let best = if limit > 0 { limit.min(most) } else { most };
        threads.set(|| Ok(best))?;
        blocks.set(|| {
            Ok(blocks_per_unit(hip, best, shared)? * current(hip, "MultiprocessorCount")? as i32)
        })
    }
);

fn load(hip: &FakeHip) -> Module {
    static NEXT: AtomicU64 = AtomicU64::new(0x4D4F_4400_0000);
    let module = Module(NEXT.fetch_add(16, Relaxed));
    hip.ledger().acquire(module.id());
    module
}

/// Those of a small kernel.
fn attributes_of(hip: &FakeHip, kernel: Kernel) -> Result<Attributes, HipError> {
    kernel.check()?;
    let version = (10 * current(hip, "major")? + current(hip, "minor")?) as i32;
    Ok(Attributes {
        binary_version: version,
        ptx_version: version,
        max_dynamic_shared_bytes: current(hip, "MaxSharedMemoryPerBlock")? as i32,
        max_threads: current(hip, "MaxThreadsPerBlock")? as i32,
        registers: 32,
        ..Attributes::default()
    })
}

fn blocks_per_unit(hip: &FakeHip, threads: i32, shared: usize) -> Result<i32, HipError> {
    require(threads > 0)?;
    let warp = current(hip, "WarpSize")?.max(1) as u64;
    let by_threads = current(hip, "MaxThreadsPerMultiProcessor")? as u64
        / (threads as u64).next_multiple_of(warp);
    let by_memory =
        (current(hip, "MaxSharedMemoryPerMultiprocessor")? as u64).checked_div(shared as u64);
    Ok(by_threads.min(by_memory.unwrap_or(u64::MAX)) as i32)
}
