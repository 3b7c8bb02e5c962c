//! The host program's text: the preprocessed file, with a call in the place of each directive.
//!
//! No edit adds or removes a line, so clang's messages and debug information keep their places.

use std::collections::BTreeMap;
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
        let cast = match self.ty {
            Ty::F64 => "double",
            Ty::F32 => "float",
            _ => "unsigned long",
        };
        format!("{{.{}=({cast})({})}},", self.member(), self.value)
    }
}

/// What takes the place of a directive's probe.
pub struct Replacement {
    pub before: String,
    pub after: &'static str,
    /// A block for each instance of the function, with its name if this is C++.
    pub blocks: Vec<(Option<String>, String)>,
    /// For a data region: the variable that keeps the words for its exit, and their number.
    pub region: Option<(String, usize)>,
}

impl Replacement {
    fn text(&self) -> String {
        let mut text = String::new();
        if let Some((name, count)) = &self.region {
            text += &format!(
                "union __hc_word {name}[{count}]__attribute__((cleanup(__hc_leave)))={{{{0}}}};"
            );
        }
        // One instance's code need not compile with another's types.
        let test = if self.blocks.len() > 1 { "if constexpr" } else { "if" };
        let choices = self.blocks.iter().map(|(instance, block)| match instance {
            Some(name) => {
                format!("{test}(!__builtin_strcmp(__PRETTY_FUNCTION__,{name})){block}else ")
            }
            None => block.clone(),
        });
        let is_plain = matches!(self.blocks[..], [(None, _)]);
        let (choices, rest) = (choices.collect::<String>(), if is_plain { "" } else { UNSEEN });
        format!("{text}{}{{{choices}{rest}}}{}", self.before, self.after)
    }
}

/// An error, if clang ever makes code of it.
pub const UNSEEN: &str = "__hc_unseen();";

#[derive(Default)]
pub struct Edits {
    changes: Vec<(Range<usize>, String)>,
    /// By the start and end of the probe.
    directives: BTreeMap<(usize, usize), Replacement>,
    /// By the start and end of the name.
    device_addresses: BTreeMap<(usize, usize), String>,
    appended: String,
    pub getters: String,
}

impl Edits {
    pub fn replace(&mut self, range: Range<usize>, text: String) {
        self.changes.push((range, text));
    }

    /// Puts a device address in the place of an array's name. An inner directive's replaces an outer's.
    pub fn show(&mut self, name: &Range<usize>, address: String) {
        self.device_addresses.insert((name.start, name.end), address);
    }

    /// Says whether this is the directive's first instance.
    pub fn directive(&mut self, probe: Range<usize>, new: Replacement) -> bool {
        let Some(known) = self.directives.get_mut(&(probe.start, probe.end)) else {
            self.directives.insert((probe.start, probe.end), new);
            return true;
        };
        known.blocks.extend(new.blocks);
        known.region = known.region.take().max(new.region);
        false
    }

    pub fn has_instance(&self, probe: &Range<usize>, name: &Option<String>) -> bool {
        self.directives
            .get(&(probe.start, probe.end))
            .is_some_and(|it| it.blocks.iter().any(|block| block.0 == *name))
    }

    pub fn has_directive(&self, probe: &Range<usize>) -> bool {
        self.directives.contains_key(&(probe.start, probe.end))
    }

    /// Of two insertions at one place, the earlier comes first.
    pub fn insert(&mut self, at: usize, text: &str) {
        self.replace(at..at, text.into());
    }

    /// Puts braces round a directive's probe and its statement.
    pub fn enclose(&mut self, range: Range<usize>) {
        self.insert(range.start, "{");
        self.insert(range.end, "}");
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
        self.getters += &format!(
            "__attribute__((visibility(\"hidden\")))void {symbol}(union __hc_word*)__asm__(\"{symbol}\");\
             void {symbol}(union __hc_word*__hc_to)\
             {{union __hc_word __hc_w[]={{{}}};*__hc_to=*__hc_w;}}\n",
            word.initialiser()
        );
    }

    /// `module` is the file that holds the encoded [`Module`], relative to where clang will run.
    pub fn apply(mut self, text: &[u8], is_cxx: bool, module: &str) -> Vec<u8> {
        self.changes
            .extend(self.directives.iter().map(|(probe, it)| (probe.0..probe.1, it.text())));
        self.changes
            .extend(self.device_addresses.into_iter().map(|(name, it)| (name.0..name.1, it)));
        self.changes.sort_by_key(|(range, _)| (range.start, range.end));
        let prelude =
            if is_cxx { format!("extern \"C\" {{\n{PRELUDE}}}\n") } else { PRELUDE.into() };
        let mut result = prelude.into_bytes();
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
        result.extend(format!("\n{}{}{embed}\n", self.appended, self.getters).as_bytes());
        result
    }
}

/// A block that runs a construct, and takes back its outputs.
pub fn call(key: u64, words: &[Word], calls_routines: bool) -> String {
    let values: String = words.iter().map(Word::initialiser).collect();
    let mut code = format!("{{union __hc_word __hc_w[]={{{values}{{0}}}};");
    code += &match calls_routines {
        true => format!(
            "extern void {0}(union __hc_word*)__asm__(\"{0}\");{0}(__hc_w);",
            Module::entry(key)
        ),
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

/// A block that runs `enter`, and leaves in `region` what runs `exit` with the same words.
pub fn scoped(region: &str, enter: u64, exit: u64, words: &[Word]) -> String {
    let values: String = words.iter().map(Word::initialiser).collect();
    format!(
        "{{union __hc_word __hc_w[]={{{{{exit}UL}},{values}}};\
         __builtin_memcpy({region},__hc_w,sizeof __hc_w);hc_construct({enter}UL,__hc_w+1);}}"
    )
}
