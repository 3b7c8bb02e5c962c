use halocline_ir::{Axis, Expr, Frame, Independence, Kernel, ReduceOp, Reduction, Span, Stmt, Ty};

use super::*;
use crate::specialise::{Arg, specialise};

const GPU: Machine = Machine::Gpu { processors: 132, shared_bytes: 200 << 10, copies_ahead: true };

/// A launch over a grid of `size`², less `margin` cells at each edge. In `b = a+ c`, it writes `b`
/// from a star of `a` and from `c`. With no array on the left it takes a maximum, and with a `?`
/// nothing is known of it.
fn node(line: u32, size: i64, margin: i64, text: &str) -> Node {
    let (mut frame, at) = (Frame::default(), Span { line, ..Span::default() });
    let mut names = Vec::from_iter(text.bytes().filter(u8::is_ascii_lowercase));
    names.sort();
    names.dedup();
    let params = Vec::from_iter(names.iter().map(|_| frame.new_var("", Ty::Ptr)));
    let axes = [(); 2].map(|()| Axis {
        index: frame.new_var("", Ty::I64),
        count: Expr::i64(size - 2 * margin),
        name: String::new(),
        at: at.clone(),
        independence: Independence::Promised,
    });
    let found = frame.new_var("", Ty::F64);
    let cell = |name: &str, distance: i64| {
        let base = frame.read(params[names.binary_search(&name.as_bytes()[0]).unwrap()]);
        let [j, i] = [0, 1].map(|axis| frame.read(axes[axis].index) + margin);
        base.offset((j * size + i + distance) * 8)
    };
    let (written, read) = text.trim_end_matches('?').split_once('=').unwrap();
    let cells = read.split_whitespace().flat_map(|name| {
        let distances = if name.ends_with('+') { vec![-size, -1, 1, size] } else { vec![0] };
        distances.into_iter().map(move |distance| (name, distance))
    });
    let sum = cells
        .map(|(name, by)| Expr::load(Ty::F64, cell(name, by), at.clone()))
        .reduce(|a, b| a + b);
    let (stmt, reductions) = match written {
        "" => {
            (Stmt::Assign(found, sum.unwrap()), vec![Reduction { var: found, op: ReduceOp::Max }])
        }
        name => (Stmt::store(cell(name, 0), sum.unwrap(), at.clone()), Vec::new()),
    };
    let args = Vec::from_iter((0..names.len()).map(|buffer| Arg::Pointer {
        buffer,
        offset: 0,
        table: None,
    }));
    let (name, axes, body) = (format!("k{line}"), axes.into(), vec![stmt]);
    let kernel = Kernel { name, at: at.clone(), frame, params, axes, reductions, body };
    let specialised = Arc::new(specialise(&kernel, &args).0);
    let known = Known { digest: line.into(), specialised, is_parallel: true };
    Node {
        at,
        code: if text.ends_with('?') { Err("it is opaque") } else { Ok(known) },
        buffers: names.iter().map(|name| usize::from(name - b'a')).collect(),
        written: names.iter().map(|&name| written.starts_with(char::from(name))).collect(),
    }
}

/// The launches are on lines 1, 2, …, and all are due.
fn graph(size: i64, launches: &[(i64, &str)]) -> Graph {
    let nodes = (1..).zip(launches).map(|(line, &(margin, text))| node(line, size, margin, text));
    let (count, sizes) = (launches.len(), vec![(8 * size * size) as u64; 8]);
    Graph { nodes: nodes.collect(), due: count, issued: count, sizes, freed: Vec::new() }
}

fn followed_by(graph: &Graph, next: &Graph, is_issued: bool) -> Graph {
    graph.followed_by(next, &Vec::from_iter((0..8).map(Some)), is_issued)
}

const TARGET: Target =
    Target { machine: GPU, ranks: 1, may_crop: false, spans_steps: true, insists: false, ways: 2 };

fn plan(graph: &Graph) -> Plan {
    Partitioner::new(TARGET).partition(graph)
}

#[track_caller]
fn check(graph: &Graph, expected: &str) {
    assert_eq!(plan(graph).display(graph).to_string(), expected);
}

#[test]
fn a_launch_that_does_not_suit_is_a_group_of_one_and_no_veto() {
    let graph =
        graph(4096, &[(1, "b = a+"), (2, "c = b+"), (0, "d = c?"), (0, "e = d"), (0, "f = e d")]);
    check(&graph, "[1 2] tiles\n[3] alone\n[4 5] merged\n");
    assert_eq!(plan(&graph).groups[1].obstacle.as_ref().unwrap().reason, "it is opaque");
}

#[test]
fn small_launches_share_one_block() {
    check(&graph(40, &[(1, "b = a+"), (1, "a = b+"), (1, "c = a+")]), "[1 2 3] chained\n");
}

#[test]
fn scratch_is_what_a_later_launch_overwrites_whole_and_unread() {
    let step = graph(4096, &[(1, "b = a+"), (2, "c = b+")]);
    let then = |next| followed_by(&step, &graph(4096, next), true);
    check(&then(&[(1, "b = c")]), "[1 2] tiles, buffers [1] not stored ever\n");
    let at_the_edges = "[1 2] tiles, buffers [1] stored only at the edges\n";
    check(&then(&[(2, "b = c")]), at_the_edges);
    check(&then(&[(2, "d = b"), (1, "b = c")]), "[1 2] tiles\n");
    check(&then(&[(1, "b = c?")]), "[1 2] tiles\n");
    let in_part = |margin| [(3, "b = c"), (margin, "d = b"), (1, "b = c")];
    let [within, beyond] =
        [3, 2].map(|margin| followed_by(&step, &graph(4096, &in_part(margin)), true));
    check(&within, "[1 2] tiles, buffers [1] not stored ever\n");
    check(&beyond, at_the_edges);
    check(&Graph { freed: vec![1], ..step }, "[1 2] tiles, buffers [1] not stored ever\n");
}

#[test]
fn what_is_only_expected_to_be_overwritten_is_left_out_until_that_is_borne_out() {
    let step = graph(4096, &[(1, "b = a+"), (2, "a = b+"), (2, "= a")]);
    let expecting = followed_by(&step, &step, false);
    check(&expecting, "[1 2 3] tiles, buffers [1] not stored for now\n");
    let is_borne_out = |next| plan(&expecting).is_borne_out_by(&followed_by(&step, next, true));
    let (reading, idle) = (graph(4096, &[(1, "b = b")]), graph(4096, &[(0, "c = a")]));
    assert_eq!([&step, &reading, &idle].map(is_borne_out), [true, false, false]);
}

#[test]
fn a_group_stores_everything_if_a_later_launch_spoils_what_a_replay_needs() {
    let with = |last| {
        let step = graph(4096, &[(1, "b = a+"), (2, "c = b+"), (0, last)]);
        followed_by(&step, &step, false)
    };
    check(&with("c = c?"), "[1 2] tiles, buffers [1] not stored for now\n[3] alone\n");
    check(&with("a = c?"), "[1 2] tiles\n[3] alone\n");
}

#[test]
fn a_long_loop_is_cut_into_passes_of_several_steps_unless_that_is_ruled_out() {
    let mut graph = graph(4096, &[(1, "b = a+"), (1, "a = b")]);
    graph.nodes = graph.nodes.iter().cycle().take(200).cloned().collect();
    (graph.due, graph.issued) = (100, 200);
    let depths = |spans_steps| {
        let plan = Partitioner::new(Target { spans_steps, ..TARGET }).partition(&graph);
        assert_eq!(plan.groups.iter().map(|group| group.launches.len()).sum::<usize>(), 100);
        Vec::from_iter(plan.groups.into_iter().map(|group| graph.steps_in(group.launches)))
    };
    assert!(
        depths(true).iter().all(|&steps| steps >= 4)
            && depths(false).iter().all(|&steps| steps == 1)
    );
}

#[test]
fn a_pipeline_writes_in_place_what_no_other_tile_reads() {
    let graph = graph(4096, &[(1, "b = a+"), (2, "c = c b+"), (2, "a = c")]);
    let group = &plan(&graph).groups[0];
    let text = graph.subject(group, TARGET).0.describe(group.ways[0], GPU).unwrap();
    assert!(text.ends_with("in place: buffers [1, 2]\n"), "{text}");
}
