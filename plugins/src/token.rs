//! The random numbers that make a listener's address hard to guess.

use std::io;

use rustix::io::Errno;
use rustix::rand::{GetRandomFlags, getrandom};

/// From the kernel, since ranks that are forks of one process share any seed.
pub fn random() -> io::Result<u128> {
    Ok(filled_by(|bytes| {
        getrandom(bytes, GetRandomFlags::empty())
    })?)
}

/// A token of the bytes that `fill` writes. The kernel never cuts so short a read short.
fn filled_by(fill: impl FnOnce(&mut [u8]) -> Result<usize, Errno>) -> Result<u128, Errno> {
    let mut bytes = [0; 16];
    fill(&mut bytes)?;
    Ok(u128::from_le_bytes(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_no_token_without_random_bytes() {
        assert_eq!(filled_by(|_| Err(Errno::NOSYS)), Err(Errno::NOSYS));
    }
}
