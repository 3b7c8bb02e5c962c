//! What a build says of good and bad programs. Whole programs are run by the command line's tests.

use std::fs;

use halocline_build::{Failure, Request, build};
use halocline_bundle::Bundle;
use halocline_ir::{Diagnostic, Severity};

fn build_files(
    files: &[(&str, &[u8])],
    flags: &[&str],
) -> Result<(Bundle, Vec<Diagnostic>), Failure> {
    let folder = tempfile::tempdir().unwrap();
    let mut request = Request {
        flags: flags.iter().map(|flag| flag.to_string()).collect(),
        ..Request::default()
    };
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
        request.sources.push(folder.path().join(name));
    }
    build(&request)
}

fn program(top: &str, body: &str) -> String {
    format!(
        "#include <stdio.h>\ndouble a[9], b[9][9], *p; int n = 9;\n{top}\nint main(void) {{\n{body}\n}}\n"
    )
}

fn built(top: &str, body: &str) -> Bundle {
    build_files(&[("main.c", program(top, body).as_bytes())], &[])
        .unwrap_or_else(|failure| panic!("{failure}"))
        .0
}

/// Each error as `[marked text] message`. A mark on a whole line shows as that line.
fn errors_of(files: &[(&str, &[u8])], flags: &[&str]) -> Vec<String> {
    let Failure { diagnostics, sources } =
        build_files(files, flags).map(drop).expect_err("it builds");
    let describe = |error: &Diagnostic| {
        assert_ne!(error.severity, Severity::Internal, "{error}");
        let marked = error.labels.first().map_or("", |(at, _)| {
            let line = sources[&*at.file].lines().nth(at.line as usize - 1).unwrap();
            if at.column == 0 {
                line
            } else {
                &line[at.column as usize - 1..][..at.length as usize]
            }
        });
        format!("[{marked}] {}", error.message)
    };
    diagnostics.iter().filter(|diagnostic| diagnostic.is_fatal()).map(describe).collect()
}

#[track_caller]
fn check(top: &str, body: &str, starts: &[&str]) {
    let found = errors_of(&[("main.c", program(top, body).as_bytes())], &[]);
    let agrees = found.len() == starts.len()
        && found.iter().zip(starts).all(|(error, start)| error.starts_with(start));
    assert!(agrees, "expected {starts:#?}, found {found:#?}");
}

const LOOP: &str = "#pragma acc parallel loop\nfor (int i = 0; i < 9; i++)";

#[test]
fn one_run_reports_every_bad_directive_at_its_own_line() {
    let body = "#pragma acc data copy(a) \\\n  pressent(b)\n{\n#pragma acc update self(c[0:n])\n#pragma acc wiat\n}";
    check(
        "",
        body,
        &[
            "[pressent] unknown clause",
            "[c] use of undeclared identifier",
            "[wiat] unknown directive",
        ],
    );
}

#[test]
fn marks_stay_in_place_after_a_macro() {
    let top = "#define LONG_NAME 1\n#define CALL(x) getchar(x)";
    check(
        top,
        &format!("{LOOP} a[i] = LONG_NAME /* getchar */ + getchar();"),
        &["[getchar] `getchar` cannot run"],
    );
    check(top, &format!("{LOOP}\na[i] = CALL();"), &["[a[i] = CALL();] `getchar` cannot run"]);
    check(top, "int x = LONG_NAME + y;", &["[y] use of undeclared identifier"]);
    check("#include \"absent.h\"", "", &["[#include \"absent.h\"] 'absent.h' file not found"]);
}

#[test]
fn misplaced_directives_are_refused() {
    check("#pragma acc update self(a)", "", &["[update] `update` must stand inside a function"]);
    check(
        "",
        "#pragma acc kernels\nint x;",
        &["[kernels] `kernels` must be followed by a statement"],
    );
    check(
        "",
        "#pragma acc parallel loop\na[0] = 1;",
        &["[parallel loop] `parallel loop` must be followed by a loop"],
    );
    check(
        "",
        "if (n)\n#pragma acc update self(a)\nn++;",
        &["[update] `update` stands where a statement is expected"],
    );
    check(
        "",
        &format!("{LOOP} {{\n#pragma acc update self(a)\n}}"),
        &["[update] `update` inside a compute region"],
    );
    check("", "#pragma omp targt\nn++;", &["[targt] unknown directive"]);
}

#[test]
fn wrong_clauses_are_refused() {
    let with = |clause| {
        format!("#pragma acc parallel loop {clause}\nfor (int i = 0; i < 9; i++) a[i] = 0;")
    };
    for (clause, error) in [
        ("collapse(2)", "[2] the directive applies to 2 nested loops, but finds only 1"),
        ("collapse(n)", "[n] `collapse` takes a positive constant"),
        ("copy(a[1:9])", "[a[1:9]] the section `[1:9]` lies outside `a`"),
        ("copy(p[:])", "[p[:]] the length of `p` is not known"),
        ("copy(a[0:3][0:3])", "[a[0:3][0:3]] `a` has 1 dimensions, not 2"),
        ("copy(n[0:3])", "[n[0:3]] `n` has 0 dimensions"),
        ("copy(a[0:1.5])", "[1.5] the bound `1.5` is not an integer"),
        ("copy(n + 1)", "[n + 1] expected a variable"),
        ("reduction(^:d)", "[d] a `^` reduction needs an integer"),
        ("default(none)", "[a] `a` has no data clause"),
    ] {
        check("double d;", &with(clause), &[error]);
    }
}

#[test]
fn what_a_device_cannot_do_is_named() {
    for (top, statement, error) in [
        ("", "return 1;", "[return 1] `return` leaves a compute region"),
        ("", "a[i] = i * 0.5L;", "[i * 0.5L] `long double` on the device"),
        ("", "fprintf(stderr, \"%d\", i);", "[fprintf] `fprintf` cannot run on the device"),
        ("double (*f)(int);", "a[i] = f(i);", "[f] a call through a pointer"),
        (
            "int next(void) { return n++; }",
            "a[i] = next();",
            "[n] a routine that may change the global `n`",
        ),
        (
            "double elsewhere(int);",
            "a[i] = elsewhere(i);",
            "[elsewhere] `elsewhere` cannot run on the device",
        ),
    ] {
        check(top, &format!("{LOOP} {statement}"), &[error]);
    }
    let huge = program("", &format!("return {};", vec!["*p"; 100_000].join(" + ")));
    assert!(errors_of(&[("main.c", huge.as_bytes())], &[])[0].contains("clang crashes"));
    let terms = vec!["a[i]"; 1500].join(" + ");
    let found = errors_of(
        &[("main.c", program("", &format!("{LOOP} b[0][i] = {terms};")).as_bytes())],
        &[],
    );
    assert!(found[0].contains("nested more than 1000 deep"));
}

#[test]
fn a_callee_in_another_file_gives_its_own_reason() {
    let main = program("double f(int), g(double);", &format!("{LOOP} a[i] = f(i) + g(i);"));
    let other =
        b"double f(int i) { long double x = i; return x; }\ndouble g(float x) { return x; }";
    let found = errors_of(&[("main.c", main.as_bytes()), ("other.c", other)], &[]);
    assert_eq!(
        found,
        [
            "[long double x = i] `long double` on the device",
            "[g] this call does not match the definition of `g`"
        ]
    );
}

#[test]
fn the_linker_s_complaints_get_a_place() {
    check("void absent(void);", "absent();", &["[absent] `absent` is not defined in any file"]);
    check("", "acc_prof_register(1);", &["[acc_prof_register] the library routine"]);
    assert_eq!(errors_of(&[("empty.c", b"")], &[]), ["[] no file defines `main`"]);
    let main: &[(&str, &[u8])] = &[("main.c", b"int main() {}")];
    assert_eq!(errors_of(main, &["-lnone_such"]), ["[] there is no library for `-lnone_such`"]);
    assert_eq!(
        errors_of(main, &["-fplugin=x", "-Wa,-z"]),
        ["[] the flag `-fplugin=x`", "[] the flag `-Wa,-z`"]
    );
}

#[test]
fn the_code_for_the_cpu_holds_a_repeated_function_once() {
    let bytes = |calls: usize| {
        let body = "#pragma acc parallel loop\nfor (int i = 0; i < n; i++) {\n".to_owned()
            + &"a[i] = exp(-a[i]) + pow(a[i], b[0][i]);\n".repeat(calls)
            + "}";
        built("#include <math.h>", &body).cpu_object.len()
    };
    // The code of these two functions has over 2,000 bytes.
    assert!(bytes(120) - bytes(20) < 100 * 500);
}

#[test]
fn a_program_with_no_region_has_no_code_for_the_cpu() {
    assert!(built("", "").cpu_object.is_empty());
}

#[test]
fn only_scalars_that_are_read_again_come_back() {
    let body = "int i, j; double t, sum = 0, mine;\n\
                #pragma acc parallel loop private(mine)\n\
                for (i = 0; i < 9; i++) for (j = 0; j < 9; j++) \
                  { g = i; own = j; t = mine = g + own; sum += b[i][j] = t; }\n\
                for (i = 0; i < 9; i++) t = i, printf(\"%g %g\", t, sum);";
    let bundle = built("int g; static int own;", body);
    let construct = &bundle.program.constructs[0];
    let outputs: Vec<&str> =
        construct.outputs.iter().map(|var| construct.frame.name(*var)).collect();
    assert_eq!(outputs, ["sum"]);
}

#[test]
fn counted_loops_of_every_shape_become_axes() {
    for header in [
        "for (size_t i = 1; i + 1 < n; ++i)",
        "for (size_t i = n; i-- > 0;)",
        "for (long i = 0; i <= 0.5 * n; i++)",
        "for (unsigned i = n - 1; i != -1u; i--)",
        "for (short i = 8; 0 <= i; i = i - 2)",
        "for (int i = 0, end = n / 2; i < least(end, s.size); i += s.step)",
    ] {
        let top = "struct { int size, step; } s = {9, 1}; static int least(int x, int y) { return x < y ? x : y; }";
        let bundle = built(top, &format!("#pragma acc parallel loop\n{header} a[i] = 1;"));
        assert_eq!(
            bundle.program.kernels.iter().map(|kernel| kernel.axes.len()).collect::<Vec<_>>(),
            [1],
            "{header}"
        );
    }
}

#[test]
fn sources_build_however_they_were_saved() {
    let clean = program(
        "",
        "#pragma acc parallel loop \\\n  copy(a)\nfor (int i = 0; i < 9; i++) a[i] = i;",
    );
    let latin1 = [b"/* d\xe9j\xe0 */ ", clean.as_bytes(), b"char *unit = \"\xb5m\";"].concat();
    for (name, text) in [
        ("crlf.c", clean.replace('\n', "\r\n").into_bytes()),
        ("bom.c", format!("\u{feff}{clean}").into_bytes()),
        ("tabs.c", clean.replace(' ', "\t").replace("#pragma", " # pragma").into_bytes()),
        ("latin1.c", latin1),
        ("chaleur \"été\" 2\\3.c", clean.trim_end().into()),
    ] {
        let (bundle, _) =
            build_files(&[(name, &text)], &["-Wall", "-std=c99", "-D", "X=1"]).unwrap();
        let at = &bundle.program.kernels[0].at;
        assert!(at.file.ends_with(name) && at.line == 7, "{name}: {at}");
        assert!(bundle.sources[&*at.file].lines().nth(6).unwrap().starts_with("for"), "{name}");
    }
}
