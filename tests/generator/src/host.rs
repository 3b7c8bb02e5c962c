//! The program around the steps: its arrays, its time loop, and what the host does in between.

use fastrand::Rng;

use crate::grid::{Extent, Field, Scheme, Solver, Storage, one_in, pick};
use crate::stage::Stages;

pub const PRELUDE: &str = r"#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))

static unsigned long long hash(const void *data, size_t bytes) {
uint64_t sum = 14695981039346656037u;
for (size_t at = 0; at < bytes; at++)
sum = (sum ^ ((const unsigned char *)data)[at]) * 1099511628211u;
return sum;
}

static uint64_t state = 1;

static double noise(void) {
state = state * 6364136223846793005u + 1442695040888963407u;
return (state >> 40) / 16777216.0;
}

";

pub fn program(solver: Solver, mut rng: Rng) -> String {
    let steps = pick(&mut rng, &[1, 2, 5, 14, 23, 37, 37]);
    let can_go_unmapped =
        solver.storage == Storage::Static && !solver.fields.iter().any(Field::is_swapped);
    let is_mapped = !(can_go_unmapped && one_in(&mut rng, 3));
    indent(&Host { solver: &solver, rng, steps, is_mapped }.program())
}

struct Host<'a> {
    solver: &'a Solver,
    rng: Rng,
    steps: usize,
    /// Without a data directive, each region copies what it uses.
    is_mapped: bool,
}

impl<'a> Host<'a> {
    fn program(&mut self) -> String {
        let solver = self.solver;
        let mut code = format!("{PRELUDE}int main(void) {{\n{}", self.sizes());
        let (mut copied, mut created, mut read, mut hashes) =
            (vec![], vec![], vec![], String::new());
        for field in solver.fields.iter().chain([&solver.coefficient, &solver.mask]) {
            if let Some([before, after]) = solver.members {
                let (name, ty) = (solver.cell_type(field), field.ty);
                code += &format!("{name} {{ {before} {ty} value; {after} }};\n");
            }
            for array in field.arrays() {
                code += &self.array(field, &array);
                let section = solver.whole(field, &array);
                if field.scheme == Scheme::Constant {
                    read.push(section);
                } else if field.scheme == Scheme::CopyBack && array != field.name && self.rng.bool()
                {
                    created.push(section);
                } else {
                    copied.push(section);
                    hashes += &self.print_hash(field, &array);
                }
            }
        }
        read.push("profile[0:n0]".into());
        code += &format!(
            "double profile[{}];\nfor (int at = 0; at < n0; at++)\nprofile[at] = 0.9 + 0.1 * noise();\n",
            solver.sizes[0]
        );
        code +=
            &format!("{} rate = 0.625, change = 0;\n", pick(&mut self.rng, &["double", "float"]));
        code += if solver.is_c89 {
            "long total = 0;\nint t, k, j, i;\n"
        } else {
            "long total = 0;\nint t;\n"
        };

        let time_loop = self.time_loop();
        let (copied, read) = (copied.join(", "), read.join(", "));
        let scratch = |clause| {
            if created.is_empty() {
                String::new()
            } else {
                format!(" {clause}({})", created.join(", "))
            }
        };
        code += &match self.rng.bool() {
            _ if !self.is_mapped => time_loop,
            true => format!(
                "#pragma acc data copy({copied}) copyin({read}){}\n{{\n{time_loop}}}\n",
                scratch("create")
            ),
            false => format!(
                "#pragma acc enter data copyin({copied}, {read}){}\n{time_loop}\
                 #pragma acc exit data copyout({copied}) delete({read}){}\n",
                scratch("create"),
                scratch("delete")
            ),
        };
        code + "printf(\"steps %d change %a total %ld\\n\", t, change, total);\n"
            + &hashes
            + "return 0;\n}\n"
    }

    fn sizes(&mut self) -> String {
        let solver = self.solver;
        let is_constant = solver.storage == Storage::Static || one_in(&mut self.rng, 3);
        let size = |axis: usize| match (solver.sizes[axis], is_constant) {
            (size, true) => format!("n{axis} = {size}"),
            (size, false) => format!("n{axis} = atoi(\"{size}\")"),
        };
        let sizes = solver.axes().map(size).collect::<Vec<_>>().join(", ");
        let cells = solver.axes().map(|axis| format!("n{axis}")).collect::<Vec<_>>().join(" * ");
        match is_constant {
            true => format!("enum {{ {sizes}, cells = {cells} }};\n"),
            false => format!("const int {sizes}, cells = {cells};\n"),
        }
    }

    /// Declares and fills an array. Each gets its own values, so each has a different rim.
    fn array(&self, field: &Field, array: &str) -> String {
        let (ty, levels) = (self.solver.cell_type(field), field.levels());
        let lengths: Vec<String> =
            self.solver.lengths(field).iter().map(|length| format!("[{length}]")).collect();
        let (all, inner) = (lengths.concat(), lengths[1..].concat());
        let bytes = format!("{levels} * cells * sizeof({ty})");
        let declaration = match self.solver.storage {
            Storage::Static if field.is_swapped() => {
                format!("static {ty} {array}_cells{all};\n{ty} (*{array}){inner} = {array}_cells;")
            }
            Storage::Static => format!("static {ty} {array}{all};"),
            _ => format!("{ty} (*{array}){inner} = malloc({bytes});"),
        };
        let value = if array == "mask" { "noise() < 0.15" } else { "1 + 250 * noise()" };
        let member = self.solver.member();
        format!(
            "{declaration}\nfor (size_t at = 0; at < {bytes}; at++)\n((char *){array})[at] = 1 + at % 61;\n\
             for (int at = 0; at < {levels} * cells; at++)\n(({ty} *){array})[at]{member} = {value};\n"
        )
    }

    fn print_hash(&self, field: &Field, array: &str) -> String {
        let bytes =
            format!("{} * cells * sizeof({})", field.levels(), self.solver.cell_type(field));
        format!("printf(\"{array} %016llx\\n\", hash({array}, {bytes}));\n")
    }

    fn stages(&mut self) -> Stages<'_> {
        Stages { solver: self.solver, rng: &mut self.rng }
    }

    fn time_loop(&mut self) -> String {
        let head = format!(
            "for (t = 0; t < {}; t++) {{\nint drive = {};\nchange = 0;\n",
            self.steps,
            pick(&mut self.rng, &["4", "2 + t", "2 + t % 7"])
        );
        let step = self.stages().step();
        let mut tail = String::new();
        if one_in(&mut self.rng, 3) {
            tail += &format!("if (change > 0 && change < {})\nbreak;\n", self.rng.u32(2..60));
        }
        if self.solver.extent == Extent::TimeLoop {
            tail += pick(&mut self.rng, &["", "rate *= 0.99;\n"]);
            return format!("#pragma acc kernels\n{head}{step}{tail}}}\n");
        }
        for _ in 0..self.rng.u32(..5) {
            tail += &self.interruption();
        }
        match self.solver.extent {
            Extent::Step => format!("{head}#pragma acc kernels\n{{\n{step}}}\n{tail}}}\n"),
            _ => format!("{head}{step}{tail}}}\n"),
        }
    }

    /// Something that the host does after some steps, which the runtime cannot foresee.
    fn interruption(&mut self) -> String {
        let solver: &'a Solver = self.solver;
        let field = &solver.fields[self.rng.usize(..solver.fields.len())];
        let once = format!("t == {}", self.rng.usize(..self.steps));
        let often = format!("t % {} == 0", self.rng.usize(1..9));
        let mut when = pick(&mut self.rng, &[&once, &once, &often]);
        let deed = match self.rng.u32(..12) {
            0..3 => "printf(\"%d: change %a total %ld\\n\", t, change, total);\n".into(),
            3 | 4 => {
                self.update("host", &solver.whole(field, field.name))
                    + &self.print_hash(field, field.name)
            }
            5 | 6 => self.edit(field),
            7 => self.edit(&solver.coefficient),
            8 => "rate = 0.2 + 0.5 * noise();\n".into(),
            9 if solver.extent == Extent::Nest => self.stages().damping(field),
            9 => format!("#pragma acc kernels\n{{\n{}}}\n", self.stages().damping(field)),
            _ => {
                when = &once;
                let exit = "printf(\"change %a total %ld\\n\", change, total);\nexit(0);\n";
                pick(&mut self.rng, &["break;\n", "break;\n", "break;\n", exit]).into()
            }
        };
        format!("if ({when}) {{\n{deed}}}\n")
    }

    fn update(&self, to: &str, section: &str) -> String {
        if self.is_mapped { format!("#pragma acc update {to}({section})\n") } else { String::new() }
    }

    /// Changes one cell on the host, and sends the rows around it back.
    fn edit(&mut self, field: &Field) -> String {
        let solver = self.solver;
        let place: Vec<usize> = solver.sizes.iter().map(|&size| self.rng.usize(..size)).collect();
        let (first, end) =
            (self.rng.usize(..=place[0]), self.rng.usize(place[0]..solver.sizes[0]) + 1);
        let section = match field.levels() {
            1 => solver.slab(field, first, end - first),
            _ => solver.whole(field, field.name),
        };
        let cell = solver
            .cell(&field.current(true), &place.iter().map(usize::to_string).collect::<Vec<_>>());
        format!(
            "{}{cell} = {cell} / 3 + 60;\n{}",
            self.update("host", &section),
            self.update("device", &section)
        )
    }
}

/// Lays out code whose braces end or begin their lines.
pub fn indent(code: &str) -> String {
    let (mut depth, mut hangs, mut text) = (0, false, String::new());
    for line in code.lines() {
        depth -= usize::from(line.starts_with('}'));
        let margin =
            if line.starts_with('#') || line.is_empty() { 0 } else { depth + usize::from(hangs) };
        text += &format!("{}{line}\n", "    ".repeat(margin));
        depth += usize::from(line.ends_with('{'));
        hangs = line.ends_with(')') && !line.starts_with('#');
    }
    text
}
