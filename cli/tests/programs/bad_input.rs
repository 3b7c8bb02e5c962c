//! Wrong programs end in a message that names the cause and the line.

use crate::harness::{Program, cpu, simulated};

const SEGMENTATION_FAULT: i32 = 128 + 11;

fn refused(name: &str) -> (Program, String) {
    let program = Program::at(&format!("tests/programs/refused/{name}"));
    let must_name = program.read("must_name").unwrap();
    (program, must_name)
}

#[test]
fn the_compiler_refuses_a_misspelt_clause_a_race_and_input_or_output() {
    for name in ["misspelt-clause", "neighbour-race", "io-in-region"] {
        let (program, must_name) = refused(name);
        program.try_build(&[]).assert_fails(1, &must_name.lines().collect::<Vec<_>>());
    }
}

#[test]
fn data_that_is_not_present_is_named() {
    let (program, must_name) = refused("not-present");
    program.build();
    for setting in [cpu(1, 0), cpu(3, 3), simulated(1, 1)] {
        program.run(setting, &[]).assert_fails(1, &must_name.lines().collect::<Vec<_>>());
    }
}

#[test]
fn an_overrun_of_a_section_is_named() {
    let (program, must_name) = refused("section-overrun");
    program.build();
    program.run(cpu(1, 0), &[]).assert_fails(1, &must_name.lines().collect::<Vec<_>>());
}

#[test]
fn too_little_device_memory_names_the_array() {
    let program = Program::at("examples/jacobi");
    program.build();
    for setting in [cpu(1, 0), cpu(2, 3), simulated(1, 1)] {
        let outcome = program.run(setting, &[("HALOCLINE_DEVICE_MEMORY", "50000")]);
        outcome.assert_fails(1, &["memory", "`A", "main.c:"]);
    }
}

#[test]
fn a_crash_on_the_host_is_reported_as_one() {
    let program = Program::from_source(
        "static double a[100];
         int main(int count, char **words) {
         #pragma acc parallel loop
             for (int i = 0; i < 100; i++) a[i] = i;
             return *(volatile char *)words[count];
         }",
    );
    program.build();
    for setting in [cpu(1, 0), cpu(3, 1)] {
        program.run(setting, &[]).assert_fails(SEGMENTATION_FAULT, &["segmentation fault"]);
    }
}

#[test]
fn a_crash_inside_malloc_is_reported_too() {
    let program = Program::from_source(
        "#include <stdlib.h>
         #include <string.h>
         int main(void) {
             char *volatile last;
             for (int i = 0; i < 3000; i++) last = malloc(200);
             memset(last, 0xff, 400);
             for (int i = 0; i < 3000; i++) last = malloc(5000);
         }",
    );
    program.try_build(&["-w"]);
    let outcome = program.run(cpu(1, 0), &[]);
    assert!(outcome.stderr.contains("the program crashed with"), "{}", outcome.stderr);
}

/// `top` stands on line 1, and `body` on line 5, under a `parallel loop` on line 3.
fn compile_error(top: &str, body: &str, parts: &[&str]) {
    let source = format!(
        "static double a[99], b[99]; {top}
         int main(void) {{
         #pragma acc parallel loop
             for (int i = 1; i < 99; i++)
                 {body}
         }}"
    );
    Program::from_source(&source).try_build(&[]).assert_fails(1, parts);
}

#[test]
fn proven_races_name_the_array() {
    compile_error("", "a[i] = a[i - 1];", &["race on `a`", "main.c:5", "split the loop"]);
    compile_error("", "b[0] += a[i];", &["race on `b`", "main.c:5", "reduction"]);
    compile_error("", "b[0]++;", &["race on `b`"]);
    let shift = "static void shift(double *p, int at) { p[at - 1] = p[at]; }";
    compile_error(shift, "shift(a, i);", &["race on `a`", "main.c:1", "main.c:4"]);
}

#[test]
fn loops_too_short_to_race_are_accepted() {
    let program = Program::from_source(
        r#"#include <stdio.h>
        static float u[9][2], v[9];
        int main(int colour, char **argv) {
        #pragma acc parallel loop
            for (int j = 1; j < 8; j++)
        #pragma acc loop
                for (int i = 1 + (colour + j) % 2; i < 1; i += 2)
                    u[j][i] = u[j + 1][i] + 1;
        #pragma acc parallel
            for (int never = 3; never < 3; never++)
        #pragma acc loop
                for (int i = 1; i < 9; i++)
                    v[i] = v[i - 1] + 1;
        #pragma acc parallel loop
            for (int j = 0; j < 2; j++)
        #pragma acc loop
                for (int i = 0; i < j; i++)
                    u[j][i + 1] = u[j][i] + 2;
            printf("%g %g %g\n", u[1][1], u[2][1], v[8]);
        }"#,
    );
    assert_eq!(program.try_build(&[]).stderr, "");
    assert_eq!(program.run(cpu(1, 3), &[]).stdout, "2 0 0\n");
}

#[test]
fn calls_that_cannot_be_inlined_are_named() {
    let recursive = "static int f(int n) { return n < 2 ? 1 : n * f(n - 1); }";
    compile_error(recursive, "a[i] = f(i);", &["`f` is recursive", "main.c:1", "main.c:5"]);
    compile_error("double absent(double);", "a[i] = absent(i);", &["absent", "main.c:5"]);
    let doubling: String = (1..40)
        .map(|n| format!("static int f{n}(int x) {{ return f{0}(x) + f{0}(x + 1); }} ", n - 1))
        .collect();
    let top = format!("static int f0(int x) {{ return x; }} {doubling}");
    compile_error(&top, "a[i] = f39(i);", &["may add up to", "main.c:5"]);
}

#[test]
fn storing_a_pointer_is_refused() {
    compile_error(
        "static double *rows[99];",
        "rows[i] = a + i;",
        &["`rows`", "main.c:5", "indices"],
    );
}

#[test]
fn what_a_device_cannot_do_in_cpp_is_named() {
    let source =
        "struct A { double x; virtual double f() const { return x; } }; struct B { double y; };
struct C : A, B { double z; }; struct D { ~D() { count++; } static int count; }; int D::count;
void run(double *a, const A &base, const C *both) {
#pragma acc serial
a[0] = base.f();
#pragma acc serial
a[0] = both->y;
#pragma acc serial
{ D guard; }
#pragma acc serial
a[0] = *new double(1);
}
int main() {}";
    let parts = [
        "a virtual call",
        "main.cpp:5",
        "not the first",
        "main.cpp:7",
        "destructor",
        "main.cpp:9",
        "`new`",
        "main.cpp:11",
    ];
    Program::from_file("main.cpp", source).try_build(&[]).assert_fails(1, &parts);
}
