//! Starter plugins that move data wrongly, in ways that no case was written for.

use rstest::rstest;

use crate::command::{shell, text};
use crate::starter::{starter_with, starter_with_all};

/// Where the starter copies a piece, and where it makes a request.
const COPY: &str = "h->is_get ? bytes : m->bytes, h->size);";
const REQUEST: &str = "*r = (struct request){.peer = p,";
const PUT: &str = "struct header whole = {.window = id_of(dstMr), .offset = dstOff, .size = size};";

const CHECK: &str = "ginproof check --plugin 'my plugin.so'";

fn copying(size: &str) -> (&'static str, String) {
    (COPY, format!("h->is_get ? bytes : m->bytes, {size});"))
}

fn before(place: &'static str, code: &str) -> (&'static str, String) {
    (place, format!("{code} {place}"))
}

#[rstest]
#[case::one_size(copying("h->size - (h->size == 220 && h->is_get)"), "get (220 B")]
#[case::a_later_context(before(PUT, "if (context == 2) size = 0;"), "context 2)")]
#[case::unaligned_base(
    ("++c->registered, data,", "++c->registered, (char *)((uintptr_t)data & ~1ul),".to_owned()),
    "register window"
)]
fn a_failure_shrinks_to_a_few_steps_that_its_replay_line_takes_again(
    #[case] (from, to): (&str, String),
    #[case] a_step: &str,
) {
    let folder = starter_with(from, &to);
    let report = shell(&folder, &format!("{CHECK} --case random --json"))
        .exits(1)
        .object();
    let [finding] = &report["findings"].as_array().unwrap()[..] else {
        panic!("{report}");
    };
    let steps = Vec::from_iter(text(&finding["detail"]).lines());
    assert!(
        steps.len() <= 6 && steps.iter().any(|it| it.contains(a_step)),
        "{steps:#?}"
    );

    let replay = text(&finding["replay"]);
    shell(&folder, replay).exits(1).shows(steps[0]);
    shell(starter_with("", ""), replay)
        .exits(0)
        .shows("PASS: 1 passed");
}

#[rstest]
#[case::stale_size(&[
    ("struct window *windows;", "struct window *windows, last;"),
    ("*w = (struct window){", "if (c->last.base == data) size = c->last.size; *w = (struct window){"),
    ("*link = (*link)->next;", "c->last = **link; *link = (*link)->next;"),
])]
#[case::short_window_ids(&[("w->id != id", "(uint8_t)w->id != (uint8_t)id")])]
#[case::signal_overwrites_its_first_value(&[(
    "__atomic_fetch_add(",
    "if (*(uint64_t *)word >> 63) *word = 0; __atomic_fetch_add(",
)])]
#[case::refuses_unaligned_gets(&[(REQUEST, "if (whole.is_get && localOff % 2) return 4; *r = (struct request){.peer = p,")])]
fn a_random_run_finds(#[case] edits: &[(&str, &str)]) {
    // To name all of its steps spares the shrinking.
    let line = format!("{CHECK} --case random --steps 0-4000");
    shell(starter_with_all(edits), &line)
        .exits(1)
        .shows("at: random_runs");
}

#[rstest]
#[case::remote_offset(before(REQUEST, "whole.offset = (uint32_t)whole.offset;"))]
#[case::local_offset(before("char *local = locate(", "if (whole.is_get) localOff &= INT_MAX;"))]
#[case::signal_offset(before(REQUEST, "whole.signal_offset = (uint32_t)whole.signal_offset;"))]
#[case::window_size(before("*w = (struct window){", "size = (uint32_t)size;"))]
fn a_number_cut_to_32_bits_fails(#[case] (from, to): (&str, String)) {
    let run = shell(starter_with(from, &to), &format!("{CHECK} --case 4_gib")).exits(1);
    run.shows("at: offsets_go_past_4_gib");
}

#[rstest]
#[case::reads_on(
    &[("r->local + r->sent, piece->size);", "r->local + r->sent, (piece->size + 15) & ~15ul);")],
    "beyond_a_source"
)]
#[case::one_set_owns_the_transport(
    &[("void *rmaCtx) { return RMA_OK; }", "void *rmaCtx) { return shutdown(((struct coll *)rmaCtx)->peers->out, 2) * 0; }")],
    "outlives_the_first"
)]
#[case::connections_share_a_flag(
    &[("struct window {", "static bool closed;\nstruct window {"), ("  free(c);", "free(c); closed = true;"), (REQUEST, "if (closed) abort(); *r = (struct request){.peer = p,")],
    "outlives_another"
)]
#[case::overwrites_a_source(&[("r->whole.is_get && size)", "size)")], "R12")]
#[case::takes_an_early_put_for_a_bad_one(&[("> c->registered || h->", "> c->registered && h->")], "is_usable")]
#[case::repeats_what_it_could_not_answer(&[("p->inbox_state = ANSWERED;", "")], "runs_ahead")]
#[case::repeats_the_last_message(&[("MSG_DONTWAIT) <= 0) return;", "MSG_DONTWAIT) < 0) return;")], "changes_nothing")]
fn a_case_finds(#[case] edits: &[(&str, &str)], #[case] case: &str) {
    let run = shell(starter_with_all(edits), &format!("{CHECK} --case {case}"));
    run.exits(1).shows("0 passed, 0 warned, 1 failed");
}

#[rstest]
#[case::no_range_check(("size <= w->size - offset", "true"), "a_range_that", "R35")]
#[case::no_retry(("if (fd < 0 && errno == EINTR) continue;", ""), "ends_no_wait", "R7")]
#[case::descriptor_0_is_none(("if (p->out >= 0)", "if (p->out > 0)"), "descriptor_0", "R33")]
fn a_case_warns(#[case] (from, to): (&str, &str), #[case] case: &str, #[case] rule: &str) {
    let run = shell(
        starter_with(from, to),
        &format!("{CHECK} --ranks 2 --case {case}"),
    );
    run.exits(0).shows(&format!("{rule} (warning)"));
}

#[test]
fn two_causes_are_two_findings_and_fail_fast_stops_at_the_first() {
    let (copy, overrun) = copying("h->size + (h->size == 1)");
    let folder = starter_with_all(&[
        (copy, &overrun),
        ("== RMA_SIGNAL_INC ? 1 : value", "? value : 0"),
    ]);
    let line = format!("{CHECK} --ranks 2 --case _its_ --json");
    let _ = shell(&folder, &line).finds(&["R11", "R16"]);
    let report = shell(&folder, &format!("{line} --fail-fast")).finds(&["R11"]);
    let last = report["cases"].as_array().unwrap().last().unwrap();
    assert_eq!(last["reason"], "--fail-fast stopped the check");
}

#[test]
fn more_runs_take_further_seeds() {
    // Each run is one call of `connect` on one rank.
    let fails_later = "static int runs; FILE *f = fopen(\"runs\", \"a\"); fputc(0, f); \
                       runs = ftell(f); fclose(f); if (runs == 2) abort(); struct coll *c = calloc(";
    let folder = starter_with_all(&[
        (
            "#include <errno.h>",
            "#include <errno.h>\n#include <stdio.h>",
        ),
        ("struct coll *c = calloc(", fails_later),
    ]);
    let line = format!("{CHECK} --timeout 120 --ranks 1 --case random --runs 5 --seed 41");
    shell(&folder, &line)
        .exits(1)
        .shows("--case random_runs --seed 42\n");
}
