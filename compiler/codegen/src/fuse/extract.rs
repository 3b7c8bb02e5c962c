//! Turns a specialised kernel into stages: branches become selects, subscripts become offsets.

use std::collections::HashMap;

use halocline_ir::{Expr, Label, Space, Span, Stmt, Ty, Value, VarId};

use super::graph::{Gather, Graph, Node, NodeId};
use super::grid::{Field, Grid, X, Y, Z};
use super::targets::{Placement, Target};
use super::{Launch, MAX_OFFSET, Obstacle, Read, Stage, Tap, Tapped};
use crate::access::{Access, may_overlap};
use crate::code::{load, max, min};
use crate::specialise::{Affine, IndexBox, contains, hull, intersect};

const MAX_NODES: usize = 3000;
/// Of all stages together. Each goes through the whole body, and an unrolled nest has hundreds.
const MAX_ACCESSES: usize = 6000;
/// Of all the stages of a push. Each repeats the arithmetic that comes before its store.
const MAX_PUSHED_NODES: usize = 600;
const TOO_LARGE: &str = "its body is too large to repeat";
const NOT_ON_THE_GRID: &str = "this loop does not walk the grid";
const NOT_CELL_BY_CELL: &str = "this store does not step through the grid cell by cell";

pub fn stages(grid: &Grid, launch: &Launch) -> Result<Vec<Stage>, Obstacle> {
    let kernel = &launch.specialised.kernel;
    if let Some(axis) = (0..kernel.axes.len()).find(|&axis| launch.specialised.is_ragged(axis)) {
        return Err(Obstacle::new(
            &kernel.axes[axis].at,
            "the bounds of this loop change from row to row",
        ));
    }
    let accesses = &launch.specialised.accesses;
    let mut placements: Vec<Placement> = Vec::new();
    let is_tap = |it: &Access| it.buffer.is_some_and(|own| grid.tapped[launch.buffers[own]]);
    let has_taps = accesses.iter().any(is_tap);
    for write in accesses.iter().filter(|access| access.writes && !is_tap(access)) {
        let placement = Placement::of(grid, launch, write);
        let placement = placement.ok_or_else(|| Obstacle::new(&write.at, NOT_CELL_BY_CELL))?;
        if !placements.contains(&placement) {
            placements.push(placement);
        }
    }
    if placements.is_empty() && !(has_taps && kernel.reductions.is_empty()) {
        let placement = accesses.iter().find_map(|read| Placement::of(grid, launch, read));
        placements.push(placement.ok_or_else(|| Obstacle::new(&kernel.at, NOT_ON_THE_GRID))?);
    }
    if placements.len() * accesses.len() > MAX_ACCESSES {
        return Err(Obstacle::new(&kernel.at, TOO_LARGE));
    }
    let mut stages = if has_taps { tap_stages(grid, launch)? } else { Vec::new() };
    let mut pushed_nodes = 0;
    for (index, placement) in placements.iter().enumerate() {
        let has_terms = index == 0 && !kernel.reductions.is_empty();
        let cells = (!has_terms).then(|| stored_cells(grid, launch, placement)).flatten();
        let is_pushed = cells.is_some();
        let cells = cells.unwrap_or_else(|| placement.domain.clone());
        let stage = Extraction::run(grid, launch, placement, cells)?.stage(has_terms)?;
        pushed_nodes += if is_pushed { stage.graph.nodes.len() } else { 0 };
        if pushed_nodes > MAX_PUSHED_NODES {
            return Err(Obstacle::new(&kernel.at, TOO_LARGE));
        }
        stages.push(stage);
    }
    Ok(stages)
}

/// The cells that a placement stores, if its others lie beyond the grid. A push across a periodic
/// edge, as to `f[(i + 1) % n]`, has such a placement for each side.
fn stored_cells(grid: &Grid, launch: &Launch, placement: &Placement) -> Option<IndexBox> {
    let whole = grid.fields.iter().map(Field::cells).reduce(|a, b| hull(&a, &b))?;
    (!contains(&whole, &placement.domain)).then_some(())?;
    let writes = launch.accesses().filter(|it| it.writes);
    let own = writes.filter(|it| Placement::of(grid, launch, it).as_ref() == Some(placement));
    let cells = own.map(|it| placement.cells(&it.within, &launch.specialised.extents));
    cells.reduce(|a, b| Some(hull(&a?, &b?)))?
}

/// Each tap lies where the cells that it reads are nearest, so that it widens no margin.
fn tap_stages(grid: &Grid, launch: &Launch) -> Result<Vec<Stage>, Obstacle> {
    let (at, mut placements) = (&launch.specialised.kernel.at, Vec::new());
    for placement in launch.accesses().filter_map(|access| Placement::of(grid, launch, access)) {
        placements.extend((!placements.contains(&placement)).then_some(placement));
    }
    if placements.len() * launch.specialised.accesses.len() > MAX_ACCESSES {
        return Err(Obstacle::new(at, TOO_LARGE));
    }
    let runs = placements.iter().map(|it| Extraction::run(grid, launch, it, it.domain.clone()));
    let runs = runs.collect::<Result<Vec<_>, _>>()?;
    let first = runs.first().ok_or_else(|| Obstacle::new(at, NOT_ON_THE_GRID))?;
    let mut taps = vec![Vec::new(); runs.len()];
    for tap in 0..first.taps.len() {
        let distance = |&run: &usize| {
            let (run, nodes) = (&runs[run], runs[run].taps[tap].0.nodes());
            let cells = run.graph.reads(nodes).flat_map(Read::distance).map(i64::abs).sum::<i64>();
            (run.check(nodes).is_err(), cells)
        };
        let nearest = (0..runs.len()).min_by_key(distance).expect("there is a first");
        runs[nearest].check(runs[nearest].taps[tap].0.nodes())?;
        taps[nearest].push(runs[nearest].taps[tap].clone());
    }
    let stage = |(run, taps): (Extraction, _)| {
        let (stores, terms) = Default::default();
        Stage { domain: run.cells, graph: run.graph, stores, terms, taps }.pruned()
    };
    Ok(runs.into_iter().zip(taps).filter(|it| !it.1.is_empty()).map(stage).collect())
}

struct Extraction<'a> {
    grid: &'a Grid,
    launch: &'a Launch<'a>,
    placement: &'a Placement,
    /// Those of the placement's that the stage computes.
    cells: IndexBox,
    graph: Graph,
    env: HashMap<VarId, NodeId>,
    /// Whether this point is reached.
    path: NodeId,
    /// For each open block, whether an exit has left it.
    exits: HashMap<Label, NodeId>,
    /// What the iteration has stored so far, by field and offset.
    stored: Vec<((usize, [i64; 3]), NodeId)>,
    taps: Vec<(Tap, Tapped)>,
    /// What stops the loop, if these nodes turn out to be needed.
    doubts: HashMap<NodeId, Obstacle>,
}

impl<'a> Extraction<'a> {
    fn run(
        grid: &'a Grid,
        launch: &'a Launch<'a>,
        placement: &'a Placement,
        cells: IndexBox,
    ) -> Result<Extraction<'a>, Obstacle> {
        let kernel = &launch.specialised.kernel;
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
        let (exits, stored, taps, doubts) = Default::default();
        let mut run = Extraction {
            grid,
            launch,
            placement,
            cells,
            graph,
            env,
            path,
            exits,
            stored,
            taps,
            doubts,
        };
        run.body(&kernel.body).map(|()| run)
    }

    fn stage(self, with_terms: bool) -> Result<Stage, Obstacle> {
        let own = self.stored.iter().filter(|store| store.0.1 == [0; 3]);
        let stores: Vec<_> = own.map(|&((field, _), value)| (field, value)).collect();
        let reductions = self.launch.specialised.kernel.reductions.iter().filter(|_| with_terms);
        let terms: Vec<_> = reductions.map(|reduction| self.env[&reduction.var]).collect();
        self.check(stores.iter().map(|store| store.1).chain(terms.iter().copied()))?;
        Ok(Stage { domain: self.cells, graph: self.graph, stores, terms, taps: Vec::new() }
            .pruned())
    }

    /// Whether a stage can compute these nodes.
    fn check(&self, roots: impl IntoIterator<Item = NodeId>) -> Result<(), Obstacle> {
        let needed = self.graph.needed(roots);
        match needed.iter().find_map(|id| self.doubts.get(id)) {
            Some(obstacle) => Err(obstacle.clone()),
            None if needed.len() > MAX_NODES => Err(self.obstacle(TOO_LARGE)),
            None => Ok(()),
        }
    }

    /// Says whether the store is a tap's.
    fn tap(&mut self, addr: &Expr, value: NodeId, at: &Span) -> Result<bool, Obstacle> {
        let (source, launch) = (self.launch.specialised, self.launch);
        let Some((param, form)) = source.origin(addr) else { return Ok(false) };
        let Some((own, start)) = source.pointers.get(param.index()).copied().flatten() else {
            return Ok(false);
        };
        if !self.grid.tapped[launch.buffers[own]] {
            return Ok(false);
        }
        let like = launch
            .accesses()
            .find(|it| it.buffer == Some(own) && it.ty == self.graph.operand(value).ty());
        let certain = self.graph.operand(self.path) == Expr::bool(true);
        let like = like.map(|like| Access { at: at.clone(), certain, ..like.clone() });
        let cells = like.and_then(|like| Tapped::by(launch, self.placement, addr, &like));
        let cells = cells.ok_or_else(|| {
            Obstacle::new(at, "this subscript is not a loop index plus a constant")
        })?;
        let (bytes, base) =
            (self.bytes(&form, start)?, self.graph.add(Node::Base(launch.buffers[own])));
        let address = self.graph.build(self.graph.operand(base).offset(bytes));
        self.taps.push((Tap { is_made: self.path, address, value }, cells));
        Ok(true)
    }

    /// Of an address from the start of its buffer, where its pointer is at `start`.
    fn bytes(&mut self, form: &Affine, start: i64) -> Result<Expr, Obstacle> {
        let mut bytes = Expr::i64(form.constant.wrapping_add(start));
        for &(var, factor) in &form.terms {
            let term = self.value(&self.launch.specialised.kernel.frame.read(var))?;
            bytes = bytes + self.graph.operand(term).cast(Ty::I64) * factor;
        }
        Ok(bytes)
    }

    fn obstacle(&self, reason: &str) -> Obstacle {
        Obstacle::new(&self.launch.specialised.kernel.at, reason)
    }

    fn select(&mut self, cond: NodeId, a: NodeId, b: NodeId) -> NodeId {
        let [cond, a, b] = [cond, a, b].map(|id| self.graph.operand(id));
        self.graph.build(cond.select(a, b))
    }

    /// What a node comes to where this point is reached.
    fn on_path(&mut self, id: NodeId) -> NodeId {
        let [path, value] = [self.path, id].map(|id| self.graph.operand(id));
        let value = self.graph.assuming(&path, true, &value);
        self.graph.build(value)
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
                if self.tap(addr, value, at)? {
                    return Ok(());
                }
                for target in self.placement.targets(self.grid, self.launch, addr, ty, at, false)? {
                    let Target::Field { field, offset, within } = target else {
                        self.leave_to_another_stage(at)?;
                        continue;
                    };
                    let Some(within) = intersect(&within, &self.cells) else { continue };
                    let here = self.inside(within);
                    let stores =
                        self.graph.build(self.graph.operand(self.path) & self.graph.operand(here));
                    let old = self.read(field, offset, self.cells.clone(), at);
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

    /// One loop may set a row and a column. Each is a stage of its own, if they have no cell in common.
    fn leave_to_another_stage(&self, at: &Span) -> Result<(), Obstacle> {
        let accesses = &self.launch.specialised.accesses;
        for write in accesses.iter().filter(|access| access.writes && access.at == *at) {
            if Placement::of(self.grid, self.launch, write).as_ref() == Some(self.placement) {
                return Err(Obstacle::new(at, NOT_CELL_BY_CELL));
            }
            if accesses.iter().any(|it| it.strides != write.strides && may_overlap(write, it)) {
                return Err(Obstacle::new(
                    at,
                    "this store crosses another row or column of its loop",
                ));
            }
        }
        Ok(())
    }

    /// A truth that the iteration alone decides, as a test of the cell's place. Away from the
    /// edges such tests fold to constants.
    fn boxes_where_true(&mut self, var: VarId) -> Option<NodeId> {
        let specialised = self.launch.specialised;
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
        let everywhere = contains(&cells, &self.cells);
        self.graph.add(if everywhere {
            Node::Const(Value::bool(true))
        } else {
            Node::Inside(cells)
        })
    }

    fn value(&mut self, expr: &Expr) -> Result<NodeId, Obstacle> {
        match expr {
            Expr::Var(var, ty) => {
                return Ok(match self.env.get(var) {
                    Some(&id) => self.on_path(id),
                    None => self.graph.add(Node::Const(Value::int(*ty, 0))),
                });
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
        if let Some(value) = self.look_up(ty, addr, at)? {
            return Ok(value);
        }
        let mut value = None;
        for target in self.placement.targets(self.grid, self.launch, addr, ty, at, true)? {
            let (within, read) = match target {
                Target::Field { field, offset, within } => {
                    let Some(within) = intersect(&within, &self.cells) else { continue };
                    (within.clone(), self.read(field, offset, within, at))
                }
                Target::Other(gather) => {
                    let Some(within) = intersect(&gather.within, &self.cells) else { continue };
                    let gather = Gather { within, ..gather };
                    let reason = if self.grid.written[gather.buffer] {
                        Some("this reads a changing array far from the cell that is computed")
                    } else {
                        // A pass reads whatever the tests around the read say.
                        let bytes = gather.hull();
                        (bytes.start < 0 || bytes.end > self.grid.sizes[gather.buffer].into())
                            .then_some("only a test keeps this subscript inside its array")
                    };
                    let within = gather.within.clone();
                    let id = self.graph.add(Node::Gather(gather));
                    self.doubts.extend(reason.map(|reason| (id, Obstacle::new(at, reason))));
                    (within, id)
                }
            };
            let here = self.inside(within);
            value = Some(value.map_or(read, |elsewhere| self.select(here, read, elsewhere)));
        }
        Ok(value.unwrap_or_else(|| self.graph.add(Node::Const(Value::int(ty, 0)))))
    }

    /// A read at a subscript that is not affine, as of a table of materials or of a coarser grid.
    /// Cells in a margin compute any subscript, so it is kept within the buffer.
    fn look_up(&mut self, ty: Ty, addr: &Expr, at: &Span) -> Result<Option<NodeId>, Obstacle> {
        let source = self.launch.specialised;
        let Some((param, form)) = source.origin(addr) else { return Ok(None) };
        let mut made =
            source.accesses.iter().filter(|it| it.param == Some(param.index()) && it.at == *at);
        let pointer = source.pointers.get(param.index()).copied().flatten();
        let Some((own, start)) = pointer.filter(|_| made.any(|it| !it.spread.is_empty())) else {
            return Ok(None);
        };
        let (buffer, bytes) = (self.launch.buffers[own], self.bytes(&form, start)?);
        let last =
            (self.grid.sizes[buffer] as i64 - i64::from(ty.bytes())) & -i64::from(ty.bytes());
        if last < 0 {
            return Err(Obstacle::new(at, "only a test keeps this subscript inside its array"));
        }
        let base = self.graph.add(Node::Base(buffer));
        let addr = self.graph.operand(base).offset(min(max(bytes, 0), last));
        Ok(Some(self.graph.build(load(ty, addr, Space::ReadOnly))))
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
}
