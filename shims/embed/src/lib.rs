//! Puts a dependency's shared library inside a program.
//!
//! `cargo install` installs only programs, and stable Cargo tells no build script where a
//! dependency's `cdylib` is. It does tell the compiler where the `rlib` is, and the two
//! are written side by side.
//!
//! This is for the `ginproof` program, and is no part of the API.

use std::path::{Path, PathBuf};

use proc_macro::TokenStream;

/// The bytes of the `cdylib` of the crate named, which must be an `rlib` too.
///
/// They are empty under `cargo check`, which builds no library.
#[proc_macro]
pub fn include_cdylib(name: TokenStream) -> TokenStream {
    let arguments = std::env::args_os().filter_map(|argument| argument.into_string().ok());
    let code = match beside_rlib(&name.to_string(), arguments) {
        Some(library) => format!("::core::include_bytes!({library:?})"),
        None => "&[]".to_owned(),
    };
    code.parse().expect("the code is well formed")
}

/// Reads `--extern NAME=PATH` among the compiler's arguments.
fn beside_rlib(name: &str, mut arguments: impl Iterator<Item = String>) -> Option<PathBuf> {
    let rlib = arguments.find_map(|argument| {
        let path = argument.strip_prefix(name)?.strip_prefix('=')?;
        path.ends_with(".rlib").then(|| path.to_owned())
    })?;
    std::path::absolute(Path::new(&rlib).with_extension("so")).ok()
}

#[cfg(test)]
mod tests {
    fn found(arguments: &str) -> Option<String> {
        let path = super::beside_rlib("hip", arguments.split(' ').map(String::from));
        path.map(|path| path.display().to_string())
    }

    #[test]
    fn the_library_lies_beside_the_rlib_of_that_crate() {
        let arguments = "--extern hippo=/d/libhippo.rlib --extern hip=/d/libhip-1f.rlib";
        assert_eq!(found(arguments).unwrap(), "/d/libhip-1f.so");
    }

    #[test]
    fn a_check_has_no_library() {
        assert_eq!(found("--extern hip=/d/libhip-1f.rmeta"), None);
    }
}
