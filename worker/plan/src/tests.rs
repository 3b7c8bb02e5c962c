//! Questions put to the plans of every rank at once.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use halocline_codegen::access::{Access, Spread};
use halocline_codegen::specialise::{IndexBox, intersect, volume};
use halocline_ir::{Span, Ty};

use crate::families::Partition;
use crate::grid::{Grid, Ranks};
use crate::guess::Guess;
use crate::layout::Layout;
use crate::shape::Shape;
use crate::split::Split;
use crate::{BufferId, Directory, Piece, Plan, Reach, Tap, Topology, Transfer, Unsplit, Work};

const BUFFERS: [BufferId; 2] = [BufferId(0), BufferId(1)];

const CLUSTER: Topology =
    Topology { ranks: 4, per_node: 4, device_bytes: 0, network_bytes_per_second: 22e9, grid: None };

/// Two arrays of doubles with one shape.
struct World {
    shape: Vec<i64>,
    ranks: Vec<Directory>,
}

impl World {
    fn new(shape: &[i64], ranks: usize, grid: Option<[usize; 3]>) -> World {
        World::on(shape, Topology { ranks, grid, ..CLUSTER })
    }

    fn on(shape: &[i64], topology: Topology) -> World {
        let (ranks, bytes) = (topology.ranks, 8 * shape.iter().product::<i64>() as u64);
        let directory = |me| {
            let mut directory = Directory::new(me, topology);
            BUFFERS.into_iter().for_each(|buffer| directory.create(buffer, bytes, None));
            directory
        };
        World { shape: shape.into(), ranks: (0..ranks).map(directory).collect() }
    }

    fn strides(&self) -> Vec<i64> {
        (0..self.shape.len())
            .map(|axis| 8 * self.shape[axis + 1..].iter().product::<i64>())
            .collect()
    }

    /// The cell at `first` plus the iteration. The loops run along the last axes.
    fn cell(&self, buffer: usize, writes: bool, extents: &[i64], first: &[i64]) -> Access {
        let strides = self.strides();
        Access {
            param: Some(buffer),
            buffer: Some(buffer),
            ty: Ty::F64,
            writes,
            atomic: false,
            certain: true,
            within: extents.iter().map(|&extent| 0..extent).collect(),
            offset: first.iter().zip(&strides).map(|(index, stride)| index * stride).sum(),
            strides: strides[strides.len() - extents.len()..].to_vec(),
            spread: vec![],
            at: Span::default(),
        }
    }

    /// Also checks that both ends list each transfer, in the same order.
    fn plan(&mut self, extents: &[i64], accesses: &[Access], reaches: &[Reach]) -> Vec<Plan> {
        let parallel = vec![true; extents.len()];
        let key = BuildHasherDefault::<DefaultHasher>::new().hash_one((extents, accesses));
        let work = Work {
            key,
            extents,
            parallel: &parallel,
            accesses,
            buffers: &BUFFERS,
            reaches,
            spares: &Vec::from_iter(reaches.first().and(accesses[0].buffer)),
            ..Work::default()
        };
        let plans: Vec<Plan> =
            self.ranks.iter_mut().map(|rank| (*rank.plan(work)).clone()).collect();
        let mut ends: [BTreeMap<_, Vec<_>>; 2] = Default::default();
        for (rank, plan) in plans.iter().enumerate() {
            for (phase, transfers) in phases(plan).into_iter().enumerate() {
                for transfer @ &Transfer { from, to, .. } in transfers {
                    assert!(from != to && (from == rank || to == rank));
                    ends[usize::from(to == rank)]
                        .entry((phase, from, to))
                        .or_default()
                        .push(transfer);
                }
            }
        }
        assert_eq!(ends[0], ends[1]);
        let computed = plans.iter().flat_map(|plan| {
            plan.interior.iter().chain(&plan.rim).flat_map(|part| plan.iterations(part))
        });
        assert_eq!(
            computed.map(|part| volume(&part)).sum::<u64>(),
            extents.iter().product::<i64>() as u64
        );
        plans
    }

    /// A star, or with `corners` a box, from one array into the other.
    fn sweep(&mut self, reach: i64, corners: bool, from: usize) -> Vec<Plan> {
        let extents: Vec<i64> = self.shape.iter().map(|extent| extent - 2 * reach).collect();
        let centre = vec![reach; extents.len()];
        let mut accesses = vec![self.cell(1 - from, true, &extents, &centre)];
        for number in 0..3i64.pow(extents.len() as u32) {
            let first: Vec<i64> =
                (0..extents.len() as u32).map(|axis| number / 3i64.pow(axis) % 3 * reach).collect();
            if corners || first.iter().filter(|&&index| index != reach).count() <= 1 {
                accesses.push(self.cell(from, false, &extents, &first));
            }
        }
        self.plan(&extents, &accesses, &[])
    }

    fn steady_sweep(&mut self, reach: i64, corners: bool) -> Vec<Plan> {
        (0..3).map(|step| self.sweep(reach, corners, step % 2)).last().unwrap()
    }
}

/// Moves in two hops, halos, and returns.
fn phases(plan: &Plan) -> [Vec<&Transfer>; 4] {
    let hop =
        |number: usize| plan.moves.iter().filter_map(|it| it.hops.get(number)).flatten().collect();
    [hop(0), hop(1), plan.halos.iter().collect(), plan.returns.iter().collect()]
}

fn bytes_sent(plans: &[Plan]) -> u64 {
    plans.iter().flat_map(phases).flatten().map(|transfer| transfer.piece.bytes()).sum::<u64>() / 2
}

fn received(plan: &Plan, me: usize) -> impl Iterator<Item = &Transfer> {
    plan.halos.iter().filter(move |transfer| transfer.to == me)
}

fn sources(plan: &Plan, me: usize) -> Vec<usize> {
    let mut sources: Vec<usize> = received(plan, me).map(|transfer| transfer.from).collect();
    sources.dedup();
    sources
}

#[test]
fn slabs_exchange_the_reach_with_their_neighbours_only() {
    for (ranks, reach) in [(2, 1), (5, 3), (64, 2)] {
        let plans =
            World::new(&[1003, 1000], ranks, Some([ranks, 1, 1])).steady_sweep(reach, false);
        for (me, plan) in plans.iter().enumerate() {
            let neighbours: Vec<_> = (0..ranks).filter(|rank| rank.abs_diff(me) == 1).collect();
            assert_eq!(sources(plan, me), neighbours);
            let cells = neighbours.len() as u64 * (reach * (1000 - 2 * reach)) as u64;
            assert_eq!(
                received(plan, me).map(|transfer| transfer.piece.bytes()).sum::<u64>(),
                8 * cells
            );
            assert_eq!(plan.rim.iter().map(|part| volume(part)).sum::<u64>(), cells);
        }
    }
}

#[test]
fn only_a_box_needs_edges_and_corners() {
    for (corners, neighbours) in [(false, 6), (true, 26)] {
        let plans = World::new(&[60; 3], 27, Some([3; 3])).steady_sweep(1, corners);
        assert_eq!(sources(&plans[13], 13).len(), neighbours);
    }
}

#[test]
fn on_2560_ranks_every_needed_cell_arrives_and_no_other() {
    for shape in [&[8192, 8192, 8192][..], &[100_000, 5_000_000]] {
        let mut world = World::new(shape, 2560, None);
        let [_, plans] = [0, 1].map(|from| world.sweep(1, true, from));
        assert!(
            plans[0].grid.iter().filter(|&&ranks| ranks > 1).count() > 1,
            "{:?}",
            plans[0].grid
        );
        let inner: IndexBox = shape.iter().map(|extent| 0..extent - 2).collect();
        for (me, plan) in plans.iter().enumerate() {
            let part = plan.part.as_ref().unwrap();
            // The array's own rim was never written.
            let around: IndexBox =
                part.iter().map(|range| range.start - 1..range.end + 1).collect();
            let least = volume(&intersect(&around, &inner).unwrap()) - volume(part);
            let bytes: u64 = received(plan, me).map(|transfer| transfer.piece.bytes()).sum();
            assert!((least..=volume(&around) - volume(part)).contains(&(bytes / 8)), "rank {me}");
            assert!(phases(plan)[..2].iter().all(Vec::is_empty) && plan.returns.is_empty());
            assert!(10 * volume(plan.interior.as_ref().unwrap()) > 9 * volume(part));
        }
    }
}

#[test]
fn neighbours_take_as_many_tests_to_find_in_any_grid() {
    // On a torus, so that a corner's neighbours lie at the far ends.
    let tests = |side: usize, at: usize| {
        let (beside, tests) = ([side - 1, 0, 1].map(|step| (at + step) % side), Cell::new(0));
        let found = Grid::of([side; 3]).search((at * side + at) * side + at, &|ranks| {
            tests.set(tests.get() + 1);
            ranks.iter().all(|range| beside.iter().any(|it| range.contains(it)))
        });
        assert_eq!(found.len(), 27);
        tests.get()
    };
    assert_eq!(tests(8, 4), tests(1000, 617));
    assert_eq!(tests(8, 0), tests(1000, 0));
    assert_eq!(tests(8, 7), tests(1000, 999));
}

#[test]
fn a_search_finds_the_same_ranks_from_anywhere() {
    let wanted = [1, 17, 18, 64, 101, 134];
    let grid = Grid::of([9, 3, 5]);
    let holds = |ranks: &Ranks| {
        let inside = |place: Ranks| (0..3).all(|axis| ranks[axis].contains(&place[axis].start));
        wanted.iter().any(|&rank| inside(grid.place(rank).unwrap()))
    };
    for near in 0..140 {
        assert_eq!(grid.search(near, &holds), wanted);
    }
}

#[test]
fn the_grid_follows_the_array() {
    let grid = |shape: &[i64], ranks| World::new(shape, ranks, None).sweep(1, false, 0)[0].grid;
    assert_eq!(grid(&[16384, 16384], 4), [4, 1, 1]);
    assert_eq!(grid(&[40, 4_000_000], 8), [1, 1, 8]);
    assert_eq!(grid(&[2048; 3], 64)[2], 1);
    assert!(grid(&[2048; 3], 64)[1] > 1);
}

#[test]
fn long_rows_are_cut_only_if_memory_is_to_spare() {
    let row_cuts = |device_bytes| {
        let topology = Topology { ranks: 512, device_bytes, ..CLUSTER };
        World::on(&[1 << 17, 1 << 20], topology).sweep(1, false, 0)[0].grid[2]
    };
    assert!(row_cuts(80 << 30) > row_cuts(16 << 30));
}

#[test]
fn a_flat_loop_follows_blocks() {
    let mut world = World::new(&[256; 3], 64, Some([4; 3]));
    world.steady_sweep(1, false);
    let all = [256 * 256 * 256 - 1000];
    let copy = [world.cell(0, true, &all, &[0, 1, 7]), world.cell(1, false, &all, &[0, 1, 7])];
    let plans = world.plan(&all, &copy, &[]);
    assert!(plans.iter().all(|plan| plan.grid == [4; 3]));
    assert_eq!(bytes_sent(&plans), 0);
}

#[test]
fn an_axis_that_a_kernel_sweeps_is_not_cut() {
    let mut world = World::new(&[64, 100, 100], 4, None);
    let mut column =
        [world.cell(0, true, &[100, 100], &[]), world.cell(1, false, &[100, 100], &[])];
    column.iter_mut().for_each(|it| it.spread.push(Spread { stride: 80_000, bounds: (0, 63) }));
    column[0].certain = false;
    let mut step = || [world.sweep(1, false, 0), world.plan(&[100, 100], &column, &[])].concat();
    assert_eq!(step()[0].grid, [4, 1, 1]);
    let plans = [step(), step()][1].clone();
    assert!(plans.iter().all(|plan| plan.grid == [1, 4, 1]));
    assert_eq!(bytes_sent(&plans), 6 * 62 * 98 * 8);
}

#[test]
fn the_ranks_of_a_node_are_a_brick() {
    let grid = Grid { counts: [4, 6, 3], brick: [2, 2, 1] };
    let places = Vec::from_iter((0..72).map(|rank| grid.place(rank).unwrap().map(|it| it.start)));
    assert_eq!(places[4..8], [[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]]);
    assert!(places.into_iter().map(|place| grid.rank_at(place)).eq(0..72));
}

#[test]
fn each_component_is_split_over_all_ranks() {
    let mut world = World::new(&[3, 100, 1000], 4, None);
    let plans = world.plan(&[98, 998], &[world.cell(0, true, &[98, 998], &[1, 1, 1])], &[]);
    let rows: Vec<_> = plans.iter().map(|plan| plan.part.as_ref().unwrap()[0].clone()).collect();
    assert_eq!(rows, [0..24, 24..49, 49..74, 74..98]);
}

#[test]
fn a_new_layout_moves_only_the_cells_that_its_launch_leaves_or_reads() {
    let moved = |is_certain, reads: bool| {
        let mut world = World::new(&[2, 100, 1000], 2, None);
        world.plan(&[200_000], &[world.cell(0, true, &[200_000], &[])], &[]);
        let inner = [2, 98, 998];
        let write = Access { certain: is_certain, ..world.cell(0, true, &inner, &[0, 1, 1]) };
        let read = reads.then(|| Access { writes: false, ..write.clone() });
        bytes_sent(&world.plan(&inner, &Vec::from_iter([write].into_iter().chain(read)), &[])) / 8
    };
    let border = 100 * 1000 - 98 * 998;
    assert_eq!(
        [moved(true, false), moved(false, false), moved(true, true)],
        [border, 100_000, 100_000]
    );
}

#[test]
fn an_indirect_write_runs_on_one_rank_which_keeps_the_buffer() {
    let mut world = World::new(&[30, 1000], 3, None);
    world.steady_sweep(1, false);
    let mut write = world.cell(0, true, &[1000], &[]);
    write.spread.push(Spread { stride: 8, bounds: Ty::I32.int_range() });
    write.certain = false;
    let [first, second] = [(); 2].map(|()| world.plan(&[1000], std::slice::from_ref(&write), &[]));
    assert!(matches!(first[0].unsplit, Some(Unsplit::ScatteredWrite { buffer: Some(0), .. })));
    assert!(!phases(&first[0])[0].is_empty());
    assert_eq!(bytes_sent(&second), 0);
}

/// Seen as rows alone, each rank's cells of the second array lie between the other's.
#[test]
fn a_pass_is_not_split_if_the_ranks_would_send_home_each_others_cells() {
    let (world, shape) = (World::new(&[13, 14, 52], 2, None), [13, 14, 52]);
    let layout = |[z, y]: [i64; 2], grid| Layout {
        guess: Guess { shape: Shape::new([1, z, y, 8 * 52]), cell: 8, weight: 1 },
        partition: Partition { grid: Grid::of(grid), cells: [z, y, 52] },
    };
    let work = Work {
        extents: &shape,
        parallel: &[true; 3],
        accesses: &[0, 1].map(|buffer| world.cell(buffer, true, &shape, &[])),
        buffers: &BUFFERS,
        reaches: &[Reach::default(); 2],
        ..Work::default()
    };
    let (levels, rows) = (layout([13, 14], [1, 2, 1]), layout([182, 1], [1, 1, 2]));
    assert_eq!(Split::new(work, &[levels, levels], 2).unsplit, None);
    let splits = [[levels, rows], [rows, levels]].map(|layouts| Split::new(work, &layouts, 2));
    let is_safe = |it: &Split| it.cut_axes().all(|axis| axis == 2);
    assert!(splits.iter().all(is_safe) && splits.iter().any(|it| it.unsplit.is_some()));
}

#[test]
fn a_periodic_pass_takes_its_halo_from_the_far_end() {
    let (mut world, shape) = (World::new(&[100, 1, 64], 4, None), [100, 1, 64]);
    let reach = Reach { offsets: [(-3, 3), (0, 0), (-3, 3)], periods: [Some(100), None, Some(64)] };
    let plans = [0, 1].map(|from| {
        let accesses =
            [world.cell(1 - from, true, &shape, &[]), world.cell(from, false, &shape, &[])];
        world.plan(&shape, &accesses, &[Reach::default(), reach])
    });
    let rows: Vec<_> =
        received(&plans[1][0], 0).flat_map(|transfer| transfer.piece.runs()).collect();
    assert_eq!(rows, [25 * 512..28 * 512, 97 * 512..100 * 512]);
}

#[test]
fn a_part_beyond_a_short_field_gets_its_whole_last_vector() {
    let (mut world, shape) = (World::new(&[1, 1, 64000], 4, None), [1, 1, 64000]);
    let plans = [(0, 64000), (1, 600)].map(|(from, cells)| {
        let read = world.cell(from, false, &[1, 1, cells], &[]);
        world.plan(&shape, &[world.cell(1 - from, true, &shape, &[]), read], &[Reach::default(); 2])
    });
    let bytes = Vec::from_iter(received(&plans[1][2], 2).flat_map(|it| it.piece.runs()));
    assert_eq!((bytes.len(), bytes[0].clone()), (1, 596 * 8..600 * 8));
}

/// Runs plans on memories in which a cell holds the number of the launch that last wrote it.
struct Model {
    world: World,
    /// By rank, and last the serial program's; then by buffer.
    memories: Vec<[Vec<u32>; 2]>,
}

impl Model {
    fn carry(&mut self, plans: &[Plan], phase: usize) {
        let before = self.memories.clone();
        for (rank, plan) in plans.iter().enumerate() {
            for Transfer { buffer, piece, from, to } in
                phases(plan)[phase].iter().copied().filter(|it| it.to == rank)
            {
                for run in piece.runs() {
                    let (cells, buffer) =
                        (run.start as usize / 8..run.end.div_ceil(8) as usize, buffer.0 as usize);
                    self.memories[*to][buffer][cells.clone()]
                        .copy_from_slice(&before[*from][buffer][cells]);
                }
            }
        }
    }

    fn check_reads(&self, rank: usize, parts: &[IndexBox], accesses: &[Access]) {
        for access in accesses.iter().filter(|access| !access.writes) {
            let [own, serial] = [rank, self.memories.len() - 1]
                .map(|rank| &self.memories[rank][access.buffer.unwrap()]);
            for cell in parts.iter().flat_map(|part| cells(access, part)) {
                assert_eq!(own[cell], serial[cell], "rank {rank}, cell {cell}, {accesses:?}");
            }
        }
    }

    fn launch(&mut self, number: u32, extents: &[i64], accesses: &[Access]) {
        let plans = self.world.plan(extents, accesses, &[]);
        (0..2).for_each(|hop| self.carry(&plans, hop));
        let own = |rank: usize, parts: &[IndexBox]| {
            Vec::from_iter(parts.iter().flat_map(|part| plans[rank].iterations(part)))
        };
        let ranks = || plans.iter().enumerate();
        ranks().for_each(|(rank, plan)| {
            self.check_reads(rank, &own(rank, plan.interior.as_slice()), accesses)
        });
        self.carry(&plans, 2);
        ranks().for_each(|(rank, plan)| self.check_reads(rank, &own(rank, &plan.rim), accesses));
        let whole = vec![extents.iter().map(|&extent| 0..extent).collect()];
        let parts = ranks().map(|(rank, plan)| own(rank, plan.part.as_slice())).chain([whole]);
        for (memory, part) in self.memories.iter_mut().zip(parts) {
            for access in accesses.iter().filter(|access| access.writes) {
                for cell in part.iter().flat_map(|part| cells(access, part)) {
                    memory[access.buffer.unwrap()][cell] = number;
                }
            }
        }
        self.carry(&plans, 3);
    }
}

fn cells(access: &Access, part: &[Range<i64>]) -> Vec<usize> {
    let bytes =
        part.iter().zip(&access.strides).fold(vec![access.offset], |bytes, (range, stride)| {
            bytes
                .into_iter()
                .flat_map(|byte| range.clone().map(move |index| byte + index * stride))
                .collect()
        });
    bytes.into_iter().map(|byte| byte as usize / 8).collect()
}

#[test]
fn whatever_the_loops_each_rank_reads_what_the_serial_program_does() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..150 {
        let shape: Vec<i64> = (0..rng.usize(1..=3)).map(|_| rng.i64(3..20)).collect();
        let (grid, size) = ([(); 3].map(|()| rng.usize(1..=3)), shape.iter().product::<i64>());
        let (ranks, world) = (grid.iter().product(), rng.bool().then_some(grid));
        let memories = vec![[(); 2].map(|()| vec![0; size as usize]); ranks + 1];
        let mut model = Model { world: World::new(&shape, ranks, world), memories };
        for number in 1..20 {
            // Loops over some of the axes, in any order and direction, or one flat loop.
            let mut axes: Vec<(i64, i64)> =
                shape.iter().copied().zip(model.world.strides()).collect();
            rng.shuffle(&mut axes);
            axes.truncate(rng.usize(0..6));
            let axes = if rng.u8(0..5) == 0 { vec![(size, 8)] } else { axes };
            let extents: Vec<i64> = axes.iter().map(|axis| axis.0 - rng.i64(0..3)).collect();
            let mut access = |writes| {
                let mut access = model.world.cell(rng.usize(0..2), writes, &extents, &[]);
                access.strides = axes
                    .iter()
                    .map(|axis| if rng.u8(0..8) == 0 { -axis.1 } else { axis.1 })
                    .collect();
                let hull = access.hull();
                access.offset = 8 * rng.i64(-hull.start as i64 / 8..=size - hull.end as i64 / 8);
                access
            };
            let accesses = [true, false, false, false, number % 3 == 0].map(&mut access);
            model.launch(number, &extents, &accesses);
        }
    }
}

#[test]
fn only_what_goes_to_another_node_waits_for_the_network() {
    let send =
        |from, to, bytes| Transfer { buffer: BUFFERS[0], piece: Piece::run(0..bytes), from, to };
    let topology = Topology { ranks: 8, ..CLUSTER };
    let seconds = |transfers: &[Transfer]| topology.crossing_seconds(3, transfers);
    assert_eq!(seconds(&[send(3, 2, 1 << 20), send(4, 3, 1 << 20)]), 0.0);
    let [shallow, deep] = [1, 4].map(|steps| seconds(&[send(3, 4, steps << 16)]) / steps as f64);
    assert!(65536.0 / 22e9 < deep && deep < shallow);
}

/// Taps that go across an array in any way, and that meet, skip steps, or leave cells as they are.
#[test]
fn cells_that_taps_have_written_reach_their_homes() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..150 {
        let (shape, grid) =
            ([rng.i64(20..40), rng.i64(8..20)], [rng.usize(1..4), rng.usize(2..4), 1]);
        let (ranks, size) = (grid[0] * grid[1], shape[0] * shape[1]);
        let mut world = World::new(&shape, ranks, Some(grid));
        world.sweep(1, false, 0);
        let whole = 0..8 * size as u64;
        let homes = world.ranks[0].upload(BUFFERS[1], whole.clone(), false);
        world.ranks[1..]
            .iter_mut()
            .for_each(|rank| _ = rank.upload(BUFFERS[1], whole.clone(), false));
        let cells_of = |piece: &Piece| piece.runs().flatten().step_by(8).map(|it| it as usize / 8);
        // The last is the serial program's. What a rank is not home to starts as rubbish.
        let mut memories = vec![vec![-1; size as usize]; ranks + 1];
        for (rank, piece) in &homes {
            cells_of(piece)
                .for_each(|cell| (memories[*rank][cell], memories[ranks][cell]) = (0, 0));
        }
        let carry = |memories: &mut Vec<Vec<i64>>, lists: Vec<&[Transfer]>| {
            for (rank, list) in lists.iter().enumerate() {
                for it @ Transfer { piece, from, to, .. } in list.iter() {
                    assert!(lists[*from].contains(it) && lists[*to].contains(it));
                    let cells = cells_of(piece).filter(|_| *to == rank);
                    cells.for_each(|cell| memories[*to][cell] = memories[*from][cell]);
                }
            }
        };
        let taps = [(); 3].map(|()| {
            let (count, pitches) = (rng.i64(2..6), [8, 16, 8 * shape[1]]);
            let cells = Access {
                certain: rng.bool(),
                strides: vec![pitches[rng.usize(0..3)]],
                ..world.cell(1, true, &[count], &[0, rng.i64(0..shape[1])])
            };
            let (cut, first) = (rng.i64(1..count), rng.usize(0..ranks));
            let takers = [(first, 0..cut), ((first + 1) % ranks, cut..count)];
            let takers = takers.map(|(rank, own)| (rank, Vec::from([own]))).into();
            Tap {
                buffer: BUFFERS[1],
                cells: cells.into(),
                takers,
                moved: 0,
                step: pitches[rng.usize(0..3)],
            }
        });
        let mut cursor = 0;
        for number in 1..30 {
            cursor = if rng.u8(0..10) == 0 { rng.i64(0..=cursor) } else { (cursor + 1).min(12) };
            let tap = &taps[rng.usize(0..3)];
            let tap = Tap { moved: cursor * tap.step, ..tap.clone() };
            let lendings = Vec::from_iter(
                world.ranks.iter_mut().map(|it| it.lend(std::slice::from_ref(&tap))),
            );
            carry(&mut memories, lendings.iter().map(|it| &it.returns[..]).collect());
            carry(&mut memories, lendings.iter().map(|it| &it.advances[..]).collect());
            for (rank, own) in tap.takers.iter() {
                for cell in
                    cells(&tap.cells, own).into_iter().filter(|_| tap.cells.certain || rng.bool())
                {
                    let cell = cell + tap.moved as usize / 8;
                    (memories[*rank][cell], memories[ranks][cell]) = (number, number);
                }
            }
        }
        let returns = Vec::from_iter(world.ranks.iter_mut().map(|rank| rank.recall(BUFFERS[1])));
        carry(&mut memories, returns.iter().map(Vec::as_slice).collect());
        for (rank, piece) in &homes {
            assert!(cells_of(piece).all(|cell| memories[*rank][cell] == memories[ranks][cell]));
        }
    }
}
