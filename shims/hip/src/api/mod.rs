//! HIP's C interface, with the layouts and numbers of HIP 6 and later.

mod arguments;
mod blocks;
mod devices;
mod errors;
mod macros;
mod rocr;
mod streams;
mod unfaked;
mod vmm;

const FAKED: [&[&str]; 5] = [
    blocks::NAMES,
    devices::NAMES,
    errors::NAMES,
    streams::NAMES,
    vmm::NAMES,
];

/// Whether the entry point `name` does more than say that it is not faked.
pub fn is_faked(name: &str) -> bool {
    FAKED.iter().any(|names| names.contains(&name))
}

/// The entry point of that name, if it can be hooked.
pub fn find(name: &str) -> Option<&'static str> {
    let mut all = FAKED.into_iter().flatten().chain(unfaked::NAMES);
    all.find(|&&known| known == name).copied()
}
