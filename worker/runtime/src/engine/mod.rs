//! Carries out commands on one rank's device. Every rank runs one, on the same commands.

mod adapted;
mod annexes;
mod bulk;
mod crops;
mod exchange;
mod extend;
mod forecast;
mod inspect;
mod issue;
mod loans;
mod memory;
mod moves;
mod nest;
mod outline;
mod packer;
mod parcels;
mod passes;
mod pump;
mod results;
mod rewritten;
mod routines;
mod run;
mod shapes;
mod tables;

use anyhow::Result;
use halocline_bundle::Bundle;
use halocline_codegen::Machine;
use halocline_ir::Kernel;
use halocline_plan::{BufferId, Directory, Piece, Topology};
use rustc_hash::FxHashMap;

pub(crate) use crate::profile::Trial;
pub use bulk::HostCopy;
pub use parcels::{Carrier, Parcel};
pub use shapes::{MANY_SHAPES, Shape, Shaped};

use crate::comm::Comm;
use crate::command::{Command, Launch};
use crate::config::{Options, Switches, TransportKind};
use crate::device::{self, Code, Device, Mark, Staging, Stream};
use crate::jit::Jit;
use crate::profile::Profile;
use crate::transport::Transports;
use exchange::Links;
use memory::Memory;

/// Generic PTX is assembled ahead of its use, and that of so many kernels is loaded too.
const LOADED_AHEAD: usize = 8;

pub struct Engine {
    pub bundle: &'static Bundle,
    /// The bundle's, and those that the program has had compiled since.
    pub kernels: Vec<&'static Kernel>,
    /// By kernel. The runtime's own have none.
    generic_ptx: Vec<Option<&'static str>>,
    pub options: Options,
    pub profile: Profile,
    comm: Comm,
    /// If the program calls MPI itself, each rank runs it alone, and this joins them.
    job: Option<Comm>,
    /// Then also the end of the last work on each buffer. A copy waits only for that.
    last_uses: FxHashMap<BufferId, Mark>,
    device: Box<dyn Device>,
    jit: Option<Jit>,
    topology: Topology,
    directory: Directory,
    /// The buffers that have cells on loan, each with the profile's row of the pass that took them.
    lent: FxHashMap<BufferId, usize>,
    memory: Memory,
    /// How often each buffer has been cropped for a new layout.
    times_cropped: FxHashMap<BufferId, u8>,
    /// What the host last uploaded to each small buffer.
    tables: FxHashMap<BufferId, Vec<u8>>,
    shapes: shapes::Shapes,
    inspections: inspect::Inspections,
    /// By kernel.
    generic: Vec<Option<Code>>,
    /// The kernels that are the runtime's own.
    builtins: std::ops::Range<usize>,
    /// By shape.
    nests: FxHashMap<usize, nest::Nest>,
    passes: Vec<std::sync::Arc<passes::Defined>>,
    adaptations: adapted::Adaptations,
    tile_lists: std::sync::Arc<std::sync::Mutex<tables::Tables>>,
    /// The end of each of the last launches.
    paces: std::collections::VecDeque<Mark>,
    issuer: issue::Issuer,
    results: results::Results,
    /// A lone rank has none.
    links: Option<Links>,
    parcels: parcels::Parcels,
    overlaps: bool,
    bulk_staging: Staging,
    /// Made for the first long copy.
    pump: Option<pump::Pump>,
}

impl Engine {
    pub fn new(
        bundle: &'static Bundle,
        mut options: Options,
        switches: &Switches,
        comm: Comm,
    ) -> Result<Engine> {
        let device = device::open(options.device, &comm, switches, &bundle.cpu_object)?;
        let kernels = bundle.program.kernels.len();
        let profile = Profile::new(&*device, &comm, &options)?;
        let (comm, job) = if bundle.uses_mpi { (comm.alone(), Some(comm)) } else { (comm, None) };
        if let Some(job) = &job {
            (options.ranks, options.grid) = (1, None);
            options.results.take_if(|_| job.rank > 0);
        }
        let far = job
            .as_ref()
            .map(|job| Transports::of_program(switches.transport, options.device, &*device, job));
        let far = far.transpose()?;
        let jit = Jit::new(&*device, switches);
        let links = (comm.ranks > 1)
            .then(|| Links::open(&*device, options.device, &comm, jit.as_ref(), switches));
        let links = links.transpose()?;
        let inspects = comm.ranks > 1 && comm.all(jit.is_some())?;
        let memory = Memory::new(&*device, switches.device_memory)?;
        let topology = Topology {
            ranks: comm.ranks,
            per_node: comm.per_node,
            device_bytes: comm.agree(|| memory.room())?,
            network_bytes_per_second: links
                .as_ref()
                .map_or(f64::MAX, |it| it.transports.network_bytes_per_second()),
            grid: options.grid,
        };
        let mut engine = Engine {
            bundle,
            kernels: bundle.program.kernels.iter().collect(),
            generic_ptx: (0..kernels).map(|it| bundle.ptx.get(it)?.as_deref()).collect(),
            profile,
            job,
            last_uses: FxHashMap::default(),
            jit,
            topology,
            directory: Directory::new(comm.rank, topology),
            lent: FxHashMap::default(),
            memory,
            times_cropped: FxHashMap::default(),
            tables: FxHashMap::default(),
            shapes: shapes::Shapes::default(),
            inspections: inspect::Inspections::new(inspects),
            generic: vec![None; kernels],
            builtins: bundle.ptx.len()..kernels,
            nests: FxHashMap::default(),
            passes: Vec::new(),
            adaptations: Default::default(),
            tile_lists: Default::default(),
            paces: Default::default(),
            issuer: issue::Issuer::new(device.machine(), &comm),
            results: results::Results::new(&*device)?,
            links,
            parcels: parcels::Parcels::new(far == Some(TransportKind::Direct)),
            overlaps: switches.overlaps,
            bulk_staging: Staging::new(),
            pump: None,
            options,
            comm,
            device,
        };
        let own = far.filter(|_| engine.has_peers_of_its_own()).map(|far| [far; 2]);
        engine.profile.transports =
            engine.links.as_ref().map(|links| links.transports.kinds).or(own);
        match (&engine.jit, engine.device.machine()) {
            (Some(jit), Machine::Gpu { .. }) => {
                let sources = (0..bundle.ptx.len().min(LOADED_AHEAD))
                    .filter_map(|kernel| engine.generic_source(kernel));
                sources.for_each(|source| drop(jit.start(source)));
                let role = (engine.comm.rank, engine.comm.ranks, engine.options.opt);
                let (kernels, machine) = (&bundle.program.kernels, engine.machine());
                let start = || forecast::Forecast::start(jit, kernels, machine, role);
                engine.shapes.forecast = jit.is_patient().then(start);
                jit.assemble_ahead(engine.generic_ptx.iter().skip(LOADED_AHEAD).flatten().copied());
            }
            (None, _) if engine.options.opt > 0 && engine.comm.rank == 0 => {
                let note = "no C compiler (clang or gcc) was found, so kernels run unspecialised, as with --opt 0";
                eprintln!("halocline: {note}");
                engine.profile.notes.add(&Default::default(), note.into());
            }
            _ => {}
        }
        Ok(engine)
    }

    /// Makes the calling thread ready to use the engine.
    pub fn enter(&self) -> Result<()> {
        self.device.enter()
    }

    pub fn machine(&self) -> Machine {
        self.device.machine()
    }

    pub fn shares_device(&self) -> bool {
        self.device.is_shared()
    }

    /// Whether the program exchanges messages with other ranks by itself.
    pub fn has_peers_of_its_own(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.ranks > 1)
    }

    pub fn jit(&self) -> Option<&Jit> {
        self.jit.as_ref()
    }

    pub fn passes_defined(&self) -> usize {
        self.passes.len()
    }

    /// Of all ranks together, if they are alike.
    pub fn free_bytes(&self) -> Result<u64> {
        Ok(self.memory.room().min(self.device.free_bytes()?) * self.comm.ranks as u64)
    }

    /// Whether every rank can be expected to find room for its share of a new buffer.
    pub fn has_room_for(&self, bytes: u64) -> Result<bool> {
        let share = bytes / self.comm.ranks as u64;
        let with_halos = if self.comm.ranks > 1 { share + share / 4 } else { share };
        // Asking the device takes a while, and others may have taken some of its memory.
        Ok(with_halos <= self.memory.room()
            && (bytes < 1 << 24 || with_halos <= self.device.free_bytes()?))
    }

    /// `actual` gives the buffer that the engines know for each that the launch names.
    pub fn shape(&mut self, launch: Launch, actual: impl Fn(BufferId) -> BufferId) -> Shaped {
        let contents = |buffer| self.tables.get(&actual(buffer)).map(Vec::as_slice);
        self.shapes.of(self.kernels[launch.kernel.index()], launch, contents)
    }

    /// Why a plan is to count on nothing that a launch of this shape does, if so.
    pub fn why_opaque(&self, shape: &Shape) -> Option<&'static str> {
        self.shapes.why_opaque(shape)
    }

    fn note_use(&mut self, buffers: &[BufferId]) -> Result<()> {
        if self.job.is_some() {
            let mark = self.device.mark(Stream::Main)?;
            self.last_uses.extend(buffers.iter().map(|&buffer| (buffer, mark.clone())));
        }
        Ok(())
    }

    /// The life of every rank but the first.
    pub fn serve(&mut self) -> Result<()> {
        loop {
            let command: Command = postcard::from_bytes(&self.comm.listen())?;
            let last = matches!(command, Command::Stop);
            // SAFETY: only rank 0 touches the host's copy.
            unsafe { self.perform(command, HostCopy::NONE) }?;
            if last {
                return Ok(());
            }
        }
    }

    /// # Safety
    /// As for `transfer`.
    unsafe fn perform(&mut self, command: Command, host: HostCopy) -> Result<Vec<u64>> {
        match command {
            Command::Create { buffer, bytes, origin, like } => {
                self.directory.create(buffer, bytes, like);
                // Only a buffer that may be laid out anew has to give up its memory in parts.
                let ranks =
                    (like.is_none() && self.comm.ranks > 1).then_some(self.comm.ranks as u64);
                self.memory.create(&*self.device, buffer, bytes, origin, ranks)?;
                like.into_iter().for_each(|like| self.memory.make_like(buffer, like));
                if self.comm.ranks == 1 {
                    self.memory.hold(&*self.device, buffer, &[Piece::run(0..bytes)])?;
                }
                self.note_use(&[buffer])?;
            }
            Command::Free(buffer) => {
                self.directory.remove(buffer);
                self.lent.remove(&buffer);
                self.times_cropped.remove(&buffer);
                self.tables.remove(&buffer);
                self.inspections.forget(buffer);
                self.last_uses.remove(&buffer);
                self.memory.free(&*self.device, buffer)?;
            }
            Command::Upload { buffer, runs, table } => {
                self.recall(buffer)?;
                // SAFETY: as the caller promises.
                self.timing_copy(buffer, false, |it| unsafe {
                    it.upload(buffer, &runs, table, host)
                })?
            }
            Command::Download { buffer, runs, is_settled } => {
                self.recall(buffer)?;
                // SAFETY: as the caller promises.
                self.timing_copy(buffer, is_settled, |it| unsafe {
                    it.download(buffer, &runs, is_settled, host)
                })?
            }
            Command::Launch(launch) => {
                let shaped = self.shape(launch, |buffer| buffer);
                self.launch(&shaped)?;
            }
            Command::Routine(routine) => self.call_routine(&routine)?,
            Command::Extend(more) => self.extend(halocline_bundle::decode(&more)?)?,
            Command::Define(definition) => self.define(definition)?,
            Command::Passes(passes) => {
                self.batch(passes.into_iter().map(|pass| (pass, None)).collect())?
            }
            Command::Discard => self.results.discard_newest(&*self.device, &self.comm)?,
            Command::Collect => return self.results.collect(&*self.device, &self.comm),
            Command::Finish => {
                self.device.mark(Stream::Main)?.wait()?;
                self.results.receive_sent(&*self.device, &self.comm)?;
                self.comm.gather((), |(), ()| {})?;
            }
            Command::Stop => {
                self.shapes.forecast.iter().for_each(|it| it.save());
                self.jit.iter().for_each(Jit::end);
                self.device.mark(Stream::Main)?.wait()?;
                self.results.receive_sent(&*self.device, &self.comm)?;
                self.profile.rank.halo_seconds = self.results.waited.get().as_secs_f64();
                self.profile.rank.peak_device_bytes = self.memory.peak;
                let (memory, device) = (&mut self.memory, &*self.device);
                let roofline = || memory.copy_rate(device, self.options.report.is_some());
                let comm = self.job.as_mut().unwrap_or(&mut self.comm);
                let written = self.profile.finish(
                    comm,
                    (self.bundle, &self.kernels),
                    &self.options,
                    roofline,
                );
                comm.stop()?;
                written?;
            }
        }
        Ok(Vec::new())
    }
}
