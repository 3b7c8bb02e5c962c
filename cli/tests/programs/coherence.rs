//! Host and device see each other's values, and the process behaves like the native one.

use std::process::Command;

use halocline_generator::exchange;

use crate::harness::{Program, cpu, finish, repository, simulated};

const AS_USERS_RUN: [(&str, &str); 1] = [("HALOCLINE_JIT", "")];

fn total(profile: &serde_json::Value, rows: &str, member: &str) -> u64 {
    profile[rows].as_array().unwrap().iter().map(|row| row[member].as_u64().unwrap()).sum()
}

/// A folder's `job` may want its arrays `resident` on the device, and its steps `fused`.
fn check(name: &str) {
    let program = Program::at(&format!("tests/coherence/{}", name.replace('_', "-")));
    let (expected, wants) = (program.expected(), program.job("WANTS"));
    program.build();
    let turn = name.len() % 2;
    assert_eq!(
        program.fault_with([cpu(3, 3), simulated(3, 1)][turn], &AS_USERS_RUN, &expected),
        None
    );
    assert_eq!(
        program.fault(
            if wants.is_empty() { [simulated(1, 3), cpu(1, 0)][turn] } else { cpu(1, 3) },
            &expected
        ),
        None
    );
    let profile = program.profile();
    for want in wants {
        let held = total(&profile, "ranks", "peak_device_bytes");
        let moved = total(&profile, "ranks", "uploaded_bytes")
            + total(&profile, "ranks", "downloaded_bytes");
        match &want[..] {
            "resident" => assert!(moved <= 6 * held, "{moved} bytes were copied for {held}"),
            "fused" => assert!(profile["steps_fused"].as_u64() > Some(1)),
            _ => panic!("nothing is known of `{want}`"),
        }
    }
}

macro_rules! programs {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name));
        }
    )*};
}

programs! {
    c_cells_under_other_names c_copyout_interior c_failed_lookups c_flush_to_zero c_fork_checkpoint
    c_fp_traps_enabled c_function_named_deallocate c_keep_member_result c_keep_mmap_output
    c_keep_writer_thread c_local_arrays c_managed_bounds c_managed_rows c_member_written_by_pointer
    c_member_written_other_file c_memcpy_default c_neighbours_in_a_page c_own_signal_handlers
    c_read_by_declarations_and_handlers c_regions_wait_for_host_tasks c_repeated_visits c_repeated_small_record
    c_scalar_present_by_pointer c_serial_keeps_its_own_copies c_shifted_bare_pointers
    c_struct_written_as_doubles c_system_calls_beside_an_array c_threads_share_an_array
    c_unset_cells copies_each_step_stdpar_with_mpi_branch cpp_containers_and_streams
    cpp_scalar_read_in_catch cpp_unsynced_stream cuf_memcpy_of_a_mapped_array
    f_aliases_in_one_region f_associate_element_outside f_data_region_ends_routine
    f_declared_array_reallocated f_equivalence_scalars f_host_concurrent_in_data
    f_interleaved_sections f_keep_elemental_call f_keep_local_array_of_routine f_keep_move_alloc
    f_keep_packed_argument f_keep_read_until_end f_local_array_is_not_constant
    f_overlapping_section_arguments f_scalar_dummy_on_device f_scalar_printed_then_counter
    f_upwind_shifted_sections managed_host_write_inside_data_region mpi_managed_halos
    omp_unified_memory
}

#[test]
fn fortran_flushes_its_files_beside_an_object_that_cannot_be_unloaded() {
    let (folder, scratch) = (
        repository().join("tests/coherence/f-output-lost-with-cpp-object"),
        tempfile::tempdir().unwrap(),
    );
    let line = r#"g++ -fPIC -c "$1/helper.cpp" && "$0" run --device cpu "$1/main.f90" helper.o && cat result.txt"#;
    let mut shell = Command::new("sh");
    shell
        .args(["-c", line, env!("CARGO_BIN_EXE_halocline")])
        .arg(&folder)
        .current_dir(scratch.path());
    let outcome = finish(shell.env("XDG_CACHE_HOME", scratch.path()));
    assert_eq!(
        outcome.stdout,
        std::fs::read_to_string(folder.join("printed")).unwrap(),
        "{}",
        outcome.stderr
    );
}

#[test]
fn kernels_flush_tiny_values_when_a_library_has_the_host_do_so() {
    let scratch = tempfile::tempdir().unwrap();
    let library = "#include <fenv.h>\n__attribute__((constructor)) void flush(void) {\n  fenv_t modes;\n  fegetenv(&modes);\n\
                   #ifdef __x86_64__\n  modes.__mxcsr |= 1 << 15;\n#else\n  modes.__fpcr |= 1 << 24;\n#endif\n  fesetenv(&modes);\n}\n";
    let program = "#include <stdio.h>\ndouble u[9] = {1e-300};\nvoid flush(void);\nint main(void) {\n  flush();\n\
                   #pragma acc parallel loop\n  for (int i = 0; i < 9; i++) u[i] *= 1e-10;\n  printf(\"%g\\n\", u[0]);\n}\n";
    std::fs::write(scratch.path().join("flush.c"), library).unwrap();
    std::fs::write(scratch.path().join("main.c"), program).unwrap();
    let line = r#"gcc -shared -fPIC flush.c -lm -o libflush.so && export LD_LIBRARY_PATH=$PWD &&
        "$0" run --device cpu main.c -L. -lflush && LIBRARY_PATH=$PWD "$0" run --device cpu main.c -lflush"#;
    let mut shell = Command::new("sh");
    shell.args(["-c", line, env!("CARGO_BIN_EXE_halocline")]).current_dir(scratch.path());
    let outcome = finish(shell.env("XDG_CACHE_HOME", scratch.path()));
    assert_eq!(outcome.stdout, "0\n", "{}", outcome.stderr);
    assert!(outcome.stderr.contains("link with that library's path"), "{}", outcome.stderr);
}

#[test]
fn output_is_flushed_when_the_run_fails() {
    let fortran = "program p\n  real(8) :: u(9)\n  print '(a)', 'so far'\n  !$acc update self(u)\nend program\n";
    let cxx = "#include <iostream>\nint main() {\n  std::ios::sync_with_stdio(false);\n  std::cout << \"so far\\n\";\n  \
               return *(volatile int *)8;\n}\n";
    for (name, source, status) in [("main.f90", fortran, 1), ("main.cpp", cxx, 139)] {
        let program = Program::from_file(name, source);
        program.build();
        let outcome = program.run(cpu(1, 0), &[]);
        assert_eq!(
            (outcome.status, &outcome.stdout[..]),
            (Some(status), "so far\n"),
            "{}",
            outcome.stderr
        );
    }
}

#[test]
fn the_report_names_what_goes_back_and_forth() {
    let program = Program::from_source(
        "double u[4000], tiny[4];\nint main(void) {\n  for (int t = 0; t < 40; t++) {\n\
         #pragma acc parallel loop\n    for (int i = 0; i < 4000; i++) u[i] += i;\n    if (u[7] < 0) return 1;\n\
         #pragma acc parallel loop\n    for (int i = 0; i < 4; i++) tiny[i] += i;\n  }\n}\n",
    );
    program.build();
    assert_eq!(program.fault(cpu(1, 0), ""), None);
    let profile = program.profile();
    let note = |words: &str| {
        let mut notes = profile["notes"].as_array().unwrap().iter();
        notes.find(|it| it["message"].as_str().unwrap().contains(words)).map(|it| it["at"].clone())
    };
    assert_eq!(note("the host touches `u`"), Some("main.c:6".into()), "{}", profile["notes"]);
    assert!(note("`tiny` is copied back after each region").is_some(), "{}", profile["notes"]);
}

#[test]
fn an_absent_array_is_traced_to_where_it_left() {
    let source = "real :: u(9)\n!$acc enter data create(u)\n!$acc exit data delete(u)\n!$acc update self(u)\nend\n";
    let program = Program::from_file("main.f90", source);
    program.build();
    program
        .run(cpu(1, 0), &[])
        .assert_fails(1, &["main.f90:4", "main.f90:3", "last left the device"]);
}

#[test]
fn the_host_traps_what_fortran_asks_it_to() {
    let program = Program::from_file(
        "main.f90",
        "real :: x\nx = command_argument_count()\nprint *, 1/x\nend\n",
    );
    assert_eq!(program.try_build(&["-ffpe-trap=zero"]).status, Some(0));
    program.run(cpu(1, 0), &[]).assert_fails(136, &["floating-point", "main.f90:3"]);
}

#[test]
fn what_a_region_cannot_follow_is_refused() {
    let region = "#pragma acc parallel loop\n  for (int i = 0; i < 9; i++) u[i] = 1.0 / (i + 3);\n";
    let rounds = format!(
        "#include <fenv.h>\ndouble u[9];\nint main(void) {{\n  fesetround(FE_UPWARD);\n{region}}}\n"
    );
    let forks = format!(
        "#include <sys/wait.h>\n#include <unistd.h>\ndouble u[9];\nint main(void) {{\n  int status;\n  \
         if (fork()) return wait(&status), WEXITSTATUS(status);\n{region}}}\n"
    );
    for (source, cause) in [(rounds, "rounds otherwise"), (forks, "has forked")] {
        let program = Program::from_source(&source);
        program.build();
        program.run(cpu(1, 0), &[]).assert_fails(1, &[cause]);
    }
}

#[test]
fn a_program_that_forks_meets_nothing_of_the_builds_beside_it() {
    let program = Program::at("tests/coherence/c-fork-while-building");
    program.build();
    for (setting, cells, jit) in [(cpu(1, 1), "5000000", ""), (simulated(1, 1), "64", "wait")] {
        let environment = [("CELLS", cells), ("HALOCLINE_JIT", jit)];
        assert_eq!(program.fault_with(setting, &environment, "0 strangers, 120 signals\n"), None);
    }
}

#[test]
fn a_program_starts_under_tight_limits_and_with_no_home() {
    let jacobi = repository().join("examples/jacobi");
    let line = r#"ulimit -v 4000000 -n 1024 && unset HOME XDG_CACHE_HOME && "$0" run --device cpu --ranks "$1" main.c"#;
    for ranks in ["1", "2"] {
        let mut shell = Command::new("bash");
        let outcome = finish(
            shell.args(["-c", line, env!("CARGO_BIN_EXE_halocline"), ranks]).current_dir(&jacobi),
        );
        assert_eq!(outcome.stdout, Program::at("examples/jacobi").expected(), "{}", outcome.stderr);
    }
}

/// `HALOCLINE_TEST_SEED` is the first seed and `HALOCLINE_TEST_COUNT` the number of programs.
#[test]
fn random_hosts_and_regions_take_turns() {
    let number =
        |name, default| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    for seed in (number("HALOCLINE_TEST_SEED", 0)..).take(number("HALOCLINE_TEST_COUNT", 12)) {
        let exchange::Source { name, text, flags } = exchange::program(seed as u64);
        let program = Program::from_file(name, &text);
        program.add("job", &format!("FLAGS={flags}"));
        program.build();
        let expected = program.expected();
        let fault = match seed % 4 {
            0 => program.fault(simulated(1, 3), &expected),
            1 => program.fault_with(cpu(1, 3), &AS_USERS_RUN, &expected),
            2 => program.fault(simulated(3, 2), &expected),
            _ => program.fault_with(cpu(2, 3), &AS_USERS_RUN, &expected),
        };
        assert_eq!(fault, None, "seed {seed}");
    }
}
