//! Makes C functions of some statements, since a compiler takes far longer over one long function.
//! Statements that differ only in their variables and private arrays become one function.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;
use std::hash::{Hash, Hasher};
use std::mem::discriminant;
use std::slice::from_ref;

use halocline_ir::{
    Expr, Frame, Label, LocalId, Stmt, VarId, free_exits, rename_vars, var_counts, walk, walk_mut,
};
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};

use super::c::{name, statements};
use crate::code::Function;

/// A call of a shorter part would be about as long.
const FEWEST_NODES: usize = 100;
/// A repeated statement stays in place unless its copies add this many nodes.
const FEWEST_SAVED: usize = 500;

#[derive(Default)]
pub struct Parts {
    /// The functions so far.
    pub text: String,
    numbers: HashMap<String, usize>,
    /// Those of the statements that are worth a part. Without any, only blocks that are to be apart are taken.
    repeated: FxHashSet<Outline>,
}

/// What stands in the place of a part, and what that names.
pub struct Call {
    pub text: String,
    pub vars: Vec<VarId>,
    pub locals: Vec<LocalId>,
}

/// What statements have in common that differ only in their names.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Outline {
    hash: u64,
    nodes: usize,
}

impl Outline {
    /// `note` sees that of each statement, inner ones too.
    fn of(stmt: &Stmt, note: &mut impl FnMut(Outline)) -> Outline {
        let (mut hasher, mut nodes) = (FxHasher::default(), 1);
        discriminant(stmt).hash(&mut hasher);
        for expr in stmt.exprs() {
            expr.walk(&mut |node| {
                (discriminant(node), node.as_const()).hash(&mut hasher);
                nodes += 1;
            });
        }
        for inner in stmt.bodies().into_iter().flatten() {
            let inner = Outline::of(inner, note);
            inner.hash(&mut hasher);
            nodes += inner.nodes;
        }
        let outline = Outline { hash: hasher.finish(), nodes };
        note(outline);
        outline
    }
}

/// The place of an item in the list, to which it is added if it is new.
fn number<T: Copy + Eq + Hash>(item: T, (list, places): &mut (Vec<T>, FxHashMap<T, u32>)) -> u32 {
    *places.entry(item).or_insert_with(|| {
        list.push(item);
        list.len() as u32 - 1
    })
}

impl Parts {
    /// Parts for the long branches and loops that these functions repeat, as inlining leaves them.
    pub fn for_repeats_in(functions: &[Function]) -> Parts {
        let mut counts = FxHashMap::<_, usize>::default();
        let mut note = |it: Outline| {
            if it.nodes >= FEWEST_NODES {
                *counts.entry(it).or_default() += 1;
            }
        };
        functions.iter().flat_map(|it| &it.body).for_each(|it| _ = Outline::of(it, &mut note));
        counts.retain(|outline, count| (*count - 1) * outline.nodes >= FEWEST_SAVED);
        Parts { repeated: counts.into_keys().collect(), ..Parts::default() }
    }

    /// Gives the function's body with empty blocks in the place of its parts, and the call for each.
    pub fn take_from(&mut self, function: &Function) -> (Vec<Stmt>, HashMap<Label, Call>) {
        let (mut body, mut calls, frame) = (function.body.clone(), HashMap::new(), &function.frame);
        walk_mut(&mut body, &mut |stmt| {
            if let Stmt::Block { label, body } = stmt
                && let Some(&(_, first_own)) = function.apart.iter().find(|apart| apart.0 == *label)
            {
                calls.insert(*label, self.call(std::mem::take(body), |it| it >= first_own, frame));
            }
        });
        if self.repeated.is_empty() {
            return (body, calls);
        }

        let mut everywhere = var_counts(&body);
        function.params.iter().for_each(|param| _ = everywhere.remove(param));
        let mut pending = Vec::from_iter(body.iter_mut());
        while let Some(stmt) = pending.pop() {
            let is_repeated = !stmt.bodies().is_empty()
                && self.repeated.contains(&Outline::of(stmt, &mut |_| {}))
                && free_exits(from_ref(stmt)).is_empty();
            if !is_repeated {
                pending.extend(stmt.bodies_mut().into_iter().flatten());
                continue;
            }
            // A kernel sets each variable before it reads it, so none that only this statement
            // names carries a value from one of its runs to the next.
            let (inside, label) =
                (var_counts(from_ref(stmt)), Label(frame.labels + calls.len() as u32));
            let part = std::mem::replace(stmt, Stmt::Block { label, body: Vec::new() });
            let is_own = |var| inside.get(&var) == everywhere.get(&var);
            calls.insert(label, self.call(vec![part], is_own, frame));
        }
        (body, calls)
    }

    fn call(&mut self, mut body: Vec<Stmt>, is_own: impl Fn(VarId) -> bool, frame: &Frame) -> Call {
        let (mut vars, mut locals, mut assigned) =
            (Default::default(), Default::default(), BTreeSet::<VarId>::new());
        walk(&body, &mut |stmt| assigned.extend(stmt.assigned()));
        rename_vars(&mut body, &mut |var| *var = VarId(number(*var, &mut vars)));
        walk_mut(&mut body, &mut |stmt| {
            for expr in stmt.exprs_mut() {
                expr.rewrite(&mut |node| {
                    if let Expr::Local(local) = node {
                        *local = LocalId(number(*local, &mut locals));
                    }
                });
            }
        });
        let (mut params, mut args) = (Vec::new(), Vec::new());
        let (mut before, mut after) = (String::new(), String::new());
        for (number, &var) in vars.0.iter().enumerate() {
            let ty = name(frame.ty(var));
            if is_own(var) {
                let _ = writeln!(before, "  {ty} v{number};");
            } else if assigned.contains(&var) {
                params.push(format!("{ty} *to{number}"));
                args.push(format!("&v{}", var.0));
                let _ = writeln!(before, "  {ty} v{number} = *to{number};");
                let _ = writeln!(after, "  *to{number} = v{number};");
            } else {
                params.push(format!("{ty} v{number}"));
                args.push(format!("v{}", var.0));
            }
        }
        for (number, local) in locals.0.iter().enumerate() {
            params.push(format!("ptr local{number}"));
            args.push(format!("local{}", local.0));
        }
        let text = format!("({}) {{\n{before}{}{after}}}\n", params.join(", "), statements(&body));
        let count = self.numbers.len();
        let number = self.numbers.entry(text).or_insert_with_key(|text| {
            self.text += &format!("static __attribute__((noinline)) void part{count}{text}");
            count
        });
        let (text, mut vars) = (format!("part{number}({});", args.join(", ")), vars.0);
        vars.retain(|&var| !is_own(var));
        Call { text, vars, locals: locals.0 }
    }
}
