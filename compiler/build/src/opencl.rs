//! Compiles the OpenCL C of a running program: the steps of a build, without the host's link.

use std::collections::BTreeMap;
use std::path::Path;

use halocline_bundle::{Bundle, Module, OpenClBuild, OpenClFault, OpenClProgram};
use halocline_c::{Messages, opencl};
use halocline_ir::{Diagnostic, Sources};

use crate::{Failure, in_folder, kernels, objects, resolve};

/// Unless it `links` them, it only looks for errors in each unit, and gives no kernels.
pub fn build_opencl(units: &[opencl::Unit], links: bool) -> OpenClBuild {
    let failed =
        |failure: Failure, fault| OpenClBuild { log: failure.to_string(), outcome: Err(fault) };
    let options = match units.iter().map(|it| opencl::Options::parse(&it.options)).collect() {
        Ok::<Vec<_>, _>(options) => options,
        Err(error) => {
            let failure = Failure { diagnostics: vec![error], sources: Sources::new() };
            return failed(failure, OpenClFault::InOptions);
        }
    };
    match in_folder(|folder, messages| build_in(folder, units, &options, links, messages)) {
        Ok((program, Messages { diagnostics, sources })) => {
            OpenClBuild { log: Failure { diagnostics, sources }.to_string(), outcome: Ok(program) }
        }
        Err(failure) => failed(failure, OpenClFault::InText),
    }
}

fn build_in(
    folder: &Path,
    units: &[opencl::Unit],
    options: &[opencl::Options],
    links: bool,
    messages: &mut Messages,
) -> Result<OpenClProgram, Vec<Diagnostic>> {
    let (mut modules, mut signatures) = (Vec::new(), Vec::new());
    for (number, (unit, options)) in (0..).zip(units.iter().zip(options)) {
        let (module, own) = opencl::compile(unit, number, options, folder, messages)?;
        modules.push(module);
        signatures.extend(own);
    }
    let names = messages.sources.keys().map(Path::new).filter(|it| it.is_file());
    let headers = names.map(|path| objects::read(path).map(|bytes| (path.into(), bytes.into())));
    let headers = headers.collect::<Result<_, _>>()?;
    if !links {
        return Ok(OpenClProgram { code: Bundle::default(), signatures: Vec::new(), headers });
    }
    let for_cpu = kernels::CpuCompiler::start(folder);
    check_single_definitions(&modules).map_err(|error| vec![error])?;
    let (unit, entries) = resolve::resolve(&modules)?;
    for (signature, entry) in signatures.iter_mut().zip(entries) {
        for getter in entry.getters {
            signature
                .inputs
                .push(offset_of_global(&getter, &modules).map_err(|error| vec![error])?);
        }
    }
    let linked = halocline_passes::link(vec![unit], &Default::default())?;
    messages.diagnostics.extend(linked.warnings);
    let kernels = &linked.program.kernels;
    let code = Bundle {
        cpu_object: for_cpu.object(kernels, &messages.sources)?,
        ptx: kernels.iter().map(halocline_codegen::generic_ptx).collect(),
        program: linked.program,
        ..Bundle::default()
    };
    Ok(OpenClProgram { code, signatures, headers })
}

/// No linker of the host's sees these functions. One that a header defines for several units is one.
fn check_single_definitions(modules: &[Module]) -> Result<(), Diagnostic> {
    let mut seen = BTreeMap::new();
    for routine in modules.iter().flat_map(|it| &it.unit.routines) {
        if let Some(first) =
            seen.insert(&routine.symbol, &routine.at).filter(|it| **it != routine.at)
        {
            let error = Diagnostic::error(format!("`{}` is defined twice", routine.name));
            return Err(error.at(&routine.at, "here").at(first, "and here"));
        }
    }
    Ok(())
}

/// The only globals that a launch can supply are those of the built-in functions.
fn offset_of_global(getter: &str, modules: &[Module]) -> Result<u64, Diagnostic> {
    let needs = modules.iter().flat_map(|it| it.routine_needs.values());
    let mut globals = needs.flat_map(|needs| &needs.globals);
    let symbol =
        globals.find(|it| it.getter.as_deref() == Some(getter)).map_or("", |it| &it.symbol);
    opencl::range_offset(symbol).ok_or_else(|| {
        let at = modules.iter().find_map(|it| it.mentions.get(symbol)).cloned().unwrap_or_default();
        Diagnostic::error(format!("`{symbol}` is not defined in this program")).at(&at, "used here")
    })
}
