//! A join of two tables by a foreign key.
//!
//! Each change of a left row is a *question*, with a number that its key has never had. It goes to
//! the task of the foreign key, which answers it now and whenever the right row changes, until
//! the question is *withdrawn*. The left row goes straight to the join, with that number.
//!
//! Answers come from any task, and so in any order. The join takes only those to its row's latest
//! question. Any other may have overtaken its row, so it is kept until it is withdrawn.

use brooklet_plan::definition::JoinKind;
use brooklet_record::batch::codec::{decode_row, encode_row};
use brooklet_record::batch::{Batch, Row, Stamp};
use brooklet_record::fields::{Cause, Field};
use brooklet_record::limits::KEY_BYTES;
use brooklet_record::wire::{Malformed, Reader, Write};

use super::table::{each_row, row_key, set};
use super::{Context, Operator, Stop};
use crate::Progress;
use crate::state::space::{Area, Space, reserve_sequence};

/// What the three nodes tell each other, as a record's value.
#[derive(Clone, Copy, Default)]
struct Message<'a> {
    question: Option<i64>,
    /// In an answer: the question of the same key that gets no more answers.
    withdrawn: Option<i64>,
    /// A left row, the key that asks, or a right row.
    body: Option<&'a [u8]>,
}

impl<'a> Message<'a> {
    fn encode(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(16 + self.body.map_or(0, <[u8]>::len));
        [self.question, self.withdrawn].iter().for_each(|it| bytes.signed(it.unwrap_or(-1)));
        bytes.bytes(self.body);
        bytes
    }

    fn decode(bytes: Option<&'a [u8]>) -> Result<Message<'a>, Malformed> {
        let Some(mut bytes) = bytes.map(Reader) else { return Ok(Message::default()) };
        let [question, withdrawn] =
            [bytes.signed()?, bytes.signed()?].map(|it| (it >= 0).then_some(it));
        Ok(Message { question, withdrawn, body: bytes.bytes()? })
    }

    fn give(self, key: Option<&[u8]>, output: u16, cause: Row<'_>, cx: &mut Context<'_>) {
        let stamp = Stamp { output, ..cause.stamp };
        cx.given.push(Row { key, value: Some(&self.encode()), stamp, ..cause });
    }
}

/// Remembers each left row's foreign key, to withdraw its question there when that changes.
pub(super) struct Refer {
    pub(super) space: Space,
    pub(super) field: Field,
}

impl Operator for Refer {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let mut numbers = reserve_sequence(self.space, cx.state, input.len())?..;
        each_row(input, cx, |index, row, cx| {
            let key = row.key.unwrap_or_default();
            let foreign_key = match row
                .value
                .map(|_| self.field.key(&row, cx.setup.plan.keys.spelling))
            {
                Some(Err(lack)) if matches!(lack.cause, Cause::Unreadable(_)) => {
                    cx.fail(index, &row, format!("the foreign key {lack}"));
                    return Ok(());
                }
                Some(Ok(found)) if found.len() + key.len() > KEY_BYTES.get() => {
                    let limit = format!("the limit of {KEY_BYTES} ({})", KEY_BYTES.flag());
                    cx.fail(index, &row, format!("its key and its foreign key are past {limit}"));
                    return Ok(());
                }
                found => found.and_then(Result::ok),
            };
            let (foreign_key, entry) =
                (foreign_key.as_deref(), self.space.area(Area::Question).raw(key));
            let earlier = entry.get(cx.state)?;
            let asker = Message { body: Some(key), ..Message::default() };
            if earlier.as_deref() != foreign_key {
                earlier.iter().for_each(|earlier| asker.give(Some(earlier), 1, row, cx));
                set(cx.state, &entry, foreign_key)?;
            }
            let question = foreign_key.and(numbers.next());
            if question.is_some() {
                Message { question, ..asker }.give(foreign_key, 1, row, cx);
            }
            Message { question, withdrawn: None, body: row.value }.give(row.key, 0, row, cx);
            Ok(())
        })
    }
}

/// Holds the right table, and each of its keys' open questions.
pub(super) struct Referrers {
    pub(super) space: Space,
}

impl Referrers {
    fn take_question(&self, row: Row<'_>, cx: &mut Context<'_>) -> Result<(), Stop> {
        let Message { question, body: asker, .. } = Message::decode(row.value)?;
        let entry = self
            .space
            .area(Area::Referrer)
            .key(row.key.unwrap_or_default())
            .raw(asker.unwrap_or_default());
        let withdrawn = Message::decode(cx.state.get(&entry)?)?.question;
        set(
            cx.state,
            &entry,
            question.map(|_| Message { question, ..Message::default() }.encode()).as_deref(),
        )?;
        let right = row_key(self.space, 1, row.key).get(cx.state)?.filter(|_| question.is_some());
        Message { question, withdrawn, body: right.as_deref() }.give(asker, 0, row, cx);
        Ok(())
    }

    /// Answers some of the row's referrers, from the key `from` on. If others are left it notes
    /// where to go on, and returns true.
    fn answer_referrers(
        &self,
        right: Row<'_>,
        from: &[u8],
        cx: &mut Context<'_>,
    ) -> Result<bool, Stop> {
        let most = ((1 << 20) / right.bytes().max(1)).clamp(1, 1024);
        let mut askers = Vec::new();
        self.space.area(Area::Referrer).key(right.key.unwrap_or_default()).scan(
            cx.state,
            from,
            |asker, stored| {
                askers.push((asker.0.to_vec(), Message::decode(Some(stored))?.question));
                Ok(askers.len() <= most)
            },
        )?;
        for (asker, question) in askers.iter().take(most) {
            Message { question: *question, withdrawn: None, body: right.value }.give(
                Some(asker),
                0,
                right,
                cx,
            );
        }
        let Some((next, _)) = askers.get(most) else { return Ok(false) };
        let mut sweep = Vec::new();
        sweep.bytes(Some(next));
        sweep.extend(encode_row(&Row { value: None, ..right }, cx.topics));
        cx.state.put(&self.space.area(Area::Sweep), &sweep)?;
        Ok(true)
    }
}

impl Operator for Referrers {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        for (index, row) in input.rows().enumerate() {
            let (entry, mut is_unfinished) = (row_key(self.space, 1, row.key), false);
            if row.stamp.side == 0 {
                self.take_question(row, cx)?;
            } else if cx.state.get(&entry)? != row.value {
                set(cx.state, &entry, row.value)?;
                is_unfinished = self.answer_referrers(row, &[], cx)?;
            }
            if is_unfinished || cx.is_full() {
                return Ok(index + 1);
            }
        }
        Ok(input.len())
    }

    fn advance(&mut self, _: Progress, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let entry = self.space.area(Area::Sweep);
        let Some(sweep) = entry.get(cx.state)? else { return Ok(0) };
        let mut sweep = Reader(&sweep);
        let (next, cause) = (sweep.bytes()?.unwrap_or_default(), decode_row(sweep.0, cx.topics)?);
        let right = row_key(self.space, 1, cause.key).get(cx.state)?;
        if !self.answer_referrers(Row { value: right.as_deref(), ..cause }, next, cx)? {
            cx.state.delete(&entry)?;
        }
        Ok(cx.given.len().max(1))
    }
}

/// Holds the left table, and gives each of its rows with its latest answer.
pub(super) struct Join {
    pub(super) space: Space,
    pub(super) kind: JoinKind,
}

impl Operator for Join {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        each_row(input, cx, |_, row, cx| {
            let (key, message) = (row.key.unwrap_or_default(), Message::decode(row.value)?);
            let early = |question| self.space.area(Area::EarlyAnswer).key(key).number(question);
            let (own, left) =
                (self.space.area(Area::Question).raw(key), row_key(self.space, 0, row.key));
            let (mut latest, mut is_shown) = match cx.state.get(&own)?.map(Reader) {
                Some(mut stored) => {
                    (Some(stored.signed()?).filter(|it| *it >= 0), stored.byte()? != 0)
                }
                None => (None, false),
            };
            // What the row is now to be joined with, if that is known.
            let answer = if row.stamp.side == 0 {
                latest = message.question;
                set(cx.state, &left, message.body)?;
                match latest.map(early) {
                    Some(entry) => {
                        let answer = entry.get(cx.state)?;
                        answer.iter().try_for_each(|_| cx.state.delete(&entry))?;
                        answer
                    }
                    None => Some(Message::default().encode()),
                }
            } else {
                if let Some(entry) = message.withdrawn.map(early)
                    && cx.state.get(&entry)?.is_some()
                {
                    cx.state.delete(&entry)?;
                }
                match message.question {
                    Some(question) if Some(question) == latest => row.value.map(<[u8]>::to_vec),
                    Some(question) if Some(question) > latest => {
                        return Ok(set(cx.state, &early(question), row.value)?);
                    }
                    _ => return Ok(()),
                }
            };
            if let Some(answer) = answer {
                let (value, partner) = (left.get(cx.state)?, Message::decode(Some(&answer))?.body);
                let value = value.as_deref().filter(|_| partner.is_some() || self.kind.keeps(0));
                if value.is_some() || is_shown {
                    cx.given.push(Row { value, partner: value.and(partner), ..row });
                }
                is_shown = value.is_some();
            }
            let mut stored = Vec::new();
            stored.signed(latest.unwrap_or(-1));
            stored.push(is_shown.into());
            Ok(set(cx.state, &own, (latest.is_some() || is_shown).then_some(&stored))?)
        })
    }
}
