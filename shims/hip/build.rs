//! Names the library as programs ask for it, and keeps it loaded for its exit handler.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libamdhip64.so,-z,nodelete");
}
