//! Expands the macros of one file, and remembers where each token came from.
//!
//! The compiler's own expansion can't say which tokens the user wrote. This one is only parsed, and
//! never compiled, so a mistake here can misplace a mutant but can't change the program.

use std::ops::Range;
use std::rc::Rc;

use super::lexer::{Kind, Source};
use super::text_at;

/// Names that say more than what they expand to.
const KEPT: [&str; 8] = [
    "true",
    "false",
    "TRUE",
    "FALSE",
    "NULL",
    "__device__",
    "__global__",
    "__host__",
];
/// Metaprograms can expand without bound. Past this many tokens, macros are read as calls.
const MOST_PIECES: usize = 4 << 20;

/// A token after expansion.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Piece {
    pub text: Rc<str>,
    pub kind: Kind,
    /// The token of the file that it is. `None` if a macro's body wrote it.
    pub token: Option<usize>,
    /// The tokens of the file that stand for it: itself, or all of the outermost macro call.
    pub from: Range<usize>,
    pub is_in_macro: bool,
    /// Whether it is part of a macro that logs or asserts.
    pub is_quiet: bool,
    /// Whether `__device__` or `__global__` stood before it, and whether `__host__` did.
    pub sides: (bool, bool),
    /// It names a macro from inside that macro, and so is never expanded.
    is_blocked: bool,
}

impl AsRef<str> for Piece {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

impl Piece {
    /// A token in this one's place that the user did not write.
    pub fn replaced(&self, text: impl Into<Rc<str>>, kind: Kind) -> Self {
        Self {
            text: text.into(),
            kind,
            token: None,
            is_blocked: false,
            ..self.clone()
        }
    }
}

pub(crate) struct Macro {
    /// `None` if it takes no parentheses.
    parameters: Option<Vec<Rc<str>>>,
    is_variadic: bool,
    body: Vec<(Rc<str>, Kind)>,
}

impl Macro {
    /// From what follows the name in its definition.
    pub fn parse(text: &[u8]) -> Self {
        // After a word, a `#` starts no directive.
        let tokens = Source::new(&[b"m ", text].concat()).tokens;
        let mut tokens = tokens.into_iter().skip(1).map(|it| (it.text, it.kind));
        let mut is_variadic = false;
        let parameters = text.starts_with(b"(").then(|| {
            let (mut names, mut is_named) = (Vec::new(), false);
            for (text, kind) in tokens.by_ref().take_while(|it| &*it.0 != ")") {
                is_variadic |= &*text == "...";
                match kind {
                    Kind::Word => names.push(text),
                    _ if &*text == "..." && !is_named => names.push("__VA_ARGS__".into()),
                    _ => {}
                }
                is_named = kind == Kind::Word;
            }
            names
        });
        Self {
            parameters,
            is_variadic,
            body: tokens.collect(),
        }
    }
}

/// Expands the `live` tokens. `meaning` is given a name and a line. `is_quiet` is given the name of
/// a macro, and whether a string is among its arguments.
pub(crate) fn expand<'a>(
    source: &Source,
    live: &[bool],
    meaning: &dyn Fn(&str, usize) -> Option<&'a Macro>,
    is_quiet: &dyn Fn(&str, bool) -> bool,
) -> Vec<Piece> {
    let tokens = source.tokens.iter().enumerate().filter(|it| live[it.0]);
    let pieces = tokens.map(|(index, token)| Piece {
        text: token.text.clone(),
        kind: token.kind,
        token: Some(index),
        from: index..index + 1,
        is_in_macro: false,
        is_quiet: false,
        sides: (false, false),
        is_blocked: false,
    });
    let mut expander = Expander {
        source,
        meaning,
        is_quiet,
        active: Vec::new(),
        made: 0,
    };
    let mut pieces = expander.run(pieces.collect());
    // A call grows when its last name takes arguments from the file, as with `#define A B`.
    for index in (1..pieces.len()).rev() {
        if pieces[index - 1].from.start == pieces[index].from.start {
            pieces[index - 1].from.end = pieces[index].from.end;
        }
    }
    pieces
}

struct Expander<'e, 'a> {
    source: &'e Source,
    meaning: &'e dyn Fn(&str, usize) -> Option<&'a Macro>,
    is_quiet: &'e dyn Fn(&str, bool) -> bool,
    /// The macros whose expansions are being read.
    active: Vec<Rc<str>>,
    made: usize,
}

/// What is left to read, the next last. `None` ends the expansion of an active macro.
type Input = Vec<Option<Piece>>;

impl Expander<'_, '_> {
    fn run(&mut self, pieces: Vec<Piece>) -> Vec<Piece> {
        let (mut input, mut output): (Input, _) =
            (pieces.into_iter().rev().map(Some).collect(), Vec::new());
        while let Some(mut piece) = self.next(&mut input) {
            let may_expand =
                piece.kind == Kind::Word && !piece.is_blocked && self.made < MOST_PIECES;
            let line = self.source.tokens[piece.from.start].span.start.line;
            let meaning = (may_expand && !KEPT.contains(&&*piece.text))
                .then(|| (self.meaning)(&piece.text, line));
            let meaning = meaning.flatten();
            piece.is_blocked |= meaning.is_some() && self.active.contains(&piece.text);
            let is_called = input
                .iter()
                .rev()
                .flatten()
                .next()
                .is_some_and(|it| &*it.text == "(");
            match meaning {
                Some(it) if !piece.is_blocked && (is_called || it.parameters.is_none()) => {
                    self.call(piece, it, &mut input)
                }
                _ => output.push(piece),
            }
        }
        output
    }

    fn next(&mut self, input: &mut Input) -> Option<Piece> {
        loop {
            match input.pop()? {
                Some(piece) => return Some(piece),
                None => drop(self.active.pop()),
            }
        }
    }

    /// Takes the arguments of a call from `input`, and puts its expansion there.
    fn call(&mut self, mut name: Piece, definition: &Macro, input: &mut Input) {
        let mut arguments = vec![Vec::new()];
        let mut depth = 0;
        while let Some(parameters) = &definition.parameters
            && let Some(piece) = self.next(input)
        {
            name.from.end = name.from.end.max(piece.from.end);
            let is_last = definition.is_variadic && arguments.len() == parameters.len();
            depth += i32::from(&*piece.text == "(") - i32::from(&*piece.text == ")");
            match (&*piece.text, depth) {
                (")", 0) => break,
                ("(", 1) => {}
                (",", 1) if !is_last => arguments.push(Vec::new()),
                _ => arguments.last_mut().expect("there is one").push(piece),
            }
        }
        let has_string = arguments.iter().flatten().any(|it| it.kind == Kind::String);
        name.is_quiet |= (self.is_quiet)(&name.text, has_string);
        name.is_in_macro = true;
        let expansion = self.substitute(&name, definition, &arguments);
        self.made += expansion.len();
        input.push(None);
        input.extend(expansion.into_iter().rev().map(|piece| {
            Some(Piece {
                from: name.from.clone(),
                is_in_macro: true,
                is_quiet: name.is_quiet || piece.is_quiet,
                ..piece
            })
        }));
        self.active.push(name.text);
    }

    fn substitute(
        &mut self,
        name: &Piece,
        definition: &Macro,
        arguments: &[Vec<Piece>],
    ) -> Vec<Piece> {
        let parameters = definition.parameters.as_deref().unwrap_or_default();
        let argument = |index: usize| arguments.get(index).cloned().unwrap_or_default();
        let has_more = !argument(parameters.len().wrapping_sub(1)).is_empty();
        let body = without_options(&definition.body, has_more);
        let texts = Vec::from_iter(body.iter().map(|it| &*it.0));
        let mut expanded = vec![None; parameters.len()];
        let (mut output, mut left_is_empty) = (Vec::<Piece>::new(), true);
        for (index, (text, kind)) in body.iter().enumerate() {
            let (before, after) = (
                text_at(&texts, index.wrapping_sub(1)),
                text_at(&texts, index + 1),
            );
            let mut pieces = match parameters.iter().position(|it| it == text) {
                None if &**text == "##" || &**text == "#" && !parameters.is_empty() => continue,
                None => vec![name.replaced(text.clone(), *kind)],
                Some(_) if before == "#" => vec![name.replaced("\"\"", Kind::String)],
                Some(at) if before == "##" || after == "##" => argument(at),
                Some(at) => expanded[at]
                    .get_or_insert_with(|| self.run(argument(at)))
                    .clone(),
            };
            let is_empty = pieces.is_empty();
            if before == "##" && !left_is_empty {
                match (output.pop(), pieces.first_mut()) {
                    // GNU's `, ## __VA_ARGS__` drops the comma if there is nothing to add.
                    (Some(left), right) if &*left.text == "," => {
                        output.extend(right.and(Some(left)))
                    }
                    (Some(left), Some(right)) => {
                        *right = left.replaced([&*left.text, &right.text].concat(), left.kind)
                    }
                    (left, _) => output.extend(left),
                }
            }
            left_is_empty = is_empty && (before != "##" || left_is_empty);
            output.extend(pieces);
        }
        output
    }
}

/// `body` with each `__VA_OPT__(...)` decided.
fn without_options(body: &[(Rc<str>, Kind)], has_more: bool) -> Vec<(Rc<str>, Kind)> {
    let Some(at) = body.iter().position(|it| &*it.0 == "__VA_OPT__") else {
        return body.into();
    };
    let texts = Vec::from_iter(body.iter().map(|it| &*it.0));
    let end = super::closer(&texts, at + 1).unwrap_or(at);
    let inside = body
        .get(at + 2..end)
        .filter(|_| has_more)
        .unwrap_or_default();
    [
        &body[..at],
        inside,
        &without_options(&body[end + 1..], has_more),
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    /// Each token that the user wrote is marked with a `'`.
    #[rstest]
    #[case(&["A 1+A"], "A*2", "1 + A *' 2'")]
    #[case(&["F(x) (x*x)", "G F"], "G(a)+F", "( a' * a' ) +' F'")]
    #[case(&["F(x,y) x##y #x y", "a 1"], "F(a,a)F(,b)", "aa \"\" 1 b' \"\" b'")]
    #[case(&["F(x,...) f(x,##__VA_ARGS__)"], "F(a)F(a,(b,c),d)", "f ( a' ) f ( a' , (' b' ,' c' )' ,' d' )")]
    #[case(&["F(r...) f(0 __VA_OPT__(,) r)"], "F()F(a)", "f ( 0 ) f ( 0 , a' )")]
    #[case(&["F(x) G(x)", "G(x) F(x)"], "F(F(1))", "F ( F ( 1' ) )")]
    #[case(&["true 1", "E "], "E true", "true'")]
    fn macros_expand_as_the_standard_says(
        #[case] macros: &[&str],
        #[case] code: &str,
        #[case] expected: &str,
    ) {
        let split = macros
            .iter()
            .map(|it| it.split_at(it.find(['(', ' ']).unwrap()));
        let macros =
            Vec::from_iter(split.map(|(name, text)| (name, Macro::parse(text.as_bytes()))));
        let meaning = |name: &str, _| macros.iter().find(|it| it.0 == name).map(|it| &it.1);
        let source = Source::new(code.as_bytes());
        let pieces = expand(
            &source,
            &vec![true; source.tokens.len()],
            &meaning,
            &|_, _| false,
        );
        let marked = pieces
            .iter()
            .map(|it| format!("{}{}", it.text, it.token.map_or("", |_| "'")));
        assert_eq!(Vec::from_iter(marked).join(" "), expected);
    }
}
