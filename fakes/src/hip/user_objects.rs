//! User objects: a count of references, and a destructor that runs when the last one goes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use ginproof_seams::hip::HipError;

use super::FakeHip;
use super::commands::Callback;
use super::graphs::Graph;
use super::names::USER_OBJECT;
use super::support::{new_handle, require};

/// A `hipUserObject_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct UserObject(pub u64);

pub(super) struct Destructor {
    run: Callback,
    /// Once the rig has gone, so may the code and the data of a leaked object.
    has_finished: Arc<AtomicBool>,
}

impl Drop for Destructor {
    fn drop(&mut self) {
        if !self.has_finished.load(Relaxed) {
            (self.run)();
        }
    }
}

/// Some references to an object. Drop them only with no lock held.
#[derive(Clone)]
pub(super) struct Owned {
    object: UserObject,
    count: u32,
    _destructor: Arc<Destructor>,
}

/// An object, and the references that the program itself holds.
pub(super) struct Counted {
    destructor: Weak<Destructor>,
    held: Vec<Owned>,
}

/// Takes `count` references to `object` out of `owned`, and returns the entries that ran out.
fn take(owned: &mut Vec<Owned>, object: UserObject, mut count: u32) -> Option<Vec<Owned>> {
    let own = owned.iter().filter(|it| it.object == object);
    (own.map(|it| u64::from(it.count)).sum::<u64>() >= count.into()).then_some(())?;
    for entry in owned.iter_mut().filter(|it| it.object == object) {
        let taken = count.min(entry.count);
        (entry.count, count) = (entry.count - taken, count - taken);
    }
    Some(owned.extract_if(.., |it| it.count == 0).collect())
}

impl FakeHip {
    /// `hipUserObjectCreate`.
    pub fn create_user_object(
        &self,
        destructor: Callback,
        count: u32,
    ) -> Result<UserObject, HipError> {
        require_count(count)?;
        let destructor = Arc::new(Destructor {
            run: destructor,
            has_finished: Arc::clone(&self.has_finished),
        });
        let object = UserObject(new_handle());
        let counted = Counted {
            destructor: Arc::downgrade(&destructor),
            held: Vec::new(),
        };
        self.state.lock().user_objects.insert(object, counted);
        self.retain_user_object(object, count, None)
            .map(|()| object)
    }

    /// Gives `count` new references to `graph`, or else to the program.
    pub fn retain_user_object(
        &self,
        object: UserObject,
        count: u32,
        graph: Option<Graph>,
    ) -> Result<(), HipError> {
        require_count(count)?;
        let state = &mut *self.state.lock();
        let counted = state.user_objects.get(&object);
        let Some(destructor) = counted.and_then(|it| it.destructor.upgrade()) else {
            require(object.0 != 0)?;
            self.ledger().require_live(USER_OBJECT.id(object.0));
            return Err(HipError::INVALID_VALUE);
        };
        let owned = Owned {
            object,
            count,
            _destructor: destructor,
        };
        match (graph, state.user_objects.get_mut(&object)) {
            (Some(graph), _) => self.graph(state, graph)?.objects.push(owned),
            (None, counted) => {
                if !self.ledger().is_live(USER_OBJECT.id(object.0)) {
                    self.ledger().acquire(USER_OBJECT.id(object.0));
                }
                let counted = counted.ok_or(HipError::INVALID_VALUE)?;
                counted.held.push(owned);
            }
        }
        Ok(())
    }

    /// Drops `count` references of `graph`, or else of the program.
    pub fn release_user_object(
        &self,
        object: UserObject,
        count: u32,
        graph: Option<Graph>,
    ) -> Result<(), HipError> {
        require_count(count).and(require(object.0 != 0))?;
        let gone = {
            let state = &mut *self.state.lock();
            match (graph, state.user_objects.get_mut(&object)) {
                (Some(graph), _) => take(&mut self.graph(state, graph)?.objects, object, count),
                (None, counted) => counted.and_then(|Counted { held, .. }| {
                    let gone = take(held, object, count)?;
                    if held.is_empty() {
                        self.ledger().release(USER_OBJECT.id(object.0));
                    }
                    Some(gone)
                }),
            }
        };
        gone.map(drop).ok_or_else(|| {
            let name = self.ledger().name(USER_OBJECT.id(object.0));
            self.misuse(format!(
                "more references to {name} were released than were held"
            ))
        })
    }
}

fn require_count(count: u32) -> Result<(), HipError> {
    require((1..=i32::MAX as u32).contains(&count))
}
