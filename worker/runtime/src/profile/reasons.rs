//! Why the queue runs a launch alone, where the partitioner has found no obstacle, and what helps.

use halocline_codegen::fuse::Obstacle;
use halocline_ir::Span;

pub const LEVEL: &str = "`--opt` is below 2";
pub const NO_COMPILER: &str = "no C compiler was found";
pub const SMALL: &str = "the run had too little work so far to be worth fused code";
pub const NEW: &str = "the launches around it had not yet come often enough in this order";
pub const OBSERVED: &str = "the host needs a result, or an array, both before and after it";
pub const BUILDING: &str = "its fused code was still being built or timed";
pub const UNBUILT: &str = "its fused code could not be built";
pub const SLOWER: &str = "it was timed, and found no faster";
pub const NO_GAIN: &str = "no pass of several steps is expected to be faster";
pub const INTERRUPTED: &str = "the host stopped the loop before a pass was full";
pub const REPLAYED: &str = "it ran again, for an array that its group had not stored";
pub const WIDE: &str = "it is a wide stencil, and runs as a group of one";
pub const IN_ORDER: &str = "this loop has to run in order";
pub const SUMS: &str = "the size of a floating sum could not be foreseen";
pub const TAPS_MEET: &str = "two probes of its group stored to one cell";
pub const NO_ROOM: &str = "the device has no room for a spare copy of the arrays";

#[derive(Clone, Copy)]
pub struct Reason<'a> {
    pub text: &'a str,
    /// Only an obstacle has a line of its own.
    pub at: Option<&'a Span>,
}

impl From<&'static str> for Reason<'_> {
    fn from(text: &'static str) -> Self {
        Reason { text, at: None }
    }
}

impl<'a> From<&'a Obstacle> for Reason<'a> {
    fn from(obstacle: &'a Obstacle) -> Self {
        Reason { text: &obstacle.reason, at: Some(&obstacle.at) }
    }
}

/// By words of the reason. Nothing that a user can do is known to help with any other.
const REMEDIES: &[(&str, &str)] = &[
    (LEVEL, "Leave out `--opt`."),
    (NO_COMPILER, "Install clang or gcc."),
    (OBSERVED, "If the method allows it, read results, arrays and the clock only every few steps."),
    (INTERRUPTED, "Let the loop run more steps before the host looks at an array or a clock."),
    (NO_ROOM, "Run on more ranks, each with a device of its own."),
    ("keep changing", "Give the loop fixed bounds, and test the index in its body."),
    ("change from row to row", "Loop over a rectangle, and test the indices in its body."),
    ("only a test keeps this subscript", "Test the loop's index itself."),
    ("does not step through the grid", "Have each cell pull from its neighbours, and not push."),
    ("not walked as a grid", "If it holds one result, use a reduction into a scalar."),
    ("too large to repeat", "Add `collapse` to the directive."),
    ("atomic update", "Use a reduction, or have each cell gather its own terms."),
    ("divides integers by a variable", "Divide by a constant, or before the loop."),
];

pub fn remedy(reason: &str) -> Option<&'static str> {
    REMEDIES.iter().find(|(words, _)| reason.contains(words)).map(|(_, remedy)| *remedy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_reason() {
        let manual = include_str!("../../../../docs/fusion.md");
        let others = [
            SMALL, NEW, BUILDING, UNBUILT, SLOWER, NO_GAIN, REPLAYED, WIDE, IN_ORDER, SUMS,
            TAPS_MEET,
        ];
        for words in REMEDIES.iter().map(|remedy| remedy.0).chain(others) {
            assert!(manual.contains(words), "docs/fusion.md lacks: {words}");
        }
    }
}
