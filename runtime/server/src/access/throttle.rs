//! Slowing down whoever guesses at the node's own tokens.
//!
//! Each wrong one puts off the next answer to its address. A right one waits in the same line, or a
//! guesser need not wait to know; but not once it has been right from there, so that a guesser
//! behind a proxy does not shut out the proxy's other users.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

const WRONG_COSTS: Duration = Duration::from_millis(250);
/// The cost of ten.
const FREE: Duration = Duration::from_millis(2500);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// Further ones share a line.
const MOST_ADDRESSES: usize = 10_000;
const MOST_PROVEN: usize = 32;

#[derive(Default)]
pub(super) struct Throttle(HashMap<Option<IpAddr>, Line>);

struct Line {
    /// When all its wrong ones have been paid for.
    clear_at: Instant,
    /// The hashes of the credentials that have been right.
    proven: Vec<[u8; 32]>,
}

impl Throttle {
    /// How long the answer must wait. None if the line is too long, and the credential must not be judged.
    pub(super) fn wait(
        &mut self,
        address: IpAddr,
        right: Option<[u8; 32]>,
        now: Instant,
    ) -> Option<Duration> {
        if self.0.len() >= MOST_ADDRESSES {
            self.0.retain(|_, line| line.clear_at > now);
        }
        let address = Some(network_of(address))
            .filter(|it| self.0.len() < MOST_ADDRESSES || self.0.contains_key(&Some(*it)));
        let line = self.0.entry(address).or_insert(Line { clear_at: now, proven: Vec::new() });
        if right.is_some_and(|credential| line.proven.contains(&credential)) {
            return Some(Duration::ZERO);
        }
        let wait = Some(line.clear_at.saturating_duration_since(now + FREE))
            .filter(|it| *it <= LONGEST_WAIT)?;
        match right {
            // Until its wait is over, asking again must not tell that it is right.
            Some(_) if !wait.is_zero() => {}
            Some(credential) => {
                line.proven.insert(0, credential);
                line.proven.truncate(MOST_PROVEN);
            }
            None => line.clear_at = line.clear_at.max(now) + WRONG_COSTS,
        }
        Some(wait)
    }
}

/// Whoever has one IPv6 address has its whole network.
fn network_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guesses_wait_in_line_and_those_who_were_right_before_do_not() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        let [here, beside, elsewhere] =
            ["2001:db8::1", "2001:db8::2", "10.0.0.1"].map(|it| it.parse().unwrap());
        let (old, new) = (Some([1; 32]), Some([2; 32]));
        assert_eq!(throttle.wait(here, old, now), Some(Duration::ZERO));
        let waits = Vec::from_iter((0..100).map_while(|_| throttle.wait(here, None, now)));
        assert_eq!(
            (waits.len(), waits[10], waits[11], waits[30]),
            (31, Duration::ZERO, WRONG_COSTS, LONGEST_WAIT)
        );
        assert_eq!(
            [old, new].map(|it| throttle.wait(beside, it, now)),
            [Some(Duration::ZERO), None]
        );
        assert_eq!(throttle.wait(elsewhere, None, now), Some(Duration::ZERO));
        for _ in 0..2 {
            assert_eq!(throttle.wait(here, new, now + WRONG_COSTS), Some(LONGEST_WAIT));
        }
        assert_eq!(throttle.wait(here, None, now + 2 * LONGEST_WAIT), Some(Duration::ZERO));
    }
}
