//! Writes a file's mutants into its text, by insertions only.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::items::{Declaration, Function, Returns};
use super::propagate::{Cloned, ConstClone};
use super::spot::Switch;
use super::{File, Form, WovenMutant};
use crate::model::Genre;

/// The compiler lists each variable that it reads in its dependency files. A variable with this
/// prefix is read under the same conditions as some mutants, and so shows that they were built.
pub(crate) const MARKER: &str = "GINPROOF_BUILT_";
/// What stands in for a `const`.
pub(super) const BLANK: &str = "     ";
/// No site has this number.
const NO_SITE: u32 = 1 << 29;

#[derive(Default)]
pub(super) struct Rendered {
    pub text: String,
    /// The stretches that an error can be blamed on, in order.
    pub regions: Vec<(Range<usize>, Owner)>,
    /// Each inserted stretch, in order, and where in the original it went.
    insertions: Vec<(Range<usize>, usize)>,
}

/// Mutants are given by their index in the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Owner {
    Mutant(usize),
    /// Code that draws a warning if the mutant's constant, or constant operands, keep their value.
    Comparison(usize),
    /// A clone made for the constant that has this site.
    ConstClone(u32),
    Canary,
}

impl Rendered {
    /// Where a byte of the woven text came from, or was inserted.
    pub fn original(&self, offset: usize) -> usize {
        let before = (self.insertions).partition_point(|(range, _)| range.start <= offset);
        match self.insertions[..before].last() {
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
        // A macro that has refused every switch may refuse a marker too. Its code then counts as built.
        for woven in self
            .mutants
            .iter_mut()
            .filter(|it| it.spot.in_macro && !it.runs())
        {
            woven.markers[1] = woven.markers[0];
        }
        let mut entries = BTreeMap::<usize, Vec<usize>>::new();
        let mut switches = HashMap::<&Switch, Vec<usize>>::new();
        for (index, woven) in self.mutants.iter().enumerate() {
            match (&woven.form, woven.spot.function, &woven.spot.switch) {
                (Form::Value | Form::Copy, Some(function), _) => {
                    entries.entry(function).or_default().push(index)
                }
                (Form::Switch, _, Some(switch)) => switches.entry(switch).or_default().push(index),
                _ => {}
            }
        }
        let mut switches: Vec<_> = switches.into_iter().collect();
        switches.sort_by_key(|(it, arms)| (!matches!(it, Switch::Statement { .. }), arms[0]));

        // Of two wraps round the same stretch, the earlier is the outer.
        let mut wraps: Vec<_> = self
            .clones
            .iter()
            .map(|clone| self.const_clone(clone))
            .collect();
        wraps.extend((entries.iter()).map(|(&it, arms)| self.entry(&self.functions[it], arms)));
        wraps.extend(switches.iter().map(|(it, arms)| self.switch(it, arms)));
        wraps.extend((0..self.mutants.len()).filter_map(|index| self.shadow(index)));
        wraps.extend(self.markers());
        wraps.extend((!self.mutants.is_empty() && !self.denies_unused).then(|| self.canary()));

        let propagated = |index: usize| self.mutants[index].form == Form::PropagatedConst;
        let number = |index| propagated(index).then(|| (self.site(&[index]), 1));
        let mut numbers: Vec<_> = (0..self.mutants.len()).map(number).collect();
        for arms in entries.values().chain(switches.iter().map(|it| &it.1)) {
            for (arm, &index) in (1..).zip(arms) {
                numbers[index] = Some((self.site(arms), arm));
            }
        }
        for (woven, number) in self.mutants.iter_mut().zip(numbers) {
            woven.switch = number;
        }

        let mut original = self.source.text.clone();
        keywords
            .iter()
            .for_each(|keyword| original.replace_range(keyword.clone(), BLANK));
        assemble(&original, &wraps)
    }

    pub(super) fn site(&self, arms: &[usize]) -> u32 {
        (self.first + arms[0]) as u32
    }

    pub(super) fn mutated(&self, range: &Range<usize>, woven: &WovenMutant) -> String {
        self.source
            .mutated(range.clone(), &woven.edit, &woven.mutant.replacement)
    }

    fn entry(&self, function: &Function, arms: &[usize]) -> Wrap {
        let mut wrap = Wrap::round(function.body.clone());
        wrap.before
            .add(format!("match __ginproof::pick({}) {{ ", self.site(arms)));
        for (arm, &index) in (1..).zip(arms) {
            let woven = &self.mutants[index];
            let value = match (&woven.form, function.returns) {
                (Form::Copy, _) => format!("{{ {} }}", self.mutated(&function.body, woven)),
                (_, Returns::Iterator) => {
                    format!("__ginproof::Either::stub({})", woven.mutant.replacement)
                }
                _ => woven.mutant.replacement.clone(),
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
        let (expression, parenthesized) = match switch {
            Switch::Round {
                expression,
                parenthesized,
            } => (expression, parenthesized),
            Switch::Guard { .. } => {
                wrap.after.add(format!(" if {pick} == 0"));
                return wrap;
            }
            Switch::Statement { expression } => {
                wrap.before.add(format!("match {pick} {{ 0 => {{ "));
                wrap.after.add("; } ");
                for (arm, &index) in (1..).zip(arms) {
                    if self.mutants[index].mutant.genre == Genre::IgnoredError {
                        let text = self.mutated(expression, &self.mutants[index]);
                        wrap.after
                            .add(format!("{arm} => {{ "))
                            .owned(Owner::Mutant(index), text)
                            .add("; } ");
                    }
                }
                wrap.after.add("_ => {} }");
                return wrap;
            }
        };
        let parentheses = |needed| if needed { ("(", ")") } else { ("", "") };
        let (open, close) = parentheses(*parenthesized);
        // An arm that begins with a block would end with it.
        let blocks = ["if", "match", "unsafe", "loop", "const"];
        let mut words = self.source.text[expression.clone()]
            .trim_start_matches(['!', '-', ' '])
            .split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
        let begins_with_block = words
            .next()
            .is_some_and(|word| word.ends_with('{') || blocks.contains(&word.trim_end()));
        let (arm_open, arm_close) = parentheses(begins_with_block);
        // The original comes first, so that it sets the type and a mutant gets the error.
        wrap.before
            .add(format!(" {open}match {pick} {{ 0 => {arm_open}"));
        for (arm, &index) in (1..).zip(arms) {
            let number = arm.to_string();
            let pattern = if arm == arms.len() { "_" } else { &number };
            wrap.after
                .add(format!("{arm_close}, {pattern} => {arm_open}"));
            let woven = &self.mutants[index];
            let text = match woven.mutant.genre {
                // The rest of the edit is the condition, which it never evaluates.
                Genre::Condition => woven
                    .mutant
                    .replacement
                    .trim_start_matches('(')
                    .starts_with("true")
                    .to_string(),
                _ => self.mutated(expression, woven),
            };
            match woven.compared_operands() {
                Some(operands) => {
                    let [left, right] =
                        operands
                            .bytes
                            .clone()
                            .map(|it| match self.source.one_line(it) {
                                flag if operands.are_flags => format!("const {{ {flag}.bits() }}"),
                                number => number,
                            });
                    let comparison = format!(
                        "{{ if __ginproof::pick({NO_SITE}) != 0 {{ #[warn(warnings, unconditional_panic)] let _ = 1 / ({left} & {right} != 0) as u8; }} "
                    );
                    wrap.after
                        .owned(Owner::Comparison(index), comparison)
                        .owned(Owner::Mutant(index), text)
                        .add(" }")
                }
                None => wrap.after.owned(Owner::Mutant(index), text),
            };
        }
        wrap.after.add(format!("{arm_close} }}{close}"));
        wrap
    }

    /// The mutated second declaration of a constant or a `const fn`. A function that has lost its
    /// `const` gets one too, so that a replacement value which isn't constant is still refused.
    fn shadow(&self, index: usize) -> Option<Wrap> {
        let woven = &self.mutants[index];
        let function = self.function_of(woven);
        let declaration = match (&woven.form, function) {
            (Form::ShadowConst | Form::PropagatedConst | Form::Value, Some(function)) => {
                function.constant.as_ref()?
            }
            (Form::ShadowConst | Form::PropagatedConst, None) => woven.spot.constant.as_ref()?,
            _ => return None,
        };
        let Declaration { text, name, .. } = declaration;
        let mut wrap = Wrap::round(text.end..text.end);
        for attribute in &declaration.attributes {
            wrap.after.add(self.source.one_line(attribute.clone()));
        }
        let head = self.source.one_line(text.start..name.start);
        let tail = self.mutated(&(name.end..text.end), woven);
        if function.is_some() {
            let text = format!(" {head}_ginproof_{}{tail}", self.first + index);
            wrap.after.owned(Owner::Mutant(index), text);
            return Some(wrap);
        }
        wrap.after
            .add(" const _: () = { ")
            .owned(Owner::Mutant(index), format!("{head}_GINPROOF{tail}"));
        let name = &self.source.text[name.clone()];
        if declaration.comparable && name != "_" {
            let comparison = format!(
                " #[warn(warnings, unconditional_panic)] fn _same() -> u8 {{ 1 / (_GINPROOF != {name}) as u8 }}"
            );
            wrap.after.owned(Owner::Comparison(index), comparison);
        }
        wrap.after.add(" };");
        Some(wrap)
    }

    fn const_clone(
        &self,
        ConstClone {
            site,
            target,
            edits,
        }: &ConstClone,
    ) -> Wrap {
        let edited = |range| self.source.edited(range, edits);
        let owner = Owner::ConstClone(*site);
        match *target {
            Cloned::Import(start) => {
                let name = start..edits[0].0.end;
                let mut wrap = Wrap::round(name.clone());
                wrap.before.add("{");
                wrap.after.owned(owner, format!(", {}}}", edited(&name)));
                wrap
            }
            Cloned::Argument(start) => {
                let path = start..edits[0].0.end;
                let mut wrap = Wrap::round(path.clone());
                let switch = format!(
                    "(if __ginproof::pick({site}) != 0 {{ {} }} else {{ ",
                    edited(&path)
                );
                wrap.before.owned(owner, switch);
                wrap.after.owned(owner, " })");
                wrap
            }
            Cloned::Constant(index) => {
                let constant = &self.mentions.constants[index];
                let attributes = constant.attributes.iter().cloned();
                let attributes: String = attributes.map(|it| self.source.one_line(it)).collect();
                let item = edited(&constant.text);
                let text = format!(" #[doc(hidden)] #[allow(dead_code)] {attributes} {item}");
                let mut wrap = Wrap::round(constant.text.end..constant.text.end);
                wrap.after.owned(owner, text);
                wrap
            }
            Cloned::Body(index) => {
                let body = &self.functions[index].body;
                let clone = edited(body);
                let text = format!("if __ginproof::pick({site}) != 0 {{ return {{ {clone} }}; }} ");
                let mut wrap = Wrap::round(body.clone());
                wrap.before.owned(owner, text);
                wrap
            }
        }
    }

    /// They go at the end of the file, or into a function that a macro may leave out.
    fn markers(&self) -> Vec<Wrap> {
        let end = self.source.text.len();
        let of_file = self
            .mutants
            .first()
            .map(|it| (it.markers[0], (&[][..], None)));
        let of_mutants = self.mutants.iter().map(|it| {
            let function = self.function_of(it).filter(|_| it.spot.in_macro);
            (it.markers[1], (&*it.spot.conditions, function))
        });
        let marker =
            |(number, (conditions, function)): (usize, (&[Range<usize>], Option<&Function>))| {
                let at = function.map_or(end, |it| it.body.start);
                let mut wrap = Wrap::round(at..at);
                wrap.after.add(if function.is_some() { "" } else { "\n" });
                for condition in conditions {
                    let condition = self.source.one_line(condition.clone());
                    wrap.after.add(format!("#[cfg{condition}] "));
                }
                wrap.after.add(format!(
                    "const _: () = {{ let _ = option_env!(\"{MARKER}{number}\"); }};"
                ));
                wrap
            };
        let markers = BTreeMap::from_iter(of_mutants.chain(of_file));
        markers.into_iter().map(marker).collect()
    }

    /// Sets off the lints that deleting code sets off. Its names differ from file to file, since
    /// `include!` puts several files into one module.
    fn canary(&self) -> Wrap {
        let (end, name) = (
            self.source.text.len(),
            format!("ginproof_canary_{}", self.first),
        );
        let mut wrap = Wrap::round(end..end);
        let canary = format!("fn {name}(mut unused: u8) {{}} use self::{name} as {name}_unused;");
        wrap.after.add("\n").owned(Owner::Canary, canary).add("\n");
        wrap
    }
}

fn assemble(original: &str, wraps: &[Wrap]) -> Rendered {
    let mut pieces = Vec::new();
    for (rank, wrap) in (0isize..).zip(wraps) {
        let (range, before, after) = (&wrap.range, &wrap.before, &wrap.after);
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
            (rendered.regions).extend(owner.map(|owner| (from..rendered.text.len(), owner)));
        }
        rendered.insertions.push((start..rendered.text.len(), at));
    }
    rendered.text += &original[copied..];
    rendered
}
