//! `report.html`. `scripts/real/gate-page.sh` tries its filters in a browser.

use regex::Regex;

use super::marked::Marked;
use super::reporting::report;
use super::survivors::{survivor, with};
use super::*;

fn all(page: &str, pattern: &str) -> Vec<String> {
    let pattern = Regex::new(pattern).unwrap();
    Vec::from_iter(pattern.captures_iter(page).map(|it| it[1].to_owned()))
}

#[test]
fn files_are_ranked_by_findings_then_by_uncovered_lines() {
    let places = [("b.rs", 1), ("c.rs", 1), ("c.rs", 2)];
    let mut results = with(places.map(|(file, line)| survivor(file, line, true)));
    let named = |path: &str, hits| FileLines {
        path: path.into(),
        ..file(hits, None)
    };
    results.mutation.as_mut().unwrap().outcomes[0].mutant.file = "b.rs".into();
    let files = vec![named("a.rs", &[1]), named("d.rs", &[1, 1, 0])];
    results.measured.as_mut().unwrap().files = files;
    let page = report(results, "report.html");
    let paths = all(&page, r#"class="path">(.*?)<"#);
    assert_eq!(paths, ["c.rs", "b.rs", "d.rs", "a.rs"]);
    // The totals of lines and of mutants, then each file's one bar.
    let widths = all(&page, r#"style="width:(\d+)%""#);
    assert_eq!(widths, ["75", "25", "0", "50", "66", "100"]);
}

#[test]
fn the_filters_offer_the_kinds_and_verdicts_that_the_run_has() {
    let mut equivalent = outcome(7, Verdict::Equivalent);
    equivalent.mutant.genre = crate::model::Genre::Integer;
    let results = with([equivalent, survivor("a.rs", 1, false)]);
    let page = report(results, "report.html");
    let options = all(&page, "<option>([^<]*)").join(", ");
    let expected = "caught, equivalent, never reached, BinaryOperator, Integer";
    assert_eq!(options, expected);
    assert!(page.contains(r#""item" hidden data-kind="Integer" data-state="equivalent""#));
}

#[test]
fn only_survivors_that_fail_the_gate_are_shown_as_failures() {
    let (tree, old) = (Marked::new(json!({})), "fn old() { 1 + 1 }\n");
    tree.accept(old);
    let mut results = tree.run(&format!("fn new() {{ 2 + 2 +/*k*/ 2 }}\n{old}"));
    for (floor, level, tally) in [(None, "fails", "finding"), (Some(1.0), "warns", "warning")] {
        results.mutant_floor = floor;
        let page = report(results.clone(), "report.html");
        assert_eq!(all(&page, r#"class="file (\w+)""#), [level]);
        assert_eq!(all(&page, r#"class="item (\w+)""#), [level]);
        assert!(page.contains(&format!("lib.rs</code><b>1 {tally}</b>")));
        assert!(page.contains(r#"hidden data-kind="BinaryOperator" data-state="accepted""#));
        let marks = all(&page, r#"<tr class="(\w+)"><td colspan"#);
        assert_eq!(marks, ["survivor", "dim"]);
    }
}

#[test]
fn users_text_forms_no_element_and_no_attribute() {
    let text = "\"'><script>x</script>";
    let mut missed = survivor(text, 1, true);
    missed.reached_by = Some(vec![text.into()]);
    missed.mutant.diff = format!("@@\n+{text}\n");
    let mut caught = missed.clone();
    caught.verdict = Verdict::Caught;
    (caught.killed_by, caught.detail) = (Some(text.into()), Some(text.into()));
    let mut results = with([missed, caught]);
    results.sources.insert(text.into(), text.into());
    results.no_verdict = Some(text.into());
    let tests = &mut results.measured.as_mut().unwrap().tests;
    tests.push(test(text, Status::Failed(text.into())));

    let page = report(results, "report.html");
    assert!(page.contains("&quot;&#x27;&gt;&lt;script&gt;x") && !page.contains("\"'"));
    let nonces = all(&page, r"script-src 'nonce-(\w{32})'");
    let scripts = all(&page, "<script(.*?)>");
    assert_eq!(scripts, [format!(" nonce=\"{}\"", nonces[0])]);
}
