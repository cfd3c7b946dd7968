//! Heap blocks and file descriptors that leak only because a call failed.

use std::collections::HashMap;

use ginproof_fakes::FindingKind::Leak;
use ginproof_hip::leftovers::{Leftovers, LostBlocks};
use ginproof_hip::log::Record;
use ginproof_hip::stack::Frame;

use super::run::Run;
use super::symptom::{Kind, Symptom};

/// The [`Symptom::source`] of a heap block.
pub const HEAP: &str = "heap block";

/// What the processes of the run with no fault left behind.
pub struct Usual<'a> {
    /// The most blocks that one process lost from each call stack.
    heap: Option<HashMap<&'a [Frame], usize>>,
    /// Those of each process.
    descriptors: Vec<&'a [String]>,
}

impl<'a> Usual<'a> {
    pub fn of(baseline: &'a Run) -> Self {
        let mut heap = None::<HashMap<_, _>>;
        for lost in leftovers(baseline).filter_map(|it| it.heap.as_deref()) {
            let most = heap.get_or_insert_default();
            for (stack, (count, _)) in by_stack(lost) {
                let most = most.entry(stack).or_insert(0);
                *most = count.max(*most);
            }
        }
        let descriptors = leftovers(baseline).filter_map(|it| it.descriptors.as_deref());
        let descriptors = descriptors.collect();
        Self { heap, descriptors }
    }

    /// What a process of `run` left beyond that. If nothing is known of the run with no fault, it
    /// is `unchecked` itself.
    pub fn exceeded_in(&self, run: &Run) -> Vec<Symptom> {
        let mut symptoms = Vec::new();
        for left in leftovers(run).filter(|_| run.failed().is_some()) {
            symptoms.extend(self.new_blocks(left.heap.as_deref().unwrap_or_default()));
            symptoms.extend(self.new_descriptors(left.descriptors.as_deref().unwrap_or_default()));
        }
        // A sanitizer that has made a report keeps its pipes to the symbolizer.
        symptoms.retain(|it| run.sanitizer_log.is_empty() || it.source != "descriptor (pipe)");
        (symptoms.iter_mut()).for_each(|it| it.follows_a_fault = true);
        symptoms
    }

    fn new_blocks(&self, lost: &[LostBlocks]) -> impl Iterator<Item = Symptom> {
        by_stack(lost).into_iter().filter_map(|(stack, totals)| {
            let (count, bytes) = totals;
            let usual = self.heap.as_ref()?.get(stack).copied().unwrap_or(0);
            let about = if bytes % count == 0 { "" } else { "about " };
            let subject = format!("a heap block ({about}{} B)", bytes / count);
            // The allocation belongs to the code that called `operator new`.
            let is_cpp = |it: &&Frame| ["/libstdc++.", "/libc++"].map(|n| it.file.contains(n));
            let own = stack.iter().skip_while(|it| is_cpp(it).contains(&true));
            (count > usual).then(|| Symptom {
                source: HEAP.to_owned(),
                detail: "is still live".to_owned(),
                stack: own.cloned().collect(),
                count: count - usual,
                ..Symptom::new(Kind::Rig(Leak), subject)
            })
        })
    }

    fn new_descriptors(&self, open: &[String]) -> Vec<Symptom> {
        let mut rest = Vec::from_iter(open);
        // A group is named by its first, which should be one that is new.
        rest.sort_by_key(|it| self.descriptors.iter().any(|usual| usual.contains(it)));
        let mut symptoms = Vec::new();
        while let Some(&first) = rest.first() {
            let count = rest.extract_if(.., |it| are_alike(first, it)).count();
            let count_in = |all: &&[String]| all.iter().filter(|it| are_alike(first, it)).count();
            let usual = self.descriptors.iter().map(count_in).max().unwrap_or(count);
            let kind = kind_of(first);
            let subject = match kind {
                "file" => format!("a descriptor of {first}"),
                kind => format!("a descriptor ({kind})"),
            };
            symptoms.extend((count > usual).then(|| Symptom {
                source: format!("descriptor ({kind})"),
                detail: "is still open".to_owned(),
                count: count - usual,
                ..Symptom::new(Kind::Rig(Leak), subject)
            }));
        }
        symptoms.sort_by(|a, b| a.source.cmp(&b.source));
        symptoms
    }
}

/// For a process that could not list them.
pub fn unknown(run: &Run) -> Option<Symptom> {
    let is_partial = leftovers(run).any(|it| it.heap.is_none() || it.descriptors.is_none());
    let text = "a process could not list its heap blocks or descriptors, for lack of memory, \
                of a free descriptor or of /proc";
    is_partial.then(|| Symptom::new(Kind::Unchecked, text))
}

fn leftovers(run: &Run) -> impl Iterator<Item = &Leftovers> {
    run.logs.iter().flatten().filter_map(|it| match it {
        Record::Left(leftovers) => Some(leftovers),
        _ => None,
    })
}

/// The count and the bytes, in an order that addresses don't change. The tracker's stacks may
/// differ only in frames that the log leaves out.
fn by_stack(lost: &[LostBlocks]) -> Vec<(&[Frame], (usize, usize))> {
    let mut totals = HashMap::<_, (usize, usize)>::new();
    for blocks in lost {
        let (count, bytes) = totals.entry(&blocks.stack[..]).or_default();
        (*count, *bytes) = (*count + blocks.count, *bytes + blocks.bytes);
    }
    let mut totals = Vec::from_iter(totals);
    let addresses = |stack: &[Frame]| Vec::from_iter(stack.iter().rev().map(|it| it.address));
    totals.sort_by_cached_key(|(stack, _)| addresses(stack));
    totals
}

/// `socket`, `pipe`, `eventfd` and the like, or `file`.
fn kind_of(target: &str) -> &str {
    match target.split_once(':') {
        Some(("anon_inode", kind)) => kind.trim_matches(['[', ']']),
        Some(("/memfd", _)) => "memfd",
        Some((kind, _)) if !kind.starts_with('/') => kind,
        _ => "file",
    }
}

/// Whether two descriptors may be the same one in two runs. Temporary files have new names each
/// time, and so may a folder above them.
fn are_alike(a: &str, b: &str) -> bool {
    fn folders(path: &str) -> Vec<&str> {
        let parent = path.rsplit_once('/').unwrap_or_default().0;
        parent.split('/').collect()
    }
    if (kind_of(a), kind_of(b)) != ("file", "file") {
        return kind_of(a) == kind_of(b);
    }
    let (a, b) = (folders(a), folders(b));
    let pairs = a.iter().zip(&b).enumerate();
    let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    match Vec::from_iter(pairs.filter(|(_, (a, b))| a != b))[..] {
        _ if a.len() != b.len() => false,
        [] => true,
        // As `mkdtemp` or a process id makes them, which is never at the root.
        [(2.., (a, b))] => letters(a) == letters(b) || (a.len() == b.len() && a.len() >= 6),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case("socket:[1]", "socket:[22]", true)]
    #[case("socket:[1]", "pipe:[1]", false)]
    #[case("anon_inode:[eventfd]", "anon_inode:[eventpoll]", false)]
    #[case("/memfd:a (deleted)", "/a", false)]
    #[case("/tmp/a:b", "/tmp/c (deleted)", true)]
    #[case("/tmp/x-Ab3dEf/log", "/tmp/x-zz91Qa/log", true)]
    #[case("/proc/99/maps", "/proc/100/maps", true)]
    #[case("/dev/null", "/tmp/null", false)]
    #[case("/var/log/a", "/var/lib/a", false)]
    #[case("/tmp/a", "/tmp/a/b", false)]
    fn descriptors_are_compared_by_type_or_folder(
        #[case] a: &str,
        #[case] b: &str,
        #[case] alike: bool,
    ) {
        assert_eq!(super::are_alike(a, b), alike);
    }
}
