//! What launches cost: kernels whose bounds keep changing, whose threads update cells in place, or
//! that take long to specialise.

use crate::harness::{Program, cpu, simulated};

fn built(source: &str) -> (Program, String) {
    let program = Program::from_source(source);
    assert_eq!(program.build(), "");
    let expected = program.expected();
    (program, expected)
}

#[test]
fn launches_whose_bounds_keep_changing_share_their_code() {
    let (program, expected) = built(include_str!("../../../tests/launches/changing_bounds.c"));
    assert_eq!(program.fault(simulated(1, 3), &expected), None);
    let profile = program.profile();
    let row = |start: &str| {
        let mut rows = profile["kernels"].as_array().unwrap().iter();
        rows.find(|it| it["name"].as_str().unwrap().starts_with(start)).unwrap()
    };
    for kernel in ["eliminate", "diagonals", "planes", "triangles"] {
        let entry = format!(".entry {kernel}_");
        let pieces = program.generated().iter().filter(|code| code.contains(&entry)).count();
        assert!(pieces <= 3, "{kernel} has {pieces} pieces of code");
        assert_eq!(row(kernel)["level"], 1, "{kernel}");
    }
    assert_eq!(row("eliminate")["cells"], (1..48).map(|side| side * side).sum::<u64>());
    assert_eq!(row("shifts")["level"], 0);
    // Once it has come to rest, its steps are fused.
    assert_eq!(row("fused_window")["level"], 3);
    for setting in [cpu(1, 1), cpu(1, 0), cpu(2, 3)] {
        assert_eq!(program.fault_with(setting, &[("HALOCLINE_JIT", "")], &expected), None);
    }
}

#[test]
fn cells_that_are_updated_in_place_stay_in_registers() {
    let (program, expected) = built(include_str!("../../../tests/launches/blocks_in_place.c"));
    assert_eq!(program.fault(simulated(1, 1), &expected), None);
    let is_lean = |code: &String| {
        code.contains(".entry main_")
            && code.matches("ld.global").count() == 20
            && code.matches("st.global").count() == 15
            && code.rfind("ld.global") < code.find("st.global")
    };
    assert!(program.generated().iter().any(is_lean));
    program.assemble();
}

/// A later run has its shape prepared, and one with another table must not take that for its own.
#[test]
fn a_costly_shape_is_prepared_for_the_next_run() {
    let terms = "v = v * c[k % 3] + (v > 2 ? -1 : u[i + k + shift[0]]); k++;\n".repeat(400);
    let (program, expected) = built(&format!(
        "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n\
         double u[500], w[8], c[3] = {{0.5, 0.25, 0.75}};\nint main(void) {{\n\
         int shift[1] = {{getenv(\"SHIFT\") != 0}};\n\
         for (int i = 0; i < 500; i++) u[i] = i % 7;\nusleep(200000);\n\
         #pragma acc parallel loop copyin(u, c, shift) copyout(w)\n\
         for (int i = 0; i < 8; i++) {{\ndouble v = 0; int k = 0;\n{terms}w[i] = v;\n}}\n\
         printf(\"%a\\n\", w[5 - shift[0]]);\n}}\n"
    ));
    // This run leaves specialised code in the cache, for the others to find.
    assert_eq!(program.fault(simulated(1, 1), &expected), None);
    for shift in [None, None, Some(("SHIFT", "1"))] {
        let environment = Vec::from_iter(shift.into_iter().chain([("HALOCLINE_JIT", "")]));
        assert_eq!(program.fault_with(simulated(1, 1), &environment, &expected), None);
    }
}

/// NVIDIA's compilers take these flags for `do concurrent` with data directives.
#[test]
fn stdpar_with_separate_memory_leaves_the_copies_to_the_program() {
    let source = "real :: a(9) = 1\n!$acc enter data copyin(a)\n\
                  do concurrent (i = 1:9)\na(i) = 2\nend do\nprint '(f3.1)', a(1)\n\
                  !$acc update self(a)\nprint '(f3.1)', a(1)\nend\n";
    let program = Program::from_file("main.f90", source);
    for (memory, expected) in
        [("-gpu=cc90", "2.0\n2.0\n"), ("-gpu=cc90,mem:separate", "1.0\n2.0\n")]
    {
        assert_eq!(program.try_build(&["-stdpar=gpu", memory]).status, Some(0));
        assert_eq!(program.fault(cpu(1, 0), expected), None);
    }
}

#[test]
fn formulas_and_repeated_calls_give_the_serial_answer() {
    let (program, expected) = built(include_str!("../../../tests/launches/repeated_calls.c"));
    for setting in [cpu(1, 0), cpu(2, 3), simulated(1, 0)] {
        assert_eq!(program.fault(setting, &expected), None);
    }
}

#[test]
fn an_output_in_a_file_keeps_the_cells_that_are_on_the_disk_alone() {
    let (program, expected) = built(include_str!("../../../tests/launches/mapped_output.c"));
    assert_eq!(program.fault(cpu(1, 0), &expected), None);
}

/// From the second turn on, the data clause looks through the array before the host is done with it.
#[test]
fn a_survey_of_an_output_misses_no_later_write() {
    let (program, expected) = built(include_str!("../../../tests/launches/sparse_outputs.c"));
    for environment in [("HALOCLINE_GUARDS", "1"), ("HALOCLINE_GUARDS", "0")] {
        assert_eq!(program.fault_with(cpu(1, 0), &[environment], &expected), None);
    }
}
