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
mod macros;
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

const NAMES: &[&[&str]] = &[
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
    let mut all = NAMES.iter().copied().flatten();
    all.find(|&&known| known == name).copied()
}
