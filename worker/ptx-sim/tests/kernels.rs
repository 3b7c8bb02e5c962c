//! Small kernels, with the answers that the PTX ISA gives for them.

use halocline_ptx_sim::{Memory, Module};

const WORDS: usize = 128;

/// Runs `body` with `%r0` the thread's number in the grid, and `%rd0` the address of its own word
/// of a zeroed buffer, which starts at `%rd1`.
fn run(blocks: u32, threads: u32, body: &str) -> Result<Vec<u64>, String> {
    let text = format!(
        ".version 8.0 .target sm_70 .address_size 64 .extern .shared .align 16 .b8 tile[]; \
         .visible .entry k(.param .u64 out) .maxntid 128, 1, 1 {{ \
         .reg .pred %p<4>; .reg .b32 %r<9>; .reg .b64 %rd<9>; .reg .f32 %f<4>; .reg .f64 %fd<4>; \
         .local .align 16 .b8 own[32]; ld.param.u64 %rd1, [out]; \
         mov.u32 %r6, %ctaid.x; mov.u32 %r7, %ntid.x; mov.u32 %r8, %tid.x; \
         mad.lo.u32 %r0, %r6, %r7, %r8; mad.wide.u32 %rd0, %r0, 8, %rd1; // line 1\n{body}\nret; }}"
    );
    #[repr(align(16))]
    struct Buffer([u64; WORDS]);
    let mut buffer = Buffer([0; WORDS]);
    let start = buffer.0.as_mut_ptr() as u64;
    let mut memory = Memory::default();
    memory.allow(start..start + 8 * WORDS as u64);
    let module = Module::parse(&text).map_err(|fault| fault.to_string())?;
    // SAFETY: only the buffer is allowed, and it outlives the launch.
    unsafe { module.launch("k", [blocks, 1, 1], [threads, 1, 1], 512, &[start], &memory) }
        .map_err(|fault| fault.to_string())?;
    Ok(buffer.0[..(blocks * threads) as usize].to_vec())
}

/// What each thread leaves in `%r1`.
fn each(threads: u32, body: &str) -> Vec<u64> {
    run(1, threads, &format!("{body}\nst.global.u32 [%rd0], %r1;")).unwrap()
}

#[test]
fn edge_values_follow_the_isa() {
    let flag = "selp.b32 %r1, 1, 0, %p1;";
    let cases: &[(&str, u32)] = &[
        ("shl.b32 %r1, 1, 32;", 0),
        ("shr.s32 %r1, -8, 40;", !0),
        ("shr.b32 %r1, -8, 29;", 7),
        ("div.s32 %r1, -7, 2;", -3i32 as u32),
        ("rem.s32 %r1, -7, 2;", !0),
        ("abs.s32 %r1, 0x80000000;", 1 << 31),
        ("min.u32 %r1, -1, 5;", 5),
        ("mul.hi.s32 %r1, -2, 3;", !0),
        ("mul.hi.u64 %rd2, -1, -1; cvt.u32.u64 %r1, %rd2;", !1),
        ("mul.wide.s32 %rd2, -2, 0x40000001; mov.b64 {%r2, %r1}, %rd2;", !0),
        (
            "mov.b32 %r2, -1; mov.b64 %rd2, {%r2, %r0}; shr.u64 %rd2, %rd2, 31; cvt.u32.u64 %r1, %rd2;",
            1,
        ),
        ("mov.b32 %r2, 0x180; cvt.s32.s8 %r1, %r2;", -128i32 as u32),
        ("mov.b32 %r2, -1; cvt.u16.u32 %r1, %r2;", 0xffff),
        ("cvt.rzi.s32.f64 %r1, 0d4270000000000000;", i32::MAX as u32),
        ("cvt.rzi.u32.f32 %r1, -1.5;", 0),
        ("cvt.rzi.s32.f32 %r1, 0f7FC00000;", 0),
        ("cvt.rni.s32.f32 %r1, 2.5;", 2),
        ("cvt.rmi.f32.f32 %r1, -0.5;", (-1f32).to_bits()),
        ("cvt.rn.f32.u32 %r1, -1;", 4294967296f32.to_bits()),
        ("max.f32 %r1, 0f80000000, 0f00000000;", 0),
        ("min.f32 %r1, 0f00000000, 0f80000000;", 1 << 31),
        ("max.f32 %r1, 0f7FC00000, -2.0;", (-2f32).to_bits()),
        ("div.rn.f32 %r1, 0.0, 0.0;", 0x7fff_ffff),
        ("fma.rn.f32 %r1, 0f3F800001, 0f3F800001, 0fBF800002;", 2f32.powi(-46).to_bits()),
        (&format!("setp.ne.f32 %p1, 0f7FC00000, 1.0; {flag}"), 0),
        (&format!("setp.neu.f32 %p1, 0f7FC00000, 1.0; {flag}"), 1),
        (&format!("setp.lt.u32 %p1, -1, 1; not.pred %p1, %p1; {flag}"), 1),
        ("st.local.u8 [own+3], 0xf0; ld.local.s8 %r1, [own+3];", -16i32 as u32),
        ("cvta.local.u64 %rd2, own; st.v2.u32 [%rd2+8], {4, 9}; ld.local.u32 %r1, [own+12];", 9),
        (
            "add.u64 %rd2, %rd0, 8; st.u32 [%rd2+-8], 6; atom.cas.b32 %r2, [%rd0], 6, 7; ld.u32 %r1, [%rd0];",
            7,
        ),
    ];
    for (body, expected) in cases {
        assert_eq!(each(1, body), [u64::from(*expected)], "{body}");
    }
}

#[test]
fn shuffles_keep_to_their_segments() {
    let shuffled = |how: &str| each(32, &format!("shfl.sync.{how}, -1;"));
    let lanes = |f: fn(u64) -> u64| (0..32).map(f).collect::<Vec<_>>();
    assert_eq!(shuffled("up.b32 %r1, %r0, 2, 0"), lanes(|l| if l < 2 { l } else { l - 2 }));
    assert_eq!(shuffled("down.b32 %r1, %r0, 1, 0x181f"), lanes(|l| (l + 1).min(l | 7)));
    assert_eq!(shuffled("bfly.b32 %r1, %r0, 5, 31"), lanes(|l| l ^ 5));
    assert_eq!(shuffled("idx.b32 %r1, %r0, 3, 0x101f"), lanes(|l| l & 16 | 3));
    assert_eq!(
        each(32, "setp.lt.u32 %p1, %r0, 3; vote.sync.ballot.b32 %r1, !%p1, -1;"),
        [0xffff_fff8; 32]
    );
}

#[test]
fn lanes_that_part_meet_again_at_a_shuffle() {
    // Each lane loops as often as its number, and the odd ones go round by code that lies later.
    let body = "mov.u32 %r2, 0; mov.u32 %r3, 0;
        top: setp.ge.u32 %p1, %r3, %r0; @%p1 bra done; add.u32 %r2, %r2, 2; add.u32 %r3, %r3, 1; bra top;
        done: and.b32 %r3, %r0, 1; setp.eq.u32 %p1, %r3, 0; @!%p1 bra late;
        back: shfl.sync.bfly.b32 %r1, %r2, 1, 31, -1; bra end;
        late: add.u32 %r2, %r2, 100; bra back;
        end:";
    let expected: Vec<u64> =
        (0..32).map(|lane| lane ^ 1).map(|other| 2 * other + other % 2 * 100).collect();
    assert_eq!(each(32, body), expected);
}

#[test]
fn a_missing_barrier_shows() {
    let reverse = |barrier: &str| {
        let body = format!(
            "mov.u32 %r2, tile; mad.lo.u32 %r3, %r0, 4, %r2; st.shared.u32 [%r3], %r0; {barrier}
             mad.lo.s32 %r3, %r0, -4, %r2; ld.shared.u32 %r1, [%r3+276];"
        );
        each(70, &body)
    };
    let reversed: Vec<u64> = (0..70).rev().collect();
    assert_eq!(reverse("bar.sync 0;"), reversed);
    assert_ne!(reverse(""), reversed);
}

#[test]
fn atomics_gather_every_thread_of_every_block() {
    let words =
        run(3, 40, "red.global.add.u32 [%rd1], %r0; atom.global.max.s32 %r1, [%rd1+8], %r0;");
    assert_eq!(words.unwrap()[..2], [119 * 120 / 2, 119]);
}

#[test]
fn what_was_never_set_is_rubbish() {
    for source in ["mov.f32 %f1, %f2;", "ld.local.f32 %f1, [own];", "ld.shared.f32 %f1, [tile+4];"]
    {
        assert!(f32::from_bits(each(1, &format!("{source} mov.b32 %r1, %f1;"))[0] as u32).is_nan());
    }
}

#[test]
fn a_copy_arrives_only_when_its_group_is_awaited() {
    let after = |wait: &str| {
        let body = format!(
            "st.global.u32 [%rd0], 7; mov.u32 %r2, tile; mad.lo.u32 %r2, %r0, 4, %r2; \
             st.shared.u32 [%r2], 0; cp.async.ca.shared.global [%r2], [%rd0], 4; \
             cp.async.commit_group; {wait} ld.shared.u32 %r1, [%r2];"
        );
        each(32, &body)[31]
    };
    assert_eq!(after("cp.async.wait_group 0;"), 7);
    assert_eq!(after("cp.async.commit_group; cp.async.wait_group 1;"), 7);
    assert!(f32::from_bits(after("cp.async.wait_group 1;") as u32).is_nan());
}

#[test]
fn faults_name_their_line() {
    let half = "setp.lt.u32 %p1, %r0, 16;";
    let cases = [
        ("add.f64 %fd1, %fd2, %fd3;", "without `.rn`"),
        ("add.rn.ftz.f32 %f1, %f2, %f3;", "`.ftz` is not simulated"),
        ("add.u64 %r1, %rd1, 1;", "has 32 bits"),
        ("mov.u32 %r9, 0;", "not declared"),
        ("ld.global.u64 %rd2, [%rd1+1024];", "out of bounds"),
        ("ld.global.u64 %rd2, [%rd0+-8];", "out of bounds"),
        ("ld.global.v2.u64 {%rd2, %rd3}, [%rd0];", "misaligned"),
        ("st.shared.u8 [tile+512], 0;", "out of bounds"),
        ("st.local.u8 [own+32], 0;", "out of bounds"),
        ("cp.async.ca.shared.global [tile], [%rd0], 8;", "another warp copies there"),
        ("trap;", "trapped"),
        (&format!("{half} @%p1 ret; shfl.sync.up.b32 %r1, %r0, 1, 0, -1;"), "reach this shuffle"),
        (&format!("{half} @%p1 bra.uni end; end:"), "disagree"),
        (&format!("{half} @%p1 bra b; bar.sync 0; ret; b: bar.sync 0;"), "cannot complete"),
        (
            "setp.lt.u32 %p1, %r0, 32; @%p1 bra b; bar.sync 0; ret; b: bar.sync 0;",
            "cannot complete",
        ),
    ];
    for (body, part) in cases {
        let fault = run(1, 64, body).unwrap_err();
        assert!(fault.starts_with("PTX line 2: ") && fault.contains(part), "{body}\n{fault}");
    }
    assert!(run(1, 129, "").unwrap_err().contains("limit of 128 threads"));
}

#[test]
fn a_thread_has_no_more_local_memory_than_on_a_gpu() {
    assert!(run(1, 1, ".local .align 16 .b8 large[524256];").is_ok());
    let fault = run(1, 1, ".local .align 16 .b8 large[524257];").unwrap_err();
    assert!(fault.contains("`large` is too large for a GPU"), "{fault}");
}
