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
    pub cx: &'a Context<'a>,
    /// Those that use no memory but their own and, in C++, the objects that they are handed.
    pub quiet: BTreeSet<FunctionId>,
    /// Those that announce what they use: they lead to a compute construct, or swap buffers.
    pub guarded: BTreeSet<FunctionId>,
}

/// Whether `expr` is read or written in memory, unless its parent only wants its address.
pub fn is_access(file: &File, expr: &Expr) -> bool {
    match expr.kind {
        ExprKind::Deref(_) | ExprKind::Member(..) => !expr.ty.is_array(),
        ExprKind::Variable(id) => {
            matches!(expr.ty, Type::Record(_)) || file[id].is_reference && !expr.ty.is_array()
        }
        _ => false,
    }
}

impl<'a> Functions<'a> {
    pub fn new(cx: &'a Context<'a>, has_copies: bool) -> Functions<'a> {
        let mut functions = Functions { cx, quiet: BTreeSet::new(), guarded: BTreeSet::new() };
        functions.find_quiet();
        functions.guarded = functions.to_guard(has_copies);
        functions
    }

    /// Callees go first, so a recursive function is never quiet.
    fn find_quiet(&mut self) {
        let file = self.cx.file;
        let is_opaque = |id: FunctionId| file[id].is_system || file[id].definition.is_none();
        let mut pending: Vec<_> = file.definitions().filter(|it| !file[it.0].is_system).collect();
        while let Some(index) = pending.iter().rposition(|(_, it)| {
            it.callees.iter().all(|id| is_opaque(*id) || self.quiet.contains(id))
        }) {
            let (id, definition) = pending.swap_remove(index);
            self.quiet.extend(self.is_quiet(definition).then_some(id));
        }
    }

    fn to_guard(&self, has_copies: bool) -> BTreeSet<FunctionId> {
        let file = self.cx.file;
        let has_region = |it: &Definition| {
            has_copies && Node::Stmt(&it.body).any_stmt(|stmt| self.cx.is_region(stmt))
        };
        let regions = || file.definitions().filter(|it| has_region(it.1)).map(|it| it.0);
        let launching = with_callers(file, regions(), |_| true);
        // The linker may keep any file's copy of an inline function, so all have to guard it.
        let launching_in_all = with_callers(file, regions(), |id| file[id].is_private);
        let wants_guards = |id: FunctionId, it| match file[id].is_inline {
            true => launching_in_all.contains(&id),
            false if launching.contains(&id) => file[id].name != "main",
            false => !self.is_self_contained(id) && self.only_moves_pointers(it),
        };
        (file.definitions())
            .filter(|&(id, it)| {
                wants_guards(id, it) && self.can_guard(id, it) && !self.hides(&it.body)
            })
            .map(|(id, _)| id)
            .collect()
    }

    /// Whether it is quiet without its caller's help.
    pub fn is_self_contained(&self, id: FunctionId) -> bool {
        let mut params = self.cx.file[id].definition.iter().flat_map(|it| &it.params);
        self.quiet.contains(&id) && !params.any(|param| self.cx.file[*param].is_object())
    }

    fn is_quiet(&self, definition: &Definition) -> bool {
        let (file, body) = (self.cx.file, &definition.body);
        let is_handed = |id| definition.params.contains(&id) && file[id].is_object();
        let is_own = |id: VariableId| {
            file[id].storage == Storage::Automatic && file.is_owned(id, &definition.range)
        };
        let is_near = |mut place: &Expr| {
            while let ExprKind::Member(whole, _) = &place.kind {
                place = whole;
            }
            match &place.kind {
                ExprKind::Deref(pointer) if let Some(id) = pointer.variable() => {
                    is_handed(id) && !file[id].is_reference
                }
                _ => place.owner().is_some_and(|id| is_own(id) || is_handed(id)),
            }
        };
        let points_near = |address: &Expr| match &address.kind {
            ExprKind::AddressOf(place) => !is_access(file, place) || is_near(place),
            _ => address.variable().is_some_and(|id| is_handed(id) && !file[id].is_reference),
        };
        !self.cx.threads.are_in(&body.range)
            && !Node::Stmt(body).any(&|node| match node {
                Node::Expr(expr) => match &expr.kind {
                    ExprKind::Call(_, args) => {
                        let mut handed = (0..args.len()).filter(|it| self.is_handed(expr, *it));
                        !self.is_quiet_call(expr) || !handed.all(|it| points_near(&args[it]))
                    }
                    ExprKind::Opaque(..) => !self.is_inert(&expr.ty),
                    // It may have a destructor.
                    ExprKind::Literal(_) => self.cx.source.is_cxx && !self.is_inert(&expr.ty),
                    _ => is_access(file, expr) && !self.is_inert(&expr.ty) && !is_near(expr),
                },
                Node::Stmt(stmt) => self.cx.is_host_directive(stmt) || self.may_destroy(stmt),
            })
    }

    /// Such a function is called at every step, and is no place where the host spends its time.
    fn only_moves_pointers(&self, definition: &Definition) -> bool {
        !Node::Stmt(&definition.body).any(&|node| match node {
            Node::Expr(call @ Expr { kind: ExprKind::Call(..), .. }) => {
                !self.is_quiet_call(call)
                    || call.callee().is_none_or(|id| self.cx.file[id].name != "swap")
            }
            Node::Expr(expr) => is_access(self.cx.file, expr) && matches!(expr.ty, Type::Number(_)),
            Node::Stmt(stmt) => matches!(stmt.kind, StmtKind::Loop(_) | StmtKind::Directive(_)),
        })
    }

    /// A library function can reach the user's arrays only through its arguments.
    pub fn is_quiet_call(&self, call: &Expr) -> bool {
        let (ExprKind::Call(_, args), Some(id)) = (&call.kind, call.callee()) else { return false };
        let function = &self.cx.file[id];
        if !function.is_system {
            return self.quiet.contains(&id);
        }
        let name = function.name.as_str();
        CLOCKS.contains(&name)
            || name == "__hc_can_launch"
            || self.only_handles(name, args)
            || !ESCAPES.contains(&name) && args.iter().all(|arg| self.is_harmless(arg))
    }

    fn is_harmless(&self, argument: &Expr) -> bool {
        match (&argument.kind, &argument.ty) {
            (_, Type::Number(_)) | (ExprKind::String, _) => true,
            (_, ty) if self.is_inert(ty) => true,
            // Such as `std::endl`.
            (ExprKind::Function(id), _) => self.cx.source.is_cxx && self.cx.file[*id].is_system,
            (ExprKind::Cast(inner, _) | ExprKind::Decay(inner), _) if self.is_harmless(inner) => {
                matches!(inner.kind, ExprKind::Const(_)) || !matches!(inner.ty, Type::Number(_))
            }
            (ExprKind::Conditional(_, a, b), _) => self.is_harmless(a) && self.is_harmless(b),
            (_, Type::Pointer(to)) => {
                matches!(**to, Type::Record(it) if self.cx.file[it].name.ends_with("_IO_FILE"))
            }
            _ => false,
        }
    }

    /// Guards are declarations with a cleanup, which no jump may pass, round code whose every use
    /// of memory is plain to see.
    pub fn can_guard(&self, id: FunctionId, definition: &Definition) -> bool {
        let (file, is_cxx) = (self.cx.file, self.cx.source.is_cxx);
        let declares_memory =
            |stmt: &Stmt| stmt.declared().is_some_and(|id| file[id].ty.scalar().is_none());
        let is_passed = |list: &[Stmt]| {
            (0..list.len()).filter(|first| declares_memory(&list[*first])).any(|first| {
                let scope = &list[first..];
                scope.iter().any(|it| matches!(it.kind, StmtKind::Case(_)))
                    || jumps_into(definition, scope)
            })
        };
        let is_obscure = |node: Node| match node {
            Node::Expr(expr) => match &expr.kind {
                // Their statement pauses.
                ExprKind::Opaque(..) | ExprKind::Decay(_) | ExprKind::AddressOf(_) if is_cxx => {
                    false
                }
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
                StmtKind::If(..) | StmtKind::Block(_) | StmtKind::Switch(..)
                    if is_cxx && jumps_into(definition, std::slice::from_ref(stmt)) =>
                {
                    true
                }
                StmtKind::Switch(_, list) => is_passed(list),
                StmtKind::Block(list) => {
                    is_passed(list) || list.iter().any(|it| matches!(it.kind, StmtKind::Case(_)))
                }
                StmtKind::Loop(repeated) => {
                    let declares = |node| matches!(node, Node::Stmt(stmt) if declares_memory(stmt));
                    !is_cxx && repeated.init.iter().any(|init| Node::Stmt(init).any(&declares))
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
            !matches!(node, Node::Stmt(stmt) if self.cx.is_region(stmt))
        });
        // What is held is known to one thread only.
        !obscure
            && !file[id].is_system
            && self.owns_its_text(id, definition)
            && !self.cx.threads.are_in(&definition.body.range)
    }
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
