//! Which token of an original each token of its generated copy stands for.

use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices};

use crate::backend::cmake::syntax::Token;

/// The text of each line's tokens.
fn lines(tokens: &[Token]) -> Vec<Vec<&str>> {
    let lines = tokens.chunk_by(|a, b| a.span.start.line == b.span.start.line);
    lines
        .map(|line| line.iter().map(|it| &*it.text).collect())
        .collect()
}

/// A token that the generator added has none. Lines are paired first, since single tokens are too
/// much alike.
pub(super) fn origins(copy: &[Token], original: &[Token]) -> Vec<Option<usize>> {
    let (old, new) = (lines(original), lines(copy));
    let (mut origins, mut old_start) = (Vec::new(), 0);
    for hunk in capture_diff_slices(Algorithm::Patience, &old, &new) {
        let (old, new) = (
            old[hunk.old_range()].concat(),
            new[hunk.new_range()].concat(),
        );
        for part in capture_diff_slices(Algorithm::Myers, &old, &new) {
            let from = part.old_range();
            let paired = |offset: usize| {
                (!from.is_empty()).then(|| old_start + (from.start + offset).min(from.end - 1))
            };
            origins.extend((0..part.new_range().len()).map(paired));
        }
        old_start += old.len();
    }
    origins
}

/// The share of their tokens that two files have in common, from 0 to 1.
pub(super) fn likeness(copy: &[Token], original: &[Token]) -> f64 {
    let (old, new) = (lines(original).concat(), lines(copy).concat());
    // Unrelated files take long to compare, and then the answer is known.
    if old.len().max(new.len()) > 2 * old.len().min(new.len()) {
        return 0.0;
    }
    let is_equal = |it: &&DiffOp| it.tag() == DiffTag::Equal;
    let diff = capture_diff_slices(Algorithm::Patience, &old, &new);
    let same: usize = diff
        .iter()
        .filter(is_equal)
        .map(|it| it.new_range().len())
        .sum();
    2.0 * same as f64 / (old.len() + new.len()).max(1) as f64
}

#[cfg(test)]
#[test]
fn renamed_tokens_keep_their_places_and_added_ones_have_none() {
    use crate::backend::cmake::syntax::Source;
    let original = Source::new(b"a;\ncudaFree(p);\nb;").tokens;
    let copy = Source::new(b"#include <hip.h>\nx = 1;\na;\nhipFree(p);\nb;").tokens;
    let expected = [vec![None; 4], (0..9).map(Some).collect()].concat();
    assert_eq!(origins(&copy, &original), expected);
    assert!(likeness(&copy, &original) > 0.7 && likeness(&copy[..4], &original) < 0.2);
}
