//! Why a library can't be checked.

use std::io;

/// Why a file can't be checked. Each message is printed after the file's name.
#[derive(Debug, thiserror::Error)]
pub enum LibraryError {
    #[error("cannot be read: {0}")]
    Unreadable(#[from] io::Error),
    /// It is something else altogether.
    #[error("is {0}, not a shared library or a wheel")]
    Foreign(&'static str),
    /// Its end is missing.
    #[error("is truncated: it has {has} bytes, and its headers describe {needs}")]
    Truncated {
        /// Its length.
        has: u64,
        /// The least that it would have if it were whole.
        needs: u64,
    },
    /// Its contents don't parse.
    #[error("is damaged or truncated: {0}")]
    Damaged(String),
    /// It is a zip archive with no library in it.
    #[error("holds no libnccl.so or librccl.so")]
    NotInWheel,
    /// It is a wheel whose library is larger than we unpack.
    #[error("holds a library of {0} bytes, and the limit is 4 GiB")]
    TooLarge(u64),
    #[error("is built for {0}; only x86-64 libraries can be checked")]
    Architecture(String),
    /// This machine is not one that it runs on.
    #[error("can be checked only on an x86-64 machine")]
    Machine,
    /// It is some other library.
    #[error("is not NCCL: it does not export ncclGetVersion")]
    NotNccl,
    /// It has lost its local symbols.
    #[error("is stripped, and the proxy is found by its local symbols; use an unstripped build")]
    Stripped,
    /// It is from before GIN, or was built without.
    #[error("has no GIN host proxy: there is no symbol ncclGinProxy or ncclGinProxyCreateContext")]
    NoProxy,
    /// Its proxy is not reached as that of any release we know.
    #[error(
        "has a GIN host proxy that can't be driven, as those of NCCL 2.28.7 to 2.32.7 can: {0}"
    )]
    Unsupported(String),
    /// The dynamic loader refused it, with these words.
    #[error("cannot be loaded: {0}")]
    Load(String),
}
