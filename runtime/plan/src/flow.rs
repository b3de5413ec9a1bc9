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

#[derive(Clone, Debug, Default)]
pub(crate) struct Flow {
    pub(crate) outlets: Vec<Outlet>,
    pub(crate) meaning: Meaning,
    /// All records of a key come out in one task, in their order.
    pub(crate) partitioned: bool,
    /// Its records have come through a repartition as they were read, so those of a key may be of
    /// several partitions, and in any order.
    pub(crate) is_shuffled: bool,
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
        self.is_table() && (!self.partitioned || self.is_shuffled)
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
            merged.is_shuffled |= flow.is_shuffled;
            merged.windowed &= flow.windowed;
            merged.broadcast &= flow.broadcast;
            merged.behind_watermark = merged.behind_watermark.or(flow.behind_watermark.clone());
            merged.grace = merged.grace.max(flow.grace);
            merged.clocks.extend(&flow.clocks);
        }
        merged.partitioned &= merged.stages().len() == 1;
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
        self.partitioned = false;
        self.behind_watermark = self.behind_watermark.map(|(step, _)| (step, false));
        self
    }

    pub(crate) fn holding_no_watermark(mut self) -> Flow {
        self.outlets.iter_mut().for_each(|outlet| outlet.input.holds_watermark = false);
        self.clocks.clear();
        self
    }
}
