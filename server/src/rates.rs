//! Holds each user to their requests a second.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use halocline_api::Uuid;

/// A token bucket for each user.
#[derive(Default)]
pub struct Rates(Mutex<HashMap<Uuid, (f64, Instant)>>);

impl Rates {
    pub fn admit(&self, user: Uuid, rate: u32, now: Instant) -> bool {
        let (rate, burst) = (f64::from(rate), 5.0 * f64::from(rate));
        let mut buckets = self.0.lock().expect("nothing panics under this lock");
        let (left, at) = buckets.entry(user).or_insert((burst, now));
        *left = burst.min(*left + rate * now.saturating_duration_since(*at).as_secs_f64());
        *at = now.max(*at);
        let admitted = *left >= 1.0;
        *left -= f64::from(u8::from(admitted));
        admitted
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_bucket_allows_a_burst_and_then_the_rate() {
        let (rates, user, start) = (Rates::default(), Uuid::nil(), Instant::now());
        let admitted = |at| (0..100).filter(|_| rates.admit(user, 2, at)).count();
        assert_eq!(admitted(start), 10);
        assert_eq!(admitted(start + Duration::from_secs(1)), 2);
        assert_eq!(admitted(start + Duration::from_secs(1000)), 10);
    }
}
