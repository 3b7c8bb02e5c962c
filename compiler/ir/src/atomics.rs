//! Builds the atomic updates that no single instruction makes.

use crate::{AtomicOp, CmpOp, Expr, Frame, Span, Stmt, VarId, block};

/// Guesses the cell's value as `old`, and tries again with what it really held. `steps` and `new`
/// work out its next value from `old`.
pub fn update_by_exchange(
    frame: &mut Frame,
    addr: Expr,
    old: VarId,
    mut steps: Vec<Stmt>,
    new: Expr,
    at: Span,
) -> Vec<Stmt> {
    let ty = frame.ty(old);
    let (found, done) = (frame.new_var("", ty), frame.new_label());
    let [guessed, held] = [old, found].map(|var| frame.read(var).bitcast(ty.unsigned()));
    let op = AtomicOp::CompareExchange(frame.read(old));
    steps.extend([
        Stmt::Atomic { op, addr, value: new, old: Some(found), at: at.clone() },
        Stmt::when(held.compare(CmpOp::Eq, guessed), vec![Stmt::Exit(done)]),
        Stmt::Assign(old, frame.read(found)),
    ]);
    let attempts = block(done, vec![Stmt::Loop { body: steps, at }]);
    [vec![Stmt::Assign(old, Expr::int(ty, 1))], attempts].concat()
}
