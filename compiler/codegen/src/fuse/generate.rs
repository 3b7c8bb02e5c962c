//! The code of a candidate.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::views::Crops;
use super::{
    Block, Candidate, ForCrops, Form, Fused, MAX_PARAMS, Pipeline, Sequence, Stores, Tiles,
};

impl Sequence {
    /// The pipeline that a candidate runs.
    pub fn pipeline_for(&self, candidate: Candidate, stores: Stores) -> Pipeline {
        let is_turned = matches!(candidate.block, Block::Patch { .. } | Block::Level { .. });
        let turned = is_turned.then(|| self.turned());
        let mut pipeline = turned.as_ref().unwrap_or(self).pipeline(candidate.launches, stores);
        match candidate.block {
            Block::Rereading { .. } => pipeline = pipeline.rereading(),
            Block::Inlined { columns, .. } => pipeline.leave_out_borders(columns),
            _ => {}
        }
        pipeline
    }

    /// `None` if the block is too small. If a GPU's rank `may_crop` its buffers, there is code for that too.
    pub fn generate(&self, candidate: Candidate, stores: Stores, may_crop: bool) -> Option<Fused> {
        let mut pipeline = self.pipeline_for(candidate, stores);
        let (entry, source, form) = code_of(&pipeline, candidate)?;
        let signature = pipeline.signature.clone();
        let words = signature.inputs.len() + signature.outputs.len() + signature.params.len();
        let suits = may_crop
            && pipeline.takes_views()
            && words + pipeline.count_of_view_words() <= MAX_PARAMS;
        pipeline.crops = Crops::Told;
        let for_crops =
            suits.then(|| code_of(&pipeline, candidate)).flatten().map(|(_, source, _)| {
                ForCrops::Pipeline(Arc::new(CroppedPipeline { source, pipeline, candidate }))
            });
        Some(Fused { entry, source, for_crops, signature, form })
    }
}

/// A pipeline that takes [`super::view_words`] ahead of its buffers.
#[derive(Debug, Serialize, Deserialize)]
pub struct CroppedPipeline {
    pub source: String,
    pipeline: Pipeline,
    candidate: Candidate,
}

impl CroppedPipeline {
    /// Code that is called alike, but serves only these words.
    pub fn source_for(&self, words: &[u64]) -> Option<String> {
        let pipeline = Pipeline { crops: Crops::Known(words.into()), ..self.pipeline.clone() };
        code_of(&pipeline, self.candidate).map(|(_, source, _)| source)
    }
}

/// Its entry, its source and its form.
fn code_of(pipeline: &Pipeline, candidate: Candidate) -> Option<(String, String, Form)> {
    let Candidate { block, registers, ring, .. } = candidate;
    let (source, tiling) = match block {
        Block::Gpu { columns, rows, warps }
        | Block::Rereading { columns, rows, warps }
        | Block::Patch { columns, rows, warps } => {
            crate::gpu::fused_ptx(pipeline, [columns, rows, warps], registers, ring)?
        }
        Block::Level { columns } => {
            crate::gpu::fused_ptx(pipeline, [columns, 1, 1], registers, ring)?
        }
        Block::Inlined { rows, columns, widest, prefetches } => {
            let (source, nest) =
                crate::gpu::inlined_ptx(pipeline, [rows, columns], widest, prefetches, registers)?;
            return Some((format!("{}_inlined", pipeline.name), source, Form::Nest(nest)));
        }
        Block::Cpu { columns, rows } => crate::cpu::fused_c(pipeline, columns, rows)?,
    };
    let footprints = pipeline.footprints(!matches!(block, Block::Cpu { .. }));
    let (bounds, periods) = (pipeline.bounds.clone(), pipeline.periods);
    Some((
        pipeline.name.clone(),
        source,
        Form::Tiles(Tiles { tiling, bounds, periods, footprints }),
    ))
}
