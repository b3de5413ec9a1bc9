//! `examples/shop`: Postgres, through Debezium, to revenue by region.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Site, registry, repository, run, setting, turn_at_registry, wait_for};

/// Deleted when dropped, since its slot would keep the database from being dropped.
struct Connector(String);

impl Connector {
    /// Without Avro, it has Connect's default: JSON in the wrapper.
    fn start(site: &Site, is_avro: bool) -> Connector {
        let text =
            std::fs::read_to_string(repository().join("examples/shop/connector.json")).unwrap();
        let port = site.database.rsplit([':', '/']).nth(1).unwrap();
        let text = (text.replace("\"shop\"", &json!(site.name).to_string()).replace("5433", port))
            .replace("http://127.0.0.1:8081", registry().split("/apis").next().unwrap());
        let lines = text.lines().filter(|line| is_avro || !line.contains(".converter"));
        let text = String::from_iter(lines);
        let connectors = format!("{}/connectors", setting("BROOKLET_TEST_CONNECT"));
        ureq::post(&connectors).content_type("application/json").send(text).unwrap();
        Connector(format!("{connectors}/{}", site.name))
    }
}

impl Drop for Connector {
    fn drop(&mut self) {
        ureq::delete(&self.0).call().ok();
    }
}

fn sql(site: &Site, statements: &str) -> String {
    run(Command::new("psql").args([&site.database, "-XAtq", "-v", "ON_ERROR_STOP=1"]), statements)
}

/// The last value of each key that has one.
fn table(site: &Site, short: &str) -> BTreeMap<String, Value> {
    let records = site.consume(short).into_iter();
    let mut rows = BTreeMap::from_iter(
        records.map(|it| (it["key"].as_str().unwrap().into(), it["value"].clone())),
    );
    rows.retain(|_, value: &mut Value| !value.is_null());
    rows
}

#[track_caller]
fn expect_what_postgres_has(site: &Site, short: &str, query: &str) {
    let rows = sql(
        site,
        &format!(
            "select coalesce(json_object_agg(key, value), '{{}}') from ({query}) as q (key, value)"
        ),
    );
    let expected: BTreeMap<String, Value> = serde_json::from_str(&rows).unwrap();
    wait_for(&format!("{expected:.300?}"), || table(site, short), |seen| *seen == expected);
}

#[test]
fn the_shop_equals_postgres_after_every_kind_of_change_and_a_crash() {
    let _turn = turn_at_registry();
    let (site, example) = (Site::new("shop"), repository().join("examples/shop"));
    sql(&site, &std::fs::read_to_string(example.join("shop.sql")).unwrap());
    sql(&site, "alter table customers alter notes set storage external");
    let _connector = Connector::start(&site, true);
    let has_topics = |topics: &std::collections::BTreeSet<String>| topics.contains("public.orders");
    wait_for("the snapshot", || site.topics(), has_topics);
    let mut node = site.start_node_for(&registry());
    let mut deploy = node.deploy_command(example.to_str().unwrap());
    deploy.args(["--var", &format!("shop={}", site.name)]);
    run(&mut deploy, "");
    let expect_revenue = || {
        expect_what_postgres_has(
            &site,
            "revenue",
            "select region, to_json(total) from revenue as total",
        )
    };
    expect_revenue();

    sql(
        &site,
        "insert into customers select n, 'c' || n, 'r' || n % 7, repeat('large', 1000) from generate_series(3, 200) n;
         insert into orders select n, 1 + n % 200, (n * 7919 % 1000000) / 100.0, 'paid' from generate_series(4, 5000) n;
         update customers set region = 'moved' where id % 5 = 0;
         update orders set status = 'refunded' where id % 11 = 0;",
    );
    node.wait_for_status("some to be read", |status| {
        status["counters"]["read"].as_u64() > Some(100)
    });
    node.kill();
    sql(
        &site,
        "delete from orders where id % 13 = 0;
         delete from customers where id % 17 = 0 or region = 'r3';
         update orders set id = id + 100000, amount = amount + 0.01 where id % 19 = 0;
         update customers set id = 1000 where id = 1;
         alter table orders add coupon text;
         update orders set customer_id = 2 where id % 23 = 0;",
    );
    let node = site.start_node_for(&registry());
    expect_revenue();

    sql(
        &site,
        "begin; truncate orders; insert into orders values (1, 2, 0.07, 'paid'), (7, 6, 1, 'paid'); commit;",
    );
    expect_revenue();
    assert_eq!(node.status()["counters"]["failed"], 0);
}

#[test]
fn postgres_types_arrive_as_postgres_would_print_them_in_avro_and_in_json() {
    let _turn = turn_at_registry();
    for is_avro in [true, false] {
        let site = Site::new("types");
        sql(
            &site,
            "create table customers (id int primary key, n numeric(10, 2), v numeric, d date, t time,
                 at timestamp, ms timestamp(3), tz timestamptz, doc jsonb, list int[], large text);
             alter table customers alter large set storage external;
             insert into customers values (1, -12.34, 0.125, '1969-12-31', '09:05:00.000001',
                 '2024-03-14 09:05:00.123456', '2024-03-14 09:05:00.123', '2024-03-14 09:05:00.123456Z',
                 '{\"a\": [1]}', '{1,2}', repeat('x', 9000));",
        );
        let _connector = Connector::start(&site, is_avro);
        wait_for("the snapshot", || site.topics(), |topics| topics.contains("public.customers"));
        let node = site.start_node_for(&registry());
        node.deploy(&site.pipeline(&format!(
            "sinks.out = {{ from = 'in', topic = '${{site}}.out' }}
             [sources.in]\ntopic = '${{site}}.public.customers'\nenvelope = 'debezium'\ntable = true\nkey = 'id'\n{}",
            if is_avro { "format = 'avro'" } else { "" }
        )));
        site.wait_for_records("out", 1);
        sql(&site, "update customers set n = 0.5");
        let in_utc = "jsonb_build_object('at', to_json(at) #>> '{}' || 'Z', 'ms', to_json(ms) #>> '{}' || 'Z',
                                         'tz', '2024-03-14T09:05:00.123456Z')";
        expect_what_postgres_has(
            &site,
            "out",
            &format!("select id, to_jsonb(customers) || {in_utc} from customers"),
        );
    }
}
