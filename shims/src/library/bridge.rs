//! The rig that a loaded library is attached to, and its parameters and log.

use std::collections::{HashMap, HashSet};
use std::ffi::{CStr, CString, c_char, c_int, c_ulong, c_void};
use std::ptr;
use std::sync::Arc;

use ginproof_fakes::heap::FakeHeap;
use ginproof_fakes::hip::FakeHip;
use ginproof_fakes::params::FakeParams;
use ginproof_fakes::{Finding, FindingKind, Rig, World};
use ginproof_hip::linked;
use ginproof_seams::abi::log::{Levels, host_logger};
use ginproof_seams::hip::{HipError, Vendor};
use ginproof_seams::params::Params;
use parking_lot::{Mutex, RwLock};

/// CUDA 13.0.
pub(super) const CUDA_VERSION: u32 = 13_000;

/// The parameters that NCCL's full initialisation would have worked out from the driver.
const DETECTED: [(&str, &str); 2] = [("NCCL_CUMEM_ENABLE", "1"), ("NCCL_CUMEM_HOST_ENABLE", "0")];

static ATTACHED: RwLock<Option<Arc<Bridge>>> = RwLock::new(None);

/// The fakes that the library's calls go to.
pub(super) struct Bridge {
    pub world: World,
    pub hip: Arc<FakeHip>,
    pub heap: Arc<FakeHeap>,
    /// Each block that came from `heap`, freed or not, with its size.
    pub blocks: Mutex<HashMap<u64, usize>>,
    params: Arc<FakeParams>,
    levels: Levels,
    /// The library keeps pointers into these.
    texts: Mutex<HashSet<CString>>,
}

/// Keeps a rig attached to a [`Library`](super::Library).
#[must_use = "the rig is detached when this is dropped"]
pub struct Attachment {
    bridge: Arc<Bridge>,
    _hip: Option<linked::Attached>,
}

impl Attachment {
    /// Attaches `rig`, whose runtime becomes CUDA unless the library calls HIP.
    ///
    /// # Panics
    ///
    /// If a rig is attached already.
    pub(super) fn of(rig: &Rig, is_hip: bool) -> Self {
        if !is_hip {
            rig.hip().configure(|runtime| {
                (runtime.vendor, runtime.version) = (Vendor::Cuda, CUDA_VERSION);
            });
        }
        let bridge = Arc::new(Bridge {
            world: rig.world().clone(),
            hip: rig.hip(),
            heap: rig.fake(),
            blocks: Mutex::default(),
            params: rig.fake(),
            levels: levels(is_hip),
            texts: Mutex::default(),
        });
        let mut attached = ATTACHED.write();
        assert!(attached.is_none(), "a library has one user at a time");
        Self {
            bridge: Arc::clone(attached.insert(bridge)),
            _hip: is_hip.then(|| linked::attach(rig)),
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        ATTACHED
            .write()
            .take_if(|bridge| Arc::ptr_eq(bridge, &self.bridge));
    }
}

pub(super) fn attached() -> Option<Arc<Bridge>> {
    ATTACHED.read().clone()
}

impl Bridge {
    /// Reports that no fake stands for `what`, and returns the error for the library.
    pub fn unfaked(&self, what: &str) -> HipError {
        let finding = Finding::new(FindingKind::NotFaked, what);
        let detail = "is not faked (the call failed, and reached no driver)";
        self.world.ledger().report(finding.detail(detail));
        HipError::NOT_SUPPORTED
    }

    /// `text` as a C string that lasts as long as the attachment.
    pub fn c_string(&self, text: &str) -> *const c_char {
        let text = CString::new(text).unwrap_or_default();
        let mut texts = self.texts.lock();
        if !texts.contains(&text) {
            texts.insert(text.clone());
        }
        texts.get(&text).map_or(ptr::null(), |kept| kept.as_ptr())
    }
}

fn levels(is_hip: bool) -> Levels {
    if is_hip { Levels::Rccl } else { Levels::Nccl }
}

/// Our replacement for one of NCCL's own functions, or for one that would load a driver.
pub(super) fn replacement(name: &str, is_hip: bool) -> Option<usize> {
    let function = match name {
        // It would read configuration files, and load a plugin.
        "_Z11ncclInitEnvv" | "_Z7initEnvv" | "ncclParamIsCacheDisabled" => zero as *const (),
        "_Z19ncclEnvPluginGetEnvPKc" | "getenv" => parameter as _,
        "_Z12ncclDebugLog17ncclDebugLogLevelmPKciS1_z" => host_logger(levels(is_hip)) as _,
        "_ZL13ncclDebugLogV17ncclDebugLogLevelmPKcS1_iS1_P13__va_list_tag" => log as _,
        "dlopen" => open_library as _,
        "dlmopen" => open_library_in as _,
        _ => return None,
    };
    Some(function.expose_provenance())
}

pub(super) extern "C" fn unfaked(name: &String) -> u32 {
    attached()
        .map_or(HipError::NOT_SUPPORTED, |bridge| bridge.unfaked(name))
        .0
}

pub(super) extern "C" fn zero() -> u32 {
    0
}

/// # Safety
///
/// `text` must be null or end with a NUL.
unsafe fn read_string(text: *const c_char) -> String {
    // SAFETY: this function's contract.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    text.unwrap_or_default().to_string_lossy().into_owned()
}

unsafe extern "C" fn open_library(file: *const c_char) -> *mut c_void {
    // SAFETY: `dlopen` takes a C string or null.
    unfaked(&format!("dlopen({})", unsafe { read_string(file) }));
    ptr::null_mut()
}

unsafe extern "C" fn open_library_in(_namespace: isize, file: *const c_char) -> *mut c_void {
    // SAFETY: the same contract.
    unsafe { open_library(file) }
}

unsafe extern "C" fn parameter(name: *const c_char) -> *const c_char {
    // SAFETY: NCCL passes a C string.
    let name = unsafe { read_string(name) };
    let detected = DETECTED.iter().find(|(known, _)| *known == name);
    let answer = |bridge: Arc<Bridge>| {
        let set = bridge.params.get(&name);
        Some(bridge.c_string(set.as_deref().or(detected.map(|(_, value)| *value))?))
    };
    attached().and_then(answer).unwrap_or(ptr::null())
}

unsafe extern "C" {
    /// On x86-64 a `va_list` is passed as a pointer.
    fn vsnprintf(to: *mut c_char, size: usize, format: *const c_char, values: *mut c_void)
    -> c_int;
}

unsafe extern "C" fn log(
    level: c_int,
    _subsystems: c_ulong,
    _file: *const c_char,
    _function: *const c_char,
    _line: c_int,
    format: *const c_char,
    values: *mut c_void,
) {
    let mut text = [0; 1024];
    // SAFETY: the values are those of the format, and the text ends with a NUL.
    let text = unsafe {
        vsnprintf(text.as_mut_ptr(), text.len(), format, values);
        read_string(text.as_ptr())
    };
    match attached().map(|bridge| bridge.levels.level(level)) {
        Some(tracing::Level::WARN) => tracing::warn!(target: "library", "{text}"),
        _ => tracing::info!(target: "library", "{text}"),
    }
}
