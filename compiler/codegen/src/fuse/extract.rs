//! Turns a specialised kernel into stages: branches become selects, subscripts become offsets.

use std::collections::HashMap;

use halocline_ir::{Expr, Label, Span, Stmt, Ty, Value, VarId};

use super::graph::{Gather, Graph, Node, NodeId};
use super::grid::{Field, Grid, X, Y, Z, moving_axes};
use super::{Obstacle, Read, Stage, Step};
use crate::access::Access;
use crate::specialise::{IndexBox, contains, intersect, volume};

/// Twice the widest stencil, for arrays whose rims differ.
const MAX_OFFSET: i64 = 8;
const MAX_NODES: usize = 3000;

/// Where a launch's iterations lie on the grid, going by one of its accesses.
#[derive(Clone, Debug, PartialEq)]
struct Placement {
    domain: IndexBox,
    /// For each axis, how far its index moves for one cell along z, y and x. A flat loop over a
    /// whole array moves along all of them.
    pitches: Vec<[i64; 3]>,
}

pub fn stages(grid: &Grid, step: &Step) -> Result<Vec<Stage>, Obstacle> {
    let kernel = &step.specialised.kernel;
    if let Some(axis) = (0..kernel.axes.len()).find(|&axis| step.specialised.is_ragged(axis)) {
        return Err(Obstacle::new(
            &kernel.axes[axis].at,
            "the bounds of this loop change from row to row",
        ));
    }
    let accesses = &step.specialised.accesses;
    let mut placements: Vec<Placement> = Vec::new();
    for write in accesses.iter().filter(|access| access.writes) {
        let placement = Placement::of(grid, step, write);
        let placement = placement.ok_or_else(|| {
            Obstacle::new(&write.at, "this store does not step through the grid cell by cell")
        })?;
        if !placements.contains(&placement) {
            placements.push(placement);
        }
    }
    if placements.is_empty() {
        let placement = accesses.iter().find_map(|read| Placement::of(grid, step, read));
        placements.push(
            placement
                .ok_or_else(|| Obstacle::new(&kernel.at, "this loop does not walk the grid"))?,
        );
    }
    let stage = |(index, placement)| Extraction::run(grid, step, placement, index == 0);
    placements.iter().enumerate().map(stage).collect()
}

impl Placement {
    fn of(grid: &Grid, step: &Step, access: &Access) -> Option<Placement> {
        let moved =
            access.strides.iter().zip(&access.within).map(|(stride, range)| stride * range.start);
        let (number, first) = grid.locate(
            step.buffers[access.buffer?],
            access.offset + moved.sum::<i64>(),
            access.ty,
        )?;
        let field = &grid.fields[number];
        let extents = &step.specialised.extents;
        let mut domain: IndexBox =
            first.iter().map(|&coordinate| coordinate..coordinate + 1).collect();
        let mut pitches = vec![[0; 3]; extents.len()];
        for axis in (0..extents.len()).filter(|&axis| extents[axis] > 1) {
            let stride = access.strides[axis];
            let mut dim =
                [X, Y, Z].into_iter().find(|&dim| stride > 0 && field.strides[dim] == stride)?;
            let (mut count, mut pitch) = (extents[axis], 1);
            while count > field.extents[dim] && dim > Z && access.within[axis] == (0..extents[axis])
            {
                (first[dim] == 0 && count % field.extents[dim] == 0).then_some(())?;
                (domain[dim], pitches[axis][dim]) = (0..field.extents[dim], pitch);
                (count, pitch, dim) =
                    (count / field.extents[dim], pitch * field.extents[dim], dim - 1);
            }
            (domain[dim].end - domain[dim].start == 1).then_some(())?;
            let start = first[dim] - access.within[axis].start;
            (domain[dim], pitches[axis][dim]) = (start..start + count, pitch);
        }
        let flat =
            pitches.iter().any(|pitch| pitch.iter().filter(|&&pitch| pitch != 0).count() > 1);
        (!flat || moving_axes(access).count() == 1).then_some(Placement { domain, pitches })
    }

    /// The cells of these iterations, if they make a box.
    fn cells(&self, iterations: &IndexBox, extents: &[i64]) -> Option<IndexBox> {
        let mut cells = self.domain.clone();
        for (axis, range) in
            iterations.iter().enumerate().filter(|(axis, range)| **range != (0..extents[*axis]))
        {
            let mut dims = (0..3).filter(|&dim| self.pitches[axis][dim] != 0);
            let dim = dims.next().filter(|_| dims.next().is_none())?;
            cells[dim] = self.domain[dim].start + range.start..self.domain[dim].start + range.end;
        }
        Some(cells)
    }
}

/// What an address is on some of the cells.
enum Target {
    Field { field: usize, offset: [i64; 3], within: IndexBox },
    Other(Gather),
}

struct Extraction<'a> {
    grid: &'a Grid,
    step: &'a Step<'a>,
    placement: &'a Placement,
    graph: Graph,
    env: HashMap<VarId, NodeId>,
    /// Whether this point is reached.
    path: NodeId,
    /// For each open block, whether an exit has left it.
    exits: HashMap<Label, NodeId>,
    /// What the iteration has stored so far, by field and offset.
    stored: Vec<((usize, [i64; 3]), NodeId)>,
    /// What stops the loop, if these nodes turn out to be needed.
    doubts: HashMap<NodeId, Obstacle>,
}

impl Extraction<'_> {
    fn run(
        grid: &Grid,
        step: &Step,
        placement: &Placement,
        with_terms: bool,
    ) -> Result<Stage, Obstacle> {
        let kernel = &step.specialised.kernel;
        let mut graph = Graph::default();
        let mut env = HashMap::new();
        for (word, &param) in kernel.params.iter().enumerate() {
            env.insert(param, graph.add(Node::Param(word, kernel.frame.ty(param))));
        }
        for (axis, pitches) in kernel.axes.iter().zip(&placement.pitches) {
            let mut index = Expr::i64(0);
            for dim in (0..3).filter(|&dim| pitches[dim] != 0) {
                let coordinate = graph.add(Node::Coord(dim));
                index = index
                    + (graph.operand(coordinate) - placement.domain[dim].start) * pitches[dim];
            }
            env.insert(axis.index, graph.build(index));
        }
        let path = graph.add(Node::Const(Value::bool(true)));
        let (exits, stored, doubts) = (HashMap::new(), Vec::new(), HashMap::new());
        let mut run = Extraction { grid, step, placement, graph, env, path, exits, stored, doubts };
        run.body(&kernel.body)?;

        let own = run.stored.iter().filter(|store| store.0.1 == [0; 3]);
        let stores: Vec<_> = own.map(|&((field, _), value)| (field, value)).collect();
        let reductions = kernel.reductions.iter().filter(|_| with_terms);
        let terms: Vec<_> = reductions.map(|reduction| run.env[&reduction.var]).collect();
        let needed =
            run.graph.needed(stores.iter().map(|store| store.1).chain(terms.iter().copied()));
        if let Some(obstacle) = needed.iter().find_map(|id| run.doubts.remove(id)) {
            return Err(obstacle);
        }
        if needed.len() > MAX_NODES {
            return Err(Obstacle::new(&kernel.at, "its body is too large to repeat"));
        }
        Ok(Stage { domain: placement.domain.clone(), graph: run.graph, stores, terms })
    }

    fn obstacle(&self, reason: &str) -> Obstacle {
        Obstacle::new(&self.step.specialised.kernel.at, reason)
    }

    fn select(&mut self, cond: NodeId, a: NodeId, b: NodeId) -> NodeId {
        let [cond, a, b] = [cond, a, b].map(|id| self.graph.operand(id));
        self.graph.build(cond.select(a, b))
    }

    fn body(&mut self, body: &[Stmt]) -> Result<(), Obstacle> {
        body.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<(), Obstacle> {
        match stmt {
            Stmt::Assign(var, value) => {
                let value = match self.boxes_where_true(*var) {
                    Some(inside) => inside,
                    None => self.value(value)?,
                };
                let merged = self
                    .env
                    .get(var)
                    .copied()
                    .map_or(value, |old| self.select(self.path, value, old));
                self.env.insert(*var, merged);
            }
            Stmt::Store { addr, value, at, .. } => {
                let (ty, value) = (value.ty(), self.value(value)?);
                for target in self.targets(addr, ty, at)? {
                    let Target::Field { field, offset, within } = target else {
                        return Err(Obstacle::new(
                            at,
                            "this store does not step through the grid cell by cell",
                        ));
                    };
                    let here = self.inside(within.clone());
                    let stores =
                        self.graph.build(self.graph.operand(self.path) & self.graph.operand(here));
                    let old = self.read(field, offset, self.placement.domain.clone(), at);
                    let new = self.select(stores, value, old);
                    self.stored.retain(|store| store.0 != (field, offset));
                    self.stored.push(((field, offset), new));
                }
            }
            Stmt::If { cond, then, otherwise } => {
                let (before, cond) = (self.path, self.value(cond)?);
                let (cond, mut ends, mut exited) = (self.graph.operand(cond), Vec::new(), false);
                for (cond, arm) in [(cond.clone(), then), (!cond, otherwise)] {
                    let start = self.graph.build(self.graph.operand(before) & cond);
                    self.path = start;
                    self.body(arm)?;
                    exited |= self.path != start;
                    ends.push(self.graph.operand(self.path));
                }
                self.path =
                    if exited { self.graph.build(ends.remove(0) | ends.remove(0)) } else { before };
            }
            Stmt::Block { label, body } => {
                let (before, outer_exits) = (self.path, self.exits.clone());
                self.body(body)?;
                let left = self
                    .exits
                    .remove(label)
                    .map_or(Expr::bool(false), |left| self.graph.operand(left));
                self.path = if self.exits == outer_exits {
                    before
                } else {
                    self.graph.build(self.graph.operand(self.path) | left)
                };
            }
            Stmt::Exit(label) => {
                let earlier = self
                    .exits
                    .get(label)
                    .map_or(Expr::bool(false), |&left| self.graph.operand(left));
                let left = self.graph.build(earlier | self.graph.operand(self.path));
                self.exits.insert(*label, left);
                self.path = self.graph.add(Node::Const(Value::bool(false)));
            }
            Stmt::For(counted) => {
                return Err(Obstacle::new(
                    &counted.info.at,
                    "this inner loop is too long to unroll",
                ));
            }
            Stmt::Loop { at, .. } => {
                return Err(Obstacle::new(at, "this inner loop has no fixed count"));
            }
            _ => return Err(self.obstacle("it has an atomic update")),
        }
        Ok(())
    }

    /// A truth that the iteration alone decides, as a test of the cell's place. Away from the
    /// edges such tests fold to constants.
    fn boxes_where_true(&mut self, var: VarId) -> Option<NodeId> {
        let specialised = self.step.specialised;
        let pieces = specialised
            .facts
            .pieces
            .get(&var)
            .filter(|_| specialised.kernel.frame.ty(var) == Ty::Bool)?;
        let mut holds = Expr::bool(false);
        for (iterations, form) in pieces {
            if form.as_constant()? != 0 {
                let inside = self.inside(self.placement.cells(iterations, &specialised.extents)?);
                holds = holds | self.graph.operand(inside);
            }
        }
        Some(self.graph.build(holds))
    }

    fn inside(&mut self, cells: IndexBox) -> NodeId {
        let everywhere = contains(&cells, &self.placement.domain);
        self.graph.add(if everywhere {
            Node::Const(Value::bool(true))
        } else {
            Node::Inside(cells)
        })
    }

    fn value(&mut self, expr: &Expr) -> Result<NodeId, Obstacle> {
        match expr {
            Expr::Var(var, ty) => {
                return Ok(self
                    .env
                    .get(var)
                    .copied()
                    .unwrap_or_else(|| self.graph.add(Node::Const(Value::int(*ty, 0)))));
            }
            Expr::Load { ty, addr, at, .. } => return self.load(*ty, addr, at),
            Expr::Local(_) => {
                return Err(self.obstacle("it subscripts a private array with a variable"));
            }
            _ => {}
        }
        let mut expr = expr.clone();
        for operand in expr.operands_mut() {
            let id = self.value(operand)?;
            *operand = self.graph.operand(id);
        }
        let may_trap = expr.may_trap();
        let id = self.graph.build(expr);
        if may_trap {
            self.doubts
                .insert(id, self.obstacle("it divides integers by a variable, which could trap"));
        }
        Ok(id)
    }

    fn load(&mut self, ty: Ty, addr: &Expr, at: &Span) -> Result<NodeId, Obstacle> {
        let mut value = None;
        for target in self.targets(addr, ty, at)? {
            let (within, read) = match target {
                Target::Field { field, offset, within } => {
                    (within.clone(), self.read(field, offset, within, at))
                }
                Target::Other(gather) => {
                    let (written, within) =
                        (self.grid.written[gather.buffer], gather.within.clone());
                    let id = self.graph.add(Node::Gather(gather));
                    if written {
                        self.doubts.insert(
                            id,
                            Obstacle::new(
                                at,
                                "this reads a changing array far from the cell that is computed",
                            ),
                        );
                    }
                    (within, id)
                }
            };
            let here = self.inside(within);
            value = Some(value.map_or(read, |elsewhere| self.select(here, read, elsewhere)));
        }
        Ok(value.unwrap_or_else(|| self.graph.add(Node::Const(Value::int(ty, 0)))))
    }

    fn read(&mut self, field: usize, offset: [i64; 3], within: IndexBox, at: &Span) -> NodeId {
        if let Some(store) = self.stored.iter().find(|store| store.0 == (field, offset)) {
            return store.1;
        }
        let Field { ty, extents, .. } = self.grid.fields[field];
        let laps = [Z, Y, X].map(|dim| {
            if offset[dim].abs() > MAX_OFFSET { offset[dim].signum() * extents[dim] } else { 0 }
        });
        let offset = [Z, Y, X].map(|dim| offset[dim] - laps[dim]);
        let id = self.graph.add(Node::Read(Read { source: field, offset, laps, within, ty }));
        if offset.iter().any(|offset| offset.abs() > MAX_OFFSET) {
            self.doubts.insert(
                id,
                Obstacle::new(at, "this reads a changing array far from the cell that is computed"),
            );
        }
        id
    }

    /// The cases of an address, the one with the most cells last.
    fn targets(&self, addr: &Expr, ty: Ty, at: &Span) -> Result<Vec<Target>, Obstacle> {
        let specialised = self.step.specialised;
        let irregular = || Obstacle::new(at, "this subscript is not a loop index plus a constant");
        let (param, form) = specialised.origin(addr).ok_or_else(irregular)?;
        let (own, start) =
            specialised.pointers.get(param.index()).copied().flatten().ok_or_else(irregular)?;
        let made = |access: &&Access| {
            access.param == Some(param.index()) && access.at == *at && access.ty == ty
        };
        let mut targets = Vec::new();
        for (part, forms) in specialised.facts.cases(&[&form], &[specialised.domain()]) {
            let strides: Vec<i64> =
                specialised.facts.indices.iter().map(|&index| forms[0].factor(index)).collect();
            let offset = forms[0].constant.wrapping_add(start);
            // The accesses know which iterations get past the guards around this address.
            let same = specialised
                .accesses
                .iter()
                .filter(made)
                .filter(|access| access.offset == offset && access.strides == strides);
            for iterations in same.filter_map(|access| intersect(&access.within, &part)) {
                let within = self
                    .placement
                    .cells(&iterations, &specialised.extents)
                    .ok_or_else(irregular)?;
                let steps = [Z, Y, X].map(|dim| {
                    strides
                        .iter()
                        .zip(&self.placement.pitches)
                        .map(|(stride, pitch)| stride * pitch[dim])
                        .sum::<i64>()
                });
                let first = offset
                    + strides
                        .iter()
                        .zip(&iterations)
                        .map(|(stride, range)| stride * range.start)
                        .sum::<i64>();
                targets.push((
                    volume(&within),
                    self.target(self.step.buffers[own], ty, first, steps, within),
                ));
            }
        }
        targets.sort_by_key(|target| target.0);
        Ok(targets.into_iter().map(|target| target.1).collect())
    }

    /// `first` is the byte for the first cell of `within`, and `steps` the bytes from cell to cell.
    fn target(
        &self,
        buffer: usize,
        ty: Ty,
        first: i64,
        steps: [i64; 3],
        within: IndexBox,
    ) -> Target {
        if let Some((field, cell)) = self.grid.locate(buffer, first, ty) {
            let (strides, extents) =
                (self.grid.fields[field].strides, self.grid.fields[field].extents);
            let length = |dim: usize| within[dim].end - within[dim].start;
            let follows = |dim: usize| {
                (length(dim) == 1 || steps[dim] == strides[dim])
                    && cell[dim] + length(dim) <= extents[dim]
            };
            let offset = [Z, Y, X].map(|dim| cell[dim] - within[dim].start);
            if (0..3).all(follows)
                && (self.grid.written[buffer]
                    || offset.iter().all(|offset| offset.abs() <= MAX_OFFSET))
            {
                return Target::Field { field, offset, within };
            }
        }
        let offset = first - (0..3).map(|dim| steps[dim] * within[dim].start).sum::<i64>();
        Target::Other(Gather { buffer, ty, offset, strides: steps, within })
    }
}
