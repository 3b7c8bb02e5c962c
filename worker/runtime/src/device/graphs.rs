//! Sends a sequence of launches that keeps coming back as one CUDA graph.
//!
//! The driver takes several microseconds for each launch, which is longer than a kernel runs on a
//! small grid. It takes about half as long for a whole graph.

use std::hash::{BuildHasher, Hash};

use anyhow::Result;
use halocline_codegen::gpu::Geometry;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// A graph of fewer launches saves nothing, unless the host waits for its results. One that has
/// come less often may never pay for its making.
const LEAST_LAUNCHES: usize = 3;
const SIGHTINGS: usize = 3;
/// Arrays take turns with their spares, so one sequence comes with several sets of addresses.
const MAX_GRAPHS: usize = 8;
const MAX_SEQUENCES: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Launch {
    pub function: usize,
    pub geometry: Geometry,
    pub words: Vec<u64>,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Kernel,
    /// It takes the results of the launches before it to the host, and has other words every time.
    /// One that `is_early` may start before those have ended, and waits for that by itself.
    Delivery {
        is_early: bool,
    },
}

pub trait Driver {
    type Graph;
    fn launch(&self, launch: &Launch) -> Result<()>;
    /// Each launch waits for the one before it.
    fn make(&self, launches: &[Launch]) -> Result<Self::Graph>;
    /// It does not change what has been sent already.
    fn change(&self, graph: &Self::Graph, node: usize, launch: &Launch) -> Result<()>;
    fn send(&self, graph: &Self::Graph) -> Result<()>;
}

/// Launches that differ only in their words.
struct Sequence<G> {
    /// The digests of its last sets of words.
    recent: Vec<u64>,
    /// Each with the launches that it holds now.
    graphs: Vec<(G, Vec<Launch>)>,
}

pub struct Graphs<G>(FxHashMap<u64, Sequence<G>>);

impl<G> Graphs<G> {
    pub fn new() -> Graphs<G> {
        Graphs(FxHashMap::default())
    }

    pub fn send(&mut self, driver: &impl Driver<Graph = G>, launches: Vec<Launch>) -> Result<()> {
        let one_by_one = || launches.iter().try_for_each(|launch| driver.launch(launch));
        let kernels = launches.iter().take_while(|it| it.role == Role::Kernel).count();
        let has_results = kernels < launches.len();
        if kernels == 0 || kernels < LEAST_LAUNCHES && !has_results {
            return one_by_one();
        }
        if self.0.len() > MAX_SEQUENCES {
            self.0.clear();
        }
        let key = launches.iter().fold(0, |key, it| digest((key, it.function, it.geometry)));
        let new = || Sequence { recent: Vec::new(), graphs: Vec::new() };
        let Sequence { recent, graphs } = self.0.entry(key).or_insert_with(new);
        let changes =
            |held: &[Launch]| launches[..kernels].iter().zip(held).filter(|(a, b)| a != b).count();
        let fitting = graphs.iter().enumerate().filter(|(_, it)| it.1.len() == launches.len());
        let nearest = fitting.map(|(number, it)| (changes(&it.1), number)).min();
        let mut deserves_a_graph = false;
        if !matches!(nearest, Some((0, _))) {
            let words = digest(&launches[..kernels]);
            deserves_a_graph = recent.contains(&words) && graphs.len() < MAX_GRAPHS;
            recent.insert(0, words);
            recent.truncate(2 * MAX_GRAPHS);
        }
        match nearest {
            None if recent.len() < SIGHTINGS => one_by_one(),
            Some((_, number)) if !deserves_a_graph => {
                let (graph, held) = &mut graphs[number];
                for (node, (held, launch)) in held.iter_mut().zip(launches).enumerate() {
                    if *held != launch {
                        driver.change(graph, node, &launch)?;
                        *held = launch;
                    }
                }
                driver.send(graph)
            }
            _ => {
                let graph = driver.make(&launches)?;
                driver.send(&graph)?;
                graphs.push((graph, launches));
                Ok(())
            }
        }
    }
}

fn digest(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use super::*;

    #[derive(Default)]
    struct Recorder {
        run: RefCell<Vec<Launch>>,
        calls: Cell<usize>,
    }

    impl Driver for Recorder {
        type Graph = RefCell<Vec<Launch>>;

        fn launch(&self, launch: &Launch) -> Result<()> {
            self.send(&vec![launch.clone()].into())
        }

        fn make(&self, launches: &[Launch]) -> Result<Self::Graph> {
            self.calls.update(|calls| calls + launches.len());
            Ok(launches.to_vec().into())
        }

        fn change(&self, graph: &Self::Graph, node: usize, launch: &Launch) -> Result<()> {
            self.calls.update(|calls| calls + 1);
            graph.borrow_mut()[node] = launch.clone();
            Ok(())
        }

        fn send(&self, graph: &Self::Graph) -> Result<()> {
            self.calls.update(|calls| calls + 1);
            self.run.borrow_mut().extend(graph.borrow().iter().cloned());
            Ok(())
        }
    }

    /// The driver's calls in the last of 40 steps of so many kernels, given the word of each.
    fn calls(kernels: usize, has_results: bool, word: impl Fn(u64, usize) -> u64) -> usize {
        let (driver, mut graphs) = (Recorder::default(), Graphs::new());
        let geometry = Geometry { grid: [1; 3], threads: 32, shared_bytes: 0 };
        let launch = |function, word, role| Launch { function, geometry, words: vec![word], role };
        for step in 0..40 {
            let mut launches =
                Vec::from_iter((0..kernels).map(|it| launch(it, word(step, it), Role::Kernel)));
            launches
                .extend(has_results.then(|| launch(99, step, Role::Delivery { is_early: true })));
            driver.calls.set(0);
            graphs.send(&driver, launches.clone()).unwrap();
            assert_eq!(driver.run.take(), launches);
        }
        driver.calls.get()
    }

    #[test]
    fn a_step_whose_arrays_take_turns_is_one_call() {
        assert_eq!([1, 2, 6].map(|period| calls(10, false, |step, _| step % period)), [1; 3]);
    }

    #[test]
    fn a_scalar_that_changes_costs_a_call_for_each_launch_that_takes_it() {
        assert_eq!(calls(10, false, |step, launch| if launch % 5 == 0 { step } else { 0 }), 3);
    }

    #[test]
    fn a_delivery_costs_one_call_more() {
        assert_eq!([1, 10].map(|kernels| calls(kernels, true, |step, _| step % 2)), [2; 2]);
    }
}
