//! Regions of arbitrary loops, branches and scalars over arrays that may overlap.
//!
//! No directive promises anything, so whatever they do is valid, and each decision of the
//! compiler's or the launch's to run something in parallel is put to the test.

use fastrand::Rng;

use crate::grid::{one_in, pick};
use crate::host::{PRELUDE, indent};

const REGIONS: usize = 4;
const INDICES: [&str; 3] = ["k", "j", "i"];
const SCALARS: [&str; 4] = ["s0", "s1", "s2", "s3"];

/// Loop variables stay within 2..=33, and subscripts within 0..36.
const DECLARATIONS: &str = "static unsigned a[38][36], b[38][36], c[38][36], x[36], y[36];
int main(void) {
for (int at = 0; at < 38 * 36; at++) {
((unsigned *)a)[at] = 999 * noise(), ((unsigned *)b)[at] = 999 * noise();
((unsigned *)c)[at] = 999 * noise(), x[at % 36] = 999 * noise(), y[at % 36] = 999 * noise();
}
const int n = atoi(\"34\"), few = atoi(\"5\"), none = atoi(\"2\"), pitch = atoi(\"36\");
unsigned s0 = 1, s1 = 2, s2 = 3, s3 = 4, total = 0, most = 0, *p, *q;
int k = 2, j = 2, i = 2;
#pragma acc data copy(a, b, c, x, y)
{
";

pub fn program(rng: Rng) -> String {
    let mut tangle = Tangle { rng, loops: Vec::new(), set: Vec::new(), mischief: 0, target: "a" };
    let regions: String = (0..REGIONS).map(|_| tangle.region()).collect();
    indent(&format!("{PRELUDE}{DECLARATIONS}{regions}}}\nreturn 0;\n}}\n"))
}

struct Tangle {
    rng: Rng,
    /// The variables of the loops around the statement in hand.
    loops: Vec<&'static str>,
    /// The scalars that this iteration has probably set.
    set: Vec<&'static str>,
    /// One choice in this many is made with no care for independence.
    mischief: u32,
    /// The array that careful statements write, and read only at their own cell.
    target: &'static str,
}

impl Tangle {
    fn region(&mut self) -> String {
        self.mischief = pick(&mut self.rng, &[3, 8, 20, 60]);
        let places = ["a[0]", "b[0]", "b[1]", "c[0]", "c[0] + 1", "c[2]"];
        let (p, q) = (pick(&mut self.rng, &places), pick(&mut self.rng, &places));
        let body: String = (0..self.rng.u32(1..3))
            .map(|_| {
                self.target = pick(&mut self.rng, &["a", "b", "p"]);
                self.set.clear();
                if one_in(&mut self.rng, 4) { self.statement(0) } else { self.for_loop(0) }
            })
            .collect();
        let mut code = format!("p = {p}, q = {q};\n#pragma acc kernels\n{{\n{body}}}\n");
        for scalar in SCALARS.into_iter().chain(INDICES).chain(["total", "most"]) {
            if one_in(&mut self.rng, 2) {
                code += &format!("printf(\"{scalar} %u\\n\", {scalar});\n");
            }
        }
        code += "#pragma acc update host(a, b, c, x, y)\n";
        for array in ["a", "b", "c", "x", "y"] {
            code += &format!("printf(\"{array} %016llx\\n\", hash({array}, sizeof {array}));\n");
        }
        code
    }

    fn is_careless(&mut self) -> bool {
        one_in(&mut self.rng, self.mischief)
    }

    fn block(&mut self, depth: usize) -> String {
        let known = self.set.len();
        let code = (0..self.rng.u32(1..5)).map(|_| self.statement(depth + 1)).collect();
        self.set.truncate(known);
        code
    }

    fn for_loop(&mut self, depth: usize) -> String {
        let index = INDICES[self.loops.len()];
        let outer = self.loops.last().filter(|_| one_in(&mut self.rng, 6)).copied();
        let (mut start, mut end) =
            (pick(&mut self.rng, &["2", "2", "3"]).to_owned(), "n".to_owned());
        match (outer, self.rng.u32(..10)) {
            (Some(outer), 0..4) => start = outer.into(),
            (Some(outer), 4..8) => end = outer.into(),
            (Some(outer), _) => end = format!("(int)(x[{outer}] % 34)"),
            (None, 0) => end = "(int)(y[3] % 34)".into(),
            (None, 1) => end = pick(&mut self.rng, &["none", "few", "5"]).into(),
            (None, 2..6) => end = "34".into(),
            _ => {}
        }
        if self.loops.len() == 2 {
            end = format!("MIN({end}, few + 1)");
        }
        let declared = pick(&mut self.rng, &["int ", ""]);
        let head = match self.rng.u32(..8) {
            0 => format!("{index} = {end} - 1; {index} >= {start}; {index}--"),
            1 => format!("{index} = {start}; {index} < {end}; {index} += 2"),
            _ => format!("{index} = {start}; {index} < {end}; {index}++"),
        };
        self.loops.push(index);
        let body = self.block(depth);
        self.loops.pop();
        format!("for ({declared}{head}) {{\n{body}}}\n")
    }

    fn statement(&mut self, depth: usize) -> String {
        let is_inside = !self.loops.is_empty();
        match self.rng.u32(..16) {
            0..6 if depth < 4
                && (self.loops.len() < 2 || self.loops.len() == 2 && self.is_careless()) =>
            {
                self.for_loop(depth)
            }
            6 | 7 if depth < 4 => {
                let (cond, then) = (self.condition(), self.block(depth));
                let otherwise = if self.rng.bool() {
                    format!("}} else {{\n{}", self.block(depth))
                } else {
                    String::new()
                };
                format!("if ({cond}) {{\n{then}{otherwise}}}\n")
            }
            8 if is_inside && self.is_careless() => format!("if ({})\nbreak;\n", self.condition()),
            8 if is_inside => format!("if ({})\ncontinue;\n", self.condition()),
            9 | 10 => {
                let (scalar, value) = (pick(&mut self.rng, &SCALARS), self.value(2));
                self.set.push(scalar);
                format!("{scalar} = {value};\n")
            }
            11 if !self.set.is_empty() => {
                format!("{} += {};\n", pick(&mut self.rng, &self.set), self.value(1))
            }
            11 | 12 => format!(
                "total {}= {};\n",
                if self.is_careless() { "^" } else { "+" },
                self.value(1)
            ),
            13 if one_in(&mut self.rng, 4) => format!("{} += 3;\n", pick(&mut self.rng, &SCALARS)),
            13 => format!("most = MAX(most, {});\n", self.value(0)),
            _ => format!(
                "{} {}= {};\n",
                self.own_cell(),
                pick(&mut self.rng, &["", "", "+"]),
                self.value(2)
            ),
        }
    }

    fn condition(&mut self) -> String {
        match self.loops.is_empty() || self.rng.bool() {
            true => format!("{} % {} == 1", self.value(1), self.rng.u32(2..9)),
            false => {
                let test = pick(&mut self.rng, &["== 7", "> 9", "% 2", "< few", "!= n - 1"]);
                format!("{} {test}", pick(&mut self.rng, &self.loops))
            }
        }
    }

    fn value(&mut self, depth: u32) -> String {
        match self.rng.u32(..10) {
            0..5 if depth > 0 => {
                let op = pick(&mut self.rng, &["+", "-", "^", "*"]);
                format!("({} {op} {})", self.value(depth - 1), self.value(depth - 1))
            }
            5 | 6 if self.is_careless() => {
                pick(&mut self.rng, &["s0", "s1", "s2", "s3", "total"]).into()
            }
            5 | 6 if !self.set.is_empty() => pick(&mut self.rng, &self.set).into(),
            7 if !self.loops.is_empty() => {
                format!("(unsigned){}", pick(&mut self.rng, &self.loops))
            }
            8 => format!("{}u", self.rng.u32(..9)),
            9 => self.own_cell(),
            _ => {
                let array = pick(&mut self.rng, &["a", "b", "c", "q", "x", "y"]);
                if array == self.target && !self.is_careless() {
                    self.own_cell()
                } else {
                    self.any_cell(array)
                }
            }
        }
    }

    /// The cell that belongs to the iteration in hand.
    fn own_cell(&mut self) -> String {
        if self.is_careless() {
            let array = pick(&mut self.rng, &[self.target, self.target, "c", "x"]);
            return self.any_cell(array);
        }
        let subscript = |axis: usize| self.loops.get(axis).copied().unwrap_or("1").to_owned();
        cell(self.target, subscript(0), subscript(1))
    }

    fn any_cell(&mut self, array: &str) -> String {
        let [row, column] = [0, 1].map(|axis| {
            let Some(&usual) = self.loops.get(axis).or(self.loops.last()) else {
                return self.rng.u32(..36).to_string();
            };
            let index =
                if one_in(&mut self.rng, 5) { pick(&mut self.rng, &self.loops) } else { usual };
            match self.rng.u32(..14) {
                0 => self.rng.u32(..36).to_string(),
                1 => format!("35 - {index}"),
                2 => format!("y[{index}] % 36"),
                3 => format!("{index} / 2"),
                4 => format!("({index} + 7) % 36"),
                5..9 => format!("{index} + {}", self.rng.i32(-2..=2)),
                _ => index.into(),
            }
        });
        cell(array, row, column)
    }
}

fn cell(array: &str, row: String, column: String) -> String {
    match array {
        "x" | "y" => format!("{array}[{row}]"),
        "p" | "q" => format!("{array}[({row}) * pitch + {column}]"),
        _ => format!("{array}[{row}][{column}]"),
    }
}
