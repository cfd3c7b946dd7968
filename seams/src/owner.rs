//! Ownership of whatever a seam hands out, so that `?` is the rollback.

use std::mem;

use crate::Status;

/// A seam call that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("could not {action}: {status}")]
pub struct Failed {
    /// What was being done, such as `"free the rings"`.
    pub action: &'static str,
    /// The seam's answer.
    pub status: Status,
}

impl Failed {
    /// For `map_err`: names the action that a status came from.
    pub fn to(action: &'static str) -> impl Fn(Status) -> Self {
        move |status| Self { action, status }
    }
}

type Release = Box<dyn FnOnce() -> Result<(), Failed> + Send + Sync>;

/// Releases one resource, once: by [`Owner::close`], which reports a failure, or
/// else on drop, which logs it.
///
/// ```
/// use ginproof_seams::{Failed, Owner, Status};
///
/// let memory = Owner::new(|| unreachable!("a NIC may still write it"));
/// let registration = Owner::new(|| Err(Status::Remote).map_err(Failed::to("deregister")));
/// let failed = registration.over(memory).close().unwrap_err();
/// assert_eq!(failed.to_string(), "could not deregister: remote error");
/// ```
#[must_use = "the resource is released when its owner is dropped"]
pub struct Owner(Option<Release>);

impl Owner {
    /// Owns whatever `release` releases.
    pub fn new(release: impl FnOnce() -> Result<(), Failed> + Send + Sync + 'static) -> Self {
        Self(Some(Box::new(release)))
    }

    /// Owns both, and releases `beneath` only once `self` is gone. If that fails
    /// `beneath` is leaked: memory must outlast a registration of it.
    pub fn over(self, beneath: Self) -> Self {
        Self::new(move || match self.close() {
            Ok(()) => beneath.close(),
            Err(failed) => {
                beneath.leak();
                Err(failed)
            }
        })
    }

    /// Releases the resource.
    pub fn close(mut self) -> Result<(), Failed> {
        self.release()
    }

    /// Gives up the resource without releasing it or anything beneath it.
    pub fn leak(self) {
        mem::forget(self);
    }

    fn release(&mut self) -> Result<(), Failed> {
        self.0.take().map_or(Ok(()), |release| release())
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if let Err(failed) = self.release() {
            tracing::warn!("{failed}");
        }
    }
}
