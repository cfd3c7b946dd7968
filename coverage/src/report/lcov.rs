//! The lines and branches that the gate judged, as an lcov tracefile.

use crate::gate::Results;
use crate::model::Share;

pub(super) fn render(results: &Results) -> Option<String> {
    let mut text = String::new();
    let files = &results.measured.as_ref()?.files;
    for file in files.iter().filter(|file| !file.hits.is_empty()) {
        let share = file.share();
        text += &format!("SF:{}\n", file.path);
        for (line, counts) in &file.branches {
            text.extend(
                (0..)
                    .zip(counts)
                    .map(|(branch, taken)| format!("BRDA:{line},0,{branch},{taken}\n")),
            );
        }
        if let Share {
            covered,
            total: total @ 1..,
        } = file.branch_share()
        {
            text += &format!("BRF:{total}\nBRH:{covered}\n");
        }
        for (line, hits) in &file.hits {
            text += &format!("DA:{line},{hits}\n");
        }
        text += &format!("LF:{}\nLH:{}\nend_of_record\n", share.total, share.covered);
    }
    Some(text)
}
