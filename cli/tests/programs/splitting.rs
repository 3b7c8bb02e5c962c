//! What a step sends between ranks, and what each rank holds. Every run must print the serial build's output.

use serde_json::Value;

use crate::harness::{Program, Setting, cpu, simulated, wants_all};

#[track_caller]
fn ranks_of(program: &Program, setting: Setting, expected: &str) -> Vec<Value> {
    assert_eq!(program.fault(setting, expected), None);
    program.profile()["ranks"].as_array().unwrap().clone()
}

fn each(ranks: &[Value], member: &str) -> impl Iterator<Item = u64> {
    ranks.iter().map(move |rank| rank[member].as_u64().unwrap())
}

/// On 4 ranks, a step of a program in tests/splitting sends at most `most` bytes.
fn sends(name: &str, most: u64, other: Setting) {
    let program = Program::at(&format!("tests/splitting/{}", name.replace('_', "-")));
    program.build();
    let expected = program.expected();
    let six = ranks_of(&program, cpu(4, 0), &expected);
    assert_eq!(program.run(cpu(4, 0), &[("STEPS", "8")]).status, Some(0));
    let eight = program.profile()["ranks"].as_array().unwrap().clone();
    let [six, eight] = [six, eight].map(|ranks| each(&ranks, "halo_bytes_sent").sum::<u64>());
    assert!((1..=2 * most).contains(&(eight - six)), "{} bytes a step", (eight - six) / 2);

    let all =
        (0..4).flat_map(|opt| [cpu(3, opt), simulated(2, opt).on([2, 2, 2]), simulated(4, opt)]);
    for setting in all.filter(|_| wants_all()).chain([other]) {
        ranks_of(&program, setting, &expected);
    }
}

macro_rules! programs {
    ($($name:ident: $most:expr, $other:expr;)*) => {$(
        #[test]
        fn $name() {
            sends(stringify!($name), $most, $other);
        }
    )*};
}

// Four slabs have six faces between them, and a cell has 8 bytes.
programs! {
    flat_stages: 6 * 5 * 96 * 8, simulated(1, 3).on([2, 2, 1]);
    columns: 6 * 40 * 36 * 8, simulated(3, 1);
    line_solves: 2 * 30 * 40 * 40 * 8, cpu(1, 0).on([2, 2, 2]);
    listed_places: (6 * 200 + 2 * 40 + 2 * 50) * 8, simulated(3, 3);
    level_means: (6 * 48 * 64 + 48 * 1024 + 4 * 48) * 8, simulated(3, 1);
    sparse_ring: (4 * 77 + 40) * 8, simulated(3, 3);
    departures: 10 * 160 * 8, simulated(1, 1).on([2, 2, 1]);
}

/// The launches of kernels that are not fused, and those of fused ones.
fn lone_launches_and_passes(profile: &Value) -> [u64; 2] {
    [false, true].map(|is_fused| {
        let kernels = profile["kernels"].as_array().unwrap().iter();
        let own = kernels.filter(|it| (it["level"].as_u64() > Some(1)) == is_fused);
        own.map(|it| it["launches"].as_u64().unwrap()).sum()
    })
}

#[test]
fn probes_and_receivers_join_groups_and_travel_once() {
    let program = crate::fusion::solver("receivers_3d");
    let expected = program.expected();
    for setting in [simulated(2, 3), simulated(1, 2).on([2, 2, 1]), simulated(1, 3).on([2, 2, 2])] {
        ranks_of(&program, setting, &expected);
        let profile = program.profile();
        let [lone, passes] = lone_launches_and_passes(&profile);
        assert!(lone < 5 && passes <= 45, "with {setting}: {}", profile["kernels"]);
        // An array may be laid out once. The conditional probe also gets its old values, twice.
        for (array, times) in [("pairs", 2), ("crests", 4), ("line", 2), ("plane", 2)] {
            let sends = profile["sends"].as_array().unwrap().iter();
            let sends = Vec::from_iter(sends.filter(|it| it["array"] == array).cloned());
            let most = times * each(&sends, "array_bytes").max().unwrap_or(0);
            let (bytes, exchanges) =
                (each(&sends, "bytes").sum::<u64>(), each(&sends, "launches").sum::<u64>());
            assert!(bytes <= most && exchanges <= 6, "with {setting}: {sends:?}");
        }
    }
    ranks_of(&program, cpu(3, 3), &expected);
}

#[test]
fn short_lists_of_sources_and_receivers_join_groups() {
    let program = crate::fusion::solver("listed");
    let expected = program.expected();
    ranks_of(&program, cpu(3, 2), &expected);
    for setting in [simulated(1, 2), simulated(1, 2).on([2, 2, 1])] {
        ranks_of(&program, setting, &expected);
        let profile = program.profile();
        let [lone, _] = lone_launches_and_passes(&profile);
        assert!(lone < 10, "with {setting}: {}{}", profile["kernels"], profile["notes"]);
        let sends = profile["sends"].as_array().unwrap().iter();
        let sends = Vec::from_iter(sends.filter(|it| it["array"] == "traces").cloned());
        assert!(each(&sends, "bytes").sum::<u64>() <= 2 * 32 * 8 * 4, "with {setting}: {sends:?}");
    }
}

#[test]
fn a_small_array_that_a_group_looks_up_goes_to_each_rank_when_it_changes() {
    let program = crate::fusion::solver("materials");
    ranks_of(&program, simulated(1, 3).on([2, 2, 1]), &program.expected());
    let profile = program.profile();
    assert!(lone_launches_and_passes(&profile)[0] < 10, "{}", profile["kernels"]);
    let sends = profile["sends"].as_array().unwrap().iter();
    let sends = Vec::from_iter(sends.filter(|it| it["array"] == "conductivity").cloned());
    // It changes three times, and each rank lacks three quarters.
    assert_eq!(each(&sends, "bytes").sum::<u64>(), 3 * 3 * 3000 * 8);
}

/// The bytes that 4 ranks send in a whole run, and the largest share that one holds of what a lone rank does.
fn workload(name: &str, flags: &[&str]) -> (u64, f64) {
    let program = Program::at(&format!("tests/workloads/{name}"));
    assert_eq!(program.try_build(flags).status, Some(0));
    let expected = program.run(cpu(1, 0), &[]).stdout;
    let alone = program.profile()["ranks"][0]["peak_device_bytes"].as_f64().unwrap();
    let ranks = ranks_of(&program, cpu(4, 0), &expected);
    let most = each(&ranks, "peak_device_bytes").max().unwrap();
    (each(&ranks, "halo_bytes_sent").sum(), most as f64 / alone)
}

#[test]
fn a_workload_sends_its_halos_and_holds_its_share() {
    // The second number allows for laying the arrays out once.
    for (name, size, each_step, once) in [
        ("euler2d", 200, 210_000, 50_000),
        ("weather3d", 48, 450_000, 1_100_000),
        ("sparse_cg", 24, 30_000, 20_000),
        ("multigrid3d", 64, 1_800_000, 200_000),
    ] {
        let (sent, share) = workload(name, &[&format!("-DN={size}"), "-DSTEPS=10"]);
        assert!(sent <= 10 * each_step + once && share < 0.4, "{name}: {sent} bytes, {share}");
    }
}

#[test]
#[ignore = "it takes minutes: run `make soak`"]
fn soak_every_workload_gives_one_ranks_bits_however_it_is_split() {
    for folder in std::fs::read_dir(crate::harness::repository().join("tests/workloads")).unwrap() {
        let Some(folder) = Some(folder.unwrap().path()).filter(|path| path.is_dir()) else {
            continue;
        };
        let program = Program::at(folder.to_str().unwrap());
        program.build();
        for opt in [1, 3] {
            let blocks = [[2, 2, 1], [2, 2, 2]].map(|grid| cpu(1, opt).on(grid));
            for setting in [2, 3, 4].map(|ranks| cpu(ranks, opt)).into_iter().chain(blocks) {
                ranks_of(&program, setting, &program.expected());
            }
        }
    }
}
