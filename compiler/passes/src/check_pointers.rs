//! Refuses the pointers in mapped memory that `follow_rows` has left.
//!
//! A copy to the device does not translate them, so a kernel would follow an address of the host's.

use halocline_ir::{Construct, Diagnostic, Expr, Span, Stmt, Ty, walk, walk_exprs};

use crate::analysis::roots::{Root, Roots};
use crate::flow;

pub fn check_pointers(construct: &Construct) -> Result<(), Diagnostic> {
    let body = &construct.body;
    let was_pointer = |node: &Expr| matches!(node, Expr::Cast(_, from) if from.ty() == Ty::Ptr);
    let is_forged = |node: &Expr| match node {
        Expr::Cast(Ty::Ptr, number) => number.reads_memory() && !number.any(&was_pointer),
        _ => false,
    };
    if flow::any_expr(body, &is_forged) {
        return Err(Diagnostic::unsupported("a pointer that is made of an integer in memory")
            .at(&construct.at, "in this region")
            .help("store an index, and add it to the array's pointer"));
    }
    let mut uses: Vec<(&Expr, &Span)> = Vec::new();
    walk_exprs(body, &mut |node| {
        if let Expr::Load { ty: Ty::Ptr, addr, at, .. } = node {
            uses.push((addr, at));
        }
    });
    walk(body, &mut |stmt| match stmt {
        Stmt::Store { addr, value, at, .. } if value.ty() == Ty::Ptr => uses.push((addr, at)),
        _ => {}
    });
    let roots = Roots::of(body, &flow::exposed(body));
    let mapped = uses
        .iter()
        .map(|&(addr, at)| (roots.root(addr), at))
        .filter(|(root, _)| *root != Root::Private);
    // Of `a[j][i]` with a `double ***`, name the level that the user can find.
    let Some((root, at)) = mapped.min_by_key(|&(root, _)| root) else { return Ok(()) };
    let holder = match root {
        Root::Entry(var) => format!("`{}`", construct.frame.name(var)),
        _ => "mapped memory".into(),
    };
    Err(Diagnostic::unsupported(format!(
        "a compute region uses a pointer that is kept in {holder}"
    ))
    .at(at, "this pointer would be an address on the host")
    .help(
        "a region can read rows, as in `a[j][i]` or `cells[j].u[i]`, \
         but not store pointers or follow a chain of them: use indices",
    ))
}
