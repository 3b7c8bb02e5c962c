//! A GPU's rank stores its block without the cells beside it. Every run must print the serial build's output.

use crate::harness::{Program, Setting, cpu, simulated};

/// That of the fullest rank.
#[track_caller]
fn peak(program: &Program, setting: Setting, environment: &[(&str, &str)], expected: &str) -> f64 {
    assert_eq!(program.fault_with(setting, environment, expected), None);
    let profile = program.profile();
    let ranks = profile["ranks"].as_array().unwrap().iter();
    ranks.map(|it| it["peak_device_bytes"].as_f64().unwrap()).fold(0.0, f64::max)
}

fn workload(name: &str, size: usize) -> (Program, String) {
    let program = Program::at(&format!("tests/workloads/{name}"));
    assert_eq!(program.try_build(&[&format!("-DN={size}"), "-DSTEPS=4"]).status, Some(0));
    let expected = program.run(cpu(1, 0), &[]).stdout;
    (program, expected)
}

/// Whole rows and planes would take twice as much, and margins count for more on so small a grid.
fn holds_what_slabs_do(name: &str, size: usize, opt: usize) {
    let (program, expected) = workload(name, size);
    let [slabs, blocks] = [[4, 1, 1], [2, 2, 1]]
        .map(|grid| peak(&program, simulated(1, opt).on(grid), &[], &expected));
    assert!(blocks < 1.2 * slabs, "{blocks} bytes for {slabs}: {}", program.profile()["notes"]);
    program.assemble();
}

#[test]
fn blocks_of_components_hold_what_slabs_do() {
    holds_what_slabs_do("euler2d", 200, 3);
}

#[test]
fn blocks_with_flat_loops_hold_what_slabs_do() {
    holds_what_slabs_do("bicgstab2d", 240, 3);
}

#[test]
fn periodic_blocks_hold_what_slabs_do() {
    holds_what_slabs_do("maxwell3d", 56, 1);
}

#[test]
fn blocks_with_receivers_hold_what_slabs_do() {
    holds_what_slabs_do("seismic3d", 80, 0);
}

#[test]
fn columns_that_only_fit_when_cropped_are() {
    let (program, expected) = workload("weather3d", 24);
    let ample = peak(&program, simulated(4, 2), &[], &expected);
    let limit = ((0.7 * ample) as u64).to_string();
    peak(&program, simulated(4, 2), &[("HALOCLINE_DEVICE_MEMORY", &limit)], &expected);
}

#[test]
fn every_kind_of_pass_finds_its_cells_across_periodic_edges() {
    for (name, grid) in
        [("periodic", [2, 3, 1]), ("phase_field", [1, 2, 2]), ("staggered_3d", [1, 2, 2])]
    {
        let program = crate::fusion::solver(name);
        let expected = program.expected();
        for variant in ["0", "1"] {
            peak(&program, simulated(1, 3).on(grid), &[("HALOCLINE_VARIANT", variant)], &expected);
        }
    }
}

#[test]
fn loops_that_reach_beyond_the_windows_lose_no_cell() {
    let program = Program::at("tests/splitting/far-cells");
    program.build();
    let expected = program.expected();
    for setting in [simulated(1, 1).on([1, 2, 2]), simulated(1, 3).on([1, 1, 3])] {
        peak(&program, setting, &[], &expected);
    }
    let notes = program.profile()["notes"].to_string();
    assert!(notes.contains("whole rows or planes of `"), "{notes}");
}
