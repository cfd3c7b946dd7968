//! Shorthands for the cases about the order of work: gates, events and graphs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use ginproof_fakes::hip::{Event, Graph, GraphExec};
use ginproof_seams::HostPtr;
use ginproof_seams::hip::{AnyPtr, CaptureMode, CopyKind, Stream};
use parking_lot::Mutex;

use super::{GpuRuntime, Guard};

/// Only a case that fails waits this long: it has waited for work that is behind its own gate.
const PATIENCE: Duration = Duration::from_secs(30);

/// A host function that holds up its stream until this is dropped.
#[must_use]
pub struct Gate {
    _key: Sender<()>,
    gave_up: Arc<AtomicBool>,
}

impl Drop for Gate {
    fn drop(&mut self) {
        assert!(
            !self.gave_up.load(SeqCst) || std::thread::panicking(),
            "a call waited for a stream that it should not wait for"
        );
    }
}

impl GpuRuntime<'_> {
    /// Holds up the later work of `stream`.
    pub fn gate(&self, stream: Stream) -> Gate {
        let (key, lock) = mpsc::channel();
        let (lock, gave_up) = (Mutex::new(lock), Arc::<AtomicBool>::default());
        let flag = Arc::clone(&gave_up);
        let wait = move || {
            let woken = lock.lock().recv_timeout(PATIENCE);
            flag.store(woken == Err(RecvTimeoutError::Timeout), SeqCst);
        };
        self.extras().launch_host(stream, Arc::new(wait)).unwrap();
        Gate { _key: key, gave_up }
    }

    /// An event.
    pub fn event(&self, flags: u32) -> Guard<'_, Event> {
        let event = self.extras().event_create(flags).unwrap();
        self.hold(event, |_, event| self.extras().event_destroy(event))
    }

    /// Makes `second` wait for the work that `first` has been given.
    pub fn order(&self, first: Stream, second: Stream, event: Event) {
        self.extras().event_record(event, first).unwrap();
        self.extras().stream_wait(second, event).unwrap();
    }

    /// The graph of what `work` gives to `stream`.
    pub fn capture(&self, stream: Stream, work: impl FnOnce()) -> Guard<'_, Graph> {
        let calls = self.extras();
        calls.capture_begin(stream, CaptureMode::Global).unwrap();
        work();
        let graph = calls.capture_end(stream).unwrap();
        self.hold(graph, |_, graph| calls.graph_destroy(graph))
    }

    /// A graph that is ready to launch.
    pub fn executable(&self, graph: Graph) -> Guard<'_, GraphExec> {
        let executable = self.extras().graph_instantiate(graph).unwrap();
        self.hold(executable, |_, it| self.extras().executable_destroy(it))
    }

    /// `hipMemcpyAsync` of 4 bytes, between blocks of the runtime's.
    pub fn copy<T, F>(&self, to: &Guard<T>, from: &Guard<F>, on: Stream)
    where
        T: Copy + Into<AnyPtr>,
        F: Copy + Into<AnyPtr>,
    {
        let (to, from) = ((**to).into(), (**from).into());
        // SAFETY: no case keeps a reference into memory that the runtime knows.
        unsafe { self.memcpy_async(to, from, 4, CopyKind::Default, on) }.unwrap();
    }
}

impl Guard<'_, HostPtr> {
    /// The first byte, as the CPU sees it now.
    pub fn first(&self) -> u8 {
        // SAFETY: the block lives as long as its guard, and has at least one byte.
        unsafe { self.0.read_volatile() }
    }

    /// Stores the first byte with the CPU.
    pub fn set_first(&self, value: u8) {
        // SAFETY: as above.
        unsafe { self.0.write_volatile(value) }
    }
}
