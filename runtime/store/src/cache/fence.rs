use std::cmp::Ordering;
use std::ops::Deref;

const HEAD_BYTES: usize = 47;

/// The key at which a leaf begins. Its first bytes are held in place, so that comparing two seldom
/// follows a pointer.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Fence {
    /// The first bytes, zeros up to [`HEAD_BYTES`], and the length, or one more than those if it is
    /// longer. These sort as the keys do, unless two long keys have the same.
    head: [u8; HEAD_BYTES + 1],
    /// All of a key that is longer than its head.
    long: Option<Box<[u8]>>,
}

impl Fence {
    #[inline]
    pub(super) fn new(bytes: &[u8]) -> Fence {
        let (mut head, held) = ([0; HEAD_BYTES + 1], bytes.len().min(HEAD_BYTES));
        head[..held].copy_from_slice(&bytes[..held]);
        head[HEAD_BYTES] = bytes.len().min(HEAD_BYTES + 1) as u8;
        Fence { head, long: (bytes.len() > HEAD_BYTES).then(|| bytes.into()) }
    }

    /// What it takes beyond its own size.
    pub(super) fn heap_bytes(&self) -> usize {
        self.long.as_ref().map_or(0, |long| long.len())
    }
}

impl Deref for Fence {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.long.as_deref().unwrap_or_else(|| &self.head[..usize::from(self.head[HEAD_BYTES])])
    }
}

impl Ord for Fence {
    #[inline]
    fn cmp(&self, other: &Fence) -> Ordering {
        for (ours, theirs) in self.head.as_chunks().0.iter().zip(other.head.as_chunks().0) {
            if ours != theirs {
                return u64::from_be_bytes(*ours).cmp(&u64::from_be_bytes(*theirs));
            }
        }
        self.long.cmp(&other.long)
    }
}

impl PartialOrd for Fence {
    fn partial_cmp(&self, other: &Fence) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_as_their_bytes_do_at_every_length() {
        let mut keys = vec![Vec::new()];
        for (length, fill, last) in (0..52).flat_map(|length| {
            [(length, 0, 0), (length, 0, 1), (length, 7, 0), (length, 7, 7), (length, 7, 255)]
        }) {
            keys.push([vec![fill; length], vec![last]].concat());
        }
        for (one, other) in keys.iter().flat_map(|one| keys.iter().map(move |other| (one, other))) {
            assert_eq!(
                Fence::new(one).cmp(&Fence::new(other)),
                one.cmp(other),
                "{one:?} {other:?}"
            );
            assert_eq!(*Fence::new(one), one[..]);
        }
    }
}
