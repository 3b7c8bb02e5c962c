//! A stream's loads and stores.

use std::ops::Range;

use halocline_ir::{Expr, Simt, Space, Stmt, Ty};

use super::needs::FEW_FIELDS;
use super::{Cells, Stream};
use crate::code::{Reg, load, max, min, store};
use crate::fuse::{Field, FlowStage, Gather, Origin, X, Y, Z};
use crate::specialise::intersect;

/// In two dimensions, rows are brought to the second cache this many before they are loaded.
pub(super) const PREFETCHED: i64 = 3;
/// That slows a flow which waits for memory alone. One of so many stages gains up to so many fields.
const DEEP: usize = 8;
const MOST_PREFETCHED_FIELDS: usize = 6;

/// Where a row is loaded to.
#[derive(Clone, Copy)]
pub(super) enum Landing<'a> {
    Registers(&'a Cells),
    Ring,
}

impl Stream<'_> {
    /// Starts loading the row of a field that the front needs `ahead` steps from now.
    pub(super) fn load_row(&mut self, plane: usize, ahead: i64, landing: Landing) {
        let (field, reach) =
            (self.field(plane).clone(), self.flow.planes[plane].reach.unwrap_or_default());
        let (width, z) = (self.vector_width(&field), ahead - self.needs.schedule.lags[plane]);
        // A field that only gives later planes their border is loaded only there.
        let is_bordered = |stage: &&FlowStage| {
            stage.planes.iter().any(|&later| matches!(self.flow.planes[later].origin, Origin::Stage { outside, .. } if outside == Some(plane)))
        };
        let mut domains = self.flow.stages.iter().filter(is_bordered).map(|stage| &stage.domain);
        let unused = domains
            .try_fold(field.cells(), |unused, domain| intersect(&unused, domain))
            .filter(|_| !self.flow.planes[plane].read);
        let streams_rows = self.pipeline.is_planar();
        let core = &self.pipeline.core_flow;
        let is_deep = core.live_stages().count() >= DEEP;
        let prefetches = streams_rows
            && matches!(landing, Landing::Registers(_))
            && core.inputs().len() <= if is_deep { MOST_PREFETCHED_FIELDS } else { FEW_FIELDS };
        let vectors = self.share.columns / width;
        for row in 0..self.share.rows {
            for vector in 0..vectors {
                let at = [z, row, vector * width];
                let bytes = self.vector_at(plane, at);
                let mut later = bytes.clone();
                // The assembler sinks a read-only load to its first use if it is short of registers, as
                // it is in three dimensions. There it must be told that the order matters.
                let is_written = self.pipeline.signature.in_place.contains(&field.buffer);
                let is_ordered = is_written || (self.pipeline.dims == 3 && !streams_rows);
                let space = if is_ordered { Space::Global } else { Space::ReadOnly };
                let from = self.address_in(&field, bytes);
                let load = match landing {
                    Landing::Registers(cells) => {
                        let cells = &cells[row as usize][at[X] as usize..][..width as usize];
                        load_cells(cells, from, space)
                    }
                    Landing::Ring => {
                        let to = self.in_ring(plane, ahead, row * vectors + vector);
                        let bytes = width as u32 * field.ty.bytes();
                        Stmt::Simt(Simt::StartCopy { to, from, bytes })
                    }
                };
                if prefetches && unused.is_none() && vector == 0 {
                    later[Z] = self.clamped(Z, z + PREFETCHED, reach[Z], &(0..field.extents[Z]));
                    let later = self.address_in(&field, later);
                    self.code.push(Stmt::Simt(Simt::Prefetch(later)));
                }
                match &unused {
                    Some(unused) => {
                        let ends = [at, [z, row, at[X] + width - 1]]
                            .map(|at| self.inside_along(unused, at));
                        let is_unused = self.conjunction(ends.concat());
                        self.code.when(!is_unused, |code| code.push(load));
                    }
                    None => self.code.push(load),
                }
            }
        }
    }

    /// Loads the vector of a field that has this cell of another thread's. Returns its cells by column.
    pub(super) fn reread(&mut self, plane: usize, [z, row, column]: [i64; 3]) -> Vec<(i64, Reg)> {
        let field = self.field(plane).clone();
        let width = self.vector_width(&field);
        let first = column - column.rem_euclid(width);
        let cell = self.vector_at(plane, [z, row, first]);
        let addr = self.address_in(&field, cell);
        let cells = Vec::from_iter((0..width).map(|_| self.code.unset(field.ty)));
        self.code.push(load_cells(&cells, addr, Space::ReadOnly));
        (first..).zip(cells).collect()
    }

    /// The coordinates of the vector of a field that starts here, or else of the nearest one.
    fn vector_at(&mut self, plane: usize, at: [i64; 3]) -> [Expr; 3] {
        let (field, reach) = (self.field(plane), self.flow.planes[plane].reach.unwrap_or_default());
        let (extents, width) = (field.extents, self.vector_width(field));
        let [z, y, x] =
            [Z, Y, X].map(|dim| self.clamped(dim, at[dim], reach[dim], &(0..extents[dim])));
        [z, y, x & -width]
    }

    pub(super) fn store_row(&mut self, plane: usize) {
        let (field, z) = (self.field(plane).clone(), -self.needs.schedule.lags[plane]);
        let width = self.vector_width(&field);

        let first = [Z, Y, X].map(|dim| self.coordinate(dim, [z, 0, 0][dim]));
        let output = self.pipeline.output_of(field.buffer);
        let addr = self.address(output, field.offset, field.strides, first);
        for (row, cells) in (0..).zip(self.row(plane, 0).clone()) {
            for (vector, cells) in (0..).zip(cells.chunks(width as usize)) {
                let column = vector * width;
                let mut stores = vec![
                    self.owns(Z, z),
                    self.owns(Y, row),
                    self.owns(X, if self.guarded { column } else { 0 }),
                ];
                if self.guarded {
                    stores.extend(self.inside_along(&field.cells(), [z, row, column]));
                }
                let stores = self.conjunction(stores);
                let addr = self.params.views.moved(
                    addr.clone(),
                    field.strides,
                    [0, row, column],
                    Expr::i64(0),
                );
                self.code.when(stores, |code| code.push(store_cells(addr, cells, Space::Global)));
            }
        }
    }

    pub(super) fn gather(&mut self, gather: &Gather, stage: &FlowStage, at: [i64; 3]) -> Expr {
        let cell =
            [Z, Y, X].map(|dim| self.clamped(dim, at[dim], stage.reach[dim], &gather.within[dim]));
        let input = self.pipeline.input_of(gather.buffer);
        let addr = self.address(input, gather.offset, gather.strides, cell);
        self.value(load(gather.ty, addr, Space::ReadOnly))
    }

    fn address_in(&mut self, input: &Field, cell: [Expr; 3]) -> Expr {
        self.address(self.pipeline.input_of(input.buffer), input.offset, input.strides, cell)
    }

    /// `buffer` is a place among the addresses that the code takes.
    fn address(&mut self, buffer: usize, offset: i64, strides: [i64; 3], cell: [Expr; 3]) -> Expr {
        let (views, is_input) = (&self.params.views, buffer < self.pipeline.signature.inputs.len());
        let (base, offset) = views.origin(buffer, offset, strides);
        let moving = [X, Y, Z].into_iter().filter(|&dim| strides[dim] != 0);
        let first = moving.fold(base, |addr, dim| {
            let mut bytes =
                self.value(cell[dim].clone().cast(Ty::I64) * views.stride(strides, dim));
            if let Some(jump) = views.jump(strides, dim, &cell[dim]).filter(|_| is_input) {
                bytes = self.value(bytes + jump);
            }
            self.value(addr.offset(bytes))
        });
        // With this last, the components of an array share the registers of one address.
        first.offset(offset)
    }

    /// A coordinate, kept within `valid`, and within the cells that this rank is sure to hold.
    fn clamped(
        &mut self,
        dim: usize,
        at: i64,
        (before, after): (i64, i64),
        valid: &Range<i64>,
    ) -> Expr {
        let (start, end) = self.params.own[dim];
        let ends = [start + before, end + (after - 1)];
        let valid = |cell: Expr| min(max(cell, valid.start), valid.end - 1);
        if self.guarded && self.pipeline.periods[dim].is_some() {
            let [least, most] = ends.map(|cell| self.value(cell));
            return valid(self.on_grid(dim, min(max(self.coordinate(dim, at), least), most)));
        }
        let [least, most] = ends.map(|cell| self.value(valid(cell)));
        min(max(self.coordinate(dim, at), least), most)
    }

    /// The most cells of a field that every thread can move at once.
    pub(super) fn vector_width(&self, field: &Field) -> i64 {
        let columns = self.share.columns | self.pipeline.periods[X].unwrap_or(0);
        field.vector_width(widest_vector(field.ty, columns))
    }
}

pub fn widest_vector(ty: Ty, columns: i64) -> i64 {
    let most = if ty == Ty::Bool { 1 } else { crate::gpu::VECTOR_BYTES / i64::from(ty.bytes()) };
    [4, 2].into_iter().find(|&width| width <= most && columns % width == 0).unwrap_or(1)
}

pub fn load_cells(cells: &[Reg], addr: Expr, space: Space) -> Stmt {
    match cells {
        [cell] => Stmt::Assign(cell.var, load(cell.ty, addr, space)),
        _ => Stmt::Simt(Simt::LoadVector {
            to: cells.iter().map(|cell| cell.var).collect(),
            addr,
            space,
        }),
    }
}

pub fn store_cells(addr: Expr, cells: &[Reg], space: Space) -> Stmt {
    match cells {
        [cell] => store(addr, cell.get(), space),
        _ => Stmt::Simt(Simt::StoreVector {
            addr,
            values: cells.iter().map(|cell| cell.get()).collect(),
            space,
        }),
    }
}
