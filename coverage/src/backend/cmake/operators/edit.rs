//! One change to a file's tokens.

use std::ops::Range;

use crate::backend::cmake::syntax::Source;
use crate::model::{Genre, Operator};

/// Our words round some of the user's tokens. It is spelt from the compiled file for the compiler,
/// and from the original for people.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Phrase {
    pub before: String,
    /// The first token, and the one after the last.
    pub code: Option<(usize, usize)>,
    pub after: String,
}

impl Phrase {
    pub fn of(words: impl Into<String>) -> Self {
        Self {
            before: words.into(),
            ..Self::default()
        }
    }

    pub fn round(before: impl Into<String>, code: &Range<usize>, after: impl Into<String>) -> Self {
        Self {
            before: before.into(),
            code: Some((code.start, code.end)),
            after: after.into(),
        }
    }

    /// With the bytes that `spell` gives for its tokens.
    pub fn spelt(&self, spell: impl FnOnce(Range<usize>) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
        let code = self
            .code
            .map_or(Some(Vec::new()), |(start, end)| spell(start..end))?;
        Some([self.before.as_bytes(), &code, self.after.as_bytes()].concat())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Edit {
    pub tokens: Range<usize>,
    pub replacement: Phrase,
    /// Its name, without its place or function.
    pub change: Phrase,
    pub operator: Operator,
    pub genre: Genre,
}

impl Edit {
    /// Puts `new` in the place of `tokens`.
    pub(super) fn swap(tokens: Range<usize>, new: &str, operator: Operator, genre: Genre) -> Self {
        Self {
            change: Phrase::round("replace ", &tokens, format!(" with {new}")),
            replacement: Phrase::of(new),
            tokens,
            operator,
            genre,
        }
    }

    /// The whole file with this edit made. No line moves, since tests may print `__LINE__`.
    pub fn applied_to(&self, source: &Source) -> Vec<u8> {
        let (bytes, range) = (&source.bytes, source.bytes_of(&self.tokens));
        let spell = |code| Some(bytes[source.bytes_of(&code)].to_vec());
        let new = self.replacement.spelt(spell).unwrap_or_default();
        let breaks = |bytes: &[u8]| memchr::memchr_iter(b'\n', bytes).count();
        let lost = "\n".repeat(breaks(&bytes[range.clone()]).saturating_sub(breaks(&new)));
        // The spaces keep `a*-b` from becoming `a/*b` or `a++b`.
        [
            &bytes[..range.start],
            b" ",
            &new,
            b" ",
            lost.as_bytes(),
            &bytes[range.end..],
        ]
        .concat()
    }
}
