//! Values that a rig carries for its cases, one of each type, such as the subject under test.

use ginproof_fakes::{Fake, Rig};
use parking_lot::Mutex;

struct Slot<T>(Mutex<Option<T>>);

impl<T: Send + 'static> Fake for Slot<T> {
    fn attach(_: &Rig) -> Self {
        Self(Mutex::default())
    }
}

pub(crate) fn set<T: Send + 'static>(rig: &Rig, value: T) {
    *rig.fake::<Slot<T>>().0.lock() = Some(value);
}

pub(crate) fn get<T: Clone + Send + 'static>(rig: &Rig) -> Option<T> {
    rig.fake::<Slot<T>>().0.lock().clone()
}
