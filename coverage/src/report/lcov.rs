//! The lines that the gate judged, as an lcov tracefile.

use crate::gate::Results;

pub(super) fn render(results: &Results) -> Option<String> {
    let mut text = String::new();
    for file in results
        .measured
        .as_ref()?
        .files
        .iter()
        .filter(|file| !file.hits.is_empty())
    {
        let share = file.share();
        text += &format!("SF:{}\n", file.path);
        text.extend(
            file.hits
                .iter()
                .map(|(line, hits)| format!("DA:{line},{hits}\n")),
        );
        text += &format!("LF:{}\nLH:{}\nend_of_record\n", share.total, share.covered);
    }
    Some(text)
}
