//! Joins a thread's accesses to neighbouring cells into vectors.
//!
//! A solve along x gives each thread a row, so a warp's access meets 32 lines of memory and takes 32
//! turns of the cache. A vector takes no more turns than one of its cells would.

use std::collections::{BTreeMap, BTreeSet};

use halocline_ir::{Expr, Space, Stmt, Ty, VarId, walk};

use super::VECTOR_BYTES;
use super::stream::{load_cells, store_cells};
use crate::code::Reg;
use crate::specialise::Specialised;

/// Cells at constant distances from each other: a pointer, the terms that are added to it, and their type.
type Row = (VarId, Vec<(VarId, i64)>, Ty);

/// A statement of the kernel's own body that loads or stores a cell of a vector.
struct Member {
    number: usize,
    byte: i64,
    stores: bool,
}

/// A vector is loaded in the place of its first load, and stored in that of its last store.
pub fn join(source: &mut Specialised) {
    let vectors = vectors(source);
    let mut body = Vec::from_iter(std::mem::take(&mut source.kernel.body).into_iter().map(Some));
    for (((.., ty), _), members) in vectors {
        for stores in [false, true] {
            let (mut own, others): (Vec<_>, Vec<_>) =
                members.iter().partition(|it| it.stores == stores);
            let (Some(&first), Some(&last)) = (own.first(), own.last()) else { continue };
            own.sort_by_key(|it| it.byte);
            let is_whole =
                own.iter().map(|it| it.byte).eq((0..VECTOR_BYTES).step_by(ty.bytes() as usize));
            let is_crossed =
                others.iter().any(|it| (first.number..last.number).contains(&it.number));
            let reg = |it: &&Member| match body[it.number] {
                Some(Stmt::Assign(var, _) | Stmt::Store { value: Expr::Var(var, _), .. }) => {
                    Some(Reg { var, ty })
                }
                _ => None,
            };
            let regs: Option<Vec<Reg>> = own.iter().map(reg).collect();
            let Some(regs) = regs.filter(|_| is_whole && !is_crossed) else { continue };
            let kept = if stores { last } else { first };
            let addr = body[kept.number].as_ref().and_then(access).expect("it is a member").0;
            let addr = addr.clone().offset(Expr::i64(-kept.byte));
            own.iter().for_each(|it| body[it.number] = None);
            body[kept.number] = Some(match stores {
                true => store_cells(addr, &regs, Space::Global),
                false => load_cells(&regs, addr, Space::Global),
            });
        }
    }
    source.kernel.body = body.into_iter().flatten().collect();
}

/// Its address and type, and whether it stores.
fn access(stmt: &Stmt) -> Option<(&Expr, Ty, bool)> {
    match stmt {
        Stmt::Assign(_, Expr::Load { addr, ty, .. }) => Some((addr, *ty, false)),
        Stmt::Store { addr, value, .. } => Some((addr, value.ty(), true)),
        _ => None,
    }
}

/// By row and first byte. A buffer that is written has some only if all its accesses are to one row,
/// so that each which a member might cross is a member too.
fn vectors(source: &Specialised) -> BTreeMap<(Row, i64), Vec<Member>> {
    let pointer = |param: VarId| source.pointers.get(param.index()).copied().flatten();
    let (mut vectors, mut rows) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
    let mut nested = Vec::new();
    for (number, stmt) in source.kernel.body.iter().enumerate() {
        for inner in stmt.bodies() {
            walk(inner, &mut |stmt| {
                nested.extend(access(stmt).and_then(|it| pointer(source.origin(it.0)?.0)))
            });
        }
        let Some((addr, ty, stores)) = access(stmt) else { continue };
        let Some((param, form)) = source.origin(addr) else { continue };
        let Some((buffer, start)) = pointer(param) else { continue };
        let is_aligned = form.terms.iter().all(|term| term.1 % VECTOR_BYTES == 0);
        let (row, byte) =
            ((param, form.terms, ty), form.constant.wrapping_add(start).rem_euclid(VECTOR_BYTES));
        rows.insert((buffer, row.clone()));
        if is_aligned && ty.is_float() {
            vectors.entry((row, form.constant - byte)).or_default().push(Member {
                number,
                byte,
                stores,
            });
        }
    }
    let is_orderly = |buffer: usize| {
        let own = || source.accesses.iter().filter(|it| it.buffer.is_none_or(|own| own == buffer));
        let is_one_row = rows.iter().filter(|it| it.0 == buffer).count() == 1
            && nested.iter().all(|it| it.0 != buffer)
            && own().all(|it| it.certain && !it.atomic);
        is_one_row || own().all(|it| !it.writes)
    };
    let orderly = BTreeSet::from_iter(rows.iter().map(|it| it.0).filter(|&it| is_orderly(it)));
    vectors.retain(|((param, ..), _), _| pointer(*param).is_some_and(|it| orderly.contains(&it.0)));
    vectors
}
