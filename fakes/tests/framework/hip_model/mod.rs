//! The race detector against a model, on seeded random programs.

mod model;
mod program;

use std::collections::BTreeSet;

use ginproof_fakes::{FindingKind, Rig};

use program::Program;

const STEPS: usize = 60;

fn seeds() -> std::ops::Range<u64> {
    let count = std::env::var("GINPROOF_MODEL_SEEDS");
    0..count.map_or(250, |count| count.parse().unwrap())
}

#[test]
fn no_race_is_missed_and_none_is_invented() {
    let mut total = 0;
    for seed in seeds() {
        let rig = Rig::new();
        let mut program = Program::new(&rig, seed, true);
        (0..STEPS).for_each(|_| program.step());
        let races = program.end();
        let journal = format!("seed {seed}\n{}", rig.journal());
        let mut found = BTreeSet::new();
        let mut findings = rig.finish().findings;
        // Work that races with the free of pinned memory also writes to it once it has gone.
        let raced = findings.iter().filter(|it| it.detail.contains("freed by"));
        let raced = Vec::from_iter(raced.map(|it| it.subject.clone()));
        findings.retain(|it| it.kind != FindingKind::UseAfterFree || !raced.contains(&it.subject));
        for finding in findings {
            assert_eq!(finding.kind, FindingKind::Race, "{finding}\n{journal}");
            let pair = (finding.earlier_call.unwrap(), finding.call.unwrap());
            assert!(races.contains(&pair), "invented {finding}\n{journal}");
            found.insert(pair.1);
        }
        // Of a call's races with one stream, only the newest is reported.
        let missed = races.iter().find(|(_, later)| !found.contains(later));
        assert_eq!(missed, None, "{journal}");
        total += found.len();
    }
    assert!(total > seeds().count(), "only {total} races were tried");
}

#[test]
fn a_program_with_no_race_gets_the_right_bytes_after_every_wait() {
    for seed in seeds() {
        let rig = Rig::new();
        let mut program = Program::new(&rig, seed, false);
        for _ in 0..STEPS {
            program.step();
            program.assert_bytes(seed);
        }
        program.wait_for_all();
        program.assert_bytes(seed);
        assert_eq!(program.end(), BTreeSet::new());
        let journal = rig.journal();
        assert_eq!(rig.finish().findings, [], "seed {seed}\n{journal}");
    }
}
