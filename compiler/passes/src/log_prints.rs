//! Turns what a region prints into records, which the host prints when the region ends.
//!
//! Before: `region { for i { printf("%d", x) } }`
//! After:  `log = …; region { for i { at = atomic log[0] += 3; log[at + 1 ..] = (site, i, x) } }; print(log)`
//!
//! The iterations in each record let the host restore the serial order, so a loop stays parallel.

use std::convert::Infallible;

use halocline_ir::{
    AtomicOp, CmpOp, Construct, Expr, Frame, HostOp, LOG_WORDS, PrintSite, Stmt, Ty, VarId,
};

use crate::flow;

fn is_print(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Call { .. }) && stmt.formula().is_none()
}

fn prints(body: &[Stmt]) -> bool {
    flow::any_stmt(body, &is_print)
}

/// Needs every call of a routine to be inlined.
pub fn log_prints(construct: &mut Construct) {
    let Construct { frame, body, .. } = construct;
    let Ok(()) = flow::replace_regions::<Infallible>(body, &mut |mut region| {
        if !prints(&region.body) {
            return Ok(vec![Stmt::Region(region.into())]);
        }
        let log = frame.new_var("the log of `printf`", Ty::Ptr);
        let mut logger = Logger { frame, log, loops: Vec::new(), sites: Vec::new() };
        logger.body(&mut region.body);
        Ok(vec![
            Stmt::host(HostOp::Log { pointer: log }),
            Stmt::Region(region.into()),
            Stmt::host(HostOp::Print { log: Expr::Var(log, Ty::Ptr), sites: logger.sites }),
        ])
    });
}

struct Logger<'a> {
    frame: &'a mut Frame,
    log: VarId,
    /// For each loop around the statement in hand: the sites before it, and what counts its passes.
    loops: Vec<(usize, VarId)>,
    sites: Vec<PrintSite>,
}

impl Logger<'_> {
    fn body(&mut self, body: &mut Vec<Stmt>) {
        for mut stmt in std::mem::take(body) {
            let outer = self.loops.len();
            if is_print(&stmt) {
                body.extend(self.record(stmt));
                continue;
            }
            match &mut stmt {
                Stmt::For(counted) => self.loops.push((self.sites.len(), counted.index)),
                Stmt::Loop { body: inner, .. } if prints(inner) => {
                    let passes = self.frame.new_var("", Ty::I64);
                    body.push(Stmt::Assign(passes, Expr::i64(0)));
                    inner.insert(0, Stmt::Assign(passes, self.frame.read(passes) + 1));
                    self.loops.push((self.sites.len(), passes));
                }
                _ => {}
            }
            stmt.bodies_mut().into_iter().for_each(|inner| self.body(inner));
            self.loops.truncate(outer);
            body.push(stmt);
        }
    }

    fn record(&mut self, call: Stmt) -> Vec<Stmt> {
        let Stmt::Call { symbol, args, at, .. } = call else { return vec![call] };
        let (format, is_fatal) = PrintSite::format_of(&symbol).unwrap_or_default();
        let mut words = vec![Expr::i64(self.sites.len() as i64)];
        words.extend(self.loops.iter().map(|(_, passes)| self.frame.read(*passes)));
        let (arguments, loops) =
            (args.len(), self.loops.iter().map(|(before, _)| *before).collect());
        self.sites.push(PrintSite {
            format: format.into(),
            arguments,
            loops,
            is_fatal,
            at: at.clone(),
        });
        words.extend(args.into_iter().map(|arg| match arg.ty().is_float() {
            true => arg.cast(Ty::F64).bitcast(Ty::I64),
            false => arg.cast(Ty::I64),
        }));

        let (log, length, taken) =
            (self.frame.read(self.log), words.len() as i64, self.frame.new_var("", Ty::I64));
        // Atomic like the count, so that no analysis takes two records for a race.
        let put = |(index, value): (i64, Expr)| Stmt::Atomic {
            op: AtomicOp::Exchange,
            addr: log.clone().offset((self.frame.read(taken) + index) * 8),
            value,
            old: None,
            at: at.clone(),
        };
        let fits = self.frame.read(taken).compare(CmpOp::Lt, Expr::i64(LOG_WORDS as i64 - length));
        let write = Stmt::when(fits, (1..).zip(words).map(put).collect());
        vec![
            Stmt::Atomic {
                op: AtomicOp::Add,
                addr: log,
                value: Expr::i64(length),
                old: Some(taken),
                at,
            },
            write,
        ]
    }
}
