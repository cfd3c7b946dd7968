//! Waiting for input, and collecting a program's output.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

/// Waits for at most `time` until one of `files` can be read, and says whether one can. A signal
/// may end the wait early.
pub fn wait_readable<'a>(files: impl IntoIterator<Item = BorrowedFd<'a>>, time: Duration) -> bool {
    let watch = |file| PollFd::from_borrowed_fd(file, PollFlags::IN);
    let mut watched: Vec<_> = files.into_iter().map(watch).collect();
    poll(&mut watched, time.try_into().ok().as_ref()).is_ok_and(|ready| ready > 0)
}

/// Our end of a pipe, with at least the last `keep` bytes that came through it.
pub struct OutputTail {
    /// `None` once every writer has closed it.
    pipe: Option<File>,
    bytes: Vec<u8>,
    keep: usize,
}

impl OutputTail {
    pub fn new(pipe: impl Into<OwnedFd>, keep: usize) -> io::Result<Self> {
        let (pipe, bytes) = (File::from(pipe.into()), Vec::new());
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let pipe = Some(pipe);
        Ok(Self { pipe, bytes, keep })
    }

    pub fn pipe(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(File::as_fd)
    }

    /// Reads once without waiting, and says whether any bytes came.
    pub fn read(&mut self) -> io::Result<bool> {
        let mut buffer = [0; 16384];
        let count = match self.pipe.as_mut().map_or(Ok(0), |it| it.read(&mut buffer)) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            count => count?,
        };
        self.pipe.take_if(|_| count == 0);
        self.bytes.extend_from_slice(&buffer[..count]);
        if self.bytes.len() / 2 > self.keep {
            self.bytes.drain(..self.bytes.len() - self.keep);
        }
        Ok(count > 0)
    }

    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }
}
