//! A solver in Fortran, with the ways to hold an array and to write a sweep that only Fortran has.

use fastrand::Rng;

use crate::grid::{Edges, Extent, Field, Scheme, Solver, one_in, pick};

#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Explicit,
    Allocatable,
    Pointer,
    Component,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Loops,
    Concurrent,
    Forall,
    Sections,
}

struct Writer<'a> {
    solver: &'a Solver,
    rng: Rng,
    holder: Holder,
    /// The lower bound of each dimension, innermost first, as all that follows is.
    lower: Vec<i64>,
    sizes: Vec<i64>,
    is_openmp: bool,
    is_mapped: bool,
}

const INDICES: [&str; 3] = ["i", "j", "k"];

pub fn program(solver: &Solver, mut rng: Rng) -> String {
    let holder = pick(
        &mut rng,
        &[Holder::Explicit, Holder::Allocatable, Holder::Pointer, Holder::Component],
    );
    let sizes: Vec<i64> = solver.sizes.iter().rev().map(|&size| size as i64).collect();
    let lower = sizes.iter().map(|_| pick(&mut rng, &[1, 1, 0, -3, 7])).collect();
    let (is_openmp, is_mapped) =
        (solver.extent == Extent::Nest && one_in(&mut rng, 3), !one_in(&mut rng, 4));
    Writer { solver, rng, holder, lower, sizes, is_openmp, is_mapped }.program()
}

fn spelling(field: &Field) -> &'static str {
    match field.ty {
        "double" => "real(8)",
        "float" => "real(4)",
        "long" => "integer(8)",
        "short" => "integer(2)",
        _ => "integer(4)",
    }
}

impl Writer<'_> {
    fn list(&self, each: impl Fn(usize) -> String) -> String {
        (0..self.sizes.len()).map(each).collect::<Vec<_>>().join(", ")
    }

    /// The subscripts that lie `margin` inside an axis.
    fn range(&self, axis: usize, margin: i64) -> (i64, i64) {
        (self.lower[axis] + margin, self.lower[axis] + self.sizes[axis] - 1 - margin)
    }

    fn array(&self, field: &Field, suffix: &str) -> String {
        format!(
            "{}{}{suffix}",
            if self.holder == Holder::Component { "state%" } else { "" },
            field.name
        )
    }

    fn program(&mut self) -> String {
        let (solver, steps) = (self.solver, pick(&mut self.rng, &[1, 2, 9, 14, 23, 37]));
        let bounds =
            self.list(|axis| format!("{}:{}", self.range(axis, 0).0, self.range(axis, 0).1));
        let (mut declarations, mut setup, mut hashes, mut arrays) =
            (String::new(), String::new(), String::new(), Vec::new());
        for (field, suffix) in
            solver.fields.iter().flat_map(|field| ["", "_next", "_held"].map(|it| (field, it)))
        {
            let (ty, name, array) =
                (spelling(field), format!("{}{suffix}", field.name), self.array(field, suffix));
            declarations += &match self.holder {
                Holder::Explicit => format!("{ty} :: {name}({bounds})\n"),
                Holder::Pointer => {
                    format!("{ty}, pointer :: {name}({})\n", self.list(|_| ":".into()))
                }
                _ => format!("{ty}, allocatable :: {name}({})\n", self.list(|_| ":".into())),
            };
            if suffix != "_held" {
                setup += &if self.holder == Holder::Explicit {
                    String::new()
                } else {
                    format!("allocate ({array}({bounds}))\n")
                };
                let (step, cells) = (self.rng.u32(3..99), self.sizes.iter().product::<i64>());
                setup += &format!(
                    "{array}({bounds}) = reshape([(mod(t * {step}, 211) / 1.1d0, t = 1, cells * {cells})], shape({array}))\n"
                );
                hashes += &format!("print '(z16)', hash(transfer({array}, [0_1]))\n");
                arrays.push(array);
            }
        }
        if self.holder == Holder::Component {
            declarations = format!("type fields\n{declarations}end type\ntype(fields) :: state\n");
        }
        let (arrays, first) = (arrays.join(", "), self.array(&solver.fields[0], ""));
        let [enter, update, exit] = match (self.is_mapped, self.is_openmp) {
            (false, _) => Default::default(),
            (_, true) => [
                format!("enter data map(to: {arrays})"),
                format!("update from({first})"),
                format!("exit data map(from: {arrays})"),
            ]
            .map(|it| format!("!$omp target {it}\n")),
            _ => {
                [format!("data copy({arrays})"), format!("update self({first})"), "end data".into()]
                    .map(|it| format!("!$acc {it}\n"))
            }
        };
        let mut step: String =
            (0..solver.fields.len()).map(|position| self.sweep(position)).collect();
        if solver.extent != Extent::Nest {
            step = format!("!$acc kernels\n{step}!$acc end kernels\n");
        }
        step.extend(solver.fields.iter().map(|field| self.swap(field)));
        let (once, often) = (self.rng.usize(1..=steps), self.rng.usize(2..9));
        let deeds = [
            format!("if (mod(t, {often}) == 0) print '(z16, i20)', change, total\n"),
            format!(
                "if (t == {once}) then\n{update}print '(z16)', hash(transfer({first}, [0_1]))\nend if\n"
            ),
            format!("if (t == {once}) rate = 0.375d0\n"),
            format!("if (t >= {once} .and. change < 40) exit\n"),
        ];
        step.extend(deeds.into_iter().filter(|_| one_in(&mut self.rng, 3)));
        format!(
            "program random\nimplicit none\n{declarations}real(8) :: rate = 0.625d0, change\n\
             integer(8) :: total = 0\ninteger :: t, i, j, k, cells = 1\n{setup}{enter}do t = 1, {steps}\nchange = 0\n{step}end do\n\
             {exit}print '(i3, z17, i20)', t, change, total\n{hashes}contains\n\
             integer(8) function hash(bytes)\ninteger(1) :: bytes(:)\ninteger :: at\nhash = 1\ndo at = 1, size(bytes)\n\
             hash = ieor(ishftc(hash, 23), int(bytes(at), 8))\nhash = ieor(hash, ishft(hash, -29))\nend do\nend function\nend program\n"
        )
    }

    fn swaps(&self, field: &Field) -> bool {
        field.scheme != Scheme::CopyBack
            && field.scheme != Scheme::InPlace
            && self.holder != Holder::Explicit
    }

    fn swap(&self, field: &Field) -> String {
        let moves = [("", "_held"), ("_next", ""), ("_held", "_next")]
            .into_iter()
            .filter(|_| self.swaps(field));
        let arrays = moves.map(|(from, to)| (self.array(field, from), self.array(field, to)));
        match self.holder {
            Holder::Pointer => arrays.map(|(from, to)| format!("{to} => {from}\n")).collect(),
            _ => arrays.map(|(from, to)| format!("call move_alloc({from}, {to})\n")).collect(),
        }
    }

    fn margin(&self) -> i64 {
        if matches!(self.solver.edges, Edges::Fixed | Edges::Ghosts) {
            self.solver.reach as i64
        } else {
            0
        }
    }

    /// The cell, or with sections all the cells, at these offsets.
    fn tap(&self, array: &str, offsets: &[i64], form: Form) -> String {
        let subscript = |axis: usize| {
            let ((first, last), offset, size) =
                (self.range(axis, self.margin()), offsets[axis], self.sizes[axis]);
            let moved = format!("{} + ({offset})", INDICES[axis]);
            match self.solver.edges {
                _ if form == Form::Sections && self.margin() == 0 => ":".into(),
                _ if form == Form::Sections => format!("{}:{}", first + offset, last + offset),
                _ if offset == 0 => INDICES[axis].into(),
                Edges::Fixed | Edges::Ghosts => moved,
                Edges::Wrapped => format!("{first} + modulo({moved} - ({first}), {size})"),
                _ => format!("max({first}, min({last}, {moved}))"),
            }
        };
        let shifts = offsets
            .iter()
            .zip(1..)
            .filter(|(offset, _)| **offset != 0 && form == Form::Sections && self.margin() == 0);
        let shift = if self.solver.edges == Edges::Wrapped { "cshift" } else { "eoshift" };
        shifts.fold(format!("{array}({})", self.list(subscript)), |cells, (offset, dim)| {
            format!("{shift}({cells}, {offset}, dim={dim})")
        })
    }

    fn sweep(&mut self, position: usize) -> String {
        let (solver, centre) = (self.solver, vec![0; self.sizes.len()]);
        let (field, reach) = (&solver.fields[position], solver.reach as i64);
        let forms: &[Form] = if self.is_openmp {
            &[Form::Loops]
        } else {
            &[
                Form::Loops,
                Form::Loops,
                Form::Concurrent,
                Form::Forall,
                Form::Sections,
                Form::Sections,
            ]
        };
        let form = pick(&mut self.rng, forms);
        let [old, next] =
            ["", "_next"].map(|suffix| self.tap(&self.array(field, suffix), &centre, form));
        let mut terms = vec![old.clone()];
        for _ in 0..self.rng.usize(2..7) {
            let (source, axis) =
                (pick(&mut self.rng, &solver.fields), self.rng.usize(..centre.len()));
            let offset =
                |each| if each == axis || solver.is_box { self.rng.i64(-reach..=reach) } else { 0 };
            let offsets: Vec<i64> = (0..centre.len()).map(offset).collect();
            terms.push(self.tap(&self.array(&source, ""), &offsets, form));
        }
        let share = 1.0 / terms.len() as f64;
        let weighted = terms.iter().map(|it| {
            format!(
                "{:.4}{} * {it}",
                share * (0.8 + 0.2 * self.rng.f64()),
                pick(&mut self.rng, &["", "d0"])
            )
        });
        let mean = weighted.collect::<Vec<_>>().join(" &\n+ ");
        let value = match self.rng.u32(..4) {
            0 => format!("sqrt(({mean}) * ({old} + 1))"),
            1 => format!("min(real({mean}, 8), {old} + 20d0) / (1 + rate / 64)**2"),
            _ => format!("{old} + rate * ({mean} - {old})"),
        };
        // An array assignment reads all of its right side first.
        let is_whole = matches!(form, Form::Forall | Form::Sections);
        if is_whole && field.scheme == Scheme::InPlace {
            return self.nest(form, &format!("{old} = {value}\n"), "");
        }
        let mut body = format!("{next} = {value}\n");
        let has_residual = self.rng.bool();
        match form {
            Form::Loops if has_residual => {
                body += &format!(
                    "change = max(change, real(abs({next} - {old}), 8))\nif ({next} > 100) total = total + 1\n"
                )
            }
            Form::Sections if one_in(&mut self.rng, 3) => {
                body = format!("where ({old} > 30)\n{body}elsewhere\n{next} = 77\nend where\n")
            }
            Form::Sections if has_residual => {
                body += &format!(
                    "change = max(change, real(maxval(abs({next} - {old})), 8))\ntotal = total + count({next} > 100)\n"
                )
            }
            _ => {}
        }
        let is_declared = has_residual && (self.is_openmp || self.rng.bool());
        let mut code = self.nest(
            form,
            &body,
            if is_declared { " reduction(max:change) reduction(+:total)" } else { "" },
        );
        if !self.swaps(field) {
            code += &self.nest(form, &format!("{old} = {next}\n"), "");
        }
        code
    }

    fn nest(&mut self, form: Form, body: &str, clauses: &str) -> String {
        let (rank, is_region) = (self.sizes.len(), self.solver.extent == Extent::Nest);
        let ranges: Vec<_> = (0..rank).map(|axis| self.range(axis, self.margin())).collect();
        let header =
            self.list(|axis| format!("{} = {}:{}", INDICES[axis], ranges[axis].0, ranges[axis].1));
        let code = match form {
            Form::Sections => body.into(),
            Form::Forall => format!("forall ({header}) {body}"),
            Form::Concurrent => format!("do concurrent ({header})\n{body}end do\n"),
            Form::Loops => {
                ranges.iter().zip(INDICES).fold(body.to_string(), |body, ((first, last), index)| {
                    match one_in(&mut self.rng, 8) {
                        true => format!("do {index} = {last}, {first}, -1\n{body}end do\n"),
                        false => format!("do {index} = {first}, {last}\n{body}end do\n"),
                    }
                })
            }
        };
        match (form == Form::Loops && self.rng.bool(), is_region) {
            _ if self.is_openmp => format!(
                "!$omp target teams distribute parallel do collapse({rank}){clauses}\n{code}"
            ),
            (true, true) => format!(
                "!$acc parallel loop collapse({}){clauses}\n{code}",
                self.rng.usize(1..=rank)
            ),
            (true, false) => format!("!$acc loop independent{clauses}\n{code}"),
            (false, true) => format!("!$acc kernels\n{code}!$acc end kernels\n"),
            (false, false) => code,
        }
    }
}
