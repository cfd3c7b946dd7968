//! Takes the library out of a wheel.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::fd::FromRawFd;

use zip::ZipArchive;

use super::error::LibraryError;

const MAX_BYTES: u64 = 4 << 30;
const BUFFER_BYTES: usize = 1 << 18;

/// Unpacks the library into an anonymous file, which is deleted when it is last closed.
pub(super) fn unpack(wheel: File) -> Result<File, LibraryError> {
    let damaged = |error: &dyn ToString| LibraryError::Damaged(error.to_string());
    let wheel = BufReader::with_capacity(BUFFER_BYTES, wheel);
    let mut archive = ZipArchive::new(wheel).map_err(|error| damaged(&error))?;
    let mut libraries = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(|e| damaged(&e))?;
        if is_library(entry.name()) {
            libraries.push((entry.size(), index));
        }
    }
    // Any others are links to it.
    let (size, index) = libraries
        .into_iter()
        .max()
        .ok_or(LibraryError::NotInWheel)?;
    if size > MAX_BYTES {
        return Err(LibraryError::TooLarge(size));
    }
    let entry = archive.by_index(index).map_err(|error| damaged(&error))?;
    let mut unpacked = BufWriter::with_capacity(BUFFER_BYTES, anonymous_file()?);
    // One byte more, so that the reader reaches the end, where it checks the CRC.
    let copied = io::copy(&mut entry.take(size + 1), &mut unpacked).map_err(|e| damaged(&e))?;
    if copied != size {
        return Err(damaged(&"its library is not as long as its index says"));
    }
    unpacked.flush()?;
    Ok(unpacked.into_parts().0)
}

fn is_library(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.starts_with("libnccl.so") || name.starts_with("librccl.so")
}

fn anonymous_file() -> io::Result<File> {
    // SAFETY: the name ends with a NUL.
    match unsafe { libc::memfd_create(c"libnccl.so".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        fd => Ok(unsafe { File::from_raw_fd(fd) }),
    }
}
