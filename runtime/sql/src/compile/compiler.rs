//! What is known while a clause is compiled.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::aggregate::Aggregate;
use crate::projection::Projection;
use crate::scope::Slots;

/// What a clause must know of its step.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    /// The names of the step's inputs, by side. Only a join has two sides.
    pub sides: Vec<Vec<String>>,
    /// Its records come from a window, or its groups are windows.
    pub has_window: bool,
    /// None unless it aggregates.
    pub grouping: Option<Grouping>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grouping {
    pub key_fields: Vec<String>,
    /// Rows are retracted from it.
    pub over_table: bool,
    /// No accumulators are merged, so the engine can keep their distinct values for them.
    #[serde(default)]
    pub can_keep_values_apart: bool,
}

pub(crate) struct Compiler<'s> {
    pub(super) setting: &'s Setting,
    pub(crate) slots: Slots,
    /// The paths that can only be fields of the record.
    pub(crate) fields: BTreeSet<String>,
    pub(crate) projection: Projection,
    pub(crate) aggregates: Vec<Aggregate>,
    pub(super) is_inside_aggregate: bool,
    pub(super) pattern_states: usize,
}

impl<'s> Compiler<'s> {
    pub(crate) fn new(setting: &'s Setting) -> Compiler<'s> {
        let (slots, fields, projection, aggregates, is_inside_aggregate, pattern_states) =
            Default::default();
        Compiler {
            setting,
            slots,
            fields,
            projection,
            aggregates,
            is_inside_aggregate,
            pattern_states,
        }
    }

    /// None where an expression sees single records.
    pub(super) fn grouping(&self) -> Option<&'s Grouping> {
        self.setting.grouping.as_ref().filter(|_| !self.is_inside_aggregate)
    }

    /// Gives its number. Equal aggregates share one state.
    pub(super) fn keep(&mut self, aggregate: Aggregate) -> usize {
        self.aggregates.iter().position(|it| it.name == aggregate.name).unwrap_or_else(|| {
            self.aggregates.push(aggregate);
            self.aggregates.len() - 1
        })
    }
}
