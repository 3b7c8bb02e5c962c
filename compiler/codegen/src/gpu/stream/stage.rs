//! One stage's arithmetic, for a thread's cells of one row along z.

use std::collections::BTreeMap;

use halocline_ir::{Expr, Simt, Stmt, Ty};

use super::memory::PREFETCHED;
use super::{Cells, Share, Stream};
use crate::code::Reg;
use crate::fuse::{
    Coloured, FlowStage, Graph, Node, NodeId, Origin, Tap, Values, X, Y, Z, colour_of,
};

impl Stream<'_> {
    pub(super) fn run_stage(&mut self, stage: &FlowStage, lag: i64) {
        let Share { rows, columns, .. } = self.share;
        self.prefetch_look_ups(stage, lag);
        let mut by_colour: BTreeMap<_, Vec<[i64; 3]>> = BTreeMap::new();
        for (row, column) in (0..rows * columns).map(|cell| (cell / columns, cell % columns)) {
            let colour = colour_of([self.step - lag, row, column], self.colours);
            by_colour.entry(colour).or_default().push([-lag, row, column]);
        }
        let mut made = BTreeMap::new();
        for (colour, cells) in by_colour {
            let form = stage.on_colour(colour, self.flow.roots(stage));
            for at in cells {
                let mut values = Values::default();
                self.evaluate(stage, &form.graph, &form.order, at, &mut values);
                made.insert(at, self.finish_cell(stage, &form, at, &values));
            }
        }
        for (number, &plane) in stage.planes.iter().enumerate() {
            let cells = Vec::from_iter(made.values().map(|planes| planes[number]));
            self.windows[plane][0] =
                Cells::from_iter(cells.chunks(columns as usize).map(Vec::from));
        }
    }

    /// A look-up whose place follows from the cell's, as in a coarser grid, would keep the whole
    /// block waiting for memory.
    fn prefetch_look_ups(&mut self, stage: &FlowStage, lag: i64) {
        for &id in stage.order.iter().filter(|_| !self.pipeline.is_flat) {
            let Node::Op(Expr::Load { addr, .. }) = &stage.graph.nodes[id] else { continue };
            let Expr::Var(addr, _) = **addr else { continue };
            if !stage.graph.varies(addr.index()).is_by_place() {
                continue;
            }
            let order = stage.graph.needed([addr.index()]);
            for row in 0..self.share.rows {
                let mut values = Values::default();
                self.evaluate(stage, &stage.graph, &order, [PREFETCHED - lag, row, 0], &mut values);
                self.code.push(Stmt::Simt(Simt::Prefetch(values[&addr.index()].clone())));
            }
        }
    }

    /// Counts a cell's terms, makes its taps, and returns its value in each of the stage's planes.
    fn finish_cell(
        &mut self,
        stage: &FlowStage,
        form: &Coloured,
        at: [i64; 3],
        values: &Values,
    ) -> Vec<Reg> {
        let mut made = Vec::new();
        for &plane in &stage.planes {
            let Origin::Stage { value, outside, .. } = self.flow.planes[plane].origin else {
                unreachable!("a stage makes its own planes")
            };
            let mut value = values[&form.ids[value]].clone();
            if let Some(earlier) = outside.map(|earlier| self.cell(earlier, at).get())
                && earlier != value
            {
                value = self.inside(&stage.domain, at).select(value, earlier);
            }
            made.push(self.code.var(value));
        }
        for &(slot, term) in &stage.terms {
            let term = values[&form.ids[term]].clone();
            if self.sums[slot].ignores(&term) {
                continue;
            }
            let mut counts = vec![self.owns(Z, at[Z]), self.owns(Y, at[Y])];
            if self.guarded {
                counts.push(self.owns(X, at[X]));
                counts.extend(self.inside_along(&stage.domain, at));
            }
            let counts = self.conjunction(counts);
            self.sums[slot].add_if(self.code, Some(counts), term);
        }
        for tap in &form.taps {
            let mut is_own = Vec::from([Z, Y, X].map(|dim| self.owns(dim, at[dim])));
            is_own.extend(self.inside_along(&stage.domain, at));
            let is_own = self.conjunction(is_own);
            self.code.push(Tap::stmt(tap.nodes().map(|id| values[&id].clone()), is_own));
        }
        made
    }

    fn evaluate(
        &mut self,
        stage: &FlowStage,
        graph: &Graph,
        order: &[NodeId],
        at: [i64; 3],
        values: &mut Values,
    ) {
        graph.evaluate(order, values, |node| match node {
            Node::Const(value) => Expr::Const(*value),
            Node::Param(param, _) => self.params.params[*param].get(),
            Node::Coord(dim) => {
                let coordinate = self.on_grid(*dim, self.coordinate(*dim, at[*dim]));
                self.value(coordinate.cast(Ty::I64))
            }
            Node::Inside(cells) => self.inside(cells, at),
            Node::Read(read) => {
                self.cell(read.source, [0, 1, 2].map(|dim| at[dim] + read.offset[dim])).get()
            }
            Node::Gather(gather) => self.gather(gather, stage, at),
            Node::Base(buffer) => self.params.views.buffers[self.pipeline.input_of(*buffer)].get(),
            Node::Op(expr) => self.value(expr.clone()),
        });
    }
}
