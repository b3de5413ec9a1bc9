//! Whose each state entry is, and what it is called afterwards. This mirrors how each operator lays
//! its entries out.

use std::borrow::Cow;
use std::collections::BTreeMap;

use brooklet_record::batch::Topics;
use brooklet_record::batch::codec::decode_row;
use brooklet_record::wire::{Malformed, Reader, Write};

use crate::state::space::{Area, Space};

#[derive(Clone, Copy)]
pub(super) enum Whose<'a> {
    Key(&'a [u8]),
    All,
}

#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub(super) area: Area,
    /// Its name after the area.
    pub(super) rest: &'a [u8],
    pub(super) value: &'a [u8],
    /// The number of its task, where another may have had the same key.
    pub(super) split_from: Option<u32>,
}

pub(super) struct Carried<'a> {
    pub(super) whose: Whose<'a>,
    pub(super) name: Vec<u8>,
    pub(super) value: Cow<'a, [u8]>,
}

impl<'a> Entry<'a> {
    /// None for what is not carried on.
    pub(super) fn whose(self) -> Result<Option<Whose<'a>>, Malformed> {
        let mut rest = Reader(self.rest);
        let mut raw_after = |bytes| rest.take(bytes).map(|_| rest.0);
        let key = match self.area {
            Area::Backlog | Area::Mailbox | Area::CachedMerge | Area::Discards | Area::Sweep => {
                return Ok(None);
            }
            Area::Sequence | Area::Horizon | Area::KeyInRows | Area::Truncate => {
                return Ok(Some(Whose::All));
            }
            Area::Adoption if self.rest == [0] => return Ok(Some(Whose::All)),
            Area::DeletedRowByAge => Reader(raw_after(8)?).bytes()?.unwrap_or_default(),
            Area::KeyClock
            | Area::Touched
            | Area::ProcessState
            | Area::KnownRow
            | Area::Question => self.rest,
            Area::Adoption => raw_after(1)?,
            Area::Row => raw_after(2)?,
            Area::DueByTime | Area::Expiry | Area::Window => raw_after(8)?,
            Area::TimerByTime => raw_after(9)?,
            Area::MarkerByAge => raw_after(10)?,
            Area::Changed => raw_after(16)?,
            Area::FailedRow | Area::LastHeld => Reader(raw_after(2)?).bytes()?.unwrap_or_default(),
            Area::Held => decode_row(self.value, &mut Topics::default())?.key.unwrap_or_default(),
            Area::Accumulator
            | Area::DistinctValue
            | Area::DueByKey
            | Area::KeyOfRow
            | Area::Pane
            | Area::Referrer
            | Area::EarlyAnswer
            | Area::Straggler
            | Area::SlidingWindow
            | Area::Uncounted
            | Area::Waiting
            | Area::Matched
            | Area::TimerByKey => rest.bytes()?.unwrap_or_default(),
        };
        Ok(Some(Whose::Key(key)))
    }

    /// `sources` has the later position of each earlier source.
    fn later_name(self, space: Space, sources: &[Option<u16>]) -> Vec<u8> {
        let mut rest = self.rest.to_vec();
        match self.area {
            // Each task has counted its own records.
            Area::Waiting | Area::Matched | Area::Uncounted => {
                rest.extend(self.split_from.into_iter().flat_map(u32::to_be_bytes));
            }
            // After the time and a flag comes the source, which decides ties.
            Area::Held => {
                if let Some(source) = rest.get_mut(9..).and_then(<[u8]>::first_chunk_mut)
                    && let Some(Some(later)) = sources.get(usize::from(u16::from_be_bytes(*source)))
                {
                    *source = later.to_be_bytes();
                }
            }
            _ => {}
        }
        space.area(self.area).raw(&rest).to_vec()
    }

    /// The entry that this one names.
    fn named(self, name: &'a [u8]) -> Result<Entry<'a>, Malformed> {
        Area::split(name).map(|(_, area, rest)| Entry { area, rest, value: &[], ..self })
    }

    /// What it becomes in `space`.
    pub(super) fn carried(
        self,
        space: Space,
        sources: &[Option<u16>],
        serial: &mut i64,
    ) -> Result<Vec<Carried<'a>>, Malformed> {
        let value = match self.area {
            Area::Discards => return self.discards_by_key(space, serial),
            Area::LastHeld => self.named(self.value)?.later_name(space, sources).into(),
            _ => self.value.into(),
        };
        let carried = |whose| Carried { whose, name: self.later_name(space, sources), value };
        Ok(Vec::from_iter(self.whose()?.map(carried)))
    }

    /// A list of entries to delete becomes one for each key among them.
    fn discards_by_key(
        self,
        space: Space,
        serial: &mut i64,
    ) -> Result<Vec<Carried<'a>>, Malformed> {
        let (last, mut list) = (Reader(self.rest).sortable_time()?, Reader(self.value));
        let mut lists = BTreeMap::<&[u8], Vec<u8>>::new();
        while !list.0.is_empty() {
            let discarded = self.named(list.bytes()?.unwrap_or_default())?;
            if let Some(Whose::Key(key)) = discarded.whose()? {
                lists.entry(key).or_default().bytes(Some(&discarded.later_name(space, &[])));
            }
        }
        let carried = |(key, list): (&'a [u8], Vec<u8>)| {
            // The operator's own numbers are never negative.
            *serial += 1;
            let name = space.area(Area::Discards).time(last).number(-*serial).to_vec();
            Carried { whose: Whose::Key(key), name, value: list.into() }
        };
        Ok(lists.into_iter().map(carried).collect())
    }
}
