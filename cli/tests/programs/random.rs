//! Random stencil programs against their serial builds.
//!
//! `HALOCLINE_TEST_SEED` is the first seed and `HALOCLINE_TEST_COUNT` the number of programs.
//! `cargo run -p halocline-generator -- FOLDER SEED 1` writes one out.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::harness::{Program, cpu, settings, simulated, wants_all};

fn number(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

fn faults(seed: usize) -> Vec<String> {
    let program = Program::from_source(&halocline_generator::program(seed as u64));
    let built = program.try_build(&[]);
    if built.status != Some(0) || !built.stderr.is_empty() {
        return vec![format!("seed {seed} does not build cleanly:\n{}", built.stderr)];
    }
    // More programs find more than more runs of each: eight seeds in a row cover every setting.
    let chosen = settings(seed / 2).into_iter().skip(if wants_all() { 0 } else { seed % 2 });
    // A tangle launches hundreds of shapes, and on the CPU each would wait for the C compiler.
    let is_tangle = halocline_generator::is_tangle(seed as u64);
    let chosen = chosen
        .map(|each| if is_tangle && each.device == "cpu" { cpu(each.ranks, 0) } else { each });
    let expected = program.expected();
    let grid = [[2, 2, 1], [3, 2, 1], [2, 2, 2]][seed % 3];
    let faults = chosen
        .step_by(if wants_all() { 1 } else { 2 })
        .filter_map(|setting| program.fault(setting, &expected));
    // The second candidate has the other kind of tile.
    let variant = [("HALOCLINE_VARIANT", ["0", "1"][seed / 3 % 2])];
    let faults = faults.chain(program.fault_with(simulated(1, 3).on(grid), &variant, &expected));
    let faults = faults.map(|fault| format!("seed {seed} {fault}")).collect();
    program.assemble();
    faults
}

#[test]
fn random_programs_print_what_their_serial_builds_print() {
    let first = number("HALOCLINE_TEST_SEED", 0);
    let (next, end) = (AtomicUsize::new(first), first + number("HALOCLINE_TEST_COUNT", 8));
    let work = || -> Vec<String> {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        seeds.take_while(|&seed| seed < end).flat_map(faults).collect()
    };
    let found: Vec<String> = thread::scope(|scope| {
        let workers: Vec<_> = (0..thread::available_parallelism().unwrap().get())
            .map(|_| scope.spawn(work))
            .collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(found.is_empty(), "{}", found.join("\n"));
}
