//! Other ways to write a kernel's loops, so that they step through the grid cell by cell.
//!
//! Each is exact, given that the iterations may run in any order. They serve fused passes only: a
//! launch on its own keeps the loops of its generic code.

mod cases;
mod colours;
mod components;
mod flat;
mod forwards;
mod listed;

use std::collections::HashMap;

use halocline_ir::{Expr, Stmt, Value, VarId, walk};

pub use cases::by_cases;
pub use colours::{over_all_cells, over_fine_cells};
pub use components::{grid_strides, over_one_component, without_components};
pub use flat::in_rows;
pub use forwards::forwards;
pub use listed::{has_few_places, place_by_place};

/// The variables of a specialised body that follow from those that are `given`.
fn values(body: &[Stmt], given: &[(VarId, Value)]) -> HashMap<VarId, Value> {
    let mut assignments: HashMap<VarId, usize> = HashMap::new();
    walk(body, &mut |stmt| {
        stmt.assigned().iter().for_each(|&var| *assignments.entry(var).or_default() += 1)
    });
    let mut known: HashMap<VarId, Value> = given.iter().copied().collect();
    walk(body, &mut |stmt| {
        // Only a variable at which paths meet is assigned twice.
        if let Stmt::Assign(var, expr) = stmt
            && assignments[var] == 1
            && let Some(value) = value(expr, &known)
        {
            known.entry(*var).or_insert(value);
        }
    });
    known
}

fn value(expr: &Expr, known: &HashMap<VarId, Value>) -> Option<Value> {
    expr.eval(&|leaf| if let Expr::Var(var, _) = leaf { known.get(var).copied() } else { None })
}
