//! The record that expressions are evaluated on.

use std::cell::Cell;

use brooklet_json::{Json, is_same};
use brooklet_record::batch::{Row, Topics};
use brooklet_record::limits::{PAYLOAD_NESTING, SQL_COST};
use brooklet_record::text::quote;

use crate::value::Value;

/// The outermost fields that a clause names, each with a slot. A record is searched once for all.
#[derive(Debug, Default)]
pub(crate) struct Slots {
    /// By side: each name and its slot.
    sides: [Vec<(String, usize)>; 2],
}

impl Slots {
    pub(crate) fn len(&self) -> usize {
        self.sides.iter().map(Vec::len).sum()
    }

    pub(crate) fn of(&mut self, side: usize, name: &str) -> usize {
        let (next, own) = (self.len(), &mut self.sides[side]);
        own.iter().find(|(known, _)| known == name).map(|(_, slot)| *slot).unwrap_or_else(|| {
            own.push((name.into(), next));
            next
        })
    }
}

/// How much work one record may still cause.
#[derive(Debug, Default)]
pub(crate) struct Budget {
    spent: Cell<usize>,
    /// What had been spent when the record came.
    start: usize,
}

impl Budget {
    #[inline]
    pub(crate) fn spend(&self, cost: usize) -> Result<(), String> {
        let spent = self.spent.get().saturating_add(cost);
        if spent - self.start > SQL_COST.get() {
            return Err(format!(
                "it takes more work than the limit of {SQL_COST}; search less text with a simpler \
                 pattern, make less text, or raise {}",
                SQL_COST.flag()
            ));
        }
        self.spent.set(spent);
        Ok(())
    }
}

/// One serves all the records of a call.
pub struct Scope<'a> {
    pub(crate) row: Row<'a>,
    pub(crate) topics: &'a Topics,
    /// By slot, each with whether its name was exact.
    pub(crate) fields: Vec<Option<(Json<'a>, bool)>>,
    /// What the aggregates came to.
    pub(crate) results: Vec<Value<'a>>,
    /// The columns so far, where a later one names them.
    pub(crate) columns: Vec<Value<'a>>,
    pub(crate) budget: Budget,
}

impl<'a> Scope<'a> {
    pub fn new(topics: &'a Topics) -> Scope<'a> {
        let (row, fields, results, columns, budget) = Default::default();
        Scope { row, topics, fields, results, columns, budget }
    }

    /// Whether its records together have taken so long that the rest should come one at a time.
    #[inline]
    pub fn is_overdue(&self) -> bool {
        self.budget.spent.get() / 4 > SQL_COST.get()
    }

    #[inline]
    pub(crate) fn enter(&mut self, row: Row<'a>) {
        (self.row, self.budget.start) = (row, self.budget.spent.get());
        self.columns.clear();
    }

    pub(crate) fn find_fields(
        &mut self,
        slots: &Slots,
        sides: [Option<&'a [u8]>; 2],
    ) -> Result<(), String> {
        self.fields.clear();
        self.fields.resize(slots.len(), None);
        for (wanted, document) in slots.sides.iter().zip(sides) {
            let Some(document) = document.filter(|_| !wanted.is_empty()) else { continue };
            let mut lacking = wanted.len();
            let found = Json::each_member(
                document,
                PAYLOAD_NESTING.get(),
                #[inline(always)]
                |name, value| {
                    let name = name.text().unwrap_or_default();
                    // The first letter tells most names of one length apart, in either case.
                    let initial = |name: &[u8]| name.first().map(|letter| letter | 0x20);
                    for (wanted, slot) in wanted {
                        let wanted = wanted.as_bytes();
                        if wanted.len() != name.len() || initial(wanted) != initial(&name) {
                            continue;
                        }
                        let is_exact = is_same(&name, wanted);
                        if !is_exact && !name.eq_ignore_ascii_case(wanted) {
                            continue;
                        }
                        let field = &mut self.fields[*slot];
                        if field.is_none_or(|(_, was_exact)| is_exact && !was_exact) {
                            *field = Some((value, is_exact));
                            lacking -= usize::from(is_exact);
                        }
                    }
                    lacking > 0
                },
            );
            found.map_err(|problem| {
                format!("no field can be read from {}: {problem}", quote(document))
            })?;
        }
        Ok(())
    }
}
