//! Writes a file's mutants into its text, by insertions only.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::items::{Declaration, Function, Returns};
use super::spread::{Guest, Seat};
use super::survey::Switch;
use super::{File, Form, Strand};

/// The compiler lists each variable that it reads in its dependency files. A variable with this
/// prefix is read under the same conditions as some mutants, and so shows that they were built.
pub(crate) const MARKER: &str = "GINPROOF_BUILT_";
/// What stands in for a `const`.
pub(super) const BLANK: &str = "     ";
/// Sets off the lints that deleting code sets off.
const CANARY: &str =
    "fn ginproof_canary(mut unused: u8) {} use self::ginproof_canary as ginproof_unused;";

#[derive(Default)]
pub(super) struct Rendered {
    pub text: String,
    /// The stretches that an error can be blamed on, in order.
    pub regions: Vec<(Range<usize>, Owner)>,
    /// Each inserted stretch, in order, and where in the original it went.
    insertions: Vec<(Range<usize>, usize)>,
}

/// Strands are given by their index in the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Owner {
    Mutant(usize),
    /// Code that draws a warning if the strand's constant keeps its value.
    Comparison(usize),
    /// A twin for the constant that has this site.
    Guest(u32),
    Canary,
}

impl Rendered {
    /// Where a byte of the woven text came from, or was inserted.
    pub fn original(&self, offset: usize) -> usize {
        match self.insertions[..self
            .insertions
            .partition_point(|(range, _)| range.start <= offset)]
            .last()
        {
            Some((range, at)) => at + offset.saturating_sub(range.end),
            None => offset,
        }
    }
}

#[derive(Default)]
struct Text(Vec<(String, Option<Owner>)>);

impl Text {
    fn add(&mut self, text: impl Into<String>) -> &mut Self {
        self.0.push((text.into(), None));
        self
    }

    fn owned(&mut self, owner: Owner, text: impl Into<String>) -> &mut Self {
        self.0.push((text.into(), Some(owner)));
        self
    }
}

/// Text before and after a stretch of the original. Stretches nest.
#[derive(Default)]
struct Wrap {
    range: Range<usize>,
    before: Text,
    after: Text,
}

impl Wrap {
    fn round(range: Range<usize>) -> Self {
        Self {
            range,
            ..Self::default()
        }
    }
}

impl File<'_> {
    /// Also numbers the switches. `keywords` are blanked.
    pub(super) fn render(&mut self, keywords: &[Range<usize>]) -> Rendered {
        let mut entries = BTreeMap::<usize, Vec<usize>>::new();
        let mut switches = HashMap::<&Switch, Vec<usize>>::new();
        for (index, strand) in self.strands.iter().enumerate() {
            match (&strand.form, strand.spot.function, &strand.spot.switch) {
                (Form::Value | Form::Copy, Some(function), _) => {
                    entries.entry(function).or_default().push(index)
                }
                (Form::Switch, _, Some(switch)) => switches.entry(switch).or_default().push(index),
                _ => {}
            }
        }
        let mut switches: Vec<_> = switches.into_iter().collect();
        switches.sort_by_key(|(_, arms)| arms[0]);

        // Of two wraps round the same stretch, the earlier is the outer.
        let mut wraps: Vec<_> = self.guests.iter().map(|guest| self.guest(guest)).collect();
        wraps.extend(
            entries
                .iter()
                .map(|(&function, arms)| self.entry(&self.functions[function], arms)),
        );
        wraps.extend(
            switches
                .iter()
                .map(|(switch, arms)| self.switch(switch, arms)),
        );
        wraps.extend((0..self.strands.len()).filter_map(|index| self.twin(index)));
        wraps.extend((!self.strands.is_empty()).then(|| self.appendix()));

        let spread = |index: usize| self.strands[index].form == Form::Spread;
        let number = |index| spread(index).then(|| (self.site(&[index]), 1));
        let mut numbers: Vec<_> = (0..self.strands.len()).map(number).collect();
        for arms in entries
            .values()
            .chain(switches.iter().map(|(_, arms)| arms))
        {
            for (arm, &index) in (1..).zip(arms) {
                numbers[index] = Some((self.site(arms), arm));
            }
        }
        self.strands
            .iter_mut()
            .zip(numbers)
            .for_each(|(strand, number)| strand.switch = number);

        let mut original = self.source.text.clone();
        keywords
            .iter()
            .for_each(|keyword| original.replace_range(keyword.clone(), BLANK));
        assemble(&original, &wraps)
    }

    pub(super) fn site(&self, arms: &[usize]) -> u32 {
        (self.first + arms[0]) as u32
    }

    fn mutated(&self, range: &Range<usize>, strand: &Strand) -> String {
        self.source
            .mutated(range.clone(), &strand.edit, &strand.mutant.replacement)
    }

    fn entry(&self, function: &Function, arms: &[usize]) -> Wrap {
        let mut wrap = Wrap::round(function.body.clone());
        wrap.before
            .add(format!("match __ginproof::pick({}) {{ ", self.site(arms)));
        for (arm, &index) in (1..).zip(arms) {
            let strand = &self.strands[index];
            let value = match (&strand.form, function.returns) {
                (Form::Copy, _) => format!("{{ {} }}", self.mutated(&function.body, strand)),
                (_, Returns::Iterator) => {
                    format!("__ginproof::Either::stub({})", strand.mutant.replacement)
                }
                _ => strand.mutant.replacement.clone(),
            };
            wrap.before
                .add(format!("{arm} => "))
                .owned(Owner::Mutant(index), format!("return {value}"))
                .add(", ");
        }
        wrap.before.add("_ => {} }; ");
        if function.returns == Returns::Iterator {
            wrap.before.add("__ginproof::Either::Real({ ");
            wrap.after.add("})");
        } else if function.has_items {
            wrap.before.add("{ ");
            wrap.after.add("}");
        }
        wrap
    }

    fn switch(&self, switch: &Switch, arms: &[usize]) -> Wrap {
        let mut wrap = Wrap::round(switch.range().clone());
        let pick = format!("__ginproof::pick({})", self.site(arms));
        let &Switch::Round {
            ref expression,
            parenthesized,
        } = switch
        else {
            wrap.after.add(format!(" if {pick} == 0"));
            return wrap;
        };
        let (open, close) = if parenthesized { ("(", ")") } else { ("", "") };
        // An arm that begins with a block would end with it.
        let blocks = ["if", "match", "unsafe", "loop", "const"];
        let mut words = self.source.text[expression.clone()]
            .trim_start_matches(['!', '-', ' '])
            .split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
        let begins_with_block = words
            .next()
            .is_some_and(|word| word.ends_with('{') || blocks.contains(&word.trim_end()));
        let (arm_open, arm_close) = if begins_with_block {
            ("(", ")")
        } else {
            ("", "")
        };
        // The original comes first, so that it sets the type and a mutant gets the error.
        wrap.before
            .add(format!(" {open}match {pick} {{ 0 => {arm_open}"));
        for (arm, &index) in (1..).zip(arms) {
            let pattern = if arm == arms.len() {
                "_".into()
            } else {
                arm.to_string()
            };
            wrap.after.add(format!("{arm_close}, {pattern} => "));
            wrap.after.add(arm_open).owned(
                Owner::Mutant(index),
                self.mutated(expression, &self.strands[index]),
            );
        }
        wrap.after.add(format!("{arm_close} }}{close}"));
        wrap
    }

    /// A function that has lost its `const` needs one too, for a value that isn't constant.
    fn twin(&self, index: usize) -> Option<Wrap> {
        let strand = &self.strands[index];
        let function = strand
            .spot
            .function
            .map(|function| &self.functions[function]);
        let declaration = match (&strand.form, function) {
            (Form::Twin | Form::Value, Some(function)) => function.constant.as_ref()?,
            (Form::Twin | Form::Spread, None) => strand.spot.constant.as_ref()?,
            _ => return None,
        };
        let Declaration {
            text,
            name,
            attributes,
            comparable,
        } = declaration;
        let mut wrap = Wrap::round(text.end..text.end);
        for attribute in attributes {
            wrap.after.add(self.source.one_line(attribute.clone()));
        }
        let (head, tail) = (
            self.source.one_line(text.start..name.start),
            self.mutated(&(name.end..text.end), strand),
        );
        if function.is_some() {
            wrap.after.owned(
                Owner::Mutant(index),
                format!(" {head}_ginproof_{}{tail}", self.first + index),
            );
            return Some(wrap);
        }
        wrap.after
            .add(" const _: () = { ")
            .owned(Owner::Mutant(index), format!("{head}_GINPROOF{tail}"));
        let name = &self.source.text[name.clone()];
        if *comparable && name != "_" {
            let comparison = format!(
                " #[warn(warnings, unconditional_panic)] fn _same() -> u8 {{ 1 / (_GINPROOF != {name}) as u8 }}"
            );
            wrap.after.owned(Owner::Comparison(index), comparison);
        }
        wrap.after.add(" };");
        Some(wrap)
    }

    fn guest(&self, Guest { site, seat, edits }: &Guest) -> Wrap {
        let twin = |range| self.source.edited(range, edits);
        let owner = Owner::Guest(*site);
        match *seat {
            Seat::Import(start) => {
                let name = start..edits[0].0.end;
                let mut wrap = Wrap::round(name.clone());
                wrap.before.add("{");
                wrap.after.owned(owner, format!(", {}}}", twin(&name)));
                wrap
            }
            Seat::Constant(index) => {
                let constant = &self.mentions.constants[index];
                let attributes = constant.attributes.iter().cloned();
                let attributes: String = attributes.map(|it| self.source.one_line(it)).collect();
                let text = format!(
                    " #[doc(hidden)] #[allow(dead_code)] {attributes} {}",
                    twin(&constant.text)
                );
                let mut wrap = Wrap::round(constant.text.end..constant.text.end);
                wrap.after.owned(owner, text);
                wrap
            }
            Seat::Body(index) => {
                let body = &self.functions[index].body;
                let text = format!(
                    "if __ginproof::pick({site}) != 0 {{ return {{ {} }}; }} ",
                    twin(body)
                );
                let mut wrap = Wrap::round(body.clone());
                wrap.before.owned(owner, text);
                wrap
            }
        }
    }

    fn appendix(&self) -> Wrap {
        let end = self.source.text.len();
        let mut wrap = Wrap::round(end..end);
        let mut markers = BTreeMap::from([(2 * self.first, &[][..])]);
        markers.extend(
            self.strands
                .iter()
                .map(|strand| (strand.markers[1], &*strand.spot.conditions)),
        );
        for (number, conditions) in markers {
            wrap.after.add("\n");
            for condition in conditions {
                wrap.after.add(format!(
                    "#[cfg{}] ",
                    self.source.one_line(condition.clone())
                ));
            }
            wrap.after.add(format!(
                "const _: () = {{ let _ = option_env!(\"{MARKER}{number}\"); }};"
            ));
        }
        if !self.denies_unused {
            wrap.after.add("\n").owned(Owner::Canary, CANARY);
        }
        wrap.after.add("\n");
        wrap
    }
}

fn assemble(original: &str, wraps: &[Wrap]) -> Rendered {
    let mut pieces = Vec::new();
    for (
        rank,
        Wrap {
            range,
            before,
            after,
        },
    ) in (0isize..).zip(wraps)
    {
        // At one offset: what closes, inner first, then what opens, outer first.
        let rank = if range.is_empty() { -rank } else { rank };
        pieces.push(((range.start, true, Reverse(range.end), rank), before));
        pieces.push(((range.end, false, Reverse(range.start), -rank), after));
    }
    pieces.sort_by_key(|(order, _)| *order);
    let mut rendered = Rendered::default();
    let mut copied = 0;
    for ((at, ..), Text(parts)) in pieces {
        rendered.text += &original[copied..at];
        copied = at;
        let start = rendered.text.len();
        for (part, owner) in parts {
            let from = rendered.text.len();
            rendered.text += part;
            rendered
                .regions
                .extend(owner.map(|owner| (from..rendered.text.len(), owner)));
        }
        rendered.insertions.push((start..rendered.text.len(), at));
    }
    rendered.text += &original[copied..];
    rendered
}
