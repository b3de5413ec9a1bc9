//! A move by the real [`Mover`], with the steps that a node and the catalog take around it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brooklet_engine::function::Function;
use brooklet_kafka::Partition;
use brooklet_plan::Plan;

use super::disk::ModelStore;
use super::functions::Ids;
use super::kafka::{Kafka, revision_of};
use crate::core::LocalStore;
use crate::mover::Mover;
use crate::{MoveOrder, Revision};

pub(super) struct Attempt {
    to: Arc<Revision>,
    dropped: BTreeSet<String>,
    mover: Mover,
    positions: BTreeMap<Partition, i64>,
}

impl Attempt {
    pub(super) fn begin(plan: Arc<Plan>, dropped: BTreeSet<String>, kafka: &mut Kafka) -> Attempt {
        let from = kafka.directions.revision.clone();
        let succession = plan.succession(&from.plan, &dropped);
        assert_eq!(succession.conflicts, []);
        let generation = kafka.groups.len().to_string();
        let mut to = revision_of(from.number + 1, plan, &generation, &kafka.topics);
        Arc::get_mut(&mut to).unwrap().layout.succeed(&from.layout, &succession.renames);
        kafka.make_topics(&to);
        let (beginnings, found_empty) = (kafka.beginnings(&to), Vec::new());
        let order = MoveOrder { from, to: to.clone(), succession, beginnings, found_empty };
        let store = |()| {
            Box::new(ModelStore::open(Default::default(), true, Default::default()))
                as Box<dyn LocalStore>
        };
        let mover = Mover::new(order, [(); 2].map(store)).unwrap();
        Attempt { to, dropped, mover, positions: BTreeMap::new() }
    }

    /// Gives what is left of the move.
    pub(super) fn go_on(mut self, kafka: &mut Kafka) -> Result<Option<Attempt>, String> {
        let seal = kafka.directions.orders.seal;
        for changelog in Vec::from_iter(self.mover.open_changelogs().cloned()) {
            let offsets =
                if kafka.fault(100) { kafka.random.i64(1..20) } else { i64::from(i32::MAX) };
            let position = self.positions.entry(changelog.clone()).or_default();
            let run = kafka.log.fetch(&changelog, *position, offsets);
            *position = run.next.offset;
            self.mover.read(&run, seal).map_err(|error| error.to_string())?;
        }
        let is_drained = self.mover.open_changelogs().next().is_none();
        let per_mille = if is_drained { 150 } else { 8 };
        if kafka.fault(per_mille) {
            kafka.note("mover lost");
            return Ok(Some(Attempt::begin(self.to.plan.clone(), self.dropped, kafka)));
        } else if kafka.fault(per_mille) {
            kafka.note("move called off");
            kafka.order(|orders| orders.seal = None);
            return Ok(None);
        } else if seal.is_none() {
            kafka.order(|orders| orders.seal = Some(orders.serial));
        }
        if !is_drained {
            return Ok(Some(self));
        }
        let fixed = |_| Box::new(Ids { is_fixed: true }) as Box<dyn Function>;
        let mut functions = Vec::from_iter(self.to.plan.functions.iter().map(fixed));
        let written = self.mover.write(
            (&mut functions, kafka.wall()),
            &mut || Ok(()),
            &mut |to, key, value| {
                kafka.write(to, key, value);
                Ok(())
            },
        );
        written.map_err(|error| error.to_string())?;
        let [earlier, later] =
            [&kafka.directions.revision, &self.to].map(|it| it.plan.stages.len());
        kafka.note(if earlier == later { "rescale" } else { "reshape" });
        kafka.directions.revision = self.to;
        kafka.order(|orders| orders.seal = None);
        Ok(None)
    }
}
