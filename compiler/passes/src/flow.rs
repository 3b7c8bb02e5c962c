//! Questions about scalars and control flow: what is read, what is set, and what is still needed.

use std::collections::{BTreeMap, BTreeSet};

use halocline_ir::{
    Expr, For, HostOp, Kernel, Label, LocalId, Region, Stmt, VarId, walk, walk_exprs, walk_mut,
};

pub type Vars = BTreeSet<VarId>;

pub fn reads(expr: &Expr) -> Vars {
    let mut vars = Vars::new();
    add_reads(expr, &mut vars);
    vars
}

fn add_reads(expr: &Expr, vars: &mut Vars) {
    expr.walk(&mut |node| {
        if let Expr::Var(var, _) = node {
            vars.insert(*var);
        }
    });
}

pub fn mentions(expr: &Expr, var: VarId) -> bool {
    expr.any(&|node| matches!(node, Expr::Var(other, _) if *other == var))
}

pub fn size(expr: &Expr) -> usize {
    1 + expr.operands().map(size).sum::<usize>()
}

pub fn substitute(expr: &mut Expr, var: VarId, value: &Expr) {
    expr.rewrite(&mut |node| substitute_leaf(node, var, value));
}

pub fn substitute_leaf(node: &mut Expr, var: VarId, value: &Expr) {
    if matches!(node, Expr::Var(other, _) if *other == var) {
        *node = value.clone();
    }
}

/// Visits every node of every expression, operands first.
pub fn rewrite_exprs(body: &mut [Stmt], visit: &mut impl FnMut(&mut Expr)) {
    walk_mut(body, &mut |stmt| stmt.exprs_mut().into_iter().for_each(|expr| expr.rewrite(visit)));
}

pub fn any_stmt(body: &[Stmt], test: &impl Fn(&Stmt) -> bool) -> bool {
    body.iter().any(|stmt| test(stmt) || stmt.bodies().iter().any(|inner| any_stmt(inner, test)))
}

pub fn any_expr(body: &[Stmt], test: &impl Fn(&Expr) -> bool) -> bool {
    any_stmt(body, &|stmt| stmt.exprs().iter().any(|expr| expr.any(test)))
}

/// Drops the statements, at any depth, that fail `keep`.
pub fn retain(body: &mut Vec<Stmt>, keep: &impl Fn(&Stmt) -> bool) {
    body.retain(keep);
    body.iter_mut().flat_map(Stmt::bodies_mut).for_each(|inner| retain(inner, keep));
}

/// Every counted loop, outer ones first.
pub fn loops(body: &[Stmt]) -> Vec<&For> {
    let mut found = Vec::new();
    walk(body, &mut |stmt| {
        if let Stmt::For(counted) = stmt {
            found.push(&**counted);
        }
    });
    found
}

pub fn each_loop_mut(body: &mut [Stmt], mut visit: impl FnMut(&mut For)) {
    walk_mut(body, &mut |stmt| {
        if let Stmt::For(counted) = stmt {
            visit(counted);
        }
    });
}

/// Puts what `replace` makes of each region, at any depth, in its place.
pub fn replace_regions<E>(
    body: &mut Vec<Stmt>,
    replace: &mut impl FnMut(Region) -> Result<Vec<Stmt>, E>,
) -> Result<(), E> {
    for mut stmt in std::mem::take(body) {
        if let Stmt::Region(region) = stmt {
            body.extend(replace(*region)?);
        } else {
            stmt.bodies_mut().into_iter().try_for_each(|inner| replace_regions(inner, replace))?;
            body.push(stmt);
        }
    }
    Ok(())
}

/// Has `body` use the variable `to` wherever it uses `from`.
pub fn rename(body: &mut [Stmt], from: VarId, to: VarId) {
    halocline_ir::rename_vars(body, &mut |var| *var = if *var == from { to } else { *var });
}

pub fn assigned(body: &[Stmt]) -> Vars {
    let mut vars = Vars::new();
    walk(body, &mut |stmt| vars.extend(stmt.assigned()));
    vars
}

/// How many statements set `var`.
pub fn sets_of(body: &[Stmt], var: VarId) -> usize {
    let mut count = 0;
    walk(body, &mut |stmt| count += usize::from(stmt.assigned().contains(&var)));
    count
}

pub fn locals(body: &[Stmt]) -> BTreeSet<LocalId> {
    let mut found = BTreeSet::new();
    walk_exprs(body, &mut |node| {
        if let Expr::Local(local) = node {
            found.insert(*local);
        }
    });
    found
}

pub fn is_write(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Store { .. } | Stmt::Atomic { .. })
}

pub fn is_loop(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::For(_) | Stmt::Loop { .. })
}

pub fn touches_memory(body: &[Stmt]) -> bool {
    any_stmt(body, &is_write)
        || any_expr(body, &|node| matches!(node, Expr::Load { .. } | Expr::Local(_)))
}

/// The variables whose value on entry `body` may read.
pub fn exposed(body: &[Stmt]) -> Vars {
    Liveness::default().before(body, Vars::new())
}

/// The variables through which one iteration may pass a value to the next.
pub fn carried(body: &[Stmt]) -> Vars {
    &exposed(body) & &assigned(body)
}

/// Whether every way through `body` sets `var` before reading it.
pub fn always_sets(body: &[Stmt], var: VarId) -> bool {
    !Liveness::default().before(body, Vars::from([var])).contains(&var)
}

/// Finds the variables whose present value may yet be read.
#[derive(Clone, Default)]
pub struct Liveness<'a> {
    pub kernels: &'a [Kernel],
    /// What is live after each enclosing block.
    pub exits: BTreeMap<Label, Vars>,
}

impl Liveness<'_> {
    pub fn before(&mut self, body: &[Stmt], after: Vars) -> Vars {
        body.iter().rfold(after, |live, stmt| self.before_stmt(stmt, live))
    }

    /// What is live at the end of the bodies of `stmt`, given what is live after it.
    pub fn enter(&mut self, stmt: &Stmt, after: &Vars) -> Vars {
        match stmt {
            Stmt::For(counted) => {
                let mut live = after.clone();
                live.extend(self.before(&counted.body, Vars::new()));
                live
            }
            Stmt::Loop { body, .. } => self.before(body, Vars::new()),
            Stmt::Block { label, .. } => {
                self.exits.insert(*label, after.clone());
                after.clone()
            }
            _ => after.clone(),
        }
    }

    /// One pass over a loop is enough: a second round reads nothing that the first does not.
    pub fn before_stmt(&mut self, stmt: &Stmt, after: Vars) -> Vars {
        let mut live = match stmt {
            Stmt::If { then, otherwise, .. } => {
                let (mut live, other) =
                    (self.before(then, after.clone()), self.before(otherwise, after));
                live.extend(Vec::from_iter(other.difference(&live).copied()));
                live
            }
            Stmt::For(counted) if counted.count.as_const().is_some_and(|n| n.as_i64() > 0) => {
                self.before(&counted.body, after)
            }
            Stmt::For(_) | Stmt::Loop { .. } => self.enter(stmt, &after),
            Stmt::Block { body, .. } => {
                let end = self.enter(stmt, &after);
                self.before(body, end)
            }
            Stmt::Region(region) => self.before(&region.body, after),
            Stmt::Exit(label) => self.exits.get(label).cloned().unwrap_or_default(),
            _ => after,
        };
        for var in stmt.assigned() {
            live.remove(var);
        }
        self.add_own_reads(stmt, &mut live);
        live
    }

    /// What a statement reads, without the statements inside it.
    pub fn own_reads(&self, stmt: &Stmt) -> Vars {
        let mut vars = Vars::new();
        self.add_own_reads(stmt, &mut vars);
        vars
    }

    fn add_own_reads(&self, stmt: &Stmt, vars: &mut Vars) {
        stmt.exprs().into_iter().for_each(|expr| add_reads(expr, vars));
        if let Stmt::Host(op) = stmt
            && let HostOp::Launch(id) = **op
        {
            let kernel = &self.kernels[id.index()];
            vars.extend(&kernel.params);
            vars.extend(kernel.reductions.iter().map(|reduction| reduction.var));
        }
    }
}
