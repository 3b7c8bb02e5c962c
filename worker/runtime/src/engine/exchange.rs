//! An exchange that can run beside a kernel: one packed message to each neighbour, for all arrays.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use anyhow::Result;
use halocline_plan::{Rank, Transfer};

use super::memory::Memory;
use super::packer::{Packer, Placed};
use crate::comm::{Comm, poll};
use crate::config::{DeviceKind, Switches};
use crate::device::{Device, Mailbox, Mark, Stream};
use crate::jit::Jit;
use crate::transport::{Message, Transit, Transports};

/// To outgrow a mailbox stops a GPU for milliseconds, so the first has room for deep halos.
const LEAST_MAILBOX: u64 = 16 << 20;

/// What a rank needs to exchange cells with others.
pub struct Links {
    pub packer: Packer,
    pub mailbox: Mailbox,
    pub transports: Transports,
}

impl Links {
    /// Every rank calls this.
    pub fn open(
        device: &dyn Device,
        kind: DeviceKind,
        comm: &Comm,
        jit: Option<&Jit>,
        switches: &Switches,
    ) -> Result<Links> {
        let (packer, mailbox) = (Packer::new(device, jit)?, device.mailbox(LEAST_MAILBOX)?);
        let mut transports = Transports::choose(switches.transport, kind, device, comm, &mailbox)?;
        transports.reserve(device, comm, (comm.rank + 1) % comm.ranks, mailbox.bytes)?;
        if switches.log_links {
            transports.survey(device, comm, &mailbox)?;
        }
        Ok(Links { packer, mailbox, transports })
    }

    /// A mailbox that is outgrown stays, since neighbours have it open.
    pub fn reserve(&mut self, device: &dyn Device, bytes: u64) -> Result<()> {
        if bytes > self.mailbox.bytes {
            self.mailbox = device.mailbox(bytes.next_power_of_two())?;
        }
        Ok(())
    }
}

/// What goes through the mailbox at one time.
#[derive(Default)]
struct Round {
    /// What is received, and what is sent.
    pieces: [Vec<Placed>; 2],
    /// Whether each is sent, the other rank, and its place in the mailbox.
    messages: Vec<(bool, Rank, Range<u64>)>,
    bytes: u64,
}

/// Cuts the transfers between each two ranks into messages of at most `most` bytes.
fn rounds(transfers: &[Transfer], me: Rank, memory: &Memory, most: u64) -> VecDeque<Round> {
    let mut routes: BTreeMap<(bool, Rank), Vec<&Transfer>> = BTreeMap::new();
    for transfer in transfers {
        let route = if transfer.from == me { (true, transfer.to) } else { (false, transfer.from) };
        routes.entry(route).or_default().push(transfer);
    }
    let mut rounds = VecDeque::from([Round::default()]);
    for ((sent, peer), transfers) in routes {
        let (mut number, mut length) = (0, 0);
        for Transfer { buffer, piece, .. } in transfers {
            for piece in piece.cut(most) {
                let bytes = piece.bytes().next_multiple_of(16);
                if length > 0 && length + bytes > most {
                    (number, length) = (number + 1, 0);
                    rounds.resize_with(rounds.len().max(number + 1), Round::default);
                }
                let round = &mut rounds[number];
                let placed = (memory.stored(*buffer, &piece), memory.address(*buffer), round.bytes);
                round.pieces[usize::from(sent)].push(placed);
                round.messages.truncate(round.messages.len() - usize::from(length > 0));
                round.messages.push((sent, peer, round.bytes - length..round.bytes + bytes));
                (round.bytes, length) = (round.bytes + bytes, length + bytes);
            }
        }
    }
    rounds
}

pub struct Exchange<'a> {
    device: &'a dyn Device,
    comm: &'a Comm,
    links: &'a Links,
    /// The first is under way.
    rounds: VecDeque<Round>,
    /// What is received, and what is sent.
    transits: [Vec<Transit<'a>>; 2],
    /// The point in the rim's stream at which all has arrived.
    arrival: Option<Result<Mark>>,
}

impl<'a> Exchange<'a> {
    /// It packs on the main stream: a kernel that comes next may leave no room beside it until it
    /// ends. All else happens on the rim's. A message has at most `most` bytes.
    pub fn start(
        device: &'a dyn Device,
        comm: &'a Comm,
        memory: &Memory,
        links: &'a mut Links,
        transfers: &[Transfer],
        most: u64,
    ) -> Result<Exchange<'a>> {
        let mut rounds = rounds(transfers, comm.rank, memory, most);
        for round in &rounds {
            links.reserve(device, round.bytes)?;
            for &(_, peer, _) in &round.messages {
                links.transports.reserve(device, comm, peer, round.bytes)?;
            }
        }
        let pieces = rounds.iter_mut().flat_map(|round| round.pieces.iter_mut().flatten());
        pieces.for_each(|placed| placed.2 += links.mailbox.start);
        let mut exchange =
            Exchange { device, comm, links, rounds, transits: Default::default(), arrival: None };
        exchange.start_round(Stream::Main)?;
        Ok(exchange)
    }

    fn start_round(&mut self, stream: Stream) -> Result<()> {
        let (device, comm, links, round) = (self.device, self.comm, self.links, &self.rounds[0]);
        links.packer.run(device, stream, &round.pieces[1], true)?;
        let ready = device.mark(stream)?;
        device.follow(Stream::Rim, &ready)?;
        for (sent, peer, bytes) in round.messages.iter().cloned() {
            let (world, mailbox, ready) = (comm.world(), &links.mailbox, ready.clone());
            let (message, transport) = (
                Message { device, world, mailbox, peer, bytes, ready },
                links.transports.to(comm, peer),
            );
            self.transits[usize::from(sent)].push(if sent {
                transport.send(message)
            } else {
                transport.receive(message)
            }?);
        }
        Ok(())
    }

    /// Does what can be done without waiting.
    pub fn advance(&mut self) {
        if !matches!(self.arrival, Some(Err(_)))
            && let Err(error) = self.try_advance()
        {
            self.arrival = Some(Err(error));
        }
    }

    fn try_advance(&mut self) -> Result<()> {
        for transits in &mut self.transits {
            let mut at = 0;
            while let Some(transit) = transits.get_mut(at) {
                if transit()? {
                    drop(transits.swap_remove(at));
                } else {
                    at += 1;
                }
            }
        }
        // The next round packs into the same mailbox, so only the last need not wait for its sends.
        let [has_come, has_left] = [0, 1].map(|sent| self.transits[sent].is_empty());
        let is_over = has_come && (has_left || self.rounds.len() == 1);
        let Some(round) = self.rounds.pop_front_if(|_| is_over) else { return Ok(()) };
        self.links.packer.run(self.device, Stream::Rim, &round.pieces[0], false)?;
        if !self.rounds.is_empty() {
            return self.start_round(Stream::Rim);
        }
        self.arrival = Some(self.device.mark(Stream::Rim));
        Ok(())
    }

    /// Waits for what is received. Returns the point in the rim's stream at which all has arrived.
    pub fn arrival(&mut self) -> Result<Mark> {
        poll(|| {
            self.advance();
            self.arrival.take()
        })
    }

    /// Waits for what is sent, too. Returns the point in the rim's stream after all its work so far.
    pub fn finish(mut self) -> Result<Mark> {
        poll(|| {
            self.advance();
            let is_over = self.rounds.is_empty() && self.transits[1].is_empty();
            (is_over || matches!(self.arrival, Some(Err(_)))).then_some(())
        });
        self.arrival.transpose()?;
        self.device.mark(Stream::Rim)
    }
}
