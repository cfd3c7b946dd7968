//! What is left alone, because no test should have to notice it.

use syn::{Block, Expr, Stmt};

use crate::backend::cargo::syntax::names;
use crate::words::is_in;

/// Calls that change only speed, or only what is logged.
const QUIET_CALLS: &str = "black_box cold_path reserve reserve_exact shrink_to shrink_to_fit spin_loop \
    sleep unreachable_unchecked with_capacity with_capacity_and_hasher with_capacity_in yield_now";
const QUIET_PREFIXES: [&str; 5] = ["assert", "debug_assert", "log_", "prefetch", "_mm_prefetch"];
const QUIET_MACROS: &str = "dbg debug eprint eprintln error event info log trace warn";
/// Calls that never return, so that the code after them may rely on it.
const EXITS: &str = "_exit abort exit handle_alloc_error panic_any resume_unwind";
/// Calls whose last argument fills memory that is about to be written.
const FILLS: &str = "resize";
/// Calls that give the same with their arguments in either order.
const SYMMETRIC: &str = "add eq gcd lcm max min mul ne ptr_eq swap";

/// The function or method that `expression` calls.
pub(super) fn callee(expression: &Expr) -> Option<&syn::Ident> {
    match expression {
        Expr::MethodCall(call) => Some(&call.method),
        Expr::Call(call) => Some(&called_path(call)?.segments.last()?.ident),
        _ => None,
    }
}

fn called_path(call: &syn::ExprCall) -> Option<&syn::Path> {
    match &*call.func {
        Expr::Path(named) => Some(&named.path),
        _ => None,
    }
}

/// Whether `expression` is logging, an assertion, a hint or a length of time.
pub(super) fn is_quiet(expression: &Expr) -> bool {
    match expression {
        Expr::Macro(it) => is_quiet_macro(&it.mac),
        Expr::Unsafe(it) => is_quiet_block(&it.block),
        Expr::Block(it) => is_quiet_block(&it.block),
        Expr::If(it) => {
            is_quiet_block(&it.then_branch) && it.else_branch.iter().all(|it| is_quiet(&it.1))
        }
        Expr::Call(call) if called_path(call).is_some_and(is_duration) => true,
        Expr::Struct(it) => is_duration(&it.path),
        _ => callee(expression)
            .map(ToString::to_string)
            .is_some_and(|name| {
                is_in(QUIET_CALLS, &name) || QUIET_PREFIXES.iter().any(|it| has_word(&name, it))
            }),
    }
}

/// `assert_sorted` asserts, and `assertion_count` doesn't.
fn has_word(name: &str, prefix: &str) -> bool {
    (name.strip_prefix(prefix))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('_') || prefix.ends_with('_'))
}

fn is_duration(path: &syn::Path) -> bool {
    path.segments
        .iter()
        .any(|it| is_in("Duration Timespec timespec timeval", &it.ident.to_string()))
}

fn is_quiet_macro(call: &syn::Macro) -> bool {
    let name = call.path.segments.last().map(|it| it.ident.to_string());
    name.is_some_and(|name| {
        is_in(QUIET_MACROS, &name) || QUIET_PREFIXES.iter().any(|it| has_word(&name, it))
    })
}

fn is_quiet_block(block: &Block) -> bool {
    !block.stmts.is_empty()
        && block.stmts.iter().all(|statement| match statement {
            Stmt::Macro(it) => is_quiet_macro(&it.mac),
            Stmt::Expr(it, _) => is_quiet(it),
            _ => false,
        })
}

/// Whether `local` only makes room for a foreign function's result: the next statement that names it
/// passes its address in an `unsafe` block.
pub(super) fn is_output(local: &syn::Local, name: &syn::Ident, rest: &[Stmt]) -> bool {
    let name = name.to_string();
    let is_literal = local.init.iter().any(|it| matches!(*it.expr, Expr::Lit(_)));
    let mut uses = rest
        .iter()
        .map(names::words)
        .filter(|words| words.contains(&name));
    is_literal
        && uses.next().is_some_and(|words| {
            let before = &words[..words.iter().position(|it| *it == name).unwrap_or_default()];
            before.last().is_some_and(|it| it == "mut") && before.iter().any(|it| it == "unsafe")
        })
}

/// The `i += 1` that ends the body of `while i < n`.
pub(super) fn only_step(looped: &syn::ExprWhile) -> Option<&Expr> {
    let Some(Stmt::Expr(step @ Expr::Binary(binary), _)) = looped.body.stmts.last() else {
        return None;
    };
    let leaves_early = names::words(&looped.body)
        .iter()
        .any(|it| it == "break" || it == "return");
    (names::words(&looped.cond).contains(&names::text(&binary.left)) && !leaves_early)
        .then_some(step)
}

/// How many elements come before the three or more zeros that pad `array`.
pub(super) fn before_padding(array: &syn::ExprArray) -> Option<usize> {
    let zeros = array
        .elems
        .iter()
        .rev()
        .take_while(|it| names::text(it) == "0")
        .count();
    (zeros >= 3).then(|| array.elems.len() - zeros)
}

/// `if let Err(error) = call() { warn!(..) }`, whose call is no logging.
pub(super) fn only_logs_a_failure(expression: &Expr) -> bool {
    let Expr::If(branch) = expression else {
        return false;
    };
    matches!(&*branch.cond, Expr::Let(it) if names::text(&it.pat).starts_with("Err(") && callee(&it.expr).is_some())
        && is_quiet(expression)
}

pub(super) fn is_exit(name: &str) -> bool {
    is_in(EXITS, name)
}

pub(super) fn is_hint(name: &str) -> bool {
    is_in(QUIET_CALLS, name) && name != "cold_path"
}

pub(super) fn is_fill(name: &str) -> bool {
    is_in(FILLS, name)
}

pub(super) fn is_symmetric(name: &str) -> bool {
    is_in(SYMMETRIC, name)
}
