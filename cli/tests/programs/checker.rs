//! `--check`, and the report's warnings.

use crate::harness::{Program, cpu};

#[test]
fn each_mistake_is_named_with_its_element_and_lines() {
    let program = Program::at("tests/programs/mistakes");
    assert_eq!(program.try_build(&["--check"]).status, Some(0));
    let source = program.read("main.c").unwrap();
    for (mistake, message) in [
        ("stale_on_device", "a kernel reads a stale copy of `a[7]`"),
        ("stale_on_host", "the host reads a stale copy of `grid[3][4]`"),
        ("never_copied_back", "the host reads a stale copy of `a[9]`"),
        ("stale_scalar", "a kernel reads a stale copy of `rate`"),
        ("unset", "a kernel reads `b[0]`, which nothing has set"),
        ("unset_copied_out", "the host reads `b[39]`, which nothing has set"),
        ("unmapped", "a kernel reads `a[10]`, which is not on the device"),
        ("partly_present", "`a` is only partly present"),
        ("race", "race on `b[0]`"),
        ("not_a_number", "the first NaN goes into `b[20]`"),
    ] {
        let marked =
            (1..).zip(source.lines()).filter(|(_, text)| text.ends_with(&format!("// {mistake}")));
        let places: Vec<String> = marked.map(|(line, _)| format!("main.c:{line}:")).collect();
        let parts: Vec<&str> = places.iter().map(String::as_str).chain([message]).collect();
        program.run(cpu(1, 0), &[("MISTAKE", mistake)]).assert_fails(1, &parts);
    }
    let outcome = program.run(cpu(3, 0), &[("MISTAKE", "none")]);
    assert_eq!(
        (outcome.status, &*outcome.stderr),
        (Some(0), "halocline: the check found nothing\n")
    );
    assert_eq!(outcome.stdout, program.expected());
}

#[test]
fn the_report_warns_of_copies_in_a_time_loop_and_of_an_uncoalesced_order() {
    let program = Program::from_source(
        "static double a[99][99], b[99][99];
static void step(void) {
#pragma acc parallel loop collapse(2)
    for (int i = 0; i < 99; i++)
        for (int j = 0; j < 99; j++) b[j][i] += a[j][i];
#pragma acc update self(b)
}
int main(void) {
#pragma acc data copy(a, b)
    for (int t = 0; t < 1000; t++) {
        step();
#pragma acc parallel loop collapse(2)
        for (int j = 0; j < 99; j++)
            for (int i = 0; i < 99; i++) a[j][i] = b[i][j];
        if (t % 100 == 0) {
#pragma acc update self(a)
        }
    }
}",
    );
    program.build();
    let report = program.emit("report");
    let warnings: Vec<&str> =
        report.lines().map(str::trim).filter(|line| line.contains("warning")).collect();
    assert_eq!(
        warnings,
        [
            "4, warning: uncoalesced: neighbours along `j` lie far apart in `a`, `b`; make `i` the innermost parallel loop",
            "6, warning: copies `b` in every pass of the loop at main.c:10; steps are fused only between copies",
        ]
    );
}
