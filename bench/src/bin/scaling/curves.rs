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

const fn kernel(shape: [i64; 3], steps: i64, gigacells: f64, reduces: bool) -> Kernel {
    Kernel { stencil: Stencil { shape, steps }, rate: gigacells * 1e9, reduces }
}

const KERNELS: [(&str, Kernel); 4] = [
    ("Jacobi, 8 steps a pass", kernel(PLANE, 8, 1078.0, true)),
    ("Jacobi, `--opt 1`", kernel(PLANE, 1, 94.0, true)),
    ("heat3d, 3 steps a pass", kernel(CUBE, 3, 400.0, false)),
    ("heat3d, `--opt 1`", kernel(CUBE, 1, 168.0, false)),
];

/// With `times` as many cells, and the same proportions.
fn grown(kernel: Kernel, times: usize) -> Kernel {
    let shape = kernel.stencil.shape;
    let axes = shape.iter().filter(|&&extent| extent > 1).count();
    let factor = (times as f64).powf(1.0 / axes as f64);
    let side = |extent| if extent > 1 { (extent as f64 * factor).round() as i64 } else { 1 };
    Kernel { stencil: Stencil { shape: shape.map(side), ..kernel.stencil }, ..kernel }
}

fn header(first: &str) {
    row(first, |ranks| ranks.to_string());
    println!("|---|{}", "--:|".repeat(RANKS.len()));
}

fn row(first: &str, cell: impl Fn(usize) -> String) {
    println!("| {first} | {} |", RANKS.map(cell).join(" | "));
}

fn efficiencies(title: &str, times: impl Fn(usize) -> usize) {
    println!("\n{title}\n");
    header("GPUs");
    for (name, kernel) in KERNELS {
        for (transport, machine) in [("direct", DIRECT), ("staged", STAGED)] {
            row(&format!("{name}, {transport}"), |ranks| {
                let kernel = grown(kernel, times(ranks));
                let ideal = kernel.stencil.cells() / kernel.rate / ranks as f64;
                format!("{:.0}%", 100.0 * ideal / machine.step_seconds(kernel, ranks))
            });
        }
    }
}

pub fn print() {
    efficiencies("Predicted weak scaling: 16384² or 512³ cells for each GPU", |ranks| ranks);
    efficiencies("Predicted strong scaling: 32768² or 813³ cells in all", |_| 4);
    println!("\nThe grids that the planner chooses for weak scaling\n");
    header("ranks");
    for (name, kernel) in [("Jacobi", KERNELS[0].1), ("heat3d", KERNELS[2].1)] {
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
