//! Runs the GIN host proxy of a released NCCL or RCCL library on a rig's fakes, with no GPU.
//!
//! [`Image`] reads a library, or the wheel that holds it, and runs none of it. [`Library`]
//! loads it, and points its calls to CUDA or HIP, the heap, its parameters and its log at
//! whichever rig is attached. Only this process's copy is changed, never the file.
//! [`Unpatched`] loads it as it is, for a machine with a GPU.
//!
//! ```no_run
//! use ginproof_fakes::Rig;
//! use ginproof_seams::gin::Gin;
//! use ginproof_shims::library::{Image, Library};
//!
//! let image = Image::open("libnccl.so.2")?;
//! // SAFETY: we trust this library.
//! let library = unsafe { Library::load(&image) }?;
//! let rig = Rig::new();
//! let listener = library.gin(&rig).listen(0)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bridge;
mod cuda;
mod elf;
mod error;
mod heap;
mod image;
mod loaded;
mod older;
mod patch;
mod rocm;
mod unpatched;
mod wheel;

pub use bridge::Attachment;
pub use error::LibraryError;
pub use image::{Image, Interface};
pub use loaded::Library;
pub use unpatched::Unpatched;
