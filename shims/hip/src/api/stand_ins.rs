//! Host code that a test gives in place of a kernel. `ginproof/hip.h` documents the functions.

use std::ffi::{c_char, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ginproof_fakes::hip::Callback;
use ginproof_fakes::{Finding, FindingKind};
use ginproof_seams::hip::HipError;
use parking_lot::{Mutex, RwLock};

use super::arguments::{INVALID, In, require};
use super::kernels::Kernel;
use super::launches::{Pointers, Shape};
use super::signalling::UserData;
use crate::session::Session;

/// `HIP_LAUNCH_PARAM_BUFFER_POINTER`.
const BUFFER: usize = 1;

/// A `ginproof_parameter`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Parameter {
    size: usize,
    alignment: usize,
}

/// A piece of an argument's copy, aligned for any type.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Aligned([u8; 64]);

type Run = unsafe extern "C" fn(*mut c_void, &Shape, *const *mut c_void);

struct StandIn {
    kernel: Kernel,
    parameters: Vec<Parameter>,
    /// `None` once it is removed, though a graph may still name it.
    code: RwLock<Option<(Run, UserData)>>,
    launches: AtomicUsize,
    written_at: String,
}

/// Oldest first.
static STAND_INS: Mutex<Vec<Arc<StandIn>>> = Mutex::new(Vec::new());

#[unsafe(no_mangle)]
extern "C" fn ginproof_stand_in_add(
    kernel: Kernel,
    count: usize,
    parameters: In<Parameter>,
    run: Option<Run>,
    context: UserData,
    at: In<c_char>,
) -> *const StandIn {
    let (Ok(parameters), Some(run)) = (parameters.all(count), run) else {
        Session::current().report(Finding::misuse(
            "a stand-in needs its parameters and its function",
        ));
        return std::ptr::null();
    };
    let stand_in = Arc::new(StandIn {
        kernel,
        parameters,
        code: RwLock::new(Some((run, context))),
        launches: AtomicUsize::new(0),
        written_at: at
            .string()
            .unwrap_or_else(|_| "an unknown place".to_owned()),
    });
    STAND_INS.lock().push(Arc::clone(&stand_in));
    Arc::as_ptr(&stand_in)
}

#[unsafe(no_mangle)]
extern "C" fn ginproof_stand_in_remove(stand_in: *const StandIn) {
    let removed = STAND_INS
        .lock()
        .extract_if(.., |it| Arc::as_ptr(it) == stand_in)
        .next();
    let (Some(removed), session) = (removed, Session::current()) else {
        return;
    };
    session.hip.catch_up();
    *removed.code.write() = None;
    if removed.launches.load(Relaxed) == 0 {
        let detail = format!(
            "has a stand-in at {}, and was never launched",
            removed.written_at
        );
        session.report(Finding::new(FindingKind::IdleHook, removed.kernel.name()).detail(detail));
    }
}

#[unsafe(no_mangle)]
extern "C" fn ginproof_empty_launches() -> usize {
    Session::current().hip.empty_launches()
}

/// The newest stand-in for `kernel`, with a copy of the arguments as they are now.
pub fn bind(
    kernel: Kernel,
    shape: Shape,
    arguments: Pointers,
    extra: Pointers,
) -> Result<Option<Callback>, HipError> {
    let Some(stand_in) = STAND_INS
        .lock()
        .iter()
        .rfind(|it| it.kernel == kernel)
        .cloned()
    else {
        return Ok(None);
    };
    let (mut copies, mut packed_end) = (Vec::new(), 0_usize);
    for (index, &Parameter { size, alignment }) in stand_in.parameters.iter().enumerate() {
        let source = if extra.address() == 0 {
            arguments.at(index).get()?
        } else {
            require(extra.get()?.address() == BUFFER)?;
            let offset = packed_end
                .checked_next_multiple_of(alignment)
                .ok_or(INVALID)?;
            packed_end = offset + size;
            extra.at(1).get()?.at(offset)
        };
        let bytes = source.all(size)?;
        let piece = |bytes: &[u8]| {
            Aligned(std::array::from_fn(|at| {
                bytes.get(at).copied().unwrap_or(0)
            }))
        };
        copies.push(Vec::from_iter(
            bytes.chunks(size_of::<Aligned>()).map(piece),
        ));
    }
    stand_in.launches.fetch_add(1, Relaxed);
    let session = Arc::downgrade(&Session::current());
    Ok(Some(Arc::new(move || {
        // Each run gets its own, since a kernel may change its parameters.
        let mut copies = copies.clone();
        let pointers = Vec::from_iter(copies.iter_mut().map(|it| it.as_mut_ptr().cast()));
        match (*stand_in.code.read(), session.upgrade()) {
            // SAFETY: the test asked for this call, and the lock keeps it from removing the code.
            (Some((run, context)), _) => unsafe {
                run(context.pointer(), &shape, pointers.as_ptr())
            },
            (None, session) => {
                let complaint = format!(
                    "a graph ran the stand-in at {} after its removal",
                    stand_in.written_at
                );
                session.inspect(|it| it.report(Finding::misuse(complaint)));
            }
        }
    })))
}
