//! Fortran programs, against what their serial builds print.

use std::process::Command;

use crate::harness::{Program, cpu, finish, repository, settings, simulated, wants_all};

/// Runs it on each device, one of them with three ranks. `turn` picks which, and the levels.
pub fn check(program: &Program, turn: usize) {
    assert_eq!(program.build(), "", "warnings");
    let (expected, many) = (program.expected(), 1 + 2 * (turn % 2));
    let usual = vec![cpu(many, turn / 2 % 2), simulated(4 - many, 3 - turn % 4)];
    for setting in if wants_all() { settings(0) } else { usual } {
        assert_eq!(program.fault(setting, &expected), None);
    }
    program.assemble();
}

/// The profile of a run on two ranks, which has to be split evenly and fused over time.
pub fn split_and_fused(folder: &str) -> serde_json::Value {
    let program = Program::at(folder);
    assert_eq!(program.build(), "", "warnings");
    assert_eq!(program.fault(simulated(2, 3), &program.expected()), None);
    program.assemble();
    let profile = program.profile();
    let [first, second] =
        [0, 1].map(|rank| profile["ranks"][rank]["cells_computed"].as_u64().unwrap());
    assert!(first.abs_diff(second) < first / 5, "{first} and {second} cells");
    assert!(profile["steps_fused"].as_u64() > Some(1), "{}", profile["notes"]);
    profile
}

fn language(name: &str) -> Program {
    let text =
        std::fs::read_to_string(repository().join("tests/fortran/language").join(name)).unwrap();
    Program::from_file(&format!("main.{}", name.rsplit('.').next().unwrap()), &text)
}

macro_rules! programs {
    ($($name:ident: $program:expr, $turn:literal;)*) => {$(
        #[test]
        fn $name() {
            crate::fortran::check(&$program, $turn);
        }
    )*};
}
pub(crate) use programs;

programs! {
    elastic3d: Program::at("examples/elastic3d"), 3;
    shallow_water: Program::at("examples/shallow-water"), 0;
    array_syntax: Program::at("tests/fortran/array-syntax"), 1;
    bicgstab: Program::at("tests/fortran/bicgstab"), 1;
    derived_types: Program::at("tests/fortran/derived-types"), 0;
    do_concurrent: Program::at("tests/fortran/do-concurrent"), 1;
    fixed_form: Program::at("tests/fortran/fixed-form"), 0;
    library: Program::at("tests/fortran/library"), 1;
    pgi_region: Program::at("tests/fortran/pgi-region"), 1;
    placeholder_array: Program::at("tests/fortran/placeholder-array"), 0;
    saxpy: Program::at("tests/fortran/saxpy"), 2;
    arrays: language("arrays.f90"), 1;
    control: language("control.f90"), 0;
    numbers: language("numbers.f90"), 1;
    components: language("components.f90"), 2;
    texts: language("texts.f90"), 3;
    old_style: language("old_style.f"), 0;
}

#[test]
fn marked_inner_loops_run_in_parallel() {
    let program = language("inner_loops.f90");
    check(&program, 0);
    let report = program.emit("report");
    assert!(!report.contains("`i` runs in order"), "{report}");
    assert_eq!(report.matches("threads make subtotals").count(), 7, "{report}");
}

#[test]
fn jacobi_is_split_and_fused() {
    split_and_fused("examples/jacobi-fortran");
}

#[test]
fn openmp_with_swapped_pointers_is_split_and_fused() {
    split_and_fused("tests/fortran/openmp-heat");
}

const SMOOTHING: &str = "program smoothing
  implicit none
  real(8) :: a(0:300, 0:200), b(0:300, 0:200)
  integer :: i, j, step
  a = reshape([(mod(i, 17), i = 1, size(a))], shape(a))
  b = a
  do step = 1, 20
    call smooth(a, b)
    call smooth(b, a)
  end do
  print *, sum(a)
contains
  subroutine smooth(old, new)
    real(8) :: old(0:300, 0:200), new(0:300, 0:200)
    do concurrent (i = 1:299, j = 1:199)
      new(i, j) = (old(i - 1, j) + old(i + 1, j) + old(i, j - 1) + old(i, j + 1)) / 4
    end do
  end subroutine
end program
";

#[test]
fn stdpar_offloads_and_keeps_the_arrays_on_the_device() {
    let program = Program::from_file("main.f90", SMOOTHING);
    assert_eq!(program.try_build(&["-stdpar"]).status, Some(0));
    assert_eq!(program.fault(simulated(1, 3), &program.expected()), None);
    let profile = program.profile();
    assert!(profile["steps_fused"].as_u64() > Some(1));
    assert_eq!(profile["ranks"][0]["uploaded_bytes"], 2 * 301 * 201 * 8);
}

#[test]
fn a_file_as_an_editor_saves_it_gives_the_same() {
    let plain = Program::from_file("main.f90", SMOOTHING);
    let saved = format!("\u{feff}! café\n{}", SMOOTHING.to_uppercase().replace("  ", "\t"))
        .replace('\n', "\r\n");
    for name in ["my solver.f90", "my solver.F90"] {
        let program = Program::from_file(name, &saved);
        assert_eq!(program.try_build(&["-stdpar"]).status, Some(0));
        assert_eq!(program.fault(cpu(1, 0), &plain.expected()), None);
    }
    let with_cr = Program::from_file("main.f90", &SMOOTHING.replace('\n', "\r"));
    with_cr.try_build(&[]).assert_fails(1, &["end in CR alone"]);
}

#[test]
fn random_programs_print_what_their_serial_builds_print() {
    let number =
        |name, default| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    for seed in (number("HALOCLINE_TEST_SEED", 0)..).take(number("HALOCLINE_TEST_COUNT", 4)) {
        println!("seed {seed}");
        check(
            &Program::from_file("main.f90", &halocline_generator::fortran_program(seed as u64)),
            seed,
        );
    }
}

#[test]
fn the_check_names_a_stale_module_variable() {
    let program = Program::at("tests/fortran/stale-module-scalar");
    assert_eq!(program.try_build(&["--check"]).status, Some(0));
    let parts = program.read("must_name").unwrap();
    program.run(cpu(1, 0), &[]).assert_fails(1, &parts.lines().collect::<Vec<_>>());
}

#[test]
fn fc_compiles_modules_one_by_one() {
    let (folder, sources) =
        (tempfile::tempdir().unwrap(), repository().join("tests/fortran/derived-types"));
    let script = r#"mkdir mod
        for file in material fields conduction; do "$H" fc -O2 -acc -J mod -c "$S/$file.f90"; done
        "$H" fc *.o -o solver
        HALOCLINE_DEVICE=cpu HALOCLINE_OPTIONS='--opt 0' ./solver"#;
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(&folder).env("H", env!("CARGO_BIN_EXE_halocline"));
    let outcome = finish(shell.env("S", sources));
    assert_eq!(
        outcome.stdout,
        Program::at("tests/fortran/derived-types").expected(),
        "{}",
        outcome.stderr
    );
}

#[test]
fn what_cannot_be_compiled_is_an_error_at_its_line() {
    for (lines, line, message) in [
        ("!$acc parallel loop copyinn(a)\ndo i = 1, 9\nend do", 4, "did you mean `copyin`?"),
        ("!$acc kernels\na = 1", 4, "no `end kernels`"),
        ("a = 1\n!$acc end data", 5, "closes no directive"),
        ("!$acc parallel loop\na = 1", 4, "must be followed by a `do` loop"),
        ("!$acc kernels\nread *, a\n!$acc end kernels", 5, "input or output on the device"),
        (
            "!$acc kernels\ncall random_number(a)\n!$acc end kernels",
            5,
            "`random_number` on the device",
        ),
        ("!$acc kernels\nif (i) 1, 1, 1\n1 a = 0\n!$acc end kernels", 5, "this statement"),
        ("!$acc kernels\na(1, 2) = 0\n!$acc end kernels", 5, "has rank 1"),
        ("!$acc kernels default(none)\na = 0\n!$acc end kernels", 5, "`a` has no data clause"),
        ("!$acc parallel loop\ndo i = 2, 99\na(i) = a(i - 1)\nend do", 6, "`a`"),
        ("a = 1\nb = 2", 5, "has no IMPLICIT type"),
    ] {
        let source = format!("implicit none\nreal :: a(99)\ninteger :: i\n{lines}\nend\n");
        let outcome = Program::from_file("main.f90", &source).try_build(&[]);
        outcome.assert_fails(1, &[&format!("main.f90:{line}"), message]);
    }
}
