use std::time::Duration;

use brooklet_catalog::{
    Act, Catalog, Deployment, Error, Heartbeat, Move, Orders, PinnedModule, Range, Reason,
    Revision, Scope, Token, Upload,
};
use brooklet_plan::definition::{Syntax, TopicSpec, Window};
use brooklet_plan::{FunctionInfo, Kind};
use serde_json::json;
use tokio::task::JoinSet;

use crate::database::Database;

const PLAN: &str = "the plan";
const DEPLOY: (&Reason, &str, Option<Move>) = (&Reason::Deploy { reset: false }, "risk", None);

async fn open(database: &Database) -> Catalog {
    Catalog::open(&database.url).await.unwrap()
}

/// The catalog trusts its caller's hash, so here the bytes stand for it.
fn upload<'a>(name: &'a str, content: &'a str) -> Upload<'a> {
    Upload {
        name,
        sha256: content,
        bytes: content.as_bytes(),
        functions: &[],
        stock: false,
        owner: None,
    }
}

fn always(_: Option<Window>) -> Result<(), Error> {
    Ok(())
}

fn tumbling(size: &str) -> Window {
    Window::from_json(&json!({ "tumbling": size }).to_string()).unwrap()
}

fn deployment(generation: u32) -> Deployment {
    Deployment {
        patterns_within: None,
        files: Default::default(),
        schemas: Default::default(),
        text: "name = \"'; --\0é\"".into(),
        syntax: Syntax::Toml,
        vars: [("region".into(), "north".into())].into(),
        modules: Vec::new(),
        windows: Default::default(),
        topics: Default::default(),
        sinks: vec![("out".into(), "results".into())],
        layout: json!({ "generation": generation }),
    }
}

fn pin(name: &str, content: &str) -> PinnedModule {
    PinnedModule { name: name.into(), written_version: None, version: 1, sha256: content.into() }
}

pub(crate) async fn nodes_that_start_at_once_share_one_schema(database: &Database) {
    let mut nodes = JoinSet::new();
    for node in 0..4 {
        let url = database.url.clone();
        nodes.spawn(async move {
            let catalog = Catalog::open(&url).await.unwrap();
            catalog.put_window(&format!("w{node}"), tumbling("1s"), None, always).await.unwrap();
        });
    }
    nodes.join_all().await;
    let catalog = open(database).await;
    assert_eq!(catalog.windows(Range::ALL).await.unwrap().len(), 4);
    assert_eq!(catalog.change_counter().await.unwrap(), 4);
}

pub(crate) async fn a_newer_schema_is_refused(database: &Database) {
    open(database).await.close().await;
    let newer =
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
                 SELECT 9999, description, success, checksum, 0 FROM _sqlx_migrations LIMIT 1";
    database.execute(newer).await;
    let error = Catalog::open(&database.url).await.err().unwrap().to_string();
    assert!(error.contains("newer release of Brooklet (schema 9999)"), "{error}");
}

pub(crate) async fn a_newer_revision_format_is_refused(database: &Database) {
    let catalog = open(database).await;
    catalog.deploy("p", None, &deployment(1), PLAN, DEPLOY).await.unwrap();
    database.execute("UPDATE revisions SET format = format + 1").await;
    assert!(matches!(catalog.pipeline("p").await, Err(Error::Newer(_))));
}

pub(crate) async fn a_revision_without_a_plan_keeps_the_first_that_it_is_given(
    database: &Database,
) {
    let catalog = open(database).await;
    let id = catalog.deploy("p", None, &deployment(1), PLAN, DEPLOY).await.unwrap().id;
    assert_eq!(catalog.plan(id).await.unwrap().as_deref(), Some(PLAN));
    database.execute("UPDATE revisions SET plan = NULL").await;
    assert_eq!(catalog.plan(id).await.unwrap(), None);
    for plan in ["first", "second"] {
        catalog.supply_plan(id, plan).await.unwrap();
    }
    assert_eq!(catalog.plan(id).await.unwrap().as_deref(), Some("first"));
}

pub(crate) async fn new_bytes_make_a_new_version(database: &Database) {
    let catalog = open(database).await;
    let functions = [FunctionInfo {
        name: "count".into(),
        kind: Kind::Aggregate,
        parameters: vec!["field".into()],
        outputs: Vec::new(),
        gives_many: false,
        changes_keys: false,
        reads_metadata: false,
        merges: true,
        retracts: false,
        state_parameters: Vec::new(),
        merges_in_any_order: false,
    }];
    let bytes: Vec<u8> = (0..=255).collect();
    let first = Upload { bytes: &bytes, functions: &functions, ..upload("m", "a") };
    let mut outcomes = Vec::new();
    for upload in [first, first, upload("m", "b"), first] {
        let (stored, is_new) = catalog.put_module(upload).await.unwrap();
        outcomes.push((stored.version, is_new));
    }
    assert_eq!(outcomes, [(1, true), (1, false), (2, true), (3, true)]);

    let latest = catalog.module("m", None).await.unwrap().unwrap();
    assert_eq!(
        (latest.version, latest.size_bytes, &latest.functions[..]),
        (3, 256, &functions[..])
    );
    assert_eq!(catalog.modules(Range::ALL).await.unwrap(), [latest]);
    assert_eq!(catalog.module("m", Some(2)).await.unwrap().unwrap().sha256, "b");
    assert_eq!(catalog.module("m", Some(4)).await.unwrap(), None);
    assert_eq!(catalog.module_bytes("a").await.unwrap(), Some(bytes));
    assert!(catalog.has_module("m", "b").await.unwrap());
    assert!(!catalog.has_module("n", "b").await.unwrap());
}

pub(crate) async fn stock_modules_stay(database: &Database) {
    let catalog = open(database).await;
    catalog.put_module(Upload { stock: true, ..upload("toolkit", "a") }).await.unwrap();
    assert!(matches!(catalog.put_module(upload("toolkit", "b")).await, Err(Error::Stock(_))));
    assert!(matches!(catalog.delete_module("toolkit").await, Err(Error::Stock(_))));
    let next_release = Upload { stock: true, ..upload("toolkit", "c") };
    assert_eq!(catalog.put_module(next_release).await.unwrap().0.version, 2);
}

pub(crate) async fn bytes_go_with_their_last_name(database: &Database) {
    let catalog = open(database).await;
    catalog.put_module(upload("one", "a")).await.unwrap();
    catalog.put_module(upload("two", "a")).await.unwrap();
    assert!(catalog.delete_module("one").await.unwrap());
    assert_eq!(catalog.module_owners().await.unwrap(), [("two".into(), None)]);
    assert!(catalog.module_bytes("a").await.unwrap().is_some());
    assert!(catalog.delete_module("two").await.unwrap());
    assert_eq!(catalog.module_bytes("a").await.unwrap(), None);
    assert!(!catalog.delete_module("two").await.unwrap());
}

pub(crate) async fn lists_are_paged_in_byte_order(database: &Database) {
    let catalog = open(database).await;
    for name in ["b", "a_c", "B", "a.d", "ab"] {
        assert!(catalog.put_topic(name, &TopicSpec::default()).await.unwrap());
    }
    let spec = TopicSpec { partitions: Some(4), ..TopicSpec::default() };
    assert!(!catalog.put_topic("ab", &spec).await.unwrap());
    assert_eq!(catalog.topic("ab").await.unwrap(), Some(spec));
    for (after, expected) in [("", &["B", "a.d", "a_c"][..]), ("a_c", &["ab", "b"]), ("b", &[])] {
        let page = catalog.topics(Range { after, limit: 3 }).await.unwrap();
        assert_eq!(page.iter().map(|(name, _)| name).collect::<Vec<_>>(), expected);
    }
}

pub(crate) async fn what_a_current_revision_uses_cannot_be_deleted(database: &Database) {
    let catalog = open(database).await;
    catalog.put_module(upload("m", "a")).await.unwrap();
    catalog.put_topic("t", &TopicSpec::default()).await.unwrap();
    catalog.put_window("w", tumbling("1s"), None, always).await.unwrap();
    let user = Deployment {
        modules: vec![pin("m", "a"), PinnedModule { written_version: Some(1), ..pin("m", "a") }],
        windows: [("w".into(), tumbling("1s").to_json())].into(),
        topics: ["t".into()].into(),
        ..deployment(1)
    };
    let first = catalog.deploy("p", None, &user, PLAN, DEPLOY).await.unwrap();
    catalog.deploy("q", None, &user, PLAN, DEPLOY).await.unwrap();
    let delete_all = async || {
        [
            catalog.delete_module("m").await,
            catalog.delete_topic("t").await,
            catalog.delete_window("w").await,
        ]
    };
    for outcome in delete_all().await {
        assert!(matches!(&outcome, Err(Error::InUse { users, .. }) if users == &["p", "q"]));
    }
    catalog.deploy("p", Some(first.id), &deployment(1), PLAN, DEPLOY).await.unwrap();
    assert!(catalog.delete_pipeline("q", None).await.unwrap());
    assert_eq!(delete_all().await.map(Result::unwrap), [true; 3]);
    assert_eq!(delete_all().await.map(Result::unwrap), [false; 3]);
}

pub(crate) async fn a_revision_keeps_what_it_was_deployed_with(database: &Database) {
    let catalog = open(database).await;
    catalog.put_window("w", tumbling("1s"), None, always).await.unwrap();
    let windows = [("w".into(), tumbling("1s").to_json())].into();
    let deployed = Deployment { windows, ..deployment(1) };
    catalog.deploy("p", None, &deployed, PLAN, DEPLOY).await.unwrap();
    catalog.put_window("w", tumbling("1d"), None, always).await.unwrap();

    let revision = open(database).await.pipeline("p").await.unwrap().unwrap();
    assert_eq!((revision.number, &revision.deployment), (1, &deployed));
    assert_eq!(revision.deployment.window("w").unwrap(), Some(tumbling("1s")));
    assert_eq!(catalog.window("w").await.unwrap(), Some(tumbling("1d")));
    assert_eq!(catalog.pipelines(Range::ALL).await.unwrap(), [revision]);
}

pub(crate) async fn one_of_several_deployments_at_once_wins(database: &Database) {
    let mut nodes = Vec::new();
    for _ in 0..4 {
        nodes.push(open(database).await);
    }
    let mut previous = None;
    for number in 1..=3 {
        let mut attempts = JoinSet::new();
        for (generation, node) in (0..).zip(nodes.clone()) {
            attempts.spawn(async move {
                node.deploy("p", previous, &deployment(generation), PLAN, DEPLOY).await
            });
        }
        let (mut won, lost): (Vec<_>, _) =
            attempts.join_all().await.into_iter().partition(Result::is_ok);
        assert_eq!(won.len(), 1);
        assert!(lost.iter().all(|lost| matches!(lost, Err(Error::ConcurrentChange))), "{lost:?}");
        let winner = won.remove(0).unwrap();
        assert_eq!(winner.number, number);
        previous = Some(winner.id);
        assert_eq!(nodes[0].pipeline("p").await.unwrap(), Some(winner));
    }
}

pub(crate) async fn a_deployment_loses_to_a_deletion(database: &Database) {
    let catalog = open(database).await;
    let deleted = catalog.deploy("p", None, &deployment(1), PLAN, DEPLOY).await.unwrap();
    catalog.delete_pipeline("p", None).await.unwrap();
    let namesake = catalog.deploy("p", None, &deployment(2), PLAN, DEPLOY).await.unwrap();
    assert_eq!(namesake.number, deleted.number);
    let stale = catalog.deploy("p", Some(deleted.id), &deployment(1), PLAN, DEPLOY).await;
    assert!(matches!(stale, Err(Error::ConcurrentChange)));

    let without_module = Deployment { modules: vec![pin("gone", "a")], ..deployment(3) };
    assert!(matches!(
        catalog.deploy("q", None, &without_module, PLAN, DEPLOY).await,
        Err(Error::ConcurrentChange)
    ));
    let desired_states = catalog.desired_states().await.unwrap();
    assert_eq!((desired_states.len(), desired_states["p"].revision_id), (1, namesake.id));
}

pub(crate) async fn layouts_are_retired_by_a_reset_or_a_deletion(database: &Database) {
    let catalog = open(database).await;
    let mut previous = None;
    for generation in [1, 1, 2] {
        previous = Some(
            catalog.deploy("p", previous, &deployment(generation), PLAN, DEPLOY).await.unwrap().id,
        );
    }
    catalog.delete_pipeline("p", None).await.unwrap();
    let retired = catalog.retired_layouts().await.unwrap();
    let generations: Vec<_> = retired.iter().map(|retired| &retired.layout["generation"]).collect();
    assert_eq!(generations, [1, 2]);
    catalog.forget_retired_layout(retired[0].id).await.unwrap();
    assert_eq!(catalog.retired_layouts().await.unwrap(), retired[1..]);
}

pub(crate) async fn revisions_are_listed_newest_first_with_their_reasons(database: &Database) {
    let catalog = open(database).await;
    catalog.deploy("other", None, &deployment(1), PLAN, DEPLOY).await.unwrap();
    let reset = Reason::Reset { to: Some("latest".into()) };
    let (mut previous, mut made) = (None, Vec::new());
    for reason in [DEPLOY.0, &Reason::Rollback { to: 1, reset: false }, &reset] {
        let revision = catalog
            .deploy("p", previous, &deployment(1), PLAN, (reason, DEPLOY.1, None))
            .await
            .unwrap();
        assert_eq!(&revision.reason, reason);
        previous = Some(revision.id);
        made.insert(0, revision);
    }
    assert_eq!(catalog.revisions("p", None, 2).await.unwrap(), made[..2]);
    assert_eq!(catalog.revisions("p", Some(2), 2).await.unwrap(), made[2..]);
    assert_eq!(catalog.revisions("p", Some(u64::MAX), 9).await.unwrap(), made);
    assert_eq!(catalog.revision("p", 2).await.unwrap().as_ref(), Some(&made[1]));
    assert_eq!(catalog.revision("p", u64::MAX).await.unwrap(), None);
}

pub(crate) async fn orders_outlast_a_revision_and_their_offsets_a_generation(database: &Database) {
    let catalog = open(database).await;
    let first = catalog.deploy("p", None, &deployment(1), PLAN, DEPLOY).await.unwrap();
    let mut writers = JoinSet::new();
    for partition in 0..4 {
        let node = open(database).await;
        writers.spawn(async move {
            let change = |orders: &mut Orders| {
                orders.paused = true;
                orders.redrive_to.insert(partition, 7);
                orders.skip_to.entry("t".into()).or_default().insert(partition, 9);
            };
            node.change_orders("p", &deployment(1).layout, change).await.unwrap();
        });
    }
    writers.join_all().await;
    let (layout, counter) = (&first.deployment.layout, catalog.change_counter().await.unwrap());
    catalog.change_orders("p", layout, |orders| orders.paused = true).await.unwrap();
    assert_eq!((counter, catalog.change_counter().await.unwrap()), (5, 5));

    let second = catalog.deploy("p", Some(first.id), &deployment(1), PLAN, DEPLOY).await.unwrap();
    let orders = catalog.desired_states().await.unwrap().remove("p").unwrap().orders;
    assert_eq!((orders.serial, orders.redrive_to.len(), orders.skip_to["t"].len()), (4, 4, 4));

    catalog.deploy("p", Some(second.id), &deployment(2), PLAN, DEPLOY).await.unwrap();
    let stale = catalog.change_orders("p", layout, |orders| orders.paused = false).await;
    assert!(matches!(stale, Err(Error::ConcurrentChange)));
    let only_paused = Orders { serial: 5, paused: true, ..Orders::default() };
    assert_eq!(catalog.orders("p").await.unwrap(), Some(only_paused));

    catalog.delete_pipeline("p", None).await.unwrap();
    assert_eq!(catalog.orders("p").await.unwrap(), None);
    catalog.deploy("p", None, &deployment(3), PLAN, DEPLOY).await.unwrap();
    assert_eq!(catalog.orders("p").await.unwrap(), Some(Orders::default()));
}

pub(crate) async fn a_write_wakes_followers(database: &Database) {
    let catalog = open(database).await;
    let mut changes = catalog.changes();
    catalog.put_module(upload("m", "a")).await.unwrap();
    assert!(changes.wait().await);
    catalog.put_module(upload("m", "a")).await.unwrap();
    assert_eq!(catalog.change_counter().await.unwrap(), 1);
}

pub(crate) async fn nodes_are_live_while_they_beat(database: &Database) {
    const HOUR: Duration = Duration::from_secs(3600);
    let catalog = open(database).await;
    let heartbeat = |id: &str, lag: u32| Heartbeat {
        certificate: (lag > 1).then(|| "ab12".into()),
        id: id.into(),
        address: "127.0.0.1:7070".into(),
        version: "0.1.0".into(),
        started_at: 5,
        reports: json!({ "lag": lag }),
    };
    let live = async |age| {
        let nodes = catalog.live_nodes(age).await.unwrap();
        nodes.into_iter().map(|node| node.heartbeat).collect::<Vec<_>>()
    };
    for id in ["a", "b", "c"] {
        catalog.beat(&heartbeat(id, 1)).await.unwrap();
    }
    database.execute("UPDATE nodes SET seen_at = seen_at - 7200000").await;
    catalog.beat(&heartbeat("b", 2)).await.unwrap();
    assert_eq!(live(HOUR).await, [heartbeat("b", 2)]);
    catalog.remove_node("a").await.unwrap();
    assert_eq!(live(HOUR * 3).await.len(), 2);
    catalog.remove_silent_nodes(HOUR).await.unwrap();
    assert_eq!(live(HOUR * 3).await, [heartbeat("b", 2)]);
    assert_eq!(catalog.change_counter().await.unwrap(), 0);
}

/// A second revision, whose move `mover` has claimed for the generation 2.
async fn claimed_move(catalog: &Catalog, mover: &str) -> (Revision, Move) {
    let from = catalog.deploy("p", None, &deployment(1), PLAN, DEPLOY).await.unwrap().id;
    let (wanted, later) =
        (Move { from, ..Move::default() }, Deployment { text: "later".into(), ..deployment(1) });
    let deploy = (DEPLOY.0, DEPLOY.1, Some(wanted.clone()));
    let revision = catalog.deploy("p", Some(from), &later, "a later plan", deploy).await.unwrap();
    let claim =
        Move { mover: Some(mover.into()), target: Some(deployment(2).layout), ..wanted.clone() };
    catalog
        .change_move(&revision, Some(&wanted), |it| it.moving = Some(claim.clone()))
        .await
        .unwrap();
    (revision, claim)
}

async fn retired_generations(catalog: &Catalog) -> Vec<u64> {
    let retired = catalog.retired_layouts().await.unwrap();
    let mut generations =
        Vec::from_iter(retired.iter().map(|it| it.layout["generation"].as_u64().unwrap()));
    generations.sort_unstable();
    generations
}

pub(crate) async fn a_move_takes_steps_only_from_its_latest_attempt(database: &Database) {
    let catalog = open(database).await;
    let (revision, first) = claimed_move(&catalog, "first").await;
    let second =
        Move { mover: Some("second".into()), target: Some(deployment(3).layout), ..first.clone() };
    catalog
        .change_move(&revision, Some(&first), |it| it.moving = Some(second.clone()))
        .await
        .unwrap();
    let stale = catalog.finish_move(&revision, &first, "its plan").await;
    assert!(matches!(stale, Err(Error::ConcurrentChange)));
    assert_eq!(retired_generations(&catalog).await, [2]);

    catalog.finish_move(&revision, &second, "its plan").await.unwrap();
    let moved = catalog.pipeline("p").await.unwrap().unwrap();
    assert_eq!((moved.number, &moved.deployment.layout), (2, &deployment(3).layout));
    assert_eq!((&*moved.deployment.text, moved.deployed_at), ("later", revision.deployed_at));
    assert_eq!(catalog.plan(moved.id).await.unwrap().as_deref(), Some("its plan"));
    assert_eq!(retired_generations(&catalog).await, [1, 2]);
}

pub(crate) async fn a_move_that_fails_goes_back_to_the_revision_that_runs(database: &Database) {
    let catalog = open(database).await;
    let (revision, claim) = claimed_move(&catalog, "node").await;
    catalog.fail_move(&revision, &claim, "no room".into()).await.unwrap();
    let current = catalog.pipeline("p").await.unwrap().unwrap();
    assert_eq!((current.number, &current.deployment), (3, &deployment(1)));
    assert_eq!(catalog.plan(current.id).await.unwrap().as_deref(), Some(PLAN));
    assert_eq!(retired_generations(&catalog).await, [2]);
}

pub(crate) async fn a_tokens_name_is_taken_while_it_is_in_force(database: &Database) {
    let catalog = open(database).await;
    let token = |created_at: i64| Token {
        name: "risk".into(),
        sha256: format!("hash {created_at}"),
        scope: Scope { read_only: true, ..Scope::default() },
        created_at,
        expires_at: Some(created_at + 10),
        revoked_at: None,
    };
    for (created_at, is_made) in [(0, true), (9, false), (10, true), (11, false)] {
        assert_eq!(catalog.create_token(&token(created_at)).await.unwrap(), is_made);
    }
    assert_eq!(catalog.tokens().await.unwrap(), [token(10)]);
    assert!(
        catalog.revoke_token("risk").await.unwrap() && !catalog.revoke_token("ads").await.unwrap()
    );
    assert!(catalog.tokens().await.unwrap()[0].revoked_at.is_some());
    assert!(catalog.create_token(&token(11)).await.unwrap());
}

pub(crate) async fn routine_acts_never_push_others_out_of_the_audit_trail(database: &Database) {
    let catalog = open(database).await;
    for name in ["deployed", "1", "2", "3"] {
        let act = Act { name: name.into(), ..Act::default() };
        let id = catalog.begin_act(&act, name != "deployed").await.unwrap();
        if name != "3" {
            catalog.end_act(id, 201, "").await.unwrap();
        }
    }
    catalog.prune_audit(Duration::from_secs(3600), 2).await.unwrap();
    let entries = catalog.audit_entries(i64::MAX, 10).await.unwrap();
    let kept = Vec::from_iter(entries.iter().map(|it| (it.act.name.as_str(), it.status)));
    assert_eq!(kept, [("3", None), ("2", Some(201)), ("deployed", Some(201))]);
    tokio::time::sleep(Duration::from_millis(20)).await;
    catalog.prune_audit(Duration::ZERO, 2).await.unwrap();
    assert_eq!(catalog.audit_entries(i64::MAX, 10).await.unwrap(), []);
}
