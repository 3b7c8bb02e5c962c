//! Damaged directives, sources and bundles get an error, and never a panic or a hang.
//! `FUZZ_ROUNDS` multiplies the cases, and `FUZZ_SEED` chooses others.

use std::fs;
use std::process::Command;

use fastrand::Rng;
use halocline_bundle::{Bundle, with_deep_stack};
use halocline_directives::{Dialect, Language};
use halocline_ir::Span;

use crate::harness::{Program, finish, repository};

const TOKENS: [&str; 24] = [
    "(",
    ")",
    "[",
    "]",
    ":",
    ",",
    "::",
    "&",
    "'",
    "\"",
    "!",
    "\t",
    "\n",
    "\n     &",
    "\r",
    " ",
    "*",
    "é",
    "-1",
    "0",
    "9H",
    "99999999999999999999",
    ";",
    "\\",
];

/// The random numbers, once for each case.
fn cases(count: u64) -> impl Iterator<Item = Rng> {
    let setting = |name| std::env::var(name).map_or(1, |value| value.parse().unwrap());
    let seed: u64 = setting("FUZZ_SEED");
    (0..count * setting("FUZZ_ROUNDS")).map(move |case| Rng::with_seed(seed << 32 | case))
}

/// Drops, inserts or copies a few pieces.
fn damaged(text: &str, random: &mut Rng) -> String {
    let mut text: Vec<char> = text.chars().collect();
    for _ in 0..random.usize(1..4) {
        let [hole, piece] = [0, 1].map(|_| {
            let start = random.usize(..=text.len());
            start..text.len().min(start + random.usize(..12))
        });
        let (hole, filling) = match random.u8(..3) {
            0 => (hole, Vec::new()),
            1 => (hole.start..hole.start, random.choice(TOKENS).unwrap().chars().collect()),
            _ => (hole, text[piece].to_vec()),
        };
        text.splice(hole, filling);
    }
    text.into_iter().collect()
}

/// What follows the sentinel, for every directive of the test programs.
fn directives() -> Vec<String> {
    let files = ["examples", "tests"].map(|folder| repository().join(folder));
    let files = files.iter().flat_map(walkdir::WalkDir::new).map(Result::unwrap);
    let texts: Vec<_> = files.filter_map(|file| fs::read_to_string(file.path()).ok()).collect();
    let after_sentinel = |line: &str| {
        let sentinels = ["#pragma acc", "#pragma omp", "!$acc", "!$omp"];
        sentinels.iter().find_map(|it| line.trim().strip_prefix(it)).map(String::from)
    };
    let mut found: Vec<_> =
        texts.iter().flat_map(|it| it.lines()).filter_map(after_sentinel).collect();
    found.sort();
    found.dedup();
    found
}

#[test]
fn a_damaged_directive_parses_or_is_refused_at_a_place_within_it() {
    let samples = directives();
    assert!(samples.len() > 100);
    for mut random in cases(2000) {
        let text = damaged(random.choice(&samples).unwrap(), &mut random);
        for dialect in [Dialect::OpenAcc, Dialect::Pgi, Dialect::OpenMp] {
            let language = if random.bool() { Language::C } else { Language::Fortran };
            let parse = || {
                let locate = |at| {
                    assert!(text.get(at).is_some());
                    Span::default()
                };
                match halocline_directives::parse(dialect, language, &text, &locate) {
                    Ok(directive) => {
                        directive.expressions().into_iter().for_each(|at| drop(locate(at)))
                    }
                    Err(errors) => assert!(!errors.is_empty()),
                }
            };
            assert!(std::panic::catch_unwind(parse).is_ok(), "{dialect:?}, {language:?}: {text:?}");
        }
    }
}

const FIXED_FORM: &str = "C     A COMMENT
      PROGRAM SWEEP
      IMPLICIT REAL*8 (A-H,O-Z)
      PARAMETER (N=8)
      DIMENSION U(N,N), V(N,N)
      COMMON /GRID/ U
      DATA V /64*1.0D0/
C$ACC PARALLEL LOOP COLLAPSE(2)
C$ACC& REDUCTION(MAX:E) COPY(U,V)
      DO 10 J = 2, N-1
      DO 10 I = 2, N-1
         U(I,J) = 0.25D0*(V(I-1,J) + V(I+1,J)                           CARD0012
     &          + V(I,J-1) + V(I,J+1))
         IF (U(I,J) .GT. 2.) GO TO 10
         E = MAX(E, ABS(U(I,J)))
   10 CONTINUE
      WRITE (*,20) E, 'IT''S'
   20 FORMAT (4HE = ,F8.3,A)
      END
";

#[test]
fn damaged_fixed_form_builds_or_is_refused() {
    Program::from_file("main.f", FIXED_FORM).build();
    for mut random in cases(8) {
        let text = damaged(FIXED_FORM, &mut random);
        let outcome = Program::from_file("main.f", &text).try_build(&[]);
        let is_our_fault =
            ["panicked", "internal error"].iter().any(|it| outcome.stderr.contains(it));
        assert!(
            matches!(outcome.status, Some(0 | 1)) && !is_our_fault,
            "{text}\n{}",
            outcome.stderr
        );
    }
}

#[test]
fn a_damaged_bundle_with_a_right_checksum_prints_or_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let mut build = Command::new(env!("CARGO_BIN_EXE_halocline"));
    build.arg("build").arg(repository().join("examples/jacobi/main.c")).current_dir(&folder);
    assert_eq!(finish(&mut build).status, Some(0));
    let program = Bundle::read(&folder.path().join("main.hcl")).unwrap().program;
    // Little but the IR, so that the damage falls there.
    let bundle = Bundle { ptx: vec![None; program.kernels.len()], program, ..Bundle::default() };
    let whole = bundle.to_bytes().unwrap();
    for (case, mut random) in cases(200).enumerate() {
        let mut bytes = whole.clone();
        // Small numbers stand for themselves in CBOR, and the IR's indices are such.
        bytes[random.usize(16..whole.len())] =
            if random.bool() { random.u8(..24) } else { random.u8(..) };
        let checksum = crc32fast::hash(&bytes[16..]);
        bytes[12..16].copy_from_slice(&checksum.to_le_bytes());
        let print =
            || Bundle::from_bytes(&bytes).map(|it| with_deep_stack(|| it.program.to_string()));
        assert!(std::panic::catch_unwind(print).is_ok(), "case {case}");
    }
}
