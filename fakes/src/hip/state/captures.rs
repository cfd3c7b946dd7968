//! Which streams are capturing, and into which graphs.

use std::collections::BTreeMap;

use ginproof_seams::hip::{CaptureMode, HipError};

use crate::hip::order::Queue;
use crate::hip::{Graph, Node};

pub(crate) struct Capture {
    /// The stream that began it.
    pub origin: Queue,
    pub mode: CaptureMode,
    pub thread: u64,
    /// A forbidden call spoils it, and then it can only be ended.
    pub is_valid: bool,
    /// Each stream that has joined it, with the nodes that its next one will follow.
    pub streams: BTreeMap<Queue, Vec<Node>>,
}

#[derive(Default)]
pub(crate) struct Captures {
    pub active: BTreeMap<Graph, Capture>,
    /// A test has said that the application is capturing.
    pub is_pretended: bool,
}

impl Captures {
    pub fn of(&mut self, queue: Queue) -> Option<(Graph, &mut Capture)> {
        let mut active = self.active.iter_mut();
        let (&graph, capture) = active.find(|(_, it)| it.streams.contains_key(&queue))?;
        Some((graph, capture))
    }

    /// Whether work for `queue` goes into a graph. Fails if it can go nowhere.
    pub fn has(&mut self, queue: Queue) -> Result<bool, HipError> {
        if queue.id == 0 {
            self.forbid(|it| it.holds_up(queue), HipError::CAPTURE_IMPLICIT)?;
        }
        match self.of(queue) {
            Some((_, capture)) if !capture.is_valid => Err(HipError::CAPTURE_INVALIDATED),
            found => Ok(found.is_some()),
        }
    }

    /// Spoils the captures that `forbids` picks, and fails with `error` if there are any.
    pub fn forbid(
        &mut self,
        forbids: impl Fn(&Capture) -> bool,
        error: HipError,
    ) -> Result<(), HipError> {
        let mut result = Ok(());
        for capture in self.active.values_mut().filter(|it| forbids(it)) {
            (capture.is_valid, result) = (false, Err(error));
        }
        result
    }

    /// The host can't wait for a stream that is capturing.
    pub fn forbid_on(&mut self, queue: Queue) -> Result<(), HipError> {
        self.forbid(
            |it| it.streams.contains_key(&queue),
            HipError::CAPTURE_UNSUPPORTED,
        )
    }
}

impl Capture {
    /// Whether `null`, a null stream, would have to wait for captured work.
    pub fn holds_up(&self, null: Queue) -> bool {
        self.streams.keys().any(|&it| null.implicitly_follows(it))
    }
}
