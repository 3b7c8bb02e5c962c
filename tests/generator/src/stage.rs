//! The loop nests of one time step.

use fastrand::Rng;

use crate::grid::{Buffer, Edges, Extent, Field, Scheme, Solver, one_in, pick};

pub struct Stages<'a> {
    pub solver: &'a Solver,
    pub rng: &'a mut Rng,
}

/// `for (index = start; index < end; index += step)`, with statements around the loop inside it.
#[derive(Clone, Default)]
struct Loop {
    index: &'static str,
    start: String,
    end: String,
    is_strided: bool,
    before: String,
    after: String,
}

impl Stages<'_> {
    /// The statements of step `t`. They may update `change` and `total`.
    pub fn step(&mut self) -> String {
        (0..self.solver.fields.len()).map(|position| self.stage(position)).collect()
    }

    /// A nest that is no part of the usual step.
    pub fn damping(&mut self, field: &Field) -> String {
        let cell = self.solver.cell(&field.current(true), &self.solver.centre());
        self.nest(self.loops(0), &format!("{cell} = {cell} / 2 + 1;\n"), "")
    }

    fn stage(&mut self, position: usize) -> String {
        let solver = self.solver;
        let field = &solver.fields[position];
        let (centre, name) = (solver.centre(), field.name);
        let (old, new) =
            (solver.cell(&field.current(false), &centre), solver.cell(&field.next(), &centre));
        let is_interior = field.scheme == Scheme::RedBlack
            || matches!(solver.edges, Edges::Fixed | Edges::Ghosts);
        let margin = if is_interior { solver.reach } else { 0 };
        let mut loops = self.loops(margin);

        let mut body =
            format!("{} value = {};\n", field.ty, self.update(position, is_interior, &mut loops));
        let clauses = self.residuals(field, &old, &mut body);
        body += &format!("{new} = value;\n");
        let masked = solver.cell(&solver.mask.current(false), &centre);
        body = match self.rng.u32(..9) {
            // A copy-back would spread what a skipped cell of a created buffer holds.
            0 if field.scheme != Scheme::CopyBack => format!("if ({masked})\ncontinue;\n{body}"),
            1 => format!("if ({masked}) {{\n{new} = 3;\n}} else {{\n{body}}}\n"),
            _ => body,
        };
        let has_rim = solver.edges == Edges::Fixed && field.scheme != Scheme::RedBlack;
        if has_rim && loops.len() > 1 && one_in(self.rng, 5) {
            self.rim_beside_row(field, &mut loops);
        }

        let mut code = match field.scheme {
            Scheme::RedBlack => self.red_black(loops, &body, &clauses),
            _ => self.nest(loops, &body, &clauses),
        };
        if has_rim && one_in(self.rng, 2) {
            code += &self.boundary(field);
        }
        if one_in(self.rng, 4) {
            code += &self.point_source(field, margin);
        }
        let ty = format!("__typeof__({name})");
        code += &match field.scheme {
            Scheme::CopyBack => self.nest(self.loops(margin), &format!("{old} = {new};\n"), ""),
            Scheme::Swap => {
                format!("{{\n{ty} held = {name};\n{name} = {name}_next;\n{name}_next = held;\n}}\n")
            }
            Scheme::Rotate => format!(
                "{{\n{ty} held = {name}_old;\n{name}_old = {name};\n{name} = {name}_next;\n{name}_next = held;\n}}\n"
            ),
            _ => String::new(),
        };
        if solver.edges == Edges::Ghosts {
            code += &self.ghosts(field);
        }
        code
    }

    /// The new value of a cell: a weighted mean of taps, or for integers a small hash of them.
    fn update(&mut self, position: usize, is_interior: bool, loops: &mut [Loop]) -> String {
        let solver = self.solver;
        let (field, centre) = (&solver.fields[position], solver.centre());
        let mut taps = vec![solver.cell(&field.current(false), &centre)];
        if field.scheme == Scheme::Rotate {
            taps.push(
                solver.cell(&Buffer { name: format!("{}_old", field.name), level: None }, &centre),
            );
        }
        for _ in 0..self.rng.usize(2..9) {
            let source =
                if self.rng.bool() { position } else { self.rng.usize(..solver.fields.len()) };
            let offsets = self.offsets((source == position).then_some(field.scheme));
            taps.push(self.tap(
                &solver.fields[source].current(source < position),
                &offsets,
                is_interior,
            ));
        }
        if !field.is_float() {
            let mix = |sum, tap| {
                format!(
                    "({sum} {} {} * (int){tap})",
                    pick(self.rng, &["+", "^"]),
                    self.rng.u32(1..6)
                )
            };
            return format!("{} & 255", taps.into_iter().fold("(int)(rate * 40)".to_owned(), mix));
        }
        let suffix = if field.ty == "float" && !one_in(self.rng, 5) { "f" } else { "" };
        let share = 1.0 / taps.len() as f64;
        let terms = taps
            .iter()
            .map(|tap| format!("{:.4}{suffix} * {tap}", share * (0.8 + 0.2 * self.rng.f64())));
        let (mean, own) = (terms.collect::<Vec<_>>().join(" + "), &taps[0]);
        match self.rng.u32(..7) {
            0 => format!(
                "{own} + {} / 256 * ({mean} - {own})",
                solver.cell(&solver.coefficient.current(false), &centre)
            ),
            1 if loops.len() > 1 => {
                loops[0].before += &format!("double gain = profile[{}];\n", solver.index(0));
                format!("gain * ({mean})")
            }
            2 => format!("sqrt(({mean}) * ({own} + 1))"),
            3 => format!("fmin({mean}, {own} + 20) / (1 + rate / 64)"),
            4 => mean,
            _ => format!("{own} + rate * ({mean} - {own})"),
        }
    }

    /// Where a tap lies. `scheme` is that of the field being written, if the tap reads that one.
    fn offsets(&mut self, scheme: Option<Scheme>) -> Vec<i32> {
        let (reach, axis) = (self.solver.reach as i32, self.rng.usize(self.solver.axes()));
        let offset = |each| match scheme {
            Some(Scheme::InPlace) => 0,
            Some(Scheme::RedBlack) if each == axis => pick(self.rng, &[-1, 1]),
            Some(Scheme::RedBlack) => 0,
            _ if each == axis || self.solver.is_box => self.rng.i32(-reach..=reach),
            _ => 0,
        };
        self.solver.axes().map(offset).collect()
    }

    fn tap(&self, buffer: &Buffer, offsets: &[i32], is_interior: bool) -> String {
        let mut guards = Vec::new();
        let subscripts = offsets.iter().enumerate().map(|(axis, &offset)| {
            let index = self.solver.index(axis);
            let moved = format!("{index} {} {}", if offset < 0 { '-' } else { '+' }, offset.abs());
            match self.solver.edges {
                _ if offset == 0 => index.into(),
                _ if is_interior => moved,
                Edges::Clamped if offset < 0 => format!("MAX({moved}, 0)"),
                Edges::Clamped => format!("MIN({moved}, n{axis} - 1)"),
                Edges::Wrapped => format!("({moved} + {} * n{axis}) % n{axis}", offset.abs()),
                _ => {
                    guards.push(if offset < 0 {
                        format!("{index} >= {}", -offset)
                    } else {
                        format!("{moved} < n{axis}")
                    });
                    moved
                }
            }
        });
        let cell = self.solver.cell(buffer, &subscripts.collect::<Vec<_>>());
        if guards.is_empty() { cell } else { format!("({} ? {cell} : 7)", guards.join(" && ")) }
    }

    /// Adds reductions to `body`, and gives the clauses that declare them, if any do.
    fn residuals(&mut self, field: &Field, old: &str, body: &mut String) -> String {
        let mut clauses = String::new();
        if self.rng.bool() {
            let gap = format!("{}(value - {old})", if field.is_float() { "fabs" } else { "labs" });
            *body += &match self.rng.u32(..4) {
                0 => format!("if ({gap} > change)\nchange = {gap};\n"),
                1 => format!("change = MAX(change, {gap});\n"),
                _ => format!("change = fmax(change, {gap});\n"),
            };
            clauses += " reduction(max:change)";
        }
        if one_in(self.rng, 3) {
            *body += pick(self.rng, &["total += (long)value;\n", "if (value > 100)\ntotal++;\n"]);
            clauses += " reduction(+:total)";
        }
        if one_in(self.rng, 3) { String::new() } else { clauses }
    }

    fn rim_beside_row(&mut self, field: &Field, loops: &mut [Loop]) {
        let last = loops.len() - 1;
        let at = |column: String| {
            self.solver.cell(&field.next(), &[&self.solver.centre()[..last], &[column]].concat())
        };
        loops[last - 1].before += &format!("{} = 5;\n", at("0".into()));
        loops[last - 1].after +=
            &format!("{} = {};\n", at(format!("n{last} - 1")), at(format!("n{last} - 2")));
    }

    fn red_black(&mut self, mut loops: Vec<Loop>, body: &str, clauses: &str) -> String {
        let mut colour = self.solver.centre();
        colour.insert(0, "colour".into());
        let mut body = body.to_owned();
        match loops.last_mut() {
            Some(inner) if self.rng.bool() => {
                inner.start += &format!(" + ({}) % 2", colour[..colour.len() - 1].join(" + "));
                inner.is_strided = true;
            }
            _ => body = format!("if (({}) % 2 == 0) {{\n{body}}}\n", colour.join(" + ")),
        }
        format!(
            "for (int colour = 0; colour < 2; colour++) {{\n{}}}\n",
            self.nest(loops, &body, clauses)
        )
    }

    /// Sets the cells at some places along `axis`, over the whole of the other axes.
    fn faces(
        &mut self,
        buffer: &Buffer,
        axis: usize,
        body: impl Fn(&dyn Fn(String) -> String) -> String,
    ) -> String {
        let solver = self.solver;
        let body = body(&|place| {
            let mut subscripts = solver.centre();
            subscripts[axis] = place;
            solver.cell(buffer, &subscripts)
        });
        let mut loops = self.loops(0);
        loops.remove(axis);
        self.nest(loops, &body, "")
    }

    /// Drives one face, and insulates the one opposite.
    fn boundary(&mut self, field: &Field) -> String {
        let (axis, reach) = (self.rng.usize(self.solver.axes()), self.solver.reach);
        let buffer =
            if field.scheme == Scheme::CopyBack { field.current(true) } else { field.next() };
        self.faces(&buffer, axis, |at| {
            let inside = at(format!("n{axis} - {}", reach + 1));
            format!("{} = drive;\n{} = {inside};\n", at("0".into()), at(format!("n{axis} - 1")))
        })
    }

    fn ghosts(&mut self, field: &Field) -> String {
        let (reach, axes) = (self.solver.reach, self.solver.axes());
        let fill = |axis| {
            self.faces(&field.current(true), axis, |at| {
                let low =
                    format!("{} = {};", at("g".into()), at(format!("n{axis} - {} + g", 2 * reach)));
                let high = format!(
                    "{} = {};",
                    at(format!("n{axis} - {reach} + g")),
                    at(format!("{reach} + g"))
                );
                format!("for (int g = 0; g < {reach}; g++) {{\n{low}\n{high}\n}}\n")
            })
        };
        axes.rev().map(fill).collect()
    }

    fn point_source(&mut self, field: &Field, margin: usize) -> String {
        if self.solver.sizes.iter().any(|&size| size <= 2 * margin) {
            return String::new();
        }
        let place =
            self.solver.sizes.iter().map(|size| self.rng.usize(margin..size - margin).to_string());
        let cell = self.solver.cell(&field.next(), &place.collect::<Vec<_>>());
        self.nest(Vec::new(), &format!("{cell} += drive;\n"), "")
    }

    fn loops(&self, margin: usize) -> Vec<Loop> {
        let each = |axis| {
            let end = if margin == 0 { format!("n{axis}") } else { format!("n{axis} - {margin}") };
            Loop {
                index: self.solver.index(axis),
                start: margin.to_string(),
                end,
                ..Loop::default()
            }
        };
        self.solver.axes().map(each).collect()
    }

    /// The loops around `body`, under one of the ways to write their directives.
    fn nest(&mut self, loops: Vec<Loop>, body: &str, clauses: &str) -> String {
        let is_region = self.solver.extent == Extent::Nest;
        if loops.is_empty() {
            let kind = pick(self.rng, &["serial", "kernels", "parallel num_gangs(1)"]);
            return if is_region {
                format!("#pragma acc {kind}\n{{\n{body}}}\n")
            } else {
                body.into()
            };
        }
        let is_perfect = loops
            .iter()
            .all(|each| each.before.is_empty() && each.after.is_empty() && !each.is_strided);
        let (parallel, independent) = match is_region {
            true => ("parallel loop", "kernels loop independent"),
            false => ("loop independent", "loop independent"),
        };
        if is_perfect && loops.len() > 1 && one_in(self.rng, 8) {
            return format!("#pragma acc {parallel}{clauses}\n{}", flat_loop(&loops, body));
        }
        let mut directives = vec![None; loops.len()];
        match self.rng.u32(..6) {
            0 | 1 => directives[0] = is_region.then(|| "kernels".into()),
            2 | 3 if is_perfect => {
                directives[0] = Some(format!("{parallel} collapse({}){clauses}", loops.len()))
            }
            4 => directives[0] = Some(format!("{parallel}{clauses}")),
            _ => {
                directives.fill(Some(format!("loop independent{clauses}")));
                directives[0] = Some(format!("{independent}{clauses}"));
            }
        }
        let declared = if self.solver.is_c89 {
            ""
        } else {
            pick(self.rng, &["int ", "int ", "int ", "long "])
        };
        loops.into_iter().zip(directives).rfold(body.to_owned(), |body, (each, directive)| {
            let Loop { index, start, end, is_strided, before, after } = each;
            let head = match self.rng.u32(..10) {
                _ if is_strided => format!("{index} = {start}; {index} < {end}; {index} += 2"),
                0 => format!("{index} = {end} - 1; {index} >= {start}; {index}--"),
                1 => format!("{index} = {start}; {index} <= {end} - 1; ++{index}"),
                _ => format!("{index} = {start}; {index} < {end}; {index}++"),
            };
            let directive =
                directive.map_or(String::new(), |words| format!("#pragma acc {words}\n"));
            format!("{directive}for ({declared}{head}) {{\n{before}{body}{after}}}\n")
        })
    }
}

/// One loop over all the iterations of a nest.
fn flat_loop(loops: &[Loop], body: &str) -> String {
    let count = |each: &Loop| format!("({} - {})", each.end, each.start);
    let product = |loops: &[Loop]| {
        loops.iter().fold("1".to_owned(), |product, each| format!("{product} * {}", count(each)))
    };
    let indices = loops.iter().enumerate().map(|(axis, each)| {
        let (Loop { index, start, .. }, inner) = (each, product(&loops[axis + 1..]));
        format!("int {index} = {start} + flat / MAX({inner}, 1) % MAX({}, 1);\n", count(each))
    });
    let indices: String = indices.collect();
    format!("for (int flat = 0; flat < {}; flat++) {{\n{indices}{body}}}\n", product(loops))
}
