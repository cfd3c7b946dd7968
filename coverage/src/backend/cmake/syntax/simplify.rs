//! Takes out what the parser doesn't know and no mutant changes: attributes, assembly, operands
//! that are never evaluated, and the extensions of GNU C and HIP.

use super::expand::Piece;
use super::lexer::Kind;
use super::{closer, text_at};

const DROPPED: &str = "__extension__ __restrict __restrict__ __inline __inline__ _Noreturn \
    _Nonnull _Nullable __volatile__ __const __signed__ __cdecl _Complex __complex__ __real__ \
    __imag__ __forceinline__ __shared__ __constant__";
/// These go with the parentheses that follow them.
const DROPPED_CALLS: &str = "__attribute__ __attribute __declspec alignas _Alignas _Pragma \
    __launch_bounds__ static_assert _Static_assert asm __asm __asm__";
/// With their parentheses, these name a type.
const TYPES: &str = "decltype __decltype typeof __typeof __typeof__ typeof_unqual _Atomic";
/// These keep their parentheses, but not what is in them.
const HOLLOW: &str = "sizeof alignof _Alignof __alignof __alignof__ noexcept typeid explicit \
    __builtin_va_arg __builtin_offsetof __builtin_types_compatible_p __builtin_bit_cast \
    __builtin_constant_p __builtin_convertvector";
/// What stands for a type that only the compiler knows.
pub(crate) const UNKNOWN_TYPE: &str = "__type";

fn is_in(list: &str, word: &str) -> bool {
    list.contains(word) && list.split_whitespace().any(|it| it == word)
}

pub(crate) fn simplify(pieces: &[Piece]) -> Vec<Piece> {
    let (mut simple, mut at) = (Vec::<Piece>::new(), 0);
    let (mut sides, mut in_launch) = ((false, false), false);
    while let Some(piece) = pieces.get(at) {
        let (before, next) = (text_at(pieces, at.wrapping_sub(1)), text_at(pieces, at + 1));
        let through = |open| closer(pieces, open).map_or(pieces.len(), |it| it + 1);
        let mark = |text| vec![piece.replaced(text, Kind::Mark)];
        let is_literal = |at| {
            (pieces.get(at)).is_some_and(|it: &Piece| matches!(it.kind, Kind::Number | Kind::Char))
        };
        let (end, mut kept) = match (&*piece.text, next) {
            ("__device__" | "__global__" | "__host__", _) => (at + 1, Vec::new()),
            (
                "asm" | "__asm" | "__asm__",
                "volatile" | "__volatile__" | "__volatile" | "goto" | "inline",
            ) => {
                let open = (at..pieces.len()).find(|&it| text_at(pieces, it) == "(");
                (through(open.unwrap_or(at)), Vec::new())
            }
            ("[", "[") => (through(at), Vec::new()),
            // A kernel's launch becomes a call, whose result is called.
            ("<<", "<") if before != "operator" => {
                in_launch = true;
                (at + 2, mark("("))
            }
            (">>", ">") if in_launch && text_at(pieces, at + 2) == "(" => {
                in_launch = false;
                (at + 2, mark(")"))
            }
            ("->*", _) if before != "operator" => (at + 1, mark("%")),
            ("...", _) if is_literal(at.wrapping_sub(1)) && is_literal(at + 1) => {
                (at + 2, Vec::new())
            }
            ("goto", "*") => (at + 1, Vec::new()),
            ("&&", _) if matches!(before, "=" | "{" | "," | "?" | ":") => (at + 1, mark("&")),
            ("__int128", _) => (at + 1, vec![piece.replaced("int", Kind::Word)]),
            ("__thread" | "_Thread_local", _) => {
                (at + 1, vec![piece.replaced("static", Kind::Word)])
            }
            _ if piece.kind == Kind::String && before != "operator" => {
                let has_suffix = pieces
                    .get(at + 1)
                    .is_some_and(|it| it.kind == Kind::Word && is_suffix(&it.text));
                (at + 1 + usize::from(has_suffix), vec![piece.clone()])
            }
            _ if piece.kind != Kind::Word => (at + 1, vec![piece.clone()]),
            (word, _) if is_in(DROPPED, word) => (at + 1, Vec::new()),
            (word, "(") if is_in(DROPPED_CALLS, word) => (through(at + 1), Vec::new()),
            (word, "(") if is_in(TYPES, word) => (
                through(at + 1),
                vec![piece.replaced(UNKNOWN_TYPE, Kind::Word)],
            ),
            (word, "(") if is_in(HOLLOW, word) || word.starts_with("__is_") => {
                let inside = [("(", Kind::Mark), ("0", Kind::Number), (")", Kind::Mark)];
                let inside = inside.map(|(text, kind)| piece.replaced(text, kind));
                (through(at + 1), [&[piece.clone()][..], &inside].concat())
            }
            _ => (at + 1, vec![piece.clone()]),
        };
        if let Some(last) = kept.last_mut() {
            last.from.end = pieces[end - 1].from.end;
            kept[0].sides = std::mem::take(&mut sides);
        } else {
            let has = |names: &[&str]| {
                (pieces[at..end].iter()).any(|it| names.contains(&it.text.trim_matches('_')))
            };
            let is_specifier = end == at + 1 || piece.text.starts_with("__attribute");
            sides.0 |= is_specifier && has(&["device", "global"]);
            sides.1 |= is_specifier && has(&["host"]);
        }
        simple.extend(kept);
        at = end;
    }
    simple
}

/// Whether a word after a string makes it a literal of another type.
fn is_suffix(word: &str) -> bool {
    word.starts_with('_') && !word.starts_with("__") || word == "s" || word == "sv"
}
