//! Traces each pointer in a piece of code back to a pointer that the host holds.

use std::collections::{BTreeMap, BTreeSet};

use halocline_ir::{Expr, Stmt, Ty, VarId, walk};

use crate::flow::Vars;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Root {
    /// The array that this variable points into when the code starts.
    Entry(VarId),
    Private,
    Unknown,
}

/// Pairs of pointers that must lead into different arrays.
pub type Pairs = BTreeSet<(VarId, VarId)>;

pub struct Roots(BTreeMap<VarId, Root>);

impl Roots {
    /// `entry` holds the variables whose values on entry matter.
    pub fn of(body: &[Stmt], entry: &Vars) -> Roots {
        let mut roots = Roots(entry.iter().map(|&var| (var, Root::Entry(var))).collect());
        let mut changed = true;
        while std::mem::take(&mut changed) {
            walk(body, &mut |stmt| {
                let root = match stmt {
                    Stmt::Assign(_, value) if value.ty() == Ty::Ptr => roots.partial(value),
                    Stmt::Atomic { .. } => Some(Root::Unknown),
                    _ => None,
                };
                if let (&[var], Some(root)) = (stmt.assigned(), root) {
                    let root = roots.0.get(&var).map_or(root, |&known| join(known, root));
                    changed |= roots.0.insert(var, root) != Some(root);
                }
            });
        }
        roots
    }

    fn partial(&self, pointer: &Expr) -> Option<Root> {
        match pointer {
            Expr::Var(var, _) => self.0.get(var).copied(),
            Expr::Offset(base, _) => self.partial(base),
            Expr::Local(_) => Some(Root::Private),
            // A null pointer is never followed.
            Expr::Const(value) if !value.is_true() => None,
            Expr::Select(_, a, b) => {
                self.partial(a).into_iter().chain(self.partial(b)).reduce(join)
            }
            _ => Some(Root::Unknown),
        }
    }

    pub fn root(&self, pointer: &Expr) -> Root {
        self.partial(pointer).unwrap_or(Root::Unknown)
    }

    pub fn written(&self, body: &[Stmt]) -> BTreeSet<Root> {
        let mut roots = BTreeSet::new();
        walk(body, &mut |stmt| {
            if let Stmt::Store { addr, .. } | Stmt::Atomic { addr, .. } = stmt {
                roots.insert(self.root(addr));
            }
        });
        roots
    }

    pub fn read<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> BTreeSet<Root> {
        let mut roots = BTreeSet::new();
        for expr in exprs {
            expr.walk(&mut |node| {
                if let Expr::Load { addr, .. } = node {
                    roots.insert(self.root(addr));
                }
            });
        }
        roots
    }
}

fn join(a: Root, b: Root) -> Root {
    if a == b { a } else { Root::Unknown }
}

/// What must be checked for different roots to mean different arrays. `None` if that cannot be.
pub fn pairs(these: &BTreeSet<Root>, those: &BTreeSet<Root>) -> Option<Pairs> {
    let mut pairs = Pairs::new();
    for (&a, &b) in these.iter().flat_map(|a| those.iter().map(move |b| (a, b))) {
        match (a, b) {
            (Root::Private, _) | (_, Root::Private) => {}
            (Root::Entry(a), Root::Entry(b)) => {
                pairs.extend((a != b).then_some((a.min(b), a.max(b))))
            }
            _ => return None,
        }
    }
    Some(pairs)
}
