//! The syntax tree of a file's expanded tokens.
//!
//! It is copied out of tree-sitter, in which finding a parent or a sibling takes a search.

use std::ops::Range;

use tree_sitter::{Language, Parser};

use super::expand::Piece;
use super::lexer::Kind;

struct Entry {
    kind: u16,
    field: Option<u16>,
    is_named: bool,
    pieces: Range<usize>,
    parent: Option<usize>,
    /// Its place among its parent's children.
    place: usize,
    children: Vec<usize>,
}

pub(crate) struct Tree {
    pub pieces: Vec<Piece>,
    pub is_cpp: bool,
    language: Language,
    entries: Vec<Entry>,
}

impl Tree {
    pub fn parse(pieces: Vec<Piece>, is_cpp: bool) -> Self {
        let language = Language::from(match is_cpp {
            true => tree_sitter_cpp::LANGUAGE,
            false => tree_sitter_c::LANGUAGE,
        });
        let (text, starts) = print(&pieces);
        let mut parser = Parser::new();
        parser
            .set_language(&language)
            .expect("the grammar is built in");
        let parsed = parser
            .parse(&text, None)
            .expect("nothing cancels the parser");
        let (mut cursor, mut entries) = (parsed.walk(), Vec::<Entry>::new());
        let mut parent: Option<usize> = None;
        'walk: loop {
            let (node, id) = (cursor.node(), entries.len());
            // The parser may split a token, as it does the `>>` that ends two templates.
            let first = starts
                .partition_point(|&it| it <= node.start_byte())
                .saturating_sub(1);
            let end = starts.partition_point(|&it| it < node.end_byte());
            let place = parent.map_or(0, |it| entries[it].children.len());
            if let Some(parent) = parent {
                entries[parent].children.push(id);
            }
            entries.push(Entry {
                kind: node.kind_id(),
                field: cursor.field_id().map(Into::into),
                is_named: node.is_named(),
                pieces: if node.byte_range().is_empty() {
                    end..end
                } else {
                    first..end
                },
                parent,
                place,
                children: Vec::new(),
            });
            if cursor.goto_first_child() {
                parent = Some(id);
                continue;
            }
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    break 'walk;
                }
                parent = parent.and_then(|it| entries[it].parent);
            }
        }
        Self {
            pieces,
            is_cpp,
            language,
            entries,
        }
    }

    /// Each after its parent, and in the order of the text.
    pub fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        (0..self.entries.len()).map(|id| Node { tree: self, id })
    }
}

/// The text for the parser, and where each piece starts in it. Literals are all spelt alike.
fn print(pieces: &[Piece]) -> (String, Vec<usize>) {
    let (mut text, mut starts) = (String::new(), Vec::new());
    for piece in pieces {
        text.push(' ');
        starts.push(text.len());
        text += match piece.kind {
            Kind::Number => "0",
            Kind::Char => "'a'",
            Kind::String => "\"\"",
            Kind::Word
                if piece
                    .text
                    .contains(|it: char| !it.is_ascii_alphanumeric() && it != '_') =>
            {
                "name"
            }
            _ => &piece.text,
        };
    }
    (text, starts)
}

#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    tree: &'a Tree,
    /// Its place in [`Tree::nodes`].
    pub id: usize,
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl<'a> Node<'a> {
    fn entry(self) -> &'a Entry {
        &self.tree.entries[self.id]
    }

    fn to(self, id: usize) -> Self {
        Self { id, ..self }
    }

    pub fn kind(self) -> &'a str {
        self.tree
            .language
            .node_kind_for_id(self.entry().kind)
            .unwrap_or("ERROR")
    }

    /// What its parent calls it, or nothing.
    pub fn role(self) -> &'a str {
        let name = |id| self.tree.language.field_name_for_id(id);
        self.entry().field.and_then(name).unwrap_or_default()
    }

    pub fn range(self) -> Range<usize> {
        self.entry().pieces.clone()
    }

    pub fn pieces(self) -> &'a [Piece] {
        &self.tree.pieces[self.range()]
    }

    /// Its tokens, with a space only between words.
    pub fn text(self) -> String {
        let mut text = String::new();
        for (index, piece) in self.pieces().iter().enumerate() {
            let follows_word = index > 0 && self.pieces()[index - 1].kind == Kind::Word;
            text.extend([
                if follows_word && piece.kind == Kind::Word {
                    " "
                } else {
                    ""
                },
                &piece.text,
            ]);
        }
        text
    }

    pub fn has(self, text: &str) -> bool {
        self.pieces().iter().any(|it| &*it.text == text)
    }

    pub fn parent(self) -> Option<Self> {
        self.entry().parent.map(|id| self.to(id))
    }

    pub fn parent_kind(self) -> &'a str {
        self.parent().map_or("", Self::kind)
    }

    /// Itself, and then its parents.
    pub fn upwards(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |it| it.parent())
    }

    /// Those that are more than a mark or a keyword.
    pub fn children(self) -> impl DoubleEndedIterator<Item = Self> {
        let all = self.entry().children.iter().map(move |&id| self.to(id));
        all.filter(|it| it.entry().is_named)
    }

    pub fn child(self, role: &str) -> Option<Self> {
        let mut all = self.entry().children.iter().map(|&id| self.to(id));
        all.find(|it| it.role() == role)
    }

    /// The children of its parent that follow it.
    pub fn later(self) -> impl Iterator<Item = Self> {
        let siblings = self.parent().map_or(&[][..], |it| &it.entry().children);
        let later = siblings.get(self.entry().place + 1..).unwrap_or_default();
        later
            .iter()
            .map(move |&id| self.to(id))
            .filter(|it| it.entry().is_named)
    }

    /// Itself, and all below it.
    pub fn descendants(self) -> impl Iterator<Item = Self> {
        let last = |it: &Self| it.entry().children.last().map(|&id| it.to(id));
        let end = std::iter::successors(Some(self), last)
            .last()
            .map_or(0, |it| it.id);
        (self.id..=end).map(move |id| self.to(id))
    }

    pub fn without_parentheses(self) -> Self {
        match (self.kind(), self.children().next()) {
            ("parenthesized_expression", Some(inside)) => inside.without_parentheses(),
            _ => self,
        }
    }

    /// The text of its operator, or nothing.
    pub fn operator(self) -> &'a str {
        let piece = self.child("operator").and_then(|it| it.pieces().first());
        piece.map_or("", |it| &it.text)
    }

    pub fn is_statement(self) -> bool {
        self.kind().ends_with("_statement") || self.kind() == "for_range_loop"
    }
}
