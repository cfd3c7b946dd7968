//! Builds the one function that Rust can't define: a variadic logger.

fn main() {
    let source = "src/abi/log/host.c";
    println!("cargo::rerun-if-changed={source}");
    cc::Build::new().file(source).compile("ginproof_log");
}
