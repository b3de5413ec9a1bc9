//! The pipeline under test: a copy, a running total and a re-keyed window, all of records' ids.
//!
//! Its first revision fails on every seventh record. The second is the fix.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use brooklet_engine::function::{
    Accumulators, Crash, Event, Failure, Function, Groups, Outputs, Processed, Records,
};
use brooklet_plan::definition::{Draft, FunctionName, Syntax, Window};
use brooklet_plan::{FunctionInfo, FunctionUse, Kind, Plan, Registry};
use brooklet_record::Record;
use brooklet_record::batch::Column;
use brooklet_record::time::Time;
use serde_json::{Value, json};

use super::checker::Reading;
use super::log::Log;
use crate::changelog::CHECKPOINT_KEY;
use crate::topics::TopicLimits;
use crate::worker::program::Program;
use crate::worker::restore::Trust;
use crate::{Layout, Partition, TaskId};

pub(super) const NOW: Time = Time(1_000_000);
pub(super) const TRUST: Trust = Trust::Within(Duration::MAX);
const PARTITIONS: u32 = 2;

const FILE: &str = "
name = 'p'
sources.in = { topic = 'in', grace = '0s' }
steps.checked = { from = 'in', map = 't/check' }
steps.running = { from = 'checked', aggregate = 't/ids' }
steps.windows = { from = 'in', key = 'group', aggregate = 't/ids', window = { tumbling = '10ms' } }
sinks.copies = { from = 'checked', topic = 'copies' }
sinks.totals = { from = 'running', topic = 'totals' }
sinks.closed = { from = 'windows', topic = 'closed' }
";

static PLAN: LazyLock<Arc<Plan>> = LazyLock::new(|| {
    let draft = Draft::read(FILE, Syntax::Toml, &BTreeMap::new());
    Arc::new(Plan::new(draft, &mut Ids { is_fixed: true }).unwrap())
});
static LAYOUT: LazyLock<Layout> =
    LazyLock::new(|| Layout::new(&PLAN, "", "g".into(), |_| PARTITIONS));

pub(super) fn revision(number: u64) -> (Program, Vec<Box<dyn Function>>) {
    let limits = |_: &str| Ok(TopicLimits { message_bytes: 1 << 20, ..TopicLimits::default() });
    let modules = vec![format!("t@{number}"); PLAN.functions.len()];
    let program = Program::new(PLAN.clone(), LAYOUT.clone(), number, modules, limits).unwrap();
    let function = |_| Box::new(Ids { is_fixed: number > 1 }) as Box<dyn Function>;
    (program, PLAN.functions.iter().map(function).collect())
}

pub(super) fn task_ids() -> impl Iterator<Item = TaskId> {
    (0..PLAN.stages.len()).flat_map(|stage| (0..PARTITIONS).map(move |task| (stage, task)))
}

pub(super) fn changelogs() -> impl Iterator<Item = Partition> {
    task_ids().map(|(stage, task)| (LAYOUT.changelog(&PLAN.stages[stage].name).into(), task))
}

pub(super) fn dead_letters() -> Partition {
    (LAYOUT.dead_letter_topic().into(), 0)
}

pub(super) fn first_log() -> Log {
    let mut log = Log::default();
    for stage in &PLAN.stages {
        let inputs = (0..PARTITIONS).filter(|_| stage.source.is_some());
        let offsets = inputs.map(|number| (("in".into(), number), 0)).collect();
        for (task, checkpoint) in (0..).zip(LAYOUT.first_checkpoints(stage, &offsets)) {
            let (key, value) = (Some(CHECKPOINT_KEY.into()), Some(checkpoint));
            let changelog = (LAYOUT.changelog(&stage.name).into(), task);
            log.append(changelog, None, Record { key, value, ..Record::default() });
        }
    }
    log
}

/// A reading's time is its id.
pub(super) fn send(log: &mut Log, Reading { id, key, group }: Reading) {
    let record = Record {
        key: Some(key.to_string().into()),
        value: Some(json!({ "id": id, "group": group }).to_string().into()),
        time: Time(id as i64),
        ..Record::default()
    };
    log.append(("in".into(), key as u32 % PARTITIONS), None, record);
}

/// Deletes move the clocks, and the steps give nothing for them.
pub(super) fn close_windows(log: &mut Log) {
    for number in 0..PARTITIONS {
        let record = Record { key: Some("end".into()), time: Time(1_000), ..Record::default() };
        log.append(("in".into(), number), None, record);
    }
}

/// As a map it gives a reading's id, and as an aggregate the list of its records' ids.
struct Ids {
    is_fixed: bool,
}

fn id_of(value: &[u8]) -> u64 {
    let value: Value = serde_json::from_slice(value).unwrap();
    value.as_u64().or(value["id"].as_u64()).unwrap()
}

impl Registry for Ids {
    fn function(&mut self, name: &FunctionName) -> Result<FunctionInfo, String> {
        Ok(FunctionInfo {
            name: name.function.clone(),
            kind: if name.function == "check" { Kind::Map } else { Kind::Aggregate },
            parameters: Vec::new(),
            outputs: Vec::new(),
            gives_many: false,
            changes_keys: false,
            reads_metadata: false,
            merges: false,
            retracts: false,
        })
    }

    fn configure(&mut self, _: &FunctionUse) -> Result<(), String> {
        Ok(())
    }

    fn window(&mut self, name: &str) -> Result<Window, String> {
        Err(format!("there is no window {name:?}"))
    }
}

impl Function for Ids {
    fn call_bytes(&self) -> usize {
        100
    }

    fn transform(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        let (mut outputs, mut values) = (Outputs::default(), Column::default());
        for (index, value) in (0..).zip(records.batch.values().iter()) {
            match value.map(id_of) {
                Some(id) if id % 7 == 0 && !self.is_fixed => {
                    outputs.failures.push(Failure { index, message: "unlucky".into() });
                }
                Some(id) => {
                    outputs.parents.push(index);
                    values.push(Some(id.to_string().as_bytes()));
                }
                None => {}
            }
        }
        Ok(Outputs { values: Some(values), ..outputs })
    }

    fn fold(
        &mut self,
        before: &Column,
        records: Records<'_>,
        groups: &Groups,
    ) -> Result<Accumulators, Crash> {
        let (mut accumulators, mut start) = (Column::default(), 0);
        for (list, end) in before.iter().zip(&groups.ends) {
            let mut list = list.unwrap_or_default().to_vec();
            for row in &groups.rows[start..*end as usize] {
                let id = id_of(records.batch.values().get(*row as usize).unwrap());
                list.extend(format!("{id} ").bytes());
            }
            accumulators.push(Some(&list));
            start = *end as usize;
        }
        Ok(Accumulators { accumulators, ..Accumulators::default() })
    }

    fn finish(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        Ok(Outputs { parents: (0..records.batch.len() as u32).collect(), ..Outputs::default() })
    }

    fn merge(&mut self, _: &Column, _: &[u32]) -> Result<Accumulators, Crash> {
        unreachable!("it does not declare that it merges")
    }

    fn join(&mut self, _: Records<'_>) -> Result<Outputs, Crash> {
        unreachable!("the pipeline has no join")
    }

    fn process(
        &mut self,
        _: &Column,
        _: Records<'_>,
        _: &[Event],
        _: Time,
    ) -> Result<Processed, Crash> {
        unreachable!("the pipeline has no process")
    }
}
