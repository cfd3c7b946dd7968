//! The microtests of the logic in `ginproof-seams`, which is linked into every plugin.

mod export;
mod hip;
mod host;
mod owner;
mod rma;
mod verbs;

/// Asserts that each constant or enumerator has the vendor's number.
macro_rules! assert_numbers {
    ($($ours:expr => $number:expr,)*) => {
        $(assert_eq!($ours as i64, $number, stringify!($ours));)*
    };
}
use assert_numbers;
