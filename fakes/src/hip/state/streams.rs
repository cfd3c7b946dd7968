//! The work that is queued on each stream.

use std::collections::{BTreeMap, HashMap};

use ginproof_seams::hip::Stream;

/// A device, and one of its non-blocking streams or else 0: the blocking streams are
/// ordered with the default one, so they all share its queue.
pub(crate) type Queue = (i32, u64);

type Work = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(crate) struct Streams {
    pub live: HashMap<Stream, Queue>,
    /// No list in here is empty. A destroyed stream's stays until its device is waited for.
    pub waiting: BTreeMap<Queue, Vec<Work>>,
    pub capturing: bool,
}

impl Streams {
    pub fn push(&mut self, queue: Queue, work: impl FnOnce() + Send + 'static) {
        self.waiting.entry(queue).or_default().push(Box::new(work));
    }

    /// Does the work of one queue, and says whether there was any.
    pub fn drain(&mut self, queue: Queue) -> bool {
        let work = self.waiting.remove(&queue);
        work.map(|work| work.into_iter().for_each(|work| work()))
            .is_some()
    }

    pub fn drain_device(&mut self, device: i32) {
        let queues = self
            .waiting
            .extract_if((device, 0)..=(device, u64::MAX), |_, _| true);
        queues.flat_map(|(_, work)| work).for_each(|work| work());
    }
}
