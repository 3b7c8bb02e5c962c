//! Steps with many kernels, cut into groups. Every run must print the serial build's output.

use serde_json::Value;

use crate::fusion::solver;
use crate::harness::{Program, Setting, cpu, simulated, wants_all};

#[track_caller]
fn profile_with(program: &Program, setting: Setting, environment: &[(&str, &str)]) -> Value {
    assert_eq!(program.fault_with(setting, environment, &program.expected()), None);
    program.profile()
}

/// The share of all cell updates that kernels make whose name has this part.
pub fn share(profile: &Value, part: &str) -> f64 {
    let cells = |part: &str| -> f64 {
        let kernels = profile["kernels"].as_array().unwrap().iter();
        let named = kernels.filter(|kernel| kernel["name"].as_str().unwrap().contains(part));
        named.map(|kernel| kernel["cells"].as_f64().unwrap()).sum()
    };
    cells(part) / cells("")
}

/// Each of `kinds` is a kind of group that the GPU's code must make some of the cell updates in.
fn workload(name: &str, kinds: &[(&str, f64)], other: Setting) -> Program {
    let program = Program::at(&format!("tests/workloads/{name}"));
    assert_eq!(program.build(), "", "warnings");
    let profile = profile_with(&program, simulated(1, 3), &[]);
    for &(kind, least) in kinds {
        assert!(
            share(&profile, kind) > least,
            "{kind} in {}{}",
            profile["kernels"],
            profile["notes"]
        );
    }
    let all =
        (0..4).flat_map(|opt| [cpu(1, opt), cpu(3, opt), simulated(1, opt), simulated(2, opt)]);
    for setting in all.filter(|_| wants_all()).chain([other]) {
        profile_with(&program, setting, &[]);
    }
    program.assemble();
    program
}

macro_rules! workloads {
    ($($name:ident: $kinds:expr, $other:expr;)*) => {$(
        #[test]
        fn $name() {
            workload(stringify!($name), &$kinds, $other);
        }
    )*};
}

workloads! {
    cg3d: [("fused_", 0.5), ("merged_", 0.2)], cpu(1, 3);
    bicgstab2d: [("fused_", 0.4), ("merged_", 0.1)], simulated(2, 2);
    cavity2d: [("fused_", 0.8)], cpu(2, 1);
    multigrid3d: [("chained_", 0.0)], simulated(1, 2);
    maxwell3d: [("_x", 0.8)], cpu(2, 3);
    seismic3d: [], cpu(1, 1);
}

#[test]
fn euler2d() {
    let program = workload("euler2d", &[("fused_", 0.8)], cpu(1, 2));
    let has_ring = |code: &String| code.contains("entry fused_") && code.contains("cp.async");
    assert!(program.generated().iter().any(has_ring));
}

#[test]
fn lattice3d() {
    let program = workload("lattice3d", &[], cpu(1, 0));
    for ranks in [1, 2] {
        let profile = profile_with(&program, simulated(ranks, 3), &[("HALOCLINE_VARIANT", "0")]);
        assert!(share(&profile, "_rereading_x2") > 0.2, "{}", profile["kernels"]);
    }
}

#[test]
fn sparse_cg() {
    let program = workload("sparse_cg", &[("merged_", 0.6)], cpu(1, 3));
    for variant in ["0", "2"] {
        profile_with(&program, simulated(2, 1), &[("HALOCLINE_VARIANT", variant)]);
    }
}

/// A block's tiles at an edge have other inputs than those in the core, and vectors of other widths.
#[test]
fn the_tiles_of_a_block_keep_their_rings_apart() {
    let program = solver("staggered_quotients");
    for variant in ["0", "3", "5"] {
        let environment = [("HALOCLINE_VARIANT", variant), ("HALOCLINE_CANDIDATES", "12")];
        profile_with(&program, simulated(1, 2), &environment);
    }
    let is_mixed = |it: &String| it.contains("cp.async.ca") && it.contains("cp.async.cg");
    assert!(program.generated().iter().any(is_mixed));
    program.assemble();
}

#[test]
fn ragged_rows_are_buffered_or_spread_over_lanes() {
    let program = solver("ragged_rows");
    for (variant, ranks) in [("0", 1), ("0", 3), ("1", 1), ("4", 2)] {
        profile_with(&program, simulated(ranks, 1), &[("HALOCLINE_VARIANT", variant)]);
    }
    let count = |part| program.generated().iter().filter(|it| it.contains(part)).count();
    assert!(count("cp.async") >= 3 && count("shfl.sync.down") > count("cp.async"));
    program.assemble();
}

#[test]
fn weather3d() {
    let program = workload("weather3d", &[("fused_", 0.8)], cpu(1, 3));
    let is_on_the_chip =
        |code: &String| code.contains("entry mix_columns") && !code.contains(".local");
    assert!(program.generated().iter().any(is_on_the_chip));
    let notes = program.profile()["notes"].to_string();
    assert!(notes.contains("not fused"), "{notes}");
}

/// Its groups share some of their arrays, and each may take a spare that another has left.
#[test]
fn a_solver_holds_few_spares() {
    let program = Program::at("tests/fusion/shared-spares");
    program.build();
    let profile = profile_with(&program, simulated(1, 3), &[]);
    assert!(share(&profile, "fused_") > 0.3, "{}{}", profile["kernels"], profile["notes"]);
    let (held, array) = (profile["ranks"][0]["peak_device_bytes"].as_u64().unwrap(), 8 * 68 * 68);
    assert!(held < 20 * array, "{held} bytes");
}

#[test]
fn steps_fuse_however_they_are_written() {
    for name in ["packed-colours", "three-shapes", "components", "no-neighbour", "many-launches"] {
        let program = Program::at(&format!("tests/fusion/{name}"));
        program.build();
        let profile = profile_with(&program, simulated(1, 3), &[]);
        assert!(share(&profile, "_x") > 0.7, "{name}: {}{}", profile["kernels"], profile["notes"]);
    }
}

#[test]
fn probes_and_receivers_ride_along() {
    let program = crate::fusion::solver("receivers");
    for (setting, variant) in [
        (simulated(1, 3), "0"),
        (simulated(1, 3), "1"),
        (simulated(1, 2), "1"),
        (cpu(1, 3), "0"),
        (simulated(2, 3), "0"),
        (cpu(1, 3).on([2, 2, 1]), "0"),
    ] {
        let profile = profile_with(&program, setting, &[("HALOCLINE_VARIANT", variant)]);
        let is_receiver =
            |at: &Value| ["23", "30", "33"].iter().any(|it| *at == format!("main.c:{it}"));
        let kernels = profile["kernels"].as_array().unwrap().iter();
        let alone = kernels.filter(|it| it["level"].as_u64() < Some(2) && is_receiver(&it["at"]));
        let most = alone.map(|kernel| kernel["launches"].as_u64().unwrap()).max();
        assert!(most < Some(50), "{}{}", profile["kernels"], profile["notes"]);
    }
    program.assemble();
}

#[test]
fn threads_may_reread_their_neighbours_inputs() {
    let program = crate::fusion::solver("staggered_3d");
    for setting in [simulated(1, 2), simulated(1, 2).on([1, 2, 2])] {
        let rereads = |variant: &&str| {
            let profile = profile_with(&program, setting, &[("HALOCLINE_VARIANT", variant)]);
            share(&profile, "_rereading") > 0.3
        };
        assert!(["0", "1", "2", "3"].iter().any(rereads), "with {setting}");
    }
    program.assemble();
}

#[test]
fn subscripts_that_the_flow_chooses_are_neighbours() {
    let program = crate::fusion::solver("upwind");
    for setting in [simulated(1, 2), simulated(3, 2), cpu(1, 3)] {
        let profile = profile_with(&program, setting, &[]);
        assert!(share(&profile, "fused_") > 0.7, "{}{}", profile["kernels"], profile["notes"]);
    }
}

#[test]
fn a_flat_loop_over_all_components_joins_the_nests() {
    let program = crate::fusion::solver("cleared_components");
    for setting in [simulated(1, 2), cpu(2, 2)] {
        let profile = profile_with(&program, setting, &[]);
        assert!(share(&profile, "fused_") > 0.8, "{}{}", profile["kernels"], profile["notes"]);
    }
}

#[test]
fn a_solve_along_a_row_moves_its_cells_as_vectors() {
    let program = crate::fusion::solver("row_solves");
    profile_with(&program, simulated(2, 1), &[("HALOCLINE_VARIANT", "0")]);
    for vector in ["ld.global.v2.f64", "st.global.v2.f64", "st.global.v4.f32"] {
        assert!(program.generated().iter().any(|code| code.contains(vector)), "{vector}");
    }
    program.assemble();
}

#[test]
fn a_long_column_parks_values_in_shared_memory() {
    let program = crate::fusion::solver("long_columns");
    for variant in ["0", "1", "2"] {
        profile_with(&program, simulated(1, 1), &[("HALOCLINE_VARIANT", variant)]);
    }
    let parks =
        |code: &String| ["ld.shared.f64", "ld.shared.f32"].iter().all(|it| code.contains(it));
    assert!(program.generated().iter().any(|code| parks(code) && !code.contains(".local")));
    program.assemble();
}

#[test]
fn a_restriction_joins_the_launches_that_make_its_fine_grid() {
    let program = crate::fusion::solver("restriction");
    for (setting, variant) in [(simulated(1, 2), "0"), (simulated(1, 2), "1"), (cpu(1, 2), "0")] {
        let outcome =
            program.run(setting, &[("HALOCLINE_LOG", "plans"), ("HALOCLINE_VARIANT", variant)]);
        assert_eq!(outcome.stdout, program.expected());
        assert!(outcome.stderr.contains(" tap tap <- "), "{}", outcome.stderr);
    }
    profile_with(&program, simulated(2, 2), &[]);
}

#[test]
fn scratch_of_which_a_strip_lives_on_is_stored_only_at_the_edges() {
    let program = crate::fusion::solver("walls_and_scratch");
    for (setting, variant) in [(simulated(1, 2), "0"), (simulated(1, 2).on([1, 2, 2]), "1")] {
        let outcome =
            program.run(setting, &[("HALOCLINE_LOG", "plans"), ("HALOCLINE_VARIANT", variant)]);
        assert_eq!(outcome.stdout, program.expected());
        assert!(outcome.stderr.contains("stored only at the edges"), "{}", outcome.stderr);
    }
}

#[test]
fn inlined_groups_move_aligned_rows_as_vectors() {
    let program = crate::fusion::solver("aligned_rows");
    let (whole, blocks) = (simulated(1, 2), simulated(1, 2).on([2, 1, 3]));
    for (setting, variant) in [(whole, "0"), (whole, "4"), (blocks, "3"), (blocks, "5")] {
        let environment = [("HALOCLINE_VARIANT", variant), ("HALOCLINE_CANDIDATES", "12")];
        profile_with(&program, setting, &environment);
    }
    let has_vectors = |code: &String| code.contains("_inlined") && code.contains("st.global.v2");
    assert!(program.generated().iter().any(has_vectors));
    program.assemble();
}

#[test]
fn inlined_groups_prefetch_on_a_large_grid() {
    let program = crate::fusion::solver("large_box");
    let profile =
        profile_with(&program, simulated(1, 2).on([1, 2, 1]), &[("HALOCLINE_VARIANT", "0")]);
    assert!(share(&profile, "_inlined") > 0.8, "{}", profile["kernels"]);
    let prefetches = |code: &String| code.contains("_inlined") && code.contains("prefetch");
    assert!(program.generated().iter().any(prefetches));
    program.assemble();
}

/// Its halves alone read across the edges of arrays that they do not write, which costs them little.
#[test]
fn a_step_in_a_periodic_box_is_one_group() {
    let program = crate::fusion::solver("phase_field");
    let outcome = program.run(simulated(1, 3), &[("HALOCLINE_LOG", "plans")]);
    assert_eq!(outcome.stdout, program.expected());
    for line in ["[15 32 15 36] tiles", "load b0.0 b2.0\n"] {
        assert!(outcome.stderr.contains(line), "{}", outcome.stderr);
    }
}

#[test]
fn a_push_across_periodic_edges_joins_its_step() {
    let program = crate::fusion::solver("push");
    for setting in [simulated(1, 3), simulated(1, 2).on([2, 2, 1]), cpu(2, 2)] {
        let profile = profile_with(&program, setting, &[]);
        assert!(share(&profile, "fused_") > 0.8, "{}{}", profile["kernels"], profile["notes"]);
    }
}

#[test]
fn unit_factors_and_magnitudes_keep_their_bits() {
    let program = crate::fusion::solver("signs");
    for setting in [simulated(1, 0), simulated(1, 1), cpu(1, 1)] {
        profile_with(&program, setting, &[]);
    }
    program.assemble();
}

#[test]
fn sweeps_that_share_scratch_arrays_of_two_shapes_do_not_store_them() {
    let program = crate::fusion::solver("split_sweeps");
    let outcome = program.run(simulated(1, 2), &[("HALOCLINE_LOG", "plans")]);
    assert_eq!(outcome.stdout, program.expected());
    let has_both = |line: &str| line.contains("not stored ever") && line.matches(',').count() == 2;
    let is_spared = |sweep| outcome.stderr.lines().any(|it| it.contains(sweep) && has_both(it));
    assert!(["17 21 25", "33 37 44"].into_iter().all(is_spared), "{}", outcome.stderr);
    for setting in [cpu(1, 3), simulated(2, 3)] {
        profile_with(&program, setting, &[]);
    }
}

#[test]
fn zeros_are_divided_and_have_their_roots_taken_exactly() {
    let program = crate::fusion::solver("zeros");
    for setting in [simulated(1, 0), simulated(1, 1), simulated(1, 2)] {
        profile_with(&program, setting, &[]);
    }
    program.assemble();
}

#[test]
fn a_deep_pass_has_to_beat_its_launches() {
    let program = Program::at("examples/jacobi");
    assert_eq!(
        program.try_build(&["-DNX=600", "-DNY=600", "-DSTEPS=1200", "-DTOL=0"]).status,
        Some(0)
    );
    let outcome =
        program.run(cpu(1, 3), &[("HALOCLINE_LOG", "tuning"), ("HALOCLINE_CANDIDATES", "1")]);
    assert!(outcome.stderr.contains("the level below: Some"), "{}", outcome.stderr);
}

/// `HALOCLINE_TEST_SEED` is the first seed and `HALOCLINE_TEST_COUNT` the number of programs.
#[test]
fn random_applications_print_what_their_serial_builds_print() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first: u64 = number("HALOCLINE_TEST_SEED", 0);
    for seed in first..first + number("HALOCLINE_TEST_COUNT", 6) {
        let program = Program::from_source(&halocline_generator::application(seed));
        assert_eq!(program.build(), "", "seed {seed}");
        let (expected, variant) = (program.expected(), (seed / 3 % 4).to_string());
        let other = [cpu(1, 3), simulated(2, 3), simulated(1, 2)][seed as usize % 3];
        for setting in [simulated(1, 3), other] {
            let fault = program.fault_with(setting, &[("HALOCLINE_VARIANT", &variant)], &expected);
            assert_eq!(fault, None, "seed {seed}");
        }
    }
}
