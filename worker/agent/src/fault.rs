//! Why an attempt did not get to its end.

use halocline_api::FailureKind;
use halocline_api::agent::Outcome;

/// What ends an attempt early.
pub enum Fault {
    /// With a known cause.
    Blamed(Outcome),
    /// The link says why.
    Stopped,
    System(anyhow::Error),
}

pub fn blame(kind: FailureKind, message: impl Into<String>) -> Fault {
    Fault::Blamed(Outcome::failed(kind, message))
}

impl<E: Into<anyhow::Error>> From<E> for Fault {
    fn from(error: E) -> Fault {
        Fault::System(error.into())
    }
}
