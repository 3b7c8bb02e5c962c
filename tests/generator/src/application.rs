//! Steps with many kernels: scratch arrays, reductions that steer, walls, probes and a host that
//! looks. What they test is the cutting of a step into groups, so each kernel is plain.

use std::fmt::Write;

use fastrand::Rng;

const PRELUDE: &str = r#"#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define CELLS (NZ * NY * NX)
#define RECORDS ((STEPS + 1) * (NX + NY))
#define AT(k, j, i) (((k) * NY + (j)) * NX + (i))

static double *filled(int count, int seed)
{
    double *a = malloc(count * sizeof *a);
    for (int c = 0; c < count; c++)
        a[c] = (c * (2 * seed + 7) + c / 11) % 23 / 23.0;
#pragma acc enter data copyin(a[0:count])
    return a;
}

static void show(double *a, int count)
{
#pragma acc update self(a[0:count])
    uint64_t hash = 0, bits;
    for (int c = 0; c < count; c++) {
        memcpy(&bits, a + c, 8);
        hash = (hash ^ bits) * 0x100000001b3u + (hash >> 40);
    }
    printf("%016llx\n", (unsigned long long)hash);
}
"#;

/// No stencil reaches further, and every array is valid so far beyond the cells that one computes.
const MARGIN: i32 = 2;

struct Writer {
    rng: Rng,
    is_3d: bool,
    arrays: usize,
    /// Whether the host ever needs a result within the loop.
    observes: bool,
    text: String,
}

pub fn program(mut rng: Rng) -> String {
    let (is_3d, arrays, observes) = (rng.u8(..3) == 0, rng.usize(4..8), rng.u8(..4) > 0);
    let [nz, ny, nx] = match (is_3d, rng.bool()) {
        (true, _) => [rng.i32(9..14), rng.i32(10..24), rng.i32(36..70)],
        (false, true) => [1, rng.i32(36..60), rng.i32(36..90)],
        (false, false) => [1, rng.i32(60..90), rng.i32(100..150)],
    };
    // Rows of whole vectors have code of their own.
    let nx = if rng.bool() { nx & !3 } else { nx };
    let steps = if observes { rng.u32(9..16) } else { rng.u32(9..80) };
    let mut writer = Writer { rng, is_3d, arrays, observes, text: String::new() };
    for _ in 0..writer.rng.usize(3..8) {
        writer.part();
        if writer.rng.u8(..4) == 0 {
            writer.receivers();
        }
        match writer.rng.u8(..8) {
            0 | 1 => writer.walls(),
            2 => writer.restriction(),
            _ => {}
        }
    }
    let each = |line: &dyn Fn(usize) -> String| String::from_iter((0..arrays).map(line));
    format!(
        "enum {{ NZ = {nz}, NY = {ny}, NX = {nx}, STEPS = {steps} }};\n{PRELUDE}\nint main(void)\n{{\n{}\
         double *trace = filled(STEPS, 0), *table = filled(32, 1), weight = 0.25;\n\
         double *r0 = filled(RECORDS, 2), *r1 = filled(RECORDS, 3), *coarse = filled(CELLS / 4, 4);\n\
         for (int t = 0; t < STEPS; t++) {{\n{}}}\n{}show(trace, STEPS);\n\
         show(r0, RECORDS);\nshow(r1, RECORDS);\nshow(coarse, CELLS / 4);\nprintf(\"%a\\n\", weight);\n}}\n",
        each(&|array| format!("double *a{array} = filled(CELLS, {array});\n")),
        writer.text,
        each(&|array| format!("show(a{array}, CELLS);\n")),
    )
}

impl Writer {
    fn line(&mut self, line: String) {
        writeln!(self.text, "{line}").expect("a string takes anything");
    }

    /// So many different arrays.
    fn arrays<const COUNT: usize>(&mut self) -> [String; COUNT] {
        let mut all = Vec::from_iter(0..self.arrays);
        self.rng.shuffle(&mut all);
        std::array::from_fn(|at| format!("a{}", all[at]))
    }

    fn nest(&mut self, margin: i32, clause: &str, body: String) {
        let outer = if self.is_3d {
            format!("for (int k = {margin}; k < NZ - {margin}; k++)")
        } else {
            String::new()
        };
        let (depth, k) = if self.is_3d { (3, "k") } else { (2, "0") };
        self.line(format!(
            "#pragma acc parallel loop collapse({depth}) default(present) {clause}\n{outer}\n\
             for (int j = {margin}; j < NY - {margin}; j++)\nfor (int i = {margin}; i < NX - {margin}; i++) {{\n\
             int c = AT({k}, j, i);\n{body}\n}}"
        ));
    }

    fn neighbour(&mut self, array: &str, reach: i32) -> String {
        let stride = ["1", "NX", "NX * NY"][self.rng.usize(..2 + usize::from(self.is_3d))];
        format!("{array}[c + {} * {stride}]", self.rng.i32(-reach..=reach))
    }

    fn stencil(&mut self, to: &str, from: &str, margin: i32, reach: i32) {
        let [first, second] = [(); 2].map(|()| self.neighbour(from, reach));
        let own = match self.rng.u8(..6) {
            0 => format!("{to}[c]"),
            1 => format!("table[(int)({from}[c] * 31) & 31]"),
            2 if reach > 0 => format!("{from}[c - ({from}[c] > 0.5)]"),
            3 if reach > 0 => format!("{from}[{from}[c] > 0.5 ? c + NX : c - 1]"),
            _ => format!("{from}[c]"),
        };
        self.nest(
            margin,
            "",
            format!("{to}[c] = weight * {first} + 0.25 * {second} + 0.375 * {own} + 0.0625;"),
        );
    }

    /// A row or a column of them. Some records meet those of other steps or other receivers.
    fn receivers(&mut self) {
        let ([a, b], records, place) = (self.arrays(), self.rng.u8(..2), self.rng.i32(1..9));
        let (count, cell) = match self.rng.bool() {
            true => ("NX", format!("AT(NZ / 2, {place}, n)")),
            false => ("NY", format!("AT(NZ / 2, n, {place})")),
        };
        let rows = ["t * NX + n", "t * (NX + NY) + n + 1", "n * (STEPS + 1) + t"];
        let odd = ["t / 2 * NX + n", "t + n", "(STEPS - t) * NY + n", "n"];
        let forms = if self.rng.u8(..3) > 0 { &rows[..] } else { &odd };
        let record = format!("r{records}[{}]", forms[self.rng.usize(..forms.len())]);
        let other = self.neighbour(&b, 1);
        let body = match self.rng.u8(..8) {
            0 => format!("{a}[c] = {record};"),
            1 => format!("if ({a}[c] > 0.4) {record} = {other};"),
            2 => format!("{record} = {a}[c];\n{a}[c] = weight;"),
            _ => format!("{record} = {a}[c] + weight * {other};"),
        };
        self.line(format!(
            "#pragma acc parallel loop default(present)\nfor (int n = 1; n < {count} - 1; n++) {{\n\
             int c = {cell};\n{body}\n}}"
        ));
    }

    /// Some of the four sides, in any order. Each may reach into the corners.
    fn walls(&mut self) {
        let ([a], mut sides) = (
            self.arrays(),
            [("0", "+"), ("NX - 1", "-"), ("0", "+"), ("NY - 1", "-")]
                .into_iter()
                .enumerate()
                .collect::<Vec<_>>(),
        );
        self.rng.shuffle(&mut sides);
        for (side, (end, inwards)) in sides.into_iter().take(self.rng.usize(1..=4)) {
            let (count, cell, stride) = match side {
                0 | 1 => ("NY", format!("AT(k, n, {end})"), "1"),
                _ => ("NX", format!("AT(k, {end}, n)"), "NX"),
            };
            let short = self.rng.u8(..2);
            self.line(format!(
                "#pragma acc parallel loop collapse(2) default(present)\nfor (int k = 0; k < NZ; k++)\n\
                 for (int n = {short}; n < {count} - {short}; n++)\n\
                 {a}[{cell}] = 0.875 * {a}[{cell} {inwards} {stride}];"
            ));
        }
    }

    /// It halves each row, and the rows, of every level.
    fn restriction(&mut self) {
        let [a, b] = self.arrays();
        self.stencil(&a, &b, 1, 1);
        let (other, first) = (self.neighbour(&a, 1), self.rng.u8(..2));
        self.line(format!(
            "#pragma acc parallel loop collapse(3) default(present)\nfor (int k = NZ > 1; k < NZ - (NZ > 1); k++)\n\
             for (int j = 1; j < NY / 2 - 1; j++)\nfor (int i = 1; i < NX / 2 - 1; i++) {{\n\
             int c = AT(k, 2 * j, 2 * i - {first});\ncoarse[(k * (NY / 2) + j) * (NX / 2) + i] = {a}[c] + {other};\n}}"
        ));
    }

    fn part(&mut self) {
        let [a, b, c] = self.arrays();
        match self.rng.u8(..if self.observes { 13 } else { 9 }) {
            // A flux in a scratch array, and its difference.
            0..3 => {
                self.stencil(&b, &a, MARGIN - 1, 1);
                let to = if self.rng.bool() { a } else { c };
                self.stencil(&to, &b, MARGIN, 1);
            }
            3 => self.line(format!(
                "#pragma acc parallel loop default(present)\nfor (int c = 0; c < CELLS; c++)\n\
                 {a}[c] = 0.5 * {b}[c] + weight * {c}[c];"
            )),
            4 => self.line(format!(
                "#pragma acc parallel loop default(present)\nfor (int j = 0; j < NY; j++)\n\
                 {a}[AT(NZ / 2, j, 0)] = {a}[AT(NZ / 2, j, 1)], {a}[AT(NZ / 2, j, NX - 1)] = weight;"
            )),
            5 => self.line(format!(
                "#pragma acc serial default(present)\n{{ {a}[CELLS / 2] = weight; trace[t] = {b}[CELLS / 2 + 3]; }}"
            )),
            6 => {
                let sweeps = self.rng.u8(2..6);
                self.line(format!("for (int sweep = 0; sweep < {sweeps}; sweep++) {{"));
                self.stencil(&b, &a, 1, 1);
                self.line(format!("double *swap = {a}; {a} = {b}; {b} = swap;\n}}"));
            }
            7 => {
                let margin = self.rng.i32(0..=MARGIN);
                self.stencil(&a, &b, margin, margin);
            }
            8 => {
                self.line("{\ndouble *own = malloc(CELLS * sizeof *own);\n#pragma acc enter data create(own[0:CELLS])".into());
                self.nest(0, "", format!("own[c] = 0.75 * {b}[c];"));
                self.stencil(&a, "own", 1, 1);
                self.line("#pragma acc exit data delete(own[0:CELLS])\nfree(own);\n}".into());
            }
            // The terms of the sum are whole numbers, so it is exact in the serial order too.
            9..12 => {
                let (clause, term) = match self.rng.bool() {
                    true => ("reduction(max:found)", format!("found = fmax(found, fabs({a}[c] - {b}[c]));")),
                    false => ("reduction(+:found)", format!("found += floor({a}[c] * {b}[c] * (t % 5 == 4 ? 0x1p36 : 64));")),
                };
                self.line("{\ndouble found = 0;".into());
                let margin = self.rng.i32(0..=MARGIN);
                self.nest(margin, clause, term);
                self.line("weight = 0.125 + 0.125 / (1 + fmod(found, 3));\n}".into());
            }
            _ => {
                let (every, is_changed) = (self.rng.u8(2..7), self.rng.bool());
                let change = format!("{b}[CELLS / 3] = weight;\n#pragma acc update device({b}[CELLS / 3:1])\n");
                let change = if is_changed { change.as_str() } else { "" };
                self.line(format!("if (t % {every} == 1) {{\nshow({a}, CELLS);\n{change}}}"));
            }
        }
    }
}
