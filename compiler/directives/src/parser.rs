//! What the dialects' parsers share: the list of clauses, and the clauses that are alike in all.

use halocline_ir::{Diagnostic, Direction, ReduceOp, Span};

use crate::scan::{Fault, Scanner};
use crate::{Atomic, Dialect, Directive, Item, Kind, Language, Subscript, Text, closest};

pub struct Parser<'a> {
    pub scan: Scanner<'a>,
    pub language: Language,
    locate: &'a dyn Fn(Text) -> Span,
    pub directive: Directive,
    /// The clauses so far that may appear only once.
    pub seen: Vec<&'a str>,
    pub errors: Vec<Diagnostic>,
}

pub struct Clause<'a> {
    pub name: &'a str,
    pub at: Text,
    pub argument: Option<Text>,
}

pub type Parsed<T = ()> = Result<T, Diagnostic>;

impl<'a> Parser<'a> {
    pub fn new(
        dialect: Dialect,
        language: Language,
        text: &'a str,
        locate: &'a dyn Fn(Text) -> Span,
    ) -> Parser<'a> {
        let directive = Directive { dialect, ..Directive::default() };
        Parser {
            scan: Scanner(text),
            language,
            locate,
            directive,
            seen: Vec::new(),
            errors: Vec::new(),
        }
    }

    pub fn error(&self, at: &Text, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(&(self.locate)(at.clone()), "")
    }

    pub fn unsupported(&self, at: &Text, message: impl Into<String>) -> Diagnostic {
        Diagnostic::unsupported(message).at(&(self.locate)(at.clone()), "")
    }

    pub fn fault(&self, (at, message): Fault) -> Diagnostic {
        self.error(&at, message)
    }

    pub fn word(&self, at: usize) -> Text {
        self.scan.word(at..self.scan.0.len())
    }

    /// Reads `(…)`, if that comes next.
    pub fn argument(&self, at: &mut usize) -> Parsed<Option<Text>> {
        let rest = self.scan.trim(*at..self.scan.0.len());
        if !self.scan.get(&rest).starts_with('(') {
            return Ok(None);
        }
        let close = self.scan.closing(rest.start).map_err(|fault| self.fault(fault))?;
        *at = close + 1;
        Ok(Some(self.scan.trim(rest.start + 1..close)))
    }

    pub fn next_clause(&self, at: &mut usize) -> Parsed<Option<Clause<'a>>> {
        let rest = self.scan.0[*at..].trim_start_matches([' ', '\t', '\r', ',']);
        let Some(next) = rest.chars().next() else { return Ok(None) };
        *at = self.scan.0.len() - rest.len();
        let word = self.word(*at);
        if word.is_empty() {
            let message = format!("expected a clause, found `{next}`");
            return Err(self.error(&(*at..*at + next.len_utf8()), message));
        }
        *at = word.end;
        Ok(Some(Clause { name: self.scan.get(&word), at: word, argument: self.argument(at)? }))
    }

    pub fn required(&self, clause: &Clause) -> Parsed<Text> {
        let argument = clause.argument.clone().filter(|text| !text.is_empty());
        argument.ok_or_else(|| {
            self.error(&clause.at, format!("`{}` needs an argument in parentheses", clause.name))
        })
    }

    pub fn bare(&self, clause: &Clause) -> Parsed {
        match clause.argument {
            Some(_) => Err(self.error(&clause.at, format!("`{}` takes no argument", clause.name))),
            None => Ok(()),
        }
    }

    pub fn once(&mut self, clause: &Clause, group: &'a str) -> Parsed {
        if self.seen.contains(&group) {
            return Err(self.error(&clause.at, format!("only one `{group}` clause is allowed")));
        }
        self.seen.push(group);
        Ok(())
    }

    pub fn items(&self, list: Text) -> Parsed<Vec<Item>> {
        let item = |text: Text| match self.language {
            Language::Fortran if !text.is_empty() => {
                Ok(Item { whole: text.clone(), base: text, subscripts: Vec::new() })
            }
            _ => self.scan.item(text).map_err(|fault| self.fault(fault)),
        };
        let mut items: Vec<Item> =
            self.scan.split(list, b',').into_iter().map(item).collect::<Parsed<_>>()?;
        if self.directive.dialect == Dialect::Pgi {
            for subscript in items.iter_mut().flat_map(|item| &mut item.subscripts) {
                if let Subscript::Range { start, length } = subscript {
                    *subscript = Subscript::Bounds { first: start.take(), last: length.take() };
                }
            }
        }
        Ok(items)
    }

    /// Adds the clause's variables to one of the directive's lists.
    pub fn list(&mut self, clause: &Clause, list: fn(&mut Directive) -> &mut Vec<Item>) -> Parsed {
        let items = self.items(self.required(clause)?)?;
        list(&mut self.directive).extend(items);
        Ok(())
    }

    pub fn update(&mut self, clause: &Clause, to: Direction) -> Parsed {
        let items = self.items(self.required(clause)?)?;
        self.directive.updates.extend(items.into_iter().map(|item| (to, item)));
        Ok(())
    }

    pub fn atomic(&mut self, clause: &Clause, atomic: Atomic) -> Parsed {
        self.once(clause, "read`, `write` or `capture")?;
        self.directive.kind = Kind::Atomic(atomic);
        self.bare(clause)
    }

    pub fn reduction(&mut self, clause: &Clause) -> Parsed {
        use ReduceOp::*;
        let argument = self.required(clause)?;
        let [operator, list] = &self.scan.split(argument.clone(), b':')[..] else {
            let error = self.error(&argument, "expected an operator, a colon and variables");
            return Err(error.help("write, for example, `reduction(+:sum)`"));
        };
        let written = self.scan.get(operator);
        let symbol = match (self.language, written.rsplit(',').next().unwrap_or(written).trim()) {
            // Its partial results are added up.
            (_, "-") => "+",
            (Language::Fortran, ".and.") => "&&",
            (Language::Fortran, ".or.") => "||",
            (Language::Fortran, "iand") => "&",
            (Language::Fortran, "ior") => "|",
            (Language::Fortran, "ieor" | ".neqv.") => "^",
            (_, symbol) => symbol,
        };
        let operators = [Sum, Product, Max, Min, BitAnd, BitOr, BitXor, All, Any];
        let is_users = self.directive.dialect == Dialect::OpenMp
            && symbol.starts_with(|c: char| c.is_alphabetic() || c == '_');
        match operators.into_iter().find(|op| op.symbol() == symbol) {
            Some(op) => {
                let items = self.items(list.clone())?;
                self.directive.reductions.extend(items.into_iter().map(|item| (op, item)));
            }
            // The loop's own statements say what is combined, and how.
            None if is_users || self.language == Language::Fortran && symbol == ".eqv." => {
                let items = self.items(list.clone())?;
                self.directive.mentioned.extend(items);
                self.directive.is_ordered |= is_users;
            }
            None => {
                let error = self.error(operator, format!("unknown reduction operator `{symbol}`"));
                return Err(error.help(match closest(symbol, ["max", "min"]) {
                    Some(meant) => format!("did you mean `{meant}`?"),
                    None => {
                        format!("the operators are {}", operators.map(ReduceOp::symbol).join(" "))
                    }
                }));
            }
        }
        Ok(())
    }

    /// A directive that only moves data has to name some.
    pub fn require_data(&self) -> Parsed {
        let Directive { kind, name, name_at, .. } = &self.directive;
        let moves = matches!(kind, Kind::EnterData | Kind::ExitData | Kind::Update);
        match moves && self.directive.items().next().is_none() && self.errors.is_empty() {
            true => Err(self.error(name_at, format!("`{name}` names no data"))),
            false => Ok(()),
        }
    }
}
