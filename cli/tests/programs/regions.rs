//! What the compiler makes of each way to write a region. A case in `tests/programs/regions`
//! states it in comments at the ends of lines: `// says TEXT` and `// never TEXT` are about the
//! report on that line, and `// warns TEXT` about a warning. Each case must also print what its
//! serial build prints.

use crate::harness::{Program, cpu, repository, simulated};

fn check(name: &str) {
    let folder = repository().join("tests/programs/regions");
    let read = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
    let source = read(&format!("{name}.c"));
    let program = Program::from_source(&source);
    program.add("common.h", &read("common.h"));
    let warnings = program.build();
    let report = program.emit("report");

    let (mut claims, mut warned) = (0, 0);
    for (line, text) in (1..).zip(source.lines()) {
        let remarks: Vec<_> = report
            .lines()
            .filter(|each| each.trim_start().starts_with(&format!("{line}, ")))
            .collect();
        let is_said = |part| remarks.iter().any(|remark| remark.contains(part));
        for claim in text.split(" // ").skip(1) {
            let holds = match claim.split_once(' ') {
                Some(("says", part)) => is_said(part),
                Some(("never", part)) => !remarks.is_empty() && !is_said(part),
                Some(("warns", part)) => {
                    warned += 1;
                    warnings.split("warning: ").any(|each| {
                        each.contains(part) && each.contains(&format!("main.c:{line}:"))
                    })
                }
                _ => continue,
            };
            claims += 1;
            assert!(holds, "{name}.c:{line}: {claim}\n{warnings}\n{report}");
        }
    }
    assert!(claims > 0);
    assert_eq!(warnings.matches("warning: ").count(), warned, "{warnings}");

    let expected = program.expected();
    for setting in [cpu(3, 0), simulated(1, 3)] {
        if let Some(fault) = program.fault(setting, &expected) {
            panic!("{name}.c {fault}");
        }
    }
    program.assemble();
}

macro_rules! cases {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name));
        }
    )*};
}

cases!(
    reductions,
    last_values,
    dependences,
    nests,
    privates,
    control_flow,
    narrowing,
    marked_loops,
    subtotals,
    few_rows,
    large_privates
);

/// Inlined functions make the level's body long, which must not keep its small arrays in memory.
#[test]
fn a_long_column_keeps_only_its_levels_in_local_memory() {
    let terms = "v = v > 0.5 ? pow(v, 0.9) : exp(-v);\n".repeat(80);
    let source = format!(
        "#include <math.h>\n#include <stdio.h>\ndouble t[150][4];\nint main(void) {{\n\
         #pragma acc parallel loop\nfor (int i = 0; i < 4; i++) {{\n\
         double column[150], m[3], v = i; int to[3];\n\
         for (int p = 0; p < 3; p++) to[p] = (p + 1) % 3;\n\
         for (int k = 0; k < 150; k++) {{\n{terms}\
         for (int p = 0; p < 3; p++) m[to[p]] = v + p + k;\ncolumn[k] = m[0] - 2 * m[1];\n}}\n\
         for (int k = 0; k < 150; k++) t[k][i] = column[149 - k];\n}}\n\
         printf(\"%.9f\\n\", t[7][3]);\n}}\n"
    );
    let program = Program::from_source(&source);
    program.build();
    assert_eq!(program.fault(simulated(1, 1), &program.expected()), None);
    let is_lean = |code: &String| {
        code.matches("\t.local ").count() == 1
            && code.contains("ld.local.f64")
            && !code.contains("\tld.f64")
    };
    assert!(program.generated().iter().any(is_lean));
}
