//! What lies behind a range of GPU addresses.

use std::ops::Range;
use std::sync::Arc;

use super::pages::{Pages, View};
use super::physical::Physical;

/// Bytes that a GPU can reach. They outlive their addresses, as queued work needs.
pub(crate) enum Extent {
    /// Part of a block.
    Block(View),
    /// Parts of mappings that lie side by side.
    Mapped(Vec<(Arc<Physical>, Range<usize>)>),
}

impl Extent {
    pub fn fill(&self, value: u8) {
        match self {
            Self::Block(view) => view.fill(value),
            Self::Mapped(parts) => {
                for (physical, range) in parts {
                    physical.fill(range.clone(), value);
                }
            }
        }
    }

    pub fn view(&self) -> Option<View> {
        match self {
            Self::Block(view) => Some(view.clone()),
            Self::Mapped(parts) => match &parts[..] {
                [(physical, range)] => physical.view(range.clone()),
                _ => side_by_side(parts),
            },
        }
    }
}

/// A view has to be in one piece, so the parts are mapped once more, in a row.
fn side_by_side(parts: &[(Arc<Physical>, Range<usize>)]) -> Option<View> {
    let total: usize = parts.iter().map(|(_, range)| range.end).sum();
    let row = Pages::reserve(total)?;
    let mut at = row.start().address();
    for (physical, range) in parts {
        // SAFETY: `row` is ours, has room for every part, and nothing points into it yet.
        unsafe { physical.shared()?.part(0, range.end)?.alias_at(at) }?;
        at += range.end as u64;
    }
    let skipped = parts.first()?.1.start;
    View::of(row).part(skipped, total - skipped)
}
