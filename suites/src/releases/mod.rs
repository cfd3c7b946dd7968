//! The releases of NCCL: how they differ, and their known bugs.

mod known_bugs;
mod release;
mod symptom;

pub use known_bugs::known_bugs;
pub use release::Release;
pub use symptom::{Symptom, SymptomKind, SymptomSubject};
