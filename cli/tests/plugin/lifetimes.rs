//! Starter plugins that leak, that outlive their library, or that take a peer's death badly.

use rstest::rstest;

use crate::check;
use crate::starter::starter_with_all;

const IDLE: (&str, &str) = (
    "enum { PIECE",
    "#include <signal.h>\n#include <sys/mman.h>\nvoid *idle(void *_) { for (;;) pause(); }\n\
     void *brief(void *_) { return _; }\nvoid forget(void *_) {}\nenum { PIECE",
);
const CREATE: &str = "*rmaCtx = coll;";
const INIT: &str = "logger = hosts;";

fn before(place: &str, code: &str) -> (String, String) {
    (place.into(), format!("{code} {place}"))
}

fn replacing(from: &str, to: &str) -> (String, String) {
    (from.into(), to.into())
}

fn check_with((from, to): &(String, String), case: &str) -> crate::command::Run {
    let folder = starter_with_all(&[IDLE, (from, to)]);
    check(&folder, &format!("'my plugin.so' --ranks 2 --case {case}"))
}

#[rstest]
#[case::a_get(
    replacing("if (*done) free", "if (*done && !r->whole.is_get) free"),
    "requests_leak",
    "bytes of heap"
)]
#[case::a_window(replacing("free(mr);", ""), "registrations_leak", "bytes of heap")]
#[case::a_list_that_doubles(
    before(
        CREATE,
        "static void **all; static size_t n; n++; if (!(n & (n - 1))) all = realloc(all, 16 * n);"
    ),
    "contexts_leak",
    "bytes of heap"
)]
#[case::a_thread(
    before(CREATE, "pthread_t t; pthread_create(&t, NULL, idle, NULL);"),
    "contexts_leak",
    "threads"
)]
#[case::an_unjoined_thread(
    before(CREATE, "pthread_t t; pthread_create(&t, NULL, brief, NULL);"),
    "contexts_leak",
    "R33"
)]
#[case::a_mapping(
    before(CREATE, "mmap(NULL, 4096, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);"),
    "contexts_leak",
    "mapped memory"
)]
#[case::a_listener(
    replacing("close(*(int *)listener);", ""),
    "connections_leak",
    "descriptors"
)]
#[case::a_file(
    before(INIT, "if (dup(1) < 0) abort();"),
    "finalize_leak",
    "descriptors"
)]
#[case::a_thread_that_waits(
    before(
        INIT,
        "static int once; pthread_t t; if (!once++) pthread_create(&t, NULL, idle, NULL);"
    ),
    "unloaded",
    "R34: rank"
)]
#[case::a_destructor(
    before(
        INIT,
        "pthread_key_t key; pthread_key_create(&key, forget); pthread_setspecific(key, ctx);"
    ),
    "unloaded",
    "crashed with SIGSEGV in a thread's exit after dlclose"
)]
#[case::a_signal_handler(
    before(INIT, "signal(SIGUSR1, (void (*)(int))forget);"),
    "unloaded",
    "the handler of signal"
)]
#[case::slots_that_run_out(
    before(CREATE, "static int made; if (++made > 128) return 3;"),
    "contexts_leak",
    "createContext returned 3"
)]
#[case::sigpipe(before("p->failed = true;", "raise(SIGPIPE);"), "peer_dies", "SIGPIPE")]
#[case::an_assertion(
    before("c->lost_work = true;", "abort();"),
    "peer_dies",
    "rank 0 crashed with SIGABRT"
)]
fn what_is_left_behind_fails(
    #[case] edit: (String, String),
    #[case] case: &str,
    #[case] fault: &str,
) {
    check_with(&edit, case).exits(1).shows(fault);
}

#[rstest]
#[case::a_cache_that_fills(
    before(
        CREATE,
        "static void *cache[200]; static int n; n++; free(cache[n % 200]); cache[n % 200] = malloc(999);"
    ),
    "contexts_leak"
)]
#[case::a_pool_for_the_process(
    before(INIT, "static void *pool; if (!pool) pool = malloc(1 << 20);"),
    "R34"
)]
fn what_stops_growing_passes(#[case] edit: (String, String), #[case] case: &str) {
    check_with(&edit, case).exits(0).shows("PASS: 1 passed");
}

#[test]
fn a_file_that_is_opened_once_for_each_load_warns() {
    let edit = before(INIT, "static int fd; if (!fd) fd = dup(1);");
    check_with(&edit, "R34")
        .exits(0)
        .shows("R34 (warning)")
        .shows("more descriptors");
}

#[test]
fn a_get_from_a_dead_peer_must_not_be_done() {
    let folder = starter_with_all(&[
        (
            "*done = r->done;",
            "if (r->peer->failed) return pthread_mutex_unlock(&c->lock), !(*done = 1); *done = r->done;",
        ),
        ("*hasError = c->lost_work;", "*hasError = false;"),
    ]);
    let run = check(&folder, "'my plugin.so' --case peer_dies").exits(1);
    run.shows("R28: rank")
        .shows("rank 1 died, no error was reported");
}
