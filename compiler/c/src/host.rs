//! The host program's text: the preprocessed file, with a call in the place of each directive.
//!
//! No edit adds or removes a line, so clang's messages and debug information keep their places.

use std::ops::Range;

use halocline_bundle::Module;
use halocline_ir::Ty;

const PRELUDE: &str = include_str!("prelude.h");

/// One of the words that a construct takes.
pub struct Word {
    pub ty: Ty,
    /// C expressions: where an output goes, and what is passed in.
    pub name: String,
    pub value: String,
    pub is_output: bool,
}

impl Word {
    fn member(&self) -> &'static str {
        match self.ty {
            Ty::F64 => "__d",
            Ty::F32 => "__f",
            _ => "__u",
        }
    }

    fn initialiser(&self) -> String {
        let cast = if self.ty.is_float() { "" } else { "(unsigned long)" };
        format!("{{.{}={cast}({})}},", self.member(), self.value)
    }
}

#[derive(Default)]
pub struct Edits {
    changes: Vec<(Range<usize>, String)>,
    appended: String,
}

impl Edits {
    pub fn replace(&mut self, range: Range<usize>, text: String) {
        self.changes.push((range, text));
    }

    /// Of two insertions at one place, the earlier comes first.
    pub fn insert(&mut self, at: usize, text: &str) {
        self.replace(at..at, text.into());
    }

    /// Has `main` call this function before anything else.
    pub fn run_at_start(&mut self, function: &str) {
        self.appended += &format!(
            "static void(*{function}_entry)(void)__attribute__((used,section(\"hc_at_start\")))={function};\n"
        );
    }

    /// Adds a declaration to the end of the file.
    pub fn append(&mut self, code: &str) {
        self.appended += code;
    }

    /// Defines a function by which other files read a word.
    pub fn getter(&mut self, symbol: &str, word: &Word) {
        self.appended += &format!(
            "__attribute__((visibility(\"hidden\")))void {symbol}(union __hc_word*__hc_to)\
             {{union __hc_word __hc_w[]={{{}}};*__hc_to=*__hc_w;}}\n",
            word.initialiser()
        );
    }

    /// `module` is the file that holds the encoded [`Module`], relative to where clang will run.
    pub fn apply(mut self, text: &[u8], module: &str) -> Vec<u8> {
        self.changes.sort_by_key(|(range, _)| (range.start, range.end));
        let mut result = PRELUDE.as_bytes().to_vec();
        let mut done = 0;
        for (range, replacement) in self.changes {
            result.extend(&text[done..range.start]);
            result.extend(replacement.as_bytes());
            done = range.end;
        }
        result.extend(&text[done..]);
        // The flag `e` keeps the section out of the linked program.
        let section = Module::SECTION;
        let embed = format!(
            r#"__asm__(".pushsection {section},\"e\"\n.incbin \"{module}\"\n.popsection");"#
        );
        result.extend(format!("\n{}{embed}\n", self.appended).as_bytes());
        result
    }
}

/// A block that runs a construct, and takes back its outputs.
pub fn call(key: u64, words: &[Word], calls_routines: bool) -> String {
    let values: String = words.iter().map(Word::initialiser).collect();
    let mut code = format!("{{union __hc_word __hc_w[]={{{values}{{0}}}};");
    code += &match calls_routines {
        true => format!("void {0}(union __hc_word*);{0}(__hc_w);", Module::entry(key)),
        false => format!("hc_construct({key}UL,__hc_w);"),
    };
    for (index, word) in words.iter().enumerate().filter(|(_, word)| word.is_output) {
        let low_byte = if word.ty == Ty::Bool { "(unsigned char)" } else { "" };
        code += &format!(
            "{0}=(__typeof__({0})){low_byte}__hc_w[{index}].{1};",
            word.name,
            word.member()
        );
    }
    code + "}"
}

/// Declarations that run `enter` now, and `exit` with the same words however the block is left.
pub fn scoped(enter: u64, exit: u64, words: &[Word], condition: &str) -> String {
    let values: String = words.iter().map(Word::initialiser).collect();
    let (name, count) = (format!("__hc_w{enter:x}"), words.len() + 1);
    format!(
        "union __hc_word {name}[{count}]__attribute__((cleanup(__hc_leave)))={{{{0}}}};\
         if({condition}){{union __hc_word __hc_w[]={{{{{exit}UL}},{values}}};\
         __builtin_memcpy({name},__hc_w,sizeof __hc_w);hc_construct({enter}UL,__hc_w+1);}}"
    )
}
