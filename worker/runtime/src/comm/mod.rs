//! The messages between ranks. Nothing outside this folder calls MPI.
//!
//! Every wait polls, since Open MPI moves nothing while a rank is outside it.

mod cuda;
mod pulse;
mod world;

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use halocline_plan::{FAN_OUT, Rank};

pub use cuda::is_claimed as claims_cuda;
use pulse::Pulse;
pub use world::{Request, Tag, World, library_version};

pub struct Comm {
    /// With one rank, MPI is never started.
    world: Option<&'static World>,
    pulse: Option<Pulse>,
    /// For `MPI_Finalize`. A program with its own MPI may write its files from there, so it has no limit.
    last_patience: Option<Duration>,
    /// What is on its way up the tree, where it may not be taken for a while.
    rising: RefCell<Vec<(Request, Vec<u8>)>>,
    pub rank: Rank,
    pub ranks: usize,
    /// The ranks of this node, and this one's place among them.
    pub neighbours: Vec<Rank>,
    pub local_rank: usize,
    /// The ranks of rank 0's node.
    pub per_node: usize,
}

pub struct Announcement {
    requests: Vec<Request>,
    bytes: ManuallyDrop<Vec<u8>>,
}

impl Announcement {
    pub fn finish(mut self) {
        poll(|| self.requests.iter_mut().all(Request::is_done).then_some(()));
        drop(ManuallyDrop::into_inner(self.bytes));
    }
}

/// Longer than a batch of passes takes, even when several ranks share a card: a sleeper may wake a
/// millisecond late, and its device has nothing to do meanwhile.
const SPINNING: Duration = Duration::from_millis(30);

/// Spins while the wait is short, and then sleeps for a small share of the time waited.
pub fn poll<T>(mut ready: impl FnMut() -> Option<T>) -> T {
    thread_local! {
        /// Where other work wants the core, a yield gives it away for milliseconds. A sleeper
        /// gets it back at once.
        static CROWDED_UNTIL: Cell<Instant> = Cell::new(Instant::now());
    }
    let start = Instant::now();
    loop {
        if let Some(value) = ready() {
            return value;
        }
        let now = Instant::now();
        if now - start > SPINNING || now < CROWDED_UNTIL.get() {
            std::thread::sleep(
                ((now - start) / 32).min(Duration::from_micros(500)).max(Duration::from_micros(1)),
            );
        } else {
            std::thread::yield_now();
            if now.elapsed() > Duration::from_millis(1) {
                CROWDED_UNTIL.set(now + Duration::from_millis(50));
            }
        }
    }
}

impl Comm {
    /// With `shared`, the program calls MPI too. A rank that is silent for `patience` ends the job.
    pub fn start(ranks: usize, shared: bool, patience: Option<Duration>) -> Result<Comm> {
        let alone = Comm {
            world: None,
            pulse: None,
            last_patience: patience.filter(|_| !shared),
            rising: RefCell::default(),
            rank: 0,
            ranks,
            neighbours: vec![0],
            local_rank: 0,
            per_node: 1,
        };
        if ranks == 1 && !shared {
            return Ok(alone);
        }
        let world = World::start(ranks, shared)?;
        let rank = world.rank;
        let overdue = "the ranks have started, but have not reached each other";
        let help = "check MPI's choice of network, and any firewall between the nodes";
        let (nodes, host) = pulse::within(patience, (overdue, help), || world.meet())?;
        let on = |node: Rank| (0..ranks).filter(|&rank| nodes[rank] == node).collect::<Vec<_>>();
        let neighbours = on(nodes[rank]);
        Ok(Comm {
            world: Some(world),
            pulse: patience
                .filter(|_| ranks > 1)
                .map(|patience| Pulse::start(world, rank, ranks, host, patience)),
            rank,
            local_rank: neighbours.partition_point(|&other| other < rank),
            neighbours,
            per_node: on(0).len(),
            ..alone
        })
    }

    /// For a rank that runs a whole program by itself. It still shares its node.
    pub fn alone(&self) -> Comm {
        Comm {
            world: None,
            pulse: None,
            rising: RefCell::default(),
            rank: 0,
            ranks: 1,
            neighbours: self.neighbours.clone(),
            ..*self
        }
    }

    pub fn stop(&mut self) -> Result<()> {
        let Some(world) = self.world else { return Ok(()) };
        self.all_gather(())?;
        poll(|| self.rising.get_mut().iter_mut().all(|sent| sent.0.is_done()).then_some(()));
        self.pulse.take().into_iter().for_each(Pulse::stop);
        self.world = None;
        let overdue = "the program has finished, but `MPI_Finalize` has not returned";
        let help =
            "its output is complete, and the fault is MPI's: MPICH 4.0 has one over UCX's TCP";
        pulse::within(self.last_patience, (overdue, help), || world.stop())
    }

    /// A lone rank has none.
    pub fn world(&self) -> &'static World {
        self.world.expect("a lone rank has no peers")
    }

    /// As [`World::prepare_threads`].
    pub fn prepare_threads(&self, prepare: impl Fn() + Send + Sync + 'static) {
        if let Some(world) = self.world {
            world.prepare_threads(prepare);
        }
    }

    /// Returns once no rank will have to open another connection.
    pub fn connect_all(&self) -> Result<()> {
        self.world.into_iter().for_each(|world| world.connect_all(self.ranks));
        self.all(true).map(drop)
    }

    /// The values of the ranks of this node.
    pub fn on_node<T>(&self, value: T) -> Result<Vec<T>>
    where
        T: serde::Serialize + serde::de::DeserializeOwned,
    {
        let (bytes, others) = (postcard::to_stdvec(&value)?, || {
            self.neighbours.iter().filter(|&&it| it != self.rank)
        });
        // SAFETY: the bytes are freed only once the requests are done.
        let requests = others()
            .map(|&other| unsafe { self.world().start_send(other, Tag::Around, bytes.as_slice()) });
        let sending =
            Announcement { requests: requests.collect(), bytes: ManuallyDrop::new(bytes) };
        let received =
            Vec::from_iter(others().map(|&other| self.world().receive(other, Tag::Around)));
        sending.finish();
        Ok(received
            .iter()
            .map(|bytes| postcard::from_bytes(bytes))
            .chain([Ok(value)])
            .collect::<Result<_, _>>()?)
    }

    fn children(&self) -> Range<Rank> {
        let first = self.rank * FAN_OUT + 1;
        first.min(self.ranks)..(first + FAN_OUT).min(self.ranks)
    }

    /// Rank 0's half of a broadcast. The others may be waiting for something else of it first.
    pub fn start_announcing(&self, bytes: Vec<u8>) -> Announcement {
        // SAFETY: the bytes are freed only once the requests are done.
        let send = |child| unsafe { self.world().start_send(child, Tag::Down, bytes.as_slice()) };
        Announcement {
            requests: self.children().map(send).collect(),
            bytes: ManuallyDrop::new(bytes),
        }
    }

    /// The other ranks' half.
    pub fn listen(&self) -> Vec<u8> {
        let bytes = self.world().receive((self.rank - 1) / FAN_OUT, Tag::Down);
        self.start_announcing(bytes.clone()).finish();
        bytes
    }

    /// Gives every rank the value that rank 0 decides on.
    pub fn agree<T>(&self, decide: impl FnOnce() -> T) -> Result<T>
    where
        T: serde::Serialize + serde::de::DeserializeOwned,
    {
        if self.rank > 0 {
            return Ok(postcard::from_bytes(&self.listen())?);
        }
        let value = decide();
        self.start_announcing(postcard::to_stdvec(&value)?).finish();
        Ok(value)
    }

    /// Tells every rank whether something holds on all.
    pub fn all(&self, holds: bool) -> Result<bool> {
        let holds = self.gather(holds, |all, one| *all &= one)?;
        self.agree(|| holds)
    }

    /// Gives every rank the values of all, in their order.
    pub fn all_gather<T>(&self, value: T) -> Result<Vec<T>>
    where
        T: serde::Serialize + serde::de::DeserializeOwned,
    {
        let mut values = vec![(self.rank, value)];
        for child in self.children() {
            values
                .extend(postcard::from_bytes::<Vec<_>>(&self.world().receive(child, Tag::Around))?);
        }
        let mut bytes = postcard::to_stdvec(&values)?;
        if let Some(parent) = self.rank.checked_sub(1).map(|before| before / FAN_OUT) {
            self.world().send(parent, Tag::Around, &bytes);
            bytes = self.world().receive(parent, Tag::Around);
            values = postcard::from_bytes(&bytes)?;
        }
        self.children().for_each(|child| self.world().send(child, Tag::Around, &bytes));
        values.sort_by_key(|value| value.0);
        Ok(values.into_iter().map(|value| value.1).collect())
    }

    /// Merges a value from every rank. Only rank 0 gets the whole.
    pub fn gather<T>(&self, mut value: T, merge: impl Fn(&mut T, T)) -> Result<T>
    where
        T: serde::Serialize + serde::de::DeserializeOwned,
    {
        for child in self.children() {
            merge(&mut value, postcard::from_bytes(&self.world().receive(child, Tag::Up))?);
        }
        if self.rank > 0 {
            let (bytes, mut rising) = (postcard::to_stdvec(&value)?, self.rising.borrow_mut());
            // SAFETY: the bytes are kept until the request is done.
            rising.push((
                unsafe {
                    self.world().start_send((self.rank - 1) / FAN_OUT, Tag::Up, bytes.as_slice())
                },
                bytes,
            ));
            rising.retain_mut(|sent| !sent.0.is_done());
        }
        Ok(value)
    }
}
