//! What a piece of code may change or call.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::ast::*;

/// Stands for every pointer that is an element of an array.
pub const POINTER_ELEMENTS: &str = "*";

/// The functions that `roots` name, and those that they name in turn.
pub fn reachable<'a>(
    file: &'a File,
    roots: impl IntoIterator<Item = Node<'a>>,
) -> BTreeSet<FunctionId> {
    let mut pending: Vec<FunctionId> = roots.into_iter().flat_map(Node::functions).collect();
    let mut found = BTreeSet::new();
    while let Some(function) = pending.pop() {
        if found.insert(function) {
            pending.extend(file[function].definition.iter().flat_map(|it| &it.callees));
        }
    }
    found
}

/// `functions`, and all that lead to one of them by calling only those that pass the test.
pub fn with_callers(
    file: &File,
    functions: impl IntoIterator<Item = FunctionId>,
    passes: impl Fn(FunctionId) -> bool,
) -> BTreeSet<FunctionId> {
    let mut callers = vec![Vec::new(); file.functions.len()];
    for (caller, definition) in file.definitions() {
        definition.callees.iter().for_each(|callee| callers[callee.0].push(caller));
    }
    let (mut pending, mut found) = (Vec::from_iter(functions), BTreeSet::new());
    while let Some(function) = pending.pop() {
        if found.insert(function) && passes(function) {
            pending.extend(&callers[function.0]);
        }
    }
    found
}

/// The variables that `code` assigns whole, or takes the address of.
pub fn changed_variables(code: Node) -> BTreeSet<VariableId> {
    let mut changed = BTreeSet::new();
    code.each_expr(|expr| changed.extend(expr.changed().and_then(Expr::variable)));
    changed
}

/// The members, by [`File::member_key`], that `code` may write in objects declared outside `scope`.
pub fn written_members(file: &File, code: Node, scope: &Range<usize>) -> BTreeSet<String> {
    let mut written = BTreeSet::new();
    code.each_expr(|expr| {
        let Some(target) = expr.changed() else { return };
        if target.owner().is_some_and(|owner| file.is_owned(owner, scope)) {
            return;
        }
        match &target.kind {
            ExprKind::Member(_, member) => _ = written.insert(file.member_key(member)),
            ExprKind::Deref(_) if target.ty.is_pointer() => {
                _ = written.insert(POINTER_ELEMENTS.into())
            }
            _ => {}
        }
        if !matches!(expr.kind, ExprKind::AddressOf(_)) {
            whole_records(file, &target.ty, &mut written);
        }
    });
    written
}

fn whole_records(file: &File, ty: &Type, written: &mut BTreeSet<String>) {
    match ty {
        Type::Array(element, _) => whole_records(file, element, written),
        Type::Record(record) if written.insert(format!("{}.*", file[*record].name)) => {
            file[*record].fields.iter().for_each(|field| whole_records(file, &field.ty, written));
        }
        _ => {}
    }
}

/// Whether a function's result depends on its arguments alone, and it does nothing else.
pub fn is_pure(file: &File, definition: &Definition) -> bool {
    !Node::Stmt(&definition.body).any(&|node| match node {
        Node::Expr(expr) => match expr.kind {
            ExprKind::Variable(variable) => {
                file[variable].storage != Storage::Automatic || file[variable].is_reference
            }
            _ => {
                matches!(expr.kind, ExprKind::Deref(_) | ExprKind::Call(..) | ExprKind::Opaque(..))
            }
        },
        Node::Stmt(_) => false,
    })
}
