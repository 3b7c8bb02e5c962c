//! Turns the host's variables into a launch, and its results back into variables.

use std::ops::Range;

use anyhow::{Result, bail};
use halocline_codegen::access::Access;
use halocline_codegen::specialise::{Role, roles};
use halocline_ir::{Diagnostic, Kernel, KernelId};
use halocline_plan::BufferId;

use super::Host;
use super::construct::Visit;
use super::heap::block_around;
use super::present::DEVICE_TAG;
use crate::command::{Arg, Few, Launch};
use crate::engine::Shaped;

/// A guard that has taken more values than this is passed at run time from then on.
const MAX_GUARD_VALUES: usize = 4;
/// A subscript that may range further than this is as good as unknown.
const MAX_INFERRED_SPREAD: i128 = 1 << 28;

/// How the parameters of one kernel are passed.
pub struct Params {
    roles: Vec<Role>,
    values_seen: Vec<Vec<u64>>,
}

impl Params {
    pub fn of(kernel: &Kernel) -> Params {
        Params { roles: roles(kernel), values_seen: vec![Vec::new(); kernel.params.len()] }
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
            Role::Shape => Arg::Fixed(bits),
            Role::Guard if seen.len() <= MAX_GUARD_VALUES => Arg::Fixed(bits),
            _ => Arg::Free(bits),
        }
    }
}

/// What one of a launch's buffers stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Backing {
    /// The mapping with this start.
    Mapped(u64),
    /// A pointer into memory that is not on the device.
    Absent(u64),
}

impl Backing {
    fn absent(&self) -> Option<u64> {
        if let Backing::Absent(pointer) = *self { Some(pointer) } else { None }
    }
}

impl Host {
    pub fn launch(&mut self, visit: &mut Visit, id: KernelId) -> Result<()> {
        let kernel = &self.program.kernels[id.index()];
        let (mut shaped, mut backings) = self.shape(visit, id, true);
        let unsure = |backing: &Backing| match *backing {
            Backing::Mapped(start) => visit.temporary.contains(&start),
            Backing::Absent(_) => true,
        };
        if backings.iter().any(unsure) {
            self.map_what_is_touched(visit, kernel, &shaped, &backings)?;
            (shaped, backings) = self.shape(visit, id, false);
        }
        let shape = shaped.shape.clone();
        if shape.cells == 0 {
            return Ok(());
        }

        for (buffer, (backing, used)) in backings.iter().zip(&shape.uses).enumerate() {
            let Backing::Mapped(start) = *backing else { continue };
            let mapping = self.present.at(start);
            let own = || {
                shape
                    .specialised
                    .accesses
                    .iter()
                    .filter(move |access| access.buffer == Some(buffer))
            };
            let outside =
                |bytes: &Range<i128>| bytes.start < 0 || bytes.end > mapping.bytes().into();
            if used.certain.as_ref().is_some_and(outside)
                && let Some(access) = own().find(|access| access.certain && outside(&access.hull()))
            {
                bail!(
                    overrun(kernel, access, mapping.bytes())
                        .at(&mapping.origin.at, "it was mapped here")
                );
            }
            if used.written {
                (mapping.written, mapping.table) = (true, None);
            }
            if self.outputs.is_some() && mapping.strides.len() < 2 {
                own().for_each(|access| mapping.learn_from(access));
            }
        }

        if self.checks {
            let starts =
                backings.iter().map(|(Backing::Mapped(start) | Backing::Absent(start))| *start);
            self.check_launch(kernel, &shaped.launch, &Vec::from_iter(starts))?;
        }
        self.trace.iter().for_each(|trace| trace.launched(kernel, shape.cells));
        let words = self.queue.launch(shaped)?;
        for (buffer, backing) in backings.iter().enumerate() {
            if let Backing::Mapped(start) = *backing {
                self.consider_as_table(start, &shape, buffer)?;
            }
        }
        for (slot, reduction) in shape.slots.iter().zip(&kernel.reductions) {
            let value = &mut visit.vars[reduction.var.index()];
            *value = slot.result(*value, &words);
            if let Some(outputs) = &mut self.outputs {
                outputs.reduction(kernel.frame.name(reduction.var), &kernel.at, *value)?;
            }
        }
        Ok(())
    }

    /// With `probe`, an absent pointer gets a buffer of its own, to learn what it would touch.
    fn shape(&mut self, visit: &Visit, id: KernelId, probe: bool) -> (Shaped, Few<Backing>) {
        let (kernel, params) = (&self.program.kernels[id.index()], &mut self.params[id.index()]);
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
                        let (start, table) =
                            (mapping.host.start, mapping.table.as_ref().map(|table| table.0));
                        (Backing::Mapped(start), mapping.buffer, table, start)
                    }
                    Some(None) if probe && bits != 0 => {
                        (Backing::Absent(bits), BufferId(u32::MAX), None, bits)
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
        (self.queue.shape(launch), backings)
    }

    /// Copies in, until the construct ends, what the kernel touches through pointers that no
    /// clause has mapped.
    fn map_what_is_touched(
        &mut self,
        visit: &mut Visit,
        kernel: &Kernel,
        probe: &Shaped,
        backings: &[Backing],
    ) -> Result<()> {
        let mut wanted: Vec<(Range<u64>, &Access, u64)> = Vec::new();
        for access in &probe.shape.specialised.accesses {
            let absent = backings.iter().position(|backing| matches!(backing, Backing::Absent(_)));
            let origin = match access.buffer.or(absent).map(|buffer| backings[buffer]) {
                Some(Backing::Absent(pointer)) => pointer,
                Some(Backing::Mapped(start))
                    if visit.temporary.contains(&start)
                        && self.present.at(start).is_host_data() =>
                {
                    start
                }
                _ => continue,
            };
            if origin & DEVICE_TAG != 0 {
                let name = array_name(kernel, access.param);
                bail!(
                    Diagnostic::error(format!(
                        "`{name}` points to device memory that has been freed"
                    ))
                    .at(&access.at, "it is used here")
                );
            }
            let vague = access
                .spread
                .iter()
                .any(|spread| spread.bounds.1 - spread.bounds.0 > MAX_INFERRED_SPREAD);
            let pointers = match access.param {
                Some(param) => vec![visit.vars[kernel.params[param].index()].bits()],
                None => backings.iter().filter_map(Backing::absent).collect(),
            };
            let blocks: Option<Vec<_>> =
                pointers.iter().map(|&it| Some((block_around(it)?, access, it))).collect();
            if let Some(blocks) =
                blocks.filter(|it| !it.is_empty() && (vague || access.param.is_none()))
            {
                wanted.extend(blocks);
                continue;
            }
            let Some(param) = access.param.filter(|_| !vague) else {
                let is_absent = |arg: &Arg| matches!(arg, Arg::Pointer { buffer, .. } if Some(*buffer) == absent);
                let param = access.param.or_else(|| probe.launch.args.iter().position(is_absent));
                let name = array_name(kernel, param);
                let hint = format!(
                    "add a data clause, such as `copy({name}[0:n])`, or build with `-gpu=managed`"
                );
                bail!(
                    Diagnostic::error(format!(
                        "`{name}` is not present on the device, and its size cannot be inferred"
                    ))
                    .at(&access.at, "this subscript may be anything")
                    .help(hint)
                );
            };
            let (hull, pointer) = (access.hull(), visit.vars[kernel.params[param].index()].bits());
            let bytes =
                origin.wrapping_add(hull.start as u64)..origin.wrapping_add(hull.end as u64);
            // A guard may be all that keeps the access inside its allocation.
            let inside =
                block_around(pointer).map(|it| bytes.start.max(it.start)..bytes.end.min(it.end));
            wanted.push((inside.filter(|it| !it.is_empty()).unwrap_or(bytes), access, pointer));
        }
        // One pointer needs one mapping, from its first access to its last.
        for at in 0..wanted.len() {
            let same =
                wanted.iter().filter(|other| other.2 == wanted[at].2).map(|other| other.0.clone());
            wanted[at].0 =
                same.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
        }
        for (bytes, access, pointer) in &wanted {
            let block = self.block_to_keep(visit, *pointer, bytes)?;
            let mut bytes = block.clone().unwrap_or(bytes.clone());
            let covered = |host: &Host, bytes: &Range<u64>| {
                host.present.overlapping(bytes).is_some_and(|m| {
                    let is_kept = host.present.kept_blocks.contains(&m.host.start);
                    let is_own = is_kept && m.host.contains(pointer);
                    !m.temporary
                        || is_own
                        || (m.host.start <= bytes.start && bytes.end <= m.host.end)
                })
            };
            while !covered(self, &bytes) {
                let Some(old) =
                    self.present.overlapping(&bytes).map(|mapping| mapping.host.clone())
                else {
                    visit.temporary.push(bytes.start);
                    self.map_temporary(bytes, array_name(kernel, access.param), &access.at, true)?;
                    break;
                };
                bytes = bytes.start.min(old.start)..bytes.end.max(old.end);
                visit.temporary.retain(|&start| start != old.start);
                self.unmap_temporary(old.start)?;
            }
            if let Some(block) = block
                && self.present.overlapping(&block).is_some_and(|it| it.host == block)
            {
                self.keep(visit, block.start);
            }
        }
        for (bytes, _, pointer) in wanted {
            if let Some(section) = self
                .present
                .overlapping(&bytes)
                .map(|mapping| (pointer, bytes.start.max(mapping.host.start)))
            {
                visit.entered.retain(|known| known.0 != pointer);
                visit.entered.push(section);
            }
        }
        Ok(())
    }
}

fn array_name(kernel: &Kernel, param: Option<usize>) -> &str {
    param.map_or("an array", |param| kernel.frame.name(kernel.params[param]))
}

fn overrun(kernel: &Kernel, access: &Access, mapped_bytes: u64) -> Diagnostic {
    let (name, size, hull) =
        (array_name(kernel, access.param), i128::from(access.ty.bytes()), access.hull());
    let verb = if access.writes { "writes" } else { "reads" };
    let (first, last, count) = (
        hull.start.div_euclid(size),
        hull.end.div_euclid(size) - 1,
        i128::from(mapped_bytes) / size,
    );
    Diagnostic::error(format!("a kernel {verb} `{name}` outside the section that is on the device"))
        .at(&access.at, format!("this {verb} elements {first} to {last} of a section of {count}"))
        .help("widen the section in the data clause, or check the loop's bounds")
}
