//! Turns the host's variables into a launch, and its results back into variables.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};
use halocline_codegen::access::Access;
use halocline_codegen::specialise::{Role, roles};
use halocline_ir::{Diagnostic, Kernel, KernelId};
use halocline_plan::BufferId;

use super::Host;
use super::construct::Visit;
use super::copies::host_bytes;
use super::cursors::Cursor;
use super::footprints::Footprint;
use super::kept::{holds, union};
use super::restless::Unrest;
use super::tables::MAX_TABLE_BYTES;
use crate::command::{Arg, Few, Launch};
use crate::engine::{Shape, Shaped};
use crate::process::guards::{Need, common};

/// A guard that has taken more values than this is passed at run time from then on.
const MAX_GUARD_VALUES: usize = 4;

/// How the parameters of one kernel are passed.
pub struct Params {
    roles: Vec<Role>,
    values_seen: Vec<Vec<u64>>,
    /// The pointers that a launch has written through. What their arrays hold is no part of a shape,
    /// or a counter that the host clears at every step would have the kernel specialised each time.
    written: Vec<bool>,
    pub cursor: Cursor,
    pub unrest: Unrest,
}

impl Params {
    pub fn of(kernel: &Kernel) -> Params {
        let roles = roles(kernel);
        let (values_seen, written) = (vec![Vec::new(); roles.len()], vec![false; roles.len()]);
        let (cursor, unrest) = (Cursor::among(&roles), Unrest::default());
        Params { cursor, unrest, values_seen, written, roles }
    }

    fn scalar(&mut self, param: usize, bits: u64) -> Arg {
        let seen = &mut self.values_seen[param];
        if self.roles[param] == Role::Guard
            && seen.len() <= MAX_GUARD_VALUES
            && !seen.contains(&bits)
        {
            seen.push(bits);
        }
        match self.roles[param] {
            Role::Shape | Role::Cursor => Arg::Fixed(bits),
            Role::Guard if seen.len() <= MAX_GUARD_VALUES => Arg::Fixed(bits),
            Role::Parity => Arg::Odd(bits & 1 == 1),
            _ => Arg::Free(bits),
        }
    }
}

/// What one of a launch's buffers stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backing {
    /// The mapping with this start.
    Mapped(u64),
    /// A pointer into memory that is not on the device.
    Absent(u64),
}

impl Host {
    /// Sees to it that the device has a buffer for all that a launch touches.
    pub fn map_launch(
        &mut self,
        visit: &mut Visit,
        id: KernelId,
    ) -> Result<(Shaped, Few<Backing>)> {
        if let Some(found) = self.with_cursor(visit, id)? {
            return Ok(found);
        }
        if let Some(found) = self.with_ranges(visit, id)? {
            return Ok(found);
        }
        let (probe, backings) = self.shape(visit, id, true, &[])?;
        if !self.lacks_data(&probe.shape, &backings) {
            return Ok((probe, backings));
        }
        self.keep_what_is_touched(visit, self.kernels[id.index()], &probe, &backings)?;
        self.shape(visit, id, false, &[])
    }

    pub fn launch(&mut self, visit: &mut Visit, id: KernelId) -> Result<()> {
        let kernel = self.kernels[id.index()];
        ensure!(
            !self.float_modes.is_directed,
            Diagnostic::unsupported("a region while the host rounds otherwise than to the nearest")
                .at(&kernel.at, "kernels always round to the nearest")
                .help("call `fesetround(FE_TONEAREST)` before the region")
        );
        ensure!(
            self.follows_flushing
                || !self.float_modes.flushes_results && !self.float_modes.flushes_operands,
            Diagnostic::unsupported(
                "a region while a library has the host flush tiny values to zero"
            )
            .at(&kernel.at, "this kernel was built to keep them")
            .help("link with that library's path, so that the build sees it")
        );
        let (shaped, backings) = self.map_launch(visit, id)?;
        let (shape, shaped) = (shaped.shape.clone(), Arc::new(shaped));
        visit.tracer.launched(&shaped, &backings);
        if shape.cells == 0 {
            return Ok(());
        }

        let (footprints, is_builtin) =
            (self.footprints.of(&shape), self.queue.engine().is_builtin(id));
        for (buffer, (backing, used)) in backings.iter().zip(&shape.uses).enumerate() {
            let Backing::Mapped(start) = *backing else { continue };
            self.check_bounds(visit, kernel, &shape, buffer, start)?;
            let mapping = self.present.at(start);
            let own = || {
                shape
                    .specialised
                    .accesses
                    .iter()
                    .filter(move |access| access.buffer == Some(buffer))
            };
            if !is_builtin {
                mapping.used_as = own().next().map(|access| access.ty).or(mapping.used_as);
            }
            if self.outputs.is_some() && mapping.strides.len() < 2 && !is_builtin {
                own().for_each(|access| mapping.learn_from(access));
            }
            if used.touched {
                let (host, overwritten) = (mapping.host.clone(), &footprints[buffer].overwritten);
                let overwritten = overwritten.as_ref().map(|it| within(&host, it));
                self.refresh(start, overwritten.as_ref().filter(|it| !it.is_empty()))?;
            }
        }
        for (buffer, backing) in backings.iter().enumerate() {
            if let (Backing::Mapped(start), true) = (*backing, shape.uses[buffer].written) {
                self.set_by(start, &shape, buffer)?;
                let through = footprints[buffer].written.iter().filter_map(|it| it.0);
                through.for_each(|param| self.params[id.index()].written[param] = true);
                self.before_writing(visit, kernel, start, &footprints[buffer])?;
            }
        }

        if self.checks {
            let starts =
                backings.iter().map(|(Backing::Mapped(start) | Backing::Absent(start))| *start);
            self.check_launch(kernel, &shaped.launch, &Vec::from_iter(starts))?;
        }
        self.issue(visit, &shaped, &backings)?;
        for (buffer, backing) in backings.iter().enumerate() {
            if let Backing::Mapped(start) = *backing {
                self.consider_as_table(visit, start, &shape, buffer)?;
            }
        }
        Ok(())
    }

    /// Hands on a launch whose buffers are ready, and gives the visit its results.
    pub fn issue(
        &mut self,
        visit: &mut Visit,
        shaped: &Arc<Shaped>,
        backings: &[Backing],
    ) -> Result<()> {
        let (kernel, shape) = (self.kernels[shaped.launch.kernel.index()], &shaped.shape);
        let cells = shaped.cells();
        if cells == 0 {
            return Ok(());
        }
        // A kernel that begins or ceases to be restless needs other traces.
        let has_turned = self.params[shaped.launch.kernel.index()].unrest.see(shaped);
        self.present.changes += u64::from(has_turned);
        self.trace.launched(kernel, cells);
        let words = self.queue.launch(shaped)?;
        for (slot, reduction) in shape.slots.iter().zip(&kernel.reductions) {
            let value = &mut visit.vars[reduction.var.index()];
            *value = slot.result(*value, &words);
            if let Some(outputs) = &mut self.outputs {
                let arrays = backings.iter().filter_map(|backing| match backing {
                    Backing::Mapped(start) => self.present.by_start.get(start),
                    Backing::Absent(_) => None,
                });
                outputs.reduction(kernel.frame.name(reduction.var), &kernel.at, arrays, *value)?;
            }
        }
        Ok(())
    }

    /// Refuses a launch that is certain to leave the mapping at `start`, or the sections that its
    /// clauses give for a kept one.
    fn check_bounds(
        &self,
        visit: &Visit,
        kernel: &Kernel,
        shape: &Shape,
        buffer: usize,
        start: u64,
    ) -> Result<()> {
        let (mapping, Some(certain)) =
            (&self.present.by_start[&start], &shape.uses[buffer].certain)
        else {
            return Ok(());
        };
        let is_bound = mapping.kept.is_some() && !self.is_shared(&mapping.host);
        let sections = visit.sections.iter().filter(|it| is_bound && holds(&mapping.host, &it.1));
        let given = sections.clone().map(|it| it.1.clone()).reduce(|a, b| union(&a, &b));
        let offsets =
            |bytes: &Range<u64>| i128::from(bytes.start - start)..i128::from(bytes.end - start);
        let leaves = |bytes: &Range<i128>, bounds: &Range<i128>| {
            bytes.start < bounds.start || bytes.end > bounds.end
        };
        let [whole, given] = [&mapping.host, given.as_ref().unwrap_or(&mapping.host)].map(offsets);
        if !leaves(certain, &given) {
            return Ok(());
        }
        for access in
            shape.specialised.accesses.iter().filter(|it| it.certain && it.buffer == Some(buffer))
        {
            let pointer = access.param.map(|param| visit.vars[kernel.params[param].index()].bits());
            let bounds = if sections.clone().any(|it| Some(it.0) == pointer && it.2) {
                &given
            } else {
                &whole
            };
            ensure!(
                !leaves(&access.hull(), bounds),
                overrun(kernel, access, bounds).at(&mapping.origin.at, "it was mapped here")
            );
        }
        Ok(())
    }

    /// The device is about to write the mapping at `start`. Says whether the host's memory was looked at.
    pub fn note_change(&mut self, start: u64) -> Result<bool> {
        let mapping = self.present.at(start);
        mapping.written = true;
        mapping.fetched.clear();
        let was_table = mapping.table.take().is_some();
        self.present.changes += u64::from(was_table);
        self.note_host_cells(start)
    }

    fn before_writing(
        &mut self,
        visit: &mut Visit,
        kernel: &Kernel,
        start: u64,
        footprint: &Footprint,
    ) -> Result<()> {
        if self.note_change(start)? {
            visit.tracer.noted_cells(start);
        }
        let mapping = self.present.at(start);
        let (host, is_kept) = (mapping.host.clone(), mapping.is_kept_or_home());
        for (param, offsets) in &footprint.written {
            let bytes = within(&host, offsets);
            // A subscript that may be anything still stays in its array, which may be one member of many.
            let pointer = param.map(|param| visit.vars[kernel.params[param].index()].bits());
            let is_vague = offsets.start < 0 || offsets.end > (host.end - host.start).into();
            let section = visit
                .sections
                .iter()
                .find(|it| is_vague && Some(it.0) == pointer && !it.1.is_empty());
            let likely = section.map_or(bytes.clone(), |section| common(&bytes, &section.1));
            if is_kept {
                self.save_inputs(visit, &likely)?;
            }
            let noted = if is_kept { bytes } else { likely };
            if !noted.is_empty() {
                self.note_written(start, &noted)?;
            }
        }
        Ok(())
    }

    /// What a kernel writes to a section that is only copied in must not reach the host.
    fn save_inputs(&mut self, visit: &mut Visit, written: &Range<u64>) -> Result<()> {
        let is_written = |input: &mut Range<u64>| !common(input, written).is_empty();
        let mut inputs =
            rangemap::RangeSet::from_iter(visit.only_copied_in.extract_if(.., is_written));
        if !inputs.is_empty() {
            visit.copied_out.iter().for_each(|output| inputs.remove(output.clone()));
        }
        for input in inputs {
            self.expose(&input, Need::Read)?;
            // SAFETY: a clause names it.
            visit.saved.push((input.start, unsafe { host_bytes(&input) }.to_vec()));
        }
        Ok(())
    }

    /// With `probe`, an absent pointer gets a buffer of its own, to learn what it would touch.
    /// `inexact` has parameters whose values the code is not to know, and how to pass each.
    pub fn shape(
        &mut self,
        visit: &Visit,
        id: KernelId,
        probe: bool,
        inexact: &[(usize, Arg)],
    ) -> Result<(Shaped, Few<Backing>)> {
        let (kernel, params) = (self.kernels[id.index()], &mut self.params[id.index()]);
        let mut launch =
            Launch { kernel: id, args: Few::new(), buffers: Few::new(), tables: Few::new() };
        let mut backings = Few::new();
        for (param, var) in kernel.params.iter().enumerate() {
            let mut bits = visit.vars[var.index()].bits();
            let is_pointer = params.roles[param] == Role::Pointer;
            let (backing, buffer, table, start) =
                match is_pointer.then(|| self.present.locate(bits, &visit.entered)) {
                    Some(Some((mapping, address))) => {
                        bits = address;
                        let table = mapping.table.as_ref().filter(|_| !params.written[param]);
                        let (start, table) = (mapping.host.start, table.map(|table| table.0));
                        (Backing::Mapped(start), mapping.buffer, table, start)
                    }
                    Some(None) if probe && bits != 0 => {
                        (Backing::Absent(bits), BufferId(u64::MAX), None, bits)
                    }
                    _ => {
                        launch.args.push(if is_pointer && bits == 0 {
                            Arg::Fixed(0)
                        } else {
                            params.scalar(param, bits)
                        });
                        continue;
                    }
                };
            let number = backings.iter().position(|known| *known == backing).unwrap_or_else(|| {
                backings.push(backing);
                launch.buffers.push(buffer);
                launch.tables.push(table);
                backings.len() - 1
            });
            launch
                .args
                .push(Arg::Pointer { buffer: number, offset: bits.wrapping_sub(start) as i64 });
        }
        inexact.iter().for_each(|&(param, arg)| launch.args[param] = arg);
        let has_kept = self.present.kept_count > 0;
        // The cells of a table become part of the shape, so they have to be the host's latest.
        for (number, backing) in backings.iter().enumerate().filter(|_| has_kept) {
            let Backing::Mapped(start) = *backing else { continue };
            let (now, mapping) = (self.present.visit, self.present.at(start));
            mapping.kept.iter_mut().for_each(|kept| kept.used_in = now);
            let is_input =
                || visit.copied_out.iter().all(|it| common(it, &mapping.host).is_empty());
            if !mapping.stale.is_empty()
                && (mapping.table.is_some() || mapping.bytes() <= MAX_TABLE_BYTES && is_input())
            {
                self.refresh(start, None)?;
                launch.tables[number] = self.present.at(start).table.as_ref().map(|table| table.0);
            }
        }
        Ok((self.queue.shape(launch)?, backings))
    }
}

/// The addresses of those of these offsets that lie in a mapping.
pub fn within(host: &Range<u64>, offsets: &Range<i128>) -> Range<u64> {
    let address =
        |offset: i128| host.start + offset.clamp(0, (host.end - host.start).into()) as u64;
    address(offsets.start)..address(offsets.end)
}

pub fn array_name(kernel: &Kernel, param: Option<usize>) -> &str {
    param.map_or("an array", |param| kernel.frame.name(kernel.params[param]))
}

fn overrun(kernel: &Kernel, access: &Access, bounds: &Range<i128>) -> Diagnostic {
    let (name, size, hull) =
        (array_name(kernel, access.param), i128::from(access.ty.bytes()), access.hull());
    let verb = if access.writes { "writes" } else { "reads" };
    let (first, last, count) = (
        (hull.start - bounds.start).div_euclid(size),
        (hull.end - bounds.start).div_euclid(size) - 1,
        (bounds.end - bounds.start) / size,
    );
    Diagnostic::error(format!("a kernel {verb} `{name}` outside the section that is on the device"))
        .at(&access.at, format!("this {verb} elements {first} to {last} of a section of {count}"))
        .help("widen the section in the data clause, or check the loop's bounds")
}
