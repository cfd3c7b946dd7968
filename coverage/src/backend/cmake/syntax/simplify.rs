//! Takes out what the parser doesn't know and no mutant changes: attributes, assembly, operands
//! that are never evaluated, and the extensions of GNU C and HIP.

use super::expand::Piece;
use super::lexer::Kind;
use super::{closer, text_at};
use crate::words::is_in;

const DROPPED: &str = "__extension__ __restrict __restrict__ __inline __inline__ _Noreturn \
    _Nonnull _Nullable __volatile__ __const __signed__ __cdecl _Complex __complex__ __real__ \
    __imag__ __forceinline__ __shared__ __constant__ __device__ __global__ __host__";
/// These go with the parentheses that follow them.
const DROPPED_CALLS: &str = "__attribute__ __attribute __declspec alignas _Alignas _Pragma \
    __launch_bounds__ static_assert _Static_assert";
/// With their parentheses, these name a type.
const TYPES: &str = "decltype __decltype typeof __typeof __typeof__ typeof_unqual _Atomic";
/// With their parentheses, these are a value that the compiler works out.
const SIZES: &str = "sizeof alignof _Alignof __alignof __alignof__ __builtin_offsetof \
    __builtin_types_compatible_p __builtin_constant_p";
/// These keep their parentheses, but not what is in them.
const HOLLOW: &str = "noexcept typeid explicit __builtin_va_arg __builtin_bit_cast \
    __builtin_convertvector";
/// What stands for a type that only the compiler knows.
pub(crate) const UNKNOWN_TYPE: &str = "__type";

/// How many pieces go, and what comes in their place.
type Rewrite = (usize, Vec<(String, Kind)>);

pub(crate) fn simplify(pieces: &[Piece], is_cpp: bool) -> Vec<Piece> {
    let (mut simple, mut at, mut sides) = (Vec::<Piece>::new(), 0, (false, false));
    let mut in_launch = false;
    while let Some(piece) = pieces.get(at) {
        let (before, rest) = (text_at(pieces, at.wrapping_sub(1)), &pieces[at..]);
        let rewrite = of_extension(before, rest)
            .or_else(|| of_cpp(before, rest, &mut in_launch).filter(|_| is_cpp));
        let (length, new) = rewrite.unzip();
        let gone = &rest[..length.unwrap_or(1).min(rest.len())];
        at += gone.len();
        let mut kept = match new {
            Some(new) => Vec::from_iter(
                new.into_iter()
                    .map(|(text, kind)| piece.replaced(text, kind)),
            ),
            None => vec![piece.clone()],
        };
        if let Some(last) = kept.last_mut() {
            last.from.end = gone[gone.len() - 1].from.end;
            kept[0].sides = std::mem::take(&mut sides);
        } else if gone.len() == 1 || piece.text.starts_with("__attribute") {
            let has = |names| {
                gone.iter()
                    .any(|it| is_in(names, it.text.trim_matches('_')))
            };
            sides = (sides.0 || has("device global"), sides.1 || has("host"));
        }
        simple.extend(kept);
    }
    simple
}

fn word(text: &str) -> Vec<(String, Kind)> {
    vec![(text.into(), Kind::Word)]
}

fn mark(text: &str) -> Vec<(String, Kind)> {
    vec![(text.into(), Kind::Mark)]
}

fn hollow(name: &str) -> Vec<(String, Kind)> {
    [
        word(name),
        mark("("),
        vec![("0".into(), Kind::Number)],
        mark(")"),
    ]
    .concat()
}

/// For the start of `rest`, in either language.
fn of_extension(before: &str, rest: &[Piece]) -> Option<Rewrite> {
    let through = |open| closer(rest, open).map_or(rest.len(), |it| it + 1);
    let starts_literal =
        |text: &str| text.starts_with(|it: char| it.is_ascii_digit() || it == '\'');
    Some(match (text_at(rest, 0), text_at(rest, 1)) {
        ("[", "[") => (through(0), Vec::new()),
        // A range in a `case` or a designator.
        ("...", next) if starts_literal(before) && starts_literal(next) => (2, Vec::new()),
        // A label as a value.
        ("goto", "*") => (1, Vec::new()),
        ("&&", _) if matches!(before, "=" | "{" | "," | "?" | ":") => (1, mark("&")),
        _ if rest[0].kind != Kind::Word => return None,
        ("asm" | "__asm" | "__asm__", _) => {
            let open = rest.iter().take(4).position(|it| &*it.text == "(")?;
            (through(open), Vec::new())
        }
        ("__int128", _) => (1, word("int")),
        ("__thread" | "_Thread_local", _) => (1, word("static")),
        (name, _) if name.starts_with('_') && is_in(DROPPED, name) => (1, Vec::new()),
        (name, "(") if is_in(DROPPED_CALLS, name) => (through(1), Vec::new()),
        (name, "(") if is_in(TYPES, name) => (through(1), word(UNKNOWN_TYPE)),
        (name, "(") if is_in(SIZES, name) => (through(1), hollow("sizeof")),
        (name, "(") if is_in(HOLLOW, name) || name.starts_with("__is_") => {
            (through(1), hollow(name))
        }
        _ => return None,
    })
}

/// Whether a parenthesis after this token holds an expression, and not arguments.
fn is_operand(before: &str) -> bool {
    before == "return"
        || before.ends_with(|it: char| it.is_ascii_punctuation() && !")]>_".contains(it))
}

/// How many pieces the name at the start of `rest` has, with its scopes and template arguments.
fn qualified_name(rest: &[Piece]) -> usize {
    let (mut depth, mut wants_word) = (0, true);
    let belongs = |piece: &&Piece| {
        let was_inside = depth > 0;
        match &*piece.text {
            ";" | "{" => return false,
            "<" => depth += 1,
            ">" if was_inside => depth -= 1,
            ">>" if depth > 1 => depth -= 2,
            ">>" => return false,
            _ if was_inside => {}
            "::" | "template" => wants_word = true,
            _ => return piece.kind == Kind::Word && std::mem::take(&mut wants_word),
        }
        true
    };
    rest.iter().take_while(belongs).count()
}

fn assigns_before_a_comma(group: &[Piece]) -> bool {
    let (mut at, mut has_assigned) = (1, false);
    loop {
        match text_at(group, at) {
            "," => return has_assigned,
            ")" | ";" | "" => return false,
            "(" | "[" | "{" => at = closer(group, at).unwrap_or(group.len()),
            "==" | "!=" | "<=" | ">=" => {}
            other => has_assigned |= other.ends_with('='),
        }
        at += 1;
    }
}

/// For what C++ allows and the grammar does not.
fn of_cpp(before: &str, rest: &[Piece], in_launch: &mut bool) -> Option<Rewrite> {
    let text = |at| text_at(rest, at);
    let name = |length: usize| (length, word(&String::from_iter((0..length).map(text))));
    Some(match (text(0), text(1)) {
        // An operator that is named becomes a plain name.
        ("operator", "(" | "[" | "\"\"") => name(3),
        ("operator", "new" | "delete") => name(if text(2) == "[" { 4 } else { 2 }),
        ("operator", _) if rest.get(1)?.kind == Kind::Mark && text(1) != "::" => name(2),
        // A kernel's launch becomes a call, whose result is called.
        ("<<", "<") => {
            *in_launch = true;
            (2, mark("("))
        }
        (">>", ">") if text(2) == "(" && std::mem::take(in_launch) => (2, mark(")")),
        ("using", _) if text(2) == "=" => {
            let end = rest.iter().position(|it| matches!(&*it.text, ";" | "{"));
            let end = end.filter(|&it| text(it) == ";")?;
            (
                end,
                [word("using"), word(UNKNOWN_TYPE), mark("="), word("int")].concat(),
            )
        }
        // The grammar takes an assignment after a parenthesis for all that is in there.
        ("(", _) if is_operand(before) && assigns_before_a_comma(rest) => (
            1,
            [mark("("), vec![("0".into(), Kind::Number)], mark(",")].concat(),
        ),
        ("throw", next) if matches!(before, "?" | ":") && next != ";" => (1, mark("!")),
        ("~", _) if before == "::" => name(2),
        ("->*", _) => (1, mark("%")),
        // As in `typename T::type()`, which makes a value.
        ("typename", _) => {
            let length = 1 + qualified_name(&rest[1..]);
            matches!(text(length), "(" | "{").then(|| (length, word(UNKNOWN_TYPE)))?
        }
        ("unsigned" | "signed" | "long" | "short", "(") => (1, word("int")),
        ("[", "]") if before == "delete" => (2, Vec::new()),
        // As in `new T*[n]`.
        ("*", _)
            if rest
                .iter()
                .find(|it| &*it.text != "*")
                .is_some_and(|it| &*it.text == "[") =>
        {
            (1, Vec::new())
        }
        ("...", _) if before == "}" => (1, Vec::new()),
        // A suffix makes a string a literal of another type.
        (_, "s" | "sv") if rest[0].kind == Kind::String => {
            (2, vec![(text(0).into(), Kind::String)])
        }
        (_, suffix)
            if rest[0].kind == Kind::String
                && suffix.starts_with('_')
                && !suffix.starts_with("__") =>
        {
            (2, vec![(text(0).into(), Kind::String)])
        }
        _ => return None,
    })
}
