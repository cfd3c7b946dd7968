//! Messages between a parent and its child: one line of JSON each.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::pipe::wait_readable;

/// The longest message. Foreign code shares the sender's process, and may write anything.
const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// How long a reader may take no bytes, as when it is stopped, before a message is cut short.
const SEND_LIMIT: Duration = Duration::from_secs(60);

/// One end of the connection between a parent and its child.
pub struct Port {
    socket: UnixStream,
    unread: Vec<u8>,
    /// How many of those bytes are known to hold no newline.
    scanned: usize,
    closed: bool,
}

impl Port {
    /// A port on a connected stream socket of any family.
    pub fn over(socket: impl Into<OwnedFd>) -> Self {
        let socket = UnixStream::from(socket.into());
        // It fails only for what is no socket, and then so does every send.
        let _ = socket.set_write_timeout(Some(SEND_LIMIT));
        Self {
            socket,
            unread: Vec::new(),
            scanned: 0,
            closed: false,
        }
    }

    /// Sends a message, unless the other end has gone.
    ///
    /// # Panics
    ///
    /// If `message` has no JSON form.
    pub fn send(&mut self, message: &impl Serialize) {
        let mut line = serde_json::to_vec(message).expect("a message has a JSON form");
        line.push(b'\n');
        // Whoever waits for the answer learns why there is none.
        let _ = self.socket.write_all(&line);
    }

    /// Waits for the next message. `None` if the other end has gone, or sent something else.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        loop {
            match self.poll(Duration::MAX).ok()? {
                None if !self.closed => {}
                message => return message,
            }
        }
    }

    /// Reads at most once, and waits at most `time` for that.
    pub(crate) fn poll<T: DeserializeOwned>(
        &mut self,
        time: Duration,
    ) -> Result<Option<T>, String> {
        if self.line_end().is_none() {
            self.read(time);
        }
        match self.line_end() {
            Some(end) => {
                let message = serde_json::from_slice(&self.unread[..end]);
                self.unread.drain(..=end);
                self.scanned = 0;
                message.map(Some).map_err(|error| error.to_string())
            }
            None if self.unread.len() > MAX_MESSAGE_BYTES => {
                Err(format!("it is past {} MiB", MAX_MESSAGE_BYTES >> 20))
            }
            None => Ok(None),
        }
    }

    /// As [`Port::poll`], but it is an error if the other end has gone.
    pub(crate) fn poll_open<T: DeserializeOwned>(
        &mut self,
        time: Duration,
    ) -> Result<Option<T>, String> {
        match self.poll(time)? {
            None if self.closed => Err("the connection has closed".to_owned()),
            message => Ok(message),
        }
    }

    /// Whether there are bytes to read now.
    pub(super) fn has_more(&self) -> bool {
        !self.closed && wait_readable([self.as_fd()], Duration::ZERO)
    }

    /// Forgets what was sent, and takes no more.
    pub(crate) fn close(&mut self) {
        // It fails only if the other end has gone already.
        let _ = self.socket.shutdown(Shutdown::Both);
        (self.unread, self.scanned, self.closed) = (Vec::new(), 0, true);
    }

    fn line_end(&mut self) -> Option<usize> {
        let mut rest = self.unread[self.scanned..].iter();
        let found = rest.position(|&byte| byte == b'\n');
        self.scanned = found.map_or(self.unread.len(), |at| self.scanned + at);
        found.map(|_| self.scanned)
    }

    fn read(&mut self, time: Duration) {
        if self.closed {
            // A process closes its files a moment before it can be reaped.
            return std::thread::sleep(time.min(Duration::from_micros(200)));
        }
        if wait_readable([self.as_fd()], time) {
            let mut buffer = [0; 1 << 16];
            match self.socket.read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => self.closed = true,
                Ok(count) => self.unread.extend_from_slice(&buffer[..count]),
            }
        }
    }
}

impl AsFd for Port {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
