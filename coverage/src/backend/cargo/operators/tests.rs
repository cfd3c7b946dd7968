use rstest::rstest;

use super::*;
use crate::backend::cargo::syntax::SourceText;
use crate::model::Mutant;

/// The changes that `operator` makes in `text`, each with its replacement.
fn found(text: &str, operator: Operator) -> Vec<(String, String)> {
    let mut source = SourceText::from_bytes(text.as_bytes());
    let file = source.parse().unwrap();
    let edits = edits(
        &source,
        &file,
        &Declarations::of([&file], &[]),
        &["skipped".into()],
    );
    let edits = edits.into_iter().filter(|it| it.operator == operator);
    edits.map(|it| (it.change, it.replacement)).collect()
}

fn changes(text: &str, operator: Operator) -> String {
    Vec::from_iter(found(text, operator).into_iter().map(|it| it.0)).join("; ")
}

#[rstest]
#[case::calls_and_assignments(
    "a(); b.c(); d = e; f += g; h.await; i == j;",
    "a(); b.c(); d = e; f += g; h.await"
)]
#[case::a_value_that_is_used("let x = a(); return b();", "")]
#[case::the_last_of_a_body_without_a_value("a()", "a()")]
#[case::arms_of_a_statement(
    "match x { A => a(), _ => { b() } } let y = match x { _ => c() };",
    "a(); b()"
)]
#[case::branches_whose_value_is_dropped(
    "if x { a() } else { b() }; if x { c() };",
    "a(); b(); c()"
)]
#[case::loops("for _ in x { a() } loop { b() }", "a(); b()")]
#[case::in_unsafe_and_closures("unsafe { a() }; let _ = || { b(); c() };", "a(); b()")]
#[case::an_initialisation("let x; x = 1; let (y, z); (y, z) = p; x.a = 2;", "x.a = 2")]
#[case::what_a_closure_keeps("let _ = move || { drop(a); b(); }; drop(c);", "b(); drop(c)")]
#[case::namesakes_of_exits("t.abort(); exit(); fn exit() {}", "t.abort(); exit()")]
#[case::a_result_that_is_dropped("let _ = a(); let _: u8 = b();", "a()")]
#[case::a_failure_that_is_logged(
    "if let Err(e) = a() { warn!() } if let Some(e) = b() { warn!() }",
    "if let Err(e) = a() { warn!() }"
)]
#[case::exits("std::process::exit(1); die(); fn die() -> ! { loop {} }", "")]
#[case::hints(
    "v.reserve(9); cold_path(); hint::spin_loop(); unsafe { assert_unchecked(a) };",
    ""
)]
#[case::a_namesake_of_a_hint("ring.reserve(); fn reserve() {}", "ring.reserve()")]
#[case::logging_and_assertions("log_it(); assert_sorted(v); warn!(); assertion();", "assertion()")]
#[case::skipped_calls("skipped(); a.skipped()?;", "")]
#[case::the_only_step_of_a_loop(
    "while i < n { a += 1; i += 1; } while j < n { if x { break } j += 1; }",
    "a += 1; j += 1"
)]
#[case::attributes("#[cfg(unix)] a(); #[mutants::skip] b();", "a()")]
#[case::broken_lines("a\n    .b(\n        c, // Why.\n    );", "a.b(c)")]
fn statements(#[case] body: &str, #[case] deleted: &str) {
    let changes = changes(&format!("fn f() {{ {body} }}"), Operator::Statements);
    assert_eq!(changes.replace("delete ", ""), deleted);
}

#[rstest]
#[case::a_statement("fn f() -> R { a()?; b() }", &["let _ = a()"])]
#[case::an_arm("fn f() -> R { match x { _ => a()? } b() }", &["_ = a()"])]
#[case::a_dropped_value("fn f() -> R { let _ = a()?; b() }", &["_ = a()"])]
#[case::a_value("fn f() -> R { let x = a()?; Ok(b()?) }", &[])]
#[case::a_formatter("fn show() -> fmt::Result { write!(f, \"\")?; Ok(()) }", &[])]
fn errors(#[case] text: &str, #[case] edits: &[&str]) {
    assert_eq!(
        Vec::from_iter(found(text, Operator::Errors).into_iter().map(|it| it.1)),
        edits
    );
}

#[rstest]
#[case("if a < b { c() }", &["true || (a < b)", "false && (a < b)"])]
#[case::a_loop("while a { c() }", &["false && (a)"])]
#[case::a_chain("if let A = a && b { c() }", &["(true || (b))", "(false && (b))"])]
#[case::a_pattern("if let A = a { c() }", &[])]
#[case::the_build("if cfg!(unix) { c() }", &[])]
#[case::only_logging("if a { warn!() } else { debug_assert!(b); }", &[])]
#[case::more_than_logging("if a { warn!() } else { c() }", &["true || (a)", "false && (a)"])]
fn conditions(#[case] body: &str, #[case] edits: &[&str]) {
    let found = found(&format!("fn f() {{ {body} }}"), Operator::Conditions);
    assert_eq!(Vec::from_iter(found.into_iter().map(|it| it.1)), edits);
}

#[rstest]
#[case::radix_and_suffix("fn f() { g(7, 0x0f_u8, 0b1, 0o7, 1.0, 1f32) }", "8 0x10u8 0b10 0o10")]
#[case::limits(
    "fn f() { g(255, 127, -128, 0xffff_ffff, 256) }",
    "254 126 127 0xfffffffe 257"
)]
#[case::fill_values("fn f() { g([0; 4]); v.resize(2, 0); }", "3")]
#[case::padding("fn f() { g([4, 0, 0, 0], [6, 0, 0]) }", "5 7 1 1")]
#[case::a_time("fn f() { Timespec { tv_sec: 1 }; Other { a: 2 } }", "3")]
#[case::an_output(
    "fn f() { let mut a = 0; let mut b = 4; unsafe { g(&raw mut a) }; g(&mut b) }",
    "5"
)]
#[case::hints(
    "fn f() { g(Vec::with_capacity(8), Duration::from_secs(1)) } fn size_hint() { 1 }",
    ""
)]
#[case::patterns_but_not_guards("fn f() { match x { 1 | 2..=3 if y > 7 => (), _ => () } }", "8")]
#[case::types("fn f(a: [u8; 2]) { g::<3>() } static S: u8 = 4; enum E { A = 5 }", "")]
#[case::constants("const A: u8 = 1; impl T { const B: u8 = 2; } const _: u8 = 7;", "2 3")]
#[case::sizes("const A: usize = 1; const B: usize = A; struct S([u8; B]);", "")]
#[case::in_an_attribute("const A: u8 = 1; #[error(\"{A}\")] struct S;", "")]
#[case::a_table("const T: &[u8] = &[1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,8];", "2 9")]
#[case::in_a_macro(
    "m! { if #[cfg(a)] { fn f() { 1 } const A: u8 = 5; } } impl T { m! { fn g() { 2 } } }",
    "2 3"
)]
#[case::skipped(
    "#[mutants::skip] fn f() { 1 } #[cfg_attr(test, mutants::skip)] mod m { fn f() { 1 } }",
    ""
)]
#[case::tests("#[tokio::test] fn f() { 1 }", "")]
fn integers(#[case] text: &str, #[case] values: &str) {
    let found = found(text, Operator::Integers).into_iter().map(|it| it.1);
    assert_eq!(Vec::from_iter(found).join(" "), values);
}

#[test]
fn a_boolean_is_flipped_unless_it_is_the_whole_body() {
    let text = "fn f() -> bool { true } fn g() { h(false) }";
    assert_eq!(changes(text, Operator::Booleans), "replace false with true");
}

#[test]
fn a_boundary_moves_where_cargo_mutants_leaves_it() {
    let text = "fn f() { g(a <= b, a >= b, a < b, a > b) }";
    assert_eq!(
        changes(text, Operator::Boundaries),
        "replace <= with <; replace >= with >"
    );
}

#[rstest]
#[case::a_function("g(x, y, z)", "fn g(a: u8, b: u8, c: u16) {}", "y, x")]
#[case::a_method("s.g(x, y)", "impl S { fn g(&self, a: u8, b: u8) {} }", "y, x")]
#[case::a_method_by_its_path("S::g(s, x, y)", "impl S { fn g(&self, a: u8, b: u8) {} }", "y, x")]
#[case::namesakes_that_differ(
    "g(x, y)",
    "fn g(a: u8, b: u8) {} mod m { fn g(a: u8, b: i8) {} }",
    ""
)]
#[case::any_two_types("g(x, y)", "fn g(a: impl T, b: impl T) {}", "")]
#[case::the_same_text("g(x, x)", "fn g(a: u8, b: u8) {}", "")]
#[case::own_parameters("foreign(p, q, r)", "", "q, p")]
#[case::a_shadowed_parameter("let q = h(); foreign(p, q)", "", "")]
#[case::either_order("max(p, q)", "", "")]
fn arguments(#[case] body: &str, #[case] rest: &str, #[case] swapped: &str) {
    let text = format!("fn f(p: u8, q: u8, r: i8) {{ {body} }} {rest}");
    let found = found(&text, Operator::Arguments).into_iter().map(|it| it.1);
    assert_eq!(Vec::from_iter(found).join(" "), swapped);
}

/// The mutant replaces the code between the two `$`.
#[rstest]
#[case("$0x00$", "0", true)]
#[case("$Ok(1_u8)$", "Ok(1)", true)]
#[case("$0x01$", "0", false)]
#[case("$(1)$", "[1]", false)]
#[case("A $|$ B", "^", true)]
#[case("A $|$ B", "&", false)]
#[case("A $|$ BOTH", "^", false)]
#[case("BOTH | A $|$ B", "^", true)]
#[case("A | B $|$ B", "^", false)]
#[case("A $|$ Self::B", "^", true)]
#[case("A $|$ libc::B", "^", false)]
#[case("A $|$ TWICE", "^", false)]
#[case::namesakes("const M: u32 = 3; mod n { const M: u32 = 1; } A $|$ M", "^", false)]
#[case::a_traits("trait T { const A: u32 = 2; } A $|$ B", "^", false)]
#[case::a_macros("m! { const A: u32 = 2; } A $|$ B", "^", false)]
#[case::an_import("use other::A; A $|$ B", "^", false)]
#[case::a_static("static A: u32 = 2; A $|$ B", "^", false)]
#[case::a_parameter("fn g<const A: u32>() -> u32 { A $|$ B }", "^", false)]
#[case("A $|$ x", "^", false)]
#[case("(x << 8) $|$ u32::from(byte)", "^", true)]
#[case("(byte as u32) << 16 $|$ u32::from(byte) << 8", "^", true)]
#[case("((signed & 1) << 7) as u32 $|$ 0x100", "^", false)]
#[case("(x << 7) $|$ byte as u32", "^", false)]
#[case("(x << 8) $|$ signed as u32", "^", false)]
#[case("(x << 8) $|$ (signed & 0x7f) as u32", "^", true)]
#[case("(x << 8) $|$ (byte as i8) as u32", "^", false)]
#[case("(x & 0xf0) $|$ (x & 0x0f)", "^", true)]
#[case("let y = x & 1; y $|$ B", "^", true)]
#[case("let mut y = x & 1; y $|$ B", "^", false)]
#[case("let y = x & 1; |y| y $|$ B", "^", false)]
#[case("A $|$ if c { B } else { 0 }", "^", true)]
#[case("A $|$ if c { B } else { 1 }", "^", false)]
#[case("x $<<$ (A - 1)", ">>", true)]
#[case("x $<<$ A", ">>", false)]
#[case("x $>>$ 0", "<<", true)]
#[case("x $+$ 0", "-", true)]
#[case("0 $+$ x", "-", false)]
#[case("x $-$ 0", "+", true)]
#[case("x $*$ A", "/", true)]
#[case("x $*$ B", "/", false)]
#[case("x $/$ 1", "*", true)]
#[case("x $>>$ A", "<<", false)]
#[case("x $-$ A", "+", false)]
#[case("x $/$ B", "*", false)]
#[case("x $+$ (A + B - 3)", "-", true)]
#[case("x $+$ (B * B - 4)", "-", true)]
#[case("x $+$ ((BOTH | A) - 2)", "-", false)]
#[case::the_whole_sum("A + B $|$ A", "^", false)]
#[case::a_bound_name("let y = x & 2; A $|$ if let Some(y) = c { y } else { 0 }", "^", false)]
#[case::both_branches("A $|$ if c { 1 } else { 1 }", "^", false)]
#[case::both_operands("A $|$ (x & 1 | x & 1)", "^", false)]
#[case::either_operand("A $|$ (x & 2 ^ x & 1)", "^", false)]
#[case::a_signed_conversion("(x << 8) $|$ Other::from(byte)", "^", false)]
#[case::an_inner_name("{ let x = 2; } A $|$ x", "^", false)]
#[case::a_pattern("let y = 2; let (y, _) = c; A $|$ y", "^", false)]
#[case::a_typed_name("let y = 2; let y: u32 = x; A $|$ y", "^", false)]
#[case::an_inner_pattern("let y = 2; for a @ (y, _) in c { A $|$ y; }", "^", false)]
#[case::a_bool("fn g(on: bool) { B $|$ on as u32 }", "^", true)]
#[case::a_bool_is_one("fn g(on: bool) { A $|$ on as u32 }", "^", false)]
#[case::sign_of_i16("((x & 1) << 15) as u64 $|$ 1 << 16", "^", false)]
#[case::sign_of_i32("((x & 1) << 31) as u64 $|$ 1 << 32", "^", false)]
#[case::sign_of_i64("(x & 1) << 63 $|$ 1 << 64", "^", false)]
fn equivalence(#[case] body: &str, #[case] replacement: &str, #[case] is_proven: bool) {
    let text = format!(
        "const A: u32 = 1; const B: u32 = 1 << 1; const BOTH: u32 = A | B;
        const TWICE: u32 = 2; mod m {{ const TWICE: u32 = 1; }}
        fn f(x: u32, byte: u8, signed: i8) {{ {body} }}"
    );
    let range = text.find('$').unwrap()..text.rfind('$').unwrap() - 1;
    let mut source = SourceText::from_bytes(text.replace('$', "").as_bytes());
    let file = source.parse().unwrap();
    let mutant = Mutant {
        name: String::new(),
        package: String::new(),
        file: String::new(),
        function: None,
        span: source.span(range),
        replacement: replacement.into(),
        genre: if body.starts_with('$') {
            Genre::FnValue
        } else {
            Genre::BinaryOperator
        },
        diff: String::new(),
    };
    let proofs = Proofs::of(&file, &Declarations::of([&file], &[]));
    assert_eq!(proofs.covers(&source, &mutant), is_proven);
}
