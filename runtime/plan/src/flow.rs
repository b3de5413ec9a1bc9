//! What the planner knows about the records that leave a source or a step.

use std::collections::BTreeSet;

use brooklet_record::time::Span;

use crate::Input;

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

#[derive(Clone, Debug, Default)]
pub(crate) struct Flow {
    pub(crate) outlets: Vec<Outlet>,
    pub(crate) meaning: Meaning,
    /// All records of a key come out in one task, or would in a source's in-place stage.
    pub(crate) partitioned: bool,
    pub(crate) arrival: Arrival,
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
        (self.partitioned, self.placed_in) = (false, Vec::new());
        self.behind_watermark = self.behind_watermark.map(|(step, _)| (step, false));
        self
    }

    pub(crate) fn holding_no_watermark(mut self) -> Flow {
        self.outlets.iter_mut().for_each(|outlet| outlet.input.holds_watermark = false);
        self.clocks.clear();
        self
    }
}
