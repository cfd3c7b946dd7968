//! The known bugs, and exactly how each shows on each release.

use std::fmt::Debug;

use ginproof_fakes::FindingKind::{self, Failure, FreedInUse, Leak, Misuse};
use ginproof_fakes::{Finding, KnownBug};
use ginproof_seams::Status;

use super::release::name_of;
use super::symptom::{Symptom, SymptomKind, SymptomSubject};

const ALL: &[u32] = &[22809, 22907, 23004, 23007, 23102, 23203, 23207];
const TO_2_29_7: &[u32] = &[22809, 22907];
const TO_2_30_7: &[u32] = &[22809, 22907, 23004, 23007];
const TO_2_32_3: &[u32] = &[22809, 22907, 23004, 23007, 23102, 23203];
const FROM_2_29_7: &[u32] = &[22907, 23004, 23007, 23102, 23203, 23207];
const FROM_2_30_4: &[u32] = &[23004, 23007, 23102, 23203, 23207];
const FROM_2_30_7_TO_2_32_3: &[u32] = &[23007, 23102, 23203];
const FROM_2_31_2: &[u32] = &[23102, 23203, 23207];

/// Every case that destroys contexts shows the bugs of this one.
const TEARDOWN: &str = "destroy_releases_everything_and_deregisters_first";
const FAILED_CREATE: &str = "a_failed_create_leaves_nothing_behind";
const FAILED_DESTROY: &str = "a_failure_to_end_the_plugins_context_is_reported";
const NO_REQUEST: &str = "a_plugin_that_allows_no_request_is_refused";
const NULL_FLUSH: &str = "a_flush_without_signals_still_names_registered_memory";
const LONG_INLINE: &str = "more_than_8_inline_bytes_are_refused";
const NO_OPERATION_INLINE: &str = "a_mask_with_no_operation_is_an_internal_error[0x0A]";
const ASKS_THE_PLUGIN: &str = "with_no_error_of_its_own_the_proxy_asks_the_plugin";
const OTHER_THREAD: &str = "another_thread_sees_the_error";
const FAILED_PROGRESS: &str = "the_result_of_the_plugins_progress_is_ignored";

const OK: Result<(), Status> = Ok(());

/// An entry for each symptom of each bug.
#[rustfmt::skip]
pub fn known_bugs() -> Vec<KnownBug<Symptom>> {
    let mut bugs = Vec::new();
    let mut bug = |id: &str, title: &str, symptoms: &[(&[u32], &str, Symptom)]| {
        bugs.extend(symptoms.iter().map(|(releases, case, symptom)| KnownBug {
            id: id.into(),
            title: title.into(),
            implementations: releases.iter().copied().map(name_of).collect(),
            case: Some(case.to_string()),
            in_any_case: *case == TEARDOWN,
            symptom: symptom.clone(),
        }));
    };
    bug("G1", "a DMA-BUF descriptor leaks when the plugin refuses twice", &[
        (ALL, "the_second_refusal_is_final_and_both_descriptors_are_closed", leaks(&[(1, "fd")])),
        (ALL, "a_failed_registration_leaves_nothing_behind", sweep(Leak, 3, [0, 0, 1], 1)),
    ]);
    bug("G2", "backend version 0 fails late, and leaks what was made", &[
        (FROM_2_30_7_TO_2_32_3, "an_unknown_layout_is_refused_and_leaves_nothing[0]",
            leaks(&[(1, "ctx"), (7, "heap"), (8, "map"), (8, "mem"), (2, "mr"), (8, "va")])),
    ]);
    bug("G3", "destroying contexts leaks their signal offsets", &[
        (FROM_2_30_7_TO_2_32_3, TEARDOWN, finding(Leak, "signal offsets")),
    ]);
    bug("G4", "maxRecvs can make the queue size no power of two", &[
        (ALL, "a_limit_that_is_no_power_of_two_is_rounded_down", mismatch(96, 64)),
        (ALL, NO_REQUEST, finding(Misuse, "(null, 0) is not live memory of PointerType(1)")),
    ]);
    bug("G5", "a poll batch of 2^31 stops all submission", &[
        (FROM_2_31_2, "a_huge_poll_batch_takes_all_that_is_there", mismatch(0, 40)),
    ]);
    bug("G6", "a counter id is cut to 16 bits", &[
        (FROM_2_29_7, "a_counter_id_keeps_all_its_bits", mismatch((1, 0), (0, 1))),
    ]);
    bug("G7", "a ring stalls at its 2^32nd descriptor", &[
        (&[23203], "a_ring_outlasts_2_to_the_32_descriptors",
            finding(Failure, "the ring stalls after 4294967264 descriptors, with 32 in it")),
    ]);
    bug("G8", "a failure while creating contexts leaks", &[
        (&[22809], FAILED_CREATE, sweep(Leak, 83, [80, 82, 81], 3898)),
        (&[22907], FAILED_CREATE, sweep(Leak, 84, [81, 83, 82], 4105)),
        (&[23004], FAILED_CREATE, sweep(Leak, 84, [81, 83, 82], 4348)),
        (&[23007, 23102], FAILED_CREATE, sweep(Leak, 126, [123, 125, 124], 8242)),
        (&[23203], FAILED_CREATE, sweep(Leak, 127, [124, 126, 125], 8248)),
        (&[23207], FAILED_CREATE, sweep(Leak, 112, [59, 110, 77], 2593)),
        (&[23207], FAILED_CREATE, sweep(Misuse, 112, [10, 0, 10], 20)),
        (&[22809], NO_REQUEST, leaks(&[(4, "heap"), (2, "map"), (2, "mem"), (1, "mr"), (2, "va")])),
        (&[22907], NO_REQUEST, leaks(&[(5, "heap"), (2, "map"), (2, "mem"), (1, "mr"), (2, "va")])),
        (&[23004, 23007, 23102, 23203], NO_REQUEST, leaks(&[(1, "ctx"), (5, "heap")])),
    ]);
    bug("G9", "a flush on a context with no signals has a null handle", &[
        (FROM_2_30_4, NULL_FLUSH, finding(Misuse, "a null window handle")),
        (FROM_2_30_4, NULL_FLUSH, finding(Failure, "the tick failed: InvalidArgument")),
    ]);
    bug("G10", "a half-written descriptor makes the tick spin", &[
        (ALL, "a_half_written_descriptor_is_left_for_a_later_tick[7]", hang()),
        (FROM_2_30_4, "a_half_written_descriptor_is_left_for_a_later_tick[15]", hang()),
        (FROM_2_31_2, "a_half_written_successor_is_no_reason_to_hint", hang()),
    ]);
    bug("G11", "inline staging is freed before it is deregistered", &[
        (TO_2_32_3, TEARDOWN, finding(FreedInUse, "staging")),
    ]);
    bug("G12", "a descriptor that is out of range is carried out", &[
        (FROM_2_29_7, "a_counter_past_the_contexts_own_is_refused",
            finding(Failure, "it was sent, and changed the next context's counter")),
        (FROM_2_29_7, "a_signal_past_the_contexts_own_is_refused",
            finding(Failure, "it was sent, and changed the next context's signal")),
        (&[22907, 23004, 23007, 23102, 23203], LONG_INLINE,
            finding(Failure, "it was sent, with sizes [9] and signals []")),
        (&[23207], LONG_INLINE, finding(Misuse, "9 B at mr#1+760 overrun its 768 B")),
        (&[23207], LONG_INLINE, mismatch(Status::InvalidArgument, Status::Internal)),
        (ALL, "both_signal_bits_at_once_are_refused",
            finding(Failure, "it was sent, with sizes [8] and signals []")),
    ]);
    bug("G13", "when the plugin fails to close something, the rest leaks", &[
        (FROM_2_30_4, "a_failure_to_stop_listening_is_reported", leaks(&[(1, "heap")])),
        (FROM_2_30_4, "a_failure_to_disconnect_is_reported", leaks(&[(1, "heap")])),
        (FROM_2_30_4, "a_failed_connection_leaves_nothing_behind", sweep(Leak, 7, [2, 5, 2], 10)),
        (FROM_2_30_4, FAILED_DESTROY, finding(Leak, "staging")),
        (&[23004], FAILED_DESTROY,
            leaks(&[(6, "heap"), (4, "map"), (4, "mem"), (1, "mr"), (4, "va")])),
        (FROM_2_30_7_TO_2_32_3, FAILED_DESTROY,
            leaks(&[(6, "heap"), (6, "map"), (6, "mem"), (1, "mr"), (6, "va")])),
        (&[23207], FAILED_DESTROY,
            leaks(&[(6, "heap"), (4, "map"), (4, "mem"), (1, "mr"), (2, "pin"), (4, "va")])),
    ]);
    bug("G14", "a descriptor with no operation aborts the process", &[
        (TO_2_30_7, "a_mask_with_no_operation_is_an_internal_error[0x00]", crash(libc::SIGABRT)),
        (&[22907, 23004, 23007], NO_OPERATION_INLINE, crash(libc::SIGABRT)),
    ]);
    let unknown_context = finding(Misuse, "ctx?0 was never acquired");
    bug("G15", "the plugin is asked for errors with the proxy's context, not its own", &[
        (&[23004], ASKS_THE_PLUGIN, unknown_context.clone()),
        (&[23004], ASKS_THE_PLUGIN, mismatch(Err(Status::InvalidArgument), Ok(false))),
        (&[23004], OTHER_THREAD, unknown_context.clone()),
        (&[23004], OTHER_THREAD, mismatch(Err(Status::InvalidArgument), Ok(false))),
        (&[23004], FAILED_PROGRESS, unknown_context),
        (&[23004], FAILED_PROGRESS,
            mismatch((OK, Err(Status::InvalidArgument)), (OK, Ok(false)))),
    ]);
    bug("G16", "a failed test is ignored", &[
        (TO_2_29_7, "a_failed_test_is_a_lasting_error_and_gives_no_credit",
            mismatch((OK, Ok::<_, Status>(false)), (Err(Status::Remote), Ok(true)))),
    ]);
    bug("G17", "destroying contexts leaks their produced indices", &[
        (TO_2_29_7, TEARDOWN, finding(Leak, "produced indices")),
    ]);
    let wild_write = |case| (&[22809][..], case, crash(libc::SIGSEGV));
    bug("G18", "an inline put writes to a wild address", &[
        "an_inline_put_is_sent_from_registered_host_memory[1]",
        "an_inline_put_is_sent_from_registered_host_memory[6]",
        "an_inline_put_is_sent_from_registered_host_memory[7]",
        "an_inline_put_is_sent_from_registered_host_memory[8]",
        "a_put_lands_in_a_region_wherever_that_starts_in_its_block[0]",
        "a_put_lands_in_a_region_wherever_that_starts_in_its_block[4096]",
        "a_put_lands_in_a_region_wherever_that_starts_in_its_block[8184]",
        "inline_values_stay_put_until_they_are_done",
        "a_kernel_sees_signals_arrive_and_can_reset_them[1]",
        NO_OPERATION_INLINE,
        LONG_INLINE,
    ].map(wild_write));
    bug("B9", "the offset allocator never frees alignment padding", &[
        (ALL, "padding_stays_free", finding(Failure, "all was freed, and [1, 16] is still in use")),
    ]);
    bug("B10", "a large shadow object leaks when zeroing it fails", &[
        (ALL, "a_large_object_that_cannot_be_zeroed_is_freed", leaks(&[(1, "dev")])),
    ]);
    bug("B11", "a shadow page whose allocation failed is still used", &[
        (ALL, "a_page_without_memory_is_not_kept",
            finding(Failure, "the next object is not in GPU memory")),
        (ALL, "a_page_without_memory_is_not_kept",
            finding(Misuse, "addr?0 was released but never acquired")),
    ]);
    bug("B12", "a lookup or free in an unused shadow pool crashes", &[
        (ALL, "an_unused_pool_knows_no_object[lookup]", crash(libc::SIGSEGV)),
        (ALL, "an_unused_pool_knows_no_object[free]", crash(libc::SIGSEGV)),
    ]);
    bugs
}

fn finding(kind: FindingKind, subject: &str) -> Symptom {
    Symptom::of_rig(kind, SymptomSubject::Text(subject.into()))
}

fn mismatch<T: Debug>(got: T, expected: T) -> Symptom {
    finding(Failure, &Finding::mismatch(got, expected).subject)
}

fn leaks(counts: &[(usize, &str)]) -> Symptom {
    let counts = counts.iter().map(|&(count, kind)| (kind.into(), count));
    Symptom::of_rig(Leak, SymptomSubject::Resources(counts.collect()))
}

/// `by_mode` counts the `once`, `from` and `kind` faults that show it.
fn sweep(kind: FindingKind, points: usize, by_mode: [usize; 3], findings: usize) -> Symptom {
    let faults = SymptomSubject::Faults {
        points,
        by_mode,
        findings,
    };
    Symptom::of_rig(kind, faults)
}

fn crash(signal: i32) -> Symptom {
    let (kind, subject) = (SymptomKind::Crash, SymptomSubject::Signal(signal));
    Symptom { kind, subject }
}

fn hang() -> Symptom {
    let (kind, subject) = (SymptomKind::Hang, SymptomSubject::Process);
    Symptom { kind, subject }
}
