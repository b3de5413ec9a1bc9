//! Which faults come, in what order and for how long. All of it follows from the seed.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

pub(super) const NODES: usize = 3;

/// The freezes lie on either side of a worker's session time-out, 6 s, and its transactions', 10 s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Kill,
    Stop,
    Wipe,
    ShortFreeze,
    FreezePastSession,
    FreezePastTransaction,
    StopBroker,
    KillBroker,
    FreezeBroker,
    CutOffBroker,
    Reassign,
    KillPostgres,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Node(usize),
    Broker(u8),
    Postgres,
}

impl Target {
    /// With two brokers away, nothing may be written.
    pub(super) fn excludes(self, other: Target) -> bool {
        self == other || matches!((self, other), (Target::Broker(_), Target::Broker(_)))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Fault {
    pub(super) kind: Kind,
    pub(super) target: Target,
    /// Until the target is thawed or started again.
    pub(super) lasts: Duration,
    /// No later fault begins before this one is over.
    pub(super) is_awaited: bool,
    /// Until the next one, from its beginning or, if it is awaited, its end.
    pub(super) then_quiet: Duration,
}

/// One of each, so that the shortest round has them all.
const FIRST_DECK: [Kind; 11] = [
    Kind::Kill,
    Kind::Stop,
    Kind::Wipe,
    Kind::ShortFreeze,
    Kind::FreezePastTransaction,
    Kind::StopBroker,
    Kind::KillBroker,
    Kind::FreezeBroker,
    Kind::CutOffBroker,
    Kind::Reassign,
    Kind::KillPostgres,
];

/// What later decks have besides. A broker takes long to come back, and these pass meanwhile.
const MORE: [(Kind, usize); 5] = [
    (Kind::Kill, 2),
    (Kind::Stop, 1),
    (Kind::Wipe, 1),
    (Kind::ShortFreeze, 4),
    (Kind::FreezePastSession, 4),
];

pub(super) fn faults(seed: u64, count: usize) -> Vec<Fault> {
    let mut random = fastrand::Rng::with_seed(seed);
    // First a stale owner in a healthy cluster, so that every run has a takeover and an abort.
    let mut kinds = vec![Kind::FreezePastSession];
    while kinds.len() < count {
        let mut deck = FIRST_DECK.to_vec();
        if kinds.len() > 1 {
            deck.extend(MORE.iter().flat_map(|(kind, times)| [*kind].repeat(*times)));
        }
        random.shuffle(&mut deck);
        kinds.extend(deck);
    }
    let mut node = 0;
    let mut fault = |(number, kind): (usize, Kind)| {
        let target = match kind {
            Kind::StopBroker
            | Kind::KillBroker
            | Kind::FreezeBroker
            | Kind::CutOffBroker
            | Kind::Reassign => Target::Broker(random.u8(1..=3)),
            Kind::KillPostgres => Target::Postgres,
            _ => {
                node = (node + random.usize(1..NODES)) % NODES;
                Target::Node(node)
            }
        };
        Fault {
            kind,
            target,
            lasts: Duration::from_millis(random.u64(kind.milliseconds())),
            is_awaited: number == 0,
            then_quiet: Duration::from_millis(random.u64(1000..5000)),
        }
    };
    kinds.into_iter().take(count).enumerate().map(&mut fault).collect()
}

impl Kind {
    fn milliseconds(self) -> Range<u64> {
        match self {
            Kind::Kill | Kind::Wipe => 0..7000,
            Kind::Stop | Kind::KillPostgres => 0..4000,
            Kind::ShortFreeze => 300..4000,
            Kind::FreezePastSession => 7500..9000,
            Kind::FreezePastTransaction => 11_500..13_000,
            Kind::StopBroker | Kind::KillBroker => 0..1000,
            // The controller replaces a broker that it has not heard from for 9 s.
            Kind::FreezeBroker | Kind::CutOffBroker => 11_000..16_000,
            Kind::Reassign => 0..1,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Kind::Kill => "SIGKILL",
            Kind::Stop => "SIGTERM",
            Kind::Wipe => "SIGKILL and an empty disk",
            Kind::ShortFreeze => "short freeze",
            Kind::FreezePastSession => "freeze past the session time-out",
            Kind::FreezePastTransaction => "freeze past the transaction time-out",
            Kind::StopBroker => "broker restart",
            Kind::KillBroker => "broker SIGKILL",
            Kind::FreezeBroker => "broker freeze",
            Kind::CutOffBroker => "broker cut off from its controller",
            Kind::Reassign => "reassignment of a broker's replicas",
            Kind::KillPostgres => "Postgres crash",
        })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.target {
            Target::Node(index) => write!(f, "node {}: ", index + 1)?,
            Target::Broker(number) => write!(f, "broker {number}: ")?,
            Target::Postgres => {}
        }
        write!(f, "{}, for {:.1} s", self.kind, self.lasts.as_secs_f64())
    }
}
