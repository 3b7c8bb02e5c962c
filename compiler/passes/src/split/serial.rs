//! Statements with nothing parallel in them: scalar ones stay on the host, the rest run in one
//! thread of the device.

use std::slice::from_ref;

use halocline_ir::{CmpOp, Expr, Span, Stmt, Ty, free_exits, walk, walk_mut};

use super::nest::Nest;
use super::replay::replay;
use super::results::Results;
use super::{Splitter, Stuck};
use crate::flow::{self, Liveness, Vars};
use crate::prune::prune;
use crate::tidy::tidy;

/// The longest scalar loop that the host evaluates sooner than it could launch a kernel.
const LONGEST_HOST_LOOP: i64 = 32;

impl Splitter<'_> {
    pub(super) fn serial(
        &mut self,
        mut run: Vec<Stmt>,
        after: &Vars,
        liveness: &mut Liveness,
    ) -> Result<Vec<Stmt>, Stuck> {
        let (Some(first), Some(last)) =
            (run.iter().position(needs_device), run.iter().rposition(needs_device))
        else {
            return Ok(run);
        };
        let mut tail = run.split_off(last + 1);
        let mut body = run.split_off(first);
        tail.splice(..0, self.defer_exits(&mut body));

        let wanted = &liveness.before(&tail, after.clone()) & &flow::assigned(&body);
        let (replayed, wanted) = replay(&body, &wanted);
        prune(&mut body, &wanted, &[]);
        let at = first_place(&body).unwrap_or_else(|| self.at.clone());
        let (mut nest, mut results) = (Nest { axes: Vec::new(), body }, Results::default());
        for &var in &wanted {
            results.last_value(self.frame, &mut nest, var)?;
        }
        self.remarks.extend(crate::explain::returned(self.frame, &wanted, &at));
        let launch = self.launch(nest, &results.reductions, &at);
        Ok([run, results.before, launch, replayed, results.after, tail].concat())
    }

    /// Makes `body` note which outer block it would leave, and gives the code that then does so.
    fn defer_exits(&mut self, body: &mut Vec<Stmt>) -> Vec<Stmt> {
        let targets = free_exits(body);
        if targets.is_empty() {
            return Vec::new();
        }
        let (choice, end) = (self.frame.new_var("", Ty::I64), self.frame.new_label());
        walk_mut(body, &mut |stmt| {
            if let Stmt::Exit(label) = *stmt
                && targets.contains(&label)
            {
                let note = Stmt::Assign(choice, Expr::i64(label.0.into()));
                *stmt = Stmt::when(Expr::bool(true), vec![note, Stmt::Exit(end)]);
            }
        });
        *body = vec![
            Stmt::Assign(choice, Expr::i64(-1)),
            Stmt::Block { label: end, body: std::mem::take(body) },
        ];
        tidy(body);
        let chosen =
            |label: u32| self.frame.read(choice).compare(CmpOp::Eq, Expr::i64(label.into()));
        targets
            .into_iter()
            .map(|label| Stmt::when(chosen(label.0), vec![Stmt::Exit(label)]))
            .collect()
    }
}

fn needs_device(stmt: &Stmt) -> bool {
    let is_long = |stmt: &Stmt| match stmt {
        Stmt::For(counted) => {
            counted.count.as_const().is_none_or(|count| count.as_i64() > LONGEST_HOST_LOOP)
                || flow::any_stmt(&counted.body, &flow::is_loop)
        }
        _ => flow::is_loop(stmt),
    };
    flow::touches_memory(from_ref(stmt)) || flow::any_stmt(from_ref(stmt), &is_long)
}

fn first_place(body: &[Stmt]) -> Option<Span> {
    let mut first = None;
    walk(body, &mut |stmt| first = first.or_else(|| stmt.place()));
    first.cloned()
}
