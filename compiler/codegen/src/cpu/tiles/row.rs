//! One stage on one row: its border, a vector loop over the middle, and the ends a cell at a time.

use std::ops::Range;

use halocline_ir::{Expr, Schedule as Loop, Space};

use super::line::{Column, Line, copy, pairs};
use super::{Home, LINE, Row, Tile, clamp, each, each_side, narrowed, within};
use crate::code::{Code, Reg, all, eq, ge, load, lt, ne};
use crate::fuse::{
    Colour, FlowStage, Graph, Node, NodeId, Origin, Read, Tap, Values, X, Y, Z, colours,
};
use crate::specialise::{contains, intersect};

/// What a stage has to do for the cells of one colour.
struct Work {
    graph: Graph,
    order: Vec<NodeId>,
    /// A plane and its value, unless its home holds that already.
    stores: Vec<(usize, NodeId)>,
    terms: Vec<(usize, NodeId)>,
    taps: Vec<Tap>,
}

impl Work {
    fn reads(&self) -> impl Iterator<Item = &Read> {
        self.graph.reads_among(&self.order)
    }
}

/// What is known of the cells that a loop runs over.
struct Span<'a> {
    /// They lie in these columns.
    columns: &'a Range<i64>,
    /// In the middle they are independent, and the tile's own if that matters.
    is_middle: bool,
    /// If the loop counts pairs of columns: which of the two it takes.
    half: Option<i64>,
}

impl Tile<'_> {
    pub(super) fn run_row(&self, code: &mut Code, stage: &FlowStage, at: Row, columns: (Reg, Reg)) {
        let (domain, [z, y]) = (&stage.domain, at.on_grid);
        let in_rows = code.var(within(z, &domain[Z]) & within(y, &domain[Y]));
        let start = in_rows.get().select(Expr::i64(domain[X].start), columns.1.get());
        let computed = narrowed(code, columns, start, Expr::i64(domain[X].end));
        stage.planes.iter().for_each(|&plane| self.copy_border(code, plane, at, columns, computed));
        code.when(lt(computed.0, computed.1), |code| {
            let middle = self.run_middle(code, stage, at, computed);
            let span = Span { columns: &domain[X], is_middle: false, half: None };
            let work = self.work(stage, [None; 3]);
            each_side(code, computed, middle, |code, side| {
                code.when(lt(side.0, side.1), |code| {
                    let lines = self.lines(code, &work, at);
                    self.run_cells(code, &work, &lines, at, side, &span);
                })
            });
            stage.terms.iter().for_each(|term| self.sums[term.0].carry(code));
        });
    }

    /// Fills the `columns` that are not `computed` from the field's earlier plane.
    fn copy_border(
        &self,
        code: &mut Code,
        plane: usize,
        at: Row,
        columns: (Reg, Reg),
        computed: (Reg, Reg),
    ) {
        let border = self.pipeline.flow.border_of(plane);
        let Some(earlier) = border.filter(|&it| self.homes[it] != self.homes[plane]) else {
            return;
        };
        let (cells, [z, y]) = (self.field(plane).cells(), at.on_grid);
        let has_border = lt(columns.0, computed.0) | lt(computed.1, columns.1);
        code.when(has_border & within(z, &cells[Z]) & within(y, &cells[Y]), |code| {
            let [to, from] =
                [plane, earlier].map(|plane| self.row(code, plane, self.homes[plane], at, [0; 3]));
            each_side(code, columns, computed, |code, side| {
                let side = narrowed(code, side, Expr::i64(0), Expr::i64(cells[X].end));
                copy(code, to, from, side);
                self.prefetch_border(code, earlier, from, side);
            });
        });
    }

    fn work(&self, stage: &FlowStage, colour: Colour) -> Work {
        let flow = &self.pipeline.flow;
        let form = stage.on_colour(colour, flow.roots(stage));
        let stores = Vec::from_iter(stage.planes.iter().filter_map(|&plane| {
            let Origin::Stage { value, .. } = flow.planes[plane].origin else { return None };
            let is_kept = form.copied(value).is_some_and(|it| self.homes[it] == self.homes[plane]);
            (!is_kept).then_some((plane, form.ids[value]))
        }));
        let mut terms = Vec::from_iter(stage.terms.iter().map(|it| (it.0, form.ids[it.1])));
        terms.retain(|&(slot, term)| !self.sums[slot].ignores(&form.graph.operand(term)));
        let taps = form.taps.clone();
        let roots = stores.iter().chain(&terms).map(|root| root.1);
        let order = form.graph.needed(roots.chain(taps.iter().flat_map(|tap| tap.nodes())));
        Work { graph: form.graph.into_owned(), order, stores, terms, taps }
    }

    /// Runs those of the columns that need no test, colour by colour, and says which they are.
    fn run_middle(
        &self,
        code: &mut Code,
        stage: &FlowStage,
        at: Row,
        columns: (Reg, Reg),
    ) -> (Reg, Reg) {
        let widths = stage.planes.iter().map(|&plane| self.field(plane).ty);
        let widths = widths.chain(stage.reads().map(|read| read.ty)).map(|ty| ty.bytes().into());
        let (lanes, plain) = (LINE / widths.max().unwrap_or(8).max(4), plain_columns(stage));
        if plain.end - plain.start < lanes {
            return (columns.0, columns.0);
        }
        let mut middle = narrowed(code, columns, Expr::i64(plain.start), Expr::i64(plain.end));
        // Every cell that is computed is right, so a maximum may count a neighbour's too.
        let counts_once = stage.terms.iter().any(|term| !self.sums[term.0].is_idempotent());
        if counts_once {
            let (start, end) = self.params.own[X];
            middle = narrowed(code, middle, start - at.lap.get(), end - at.lap.get());
        }
        for colour in colours(self.pipeline.colours) {
            let work = self.work(stage, colour);
            if work.order.is_empty() {
                continue;
            }
            let is_overwritten = |read: &Read| {
                let home = self.homes[read.source];
                read.offset == [0; 3] && work.stores.iter().any(|it| self.homes[it.0] == home)
            };
            let may_repeat = !counts_once && !work.reads().any(is_overwritten);
            let span = Span { columns: &plain, is_middle: true, half: colour[X].map(i64::from) };
            let has_colour = [Z, Y].into_iter().filter_map(|dim| {
                colour[dim].map(|is_odd| eq(at.on_grid[dim] & 1, i64::from(is_odd)))
            });
            code.when(all(has_colour), |code| {
                let cells = span.half.map_or(middle, |half| pairs(code, middle, half));
                let lines = self.lines(code, &work, at);
                each_aligned_part(code, cells, lanes, may_repeat, |code, part| {
                    self.run_cells(code, &work, &lines, at, part, &span)
                });
            });
        }
        middle
    }

    /// One for each read, and then one for each store.
    fn lines(&self, code: &mut Code, work: &Work, at: Row) -> Vec<Line> {
        let reads = work.reads().map(|read| (read.source, read.offset));
        let all = reads.chain(work.stores.iter().map(|store| (store.0, [0; 3])));
        all.map(|(plane, offset)| self.row(code, plane, self.homes[plane], at, offset)).collect()
    }

    fn run_cells(
        &self,
        code: &mut Code,
        work: &Work,
        lines: &[Line],
        at: Row,
        cells: (Reg, Reg),
        span: &Span,
    ) {
        let owns = |dim: usize, coordinate: Expr| {
            ge(coordinate.clone(), self.params.own[dim].0) & lt(coordinate, self.params.own[dim].1)
        };
        let owns_row = code.var(owns(Z, at.in_tile[Z].get()) & owns(Y, at.in_tile[Y].get()));
        let schedule = if span.is_middle { Loop::Independent } else { Loop::Seq };
        each(code, cells, schedule, |code, index| {
            let x = span.half.map_or(Column::At(index.get()), |half| Column::InPair(index, half));
            let (mut lines, mut values) = (lines.iter().copied(), Values::default());
            work.graph.evaluate(&work.order, &mut values, |node| {
                code.var(self.value(node, &mut lines, at, &x, span.columns)).get()
            });
            for (store, line) in work.stores.iter().zip(lines) {
                code.push(line.store(&x, values[&store.1].clone()));
            }
            // A stage with taps makes no plane, so it runs over the tile's own cells alone.
            for tap in &work.taps {
                code.push(Tap::stmt(tap.nodes().map(|id| values[&id].clone()), Expr::bool(true)));
            }
            for &(slot, term) in &work.terms {
                let (sum, term) = (&self.sums[slot], values[&term].clone());
                if sum.is_idempotent() {
                    sum.add(code, term);
                } else if span.is_middle {
                    sum.add_if(code, Some(owns_row.get()), term);
                } else {
                    sum.add_if(code, Some(owns_row & owns(X, x.get() + at.lap)), term);
                }
            }
        });
    }

    /// Of a node in column `x`, which is one of the `known` ones. A read takes the next line.
    fn value(
        &self,
        node: &Node,
        lines: &mut impl Iterator<Item = Line>,
        at: Row,
        x: &Column,
        known: &Range<i64>,
    ) -> Expr {
        let stays_in = |shift: i64, valid: &Range<i64>| {
            valid.start <= known.start + shift && known.end + shift <= valid.end
        };
        let ([z, y], known) = (at.on_grid, std::slice::from_ref(known));
        match node {
            Node::Const(value) => Expr::Const(*value),
            Node::Param(param, _) => self.params.params[*param].get(),
            Node::Coord(X) => x.get(),
            Node::Coord(dim) => at.on_grid[*dim].get(),
            Node::Inside(cells) if intersect(&cells[X..], known).is_none() => Expr::bool(false),
            Node::Inside(cells) => {
                let along_x = (!contains(&cells[X..], known)).then(|| within(x.get(), &cells[X]));
                all([within(z, &cells[Z]), within(y, &cells[Y])].into_iter().chain(along_x))
            }
            Node::Read(read) => {
                let line = lines.next().expect("there is a line for each read");
                let field = self.field(read.source);
                // A ring holds the neighbours on the torus, and an array holds them where they are.
                let (near, far) = (read.offset[X], read.distance()[X]);
                line.load(&match self.homes[read.source] {
                    Home::Input if stays_in(far, &field.cells()[X]) => x.beside(far),
                    Home::Input => Column::At(self.nearest(field, X, x.get() + near)),
                    _ => x.beside(near),
                })
            }
            Node::Gather(gather) => {
                let (valid, strides) = (&gather.within, gather.strides);
                let row = clamp(z.get(), &valid[Z]) * strides[Z]
                    + clamp(y.get(), &valid[Y]) * strides[Y]
                    + gather.offset;
                let base = self.params.views.buffers[self.pipeline.input_of(gather.buffer)].get();
                let column =
                    if stays_in(0, &valid[X]) { x.get() } else { clamp(x.get(), &valid[X]) };
                load(gather.ty, base.offset(row).offset(column * strides[X]), Space::Any)
            }
            Node::Base(buffer) => self.params.views.buffers[self.pipeline.input_of(*buffer)].get(),
            Node::Op(expr) => expr.clone(),
        }
    }
}

/// The columns of a stage over which its tests do not change, and its reads stay in their arrays.
fn plain_columns(stage: &FlowStage) -> Range<i64> {
    let ranges = stage.order.iter().filter_map(|&id| match &stage.graph.nodes[id] {
        Node::Inside(cells) => Some(cells[X].clone()),
        Node::Read(read) => Some(read.within[X].clone()),
        Node::Gather(gather) => Some(gather.within[X].clone()),
        _ => None,
    });
    ranges.fold(stage.domain[X].clone(), |plain, range| {
        let common = plain.start.max(range.start)..plain.end.min(range.end);
        if 2 * (common.end - common.start) > plain.end - plain.start { common } else { plain }
    })
}

/// Runs one copy of `body` for a head, the cells that fill whole lines of the cache, and a tail:
/// a store that straddles two lines takes twice as long. If a cell may be computed twice, head and
/// tail are made as long as a line, so that they are vectors too.
fn each_aligned_part(
    code: &mut Code,
    cells: (Reg, Reg),
    lanes: i64,
    may_repeat: bool,
    body: impl FnOnce(&mut Code, (Reg, Reg)),
) {
    let aligned = narrowed(code, cells, (cells.0 + (lanes - 1)) & -lanes, cells.1 & -lanes);
    let (head_end, tail_start) = (code.var(aligned.0), code.var(aligned.1));
    if may_repeat {
        code.when(ge(cells.1 - cells.0, lanes), |code| {
            code.when(ne(cells.0, aligned.0), |code| code.set(head_end, cells.0 + lanes));
            code.when(ne(cells.1, aligned.1), |code| code.set(tail_start, cells.1 - lanes));
        });
    }
    code.count(Expr::i64(3), Loop::Seq, |code, part| {
        let [start, end] = [[cells.0, aligned.0, tail_start], [head_end, aligned.1, cells.1]].map(
            |[head, whole, tail]| {
                let later = eq(part, 1).select(whole.get(), tail.get());
                code.var(eq(part, 0).select(head.get(), later))
            },
        );
        body(code, (start, end));
    });
}
