//! Which functions may be called while arrays are held.

use std::collections::BTreeSet;

use halocline_directives::Kind;

use crate::Context;
use crate::ast::*;
use crate::effects::with_callers;

/// They write only to the struct that they are given.
const CLOCKS: [&str; 7] =
    ["clock_gettime", "ftime", "getrusage", "gettimeofday", "time", "times", "timespec_get"];
/// They take numbers alone, but run or leave other code.
const ESCAPES: [&str; 7] = ["exit", "quick_exit", "fork", "vfork", "raise", "kill", "thrd_exit"];

pub struct Functions<'a> {
    cx: &'a Context<'a>,
    /// Those that use no memory but their own.
    pub quiet: BTreeSet<FunctionId>,
    /// Those that announce what they use: they lead to a compute construct, or swap buffers.
    pub guarded: BTreeSet<FunctionId>,
}

/// Whether `expr` is read or written in memory, unless its parent only wants its address.
pub fn is_access(expr: &Expr) -> bool {
    match expr.kind {
        ExprKind::Deref(_) | ExprKind::Member(..) => !expr.ty.is_array(),
        ExprKind::Variable(_) => matches!(expr.ty, Type::Record(_)),
        _ => false,
    }
}

impl<'a> Functions<'a> {
    pub fn new(cx: &'a Context<'a>, has_copies: bool) -> Functions<'a> {
        let mut functions = Functions { cx, quiet: BTreeSet::new(), guarded: BTreeSet::new() };
        let mut pending: Vec<_> = cx.file.definitions().collect();
        while let Some(index) = pending.iter().rposition(|(_, it)| {
            it.callees.iter().all(|callee| {
                cx.file[*callee].definition.is_none() || functions.quiet.contains(callee)
            })
        }) {
            let (id, definition) = pending.swap_remove(index);
            functions.quiet.extend(functions.is_quiet(&definition.body).then_some(id));
        }
        let is_compute = |node| matches!(node, Node::Stmt(Stmt { kind: StmtKind::Directive(placed), .. }) if matches!(cx.kind(placed), Kind::Compute(_)));
        let launching = cx
            .file
            .definitions()
            .filter(|(_, it)| has_copies && Node::Stmt(&it.body).any(&is_compute));
        let launching = with_callers(cx.file, launching.map(|(id, _)| id));
        let others = cx.file.definitions().filter(|(id, it)| {
            let swaps = !functions.quiet.contains(id) && only_moves_pointers(it);
            (launching.contains(id) || swaps) && cx.file[*id].name != "main"
        });
        functions.guarded =
            others.filter(|(_, it)| functions.can_guard(it)).map(|(id, _)| id).collect();
        functions
    }

    fn is_quiet(&self, body: &Stmt) -> bool {
        let is_own = |place: &Expr| {
            place.owner().is_some_and(|id| self.cx.file[id].storage == Storage::Automatic)
        };
        !self.cx.threads.are_in(&body.range)
            && !Node::Stmt(body).any(&|node| match node {
                Node::Expr(expr) => match expr.kind {
                    ExprKind::Call(..) => !self.is_quiet_call(expr),
                    ExprKind::Opaque(..) => true,
                    _ => is_access(expr) && !is_own(expr),
                },
                Node::Stmt(stmt) => self.cx.is_host_directive(stmt),
            })
    }

    /// A library function can reach the user's arrays only through its arguments.
    pub fn is_quiet_call(&self, call: &Expr) -> bool {
        let (ExprKind::Call(_, args), Some(id)) = (&call.kind, call.callee()) else { return false };
        let function = &self.cx.file[id];
        if function.definition.is_some() || !function.is_system {
            return self.quiet.contains(&id);
        }
        let name = function.name.as_str();
        CLOCKS.contains(&name)
            || !ESCAPES.contains(&name) && args.iter().all(|arg| self.is_harmless(arg))
    }

    fn is_harmless(&self, argument: &Expr) -> bool {
        match (&argument.kind, &argument.ty) {
            (_, Type::Number(_)) | (ExprKind::String, _) => true,
            (ExprKind::Cast(inner, _) | ExprKind::Decay(inner), _) if self.is_harmless(inner) => {
                matches!(inner.kind, ExprKind::Const(_)) || !matches!(inner.ty, Type::Number(_))
            }
            (ExprKind::Conditional(_, a, b), _) => self.is_harmless(a) && self.is_harmless(b),
            (_, Type::Pointer(to)) => {
                matches!(**to, Type::Record(it) if self.cx.file[it].name == "struct _IO_FILE")
            }
            _ => false,
        }
    }

    /// Guards are declarations with a cleanup, which no jump may pass, round code whose every use
    /// of memory is plain to see.
    pub fn can_guard(&self, definition: &Definition) -> bool {
        let file = self.cx.file;
        let declares_memory = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Declare { variable: Some(id), .. } if file[id].ty.scalar().is_none());
        let is_passed = |list: &[Stmt]| {
            (0..list.len()).filter(|first| declares_memory(&list[*first])).any(|first| {
                let scope = &list[first..];
                scope.iter().any(|it| matches!(it.kind, StmtKind::Case(_)))
                    || jumps_into(definition, scope)
            })
        };
        let is_obscure = |node: Node| match node {
            Node::Expr(expr) => match &expr.kind {
                ExprKind::Opaque(_, parts) => {
                    parts.iter().any(|it| !matches!(it.ty, Type::Number(_)))
                }
                ExprKind::Decay(place) | ExprKind::AddressOf(place) => {
                    matches!(place.kind, ExprKind::Literal(_))
                }
                ExprKind::Member(_, member) => member.is_bit_field,
                ExprKind::Function(id) => {
                    ["alloca", "setjmp"].iter().any(|word| file[*id].name.contains(word))
                }
                _ => false,
            },
            Node::Stmt(stmt) => match &stmt.kind {
                StmtKind::Switch(_, list) => is_passed(list),
                StmtKind::Block(list) => {
                    is_passed(list) || list.iter().any(|it| matches!(it.kind, StmtKind::Case(_)))
                }
                StmtKind::Loop(repeated) => {
                    let declares = |node| matches!(node, Node::Stmt(stmt) if declares_memory(stmt));
                    repeated.init.iter().any(|init| Node::Stmt(init).any(&declares))
                        || jumps_into(definition, std::slice::from_ref(stmt))
                }
                StmtKind::Directive(placed) => {
                    self.cx.kind(placed) == Kind::Declare
                        || jumps_into(definition, std::slice::from_ref(stmt))
                }
                _ => false,
            },
        };
        let mut obscure = definition.lengths.iter().any(|(.., length)| {
            Node::Expr(length).any(
                &|node| matches!(node, Node::Expr(expr) if matches!(expr.kind, ExprKind::Deref(_))),
            )
        });
        Node::Stmt(&definition.body).walk(&mut |node| {
            obscure |= is_obscure(node);
            !matches!(node, Node::Stmt(Stmt { kind: StmtKind::Directive(placed), .. }) if matches!(self.cx.kind(placed), Kind::Compute(_)))
        });
        // What is held is known to one thread only.
        !obscure && !self.cx.threads.are_in(&definition.body.range)
    }
}

/// Such a function is called at every step, and is no place where the host spends its time.
fn only_moves_pointers(definition: &Definition) -> bool {
    !Node::Stmt(&definition.body).any(&|node| match node {
        Node::Expr(Expr { kind: ExprKind::Call(..), .. }) => true,
        Node::Expr(expr) => is_access(expr) && matches!(expr.ty, Type::Number(_)),
        Node::Stmt(stmt) => matches!(stmt.kind, StmtKind::Loop(_) | StmtKind::Directive(_)),
    })
}

fn jumps_into(definition: &Definition, code: &[Stmt]) -> bool {
    let inside = code[0].range.start..code[code.len() - 1].range.end;
    let is_entry = |node| {
        let Node::Stmt(Stmt { kind: StmtKind::Label(name), .. }) = node else { return false };
        Node::Stmt(&definition.body).any(&|node| {
            matches!(node, Node::Stmt(Stmt { kind: StmtKind::Goto(to), range, .. })
                if to == name && !inside.contains(&range.start))
        })
    };
    code.iter().any(|stmt| Node::Stmt(stmt).any(&is_entry))
}
