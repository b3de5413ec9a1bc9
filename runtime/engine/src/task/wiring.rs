//! What passes from a stage's nodes to those that read them.

use brooklet_plan::{Input, Node};
use brooklet_record::batch::Batch;
use brooklet_record::time::Time;

use super::node::{Frontier, RunningNode};
use crate::Progress;

/// How far `inputs` have come, together.
pub(super) fn frontier(running: &[RunningNode], inputs: &[Input]) -> Frontier {
    let outgoing = |input: &Input| running[input.node].outgoing;
    Frontier {
        progress: Progress::lowest(
            inputs
                .iter()
                .filter(|input| input.holds_watermark)
                .map(|input| outgoing(input).progress),
        ),
        floor: inputs.iter().map(|input| outgoing(input).floor).min().unwrap_or(u32::MAX),
    }
}

/// What the node at `index` takes of what earlier nodes have `given`.
pub(super) fn arrivals(nodes: &[Node], index: usize, given: &mut [Batch]) -> Vec<Batch> {
    let inputs = &nodes[index].inputs;
    let take = |(position, input): (usize, &Input)| {
        let batch = &mut given[input.node];
        if batch.is_empty() {
            return Batch::default();
        }
        let mut later = inputs[position + 1..]
            .iter()
            .chain(nodes[index + 1..].iter().flat_map(|node| &node.inputs));
        // Each pass over the stamps shows in a record's cost.
        let has_outputs = nodes[input.node].operation.chooses_outputs();
        let mut batch = if has_outputs && batch.stamps.iter().any(|it| it.output != input.output) {
            batch.rows().filter(|row| row.stamp.output == input.output).collect()
        } else if later.any(|other| other.node == input.node) {
            batch.clone()
        } else {
            std::mem::take(batch)
        };
        if input.output == 0 && input.side.is_none() && input.holds_watermark {
            return batch;
        }
        for stamp in &mut batch.stamps {
            (stamp.output, stamp.side) = (0, input.side.unwrap_or(stamp.side));
            if !input.holds_watermark {
                stamp.watermark = Time::END;
            }
        }
        batch
    };
    inputs.iter().enumerate().map(take).collect()
}
