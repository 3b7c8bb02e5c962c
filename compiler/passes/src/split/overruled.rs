//! Warns of each marked inner loop that no kernel deals out, where that may leave a GPU idle.

use halocline_ir::{Diagnostic, Expr, For, Schedule, Severity, Stmt};

use super::Splitter;
use super::nest::resolve;
use super::phases::LEAST_ITERATIONS;
use super::rows::MOST_ROWS;
use crate::explain::why_in_order;
use crate::flow;

impl Splitter<'_> {
    /// Call it once `body` has been split.
    pub(super) fn warn_of_overruled(&mut self, body: &[Stmt]) {
        let mut found = Vec::new();
        self.find_overruled(body, None, &mut found);
        self.diagnostics.extend(found);
    }

    /// `threads` is the least number of iterations of the axes around `body`, if there are any.
    fn find_overruled(&self, body: &[Stmt], threads: Option<i64>, found: &mut Vec<Diagnostic>) {
        let constant =
            |count: Expr, before: &[Stmt]| Some(resolve(before, count)?.constant()?.as_i64());
        for (place, stmt) in body.iter().enumerate() {
            let mut inside = threads;
            if let Stmt::For(counted) = stmt {
                let is_axis = self.axes.contains_key(&counted.index);
                if is_axis && self.verdicts[&counted.index].basis.is_ok() {
                    let count = constant(counted.count.clone(), &body[..place]).unwrap_or(1);
                    inside = Some(threads.unwrap_or(1).saturating_mul(count));
                } else if threads.is_some_and(|it| it < MOST_ROWS)
                    && self.is_overruled(counted, constant(self.terms(counted), &body[..place]))
                {
                    found.push(self.warning(counted));
                    continue;
                }
            }
            stmt.bodies().into_iter().for_each(|inner| self.find_overruled(inner, inside, found));
        }
    }

    /// A loop that has a warning of its own, or that the user did not write, is not.
    fn is_overruled(&self, counted: &For, terms: Option<i64>) -> bool {
        // A GPU computes the terms of such a loop side by side, and only adds them in order.
        let is_plain_sum = !self.totals_of(counted).is_empty()
            && counted.body.iter().all(|stmt| matches!(stmt, Stmt::Assign(..)))
            && flow::locals(&counted.body).is_empty();
        counted.info.schedule == Schedule::Independent
            && counted.info.at.line > 0
            && !counted.info.name.is_empty()
            && self.is_parallel(counted, true)
            && terms.is_none_or(|it| it >= LEAST_ITERATIONS)
            && !is_plain_sum
    }

    fn warning(&self, counted: &For) -> Diagnostic {
        let why = why_in_order(&self.verdicts[&counted.index], true, self.frame);
        let message = format!("this loop is marked parallel, but runs in order: {why}");
        let help = format!(
            "that costs nothing if the parallel loops around it have {MOST_ROWS} iterations or \
             more; otherwise give it a compute region of its own"
        );
        Diagnostic::new(Severity::Warning, message).at(&counted.info.at, "").help(help)
    }
}
