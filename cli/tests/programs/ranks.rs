//! Blocks, transports, ranks that fail, and programs that call MPI themselves.

use crate::harness::{Program, Setting, cpu, repository, simulated};

#[track_caller]
fn check(program: &Program, setting: Setting, environment: &[(&str, &str)]) -> serde_json::Value {
    let outcome = program.run(setting, environment);
    assert_eq!(outcome.status, Some(0), "with {setting} {environment:?}: {}", outcome.stderr);
    assert_eq!(outcome.stdout, program.expected(), "with {setting} {environment:?}");
    program.profile()
}

fn built(folder: &str) -> Program {
    let program = Program::at(folder);
    program.build();
    program
}

fn in_blocks(folder: &str, setting: Setting, grid: [usize; 3]) {
    let profile = check(&built(folder), setting, &[]);
    let kernels = profile["kernels"].as_array().unwrap().iter();
    let largest = kernels.max_by_key(|kernel| kernel["cells"].as_u64()).unwrap();
    assert_eq!(largest["grid"], serde_json::json!(grid));
}

macro_rules! blocks {
    ($($name:ident: $folder:literal, $setting:expr, $grid:expr;)*) => {$(
        #[test]
        fn $name() {
            in_blocks($folder, $setting, $grid);
        }
    )*};
}

// A plane has the first and the last of the three axes.
blocks! {
    jacobi_in_blocks: "examples/jacobi", cpu(1, 3).on([3, 2, 1]), [3, 1, 2];
    heat3d_in_blocks: "examples/heat3d", cpu(1, 3).on([2, 2, 2]), [2, 2, 2];
    wave3d_in_blocks: "examples/wave3d", simulated(1, 1).on([2, 2, 1]), [2, 2, 1];
    fdtd2d_in_blocks: "examples/fdtd2d", simulated(1, 3).on([2, 2, 1]), [2, 1, 2];
    life_in_blocks: "examples/life", cpu(1, 0).on([3, 2, 1]), [3, 1, 2];
    lattice_in_blocks: "examples/lattice-boltzmann", simulated(1, 3).on([2, 2, 1]), [2, 1, 2];
}

#[test]
fn flat_loops_work_on_arrays_that_lie_in_blocks() {
    check(&built("examples/conjugate-gradient"), cpu(1, 0).on([2, 2, 1]), &[]);
}

#[test]
fn generic_code_may_read_another_ranks_cells_in_vain() {
    let program = Program::from_source(
        "#include <stdio.h>\nenum { N = 20000 };\ndouble a[N], b[N];\nint main(int count, char **words) {\n\
         #pragma acc data copyout(a) create(b)\n{\n\
         #pragma acc parallel loop\nfor (int i = 0; i < N; i++) b[i] = i;\n\
         #pragma acc parallel loop\nfor (int i = 0; i < N; i++) {\n\
         double far = b[N - 1 - i];\nif (count > 1) a[i] = far; else a[i] = i;\n}\n}\n\
         printf(\"%g\\n\", a[N - 5]);\n}\n",
    );
    program.build();
    check(&program, simulated(2, 0), &[]);
}

#[test]
fn every_transport_gives_the_same_bits_with_overlap_and_without() {
    let program = built("examples/life");
    for (transport, overlap) in [("staged", "0"), ("direct", "1"), ("peer", "1"), ("shared", "1")] {
        let environment = [("HALOCLINE_TRANSPORT", transport), ("HALOCLINE_OVERLAP", overlap)];
        let profile = check(&program, cpu(1, 0).on([2, 2, 1]), &environment);
        assert_eq!(profile["transports"][0], transport);
    }
}

#[test]
fn every_transport_takes_halos_that_outgrow_the_first_mailbox() {
    let program = Program::from_source(
        r#"#include <stdio.h>
        #define NX 100000
        int main(void) {
            static long a[97][NX], b[97][NX];
            long total = 0;
            #pragma acc data create(a, b)
            {
                #pragma acc parallel loop collapse(2)
                for (int j = 0; j < 96; j++)
                    for (int i = 0; i < NX; i++) a[j][i] = (long)j * NX + i;
                #pragma acc parallel loop collapse(2) reduction(+:total)
                for (int j = 24; j < 72; j++)
                    for (int i = 0; i < NX; i++) total += b[j][i] = a[j - 24][i] + a[j + 24][i];
            }
            printf("%ld\n", total);
        }"#,
    );
    // Each number below 96 NX is added once.
    program.add("expected", "46079995200000\n");
    program.build();
    for transport in ["staged", "direct", "peer", "shared"] {
        let profile =
            check(&program, cpu(1, 0).on([2, 1, 1]), &[("HALOCLINE_TRANSPORT", transport)]);
        assert_eq!(profile["ranks"][0]["halo_bytes_sent"], 23 * 100_000 * 8);
    }
}

/// Builds a library from C in a new folder.
fn library(name: &str, source: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("library.c"), source).unwrap();
    let mut gcc = std::process::Command::new("gcc");
    gcc.args(["-shared", "-fPIC", "library.c", "-o", name]).current_dir(&folder);
    assert!(gcc.status().unwrap().success());
    folder
}

#[test]
fn a_neighbours_memory_that_opens_and_drops_what_is_written_is_not_used() {
    // A mailbox is the only file of 16 MiB that a rank maps, and its own comes first.
    let lossy = r#"#include <sys/mman.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        void *mmap(void *at, size_t bytes, int access, int flags, int file, off_t offset) {
            static int seen;
            if (flags == MAP_SHARED && bytes == 16 << 20 && seen++) flags = MAP_PRIVATE;
            return (void *)syscall(SYS_mmap, at, bytes, access, flags, file, offset);
        }"#;
    let folder = library("lossy.so", lossy);
    let path = folder.path().join("lossy.so");
    // UCX, which MPICH may use, would put its own `mmap` in the place of that one.
    let unhooked = ("UCX_MEM_EVENTS", "no");
    let environment =
        [("LD_PRELOAD", path.to_str().unwrap()), ("HALOCLINE_TRANSPORT", "peer"), unhooked];
    built("examples/life")
        .run(cpu(2, 0), &environment)
        .assert_fails(1, &["cannot write to each other's memory"]);
}

#[test]
fn pages_may_have_64_kib() {
    let source = std::fs::read_to_string(repository().join("tests/coherence/large_pages.c"));
    let folder = library("pages.so", &source.unwrap());
    let path = folder.path().join("pages.so");
    // UCX's mapped files count on the kernel to back a whole page, which only a real one does.
    let environment = [
        ("LD_PRELOAD", path.to_str().unwrap()),
        ("UCX_MEM_EVENTS", "no"),
        ("UCX_TLS", "self,sysv"),
    ];
    let asking = Program::from_source(
        "#include <stdio.h>\n#include <unistd.h>\nint main(void) { printf(\"%d\", getpagesize()); }",
    );
    asking.build();
    assert_eq!(asking.run(cpu(1, 0), &environment).stdout, "65536");
    check(&built("tests/splitting/line-solves"), cpu(1, 0).on([2, 2, 1]), &environment);
    for name in ["c-neighbours-in-a-page", "c-unset-cells", "c-local-arrays"] {
        check(&built(&format!("tests/coherence/{name}")), cpu(1, 0), &environment);
    }
}

#[test]
fn a_broken_driver_is_an_error_and_one_with_no_gpu_is_not() {
    let driver = r#"#include <stdlib.h>
        int cuInit(unsigned flags) { return atoi(getenv("STATUS")); }
        int cuGetErrorString(int status, const char **text) { *text = "a mismatch"; return 0; }
        int cuDriverGetVersion(int *version) { *version = 11080; return 0; }
        int cuDeviceGetCount(int *count) { *count = 1; return 0; }"#;
    let (folder, program) = (library("libcuda.so", driver), built("examples/life"));
    let mut setting = cpu(1, 0);
    setting.device = "auto";
    let run = |status, visible| {
        let path = folder.path().to_str().unwrap();
        program.run(
            setting,
            &[("LD_LIBRARY_PATH", path), ("STATUS", status), ("CUDA_VISIBLE_DEVICES", visible)],
        )
    };
    run("803", "0").assert_fails(1, &["driver cannot be used", "a mismatch"]);
    run("0", "0").assert_fails(1, &["it is for CUDA 11.8", "525 or newer"]);
    assert_eq!(
        [run("100", "0").stdout, run("803", "").stdout],
        [(); 2].map(|()| program.expected())
    );
}

#[test]
fn ptx_is_assembled_by_the_drivers_library_with_no_gpu() {
    let compiler = r#"#include <stdio.h>
        #include <string.h>
        static char text[99];
        int nvPTXCompilerCreate(char **it, size_t length, const char *ptx) { *it = memcpy(text, ptx, length); return 0; }
        int nvPTXCompilerCompile(char *it, int count, char **options) { strcat(it, options[count - 1]); return strstr(it, "sm_1") ? 3 : 0; }
        int nvPTXCompilerGetCompiledProgramSize(char *it, size_t *size) { *size = strlen(it); return 0; }
        int nvPTXCompilerGetCompiledProgram(char *it, char *to) { memcpy(to, it, strlen(it)); return 0; }"#;
    let folder = library("libnvidia-ptxjitcompiler.so.1", compiler);
    let [input, output] = ["ptx", "code"].map(|name| folder.path().join(name));
    std::fs::write(&input, "ret; ").unwrap();
    let assemble = |architecture| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_halocline"));
        command.args(["assemble", architecture, "-o"]).arg(&output);
        command.env("LD_LIBRARY_PATH", folder.path()).stdin(std::fs::File::open(&input).unwrap());
        (command.output().unwrap().status.success(), std::fs::read_to_string(&output).ok())
    };
    assert_eq!(assemble("sm_1"), (false, None));
    assert_eq!(assemble("sm_90"), (true, Some("ret; --gpu-name=sm_90".into())));
}

#[test]
fn passes_share_an_exchange() {
    let program = built("examples/jacobi");
    let exchanges = |batch| {
        let profile = check(&program, simulated(2, 3), &[("HALOCLINE_BATCH", batch)]);
        profile["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|span| span["cat"] == "halo")
            .count()
    };
    assert!(2 * exchanges("3") < exchanges("1"));
}

/// Rank 0 sends a signal to rank 1, and goes on computing.
fn signalling(signal: &str, whom: &str) -> Program {
    let program = Program::from_source(&format!(
        r#"#include <stdlib.h>
        int main(void) {{
            static double a[64][64];
            system("launcher=$(ps -o ppid= -p $(ps -o ppid= -p $PPID));"
                   "for it in $(pgrep -P $launcher); do grep -qzE '^PMIX?_RANK=1$' /proc/$it/environ && kill -{signal} {whom}; done");
            #pragma acc data copy(a)
            for (double most = 0; most >= 0;)
                #pragma acc parallel loop reduction(max:most)
                for (int j = 0; j < 64; j++) most = a[j][0] > most ? a[j][0] : most;
        }}"#
    ));
    program.build();
    program
}

#[test]
fn a_rank_that_is_killed_is_named() {
    for whom in ["$it", "$(pgrep -P $it)"] {
        let outcome = signalling("KILL", whom).run(cpu(3, 0), &[]);
        assert!(outcome.status != Some(0) && outcome.status != Some(124));
        assert!(
            outcome.stderr.contains("rank 1, on ") && outcome.stderr.contains("was killed"),
            "{}",
            outcome.stderr
        );
    }
}

#[test]
fn a_rank_that_stalls_is_named() {
    let outcome =
        signalling("STOP", "$(pgrep -P $it)").run(cpu(3, 0), &[("HALOCLINE_STALL_SECONDS", "4")]);
    outcome.assert_fails(1, &["rank 1, on ", "has not answered for 4 s"]);
}

#[test]
fn mpi_cannot_hold_a_job_at_its_start_or_its_end() {
    let program = built("examples/life");
    for (call, words, printed) in [
        ("MPI_Comm_dup", "have not reached each other for 5 s", String::new()),
        ("MPI_Finalize", "`MPI_Finalize` has not returned for 5 s", program.expected()),
    ] {
        let source = format!("#include <unistd.h>\nvoid {call}(void) {{ for (;;) pause(); }}");
        let folder = library("stuck.so", &source);
        let path = folder.path().join("stuck.so");
        let environment =
            [("LD_PRELOAD", path.to_str().unwrap()), ("HALOCLINE_STALL_SECONDS", "5")];
        let outcome = program.run(cpu(2, 0), &environment);
        outcome.assert_fails(1, &[words]);
        assert_eq!(outcome.stdout, printed);
    }
}

#[test]
fn an_array_that_stays_on_the_device_may_exceed_the_hosts_memory() {
    let program = Program::from_source(
        r#"#include <stdio.h>
        #include <stdlib.h>
        int main(void) {
            long first = 3L << 39, total = 0;
            char *vast = malloc(2L << 40), *part = vast + first;
            #pragma acc data create(part[:1000])
            #pragma acc parallel loop reduction(+:total)
            for (long i = first; i < first + 1000; i++) total += vast[i] = i % 100;
            printf("%ld\n", total);
            free(vast);
        }"#,
    );
    program.add("expected", "49500\n");
    program.build();
    check(&program, simulated(2, 1), &[]);
}

#[test]
fn programs_with_their_own_mpi_run_whole_on_every_rank() {
    for folder in ["tests/programs/mpi-c-overlap", "tests/programs/mpi-f-overlap"] {
        let program = built(folder);
        for setting in [cpu(1, 3), simulated(2, 3), cpu(4, 0)] {
            let profile = check(&program, setting, &[]);
            let ranks = profile["ranks"].as_array().unwrap().iter();
            assert_eq!(ranks.filter(|rank| rank["cells_computed"] != 0).count(), setting.ranks);
        }
    }
}

fn with_device_buffers(name: &str) -> Program {
    let mut source = std::fs::read_to_string(repository().join("tests/mpi").join(name)).unwrap();
    // MPICH's mpi_f08 takes no device addresses, and its older module does.
    if option_env!("MPICC").is_some_and(|wrapper| wrapper.contains("mpich")) {
        let with_error = |line: &str| match line.strip_suffix(')') {
            Some(call) if line.contains("call MPI_") => {
                format!("{call}, error)\n").replace("(, ", "(")
            }
            _ => format!("{line}\n"),
        };
        let older =
            source.replace("mpi_f08", "mpi").replace("type(MPI_Request) ::", "integer :: error,");
        source = older.lines().map(with_error).collect();
    }
    let program = Program::from_file(name, &source);
    program.build();
    program
}

#[test]
fn mpi_takes_device_addresses() {
    for (name, checks) in [("device_buffers.c", 10), ("device_buffers.f90", 1)] {
        let program = with_device_buffers(name);
        let is_right = |setting, environment: &[_]| {
            let outcome = program.run(setting, environment);
            assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
            assert_eq!(outcome.stdout.matches(": 0 wrong\n").count(), checks, "{}", outcome.stdout);
        };
        is_right(simulated(3, 1), &[]);
        is_right(cpu(2, 0), &[]);
        // With so little memory there is no room for parcels on the device.
        is_right(cpu(2, 0), &[("HALOCLINE_DEVICE_MEMORY", "1000000")]);
    }
}

#[test]
fn a_request_is_not_taken_for_another_threads_that_gets_its_handle() {
    let outcome = with_device_buffers("threads.c").run(cpu(1, 0), &[]);
    assert_eq!(outcome.stdout, "beside another thread: 0 wrong\n", "{}", outcome.stderr);
}

#[test]
fn only_the_cells_of_a_message_travel_and_the_kernels_between_messages_fuse() {
    let source = std::fs::read_to_string(repository().join("tests/mpi/faces.c")).unwrap();
    let (program, serial) = (Program::from_source(&source), Program::from_source(&source));
    program.build();
    let (steps, face) = (24, 24 * 24 * 8);
    for (way, ranks, transport, each_step) in [
        (0, 2, "staged", 2 * 26 * 26 * 8),
        (1, 2, "direct", 0),
        (2, 3, "staged", 2 * face),
        (2, 1, "staged", 0),
        (3, 2, "staged", 2 * face),
        (4, 2, "staged", 26 * 26 * 8),
        (4, 1, "staged", 0),
    ] {
        program.add("job", &format!("ARGS={way}"));
        serial
            .add("main.c", &source.replace("argc > 1 ? atoi(argv[1]) : PLANES", &way.to_string()));
        let environment = [("HALOCLINE_TRANSPORT", transport)];
        assert_eq!(program.fault_with(simulated(ranks, 3), &environment, &serial.expected()), None);
        let profile = program.profile();
        let arrays = 2 * 8 * 26 * 26 * (24 / ranks + 2);
        for member in ["uploaded_bytes", "downloaded_bytes"] {
            assert_eq!(profile["ranks"][0][member], arrays + steps * each_step, "way {way}");
        }
        assert!(crate::groups::share(&profile, "_x") > 0.7, "way {way}: {}", profile["kernels"]);
        // With nobody to send to, the loop is like any other.
        assert!((way, ranks) != (4, 1) || profile["steps_fused"].as_u64() > Some(1));
    }
}

#[test]
fn a_rank_that_leaves_its_own_mpi_early_ends_the_job() {
    let program = with_device_buffers("device_buffers.c");
    program.add("job", "ARGS=7");
    assert_eq!(program.run(cpu(2, 0), &[]).status, Some(7));
}

#[test]
fn a_message_to_the_same_rank_is_a_copy_that_fuses() {
    let program = Program::from_source(
        &std::fs::read_to_string(repository().join("tests/mpi/to_itself.c")).unwrap(),
    );
    program.build();
    let expected = program.expected();
    // In the last three ways, MPI has to match the messages itself.
    for way in 0..7 {
        program.add("job", &format!("ARGS={way}"));
        let setting = if way == 1 { simulated(1, 3) } else { cpu(1, 3) };
        assert_eq!(program.fault(setting, &expected), None, "way {way}");
        assert_eq!(program.profile()["steps_fused"].as_u64() > Some(1), way < 4, "way {way}");
    }
}

#[test]
fn copies_and_fills_on_the_device_split_and_fuse() {
    let program = Program::at("tests/cuda/device-copies");
    program.build();
    for setting in [simulated(3, 1), cpu(1, 0), cpu(2, 3)] {
        assert_eq!(program.fault(setting, &program.expected()), None);
    }
    assert!(program.profile()["steps_fused"].as_u64() > Some(1), "{}", program.profile());
    program.assemble();
}
