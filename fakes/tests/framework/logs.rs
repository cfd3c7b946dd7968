use ginproof_fakes::Rig;
use insta::assert_snapshot;

#[test]
fn warnings_and_info_lines_are_kept_until_they_are_taken() {
    let rig = Rig::new();
    tracing::info_span!("no line").in_scope(|| {
        tracing::error!("broken");
        tracing::warn!(peer = 3, "slow");
        tracing::info!("ready");
        tracing::debug!("chatter");
    });
    let logs = rig.take_logs();
    assert_snapshot!(logs, @"
    ERROR broken
    WARN slow peer=3
    INFO ready
    ");
    assert_eq!(logs.warnings(), ["broken", "slow peer=3"]);
    assert_eq!(logs.lines().len(), 3);
    assert!(rig.take_logs().lines().is_empty());
}

#[test]
fn another_thread_is_captured_only_when_it_asks() {
    let rig = Rig::new();
    let say = |text: &str| tracing::warn!("{text}");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            say("before");
            rig.capturing(|| say("inside"));
            say("after");
        });
    });
    assert_eq!(rig.take_logs().warnings(), ["inside"]);
}

#[test]
fn a_thread_with_no_rig_does_not_silence_a_line_for_the_others() {
    let rig = Rig::new();
    let say = || tracing::warn!("slow");
    std::thread::spawn(say).join().unwrap();
    say();
    let logs = rig.take_logs();
    assert_eq!(logs.warnings(), ["slow"]);
    assert_eq!(logs.lines()[0].level(), "WARN");
}
