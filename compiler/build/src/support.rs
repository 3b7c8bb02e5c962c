//! Chooses the support code of a host program, going by the symbols that its objects lack.

use std::collections::BTreeSet;
use std::path::Path;

use halocline_ir::Diagnostic;
use object::{Object, ObjectSymbol};

use crate::objects::{Objects, write};

/// The functions of the program that loads the host object.
pub const ABI: &str = include_str!("../support/abi.h");

/// The objects that `build.rs` has compiled, by their files and macros.
const PIECES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/pieces.rs"));

/// The functions that a piece stands in front of.
fn wrapped(piece: &str) -> Vec<&'static str> {
    let object = object::File::parse(code(piece)).expect("a compiler has made it");
    let defined = object.symbols().filter(|it| it.is_global() && it.is_definition());
    defined.filter_map(|it| it.name().ok()?.strip_prefix("__wrap_")).collect()
}

fn code(piece: &str) -> &'static [u8] {
    PIECES.iter().find(|it| it.0 == piece).expect("`build.rs` lists it").1
}

impl Objects {
    /// Whether they lack a symbol that starts with one of these words.
    pub fn lack(&self, starts: &str) -> bool {
        starts.split(' ').any(|start| self.undefined.iter().any(|name| name.starts_with(start)))
    }

    pub fn have_fortran(&self) -> bool {
        self.lack("_gfortran_ __hc_begin __hc_acc_ __hc_cuda hc_malloc_")
    }

    fn pieces(&self, libraries: &[String]) -> Vec<String> {
        let with = |name: &str, is_set| if is_set { format!(" {name}") } else { String::new() };
        let (has_threads, is_checked) = (self.lack("__kmpc_"), self.is_checked());
        let is_called = |word| self.undefined.iter().any(|name| name.contains(word));
        let has_cuda =
            self.lack("cuda __hc_cuda __hc_can_launch __hc_copy __hc_c_devloc hc_malloc_");
        // A program with an allocator of its own would hand the runtime's blocks to that.
        let has_allocator = wrapped("allocators").into_iter().any(|it| self.defined.contains(it))
            || self.lack("__asan_")
            || libraries.iter().any(|it| it.starts_with("-l") && it.contains("malloc"));
        let all_blocks = self.is_managed || self.undefined.contains("__hc_need_bounds");
        let allocators = with("ALL_BLOCKS", all_blocks) + &with("CHECK", is_checked);
        let pieces = [
            (true, "start".into()),
            (true, "clocks".into()),
            (has_threads, "threads".into()),
            (is_checked, "watch".into()),
            (!has_allocator, format!("allocators{allocators}")),
            (
                is_called("acc_"),
                if self.lack("__hc_acc_") { "fortran_openacc" } else { "openacc" }.into(),
            ),
            (is_called("omp_"), format!("openmp{}", with("THREADS", has_threads))),
            (self.have_fortran(), "fortran".into()),
            (has_cuda, if self.have_fortran() { "cudafor" } else { "cuda" }.into()),
            (self.lack("nvtx"), "nvtx".into()),
            (crate::mpi::is_started_by(&self.undefined), "mpi".into()),
        ];
        pieces.into_iter().filter_map(|(is_needed, piece)| is_needed.then_some(piece)).collect()
    }

    /// Puts the support code in `folder`, and gives the linker's arguments for it. `libraries` are the user's.
    pub fn support(
        &self,
        libraries: &[String],
        folder: &Path,
    ) -> Result<Vec<String>, Vec<Diagnostic>> {
        let mut arguments = Vec::new();
        for (number, piece) in self.pieces(libraries).iter().enumerate() {
            let path = folder.join(format!("support{number}.o"));
            write(&path, code(piece))?;
            arguments.push(path.display().to_string());
            for name in wrapped(piece) {
                let is_called = self.undefined.contains(name) && !self.defined.contains(name);
                if !["clocks", "fortran"].contains(&&piece[..]) {
                    arguments.push(format!("-Wl,--wrap={name}"));
                } else if is_called {
                    // A weak reference alone would not take the function from an archive.
                    arguments.push(format!("-Wl,--wrap={name},--undefined={name}"));
                }
            }
        }
        if self.have_fortran() {
            arguments.extend(plain_openmp(&self.undefined));
        }
        Ok(arguments)
    }
}

/// A Fortran program may declare these routines itself. None looks at an argument.
fn plain_openmp(undefined: &BTreeSet<String>) -> impl Iterator<Item = String> {
    let is_plain = |name: &&str| {
        ["omp_get_", "omp_in_", "omp_set_num_", "omp_set_dynamic"]
            .iter()
            .any(|it| name.starts_with(it))
            && *name != "omp_get_schedule"
    };
    let names = undefined.iter().filter_map(|name| name.strip_suffix('_')).filter(is_plain);
    names.map(|name| format!("-Wl,--defsym={name}_={name}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_allocators_pass_on_every_block_that_can_be_guarded() {
        let line = format!("#define SMALLEST {}\n", halocline_bundle::SMALLEST_GUARDED_BYTES);
        assert!(include_str!("../support/allocators.c").contains(&line));
    }
}
