//! Builds generated code in the background, while the level below it runs.

mod ahead;
mod background;
mod cache;
mod delays;
mod tuner;
mod turns;

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock};
use std::time::SystemTime;

use anyhow::{Result, anyhow};
use halocline_codegen::Machine;
use halocline_codegen::fuse::{ForCrops, Form, Fused};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use background::{is_building, linger_at_exit, workers};
pub use cache::{Cache, cache_home, digest};
pub use delays::{holding_up, time_held_up};
pub use tuner::{Below, LAUNCH_COST, Patience, Pick, Tuner, WORTH_BUILDING};

use crate::config::Switches;
use crate::device::{Code, Device, Loader};
use background::Awaited;
use turns::Turns;

pub struct Source {
    pub entry: String,
    pub text: String,
    /// What its first launch costs the host, in cell updates.
    pub setup: u64,
}

/// Listing a tile takes the host as long as this many cell updates take a GPU. A long line has a million.
const CELLS_PER_TILE: u64 = 1 << 18;

impl Source {
    pub fn new(entry: &str, text: String) -> Source {
        Source { entry: entry.into(), text, setup: 0 }
    }
}

fn encoded(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("it has no sequence of unknown length")
}

/// Code that is, or will be, ready.
#[derive(Clone, Default)]
pub struct Build(Arc<OnceLock<Result<Code, String>>>);

impl Build {
    fn ready(code: Code) -> Build {
        Build(Arc::new(OnceLock::from(Ok(code))))
    }

    pub fn get(&self) -> Option<Result<&Code>> {
        Some(
            self.0.get()?.as_ref().map_err(|error| anyhow!("cannot build generated code: {error}")),
        )
    }

    pub fn wait(&self) -> Result<&Code> {
        holding_up(|| self.0.wait());
        self.get().expect("the build has ended")
    }
}

#[derive(Clone)]
pub struct Jit {
    loader: Arc<dyn Loader>,
    identity: String,
    cache: Arc<Cache>,
    builds: Arc<Mutex<HashMap<String, Build>>>,
    /// The sources of those that are not assembled yet.
    unbuilt: Arc<Mutex<HashMap<String, Arc<Source>>>>,
    /// What the cache is to get at the end, by key.
    unsaved: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    /// The key and entry of the code that has been looked for, in that order.
    asked: Arc<Mutex<Vec<(String, String)>>>,
    /// How many rivals may be built at a time.
    builders: usize,
    /// There are none while the program waits for all its code.
    turns: Option<Arc<Turns>>,
    is_cpu: bool,
    expects_crops: Arc<AtomicBool>,
    switches: Switches,
}

impl Jit {
    pub fn new(device: &dyn Device, switches: &Switches) -> Option<Jit> {
        let loader = device.loader()?;
        let is_cpu = matches!(device.machine(), Machine::Cpu { .. });
        let builders = std::thread::available_parallelism().map_or(1, |it| it.get().div_ceil(2));
        // A program that drives a GPU leaves the cores idle.
        let at_once = if is_cpu { builders } else { 2 * builders + 1 };
        Some(Jit {
            identity: loader.identity(),
            loader,
            cache: Arc::new(Cache::open(switches.cache_bytes)),
            builds: Arc::default(),
            unbuilt: Arc::default(),
            unsaved: Arc::default(),
            asked: Arc::default(),
            builders,
            turns: (!switches.wait_for_code).then(|| Arc::new(Turns::new(at_once))),
            is_cpu,
            expects_crops: Arc::default(),
            switches: switches.clone(),
        })
    }

    /// From now on, pipelines run the code that they have for cropped buffers. It serves others too.
    pub fn expect_crops(&self) {
        self.expects_crops.store(true, Ordering::Relaxed);
    }

    /// That code, if it is the one to run.
    pub fn for_crops<'a>(&self, fused: &'a Fused) -> Option<&'a String> {
        let Some(ForCrops::Pipeline(pipeline)) = &fused.for_crops else { return None };
        self.expects_crops.load(Ordering::Relaxed).then_some(&pipeline.source)
    }

    pub fn source_of(&self, fused: &Fused) -> Source {
        let tiles =
            if let Form::Tiles(tiles) = &fused.form { tiles.tiling.in_a_plane() } else { 0 };
        let text = self.for_crops(fused).unwrap_or(&fused.source).clone();
        Source { setup: tiles * CELLS_PER_TILE, ..Source::new(&fused.entry, text) }
    }

    /// Whether a program drives a GPU while its code is built. Tuning and building then give way to it.
    pub fn is_patient(&self) -> bool {
        !self.is_cpu && !self.switches.wait_for_code
    }

    /// Whether the program waits for all its code, as under test.
    pub fn waits_for_code(&self) -> bool {
        self.switches.wait_for_code
    }

    /// The cores that building can take without slowing the program. Kernels on a CPU leave none.
    pub fn spare_cores(&self) -> usize {
        if self.is_cpu { 0 } else { 2 * self.builders - 2 }
    }

    /// What this binary has worked out is of no use to another, whose generator may differ.
    fn key_of(&self, subject: &impl Hash) -> String {
        static BINARY: LazyLock<Option<(u64, SystemTime)>> = LazyLock::new(|| {
            let file = std::fs::metadata("/proc/self/exe").ok()?;
            Some((file.len(), file.modified().ok()?))
        });
        format!("{:032x}", digest(&(env!("CARGO_PKG_VERSION"), *BINARY, subject)))
    }

    /// What an earlier run has `remember`ed of this subject.
    pub fn recall<T: DeserializeOwned>(&self, subject: &impl Hash) -> Option<T> {
        holding_up(|| postcard::from_bytes(&self.cache.get(&self.key_of(subject))?).ok())
    }

    pub fn remember(&self, subject: &impl Hash, value: &impl Serialize) {
        self.cache.put(&self.key_of(subject), &encoded(value));
    }

    /// The same for a value that changes often. A run that is killed loses it.
    pub fn remember_at_end(&self, subject: &impl Hash, value: &impl Serialize) {
        self.unsaved.lock().expect("no holder panics").insert(self.key_of(subject), encoded(value));
    }

    pub fn end(&self) {
        let mut unsaved = self.unsaved.lock().expect("no holder panics");
        unsaved.drain().for_each(|(key, bytes)| self.cache.put(&key, &bytes));
    }

    /// `compute` must depend on nothing but the subject.
    pub fn memoised<T: Serialize + DeserializeOwned>(
        &self,
        subject: &impl Hash,
        compute: impl FnOnce() -> T,
    ) -> T {
        self.recall(subject).unwrap_or_else(|| {
            let value = holding_up(compute);
            self.remember(subject, &value);
            value
        })
    }

    /// Runs work in the background that exit waits a little for, as it does for a build.
    pub fn before_exit(&self, subject: &impl Hash, work: impl FnOnce() + Send + 'static) {
        let awaited = Awaited::new(&self.cache, &self.key_of(subject));
        self.in_background(move || {
            let _awaited = awaited;
            work();
        });
    }

    pub fn in_background(&self, work: impl FnOnce() + Send + 'static) {
        let gives_way = self.is_patient();
        background::in_background(move || {
            if gives_way {
                background::give_way();
            }
            work();
        });
    }

    fn builds(&self) -> MutexGuard<'_, HashMap<String, Build>> {
        self.builds.lock().expect("no holder panics")
    }

    fn unbuilt(&self) -> MutexGuard<'_, HashMap<String, Arc<Source>>> {
        self.unbuilt.lock().expect("no holder panics")
    }

    fn key(&self, source: &Source) -> String {
        let key = cache::key(&[&self.identity, &source.text]);
        if let Some(folder) = &self.switches.dump {
            let extension = if self.is_cpu { "c" } else { "ptx" };
            let path = folder.join(format!("{}-{}.{extension}", source.entry, &key[..12]));
            if let Err(error) =
                std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, &source.text))
            {
                eprintln!("halocline: cannot write {}: {error}", path.display());
            }
        }
        key
    }

    /// The code, if this run or an earlier one has built it.
    pub fn find(&self, source: &Source) -> Option<Build> {
        self.ask_for(&self.key(source), &source.entry)
    }

    fn ask_for(&self, key: &str, entry: &str) -> Option<Build> {
        self.note(key, entry);
        self.load(key, entry)
    }

    fn load(&self, key: &str, entry: &str) -> Option<Build> {
        if let Some(build) = self.builds().get(key) {
            return Some(build.clone());
        }
        let code = holding_up(|| self.loader.load(&self.cache.get_or_inherit(key)?, entry).ok())?;
        Some(self.builds().entry(key.into()).or_insert(Build::ready(code)).clone())
    }

    pub fn start(&self, source: Source) -> Build {
        self.build(source, None)
    }

    /// For code that the program can do without. It may have to wait for more urgent builds.
    pub fn start_in_turn(&self, source: Source, urgency: u64) -> Build {
        self.build(source, self.turns.clone().map(|turns| (turns, urgency)))
    }

    fn build(&self, source: Source, turn: Option<(Arc<Turns>, u64)>) -> Build {
        let key = self.key(&source);
        self.ask_for(&key, &source.entry).unwrap_or_else(|| {
            let build = Build::default();
            self.builds().insert(key.clone(), build.clone());
            let (jit, result, source) = (self.clone(), build.clone(), Arc::new(source));
            let awaited = Awaited::new(&self.cache, &key);
            self.unbuilt().insert(key.clone(), source.clone());
            self.in_background(move || {
                let turn = turn.as_ref().map(|(turns, urgency)| turns.wait(*urgency));
                let binary = jit.assemble(&key, &source.text);
                jit.unbuilt().remove(&key);
                // Loading waits for the GPU, which may be busy for long.
                drop((turn, awaited));
                let code = binary.and_then(|binary| jit.loader.load(&binary, &source.entry));
                let _ = result.0.set(code.map_err(|error| format!("{error:#}")));
            });
            build
        })
    }

    /// Another thread, rank or run may be at it already, and is then waited for.
    fn assemble(&self, key: &str, text: &str) -> Result<Vec<u8>> {
        let lock = self.cache.lock(key);
        if let Some(binary) = self.cache.get_or_inherit(key) {
            return Ok(binary);
        }
        let binary = self.loader.assemble(text, lock.as_ref().and_then(cache::Lock::bequest))?;
        self.cache.put_code(key, &binary);
        Ok(binary)
    }
}
