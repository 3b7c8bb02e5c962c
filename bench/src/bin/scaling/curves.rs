//! Predictions for H100s, from rates that `make bench` measured on one.

use crate::model::{Kernel, Link, Machine};
use crate::plans::Stencil;

const RANKS: [usize; 8] = [2, 4, 8, 32, 128, 512, 1024, 2560];

/// Assumed: NVLink within a node, and a 200 Gb/s adapter for each GPU with CUDA-aware MPI.
const DIRECT: Machine = Machine {
    per_node: 4,
    within_node: Link { latency: 20e-6, bytes_per_second: 150e9 },
    network: Link { latency: 30e-6, bytes_per_second: 22e9 },
    device_bytes: 78 << 30,
    launch_seconds: 20e-6,
    overlaps: true,
};
/// Through the host's memory. It gives the 280 µs that an exchange of 0.8 MiB was measured to take.
const STAGED: Machine =
    Machine { network: Link { latency: 50e-6, bytes_per_second: 3.65e9 }, ..DIRECT };

const PLANE: [i64; 3] = [16384, 1, 16384];
const CUBE: [i64; 3] = [512; 3];

const fn star(shape: [i64; 3], steps: i64, gigacells: f64, reductions: u32) -> Kernel {
    Kernel::new(Stencil::star(shape, steps), gigacells * 1e9, reductions)
}

/// A workload whose step has been timed at this size.
const fn workload(
    stencil: Stencil,
    microseconds: f64,
    [reductions, exchanges, fields]: [u32; 3],
) -> Kernel {
    let [z, y, x] = stencil.shape;
    let rate = (z * y * x) as f64 / microseconds * 1e6;
    Kernel { stencil, rate, reductions, exchanges, fields: fields as u64 }
}

const EULER: Stencil = Stencil { reach: 2, arrays: 24, ..Stencil::star([4096, 1, 4096], 1) };
const WEATHER: Stencil =
    Stencil { reach: 2, arrays: 6, has_columns: true, ..Stencil::star([64, 1024, 1024], 1) };
const CG: Stencil = Stencil { arrays: 4, ..Stencil::star([384; 3], 1) };

const KERNELS: [(&str, Kernel); 7] = [
    ("Jacobi, 8 steps a pass", star(PLANE, 8, 1078.0, 1)),
    ("Jacobi, `--opt 1`", star(PLANE, 1, 94.0, 1)),
    ("heat3d, 3 steps a pass", star(CUBE, 3, 400.0, 0)),
    ("heat3d, `--opt 1`", star(CUBE, 1, 168.0, 0)),
    ("euler2d", workload(EULER, 1342.0, [1, 2, 4])),
    ("weather3d", workload(WEATHER, 765.0, [0, 1, 1])),
    ("cg3d", workload(CG, 1104.0, [2, 1, 2])),
];

/// With `times` as many cells, and the same proportions. Columns keep their height.
fn grown(kernel: Kernel, times: usize) -> Kernel {
    let Stencil { mut shape, has_columns, .. } = kernel.stencil;
    let axes = Vec::from_iter(shape.iter_mut().skip(has_columns.into()).filter(|it| **it > 1));
    let factor = (times as f64).powf(1.0 / axes.len() as f64);
    axes.into_iter().for_each(|extent| *extent = (*extent as f64 * factor).round() as i64);
    Kernel { stencil: Stencil { shape, ..kernel.stencil }, ..kernel }
}

fn header(first: &str) {
    row(first, |ranks| ranks.to_string());
    println!("|---|{}", "--:|".repeat(RANKS.len()));
}

fn row(first: &str, cell: impl Fn(usize) -> String) {
    println!("| {first} | {} |", RANKS.map(cell).join(" | "));
}

fn efficiency(machine: Machine, kernel: Kernel, ranks: usize) -> f64 {
    kernel.stencil.cells() / kernel.rate / ranks as f64 / machine.step_seconds(kernel, ranks)
}

fn efficiencies(title: &str, times: impl Fn(usize) -> usize) {
    println!("\n{title}\n");
    header("GPUs");
    for (name, kernel) in KERNELS {
        for (transport, machine) in [("direct", DIRECT), ("staged", STAGED)] {
            row(&format!("{name}, {transport}"), |ranks| {
                format!("{:.0}%", 100.0 * efficiency(machine, grown(kernel, times(ranks)), ranks))
            });
        }
    }
}

pub fn print() {
    efficiencies(
        "Predicted weak scaling: each GPU has the cells that one was timed with",
        |ranks| ranks,
    );
    efficiencies("Predicted strong scaling: four times those cells in all", |_| 4);
    println!("\nThe grids that the planner chooses for weak scaling\n");
    header("ranks");
    for (name, kernel) in [0, 2, 4, 5, 6].map(|number| KERNELS[number]) {
        row(name, |ranks| {
            let grid = grown(kernel, ranks).stencil.plan(0, DIRECT.topology(ranks)).0.grid;
            let cut: Vec<_> =
                grid.iter().filter(|&&count| count > 1).map(usize::to_string).collect();
            cut.join("×")
        });
    }
    println!("\nMeasured: a middle rank's longest plan, in µs, the least of 9 tries\n");
    header("ranks");
    for (name, kernel) in [KERNELS[0], KERNELS[2]] {
        row(name, |ranks| {
            let (stencil, topology) = (grown(kernel, ranks).stencil, DIRECT.topology(ranks));
            let me = stencil.middle(topology);
            let least = (0..9).map(|_| stencil.plan(me, topology).1).min();
            least.unwrap_or_default().as_micros().to_string()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_planners_grid_hides_most_of_fused_heat3ds_exchange_on_2560_ranks() {
        assert!(efficiency(DIRECT, grown(KERNELS[2].1, 2560), 2560) >= 0.7);
    }
}
