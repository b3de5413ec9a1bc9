//! What makes two keys one, and what becomes of a record without any.

use std::collections::BTreeSet;

use brooklet_record::Record;
use brooklet_record::batch::Row;
use brooklet_record::fields::{Field, Spelling, tuple};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::harness::{Run, pipeline, record, seeded};

fn key_of(names: &[&str], json: &str) -> Vec<u8> {
    let (field, value) = (Field::parse(names.iter().copied()).unwrap(), Some(json.as_bytes()));
    field.key(&Row { value, ..Row::default() }, Spelling::Canonical).unwrap().into_owned()
}

/// Every way to cut `text` into `count` parts, with and without a space between them.
fn cuts(text: &str, count: usize) -> BTreeSet<Vec<String>> {
    if count == 1 {
        return [vec![text.to_owned()]].into();
    }
    let halves = (0..=text.len()).map(|at| text.split_at(at));
    let halves = halves
        .flat_map(|(head, rest)| [(head, rest), (head, rest.strip_prefix(' ').unwrap_or(rest))]);
    let with_head = |(head, rest): (&str, &str)| {
        let head = head.to_owned();
        cuts(rest, count - 1).into_iter().map(move |parts| [vec![head.clone()], parts].concat())
    };
    halves.flat_map(with_head).collect()
}

fn tuple_key(parts: &[String]) -> Vec<u8> {
    key_of(&["0", "1", "2"][..parts.len()], &json!(parts).to_string())
}

/// A value that has many spellings.
#[derive(Clone, Debug, PartialEq)]
enum Tree {
    Hundredths(i64),
    Text(String),
    List(Vec<Tree>),
    Object(Vec<(String, Tree)>),
}

fn trees() -> impl Strategy<Value = Tree> {
    let leaf = prop_oneof![
        (-3_i64..3).prop_map(|it| Tree::Hundredths(it * 50)),
        "[a\"é ]{0,2}".prop_map(Tree::Text)
    ];
    leaf.prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Tree::List),
            btree_map("[abé]", inner, 0..3).prop_map(|it| Tree::Object(it.into_iter().collect())),
        ]
    })
}

impl Tree {
    fn spell(&self, style: &mut impl Iterator<Item = usize>) -> String {
        let choice = style.next().unwrap();
        let space = ["", " ", "\n\t"][choice % 3];
        let text = |text: &str| match choice % 2 {
            0 => json!(text).to_string(),
            _ => json!(text).to_string().replace('é', "\\u00e9"),
        };
        let (open, mut parts, close): (_, Vec<_>, _) = match self {
            Tree::Hundredths(count) if choice.is_multiple_of(3) => return format!("{count}e-2"),
            Tree::Hundredths(count) => return format!("{:.*}", choice % 3, *count as f64 / 100.0),
            Tree::Text(content) => return text(content),
            Tree::List(items) => ('[', items.iter().map(|item| item.spell(style)).collect(), ']'),
            Tree::Object(members) => {
                let member = |(name, value): &(String, Tree)| {
                    format!("{}{space}:{}", text(name), value.spell(style))
                };
                ('{', members.iter().map(member).collect(), '}')
            }
        };
        if open == '{' && choice % 4 < 2 {
            parts.reverse();
        }
        format!("{open}{space}{}{close}", parts.join(&format!("{space},{space}")))
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    /// The rivals of a tuple are the other cuts of its joined text, and the cuts of its own key.
    #[test]
    fn distinct_tuples_stay_distinct(parts in vec(r#"[a \\",\[\]\n]{0,3}"#, 2..=3)) {
        let key = tuple_key(&parts);
        let texts = [parts.join(" "), String::from_utf8(key.clone()).unwrap()];
        for rival in texts.iter().flat_map(|text| cuts(text, parts.len())) {
            prop_assert_eq!(tuple_key(&rival) == key, rival == parts, "{:?}", rival);
        }
        if parts.iter().any(|part| part.contains(' ')) {
            prop_assert_eq!(&serde_json::from_slice::<Vec<String>>(&key).unwrap(), &parts);
            prop_assert_eq!(tuple::parts(&key), Some(parts.into_iter().map(String::into_bytes).collect()));
        } else {
            prop_assert_eq!(key, parts.join(" ").into_bytes());
        }
    }

    #[test]
    fn json_is_one_key_if_and_only_if_it_is_equal(
        values in vec(trees(), 2..6),
        style in vec(0_usize..12, 7),
    ) {
        let mut style = style.into_iter().cycle();
        let mut key = |tree: &Tree| key_of(&["k"], &format!(r#"{{"k": {}}}"#, tree.spell(&mut style)));
        for one in &values {
            for other in &values {
                prop_assert_eq!(key(one) == key(other), one == other, "{:?} {:?}", one, other);
            }
        }
    }
}

#[test]
fn a_string_is_never_normalised() {
    let keys = ["42", "42.0", "\"42\"", "\"42.0\"", "\" 42\""]
        .map(|json| key_of(&["0"], &format!("[{json}]")));
    assert_eq!(keys.map(|key| String::from_utf8(key).unwrap()), ["42", "42", "42", "42.0", " 42"]);
}

fn join(kind: &str, other: &str, settings: &str) -> Run {
    let steps = format!(
        "[sources.other]\ntopic = 'other'\n{other}\n\
         [steps.out]\nfrom = 'in'\nwith = 'other'\njoin = 't/pair'\nkind = '{kind}'\n{settings}"
    );
    Run::spread(&pipeline("grace = '0s'", &steps), 3, 1)
}

fn values(run: &mut Run) -> Vec<String> {
    crate::harness::sorted(run.finish().seen.written.drain(..).map(|written| written.value))
}

#[test]
fn a_null_key_finds_no_row_not_even_that_of_the_empty_key() {
    let orders = [json!({"c": ""}), json!({"c": null}), json!({})];
    for (kind, expected, skipped, failed) in [
        ("left", &[r#"[{"c":""},7]"#, r#"[{"c":null},null]"#, "[{},null]"][..], 0, 0),
        ("inner", &[r#"[{"c":""},7]"#], 1, 1),
    ] {
        let mut run = join(kind, "table = true", "key = 'c'");
        run.feed(1, [record("", 0, 7)]).feed(0, orders.clone().map(|order| record("o", 0, order)));
        assert_eq!(values(&mut run), expected);
        assert_eq!((run.local.counters().skipped, run.seen.failed.len()), (skipped, failed));
    }
}

#[test]
fn null_keys_of_two_streams_never_pair() {
    let keyless = |value: i64| Record { key: None, ..record("", 0, Value::from(value)) };
    for (kind, expected) in
        [("outer", &["[1,null]", "[null,2]"][..]), ("left", &["[1,null]"]), ("inner", &[])]
    {
        let mut run = join(kind, "grace = '0s'", "within = '1s'");
        run.feed(0, [keyless(1)]).feed(1, [keyless(2)]);
        assert_eq!(values(&mut run), expected);
        assert!(run.seen.failed.is_empty() && run.seen.late.is_empty());
    }
}
