//! The comments `// ginproof: skip REASON`, and the code that each is about.

use super::lexer::{Comment, Source};
use super::{outline, text_at};
use crate::model::{SkipComment, Span};

/// C89 has no `//`, so the same words count in `/* */`.
pub(crate) fn skip_comments(text: &str) -> Vec<SkipComment> {
    if !text.contains("ginproof:") {
        return Vec::new();
    }
    let source = Source::new(text.as_bytes());
    let skip = |comment: &Comment| {
        Some(SkipComment {
            line: comment.span.start.line,
            reason: SkipComment::reason_in(&comment.text)?.into(),
            covers: covered(&source, comment),
        })
    };
    source.comments.iter().filter_map(skip).collect()
}

fn covered(source: &Source, comment: &Comment) -> Option<Span> {
    let (tokens, next, line) = (&source.tokens, comment.next, comment.span.start.line);
    let before = tokens[..next].last();
    if before.is_some_and(|it| it.span.end.line == line) {
        return Some(Span::of_line(line));
    }
    let first = tokens
        .get(next)
        .filter(|it| !matches!(&*it.text, "}" | ")" | "]"))?;
    // A `#define` has no mutants, and its comment must not excuse the code below it.
    let mut directives = source.directives.iter().filter(|it| it.next == next);
    if directives.any(|it| *it.lines.end() >= line && it.name() == "define") {
        return None;
    }
    let starts_statement = matches!(
        text_at(tokens, next.wrapping_sub(1)),
        "" | ";" | "{" | "}" | ":" | ")" | "else" | "do"
    );
    Some(
        match starts_statement && first.span.start.line > comment.span.end.line {
            true => source.span_of(&(next..outline::statement_end(tokens, next))),
            false => Span::of_line(first.span.start.line),
        },
    )
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    /// `@` stands for the comment.
    #[rstest]
    #[case::its_own_line("int f() { @\n  return 1;\n}", &[1])]
    #[case::a_function("@\nint f()\n{\n}\nint g() {}", &[2, 3, 4])]
    #[case::a_constructor("@\nA::A() : a{1}\n{\n}\nint g() {}", &[2, 3, 4])]
    #[case::a_statement("{\n@\nf(a,\nb);\ng();\n}", &[3, 4])]
    #[case::both_branches("{\n@\nif (a) x = 1;\nelse {\n}\ng();\n}", &[3, 4, 5])]
    #[case::one_branch("{ if (a)\n@\nf();\nelse g();\n}", &[3])]
    #[case::a_loop("{\n@\ndo {\n} while (a);\nwhile (b) {}\n}", &[3, 4])]
    #[case::a_value("{\n@\nauto a = A{1}\n+ 2;\ng();\n}", &[3, 4])]
    #[case::in_an_expression("{ f(a,\n@\nb,\nc);\n}", &[3])]
    #[case::at_the_end_of_a_block("{\n@\n}\nint g() {}", &[])]
    #[case::before_a_macro("@\n#define A 1\nint g() {}", &[])]
    #[case::at_the_end_of_the_file("int f() {}\n@", &[])]
    fn a_comment_covers_its_line_or_what_follows(
        #[case] source: &str,
        #[case] lines: &[usize],
        #[values("// ginproof: skip é, why", "/* ginproof: skip é, why */")] comment: &str,
    ) {
        let [comment] = skip_comments(&source.replace('@', comment))
            .try_into()
            .unwrap();
        assert_eq!(Vec::from_iter(comment.lines()), lines);
        assert_eq!(comment.reason, "é, why");
    }

    #[test]
    fn a_string_is_no_comment() {
        assert_eq!(
            skip_comments("f(\"// ginproof: skip a\", R\"(\n// ginproof: skip b\n)\");"),
            []
        );
    }
}
