//! OpenACC's directives and clauses.

use halocline_ir::{Diagnostic, Direction, ReduceOp, RegionKind, Schedule, Span};

use crate::scan::{Fault, Scanner};
use crate::{Atomic, Directive, Item, Kind, Looping, Map, Text, Unlisted, closest};

const DATA: &str = "copy copyin copyout create no_create present deviceptr attach default";
const QUEUES: &str = "if async wait";
const SIZES: &str = "num_gangs num_workers vector_length";
const COMPUTE: &str = "self device_type";
const PRIVATE: &str = "private firstprivate reduction";
const LOOP: &str = "collapse gang worker vector seq independent auto tile device_type private \
                    reduction";
const DEVICES: &str = "if device_type device_num";

const PARALLEL: Kind = Kind::Compute(RegionKind::Parallel);
const KERNELS: Kind = Kind::Compute(RegionKind::Kernels);
const SERIAL: Kind = Kind::Compute(RegionKind::Serial);

/// Each directive with its clauses. A name comes before any that it begins with.
const DIRECTIVES: &[(&str, Kind, &[&str])] = &[
    ("parallel loop", PARALLEL, &[DATA, QUEUES, SIZES, COMPUTE, PRIVATE, LOOP]),
    ("kernels loop", KERNELS, &[DATA, QUEUES, SIZES, COMPUTE, LOOP]),
    ("serial loop", SERIAL, &[DATA, QUEUES, COMPUTE, PRIVATE, LOOP]),
    ("parallel", PARALLEL, &[DATA, QUEUES, SIZES, COMPUTE, PRIVATE]),
    ("kernels", KERNELS, &[DATA, QUEUES, SIZES, COMPUTE]),
    ("serial", SERIAL, &[DATA, QUEUES, COMPUTE, PRIVATE]),
    ("loop", Kind::Loop, &[LOOP]),
    ("data", Kind::Data, &[DATA, QUEUES, "device_type"]),
    ("enter data", Kind::EnterData, &[QUEUES, "copyin create attach"]),
    ("exit data", Kind::ExitData, &[QUEUES, "copyout delete detach finalize"]),
    ("update", Kind::Update, &[QUEUES, "self host device if_present device_type"]),
    ("wait", Kind::Wait, &["if async"]),
    ("atomic", Kind::Atomic(Atomic::Update), &["read write update capture"]),
    (
        "declare",
        Kind::Declare,
        &["copy copyin copyout create present deviceptr device_resident link"],
    ),
    ("routine", Kind::Hint, &["gang worker vector seq bind device_type nohost"]),
    ("cache", Kind::Hint, &[]),
    ("init", Kind::Hint, &[DEVICES]),
    ("shutdown", Kind::Hint, &[DEVICES]),
    ("set", Kind::Hint, &[DEVICES, "default_async"]),
];

/// Valid directives that Halocline lacks, with what to do instead.
const MISSING: &[(&str, &str)] = &[
    ("host_data", "pass the host's pointer, and name it in a `present` clause where it is used"),
    ("region", "this is the PGI Accelerator dialect: OpenACC calls it `kernels`"),
    ("for", "this is the PGI Accelerator dialect: OpenACC calls it `loop`"),
];

/// Parses what follows `acc`, and reports every bad clause.
pub fn parse_openacc(
    text: &str,
    locate: &dyn Fn(Text) -> Span,
) -> Result<Directive, Vec<Diagnostic>> {
    let mut parser = Parser {
        scan: Scanner(text),
        locate,
        directive: Directive::default(),
        seen: Vec::new(),
        errors: Vec::new(),
    };
    if let Err(error) = parser.directive() {
        parser.errors.push(error);
    }
    if parser.errors.is_empty() { Ok(parser.directive) } else { Err(parser.errors) }
}

struct Parser<'a> {
    scan: Scanner<'a>,
    locate: &'a dyn Fn(Text) -> Span,
    directive: Directive,
    /// The clauses so far that may appear only once.
    seen: Vec<&'a str>,
    errors: Vec<Diagnostic>,
}

/// A clause as written, under its current name.
struct Clause<'a> {
    name: &'a str,
    at: Text,
    argument: Option<Text>,
}

type Parsed<T = ()> = Result<T, Diagnostic>;

fn clause_names(groups: &'static [&'static str]) -> impl Iterator<Item = &'static str> {
    groups.iter().flat_map(|group| group.split_whitespace())
}

fn current_name(name: &str) -> &str {
    match name {
        "pcopy" | "present_or_copy" => "copy",
        "pcopyin" | "present_or_copyin" => "copyin",
        "pcopyout" | "present_or_copyout" => "copyout",
        "pcreate" | "present_or_create" => "create",
        "dtype" => "device_type",
        _ => name,
    }
}

impl<'a> Parser<'a> {
    fn error(&self, at: &Text, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(&(self.locate)(at.clone()), "")
    }

    fn unsupported(&self, at: &Text, message: impl Into<String>) -> Diagnostic {
        Diagnostic::unsupported(message).at(&(self.locate)(at.clone()), "")
    }

    fn fault(&self, (at, message): Fault) -> Diagnostic {
        self.error(&at, message)
    }

    fn word(&self, at: usize) -> Text {
        self.scan.word(at..self.scan.0.len())
    }

    /// Reads `(…)`, if that comes next.
    fn argument(&self, at: &mut usize) -> Parsed<Option<Text>> {
        let rest = self.scan.trim(*at..self.scan.0.len());
        if !self.scan.get(&rest).starts_with('(') {
            return Ok(None);
        }
        let close = self.scan.closing(rest.start).map_err(|fault| self.fault(fault))?;
        *at = close + 1;
        Ok(Some(self.scan.trim(rest.start + 1..close)))
    }

    fn directive(&mut self) -> Parsed {
        let first = self.word(0);
        let second = self.word(first.end);
        let word = self.scan.get(&first);
        let both = format!("{word} {}", self.scan.get(&second));
        let Some(&(name, kind, allowed)) =
            DIRECTIVES.iter().find(|(name, ..)| *name == both || *name == word)
        else {
            return Err(self.unknown_directive(&first, &both));
        };
        let mut at = if name == word { first.end } else { second.end };
        self.directive = Directive {
            kind,
            name,
            name_at: first.start..at,
            looping: name.ends_with("loop").then(Looping::default),
            ..Directive::default()
        };
        if matches!(name, "wait" | "routine" | "cache") {
            self.argument(&mut at)?;
        }
        self.clauses(at, allowed)?;

        let needs_clause = matches!(kind, Kind::EnterData | Kind::ExitData | Kind::Update);
        let has_data = self.directive.items().next().is_some() || self.seen.contains(&"attach");
        if needs_clause && !has_data && self.errors.is_empty() {
            return Err(self.error(&first, format!("`{name}` names no data")));
        }
        Ok(())
    }

    fn unknown_directive(&self, at: &Text, both: &str) -> Diagnostic {
        let word = self.scan.get(at);
        if let Some((_, instead)) = MISSING.iter().find(|(name, _)| *name == word) {
            return self.unsupported(at, format!("the `{word}` directive")).help(*instead);
        }
        if word.is_empty() {
            return self.error(at, "expected a directive after `acc`");
        }
        let names = || DIRECTIVES.iter().map(|(name, ..)| *name);
        let error = self.error(at, format!("unknown directive `{word}`"));
        let completed = || names().find(|name| name.split(' ').next() == Some(word));
        match completed().or_else(|| closest(word, names())).or_else(|| closest(both, names())) {
            Some(meant) => error.help(format!("did you mean `{meant}`?")),
            None => error,
        }
    }

    fn clauses(&mut self, mut at: usize, allowed: &'static [&'static str]) -> Parsed {
        // Clauses after `device_type` hold for that type alone. The results must not depend on
        // the device, so they are checked and then dropped.
        let mut for_every_device = None;
        loop {
            let rest = self.scan.0[at..].trim_start_matches([' ', '\t', '\r', ',']);
            let Some(next) = rest.chars().next() else { break };
            at = self.scan.0.len() - rest.len();
            let word = self.word(at);
            if word.is_empty() {
                let message = format!("expected a clause, found `{next}`");
                return Err(self.error(&(at..at + next.len_utf8()), message));
            }
            at = word.end;
            let name = current_name(self.scan.get(&word));
            let clause = Clause { name, at: word, argument: self.argument(&mut at)? };
            if name == "device_type" {
                for_every_device.get_or_insert_with(|| self.directive.looping.clone());
                self.seen.clear();
            }
            let outcome = match clause_names(allowed).any(|known| known == name) {
                true => self.clause(&clause),
                false => Err(self.unknown_clause(&clause, allowed)),
            };
            self.errors.extend(outcome.err());
        }
        if let Some(looping) = for_every_device {
            self.directive.looping = looping;
        }
        Ok(())
    }

    fn unknown_clause(&self, clause: &Clause, allowed: &'static [&'static str]) -> Diagnostic {
        let (written, directive) = (self.scan.get(&clause.at), self.directive.name);
        let homes: Vec<&str> = (DIRECTIVES.iter())
            .filter(|(.., groups)| clause_names(groups).any(|name| name == clause.name))
            .map(|(name, ..)| *name)
            .collect();
        let combined = format!("{directive} loop");
        if homes.is_empty() {
            let error = self.error(&clause.at, format!("unknown clause `{written}`"));
            let can_loop = DIRECTIVES.iter().any(|(name, ..)| *name == combined);
            let means_loop = written == "for" || closest(written, ["loop"]).is_some();
            return match closest(written, clause_names(allowed)) {
                _ if can_loop && means_loop => error.help(format!("did you mean `{combined}`?")),
                Some(meant) => error.help(format!("did you mean `{meant}`?")),
                None => error,
            };
        }
        let error = self.error(&clause.at, format!("`{directive}` takes no `{written}` clause"));
        match (self.directive.kind, clause.name) {
            _ if homes.contains(&&*combined) => error.help(format!("did you mean `{combined}`?")),
            (Kind::EnterData, "copy") => error.help("did you mean `copyin`?"),
            (Kind::ExitData, "copy") => error.help("did you mean `copyout`?"),
            _ => error.help(format!("`{written}` belongs on `{}`", homes.join("`, `"))),
        }
    }

    fn clause(&mut self, clause: &Clause<'a>) -> Parsed {
        match clause.name {
            "copy" => self.map(clause, Map::Copy)?,
            "copyin" => self.map(clause, Map::CopyIn)?,
            "copyout" => self.map(clause, Map::CopyOut)?,
            "create" | "device_resident" => self.map(clause, Map::Create)?,
            "present" => self.map(clause, Map::Present)?,
            "no_create" => self.map(clause, Map::NoCreate)?,
            "delete" => self.map(clause, Map::Delete)?,
            "device" => self.update(clause, Direction::Device)?,
            "host" => self.update(clause, Direction::Host)?,
            "self" if self.directive.kind == Kind::Update => {
                self.update(clause, Direction::Host)?
            }
            "self" => {
                self.once(clause, "self")?;
                self.directive.on_host = Some(clause.argument.clone().unwrap_or(0..0));
            }
            // A launch translates each pointer that it uses, so there is nothing to attach.
            "attach" | "detach" => {
                self.items(self.required(clause)?)?;
                self.seen.push("attach");
            }
            "private" => {
                let items = self.items(self.required(clause)?)?;
                self.directive.private.extend(items);
            }
            "firstprivate" => {
                let items = self.items(self.required(clause)?)?;
                self.directive.firstprivate.extend(items);
            }
            "reduction" => self.reduction(clause)?,
            "if" => {
                self.once(clause, "if")?;
                self.directive.condition = Some(self.required(clause)?);
            }
            "default" => {
                self.once(clause, "default")?;
                let argument = self.required(clause)?;
                let unlisted = match self.scan.get(&argument) {
                    "none" => Unlisted::Refused,
                    "present" => Unlisted::Present,
                    _ => return Err(self.error(&argument, "`default` takes `none` or `present`")),
                };
                self.directive.default = Some((unlisted, clause.at.clone()));
            }
            "seq" | "independent" | "auto" | "collapse" | "tile" => self.looping(clause)?,
            "read" => self.atomic(clause, Atomic::Read)?,
            "write" => self.atomic(clause, Atomic::Write)?,
            "update" => self.bare(clause)?,
            "capture" => self.atomic(clause, Atomic::Capture)?,
            "finalize" => self.directive.finalize = self.bare(clause).map(|()| true)?,
            "if_present" => self.directive.if_present = self.bare(clause).map(|()| true)?,
            "deviceptr" | "link" | "bind" => {
                return Err(self.unsupported(&clause.at, format!("the `{}` clause", clause.name)));
            }
            // Work runs in the order issued, and the runtime picks each launch's shape.
            "async" | "wait" | "gang" | "worker" | "vector" | "nohost" => {}
            _ => _ = self.required(clause)?,
        }
        Ok(())
    }

    fn required(&self, clause: &Clause) -> Parsed<Text> {
        let argument = clause.argument.clone().filter(|text| !text.is_empty());
        argument.ok_or_else(|| {
            self.error(&clause.at, format!("`{}` needs an argument in parentheses", clause.name))
        })
    }

    fn bare(&self, clause: &Clause) -> Parsed {
        match clause.argument {
            Some(_) => Err(self.error(&clause.at, format!("`{}` takes no argument", clause.name))),
            None => Ok(()),
        }
    }

    fn once(&mut self, clause: &Clause, group: &'a str) -> Parsed {
        if self.seen.contains(&group) {
            return Err(self.error(&clause.at, format!("only one `{group}` clause is allowed")));
        }
        self.seen.push(group);
        Ok(())
    }

    fn items(&self, list: Text) -> Parsed<Vec<Item>> {
        (self.scan.split(list, b',').into_iter())
            .map(|text| self.scan.item(text).map_err(|fault| self.fault(fault)))
            .collect()
    }

    /// The argument without its `modifier:`, which has to be `harmless`.
    fn unmodified(&self, clause: &Clause, harmless: &str) -> Parsed<Text> {
        let argument = self.required(clause)?;
        let [modifier, rest] = &self.scan.split(argument.clone(), b':')[..] else {
            return Ok(argument);
        };
        match self.scan.get(modifier) {
            word if word == harmless => Ok(rest.clone()),
            word @ ("zero" | "always" | "alwaysin" | "alwaysout" | "capture") => {
                Err(self.unsupported(modifier, format!("the `{word}` modifier")))
            }
            word => Err(self.error(modifier, format!("unknown modifier `{word}`"))),
        }
    }

    fn map(&mut self, clause: &Clause, map: Map) -> Parsed {
        let items = self.items(self.unmodified(clause, "readonly")?)?;
        self.directive.maps.extend(items.into_iter().map(|item| (map, item)));
        Ok(())
    }

    fn update(&mut self, clause: &Clause, to: Direction) -> Parsed {
        let items = self.items(self.required(clause)?)?;
        self.directive.updates.extend(items.into_iter().map(|item| (to, item)));
        Ok(())
    }

    fn atomic(&mut self, clause: &Clause, atomic: Atomic) -> Parsed {
        self.once(clause, "read`, `write` or `capture")?;
        self.directive.kind = Kind::Atomic(atomic);
        self.bare(clause)
    }

    fn reduction(&mut self, clause: &Clause) -> Parsed {
        use ReduceOp::*;
        let argument = self.required(clause)?;
        let [operator, list] = &self.scan.split(argument.clone(), b':')[..] else {
            let error = self.error(&argument, "expected an operator, a colon and variables");
            return Err(error.help("write, for example, `reduction(+:sum)`"));
        };
        let operators = [Sum, Product, Max, Min, BitAnd, BitOr, BitXor, All, Any];
        // Older compilers take `-`, whose partial results are added up.
        let symbol = Some(self.scan.get(operator)).filter(|symbol| *symbol != "-").unwrap_or("+");
        let Some(op) = operators.into_iter().find(|op| op.symbol() == symbol) else {
            let error = self.error(operator, format!("unknown reduction operator `{symbol}`"));
            return Err(error.help(match closest(symbol, ["max", "min"]) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("the operators are {}", operators.map(ReduceOp::symbol).join(" ")),
            }));
        };
        let items = self.items(list.clone())?;
        self.directive.reductions.extend(items.into_iter().map(|item| (op, item)));
        Ok(())
    }

    fn looping(&mut self, clause: &Clause) -> Parsed {
        let mut looping = self.directive.looping.clone().unwrap_or_default();
        match clause.name {
            "collapse" => {
                self.once(clause, "collapse")?;
                looping.collapse = Some(self.unmodified(clause, "force")?);
            }
            "tile" => looping.tiled = self.scan.split(self.required(clause)?, b',').len(),
            name => {
                self.bare(clause)?;
                self.once(clause, "seq`, `independent` or `auto")?;
                looping.schedule = Some(match name {
                    "seq" => Schedule::Seq,
                    "auto" => Schedule::Auto,
                    _ => Schedule::Independent,
                });
            }
        }
        // `routine seq` has no loop.
        self.directive.looping = self.directive.looping.take().and(Some(looping));
        Ok(())
    }
}
