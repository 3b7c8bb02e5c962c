//! C as people write it: each program in tests/language has to print what its serial build prints.

use std::fs;

use crate::harness::{Program, cpu, repository, settings, simulated, wants_all};

fn program(name: &str) -> Program {
    let read =
        |file: &str| fs::read_to_string(repository().join("tests/language").join(file)).unwrap();
    let program = Program::from_source(&read(&format!("{name}.c")));
    program.add("check.h", &read("check.h"));
    program
}

#[track_caller]
fn check(program: &Program) {
    program.build();
    let expected = program.expected();
    for setting in if wants_all() { settings(0) } else { vec![cpu(1, 0), simulated(2, 1)] } {
        if let Some(fault) = program.fault(setting, &expected) {
            panic!("{fault}");
        }
    }
}

macro_rules! programs {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            check(&program(stringify!($name)));
        }
    )*};
}

programs!(
    arrays atomics complex_numbers jumps loops no_data_region openmp operators printing rows scalars
    structs
);

#[test]
fn several_files() {
    check(&Program::at("tests/language/several_files"));
}

#[test]
fn library() {
    check(&Program::at("tests/language/library"));
}

#[test]
fn math_is_within_one_ulp() {
    let program = program("math_accuracy");
    program.build();
    assert_eq!(program.fault(cpu(1, 0), "34 functions\n"), None);
}
