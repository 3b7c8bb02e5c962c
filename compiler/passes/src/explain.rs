//! The words of the report.

use std::collections::{BTreeMap, BTreeSet};

use halocline_ir::{
    DataAction, Direction, Expr, For, Frame, HostOp, Independence, Kernel, Section, Span, Stmt,
    VarId, walk,
};

use crate::analysis::reach::{ArrayReach, accesses, reaches, uncoalesced};
use crate::analysis::verdict::{Basis, Verdict, Verdicts};
use crate::flow::{self, Vars};
use crate::report::{Remark, Topic};

pub fn copies(body: &[Stmt], at: &Span) -> Vec<Remark> {
    let mut deeds: Vec<(&str, bool, Vec<Section>)> = Vec::new();
    walk(body, &mut |stmt| {
        let Stmt::Host(op) = stmt else { return };
        let (deed, section) = match &**op {
            HostOp::Enter { section, action: DataAction::CopyIn, .. } => {
                ("copies in, unless present", section)
            }
            HostOp::Enter { section, action: DataAction::Create | DataAction::Zero, .. } => {
                ("creates, unless present", section)
            }
            HostOp::Enter { section, action: DataAction::Require, .. } => {
                ("needs present", section)
            }
            HostOp::Exit { section, copy_out: true, .. } => {
                ("copies out, at the last reference", section)
            }
            HostOp::Update { section, to: Direction::Host, .. } => ("copies to the host", section),
            HostOp::Update { section, to: Direction::Device, .. } => {
                ("copies to the device", section)
            }
            _ => return,
        };
        match deeds.iter_mut().find(|known| (known.0, known.1) == (deed, section.implicit)) {
            Some((.., sections)) => sections.push(section.clone()),
            None => deeds.push((deed, section.implicit, vec![section.clone()])),
        }
    });
    let remark = |(deed, implicit, sections): (&str, bool, Vec<Section>)| {
        let manner = if implicit { "implicitly " } else { "" };
        let text = |spell: fn(&Section) -> String| {
            format!("{manner}{deed}: {}", Vec::from_iter(sections.iter().map(spell)).join(", "))
        };
        let unsubscripted = Some(text(|section| section.name.clone()));
        Remark { unsubscripted, ..Remark::new(at, Topic::Data, text(spell)) }
    };
    deeds.into_iter().map(remark).collect()
}

/// With its bounds, if they are constants.
fn spell(section: &Section) -> String {
    let bounds = section
        .dims
        .iter()
        .map(|dim| Some(format!("[{}:{}]", dim.start.constant()?, dim.length.constant()?)));
    format!("{}{}", section.name, bounds.collect::<Option<String>>().unwrap_or_default())
}

/// `axes` holds the loops of `body`, by index, that became axes.
pub fn loops(
    body: &[Stmt],
    verdicts: &Verdicts,
    axes: &BTreeMap<VarId, Independence>,
    frame: &Frame,
) -> Vec<Remark> {
    let mut remarks = Vec::new();
    let mut tell = |at: &Span, topic, text| {
        remarks.extend((at.line != 0).then(|| Remark::new(at, topic, text)))
    };
    let mut inside_axes = Vars::new();
    walk(body, &mut |stmt| match stmt {
        Stmt::Loop { at, .. } => {
            tell(
                at,
                Topic::Sequential,
                "loop runs in order: its length is not known at its start".into(),
            );
        }
        Stmt::For(counted) => {
            let (verdict, name) = (&verdicts[&counted.index], &counted.info.name);
            let (topic, text) = match axes.get(&counted.index).filter(|_| verdict.basis.is_ok()) {
                Some(independence) => {
                    inside_axes.extend(flow::loops(&counted.body).iter().map(|inner| inner.index));
                    let why = match (independence, &verdict.basis) {
                        (Independence::Promised, _) => "as its directive says",
                        (_, Ok(Basis::Proven)) => "proven, for arrays that do not overlap",
                        _ => "if the sizes at each launch allow",
                    };
                    (Topic::Parallel, format!("runs in parallel ({why})"))
                }
                None => {
                    let why = why_in_order(verdict, inside_axes.contains(&counted.index), frame);
                    (Topic::Sequential, format!("runs in order: {why}"))
                }
            };
            tell(&counted.info.at, topic, format!("loop over `{name}` {text}"));
        }
        _ => {}
    });
    remarks
}

pub fn why_in_order(verdict: &Verdict, is_inside_axis: bool, frame: &Frame) -> String {
    match (&verdict.basis, verdict.ordered_total, verdict.reductions.first()) {
        (Err(why), ..) => why.clone(),
        _ if verdict.is_short => "it is short, and better unrolled".into(),
        (_, Some(var), _) if !is_inside_axis => format!(
            "that keeps the rounding of `{}`; a `loop` directive with a `reduction` would make it parallel",
            frame.name(var)
        ),
        (_, _, Some(total)) if is_inside_axis => {
            let name = frame.name(total.var);
            let total = if name.is_empty() { "a total".into() } else { format!("`{name}`") };
            format!("it reduces into {total} within one iteration of an outer loop")
        }
        _ if is_inside_axis => {
            "it shares values with the rest of the outer loop's iteration".into()
        }
        _ => "it leaves nothing for the device to do".into(),
    }
}

/// The reductions and private variables of a loop that the host launches.
pub fn scalars(top: &For, verdict: &Verdict, frame: &Frame) -> Vec<Remark> {
    let assigned = flow::assigned(&top.body);
    let mut remarks = Vec::new();
    for each in verdict.reductions.iter().filter(|each| assigned.contains(&each.var)) {
        let source = if verdict.inferred.contains(&each.var) { "inferred" } else { "declared" };
        let text = format!(
            "reduction({}:{}), {source}",
            each.op.ordering().symbol(),
            frame.name(each.var)
        );
        remarks.push(Remark::new(&top.info.at, Topic::Reduction, text));
    }
    let nest = [flow::loops(&top.body), vec![top]].concat();
    let is_private = |var: &&VarId| {
        verdict.reductions.iter().all(|each| each.var != **var)
            && nest.iter().all(|each| each.index != **var && each.info.name != frame.name(**var))
    };
    let scalars = assigned.iter().filter(is_private).map(|&var| frame.name(var));
    let arrays =
        flow::locals(&top.body).into_iter().map(|local| &frame.locals[local.index()].name[..]);
    if let Some(names) = names(arrays.chain(scalars)) {
        remarks.push(Remark::new(
            &top.info.at,
            Topic::Private,
            format!("private to each iteration: {names}"),
        ));
    }
    remarks
}

pub fn returned(frame: &Frame, vars: &Vars, at: &Span) -> Option<Remark> {
    let names = names(vars.iter().map(|&var| frame.name(var)))?;
    let text = format!("the host waits for the last value of {names}, which is read later");
    Some(Remark::new(at, Topic::Private, text))
}

pub fn plan(
    frame: &Frame,
    nests: usize,
    apart: &BTreeSet<(VarId, VarId)>,
    at: &Span,
) -> Vec<Remark> {
    let cut = (nests > 1)
        .then(|| format!("cut into {nests} kernels, so that its inner loops are parallel too"));
    let arrays = names(apart.iter().flat_map(|&(a, b)| [frame.name(a), frame.name(b)]));
    let fallback =
        arrays.map(|arrays| format!("fewer loops are parallel if any of {arrays} share an array"));
    cut.into_iter().chain(fallback).map(|text| Remark::new(at, Topic::Kernel, text)).collect()
}

pub fn kernel(kernel: &Kernel) -> Vec<Remark> {
    let remark = |topic, text| Remark::new(&kernel.at, topic, text);
    if kernel.axes.is_empty() {
        return vec![remark(Topic::Kernel, format!("kernel {}, in one thread", kernel.name))];
    }
    let axes = kernel.axes.iter().map(|axis| match &axis.count {
        Expr::Const(count) => format!("{} ({count})", axis.name),
        _ => axis.name.clone(),
    });
    let head = format!("kernel {}, over {}", kernel.name, axes.collect::<Vec<_>>().join(", "));
    let found = accesses(kernel);
    let stencils = reaches(kernel, &found).into_iter().map(
        |ArrayReach { array, is_write, reach, accesses }| {
            let deed = format!("{} {array}", if is_write { "writes" } else { "reads" });
            let subscript = |&(axis, (low, high)): &(usize, (i128, i128))| {
                let name = &kernel.axes[axis].name;
                let from =
                    |offset| if offset == 0 { name.clone() } else { format!("{name}{offset:+}") };
                if low == high { from(low) } else { format!("{}..{}", from(low), from(high)) }
            };
            let (text, unsubscripted) = match reach.as_deref() {
                None => (format!("{deed} in a pattern that is no plain stencil"), None),
                Some([]) => (format!("{deed} alike in every iteration"), None),
                Some(reach) => {
                    let subscripts = Vec::from_iter(reach.iter().map(subscript)).join(", ");
                    (format!("{deed} at [{subscripts}]"), Some(deed))
                }
            };
            Remark { unsubscripted, accesses, ..remark(Topic::Stencil, text) }
        },
    );
    let fusion = remark(Topic::Kernel, prospect_of_fusion(kernel).into());
    let strided =
        uncoalesced(kernel, &found).zip(kernel.axes.last()).map(|((arrays, better), inner)| {
            let (arrays, inner) = (Vec::from_iter(arrays).join(", "), &inner.name);
            let text = format!(
                "warning: uncoalesced: neighbours along `{inner}` lie far apart in {arrays}; \
             make `{better}` the innermost parallel loop"
            );
            remark(Topic::Warning, text)
        });
    [remark(Topic::Kernel, head), fusion].into_iter().chain(stencils).chain(strided).collect()
}

/// The rest depends on the sizes and on the launches around it, which only a run can tell.
fn prospect_of_fusion(kernel: &Kernel) -> &'static str {
    let mut prospect =
        "may be fused with its neighbours and over time; `run --report` says how deep";
    walk(&kernel.body, &mut |stmt| match stmt {
        Stmt::Atomic { .. } => prospect = "is not fused: it has an atomic update",
        Stmt::Loop { .. } => prospect = "is not fused: it has an inner loop with no fixed count",
        _ => {}
    });
    prospect
}

/// `None` if only temporaries are among them.
fn names<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    let names: BTreeSet<_> =
        names.filter(|name| !name.is_empty()).map(|name| format!("`{name}`")).collect();
    (!names.is_empty()).then(|| Vec::from_iter(names).join(", "))
}
