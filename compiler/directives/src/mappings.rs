//! Turns data clauses into operations of the IR, in the order that gives them their meaning.

use halocline_ir::{Counter, DataAction, Direction, HostOp, Section, Stmt};

use crate::{Dialect, Directive, Item, Kind, Map};

impl Map {
    pub fn action(self) -> DataAction {
        match self {
            Map::Copy | Map::CopyIn => DataAction::CopyIn,
            Map::CopyOut | Map::Create | Map::Delete | Map::Remove => DataAction::Create,
            Map::Present => DataAction::Require,
            Map::NoCreate => DataAction::Skip,
        }
    }

    pub fn copies_out(self) -> bool {
        matches!(self, Map::Copy | Map::CopyOut)
    }
}

impl Directive {
    /// `always` says, for the way in and the way out, to copy even what is present.
    pub(crate) fn add_map(&mut self, map: Map, item: Item, always: [bool; 2]) {
        let is_in = always[0] && map.action() == DataAction::CopyIn;
        self.updates.extend(is_in.then(|| (Direction::Device, item.clone())));
        self.updates
            .extend((always[1] && map.copies_out()).then(|| (Direction::Host, item.clone())));
        self.maps.push((map, item));
    }

    /// Which count of references it changes. OpenMP has only one, so its `delete` ends a `data` region too.
    pub fn counter(&self) -> Counter {
        match self.kind {
            Kind::EnterData | Kind::ExitData if self.dialect != Dialect::OpenMp => Counter::Dynamic,
            _ => Counter::Structured,
        }
    }

    /// What entering does for one of `maps`.
    pub fn action(&self, map: Map, item: &Item) -> DataAction {
        match map.action() {
            DataAction::Create if self.zeroed.contains(&item.whole) => DataAction::Zero,
            action => action,
        }
    }
}

/// The two halves of a directive's data clauses.
#[derive(Default)]
pub struct Mappings {
    pub enters: Vec<(DataAction, Section)>,
    /// Whether to copy out, and whether to drop every dynamic reference.
    exits: Vec<(bool, bool, Section)>,
    updates: [Vec<Stmt>; 2],
}

impl Mappings {
    pub fn add(&mut self, section: Section, action: DataAction, copy_out: bool) {
        self.enters.push((action, section.clone()));
        self.exits.push((copy_out, false, section));
    }

    /// For [`Map::Remove`].
    pub fn remove(&mut self, section: Section) {
        self.exits.push((false, true, section));
    }

    /// For [`Directive::updates`].
    pub fn update(&mut self, section: Section, to: Direction, if_present: bool) {
        self.updates[to as usize].push(Stmt::host(HostOp::Update { section, to, if_present }));
    }

    /// For a [`HostOp::Watch`], which goes with the entries or else with the exits.
    pub fn watch(&mut self, watch: HostOp, is_exit: bool) {
        self.updates[if is_exit { Direction::Host } else { Direction::Device } as usize]
            .push(Stmt::host(watch));
    }

    /// Two clauses may name the same memory. Only the first entry and the last exit copy, so those
    /// that ask for it take these places.
    pub fn into_statements(mut self, counter: Counter, finalize: bool) -> (Vec<Stmt>, Vec<Stmt>) {
        self.enters.sort_by_key(|(action, section)| (section.implicit, *action as u8));
        self.exits.reverse();
        self.exits.sort_by_key(|(copy_out, _, section)| (!section.implicit, *copy_out));
        let enter = |(action, section)| Stmt::host(HostOp::Enter { section, action, counter });
        let exit = |(copy_out, removes, section): (bool, bool, Section)| {
            Stmt::host(HostOp::Exit { section, copy_out, counter, finalize: finalize || removes })
        };
        let [to_host, to_device] = self.updates;
        (
            self.enters.into_iter().map(enter).chain(to_device).collect(),
            to_host.into_iter().chain(self.exits.into_iter().map(exit)).collect(),
        )
    }
}
