//! What the name of a function or a macro says that it does.

use crate::backend::cmake::syntax::{Kind, Node};
use crate::words::{is_in, name_words};

const CHECKS: [&str; 6] = [
    "NCCLCHECK",
    "NCCLCHECKGOTO",
    "CUDACHECK",
    "CUDACHECKGOTO",
    "HIPCHECK",
    "HIPCHECKGOTO",
];
/// Each of these makes a name one for logging, even after a project's prefix.
const LOGS: &str = "log logf logger syslog spdlog vlog dlog warn warning warnx trace dbg perror";
/// These need a string among the arguments if there is a prefix, as `DEVICE_INFO(0)` shows.
const LEVELS: &str = "info debug verbose notice";
/// What else such a name may hold.
const LOG_WORDS: &str = "error err fatal critical msg message print printf call once if every n v";
const VERBS: &str =
    "get set add parse read write open append find is has make new create load save commit";
/// Calls whose absence a test should not have to notice.
const HINTS: &str = "sched_yield sleep usleep nanosleep \
    _mm_pause __builtin_prefetch __builtin_unreachable __builtin_assume __builtin_ia32_pause \
    __builtin_va_start __builtin_va_end __builtin_va_copy";

/// The same, as members of a class or a namespace.
const MEMBER_HINTS: &str = "reserve shrink_to_fit yield sleep_for";

/// The names that the settings add.
#[derive(Default)]
pub(crate) struct Names {
    pub checks: Vec<String>,
    pub skipped: Vec<String>,
    pub mutated: Vec<String>,
}

impl Names {
    /// Whether it returns or jumps if its first argument is an error.
    pub(super) fn checks_errors(&self, name: &str) -> bool {
        CHECKS.contains(&name) || self.checks.iter().any(|it| it == name)
    }

    pub fn is_quiet_macro(&self, name: &str, has_string: bool) -> bool {
        let words = name_words(name);
        let has = |list| words.iter().any(|it| is_in(list, it));
        let asserts = has("assert dcheck") && !has("return goto");
        self.chosen(name)
            .unwrap_or_else(|| (asserts || logs(&words, has_string)) && !self.checks_errors(name))
    }

    /// Whether the settings have it left alone, if they name it.
    fn chosen(&self, name: &str) -> Option<bool> {
        let has = |list: &[String]| list.iter().any(|it| it == name);
        (has(&self.skipped) || has(&self.mutated)).then(|| !has(&self.mutated))
    }

    /// Whether a call only logs, asserts or hints.
    pub(super) fn is_quiet_call(&self, call: Node) -> bool {
        let (path, arguments) = (callee(call), call.child("arguments"));
        let Some(&name) = path.last() else {
            return false;
        };
        let first = arguments
            .and_then(|it| it.children().next())
            .map(Node::text);
        let has_string =
            arguments.is_some_and(|it| it.pieces().iter().any(|it| it.kind == Kind::String));
        let last_two = &path[path.len().saturating_sub(2)..];
        let words = Vec::from_iter(last_two.iter().flat_map(|it| name_words(it)));
        let prints = is_in("fprintf vfprintf fputs fflush print", name)
            && (first.as_deref() == Some("stderr") || name == "fputs" && call.has("stderr"));
        let own = name_words(name);
        self.chosen(name).unwrap_or(
            is_in(HINTS, name)
                || is_in(MEMBER_HINTS, name) && path.len() > 1
                || prints
                || own.first().is_some_and(|it| it == "assert")
                || has_string && (logs(&own, true) || logs(&words, true)),
        )
    }
}

/// Whether the `words` of a name are those of logging.
fn logs(words: &[String], has_string: bool) -> bool {
    let is_known = |word: &String| [LOGS, LEVELS, LOG_WORDS].iter().any(|it| is_in(it, word));
    let has = |list| words.iter().any(|it| is_in(list, it));
    words.split_first().is_some_and(|(first, rest)| {
        rest.iter().all(is_known)
            && !is_in(VERBS, first)
            && (has(LOGS) || has(LEVELS) && (has_string || is_known(first)))
    })
}

/// The names that lead to the function of a call, as `log` and `warn` do in `log->warn(x)`.
pub(super) fn callee<'a>(call: Node<'a>) -> Vec<&'a str> {
    let Some(function) = call.child("function") else {
        return Vec::new();
    };
    // A long chain of calls has all its earlier links in here.
    let pieces = &function.pieces()[function.pieces().len().saturating_sub(32)..];
    let before_arguments = pieces.iter().take_while(|it| &*it.text != "<");
    before_arguments
        .filter(|it| it.kind == Kind::Word)
        .map(|it| &*it.text)
        .collect()
}

pub(super) fn allocates(function: &str) -> bool {
    function.to_lowercase().ends_with("alloc")
}

pub(super) fn frees(function: &str) -> bool {
    name_words(function).last().is_some_and(|it| it == "free")
}

/// Whether its numbers are hints, or are built into an instruction.
pub(super) fn is_intrinsic(function: &str) -> bool {
    [
        "__builtin_expect",
        "__builtin_ia32",
        "__builtin_shuffle",
        "__builtin_prefetch",
        "_mm",
    ]
    .iter()
    .any(|it| function.starts_with(it))
}
