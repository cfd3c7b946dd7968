//! HIP's C interface, with the layouts and numbers of HIP 6 and later.

mod arguments;
mod arrays;
pub mod attributes;
mod blocks;
mod capture;
mod contexts;
mod copies;
mod device_setup;
mod devices;
mod errors;
mod extras;
mod graphs;
mod ipc;
mod kernels;
mod launches;
mod lookup;
pub mod macros;
mod managed;
mod pitched;
mod pointers;
mod pools;
mod rocr;
mod signalling;
mod stand_ins;
mod streams;
mod symbols;
mod unfaked;
mod vmm;

pub use extras::Extras;
pub use symbols::adopt_managed;

/// A function's name, and its address. The type says nothing of its parameters.
pub type Entry = (&'static str, unsafe extern "C" fn());

const NAMES: &[&[Entry]] = &[
    arrays::NAMES,
    blocks::NAMES,
    capture::NAMES,
    contexts::NAMES,
    copies::NAMES,
    copies::of_the_seam::NAMES,
    device_setup::NAMES,
    device_setup::reset::NAMES,
    devices::NAMES,
    errors::NAMES,
    graphs::NAMES,
    ipc::NAMES,
    kernels::NAMES,
    launches::NAMES,
    lookup::NAMES,
    managed::NAMES,
    pitched::NAMES,
    pointers::NAMES,
    pointers::one::NAMES,
    pools::NAMES,
    pools::of_the_seam::NAMES,
    signalling::NAMES,
    streams::NAMES,
    streams::of_the_seam::NAMES,
    symbols::NAMES,
    unfaked::NAMES,
    unfaked::with_records::NAMES,
    vmm::NAMES,
];

/// The entry point of that name, if it can be hooked.
pub fn find(name: &str) -> Option<&'static str> {
    entries().map(|it| it.0).find(|&known| known == name)
}

/// Every entry point that can be hooked.
pub fn entries() -> impl Iterator<Item = &'static Entry> {
    NAMES.iter().copied().flatten()
}
