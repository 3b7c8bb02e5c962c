//! Questions put to the plans of every rank at once.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use halocline_codegen::access::{Access, Spread};
use halocline_ir::{Span, Ty};

use crate::{BufferId, Directory, Plan, Transfer, Unsplit, Work};

const BUFFERS: [BufferId; 2] = [BufferId(0), BufferId(1)];
const COLUMNS: i64 = 1000;
const ROW: u64 = 8 * COLUMNS as u64;

struct World(Vec<Directory>);

impl World {
    fn new(ranks: usize, rows: i64) -> World {
        let directory = |me| {
            let mut directory = Directory::new(me, ranks);
            for buffer in BUFFERS {
                directory.create(buffer, rows as u64 * ROW, None);
                directory.upload(buffer, 0..rows as u64 * ROW, false);
            }
            directory
        };
        World((0..ranks).map(directory).collect())
    }

    /// Also checks that each transfer is in the plans of both its ends.
    fn plan(&mut self, extents: &[i64], accesses: &[Access]) -> Vec<Plan> {
        let parallel = vec![true; extents.len()];
        let work = Work {
            key: BuildHasherDefault::<DefaultHasher>::new().hash_one(accesses),
            extents,
            parallel: &parallel,
            accesses,
            buffers: &BUFFERS,
            overwrites: false,
        };
        let plans: Vec<Plan> =
            self.0.iter_mut().map(|directory| (*directory.plan(work)).clone()).collect();
        for transfer in plans.iter().flat_map(|plan| &plan.transfers) {
            assert!(plans[transfer.from].transfers.contains(transfer));
            assert!(plans[transfer.to].transfers.contains(transfer));
        }
        plans
    }
}

/// `buffer[row + j][column + i]`, with `j` left out if there is one extent.
fn cell(buffer: usize, writes: bool, extents: &[i64], row: i64, column: i64) -> Access {
    Access {
        param: Some(buffer),
        buffer: Some(buffer),
        ty: Ty::F64,
        writes,
        atomic: false,
        certain: true,
        within: extents.iter().map(|&extent| 0..extent).collect(),
        offset: 8 * (row * COLUMNS + column),
        strides: [8 * COLUMNS, 8][2 - extents.len()..].to_vec(),
        spread: vec![],
        at: Span::default(),
    }
}

fn sweep(world: &mut World, rows: i64, reach: i64, from: usize, first_row: i64) -> Vec<Plan> {
    let extents = [rows - 2 * reach, COLUMNS - 2];
    let mut accesses = vec![cell(1 - from, true, &extents, first_row + reach, 1)];
    accesses.extend([0, 2 * reach].map(|row| cell(from, false, &extents, first_row + row, 1)));
    world.plan(&extents, &accesses)
}

fn received(plan: &Plan, me: usize) -> Vec<&Transfer> {
    plan.transfers.iter().filter(|transfer| transfer.to == me).collect()
}

#[test]
fn a_stencil_exchanges_its_reach_with_its_neighbours_only() {
    for (ranks, reach) in [(2, 1), (5, 3), (64, 2)] {
        let mut world = World::new(ranks, 1003);
        let plans = (0..4)
            .map(|step| sweep(&mut world, 1003, reach, step % 2, 0))
            .collect::<Vec<_>>()
            .pop()
            .unwrap();
        assert_eq!(
            plans.iter().map(|plan| plan.part.end - plan.part.start).sum::<i64>(),
            1003 - 2 * reach
        );
        for (me, plan) in plans.iter().enumerate() {
            let neighbours = usize::from(me > 0) + usize::from(me + 1 < ranks);
            assert_eq!(received(plan, me).len(), neighbours);
            for transfer in received(plan, me) {
                assert_eq!(transfer.from.abs_diff(me), 1);
                assert_eq!(transfer.bytes.end - transfer.bytes.start, reach as u64 * ROW - 16);
            }
            let rim = (plan.part.end - plan.part.start) - (plan.interior.end - plan.interior.start);
            assert_eq!(rim, neighbours as i64 * reach);
        }
    }
}

#[test]
fn with_fewer_rows_than_ranks_each_row_is_computed_once() {
    let plans = sweep(&mut World::new(7, 4), 4, 1, 0, 0);
    let axis = plans[0].axis.clone().unwrap();
    let indices: Vec<i64> = plans.iter().flat_map(|plan| plan.part.clone()).collect();
    assert_eq!(indices, (0..[2, COLUMNS - 2][axis]).collect::<Vec<_>>());
}

#[test]
fn each_component_is_split_over_all_ranks() {
    let plans = sweep(&mut World::new(4, 3 * 100), 100, 1, 0, 100);
    assert_eq!(
        plans.iter().map(|plan| plan.part.clone()).collect::<Vec<_>>(),
        [0..24, 24..49, 49..74, 74..98]
    );
}

#[test]
fn periodic_ghost_rows_take_one_exchange_between_the_ends() {
    let mut world = World::new(4, 100);
    sweep(&mut world, 100, 1, 1, 0);
    let rows = [(true, 0), (false, 98), (true, 99), (false, 1)];
    let plans =
        world.plan(&[COLUMNS], &rows.map(|(writes, row)| cell(0, writes, &[COLUMNS], row, 0)));
    assert_eq!(plans.iter().map(|plan| plan.part.end).collect::<Vec<_>>(), [1, 0, 0, 1]);
    assert_eq!(
        plans.iter().map(|plan| plan.counts).collect::<Vec<_>>(),
        [true, false, false, false]
    );
    assert!(plans[1].transfers.is_empty() && plans[2].transfers.is_empty());
}

#[test]
fn an_indirect_write_runs_on_one_rank_which_gathers_the_buffer() {
    let mut write = cell(0, true, &[COLUMNS], 0, 0);
    write.spread.push(Spread { stride: 8, bounds: Ty::I32.int_range() });
    let plans = World::new(3, 30).plan(&[COLUMNS], &[write]);
    assert!(matches!(plans[0].axis, Err(Unsplit::ScatteredWrite { buffer: Some(0), .. })));
    let gathered: u64 = received(&plans[0], 0).iter().map(|t| t.bytes.end - t.bytes.start).sum();
    assert_eq!(gathered, 20 * ROW);
}
