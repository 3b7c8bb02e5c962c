//! What is timed, and beside what.

pub struct Program {
    pub name: &'static str,
    pub folder: &'static str,
    pub size: &'static [u32],
    pub real: &'static str,
    /// Enough for about a second.
    pub steps: u32,
}

#[derive(Clone, Copy)]
pub enum Peer {
    /// A plain copy of the bytes that a step must read and write for each cell.
    Roofline(f64),
    /// The source's two loop nests as two CUDA kernels.
    LiteralCuda,
    /// The best hand-written CUDA with time steps fused.
    HandFused,
    /// The case with this program, size, type and level on one rank.
    OneRank,
    /// The plain Jacobi program of this size.
    WithDataRegion,
    /// The same source under gcc, with OpenMP in place of OpenACC, and these flags as well.
    Gcc(&'static str),
    HandTiled,
    Devito,
}

pub struct Case {
    pub program: Program,
    pub opt: u8,
    pub ranks: u32,
    pub peers: &'static [Peer],
}

use Peer::*;

const JACOBI: (&str, &str) = ("jacobi", "examples/jacobi");
const NO_DATA: (&str, &str) = ("jacobi, no data region", "tests/programs/jacobi-no-data");
const HEAT_2D: (&str, &str) = ("heat2d", "examples/heat2d");
const HEAT_3D: (&str, &str) = ("heat3d", "examples/heat3d");
const FDTD: (&str, &str) = ("fdtd2d", "examples/fdtd2d");
const WAVE: (&str, &str) = ("wave3d", "examples/wave3d");
const LATTICE: (&str, &str) = ("lbm", "examples/lattice-boltzmann");

const fn case(
    (name, folder): (&'static str, &'static str),
    size: &'static [u32],
    real: &'static str,
    steps: u32,
    (opt, ranks): (u8, u32),
    peers: &'static [Peer],
) -> Case {
    Case { program: Program { name, folder, size, real, steps }, opt, ranks, peers }
}

#[rustfmt::skip]
pub const GPU: &[Case] = &[
    case(JACOBI, &[16384, 16384], "double", 3000, (3, 1), &[Roofline(16.0), HandFused]),
    case(JACOBI, &[16384, 16384], "double", 3000, (3, 2), &[OneRank]),
    case(JACOBI, &[16384, 16384], "double", 3000, (3, 4), &[OneRank]),
    case(JACOBI, &[16384, 16384], "float", 6000, (3, 1), &[Roofline(8.0), HandFused]),
    case(JACOBI, &[4096, 4096], "double", 36000, (3, 1), &[Roofline(16.0), HandFused]),
    case(NO_DATA, &[4096, 4096], "double", 36000, (3, 1), &[WithDataRegion]),
    case(JACOBI, &[1024, 1024], "double", 240000, (3, 1), &[LiteralCuda, HandFused]),
    case(HEAT_2D, &[16384, 16384], "double", 3000, (3, 1), &[Roofline(16.0)]),
    case(HEAT_3D, &[512, 512, 512], "double", 2000, (3, 1), &[Roofline(16.0), HandFused]),
    case(FDTD, &[8192, 8192], "double", 3000, (3, 1), &[Roofline(48.0)]),
    case(WAVE, &[512, 512, 512], "float", 1200, (3, 1), &[Roofline(16.0)]),
    case(LATTICE, &[4096, 4096], "double", 1000, (3, 1), &[Roofline(145.0)]),
    case(JACOBI, &[16384, 16384], "double", 300, (1, 1), &[LiteralCuda]),
    case(JACOBI, &[16384, 16384], "double", 300, (1, 2), &[OneRank]),
    case(JACOBI, &[4096, 4096], "double", 5000, (1, 1), &[LiteralCuda]),
    case(HEAT_2D, &[16384, 16384], "double", 600, (1, 1), &[Roofline(16.0)]),
    case(HEAT_3D, &[512, 512, 512], "double", 1200, (1, 1), &[Roofline(16.0)]),
];

#[rustfmt::skip]
pub const CPU: &[Case] = &[
    case(JACOBI, &[4096, 4096], "double", 400, (3, 1), &[Gcc(""), Gcc("-ffast-math"), Devito, HandTiled]),
    case(HEAT_3D, &[384, 384, 384], "double", 48, (3, 1), &[Gcc("")]),
    case(JACOBI, &[4096, 4096], "double", 80, (1, 1), &[Gcc("")]),
];

impl Program {
    pub fn label(&self) -> String {
        let power = if self.size.len() == 2 { '²' } else { '³' };
        format!("{} {}{power} {}", self.name, self.size[0], self.real)
    }

    pub fn flags(&self, steps: u32) -> Vec<String> {
        let sizes = ["NX", "NY", "NZ"]
            .iter()
            .zip(self.size)
            .map(|(name, cells)| format!("-D{name}={cells}"));
        sizes
            .chain([format!("-DREAL={}", self.real), format!("-DSTEPS={steps}"), "-DTOL=0".into()])
            .collect()
    }

    /// Names its files.
    pub fn stem(&self) -> String {
        let folder = self.folder.rsplit('/').next().unwrap_or_default();
        format!("{folder}-{}-{}-{}", self.size[0], self.real, self.steps)
    }
}
