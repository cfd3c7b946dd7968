//! The known bugs, and exactly how each shows on each release.

/// A bug's id, and what it is in one line.
#[derive(Clone, Copy)]
pub struct Bug(pub &'static str, pub &'static str);

/// One symptom of one bug. On its releases, its case must show it.
pub struct Pin {
    pub bug: Bug,
    pub releases: &'static [u32],
    pub case: &'static str,
    pub symptom: &'static str,
    /// Whether other cases may show it too, since any teardown does.
    pub everywhere: bool,
}

const G1: Bug = Bug(
    "G1",
    "a DMA-BUF descriptor leaks when the plugin refuses twice",
);
const G2: Bug = Bug(
    "G2",
    "backend version 0 fails late, and leaks what was made",
);
const G3: Bug = Bug("G3", "destroying contexts leaks their signal offsets");
const G4: Bug = Bug(
    "G4",
    "the queue size is no power of two when maxRecvs is none",
);
const G5: Bug = Bug("G5", "a poll batch of 2^31 stops all submission");
const G6: Bug = Bug("G6", "a counter id is cut to 16 bits");
const G7: Bug = Bug("G7", "a ring stalls at its 2^32nd descriptor");
const G8: Bug = Bug("G8", "a failure while creating contexts leaks");
const G9: Bug = Bug(
    "G9",
    "a flush on a context with no signals has a null handle",
);
const G10: Bug = Bug("G10", "a half-written descriptor makes the tick spin");
const G11: Bug = Bug("G11", "inline staging is freed before it is deregistered");
const G12: Bug = Bug("G12", "a descriptor that is out of range is carried out");
const G13: Bug = Bug(
    "G13",
    "when the plugin fails to close something, the rest leaks",
);
const G14: Bug = Bug("G14", "a descriptor with no operation aborts the process");
const B9: Bug = Bug("B9", "the offset allocator never frees alignment padding");
const B10: Bug = Bug("B10", "a large shadow object leaks when zeroing it fails");
const B11: Bug = Bug("B11", "a shadow page whose allocation failed is still used");
const B12: Bug = Bug("B12", "a lookup or free in an unused shadow pool crashes");

const ALL: &[u32] = &[23007, 23102, 23203, 23207];
const TO_2_32_3: &[u32] = &[23007, 23102, 23203];
const FROM_2_31_2: &[u32] = &[23102, 23203, 23207];

const HANG: &str = "hang: the process hung, and was killed";
const SEGV: &str = "crash: the process crashed with SIGSEGV";
const ABORT: &str = "crash: the process crashed with SIGABRT";

const fn pin(bug: Bug, releases: &'static [u32], case: &'static str, symptom: &'static str) -> Pin {
    Pin {
        bug,
        releases,
        case,
        symptom,
        everywhere: false,
    }
}

impl Pin {
    const fn everywhere(self) -> Self {
        Self {
            everywhere: true,
            ..self
        }
    }
}

#[rustfmt::skip]
pub const PINS: &[Pin] = &[
    pin(G1, ALL, "the_second_refusal_is_final_and_both_descriptors_are_closed",
        "leak: 1 fd"),
    pin(G1, ALL, "a_failed_registration_leaves_nothing_behind",
        "leak at 0 of 3 failure points (from: 0, kind: 1; 1 in all)"),
    pin(G2, TO_2_32_3, "an_unknown_layout_is_refused_and_leaves_nothing[0]",
        "leak: 1 ctx, 7 heap, 8 map, 8 mem, 2 mr, 8 va"),
    pin(G3, TO_2_32_3, "destroy_releases_everything_and_deregisters_first",
        "leak: signal offsets").everywhere(),
    pin(G4, ALL, "a_limit_that_is_no_power_of_two_is_rounded_down",
        "wrong: got 96, expected 64"),
    pin(G4, ALL, "a_plugin_that_allows_no_request_is_refused",
        "misuse: (null, 0) is not live memory of PointerType(1)"),
    pin(G5, FROM_2_31_2, "a_huge_poll_batch_takes_all_that_is_there",
        "wrong: got 0, expected 40"),
    pin(G6, ALL, "a_counter_id_keeps_all_its_bits",
        "wrong: got (1, 0), expected (0, 1)"),
    pin(G7, &[23203], "a_ring_outlasts_2_to_the_32_descriptors",
        "wrong: the ring stalls after 4294967264 descriptors, with 32 in it"),
    pin(G8, &[23007, 23102], "a_failed_create_leaves_nothing_behind",
        "leak at 123 of 126 failure points (from: 125, kind: 124; 8242 in all)"),
    pin(G8, &[23203], "a_failed_create_leaves_nothing_behind",
        "leak at 124 of 127 failure points (from: 126, kind: 125; 8248 in all)"),
    pin(G8, &[23207], "a_failed_create_leaves_nothing_behind",
        "leak at 59 of 112 failure points (from: 110, kind: 77; 2593 in all)"),
    pin(G8, &[23207], "a_failed_create_leaves_nothing_behind",
        "misuse at 10 of 112 failure points (from: 0, kind: 10; 20 in all)"),
    pin(G8, TO_2_32_3, "a_plugin_that_allows_no_request_is_refused",
        "leak: 1 ctx, 5 heap"),
    pin(G9, ALL, "a_flush_without_signals_still_names_registered_memory",
        "misuse: a null window handle"),
    pin(G9, ALL, "a_flush_without_signals_still_names_registered_memory",
        "wrong: the tick failed: InvalidArgument"),
    pin(G10, ALL, "a_half_written_descriptor_is_left_for_a_later_tick[7]",
        HANG),
    pin(G10, ALL, "a_half_written_descriptor_is_left_for_a_later_tick[15]",
        HANG),
    pin(G10, FROM_2_31_2, "a_half_written_successor_is_no_reason_to_hint",
        HANG),
    pin(G11, TO_2_32_3, "destroy_releases_everything_and_deregisters_first",
        "freed in use: staging").everywhere(),
    pin(G12, ALL, "a_counter_past_the_contexts_own_is_refused",
        "wrong: it was sent, and changed the next context's counter"),
    pin(G12, ALL, "a_signal_past_the_contexts_own_is_refused",
        "wrong: it was sent, and changed the next context's signal"),
    pin(G12, TO_2_32_3, "more_than_8_inline_bytes_are_refused",
        "wrong: it was sent, with sizes [9] and signals []"),
    pin(G12, &[23207], "more_than_8_inline_bytes_are_refused",
        "misuse: 9 B at mr#1+760 overrun its 768 B"),
    pin(G12, &[23207], "more_than_8_inline_bytes_are_refused",
        "wrong: got InvalidArgument, expected Internal"),
    pin(G12, ALL, "both_signal_bits_at_once_are_refused",
        "wrong: it was sent, with sizes [8] and signals []"),
    pin(G13, ALL, "a_failure_to_stop_listening_is_reported",
        "leak: 1 heap"),
    pin(G13, ALL, "a_failure_to_disconnect_is_reported",
        "leak: 1 heap"),
    pin(G13, ALL, "a_failed_connection_leaves_nothing_behind",
        "leak at 2 of 7 failure points (from: 5, kind: 2; 10 in all)"),
    pin(G13, ALL, "a_failure_to_end_the_plugins_context_is_reported",
        "leak: staging"),
    pin(G13, TO_2_32_3, "a_failure_to_end_the_plugins_context_is_reported",
        "leak: 6 heap, 6 map, 6 mem, 1 mr, 6 va"),
    pin(G13, &[23207], "a_failure_to_end_the_plugins_context_is_reported",
        "leak: 6 heap, 4 map, 4 mem, 1 mr, 2 pin, 4 va"),
    pin(G14, &[23007], "a_mask_with_no_operation_is_an_internal_error[0x00]",
        ABORT),
    pin(G14, &[23007], "a_mask_with_no_operation_is_an_internal_error[0x0A]",
        ABORT),
    pin(B9, ALL, "padding_stays_free",
        "wrong: all was freed, and [1, 16] is still in use"),
    pin(B10, ALL, "a_large_object_that_cannot_be_zeroed_is_freed",
        "leak: 1 dev"),
    pin(B11, ALL, "a_page_without_memory_is_not_kept",
        "wrong: the next object is not in GPU memory"),
    pin(B11, ALL, "a_page_without_memory_is_not_kept",
        "misuse: addr?0 was released but never acquired"),
    pin(B12, ALL, "an_unused_pool_knows_no_object[lookup]",
        SEGV),
    pin(B12, ALL, "an_unused_pool_knows_no_object[free]",
        SEGV),
];
