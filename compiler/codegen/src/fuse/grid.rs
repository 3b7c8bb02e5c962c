//! Finds the grid that a loop's arrays share, from the strides with which its kernels walk them.

use std::collections::BTreeSet;

use halocline_ir::Ty;
use serde::{Deserialize, Serialize};

use super::taps::can_be_tapped;
use super::{Launch, Obstacle};
use crate::access::Access;
use crate::specialise::{IndexBox, volume};

pub const Z: usize = 0;
pub const Y: usize = 1;
pub const X: usize = 2;

pub const MAX_COMPONENTS: i64 = 32;
const MAX_STRUCT_BYTES: i64 = 256;

/// An array on the grid: a whole buffer, one of its components, or one member of its structs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    pub buffer: usize,
    pub ty: Ty,
    /// Bytes from the start of the buffer.
    pub offset: i64,
    pub strides: [i64; 3],
    pub extents: [i64; 3],
}

impl Field {
    pub fn cells(&self) -> IndexBox {
        self.extents.iter().map(|&extent| 0..extent).collect()
    }

    /// Whether the cells of a row lie side by side.
    pub fn is_dense(&self) -> bool {
        self.strides[X] == self.ty.bytes().into()
    }

    /// The cells, up to `widest`, of the aligned vectors that its rows are made of.
    pub fn vector_width(&self, widest: i64) -> i64 {
        let is_aligned = |&width: &i64| {
            self.extents[X] % width == 0 && self.offset % (width * self.strides[X]) == 0
        };
        let widths = [4, 2].into_iter().filter(|&width| width <= widest && self.is_dense());
        widths.into_iter().find(is_aligned).unwrap_or(1)
    }
}

pub struct Grid {
    pub dims: usize,
    pub fields: Vec<Field>,
    /// By buffer.
    pub written: Vec<bool>,
    pub tapped: Vec<bool>,
    pub sizes: Vec<u64>,
}

/// What may be done to a buffer that is not walked as a grid.
#[derive(Clone, Copy)]
pub struct Leeway {
    /// If no launch writes it, and it has up to so many bytes, it may be read at any subscript.
    pub looks_up: u64,
    /// If no launch reads it, small ones may write it.
    pub taps: bool,
}

/// The axes along which an access moves.
pub fn moving_axes(access: &Access) -> impl Iterator<Item = usize> + Clone {
    (0..access.strides.len())
        .filter(|&axis| access.within[axis].end - access.within[axis].start > 1)
}

impl Grid {
    pub fn infer(
        launches: &[Launch],
        sizes: &[u64],
        Leeway { looks_up, taps }: Leeway,
    ) -> Result<Grid, Obstacle> {
        let may_tap = |buffer: usize| taps && can_be_tapped(launches, buffer);
        let all = || {
            let own = |launch| Launch::accesses(launch).map(move |access| (launch, access));
            launches.iter().flat_map(own)
        };
        let buffer = |launch: &Launch, access: &Access| Some(launch.buffers[access.buffer?]);
        let is_written =
            |it| all().any(|(launch, access)| access.writes && buffer(launch, access) == it);
        let is_irregular = |(launch, access): &(&Launch, &Access)| match buffer(launch, access) {
            None => true,
            own => {
                !access.spread.is_empty()
                    && (own.is_some_and(|own| sizes[own] > looks_up) || is_written(own))
                    && !own.is_some_and(may_tap)
            }
        };
        if let Some((_, access)) = all().find(is_irregular) {
            let reason = "this subscript is not a loop index plus a constant";
            return Err(Obstacle::new(&access.at, reason));
        }
        let accesses = || all().filter(|(_, access)| access.spread.is_empty());
        let widest = accesses().max_by_key(|(_, access)| moving_axes(access).count());
        let dims = widest.map_or(0, |(_, access)| moving_axes(access).count());
        if !(1..=3).contains(&dims) {
            return Err(Obstacle::new(
                &launches[0].specialised.kernel.at,
                format!("it walks through {dims} dimensions, not 1 to 3"),
            ));
        }

        let mut grid = Grid {
            dims,
            fields: Vec::new(),
            written: Vec::new(),
            tapped: Vec::new(),
            sizes: sizes.to_vec(),
        };
        for (buffer, &size) in sizes.iter().enumerate() {
            let own = accesses().filter(|(launch, access)| {
                access.buffer.map(|own| launch.buffers[own]) == Some(buffer)
            });
            let own: Vec<&Access> = own.map(|(_, access)| access).collect();
            let write = own.iter().find(|access| access.writes);
            grid.written.push(write.is_some());
            let shapes = own.iter().filter_map(|access| {
                // Structs that are only read are gathered, and need no registers between launches.
                let shape = shape(access, dims, size as i64)
                    .or_else(|| padded_shape(access, &own, dims, size as i64));
                let shape = shape.filter(|shape| shape.is_dense() || write.is_some())?;
                Some((volume(&access.within), shape))
            });
            let shape = shapes.max_by_key(|shape| shape.0).map(|shape| shape.1);
            // An array that is only walked flat has the shape of one of its size.
            let twin = || {
                accesses().find_map(|(launch, other)| {
                    let same = sizes[launch.buffers[other.buffer?]] == size
                        && Some(other.ty) == own.first().map(|access| access.ty);
                    same.then(|| self::shape(other, dims, size as i64))?.filter(Field::is_dense)
                })
            };
            let walks_flat = |it: &&Access| {
                moving_axes(it).count() == 1
                    && 2 * volume(&it.within) * u64::from(it.ty.bytes()) > size
            };
            let needs_twin = || write.is_some() || own.iter().any(walks_flat);
            let fields = shape.or_else(|| needs_twin().then(twin)?).and_then(|whole| {
                let whole = Field { buffer, ..whole };
                let pads = pads(&whole, dims, size as i64);
                if !pads.is_empty() {
                    let mut fields =
                        [vec![whole], if write.is_some() { pads } else { Vec::new() }].concat();
                    fields.sort_by_key(|field| field.offset);
                    return Some(vec![fields]);
                }
                let components = components(whole, &own, dims).into_iter();
                components.map(|component| members(component, &own)).collect::<Option<Vec<_>>>()
            });
            let is_scattered = all().any(|(launch, access)| {
                !access.spread.is_empty()
                    && access.buffer.map(|own| launch.buffers[own]) == Some(buffer)
            });
            grid.tapped
                .push((is_scattered || fields.is_none() && write.is_some()) && may_tap(buffer));
            if grid.tapped[buffer] {
                continue;
            }
            if let (None, Some(write)) = (&fields, write) {
                return Err(Obstacle::new(&write.at, "this array is not walked as a grid"));
            }
            grid.fields.extend(fields.into_iter().flatten().flatten());
        }
        Ok(grid)
    }

    /// The outermost dimension, along which components lie.
    fn outermost(dims: usize) -> usize {
        if dims == 1 { X } else { Z }
    }

    /// The field and the coordinates of the cell at this byte of a buffer.
    pub fn locate(&self, buffer: usize, byte: i64, ty: Ty) -> Option<(usize, [i64; 3])> {
        let holds = |field: &Field| {
            field.buffer == buffer
                && field.offset <= byte
                && (byte - field.offset) % field.strides[X] == 0
        };
        let number = self.fields.iter().rposition(holds)?;
        let field = &self.fields[number];
        let mut rest = byte - field.offset;
        let cell = [Z, Y, X].map(|dim| {
            let coordinate = rest.checked_div(field.strides[dim]).unwrap_or(0);
            rest -= coordinate * field.strides[dim];
            coordinate
        });
        (ty == field.ty).then_some((number, cell))
    }
}

/// The buffer as one field, if this access walks it along all `dims` dimensions.
fn shape(access: &Access, dims: usize, size: i64) -> Option<Field> {
    let mut strides: Vec<i64> = moving_axes(access).map(|axis| access.strides[axis]).collect();
    strides.sort();
    let cell = i64::from(access.ty.bytes());
    let sizes: Vec<i64> = strides.iter().copied().chain([size]).collect();
    let nested = strides.first().is_some_and(|x| (cell..=MAX_STRUCT_BYTES).contains(x))
        && sizes.windows(2).all(|pair| pair[0] < pair[1] && pair[1] % pair[0] == 0);
    if strides.len() != dims || !nested || matches!(access.ty, Ty::Ptr) {
        return None;
    }
    let (strides, extents) = match sizes[..] {
        [x, all] => ([0, 0, x], [1, 1, all / x]),
        [x, z, all] => ([z, 0, x], [all / z, 1, z / x]),
        [x, y, z, all] => ([z, y, x], [all / z, z / y, y / x]),
        _ => return None,
    };
    // Generated code keeps coordinates in 32 bits.
    let small = extents.iter().all(|&extent| extent < 1 << 30);
    small.then_some(Field { buffer: 0, ty: access.ty, offset: 0, strides, extents })
}

/// The same for a buffer with some cells to spare, which lie after the grid or else before it, as
/// when they align its rows. None of the `accesses` may touch them.
fn padded_shape(access: &Access, accesses: &[&Access], dims: usize, size: i64) -> Option<Field> {
    let outer = moving_axes(access).map(|axis| access.strides[axis]).max().filter(|it| *it > 0)?;
    let spare = size % outer;
    let whole = shape(access, dims, size - spare).filter(Field::is_dense)?;
    (spare % whole.strides[X] == 0).then_some(())?;
    let suits = |&offset: &i64| {
        let holds = |it: &&Access| {
            it.hull().start >= offset.into() && it.hull().end <= (offset + size - spare).into()
        };
        // No row of the access may run on into the next.
        let fits = |axis: usize| {
            let (stride, cells) = (access.strides[axis], &access.within[axis]);
            let next = whole.strides.into_iter().filter(|it| *it > stride).min();
            let first = access.hull().start as i64 - offset;
            next.is_none_or(|next| first % next + (cells.end - cells.start - 1) * stride < next)
        };
        accesses.iter().all(holds) && moving_axes(access).all(fits)
    };
    Some(Field { offset: [0, spare].into_iter().find(suits)?, ..whole })
}

/// The bytes of a buffer that its grid leaves over, as whole rows and a part of one. A pass fills a
/// whole spare, so it has to copy them.
fn pads(whole: &Field, dims: usize, size: i64) -> Vec<Field> {
    let outer = Grid::outermost(dims);
    let bytes = whole.extents[outer] * whole.strides[outer];
    let (start, cell) = (if whole.offset > 0 { 0 } else { bytes }, whole.strides[X]);
    let (cells, row) = ((size - bytes) / cell, whole.extents[X]);
    let parts = [(0, [1, cells / row, row]), (cells / row * row, [1, 1, cells % row])];
    let parts = parts.into_iter().filter(|(_, extents)| !extents.contains(&0));
    parts
        .map(|(first, extents)| Field { offset: start + first * cell, extents, ..whole.clone() })
        .collect()
}

/// Cuts a buffer into the most equal parts that no access crosses, as in `u[2][ny][nx]`.
fn components(whole: Field, accesses: &[&Access], dims: usize) -> Vec<Field> {
    let outer = Grid::outermost(dims);
    let bytes = whole.extents[outer] * whole.strides[outer];
    let separate = |count: &i64| {
        let size = i128::from(bytes / count);
        let inside = |access: &&Access| {
            access.hull().start.div_euclid(size) == (access.hull().end - 1).div_euclid(size)
        };
        whole.extents[outer] % count == 0 && accesses.iter().all(inside)
    };
    let count = (2..=MAX_COMPONENTS).rev().find(separate).unwrap_or(1);
    let component = |index| {
        let mut field = Field { offset: index * (bytes / count), ..whole.clone() };
        field.extents[outer] /= count;
        field
    };
    (0..count).map(component).collect()
}

/// One field for each member of a grid of structs. A pass fills a whole spare, so the bytes that
/// the loop never touches are fields too. `None` if two members overlap.
fn members(whole: Field, accesses: &[&Access]) -> Option<Vec<Field>> {
    if whole.is_dense() {
        return Some(vec![whole]);
    }
    let size = whole.strides[X];
    let touched: BTreeSet<(i64, Ty)> =
        accesses.iter().map(|access| (access.offset.rem_euclid(size), access.ty)).collect();
    let (mut fields, mut at) = (Vec::new(), 0);
    let mut touched = touched.into_iter().peekable();
    while at < size {
        let gap = touched.peek().map_or(size, |member| member.0) - at;
        let fills = |ty: &Ty| {
            let bytes = i64::from(ty.bytes());
            bytes <= gap && (at | size) % bytes == 0
        };
        let ty = match gap {
            0 => touched.next()?.1,
            _ => [Ty::U64, Ty::U32, Ty::U8].into_iter().find(fills)?,
        };
        fields.push(Field { ty, offset: whole.offset + at, ..whole.clone() });
        at += i64::from(ty.bytes());
    }
    let is_plain = fields.iter().all(|field| field.ty != Ty::Ptr);
    (at == size && touched.next().is_none() && is_plain).then_some(fields)
}
