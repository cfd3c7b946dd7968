//! Checks on the lines that tracing-test captures.

/// Each line as its level and its message.
pub fn messages(lines: &[&str]) -> Vec<String> {
    let message = |line: &&str| {
        let [test, _module, text] = line.splitn(3, ": ").collect::<Vec<_>>()[..] else {
            panic!("{line:?} has no message");
        };
        format!("{} {text}", test.split_whitespace().nth(1).unwrap())
    };
    lines.iter().map(message).collect()
}

/// For `logs_assert`: these are all the [`messages`], in order.
pub fn exactly(expected: &[&str]) -> impl Fn(&[&str]) -> Result<(), String> {
    move |lines| {
        assert_eq!(messages(lines), expected);
        Ok(())
    }
}
