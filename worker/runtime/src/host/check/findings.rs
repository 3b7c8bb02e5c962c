//! The checker's messages, and the places that they name.

use halocline_ir::{Diagnostic, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::crash;

/// Later ones mostly follow from these.
const MAX_FINDINGS: usize = 20;

/// A line or a place in the host's code, in few bytes. The default is none.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Site(u32);

impl Site {
    pub fn is_known(self) -> bool {
        self.0 != 0
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Mistake {
    StaleOnDevice,
    StaleOnHost,
    Unset,
    Race,
    NotANumber,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Place {
    Line(Span),
    Code(usize),
}

#[derive(Default)]
pub struct Findings {
    places: Vec<Place>,
    sites: FxHashMap<Place, Site>,
    by_address: FxHashMap<usize, Site>,
    reported: FxHashSet<(Mistake, Span)>,
}

impl Findings {
    fn intern(&mut self, place: Place) -> Site {
        *self.sites.entry(place).or_insert_with_key(|place| {
            self.places.push(place.clone());
            Site(self.places.len() as u32)
        })
    }

    pub fn site(&mut self, at: &Span) -> Site {
        self.intern(Place::Line(at.clone()))
    }

    /// Faster than [`Findings::site`], for a span that never moves.
    pub fn kernel_site(&mut self, at: &Span) -> Site {
        let address = std::ptr::from_ref(at).addr();
        self.by_address.get(&address).copied().unwrap_or_else(|| {
            let site = self.site(at);
            self.by_address.insert(address, site);
            site
        })
    }

    pub fn host_site(&mut self, return_address: usize) -> Site {
        self.intern(Place::Code(return_address))
    }

    pub fn span(&self, site: Site) -> Span {
        match self.places.get((site.0 as usize).wrapping_sub(1)) {
            Some(Place::Line(at)) => at.clone(),
            Some(Place::Code(address)) => crash::user_line(*address).unwrap_or_default(),
            None => Span::default(),
        }
    }

    /// Prints one message for each kind of mistake at a line.
    pub fn report(
        &mut self,
        mistake: Mistake,
        at: &Span,
        message: impl FnOnce(&Findings) -> Diagnostic,
    ) {
        let key = (mistake, Span { column: 0, length: 0, ..at.clone() });
        if self.reported.len() < MAX_FINDINGS && self.reported.insert(key) {
            crash::report(&message(self));
        }
    }

    /// A kernel at `read` uses `what`, which the host has changed since `since`.
    pub fn stale_on_device(
        &mut self,
        what: impl FnOnce() -> String,
        name: &str,
        read: &Span,
        host_writer: Site,
        since: Site,
    ) {
        self.report(Mistake::StaleOnDevice, read, |findings| {
            Diagnostic::error(format!("a kernel reads a stale copy of {}", what()))
                .at(read, "read on the device here")
                .at(&findings.span(host_writer), "the host changed it here")
                .at(&findings.span(since), "the device's copy is from here")
                .help(format!("add `update device({name})` after the host changes it"))
        });
    }

    pub fn count(&self) -> usize {
        self.reported.len()
    }
}
