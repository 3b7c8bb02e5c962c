//! The libraries' Fortran modules, which hold only constants, types and interfaces.
//!
//! An interface binds to the C routine itself, unless the library has one named `__hc_fortran_NAME`.
//! Those are written here for routines that take a letter or a wide integer, which Fortran programs
//! pass as a text and as an integer of any kind.

use std::sync::LazyLock;

use crate::items::{Form, Item, Param, Signature, list, words};
use crate::{DATA_TYPES, Library};

pub(crate) const OWN: &str = "__hc_fortran_";
const WIDE: [&str; 5] = ["size_t", "int64_t", "long long", "unsigned long long", "cudaStream_t"];

/// Modules that are compiled together.
pub struct Modules {
    pub names: Vec<&'static str>,
    pub text: String,
}

/// Those that have a module of this name.
pub fn fortran_modules(name: &str) -> Option<&'static Modules> {
    static ALL: LazyLock<Vec<Modules>> = LazyLock::new(|| {
        crate::all().filter(|it| !it.0.types.is_empty()).map(|it| modules(it.0, it.1)).collect()
    });
    crate::LIBRARIES
        .iter()
        .any(|it| !it.types.is_empty() && name.contains(it.prefix))
        .then_some(())?;
    ALL.iter().find(|it| it.names.contains(&name))
}

/// BLAS's own name for a routine of cuBLAS's first interface.
fn blas_name(items: &[Item], routine: &Signature) -> Option<String> {
    let has_arrays = routine.params.iter().any(|it| it.form == Form::Array);
    let is_legacy = has_arrays && find(items, &format!("{}_v2", routine.name)).is_some();
    Some(routine.name.strip_prefix("cublas").filter(|_| is_legacy)?.to_lowercase())
}

fn find<'a>(items: &'a [Item], name: &str) -> Option<&'a Signature> {
    items.iter().filter_map(Item::exported).find(|it| it.name == name)
}

pub fn wrappers(items: &[Item]) -> Vec<Item> {
    let mut wrappers = Vec::new();
    for (item, routine) in items.iter().filter_map(|it| Some((it, it.exported()?))) {
        let converted = |Param { ty, name, form, text }: &Param| match (form, ty.as_str()) {
            (Form::Value, "char") => (format!("const char {name}[]"), format!("*{name}")),
            (Form::Value, _) if WIDE.contains(&ty.as_str()) => {
                (format!("Any *{name}"), format!("({ty})integer_of({name})"))
            }
            _ => (text.clone(), name.clone()),
        };
        let (params, args): (Vec<_>, Vec<_>) = routine.params.iter().map(converted).unzip();
        let mut add = |own: &str, checks: &str| {
            let Signature { result, name, .. } = routine;
            let (params, args) = (list(params.iter().cloned()), args.join(", "));
            let text =
                format!("{result} {OWN}{own}({params}) {{ {checks}return {name}({args}); }}\n");
            wrappers.push(Item::new(text, item.line));
        };
        let differs = routine.params.iter().zip(&args).any(|(param, arg)| param.name != *arg);
        if differs && find(items, &format!("{OWN}{}", routine.name)).is_none() {
            add(&routine.name, "");
        }
        if let Some(short) = blas_name(items, routine) {
            let arrays = routine.params.iter().filter(|it| it.form == Form::Array);
            let check = |it: &Param| format!("need_one_meaning(\"{short}\", {}); ", it.name);
            add(&short, &String::from_iter(arrays.map(check)));
        }
    }
    wrappers
}

fn modules(library: &Library, items: &[Item]) -> Modules {
    let Library { prefix, types, .. } = *library;
    let handles = Vec::from_iter(types.lines().filter(|it| it.starts_with("typedef struct")));
    let handles =
        Vec::from_iter(handles.iter().filter_map(|it| words(it).last()?.strip_suffix("_t")));
    let derived = |name| format!("type, bind(c) :: {name}\ninteger(8) :: handle\nend type\n");
    let head = format!(
        "implicit none\n{}{}",
        constants(types),
        String::from_iter(handles.iter().map(derived))
    );
    let interface = |name: &str, routine: &Signature| {
        interface(name, find(items, &format!("{OWN}{name}")).unwrap_or(routine), &handles)
    };
    let (mut current, mut legacy, mut renames) =
        (String::new(), String::new(), [const { Vec::new() }; 2]);
    for routine in items.iter().filter_map(Item::exported) {
        let name = &routine.name;
        if !name.starts_with(prefix) || routine.result.ends_with('*') {
        } else if let Some(short) = blas_name(items, routine) {
            legacy += &(interface(name, routine) + &interface(&short, routine));
        } else {
            current += &interface(name, routine);
        }
        if let Some(short) = name.strip_suffix("_v2").filter(|it| it.starts_with(prefix)) {
            renames[usize::from(find(items, short).is_some())]
                .push(format!("{name}, {short} => {name}"));
        }
    }
    // `hc_data_types` is in each library's file, so that a program may use several.
    let base = format!(
        "module hc_data_types\n{}end module\n\
         module hc_{prefix}\nuse hc_data_types\n{head}interface\n{current}end interface\nend module\n",
        constants(DATA_TYPES)
    );
    let [always, for_v2] = renames.map(|it| format!("use hc_{prefix}, only: {}\n", it.join(", ")));
    let mut text = format!(
        "{base}module {prefix}\nuse hc_{prefix}\n{always}interface\n{legacy}end interface\nend module\n"
    );
    let mut names = vec![prefix];
    if prefix == "cublas" {
        names.extend(["cublas_v2", "openacc_cublas"]);
        text += &format!("module cublas_v2\nuse hc_cublas\n{always}{for_v2}end module\n");
        text += "module openacc_cublas\nuse cublas\nend module\n";
    }
    Modules { names, text }
}

/// Every `NAME = NUMBER` of a header.
fn constants(header: &str) -> String {
    let constant = |entry: &str| {
        let (name, value) = entry.split_once(" = ")?;
        let (name, value) = (words(name).last()?, value.trim().parse::<i32>().ok()?);
        Some(format!("integer(4), parameter :: {name} = {value}\n"))
    };
    header.split([',', '}']).filter_map(constant).collect()
}

/// Nothing for a type that Fortran programs stand in for as they like.
fn type_of(ty: &str, handles: &[&str]) -> Option<String> {
    let own = ty.replace("Const", "");
    Some(match ty {
        _ if let Some(name) = handles.iter().find(|it| own.strip_suffix("_t") == Some(it)) => {
            format!("type({name})")
        }
        "float" => "real(4)".into(),
        "double" => "real(8)".into(),
        "float _Complex" => "complex(4)".into(),
        "double _Complex" => "complex(8)".into(),
        "char" => "character".into(),
        _ if WIDE.contains(&ty) => "integer(8)".into(),
        _ if ty.starts_with("void") || ty.ends_with(['*']) || ty.ends_with("const") => return None,
        "cufftReal" | "cufftDoubleReal" | "cufftComplex" | "cufftDoubleComplex" => return None,
        _ => "integer(4)".into(),
    })
}

fn interface(name: &str, routine: &Signature, handles: &[&str]) -> String {
    let declaration = |Param { ty, name, form, .. }: &Param| match (type_of(ty, handles), form) {
        _ if ty == "Any" => format!("type(*), dimension(..) :: {name}\n"),
        (Some(ty), Form::Value) => format!("{ty}, value :: {name}\n"),
        (Some(ty), Form::Pointer) => format!("{ty} :: {name}\n"),
        // One size is passed as a scalar. A library may keep the address of any other array.
        (Some(ty), Form::Array) if !routine.name.contains("cufft") => {
            format!("{ty}, target :: {name}(*)\n")
        }
        _ => format!("!GCC$ attributes no_arg_check :: {name}\ntype(*), target :: {name}(*)\n"),
    };
    let names = Vec::from_iter(routine.params.iter().map(|it| it.name.as_str())).join(", ");
    let (kind, result) = match type_of(&routine.result, handles) {
        Some(ty) => ("function", format!("{ty} :: {name}\n")),
        None => ("subroutine", String::new()),
    };
    let declarations = String::from_iter(routine.params.iter().map(declaration));
    format!(
        "{kind} {name}({names}) bind(c, name='{}')\nimport\n{result}{declarations}end {kind}\n",
        routine.name
    )
}
