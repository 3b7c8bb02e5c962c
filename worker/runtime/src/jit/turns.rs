//! Builds take cores from the program, and from each other. So only a few run at a time, the most urgent first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::{Condvar, Mutex};

pub struct Turns {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    free: usize,
    /// The urgency of each that waits, and its place in the order of asking.
    waiting: BinaryHeap<(u64, Reverse<u64>)>,
    asked: u64,
}

/// It ends when it is dropped.
pub struct Turn<'a>(&'a Turns);

impl Turns {
    pub fn new(at_once: usize) -> Turns {
        let state = State { free: at_once, waiting: BinaryHeap::new(), asked: 0 };
        Turns { state: Mutex::new(state), changed: Condvar::new() }
    }

    pub fn wait(&self, urgency: u64) -> Turn<'_> {
        let mut state = self.state.lock().expect("no holder panics");
        state.asked += 1;
        let own = (urgency, Reverse(state.asked));
        state.waiting.push(own);
        let must_wait = |state: &mut State| state.free == 0 || state.waiting.peek() != Some(&own);
        let mut state = self.changed.wait_while(state, must_wait).expect("no holder panics");
        state.waiting.pop();
        state.free -= 1;
        self.changed.notify_all();
        Turn(self)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.state.lock().expect("no holder panics").free += 1;
        self.0.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_urgent_of_those_that_wait_goes_next() {
        let (turns, order) = (&Turns::new(1), &Mutex::new(Vec::new()));
        std::thread::scope(|scope| {
            let _first = turns.wait(0);
            for urgency in [2, 9, 0, 5] {
                scope.spawn(move || {
                    let _turn = turns.wait(urgency);
                    order.lock().unwrap().push(urgency);
                });
            }
            while turns.state.lock().unwrap().waiting.len() < 4 {
                std::thread::yield_now();
            }
        });
        assert_eq!(*order.lock().unwrap(), [9, 5, 2, 0]);
    }
}
