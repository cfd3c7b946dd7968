//! How the verbs' numbers read.

use ginproof_seams::verbs::{Errno, LinkLayer, WorkError};

#[test]
fn a_work_error_is_explained_by_its_number_in_ibv_wc_status() {
    let lines = [1, 4, 5, 9, 10, 12, 2].map(|status| WorkError(status).to_string());
    insta::assert_snapshot!(lines.join("\n"), @"
    status 1 (the message is too long)
    status 4 (the local memory is not registered)
    status 5 (the queue pair had failed)
    status 9 (the peer refused it)
    status 10 (the remote memory is not registered)
    status 12 (the peer did not answer)
    status 2 (see enum ibv_wc_status)
    ");
}

#[test]
fn an_errno_reads_as_the_system_words_it() {
    assert_eq!(Errno::INVALID.to_string(), "Invalid argument (os error 22)");
}

#[test]
fn a_link_layer_has_its_usual_name_and_can_be_padded() {
    let names = format!("{} {:5}|", LinkLayer::InfiniBand, LinkLayer::Ethernet);
    assert_eq!(names, "InfiniBand RoCE |");
}
