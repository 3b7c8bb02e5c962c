//! The examples, and the programs of `tests/programs`.

use crate::harness::{Program, settings};

#[derive(PartialEq)]
enum Work {
    /// No rank may compute more than 40% of the cells, when there are four.
    Grid,
    Other,
}

fn check(folder: &str, turn: usize, work: Work) {
    let program = Program::at(folder);
    assert_eq!(program.build(), "", "warnings");
    let expected = program.expected();
    for setting in settings(turn) {
        if let Some(fault) = program.fault(setting, &expected) {
            panic!("{folder} {fault}");
        }
        let profile = program.profile();
        let ranks = profile["ranks"].as_array().unwrap();
        let cells: Vec<u64> =
            ranks.iter().map(|rank| rank["cells_computed"].as_u64().unwrap()).collect();
        assert_eq!(cells.len(), setting.ranks);
        if work == Work::Grid && setting.ranks == 4 {
            let all: u64 = cells.iter().sum();
            assert!(
                all > 0 && cells.iter().all(|own| own * 100 <= all * 40),
                "{setting}: {cells:?}"
            );
        }
    }
    program.assemble();
}

macro_rules! programs {
    ($($name:ident: $folder:literal, $turn:literal, $work:ident;)*) => {$(
        #[test]
        fn $name() {
            check($folder, $turn, Work::$work);
        }
    )*};
}

programs! {
    jacobi: "examples/jacobi", 0, Grid;
    heat2d: "examples/heat2d", 1, Grid;
    heat3d: "examples/heat3d", 3, Grid;
    wave3d: "examples/wave3d", 2, Grid;
    fdtd2d: "examples/fdtd2d", 3, Grid;
    lattice_boltzmann: "examples/lattice-boltzmann", 1, Grid;
    life: "examples/life", 0, Grid;
    red_black: "examples/red-black", 2, Grid;
    conjugate_gradient: "examples/conjugate-gradient", 1, Grid;
    pi: "examples/pi", 0, Other;
    jacobi_no_data: "tests/programs/jacobi-no-data", 3, Grid;
    one_region_many_loops: "tests/programs/one-region-many-loops", 1, Grid;
    fma_bitwise: "tests/programs/fma-bitwise", 2, Grid;
    saxpy_update: "tests/programs/saxpy-update", 0, Grid;
    reductions: "tests/programs/reductions", 3, Other;
    schedules: "tests/programs/schedules", 2, Other;
    heat_in_cpp: "tests/programs/heat-cpp", 3, Grid;
    jacobi_in_openmp: "tests/programs/jacobi-openmp", 0, Grid;
    row_pointers: "tests/programs/row-pointers", 1, Grid;
}

#[test]
fn contraction_happens_only_when_asked_for() {
    let program = Program::at("tests/programs/fma-bitwise");
    program.build();
    assert!(!program.emit("ptx").contains("fma."));
    assert_eq!(program.try_build(&["--fma"]).status, Some(0));
    assert!(program.emit("ptx").contains("fma.rn.f32"));
}

#[test]
fn a_residual_in_single_precision_needs_no_double() {
    let program = Program::at("examples/jacobi");
    assert_eq!(program.try_build(&["-DREAL=float"]).status, Some(0));
    let ir = program.emit("ir");
    assert!(ir.contains("max(error") && !ir.contains("f64"), "{ir}");
}

#[test]
fn the_report_gives_copies_loops_reductions_and_reach_by_line() {
    let program = Program::at("examples/jacobi");
    program.build();
    let report = program.emit("report");
    let lines = [
        "69, copies in, unless present: A[0:157][0:203]",
        "76, loop over `j` runs in parallel",
        "76, reduction(max:error), inferred",
        "76, reads `A` at [j-1..j+1, i-1..i+1]",
        "77, loop over `i` runs in parallel",
    ];
    for line in lines {
        assert!(report.contains(line), "no `{line}` in:\n{report}");
    }
}
