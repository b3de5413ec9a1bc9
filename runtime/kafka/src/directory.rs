//! What a process knows of its cluster, shared by all of its connections.
//!
//! A broker that is frozen takes connections and never answers. One that is cut off from its
//! controller answers, with old leaders. So questions go to several brokers in turn, one that was
//! silent is passed over, and a leader of an older epoch never replaces a newer one.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::TopicUuid;
use crate::address::Address;

/// How long a silent broker is passed over, unless it answers someone else.
const SUSPECT_FOR: Duration = Duration::from_secs(30);
/// More would cost connections, and be no safer.
pub(crate) const BROKERS_IN_TURN: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Leader {
    pub(crate) address: Address,
    pub(crate) epoch: i32,
    pub(crate) topic_id: Option<TopicUuid>,
}

#[derive(Default)]
pub(crate) struct Directory {
    bootstrap: Vec<Address>,
    /// As the latest answer had them. The controller drops a broker that it does not hear from.
    members: Vec<Address>,
    silent_at: BTreeMap<Address, Instant>,
    leaders: BTreeMap<String, Vec<Option<Leader>>>,
}

impl Directory {
    pub(crate) fn new(mut bootstrap: Vec<Address>) -> Directory {
        fastrand::shuffle(&mut bootstrap);
        Directory { bootstrap, ..Directory::default() }
    }

    pub(crate) fn is_suspect(&self, address: &Address) -> bool {
        self.silent_at.get(address).is_some_and(|at| at.elapsed() < SUSPECT_FOR)
    }

    pub(crate) fn note_silence(&mut self, address: &Address) {
        self.silent_at.retain(|_, at| at.elapsed() < SUSPECT_FOR);
        self.silent_at.insert(address.clone(), Instant::now());
    }

    pub(crate) fn note_answer(&mut self, address: &Address) {
        self.silent_at.remove(address);
    }

    pub(crate) fn has_several_members(&self) -> bool {
        self.members.len() > 1
    }

    /// Whom to ask what any broker can answer, and whether another could stand in.
    pub(crate) fn choose(&self, turn: usize) -> Option<(Address, bool)> {
        for brokers in [&self.members, &self.bootstrap] {
            let sound = brokers.iter().filter(|address| !self.is_suspect(address));
            let sound = Vec::from_iter(sound.take(BROKERS_IN_TURN));
            if !sound.is_empty() {
                return Some((sound[turn % sound.len()].clone(), sound.len() > 1));
            }
        }
        let all = self.members.iter().chain(&self.bootstrap);
        all.min_by_key(|address| self.silent_at.get(address)).map(|it| (it.clone(), false))
    }

    pub(crate) fn learn_members(&mut self, mut members: Vec<Address>) {
        self.members.retain(|address| members.contains(address));
        members.retain(|address| !self.members.contains(address));
        fastrand::shuffle(&mut members);
        self.members.extend(members);
    }

    /// Replaces each leader in `told` for which a later one is known.
    pub(crate) fn learn_leaders(&mut self, topic: &str, told: &mut [Option<Leader>]) {
        let known = self.leaders.entry(topic.into()).or_default();
        known.resize(known.len().max(told.len()), None);
        for (known, told) in known.iter_mut().zip(told.iter_mut().map(Option::as_mut)) {
            match (known.as_ref(), told) {
                // Epochs begin again with a new topic, so only its id makes them comparable.
                (Some(known), Some(told))
                    if known.epoch > told.epoch
                        && known.topic_id.is_some()
                        && known.topic_id == told.topic_id =>
                {
                    told.clone_from(known);
                }
                (_, Some(told)) => *known = Some(told.clone()),
                (_, None) => {}
            }
        }
    }

    pub(crate) fn forget_topic(&mut self, topic: &str) {
        self.leaders.remove(topic);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(port: u16) -> Address {
        Address { host: "broker".into(), port }
    }

    #[test]
    fn an_older_epoch_of_the_same_topic_is_ignored() {
        let mut directory = Directory::default();
        let mut believed = |port, epoch, id| {
            let topic_id = Some(TopicUuid([id; 16]));
            let mut told = [Some(Leader { address: address(port), epoch, topic_id })];
            directory.learn_leaders("t", &mut told);
            told[0].as_ref().unwrap().address.port
        };
        assert_eq!([believed(1, 4, 1), believed(2, 5, 1), believed(1, 4, 1)], [1, 2, 2]);
        assert_eq!(believed(3, 0, 2), 3);
    }

    #[test]
    fn members_take_turns_and_the_silent_are_passed_over() {
        let mut directory = Directory::new(vec![address(9)]);
        let asked = |directory: &Directory| {
            let ports = (0..6).map(|turn| directory.choose(turn).unwrap().0.port);
            Vec::from_iter(std::collections::BTreeSet::from_iter(ports))
        };
        directory.learn_members([1, 2, 3].map(address).into());
        assert_eq!(asked(&directory), [1, 2, 3]);
        directory.note_silence(&address(2));
        assert_eq!(asked(&directory), [1, 3]);
        [1, 3].into_iter().for_each(|port| directory.note_silence(&address(port)));
        assert_eq!(asked(&directory), [9]);
        directory.note_silence(&address(9));
        assert_eq!(asked(&directory), [2]);
    }
}
