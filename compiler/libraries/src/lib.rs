//! cuBLAS, cuFFT, cuRAND, cuSPARSE and OpenCL, as a program sees them.
//!
//! Each is written once, in `c/`, as C with OpenACC. A program is linked with those routines that it
//! calls, and their regions become kernels like its own. The prototypes in the headers, and the
//! Fortran modules, are made from the definitions.

mod fortran;
mod items;
mod legacy;

use std::collections::BTreeSet;
use std::sync::LazyLock;

pub use fortran::{Modules, fortran_modules};
use items::{Item, words};

struct Library {
    /// Messages and profiles give this as the file of its lines.
    name: &'static str,
    /// Its routines' names begin so.
    prefix: &'static str,
    /// Its types and constants. OpenCL's are in Khronos's headers.
    types: &'static str,
    definitions: &'static str,
}

const LIBRARIES: [Library; 5] = [
    Library {
        name: "cuBLAS",
        prefix: "cublas",
        types: include_str!("../include/cublas.h"),
        definitions: concat!(
            include_str!("../c/cublas.c"),
            include_str!("../c/cublas_vectors.c"),
            include_str!("../c/cublas_matrices.c")
        ),
    },
    Library {
        name: "cuFFT",
        prefix: "cufft",
        types: include_str!("../include/cufft.h"),
        definitions: include_str!("../c/cufft.c"),
    },
    Library {
        name: "cuRAND",
        prefix: "curand",
        types: include_str!("../include/curand.h"),
        definitions: include_str!("../c/curand.c"),
    },
    Library {
        name: "cuSPARSE",
        prefix: "cusparse",
        types: include_str!("../include/cusparse.h"),
        definitions: include_str!("../c/cusparse.c"),
    },
    Library {
        name: "OpenCL",
        prefix: "cl",
        types: "",
        definitions: concat!(
            include_str!("../c/opencl.c"),
            include_str!("../c/opencl_buffers.c"),
            include_str!("../c/opencl_kernels.c")
        ),
    },
];

const COMMON: &str = include_str!("../c/common.c");
const COMPLEX: &str = include_str!("../include/cuComplex.h");
const DATA_TYPES: &str = include_str!("../include/library_types.h");

/// By library.
static ITEMS: LazyLock<[Vec<Item>; LIBRARIES.len()]> = LazyLock::new(|| {
    LIBRARIES.each_ref().map(|library| {
        let mut all = items::parse(library.definitions);
        all.extend(legacy::wrappers(&all));
        all.extend(fortran::wrappers(&all));
        all
    })
});

fn all() -> impl Iterator<Item = (&'static Library, &'static [Item])> {
    LIBRARIES.iter().zip(ITEMS.iter().map(Vec::as_slice))
}

/// Whether a name is of one of these libraries, be it there or not.
pub fn is_routine(name: &str) -> bool {
    let rests = LIBRARIES.iter().filter_map(|it| name.strip_prefix(it.prefix));
    rests.into_iter().any(|rest| rest.starts_with(|it: char| it.is_ascii_uppercase()))
}

/// Each header's name and text.
pub fn headers() -> Vec<(String, String)> {
    let fixed = [("library_types.h", DATA_TYPES), ("cuComplex.h", COMPLEX)];
    let mut headers = Vec::from(fixed.map(|(name, text)| (name.to_string(), text.to_string())));
    for (Library { prefix, types, .. }, items) in all().filter(|it| !it.0.types.is_empty()) {
        let routines = items.iter().filter_map(Item::exported);
        let routines = Vec::from_iter(routines.filter(|it| it.name.starts_with(prefix)));
        let prototypes = String::from_iter(routines.iter().map(|it| it.prototype()));
        let text = format!(
            "#pragma once\n#include <cuComplex.h>\n{types}\n\
             #ifdef __cplusplus\nextern \"C\" {{\n#endif\n{prototypes}#ifdef __cplusplus\n}}\n#endif\n"
        );
        let short = |name: &str| Some(format!("#define {} {name}\n", name.strip_suffix("_v2")?));
        let short = String::from_iter(routines.iter().filter_map(|it| short(&it.name)));
        headers.push((format!("{prefix}.h"), text));
        headers.push((format!("{prefix}_v2.h"), format!("#include <{prefix}.h>\n{short}")));
    }
    headers
}

/// For each library that has some of these symbols, a C file that defines them and what they need.
/// `abi` declares the runtime's functions, one to a line.
pub fn sources(lacking: &BTreeSet<String>, abi: &str) -> Vec<String> {
    let source = |(library, items): (&Library, &[Item])| {
        let exported = items.iter().filter_map(Item::exported).map(|it| it.name.as_str());
        let mut wanted = BTreeSet::from_iter(exported.filter(|it| lacking.contains(*it)));
        if wanted.is_empty() {
            return None;
        }
        let common = items::parse(COMMON);
        let mut texts = Vec::new();
        // What an item uses stands before it.
        for item in common.iter().chain(items).rev() {
            if item.name().is_none_or(|name| wanted.contains(name)) {
                wanted.extend(words(&item.text));
                // A program may bring its own routine of this name.
                let weak = item.exported().map_or("", |_| "__attribute__((weak)) ");
                texts
                    .push(format!("#line {} \"{}\"\n{weak}{}", item.line, library.name, item.text));
            }
        }
        let is_used = |line: &&str| {
            line.ends_with(';')
                && words(line).any(|it| it.starts_with("hc_") && wanted.contains(it))
        };
        let abi = Vec::from_iter(abi.lines().filter(is_used)).join("\n");
        let body = String::from_iter(texts.into_iter().rev());
        Some(format!("#include <stdint.h>\n{}\n{abi}\n{body}", library.types))
    };
    // Reading the libraries takes a good part of a small program's link.
    if lacking.iter().any(|it| may_be_exported(it)) {
        all().filter_map(source).collect()
    } else {
        Vec::new()
    }
}

fn may_be_exported(name: &str) -> bool {
    is_routine(name) || name.starts_with(fortran::OWN)
}

#[test]
fn each_routine_is_known_by_its_name() {
    let routines = all().flat_map(|it| it.1).filter_map(Item::exported);
    assert_eq!(routines.map(|it| &it.name).find(|it| !may_be_exported(it)), None);
}

#[test]
fn a_program_gets_only_the_routines_that_it_reaches() {
    let [source] = &sources(&["cublasDaxpy".into(), "printf".into()].into(), "")[..] else {
        panic!("one library has it");
    };
    let names =
        BTreeSet::from_iter(words(source).filter(|it| it.contains("axpy") || it.contains("dot")));
    assert_eq!(names, ["cublasDaxpy", "cublasDaxpy_v2"].into());
}
