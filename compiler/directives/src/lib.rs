//! Parses one directive into the few constructs that every dialect shares.
//!
//! The parser knows brackets, commas and colons, and no more of the host language: an expression
//! stays a [`Text`], which the front end has its own compiler type.

mod openacc;
mod scan;

use std::ops::Range;

use halocline_ir::{Direction, ReduceOp, RegionKind, Schedule};

pub use openacc::parse_openacc;

/// Bytes of the text that was parsed.
pub type Text = Range<usize>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Directive {
    pub kind: Kind,
    /// Such as `parallel loop`.
    pub name: &'static str,
    pub name_at: Text,
    /// Present on `loop`, alone or combined with a compute construct.
    pub looping: Option<Looping>,
    pub maps: Vec<(Map, Item)>,
    pub updates: Vec<(Direction, Item)>,
    pub private: Vec<Item>,
    pub firstprivate: Vec<Item>,
    pub reductions: Vec<(ReduceOp, Item)>,
    /// The directive takes effect only if this holds.
    pub condition: Option<Text>,
    /// A compute construct runs on the host if this holds. An empty text always holds.
    pub on_host: Option<Text>,
    pub default: Option<(Unlisted, Text)>,
    pub finalize: bool,
    pub if_present: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    Compute(RegionKind),
    Loop,
    Data,
    EnterData,
    ExitData,
    Update,
    Wait,
    Declare,
    Atomic(Atomic),
    /// Valid, and with no bearing on what Halocline does: `routine`, `cache`, `init`, `set`, …
    #[default]
    Hint,
}

impl Kind {
    /// Whether the directive applies to the statement after it.
    pub fn has_body(self) -> bool {
        matches!(self, Kind::Compute(_) | Kind::Loop | Kind::Data | Kind::Atomic(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    Read,
    Write,
    Update,
    Capture,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Looping {
    /// `None` leaves it to the enclosing construct.
    pub schedule: Option<Schedule>,
    pub collapse: Option<Text>,
    /// How many sizes `tile` lists.
    pub tiled: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Map {
    Copy,
    CopyIn,
    CopyOut,
    Create,
    Present,
    NoCreate,
    Delete,
}

/// What `default` says of variables that no clause names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unlisted {
    Refused,
    Present,
}

/// A variable in a clause: `grid->u[1:n][:]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub whole: Text,
    /// All before the last run of subscripts.
    pub base: Text,
    pub subscripts: Vec<Subscript>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subscript {
    Index(Text),
    Range { start: Option<Text>, length: Option<Text> },
}

impl Directive {
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        (self.maps.iter().map(|(_, item)| item))
            .chain(self.updates.iter().map(|(_, item)| item))
            .chain(&self.private)
            .chain(&self.firstprivate)
            .chain(self.reductions.iter().map(|(_, item)| item))
    }

    /// Every expression whose type or value matters, in the order written. No two start at one place.
    pub fn expressions(&self) -> Vec<Text> {
        let collapse = self.looping.iter().flat_map(|looping| &looping.collapse);
        let mut texts: Vec<&Text> =
            self.condition.iter().chain(&self.on_host).chain(collapse).collect();
        for item in self.items() {
            texts.push(&item.base);
            for subscript in &item.subscripts {
                match subscript {
                    Subscript::Index(index) => texts.push(index),
                    Subscript::Range { start, length } => texts.extend(start.iter().chain(length)),
                }
            }
        }
        texts.retain(|text| !text.is_empty());
        texts.sort_by_key(|text| text.start);
        texts.into_iter().cloned().collect()
    }
}

/// The candidate that `word` is most likely a slip for.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.get(..64).unwrap_or(word).to_ascii_lowercase();
    (candidates.into_iter())
        .map(|candidate| (strsim::osa_distance(&word, candidate), candidate))
        .filter(|(distance, _)| *distance <= word.len().div_ceil(3))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}
