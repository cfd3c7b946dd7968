//! The errors that a sweep fails each call of the runtime with.

use ginproof_seams::hip::HipError;

const NO_MEMORY: HipError = HipError::OUT_OF_MEMORY;
const INVALID: HipError = HipError::INVALID_VALUE;
const UNKNOWN: HipError = HipError::UNKNOWN;
const OF_A_WAIT: &[HipError] = &[HipError::ILLEGAL_ADDRESS, UNKNOWN];

/// By a part of the function's name, in small letters and without `hip`. `^` is its start, and the
/// first row that matches counts.
///
/// These are errors that AMD's source gives for valid arguments. One that answers a question, such
/// as "no such pointer", would be a lie, and a program that believes it has no bug.
const TABLE: &[(&[&str], &[HipError])] = &[
    (&["^init", "devicecount"], &[HipError::NO_DEVICE, UNKNOWN]),
    (&["^setdevice$"], &[HipError::INVALID_DEVICE, UNKNOWN]),
    // A kernel's fault shows in the next wait.
    (&["synchronize", "query"], OF_A_WAIT),
    (
        &["^ipcopen"],
        &[NO_MEMORY, HipError::INVALID_DEVICE_POINTER, UNKNOWN],
    ),
    (
        &["^ipcget", "export", "import", "setaccess", "^hostregister"],
        &[INVALID, UNKNOWN],
    ),
    (
        &["^memcpy", "^memset", "^drvmemcpy"],
        &[NO_MEMORY, INVALID, UNKNOWN],
    ),
    (&["launch"], &[NO_MEMORY, HipError::LAUNCH_FAILURE, UNKNOWN]),
    (&["allocation"], &[UNKNOWN]),
    (
        &[
            "alloc",
            "create",
            "reserve",
            "instantiate",
            "^moduleload",
            "waitevent",
        ],
        &[NO_MEMORY, UNKNOWN],
    ),
];

/// The errors that the call `name` can give, the likeliest first. The name is a function of HIP's,
/// or a method of the seam as the journal has it. Any other call has none.
///
/// ```
/// use ginproof_fakes::hip::errors_of;
/// use ginproof_seams::hip::HipError;
///
/// assert_eq!(errors_of("hipHostMalloc"), [HipError::OUT_OF_MEMORY, HipError::UNKNOWN]);
/// assert_eq!(errors_of("hip.host_malloc"), errors_of("hipHostMalloc"));
/// assert_eq!(errors_of("rma.put"), []);
/// ```
pub fn errors_of(name: &str) -> &'static [HipError] {
    let Some(name) = name.strip_prefix("hip") else {
        return &[];
    };
    let name = format!("^{}$", name.replace(['.', '_'], "").to_ascii_lowercase());
    let mut rows = TABLE.iter();
    let row = rows.find(|(parts, _)| parts.iter().any(|part| name.contains(part)));
    row.map_or(&[UNKNOWN], |(_, errors)| errors)
}

pub(super) fn is_a_wait(name: &str) -> bool {
    errors_of(name) == OF_A_WAIT
}
