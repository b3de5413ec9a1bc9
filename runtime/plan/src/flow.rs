//! What the planner knows about the records that leave a source or a step.

use std::collections::BTreeSet;

use brooklet_record::fields::Field;
use brooklet_record::time::Span;

use crate::Input;
use crate::definition::{Rekey, Source};

/// Where some of a flow's records come out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outlet {
    pub(crate) stage: usize,
    pub(crate) input: Input,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Meaning {
    #[default]
    Stream,
    Table,
    /// Provisional values of windows.
    WindowUpdates,
    /// The same for sessions, where only the window in the key tells which one is deleted.
    SessionUpdates,
}

/// How the records of one key come, once they are in one task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Arrival {
    #[default]
    InOrder,
    /// From any number of partitions, and those of each in their order.
    ByPartition,
    /// They have come through a repartition as they were read, and so in any order.
    Shuffled,
}

/// What its keys are made of, as far as the file shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum KeyShape {
    #[default]
    Unknown,
    /// Debezium's object of a row's key columns, such as `{"id":7}`.
    PrimaryKey,
    /// The values of so many fields.
    Fields(usize),
}

impl KeyShape {
    pub(crate) const SEVERAL_COLUMNS: &str = "one side is keyed by several fields, and the other by Debezium's object \
        of key columns; list those columns, in the same order, as that source's \"key\"";

    pub(crate) fn of(source: &Source) -> KeyShape {
        match &source.key {
            Some(field) => KeyShape::Fields(field.part_count()),
            None if source.formats.is_debezium => KeyShape::PrimaryKey,
            None => KeyShape::Unknown,
        }
    }

    /// Makes `7` of `{"id":7}`.
    pub(crate) fn only_column() -> Rekey {
        Rekey::Field(Field::parse(["$key.*"]).expect("it is a field"))
    }

    pub(crate) fn after(self, rekey: Option<&Rekey>) -> KeyShape {
        match rekey {
            Some(Rekey::Field(field)) if field.is_whole_key() => self,
            Some(Rekey::Field(field)) => KeyShape::Fields(field.part_count()),
            Some(Rekey::Global) => KeyShape::Unknown,
            None => self,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Flow {
    pub(crate) outlets: Vec<Outlet>,
    pub(crate) meaning: Meaning,
    /// All records of a key come out in one task, or would in a source's in-place stage.
    pub(crate) partitioned: bool,
    pub(crate) arrival: Arrival,
    pub(crate) key_shape: KeyShape,
    /// The stages whose tasks have its records by their present key, the likeliest to be busy first.
    pub(crate) placed_in: Vec<usize>,
    pub(crate) broadcast: bool,
    /// Every record has a window.
    pub(crate) windowed: bool,
    /// The step with `clock = "key"` whose results these are, and whether they still have its key.
    pub(crate) behind_watermark: Option<(String, bool)>,
    /// How far out of order its records may be.
    pub(crate) grace: Span,
    /// The sources whose clocks make up its watermark.
    pub(crate) clocks: BTreeSet<usize>,
}

impl Flow {
    pub(crate) fn is_table(&self) -> bool {
        self.meaning == Meaning::Table
    }

    /// Whether each of a table's rows, and its deletes, would still have a key of its own.
    pub(crate) fn keeps_rows_under(&self, rekey: &Rekey) -> bool {
        self.key_shape == KeyShape::PrimaryKey
            && self.arrival == Arrival::ByPartition
            && *rekey == KeyShape::only_column()
    }

    /// A table whose rows have no one order of arrival.
    pub(crate) fn needs_ranking(&self) -> bool {
        self.is_table() && (!self.partitioned || self.arrival != Arrival::InOrder)
    }

    /// Whether the records of a key that are of one partition come in their order.
    pub(crate) fn keeps_partition_order(&self) -> bool {
        self.partitioned && self.arrival != Arrival::Shuffled
    }

    /// The records of all `flows` as one, each stamped with the index of its flow.
    pub(crate) fn merge(flows: &[Flow]) -> Flow {
        let mut merged =
            Flow { partitioned: true, windowed: true, broadcast: true, ..Flow::default() };
        for (side, flow) in flows.iter().enumerate() {
            merged.outlets.extend(flow.outlets.iter().map(|outlet| Outlet {
                stage: outlet.stage,
                input: Input { side: Some(side as u16), ..outlet.input },
            }));
            merged.meaning = merged.meaning.max(flow.meaning);
            merged.partitioned &= flow.partitioned;
            merged.arrival = merged.arrival.max(flow.arrival);
            merged.placed_in.extend(&flow.placed_in);
            merged.windowed &= flow.windowed;
            merged.broadcast &= flow.broadcast;
            merged.behind_watermark = merged.behind_watermark.or(flow.behind_watermark.clone());
            merged.grace = merged.grace.max(flow.grace);
            merged.clocks.extend(&flow.clocks);
        }
        let mut shapes = flows.iter().map(|flow| flow.key_shape);
        merged.key_shape =
            shapes.next().filter(|it| shapes.all(|other| other == *it)).unwrap_or_default();
        merged.partitioned &= merged.stages().len() == 1;
        let mut seen = BTreeSet::new();
        merged.placed_in.retain(|stage| seen.insert(*stage));
        merged
    }

    pub(crate) fn stages(&self) -> BTreeSet<usize> {
        self.outlets.iter().map(|outlet| outlet.stage).collect()
    }

    pub(crate) fn inputs_in(&self, stage: usize) -> Vec<Input> {
        self.outlets
            .iter()
            .filter(|outlet| outlet.stage == stage)
            .map(|outlet| outlet.input)
            .collect()
    }

    pub(crate) fn rekeyed(mut self) -> Flow {
        (self.partitioned, self.placed_in, self.key_shape) = Default::default();
        self.behind_watermark = self.behind_watermark.map(|(step, _)| (step, false));
        self
    }

    pub(crate) fn holding_no_watermark(mut self) -> Flow {
        self.outlets.iter_mut().for_each(|outlet| outlet.input.holds_watermark = false);
        self.clocks.clear();
        self
    }
}
