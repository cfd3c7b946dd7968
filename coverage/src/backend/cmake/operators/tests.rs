//! The mutants of small pieces of code, with no compiler.

use rstest::rstest;

use super::*;
use crate::backend::cmake::syntax::{Arms, Preprocessed, expand, simplify};

fn found(code: &str, is_cpp: bool) -> (Source, Found) {
    let source = Source::new(code.as_bytes());
    // A file without conditions is its own output of `-E -dD`, as far as macros go.
    let output = format!("# 1 \"a\"\n{code}\n");
    let read = Preprocessed::parse(output.as_bytes());
    let (file, names) = (&read.inclusions[0], Names::default());
    let live = Arms::of(&source).live(file);
    let meaning = |name: &str, line| read.macro_at(name, file, line);
    let pieces = expand(&source, &live, &meaning, &|name, it| {
        names.is_quiet_macro(name, it)
    });
    let (tree, scalars) = (
        Tree::parse(simplify(&pieces, is_cpp), is_cpp),
        scalar_types(&source.tokens),
    );
    let around = Surroundings {
        names: &names,
        is_scalar: &|name| scalars.contains(name),
    };
    let found = find(&source, &live, &tree, around);
    (source, found)
}

fn changes(code: &str, is_cpp: bool) -> String {
    let (source, found) = found(code, is_cpp);
    assert!(found.unparsed.is_empty(), "{:?}", found.unparsed);
    let spelt = found
        .candidates
        .iter()
        .map(|it| it.edit.change.spelt(|it| source.one_line(it)));
    let all = Vec::from_iter(spelt.map(|it| String::from_utf8(it.unwrap()).unwrap()));
    all.join("; ")
        .replace("replace ", "")
        .replace(" with ", " > ")
}

#[rstest]
#[case("g(); (void)a; a = b;", "delete g(); delete a = b")]
#[case("a += b % c;", "delete a += b % c; += > -=; % > /")]
#[case("int x = a <= b && !c;", "&& > ||; <= > >; <= > <; delete !")]
#[case("int x = ~a << b | -c;", "| > &; << > >>; delete ~; delete -")]
#[case(
    "int x[4] = {0}, y = -1, z = 0xFF, w = 07u;",
    "-1 > 0; 0xFF > 0xfe; 07u > 010u"
)]
#[case(
    "double x = 0.5f; char c = 'a', d = '\\0'; int t = true;",
    "0.5f > 1.5f; 'a' > 'b'; '\\0' > '\\1'; true > false"
)]
#[case(
    "while (a) { if (b) break; continue; }",
    "condition a > false; condition b > true; condition b > false; delete break"
)]
#[case(
    "for (;;i++) { if (a) goto x; return; } x: goto y; y: return;",
    "condition a > true; condition a > false; delete goto x; delete return"
)]
#[case(
    "switch (a) { case 1: break; case 2: g(); break; default: break; }",
    "delete break; delete g()"
)]
#[case(
    "do {} while (0); static int n = 1; int s = sizeof(a + 1); enum { A = 1 };",
    ""
)]
#[case(
    "if (p) free(p); char *q = malloc(8), *r = 0;",
    "condition p > false; delete free(p)"
)]
#[case(
    "int m = a < b ? a : b;",
    "condition a < b > true; condition a < b > false; < > >="
)]
#[case(
    "assert(a > 1); log_warn(\"%d\", a + 1); if (a) fprintf(stderr, \"x\");",
    ""
)]
#[case(
    "log_append(l, \"x\"); get_info(\"x\"); gpio_assert(a); reserve(b); v.reserve(2);",
    "delete log_append(l, \"x\"); delete get_info(\"x\"); delete gpio_assert(a); delete reserve(b)"
)]
#[case(
    "asm volatile(\"\" : : \"r\"(1)); int __attribute__((aligned(8))) x = va((T) & a);",
    ""
)]
fn both_languages_have_these_mutants(
    #[case] body: &str,
    #[case] expected: &str,
    #[values(false, true)] is_cpp: bool,
) {
    assert_eq!(changes(&format!("void f() {{ {body} }}"), is_cpp), expected);
}

#[rstest]
#[case("int f(int a) { return a; }", "return value a > 0")]
#[case(
    "typedef enum { Ok } R; R f() { return Ok; }",
    "return value Ok > another"
)]
#[case(
    "bool f() { return g(); }",
    "return value g() > true; return value g() > false"
)]
#[case("char *f() { return NULL; return 0; return p; }", "return value p > 0")]
#[case(
    "Status f() { return Status::OK(); return Status(); return s; }",
    "return value s > {}"
)]
#[case(
    "auto f() -> int & { return a; } auto g() { return a; } int h() { abort(); }",
    ""
)]
#[case(
    "struct A { int x = 1; static const int y = 2; int z : 3; virtual void f(int = 4) = 0; A() : x(5) {} };",
    "1 > 2; 5 > 6"
)]
#[case("int g = 1; auto l = [](int a) { h(); };", "delete h()")]
#[case(
    "void f() { A<1 + 2> a; constexpr int n = 3; if constexpr (n > 1) {} auto t = 5ms; }",
    ""
)]
#[case(
    "void f() { auto s = a + \"x\" + b; out << 'a'; std::cerr << 1; }",
    "delete out << 'a'; 'a' > 'b'"
)]
#[case(
    "void f() { k<<<n, m>>>(p); auto x = (p->*q)(); throw E(); }",
    "delete k<<<n, m>>>(p); delete throw E()"
)]
fn types_and_constant_contexts_choose_the_mutants(#[case] code: &str, #[case] expected: &str) {
    assert_eq!(changes(code, true), expected);
}

#[rstest]
#[case::checked(
    "NCCLCHECK(c) do { if ((c) != 0) return; } while (0)",
    "NCCLCHECK(g(a, b));",
    "delete NCCLCHECK(g(a, b)); ignore the error of g(a, b)"
)]
#[case::with_a_label(
    "HIPCHECKGOTO(c, r, l) if ((r = c)) goto l",
    "HIPCHECKGOTO(g(), r, x);",
    "delete HIPCHECKGOTO(g(), r, x); ignore the error of g()"
)]
#[case::a_guard("LOCK(m) Guard g##m(m)", "LOCK(a);", "")]
#[case::two_statements("TWO() a(); b()", "TWO(); for (;;) TWO();", "delete TWO()")]
#[case::a_loop(
    "EACH(i, n) for (i = 0; i < n; i++)",
    "EACH(j, m - k) { g(); }",
    "- > +; delete g()"
)]
#[case::repeated("SQ(x) ((x) * (x))", "int y = SQ(a + b);", "+ > -; + > -")]
#[case::logging(
    "WARN(...) printf(__VA_ARGS__)",
    "WARN(\"%d\", a + 1); if (a > 1) { WARN(\"x\"); }",
    ""
)]
#[case::logging_by_its_body("SAY(x) do { fprintf(stderr, x); } while (0)", "SAY(\"x\");", "")]
#[case::nothing("UNUSED(x) (void)(x)", "UNUSED(a);", "")]
#[case::a_setting("HAS_IT 1", "if (HAS_IT) g();", "delete g()")]
fn a_macro_is_read_by_its_body(
    #[case] definition: &str,
    #[case] body: &str,
    #[case] expected: &str,
) {
    assert_eq!(
        changes(
            &format!("#define {definition}\nvoid f() {{ {body} }}"),
            true
        ),
        expected
    );
}

#[rstest]
#[case::a_whole_chain("int x = a && b /* c */\n && d;", "a && b || d")]
#[case::the_macro_call("int x = 1 * STR(a + b);", "1 / STR(a + b)")]
#[case::round_the_macro("int x = STR(a + b);", "STR(a - b)")]
#[case::an_lvalue("int x = (*p++ = b);", "*p -- = b")]
fn a_copy_is_parsed_as_the_edit_would_be(#[case] body: &str, #[case] copy: &str) {
    let (_, found) = found(
        &format!("#define STR(x) g(#x, x)\nvoid f() {{ {body} }}"),
        true,
    );
    assert_eq!(
        found.candidates[0].site.as_ref().unwrap().copy,
        copy.as_bytes()
    );
}

#[test]
fn functions_have_their_classes_and_sides() {
    let code = "#define GET(n) int n() { return 1; }\nGET(a)\n\
                template <class T> T *A<T>::b() { } struct B { ~B() { } explicit operator bool() { } };\n\
                __global__ void k() { } __host__ __device__ constexpr int c() { }";
    let functions = found(code, true).1.functions;
    let all = Vec::from_iter(
        functions
            .iter()
            .map(|it| (&*it.name, it.is_device, it.is_constexpr)),
    );
    let plain = |name| (name, false, false);
    assert_eq!(
        all,
        [
            plain("a"),
            plain("A::b"),
            plain("B::~B"),
            plain("B::operator bool"),
            ("k", true, false),
            ("c", false, true)
        ]
    );
}

#[rstest]
#[case("(a = g(b), &c)")]
#[case("new T*[n]")]
#[case("alignof(T) + unsigned(a)")]
#[case("typename A<B<C>>::template D<E>{a}")]
#[case("this->operator()(a) + b.operator<<(c)")]
#[case("a ? throw E() : \"b\"_c")]
#[case("(p->T::~T(), delete[] (T*)p, v({a, b}...))")]
#[case("({ using U = typename A::B; static void* t[] = {&&l}; goto *t[i]; l: a; })")]
fn what_the_grammar_lacks_is_still_understood(#[case] code: &str) {
    assert!(changes(&format!("void f() {{ x = {code}; }}"), true).starts_with("delete x = "));
}

#[test]
fn code_that_is_not_understood_is_reported() {
    let (source, found) = found("int a b c;\nvoid f() {\n  g(a @ @ b);\n}", true);
    assert_eq!(
        Vec::from_iter(found.unparsed.iter().map(|it| source.lines_of(it))),
        [3..=3, 3..=3]
    );
}

#[test]
fn an_edit_moves_no_line_and_joins_no_tokens() {
    let (source, found) = found("void f() { x = a*\n*p; }", false);
    let texts = found
        .candidates
        .iter()
        .map(|it| String::from_utf8(it.edit.applied_to(&source)).unwrap());
    assert_eq!(
        Vec::from_iter(texts),
        ["void f() {  {} \n }", "void f() { x = a / \n*p; }"]
    );
}
