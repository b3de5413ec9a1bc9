//! Which partition, or task, a key belongs to.

use serde::{Deserialize, Serialize};

/// The ways in which Kafka's clients hash a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Partitioner {
    /// Java's.
    #[default]
    Murmur2,
    /// librdkafka's.
    Crc32,
    /// Sarama's.
    Fnv1a,
}

impl Partitioner {
    #[inline(always)]
    pub fn partition_of(self, key: &[u8], partitions: u32) -> u32 {
        match self {
            Partitioner::Murmur2 => partition_of(key, partitions),
            Partitioner::Crc32 => crc32fast::hash(key) % partitions,
            Partitioner::Fnv1a => fnv1a(key).cast_signed().unsigned_abs() % partitions,
        }
    }
}

/// How a topic's producers choose the partition of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hashing {
    pub partitioner: Partitioner,
    pub partitions: u32,
}

impl Hashing {
    /// Java's, over so many partitions.
    pub fn murmur2(partitions: u32) -> Hashing {
        Hashing { partitioner: Partitioner::Murmur2, partitions }
    }

    /// The one that puts most of `keys` in the partitions where they were found. Java's, unless
    /// another does so for two in three, since a few keys that were placed by hand suit any by chance.
    pub fn explaining(keys: &[(Vec<u8>, u32)], partitions: u32) -> Hashing {
        // Of equals, the last is taken.
        let partitioners = [Partitioner::Fnv1a, Partitioner::Crc32, Partitioner::Murmur2];
        let candidates = partitioners.map(|partitioner| Hashing { partitioner, partitions });
        let best = candidates.into_iter().max_by_key(|hashing| hashing.explains(keys));
        let is_clear = |best: &Hashing| 3 * best.explains(keys) >= 2 * keys.len();
        best.filter(is_clear).unwrap_or(Hashing::murmur2(partitions))
    }

    /// How many of `keys` it puts where they were found.
    pub fn explains(self, keys: &[(Vec<u8>, u32)]) -> usize {
        keys.iter().filter(|(key, found_in)| self.partition_of(key) == *found_in).count()
    }

    #[inline]
    pub fn partition_of(self, key: &[u8]) -> u32 {
        self.partitioner.partition_of(key, self.partitions)
    }
}

fn fnv1a(bytes: &[u8]) -> u32 {
    let add = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
    bytes.iter().fold(0x811c_9dc5, add)
}

/// The partition that Kafka's Java client would choose for `key`.
#[inline]
pub fn partition_of(key: &[u8], partitions: u32) -> u32 {
    (murmur2(key) & 0x7fff_ffff) % partitions
}

/// 32-bit MurmurHash2 with Kafka's seed. Stored names are derived from it, so it can never change.
#[inline]
pub fn murmur2(bytes: &[u8]) -> u32 {
    const MULTIPLIER: u32 = 0x5bd1_e995;
    let (words, tail) = bytes.as_chunks::<4>();
    let mut hash = words.iter().fold(0x9747_b28c ^ bytes.len() as u32, |hash, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(MULTIPLIER);
        hash.wrapping_mul(MULTIPLIER) ^ (word ^ (word >> 24)).wrapping_mul(MULTIPLIER)
    });
    if !tail.is_empty() {
        let word = tail.iter().rev().fold(0, |word, byte| (word << 8) | u32::from(*byte));
        hash = (hash ^ word).wrapping_mul(MULTIPLIER);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MULTIPLIER);
    hash ^ (hash >> 15)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_told_by_where_most_keys_are() {
        for partitioner in [Partitioner::Murmur2, Partitioner::Crc32, Partitioner::Fnv1a] {
            let hashing = Hashing { partitioner, partitions: 6 };
            let place = |number: u32| {
                let key = number.to_string().into_bytes();
                let partition =
                    if number.is_multiple_of(4) { 0 } else { hashing.partition_of(&key) };
                (key, partition)
            };
            assert_eq!(Hashing::explaining(&Vec::from_iter((0..40).map(place)), 6), hashing);
        }
        assert_eq!(Hashing::explaining(&[], 6), Hashing::murmur2(6));
    }

    #[test]
    fn hashes_equal_those_of_the_java_client() {
        let hashes = ["21", "foobar", "abc"].map(|key| murmur2(key.as_bytes()) as i32);
        assert_eq!(hashes, [-973_932_308, -790_332_482, 479_470_107]);
    }

    #[test]
    fn a_hash_is_taken_for_a_topics_only_where_it_explains_most_keys() {
        let explaining = |placed_by: &dyn Fn(u32, &[u8]) -> u32| {
            let keys = (0..60).map(|number| (number, format!("key {number}").into_bytes()));
            let keys = Vec::from_iter(
                keys.map(|(number, key)| (placed_by(number, &key), key)).map(|(at, key)| (key, at)),
            );
            Hashing::explaining(&keys, 4).partitioner
        };
        let mostly_crc32 = |number, key: &[u8]| {
            if number < 10 { 0 } else { Partitioner::Crc32.partition_of(key, 4) }
        };
        assert_eq!(explaining(&mostly_crc32), Partitioner::Crc32);
        for shift in 0..4 {
            assert_eq!(explaining(&|number, _| (number + shift) % 4), Partitioner::Murmur2);
        }
    }
}
