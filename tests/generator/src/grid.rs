//! The solver that a seed stands for: its grid, its fields, and how C spells their cells.

use fastrand::Rng;

/// The loop variables, of which a grid uses the last.
const INDICES: [&str; 3] = ["k", "j", "i"];

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

pub fn one_in(rng: &mut Rng, times: u32) -> bool {
    rng.u32(..times) == 0
}

#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    /// `a[j * n1 + i]`
    Flat,
    /// Pointers to rows whose length is a variable.
    Vla,
    Static,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Edges {
    /// Only the interior is updated.
    Fixed,
    Clamped,
    Guarded,
    /// Periodic, by a remainder in each subscript.
    Wrapped,
    /// Periodic, by kernels that fill ghost cells.
    Ghosts,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scheme {
    /// No stage writes it.
    Constant,
    CopyBack,
    Swap,
    Rotate,
    /// One array with two levels, chosen by `t % 2`.
    Parity,
    /// From its own cell, and the neighbours in other fields.
    InPlace,
    RedBlack,
}

/// How much of the time loop one compute region covers.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Nest,
    Step,
    TimeLoop,
}

/// Values stay between 0 and a few hundred, so that no conversion overflows.
#[derive(Clone)]
pub struct Field {
    pub name: &'static str,
    pub ty: &'static str,
    pub scheme: Scheme,
}

/// One time level of a field.
#[derive(Clone)]
pub struct Buffer {
    pub name: String,
    pub level: Option<&'static str>,
}

impl Field {
    pub fn is_float(&self) -> bool {
        matches!(self.ty, "double" | "float")
    }

    pub fn levels(&self) -> usize {
        if self.scheme == Scheme::Parity { 2 } else { 1 }
    }

    pub fn is_swapped(&self) -> bool {
        matches!(self.scheme, Scheme::Swap | Scheme::Rotate)
    }

    /// The variables that hold it.
    pub fn arrays(&self) -> Vec<String> {
        let suffixes: &[&str] = match self.scheme {
            Scheme::CopyBack | Scheme::Swap => &["", "_next"],
            Scheme::Rotate => &["", "_next", "_old"],
            _ => &[""],
        };
        suffixes.iter().map(|suffix| format!("{}{suffix}", self.name)).collect()
    }

    /// Where its newest values are, before or after its stage of step `t`.
    pub fn current(&self, has_stepped: bool) -> Buffer {
        let level = if has_stepped { "(t + 1) % 2" } else { "t % 2" };
        Buffer { name: self.name.into(), level: (self.scheme == Scheme::Parity).then_some(level) }
    }

    /// What its stage writes.
    pub fn next(&self) -> Buffer {
        self.arrays()
            .into_iter()
            .nth(1)
            .map_or(self.current(true), |name| Buffer { name, level: None })
    }
}

pub struct Solver {
    /// Outermost first.
    pub sizes: Vec<usize>,
    pub reach: usize,
    pub is_box: bool,
    pub storage: Storage,
    pub edges: Edges,
    pub extent: Extent,
    /// Those that a stage updates, in the order of their stages.
    pub fields: Vec<Field>,
    pub coefficient: Field,
    pub mask: Field,
    /// Whether the loop variables are declared once, at the top of `main`.
    pub is_c89: bool,
    /// If the cells are structs, the members before and after the one that holds the value.
    pub members: Option<[&'static str; 2]>,
}

impl Solver {
    pub fn choose(rng: &mut Rng) -> Solver {
        use Scheme::*;
        let dimensions = pick(rng, &[1, 2, 2, 2, 3, 3]);
        let reach = pick(rng, &[1, 1, 1, 2, 2, 3, 4]);
        let edges = [
            Edges::Fixed,
            Edges::Fixed,
            Edges::Clamped,
            Edges::Guarded,
            Edges::Wrapped,
            Edges::Ghosts,
        ];
        let edges = pick(rng, &edges);
        let longest = [1500, 90, 26][dimensions - 1];
        let sizes = (0..dimensions).map(|_| {
            // Fewer rows than ranks, none at all, and sizes on either side of a warp's.
            let interior = match rng.u32(..8) {
                0 => rng.usize(0..4),
                1 => pick(rng, &[31, 32, 33, 63, 64, 65]).min(longest + 7),
                _ => rng.usize(4..longest),
            };
            match edges {
                Edges::Fixed => interior + 2 * reach,
                Edges::Ghosts => interior.max(reach) + 2 * reach,
                _ => interior.max(1),
            }
        });
        let sizes = sizes.collect();

        let types = [
            "double",
            "double",
            "double",
            "float",
            "float",
            "int",
            "long",
            "short",
            "unsigned char",
        ];
        let usual = pick(rng, &types);
        let count = pick(rng, &[1, 1, 1, 2, 2, 3]);
        let schemes = [CopyBack, CopyBack, Swap, Swap, Rotate, Parity, RedBlack, InPlace, InPlace];
        let schemes = &schemes[..if count == 1 { 7 } else { 9 }];
        let fields = ["u", "v", "w"][..count].iter().map(|name| {
            let ty = if one_in(rng, 4) { pick(rng, &types) } else { usual };
            Field { name, ty, scheme: pick(rng, schemes) }
        });
        Solver {
            fields: fields.collect(),
            sizes,
            reach,
            edges,
            is_box: one_in(rng, 3),
            storage: pick(rng, &[Storage::Flat, Storage::Vla, Storage::Static]),
            extent: pick(
                rng,
                &[Extent::Nest, Extent::Nest, Extent::Nest, Extent::Step, Extent::TimeLoop],
            ),
            coefficient: Field {
                name: "kappa",
                ty: pick(rng, &["double", "float"]),
                scheme: Constant,
            },
            mask: Field {
                name: "mask",
                ty: pick(rng, &["unsigned char", "int"]),
                scheme: Constant,
            },
            is_c89: one_in(rng, 4),
            members: one_in(rng, 5).then(|| {
                [pick(rng, &["", "char tag;", "double lead;"]), pick(rng, &["", "float rest[3];"])]
            }),
        }
    }

    pub fn axes(&self) -> std::ops::Range<usize> {
        0..self.sizes.len()
    }

    pub fn index(&self, axis: usize) -> &'static str {
        INDICES[INDICES.len() - self.sizes.len() + axis]
    }

    pub fn centre(&self) -> Vec<String> {
        self.axes().map(|axis| self.index(axis).into()).collect()
    }

    /// The C type of a field's cells.
    pub fn cell_type(&self, field: &Field) -> String {
        self.members.map_or(field.ty.into(), |_| format!("struct {}_cell", field.name))
    }

    /// What follows a cell to give its value.
    pub fn member(&self) -> &'static str {
        self.members.map_or("", |_| ".value")
    }

    pub fn cell(&self, buffer: &Buffer, subscripts: &[String]) -> String {
        self.element(buffer, subscripts) + self.member()
    }

    fn element(&self, buffer: &Buffer, subscripts: &[String]) -> String {
        let name = &buffer.name;
        if self.storage != Storage::Flat {
            let all = buffer.level.into_iter().chain(subscripts.iter().map(String::as_str));
            return all.fold(name.clone(), |cell, subscript| format!("{cell}[{subscript}]"));
        }
        let flat = (1..subscripts.len()).fold(subscripts[0].clone(), |flat, axis| {
            format!("({flat}) * n{axis} + {}", subscripts[axis])
        });
        match buffer.level {
            Some(level) => format!("{name}[({level}) * cells + {flat}]"),
            None => format!("{name}[{flat}]"),
        }
    }

    /// The lengths of the subscripts of a field's arrays.
    pub fn lengths(&self, field: &Field) -> Vec<String> {
        if self.storage == Storage::Flat {
            return vec![format!("{} * cells", field.levels())];
        }
        let level = (field.levels() > 1).then(|| field.levels().to_string());
        level.into_iter().chain(self.axes().map(|axis| format!("n{axis}"))).collect()
    }

    pub fn whole(&self, field: &Field, array: &str) -> String {
        self.lengths(field)
            .iter()
            .fold(array.into(), |section, length| format!("{section}[0:{length}]"))
    }

    /// Some rows of a field that has one level.
    pub fn slab(&self, field: &Field, first: usize, rows: usize) -> String {
        let name = field.name;
        if self.storage == Storage::Flat {
            let row: usize = self.sizes[1..].iter().product();
            return format!("{name}[{}:{}]", first * row, rows * row);
        }
        (1..self.sizes.len())
            .fold(format!("{name}[{first}:{rows}]"), |slab, axis| format!("{slab}[0:n{axis}]"))
    }
}
