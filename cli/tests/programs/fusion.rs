//! What is fused and overlapped, going by the profile. Every run must print the serial build's output.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::harness::{Program, Setting, cpu, repository, simulated};

/// A program of `tests/fusion`.
pub fn solver(name: &str) -> Program {
    let read =
        |name| std::fs::read_to_string(repository().join("tests/fusion").join(name)).unwrap();
    let program = Program::from_source(&read(format!("{name}.c")));
    program.add("solver.h", &read("solver.h".into()));
    assert_eq!(program.build(), "", "warnings");
    program
}

fn example(folder: &str) -> Program {
    let program = Program::at(folder);
    program.build();
    program
}

#[track_caller]
fn profile_with(program: &Program, setting: Setting, environment: &[(&str, &str)]) -> Value {
    let outcome = program.run(setting, environment);
    assert_eq!(outcome.status, Some(0), "with {setting}: {}", outcome.stderr);
    assert_eq!(outcome.stdout, program.expected(), "with {setting}");
    program.profile()
}

#[track_caller]
fn profile(program: &Program, setting: Setting) -> Value {
    profile_with(program, setting, &[])
}

fn each<'a>(profile: &'a Value, list: &str) -> impl Iterator<Item = &'a Value> {
    profile[list].as_array().unwrap().iter()
}

fn sum<'a>(rows: impl Iterator<Item = &'a Value>, column: &str) -> u64 {
    rows.map(|row| row[column].as_u64().unwrap()).sum()
}

#[track_caller]
fn assert_noted(profile: &Value, at: &str, part: &str) {
    let says = |note: &Value| note["at"] == at && note["message"].as_str().unwrap().contains(part);
    assert!(each(profile, "notes").any(says), "no `{part}` at {at} in {}", profile["notes"]);
}

/// One pass is no proof: at least half of all cell updates must be made in passes of several steps.
fn assert_fuses(program: Program, cpu_ranks: usize, simulated_ranks: usize) {
    for setting in [cpu(cpu_ranks, 3), simulated(simulated_ranks, 3)] {
        let profile = profile(&program, setting);
        let fused = sum(each(&profile, "kernels").filter(|kernel| kernel["level"] == 3), "cells");
        assert!(
            profile["steps_fused"].as_u64() > Some(1)
                && 2 * fused > sum(each(&profile, "kernels"), "cells"),
            "with {setting}: {} {}",
            profile["kernels"],
            profile["notes"]
        );
    }
    program.assemble();
}

macro_rules! fusing {
    ($($name:ident: $program:expr, $cpu_ranks:literal, $simulated_ranks:literal;)*) => {$(
        #[test]
        fn $name() {
            assert_fuses($program, $cpu_ranks, $simulated_ranks);
        }
    )*};
}

fusing! {
    jacobi: example("examples/jacobi"), 4, 2;
    heat2d: example("examples/heat2d"), 1, 4;
    heat3d: example("examples/heat3d"), 2, 1;
    fdtd2d: example("examples/fdtd2d"), 3, 1;
    sum_residual: solver("sum_residual"), 2, 1;
    rare_residual: solver("rare_residual"), 1, 2;
    residual_in_copy: solver("residual_in_copy"), 3, 1;
    time_index: solver("time_index"), 2, 3;
    loop_in_region: solver("loop_in_region"), 1, 2;
    helmholtz: solver("helmholtz"), 1, 3;
    masked_reaction: solver("masked_reaction"), 4, 1;
    periodic: solver("periodic"), 3, 2;
    padded: solver("padded"), 3, 1;
    made_on_the_device: solver("beyond_32_bits"), 2, 1;
    life: example("examples/life"), 2, 1;
    quotients: solver("quotients"), 1, 1;
    red_black: example("examples/red-black"), 3, 1;
    four_colours: solver("four_colours"), 1, 2;
    structs: solver("structs"), 2, 1;
    structs_on_a_torus: solver("structs_on_a_torus"), 3, 1;
    string_1d: solver("string_1d"), 3, 2;
}

#[test]
fn a_small_grid_runs_in_patches_as_well_as_in_streams() {
    let solvers = ["sum_residual", "masked_reaction", "periodic", "structs"].map(solver);
    let examples = ["examples/fdtd2d", "examples/life"].map(example);
    for (program, ranks) in solvers.iter().chain(&examples).zip([1, 2, 3].into_iter().cycle()) {
        let mut is_flat = BTreeSet::new();
        for variant in ["0", "1", "2"] {
            let environment = [("HALOCLINE_VARIANT", variant)];
            let profile = profile_with(program, simulated(ranks, 3), &environment);
            let passes = each(&profile, "kernels").filter(|kernel| kernel["level"] == 3);
            is_flat.extend(passes.map(|kernel| kernel["name"].as_str().unwrap().contains("_flat")));
            if is_flat.len() == 2 {
                break;
            }
        }
        assert_eq!(is_flat, [false, true].into());
        program.assemble();
    }
}

#[test]
fn quotients_and_roots_are_rounded_as_the_host_rounds_them() {
    let program = solver("hard_roundings");
    for variant in ["0", "1", "2"] {
        profile_with(&program, simulated(1, 3), &[("HALOCLINE_VARIANT", variant)]);
    }
    let is_quick = |it: &String| it.contains("rcp.approx") && it.contains("rsqrt.approx");
    assert!(program.generated().iter().any(is_quick));
    program.assemble();
}

#[test]
fn cells_keep_their_colours_in_every_kind_of_tile() {
    let program = solver("chequerboards");
    let settings = [simulated(1, 3), simulated(3, 3), cpu(1, 3), cpu(1, 3).on([1, 2, 2])];
    for (setting, variant) in settings.into_iter().zip(["0", "1"].into_iter().cycle()) {
        let profile = profile_with(&program, setting, &[("HALOCLINE_VARIANT", variant)]);
        for at in ["main.c:17", "main.c:44", "main.c:62"] {
            assert_noted(&profile, at, "in each pass over memory");
        }
    }
    program.assemble();
}

#[test]
fn a_counter_that_only_gives_the_colour_needs_two_shapes() {
    let program = solver("counted_colours");
    profile_with(&program, simulated(1, 1), &[("HALOCLINE_VARIANT", "0")]);
    let modules = |entry| program.generated().iter().filter(|it| it.contains(entry)).count();
    // Each has its generic code too. The others get four fixed values, and then a free one.
    assert_eq!(["entry main_15(", "entry main_23(", "entry main_28("].map(modules), [3, 6, 6]);
    assert_fuses(program, 3, 1);
}

#[test]
fn a_rank_reads_only_its_neighbours_on_a_torus() {
    let program = solver("skewed_torus");
    for setting in [cpu(3, 2), cpu(1, 3).on([1, 3, 1]), cpu(1, 2).on([2, 1, 2]), simulated(3, 2)] {
        assert_noted(&profile(&program, setting), "main.c:14", "in each pass over memory");
    }
}

#[test]
fn a_large_kernel_goes_through_a_large_grid_in_bands() {
    let program = solver("wide_star");
    for (variant, setting) in [("0", simulated(1, 1)), ("1", simulated(1, 1).on([2, 2, 1]))] {
        profile_with(&program, setting, &[("HALOCLINE_VARIANT", variant)]);
    }
    assert!(program.generated().iter().any(|code| code.contains("prefetch")));
    program.assemble();
}

#[test]
fn the_host_finds_its_state_while_later_passes_are_under_way() {
    let program = solver("looks");
    let cells = |setting| sum(each(&profile(&program, setting), "ranks"), "cells_computed");
    let (needed, computed) = (cells(simulated(1, 0)), cells(simulated(1, 3)));
    assert!(computed > needed && computed < needed * 3 / 2, "{computed} for {needed}");
    profile(&program, simulated(1, 3).on([2, 2, 1]));
    profile(&program, cpu(2, 3));
}

#[test]
fn whatever_the_host_does_next_it_finds_the_exact_state() {
    let program = solver("interruptions");
    for setting in [simulated(1, 3), simulated(2, 3)] {
        assert!(profile(&program, setting)["steps_fused"].as_u64() > Some(1));
    }
}

#[test]
fn a_loop_is_not_expected_to_use_an_array_that_is_gone() {
    profile(&solver("freed"), simulated(1, 3));
}

#[test]
fn wide_stencils_in_three_dimensions_lose_their_copy_back() {
    for (name, ranks) in [("box_3d", 2), ("middle_third", 1)] {
        let profile = profile(&solver(name), simulated(ranks, 3));
        assert!(each(&profile, "kernels").any(|kernel| kernel["level"].as_u64() >= Some(2)));
    }
}

#[test]
fn a_sum_is_exact_however_its_size_changes() {
    let program = solver("fading_sum");
    for setting in [cpu(1, 3), simulated(2, 3)] {
        assert!(profile(&program, setting)["steps_fused"].as_u64() > Some(1));
    }
}

#[test]
fn misses_make_it_stop_running_ahead() {
    let program = solver("adaptive");
    let cells = |opt| sum(each(&profile(&program, simulated(1, opt)), "ranks"), "cells_computed");
    let (needed, computed) = (cells(0), cells(3));
    assert!(computed > needed && computed < needed * 5 / 4, "{computed} for {needed}");
}

#[test]
fn a_nest_that_unrolls_into_hundreds_of_stores_is_declined() {
    let profile = profile(&solver("short_rows"), simulated(1, 3));
    assert_noted(&profile, "main.c:16", "not fused");
}

#[test]
fn level_two_removes_the_copy_back_and_goes_no_further() {
    let profile = profile(&example("examples/jacobi"), simulated(1, 2));
    assert_eq!(profile["steps_fused"], 1);
    assert_noted(&profile, "main.c:85", "fused: main.c:76, main.c:85 in each");
}

#[test]
fn what_stops_fusion_is_named_by_line() {
    let profile = profile(&solver("guarded_table"), cpu(1, 3));
    assert_eq!(profile["steps_fused"], 1);
    assert_noted(&profile, "main.c:17", "not fused: only a test keeps this subscript inside");
}

/// A complete pass would need a spare for the scratch array too, and there is room for only one.
#[test]
fn a_pass_ends_where_the_host_is_known_to_look() {
    let (program, three_arrays_and_a_half) = (solver("probe"), (141 * 43 * 8 * 7 / 2).to_string());
    let environment = [
        ("HALOCLINE_DEVICE_MEMORY", three_arrays_and_a_half.as_str()),
        ("HALOCLINE_CANDIDATES", "1"),
    ];
    let cramped = profile_with(&program, simulated(1, 3), &environment);
    let left_over = 11 % cramped["steps_fused"].as_u64().unwrap();
    let ends = each(&cramped, "kernels").filter(|it| it["level"] == 3 && it["steps"] == left_over);
    assert_eq!(ends.count(), 2, "{}", cramped["kernels"]);
    profile(&program, simulated(2, 3));
}

#[test]
fn a_sweep_fuses_however_it_is_written() {
    let program = solver("styles");
    let (profile, source) = (profile(&program, simulated(2, 3)), program.read("main.c").unwrap());
    for (line, _) in (1..).zip(source.lines()).filter(|line| line.1.ends_with("/* fused */")) {
        let names_it = |note: &Value| {
            let message = note["message"].as_str().unwrap();
            message.contains("time steps of") && message.contains(&format!("main.c:{line}"))
        };
        assert!(each(&profile, "notes").any(names_it), "{line} in {}", profile["notes"]);
    }
    assert!(!profile["notes"].to_string().contains("not fused"), "{}", profile["notes"]);
    program.assemble();
}

#[test]
fn it_declines_where_a_spare_does_not_fit() {
    let two_arrays_and_a_half = (157 * 203 * 8 * 5 / 2).to_string();
    let environment = [("HALOCLINE_DEVICE_MEMORY", two_arrays_and_a_half.as_str())];
    let profile = profile_with(&example("examples/jacobi"), simulated(1, 3), &environment);
    assert_eq!(profile["steps_fused"], 1);
    assert_noted(&profile, "main.c:76", "no room for a spare");
}

#[test]
fn a_loop_with_no_data_region_copies_its_arrays_once() {
    let profile = profile(&example("tests/programs/jacobi-no-data"), cpu(1, 3));
    let rank = &profile["ranks"][0];
    assert!(profile["steps_fused"].as_u64() > Some(1));
    for copied in ["uploaded_bytes", "downloaded_bytes"] {
        assert!(rank[copied].as_u64() <= rank["peak_device_bytes"].as_u64(), "{rank}");
    }
}

#[test]
fn a_pass_has_one_exchange() {
    let profile = profile(&solver("loop_in_region"), simulated(2, 3));
    let exchanges =
        each(&profile, "traceEvents").filter(|event| event["cat"] == "halo" && event["pid"] == 0);
    let (exchanges, steps) = (exchanges.count() as u64, 45);
    assert!(
        exchanges <= sum(each(&profile, "kernels"), "launches") && 2 * exchanges < steps,
        "{exchanges}"
    );
}

/// A row has 128 bytes: Open MPI completes a send of under 256 without the receiver. So the later
/// of two neighbours finds its halo waiting and its own row gone, even when they share one core.
#[test]
fn an_exchange_lies_inside_the_interior() {
    let program = Program::from_source(
        r#"#include <stdio.h>
        int main(void) {
            static double a[400][16], b[400][16];
            for (int j = 0; j < 400; j++)
                for (int i = 0; i < 16; i++) a[j][i] = (7 * j + i) % 13;
            #pragma acc data copy(a, b)
            for (int step = 0; step < 50; step++) {
                #pragma acc parallel loop
                for (int j = 1; j < 399; j++)
                    for (int i = 0; i < 16; i++) b[j][i] = (a[j - 1][i] + a[j + 1][i]) / 2;
                #pragma acc parallel loop
                for (int j = 1; j < 399; j++)
                    for (int i = 0; i < 16; i++) a[j][i] = b[j][i];
            }
            printf("%a %a\n", a[199][3], a[200][3]);
        }"#,
    );
    program.build();
    let hidden_exchanges = |overlap| {
        let profile = profile_with(&program, cpu(2, 0), &[("HALOCLINE_OVERLAP", overlap)]);
        let spans = |lane: &'static str| {
            each(&profile, "traceEvents").filter(move |event| event["cat"] == lane)
        };
        let lies_in = |halo: &Value, own: &Value| {
            (&own["pid"], &own["ts"]) == (&halo["pid"], &halo["ts"])
                && halo["dur"].as_f64() < own["dur"].as_f64()
        };
        spans("halo").filter(|halo| spans("interior").any(|own| lies_in(halo, own))).count()
    };
    assert_ne!(hidden_exchanges("1"), 0);
    assert_eq!(hidden_exchanges("0"), 0);
}
