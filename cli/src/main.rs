//! The `ginproof` command.

fn main() {}
