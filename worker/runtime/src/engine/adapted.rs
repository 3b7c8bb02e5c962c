//! Makes a pass and the crops of its buffers suit each other.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use halocline_codegen::crop::Crop;
use halocline_codegen::fold::Fold;
use halocline_codegen::fuse::{
    CroppedPipeline, Footprint, ForCrops, Form, Fused, Nest, Periods, View, view_words,
};
use halocline_codegen::gpu::{Mapping, mappings, specialised_ptx};
use halocline_codegen::partition::specialise_joined;
use halocline_codegen::specialise::{IndexBox, Specialised, intersect, shifted};
use halocline_ir::Kernel;
use halocline_plan::{BufferId, Plan, Reach};
use rustc_hash::FxHashMap;

use super::Engine;
use super::rewritten::Rewriting;
use crate::command::Pass;
use crate::device::Code;
use crate::jit::{Build, Source, holding_up};

/// A pipeline that has run so often is past its trials, and gets code with its crops as constants.
const SETTLED_RUNS: u32 = 12;

#[derive(Default)]
pub struct Adapted {
    /// All that the code takes of the pass.
    pub words: Vec<u64>,
    pub joined: Option<Arc<Joined>>,
    /// What runs in place of the pass's own.
    pub code: Option<Code>,
}

/// A rank's part of the launches that a pass has joined into one nest.
pub struct Joined {
    pub rewriting: Rewriting,
    pub mapping: Mapping,
    pub kernel: Specialised,
    code: Code,
}

/// A pass, a plan's part and fold, and the buffers' crops.
type JoinedKey = (usize, Option<IndexBox>, Option<Fold>, Vec<Crop>);

/// It starts once its source has been generated.
type LateBuild = OnceLock<Option<Build>>;

#[derive(Default)]
pub struct Adaptations {
    joined: FxHashMap<JoinedKey, Arc<Joined>>,
    /// By pass and the words for its crops: its runs, and then its code.
    settled: FxHashMap<(usize, Vec<u64>), (u32, Arc<LateBuild>)>,
}

impl Engine {
    /// The plan must have been prepared. A pipeline's own code may be one that `is_for_crops`.
    pub(super) fn adapt(
        &mut self,
        pass: &Pass,
        fused: &Fused,
        is_for_crops: bool,
        plan: &Plan,
    ) -> Result<Adapted> {
        let Some(part) = &plan.part else { return Ok(Adapted::default()) };
        let mut adapted = Adapted::default();
        match (&fused.for_crops, &fused.form, fused.grid()) {
            (Some(ForCrops::Pipeline(pipeline)), _, Some((origin, footprints, periods)))
                if is_for_crops =>
            {
                let inputs = fused.signature.inputs.iter().zip(&pass.buffers);
                let looked_up = inputs.filter(|it| fused.signature.scattered.contains(it.0));
                self.store_whole(&Vec::from_iter(looked_up.map(|it| *it.1)))?;
                adapted.words =
                    self.views(footprints, periods, &shifted(part, origin), &pass.buffers)?;
                adapted.code = self.settled(pass.id, &fused.entry, pipeline, &adapted.words)?;
            }
            (
                Some(ForCrops::Kernel(kernel)),
                Form::Nest(Nest { mapping: Some(mapping), .. }),
                _,
            ) => {
                let crops = self.crops_of(&pass.buffers);
                let joined = crops.map(|it| self.joined(pass.id, kernel, mapping, plan, it));
                adapted.joined = joined.transpose()?;
            }
            _ => self.store_whole(&pass.buffers)?,
        }
        let Adapted { words, joined, code } = &mut adapted;
        words.extend(pass.buffers.iter().map(|&buffer| self.memory.address(buffer)));
        words.extend(&pass.params);
        if let Some(joined) = joined {
            words.extend(self.origins(&joined.kernel, words.len(), &pass.buffers));
            *code = Some(joined.code.clone());
        }
        Ok(adapted)
    }

    /// What a pipeline for cropped buffers takes ahead of their addresses, for this part of its grid.
    /// Buffers whose crops do not suit it are stored anew.
    fn views(
        &mut self,
        footprints: &[Footprint],
        periods: Periods,
        part: &IndexBox,
        buffers: &[BufferId],
    ) -> Result<Vec<u64>> {
        let words = |engine: &Engine| {
            let views = footprints.iter().map(|it| View {
                crop: engine.memory.crop(buffers[it.buffer]),
                cells: match it.writes {
                    true => Vec::from_iter(intersect(&it.cells, part)),
                    false => Reach { offsets: it.reach, periods }.around(&it.cells, part),
                },
            });
            view_words(footprints, periods, part, &Vec::from_iter(views))
        };
        if let Some(words) = words(self) {
            return Ok(words);
        }
        for footprint in footprints {
            let alike = footprints.iter().filter(|it| it.strides == footprint.strides);
            self.crop_alike(&Vec::from_iter(alike.map(|it| buffers[it.buffer])))?;
        }
        if words(self).is_none() {
            self.store_whole(buffers)?;
        }
        Ok(words(self).expect("whole buffers suit any pipeline"))
    }

    /// The code of a pipeline with these `views` filled in, once that has been earned and built.
    fn settled(
        &mut self,
        pass: usize,
        entry: &str,
        pipeline: &Arc<CroppedPipeline>,
        views: &[u64],
    ) -> Result<Option<Code>> {
        let jit = self.jit.as_ref().context("the device cannot load code")?;
        let (runs, build) = self.adaptations.settled.entry((pass, views.into())).or_default();
        let (waits, due) = if jit.waits_for_code() { (true, 2) } else { (false, SETTLED_RUNS) };
        *runs = runs.saturating_add(1);
        if *runs == due {
            let (own, build, pipeline) = (jit.clone(), build.clone(), pipeline.clone());
            let (entry, views) = (entry.to_owned(), views.to_vec());
            jit.in_background(move || {
                build.get_or_init(|| {
                    Some(own.start(Source::new(&entry, pipeline.source_for(&views)?)))
                });
            });
        }
        let code = match waits && *runs >= due {
            true => build.wait().as_ref().map(Build::wait),
            false => build.get().and_then(|it| it.as_ref()?.get()),
        };
        Ok(code.transpose()?.cloned())
    }

    /// `mapping` is the pass's for buffers that are stored whole.
    fn joined(
        &mut self,
        pass: usize,
        kernel: &Kernel,
        mapping: &Mapping,
        plan: &Plan,
        crops: Vec<Crop>,
    ) -> Result<Arc<Joined>> {
        let key = (pass, plan.part.clone(), plan.fold.clone(), crops.clone());
        if let Some(known) = self.adaptations.joined.get(&key) {
            return Ok(known.clone());
        }
        let (rewriting, kernel) = holding_up(|| {
            let flat = specialise_joined(kernel, crops.len());
            let folded = plan.fold.as_ref().and_then(|fold| fold.kernel(&flat));
            let nest = folded.as_ref().unwrap_or(&flat);
            let rewriting = Rewriting::new(nest, folded.is_some(), plan, Some(crops));
            let (part, crops) = rewriting.cropped.as_ref().expect("it has been given crops");
            let kernel = nest.cropped(part, crops);
            (rewriting, kernel)
        });
        // A chain has no axes, and its threads are part of its code.
        let mapping = match kernel.extents.len() {
            0 => mapping.clone(),
            axes => mappings(&kernel, &vec![true; axes], self.machine()).swap_remove(0),
        };
        let text = specialised_ptx(&kernel, &mapping).context("a joined nest has no PTX")?;
        let jit = self.jit.as_ref().context("the device cannot load code")?;
        let code = jit.start(Source::new(&kernel.kernel.name, text)).wait()?.clone();
        let made = Arc::new(Joined { rewriting, kernel, mapping, code });
        Ok(self.adaptations.joined.entry(key).or_insert(made).clone())
    }
}
