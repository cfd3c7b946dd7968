//! What lies behind a range of GPU addresses.

use std::ops::Range;
use std::sync::Arc;

use super::pages::Pages;
use super::physical::Physical;
use super::view::View;

/// Bytes that a GPU can reach. They outlive their addresses, as queued work needs.
pub(crate) enum Extent {
    /// Part of a block.
    Block(View),
    /// Parts of mappings that lie side by side.
    Mapped(Vec<(Arc<Physical>, Range<usize>)>),
}

impl Extent {
    pub fn len(&self) -> usize {
        match self {
            Self::Block(view) => view.len(),
            Self::Mapped(parts) => parts.iter().map(|(_, range)| range.len()).sum(),
        }
    }

    /// Some of the bytes, without allocating pages for any.
    pub fn part(&self, wanted: Range<usize>) -> Option<Self> {
        let parts = match self {
            Self::Block(view) => return view.part(wanted.start, wanted.len()).map(Self::Block),
            Self::Mapped(parts) => parts,
        };
        let (mut cut, mut at) = (Vec::new(), 0);
        for (physical, range) in parts {
            let moved = |index: usize| range.start + index.saturating_sub(at).min(range.len());
            let kept = moved(wanted.start)..moved(wanted.end);
            if !kept.is_empty() {
                cut.push((Arc::clone(physical), kept));
            }
            at += range.len();
        }
        Some(Self::Mapped(cut))
    }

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
