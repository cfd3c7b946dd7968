//! Ownership of whatever a seam hands out, so that `?` is the rollback.

use std::fmt::Display;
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

type Release<T, E> = Box<dyn FnOnce(T) -> Result<(), E> + Send + Sync>;

/// Releases one resource, once: by [`Owner::close`], which reports a failure, or
/// else on drop, which logs it. `T` is the resource's handle, if the owner holds it.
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
pub struct Owner<T: Copy = (), E: Display = Failed> {
    resource: T,
    release: Option<Release<T, E>>,
}

impl Owner {
    /// Owns whatever `release` releases.
    pub fn new(release: impl FnOnce() -> Result<(), Failed> + Send + Sync + 'static) -> Self {
        Self::of((), |()| release())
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

    /// Gives up the resource without releasing it or anything beneath it.
    pub fn leak(self) {
        mem::forget(self);
    }
}

impl<T: Copy, E: Display> Owner<T, E> {
    /// Owns `resource`, which `release` releases.
    pub fn of(
        resource: T,
        release: impl FnOnce(T) -> Result<(), E> + Send + Sync + 'static,
    ) -> Self {
        let release: Option<Release<T, E>> = Some(Box::new(release));
        Self { resource, release }
    }

    /// Holds a resource that somebody else releases.
    pub fn borrowed(resource: T) -> Self {
        let release = None;
        Self { resource, release }
    }

    /// The resource.
    pub fn get(&self) -> T {
        self.resource
    }

    /// Passes the duty of releasing the resource to the caller. Unlike [`Owner::leak`], this
    /// drops whatever the release function has captured.
    pub fn into_inner(mut self) -> T {
        self.release = None;
        self.resource
    }

    /// Releases the resource.
    pub fn close(mut self) -> Result<(), E> {
        self.release()
    }

    fn release(&mut self) -> Result<(), E> {
        let release = self.release.take();
        release.map_or(Ok(()), |release| release(self.resource))
    }
}

impl<T: Copy, E: Display> Drop for Owner<T, E> {
    fn drop(&mut self) {
        if let Err(failed) = self.release() {
            tracing::warn!("{failed}");
        }
    }
}
