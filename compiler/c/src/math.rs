//! The device's <math.h>. It is written in the C files of `math/`, and kept lowered beside them, so
//! that a link need not load libclang. `UPDATE_EXPECT=1 cargo test` lowers it again.

use halocline_ir::{Listing, Routine};

pub fn math_library() -> Vec<Routine> {
    let listing: Listing = include_str!("../math/lowered.ir").parse().expect("a test has read it");
    listing.routines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::Source;
    use crate::{Clang, Messages, translate_source, with_deep_stack};

    const BODIES: &str = concat!(
        include_str!("../math/pairs.c"),
        include_str!("../math/exponential.c"),
        include_str!("../math/trigonometric.c"),
        include_str!("../math/special.c"),
        include_str!("../math/exact.c"),
        include_str!("../math/complex.c"),
    );

    /// Each has a body named `d_NAME`. Its `float` form rounds the `double` result.
    const UNARY: &str = "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp10 exp2 expm1 \
                     lgamma log log10 log1p log2 logb round sin sinh tan tanh tgamma";
    const BINARY: &str = "atan2 fdim fmod hypot pow remainder";
    const COMPLEX: &str = "ccos ccosh cexp clog csin csinh csqrt";

    fn text() -> String {
        let mut text = BODIES.to_string();
        for (ty, suffix) in [("double", ""), ("float", "f")] {
            for name in UNARY.split_whitespace() {
                text += &format!("{ty} {name}{suffix}({ty} x) {{ return d_{name}(x); }}\n");
            }
            for name in COMPLEX.split_whitespace() {
                text += &format!(
                    "{ty} _Complex {name}{suffix}({ty} _Complex z) {{ return d_{name}(z); }}\n"
                );
            }
            for name in BINARY.split_whitespace() {
                text +=
                    &format!("{ty} {name}{suffix}({ty} x, {ty} y) {{ return d_{name}(x, y); }}\n");
            }
        }
        text
    }

    #[test]
    fn the_library_is_what_its_c_lowers_to() {
        // With no line marker, nothing in it has a place that a message could show.
        let (mut source, mut messages) = (Source::new(text().into(), false), Messages::default());
        let flags = ["-std=gnu11", "-fno-builtin", "-w"].map(String::from);
        let lower = || Ok(translate_source(Clang::find()?, &mut source, &flags, 0, &mut messages));
        let output = with_deep_stack(lower).unwrap();
        assert_eq!(messages.diagnostics, []);
        let module = output.unwrap().module;
        assert!(module.refused.is_empty(), "{:?}", module.refused);
        assert!(module.routine_needs.values().all(|it| it.globals.is_empty()));

        let mut routines = module.unit.routines;
        // Whatever has a name is taken for the user's.
        for Routine { frame, .. } in &mut routines {
            frame.vars.iter_mut().for_each(|var| var.name.clear());
            frame.locals.iter_mut().for_each(|local| local.name.clear());
        }
        let listing = Listing { routines, ..Listing::default() };
        let text = format!("// math.rs writes this file from the C files beside it.\n{listing:#}");
        expect_test::expect_file!["../math/lowered.ir"].assert_eq(&text);
        assert_eq!(text.parse(), Ok(listing));
    }
}
