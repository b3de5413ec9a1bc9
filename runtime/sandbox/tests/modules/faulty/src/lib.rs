//! Functions that misbehave when a payload's `do` field asks them to. For tests only.

use std::collections::hash_map::RandomState;
use std::hash::BuildHasher;
use std::hint::black_box;
use std::time::{Duration, SystemTime};

use brooklet_sdk::prelude::*;

fn act(payload: &Value) -> Result<()> {
    match payload["do"].as_str() {
        None => {}
        Some("panic") => panic!("asked to panic"),
        Some("error") => bail!("asked to fail"),
        Some("loop") => loop {
            black_box(());
        },
        Some("allocate") => loop {
            black_box(vec![1_u8; 1 << 20]).leak();
        },
        Some("hold") => {
            black_box(vec![1_u8; payload["bytes"].as_u64().unwrap_or(0) as usize]);
        }
        Some("recurse") => {
            black_box(recurse(0));
        }
        Some("sleep") => std::thread::sleep(Duration::from_secs(3600)),
        Some("exit") => std::process::exit(1),
        Some("print") => {
            let text = payload["text"].as_str().unwrap_or("hello");
            for _ in 0..payload["times"].as_u64().unwrap_or(1) {
                println!("stdout {text}");
                eprintln!("stderr {text}");
                info!("log {text}");
            }
        }
        Some(other) => bail!("cannot do {other:?}"),
    }
    Ok(())
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) + 1 } else { depth }
}

/// `{"grow": n}` gives `{"padding": "xx…"}` with n bytes of padding, and `{"repeat": n}` gives
/// `{"copy": 0}` to `{"copy": n - 1}`. Any other JSON passes through as it is.
fn obey(text: String) -> Result<Vec<String>> {
    let payload: Value = brooklet_sdk::serde_json::from_str(&text)?;
    act(&payload)?;
    let count = |field| payload[field].as_u64().map(usize::try_from).transpose();
    Ok(match (count("grow")?, count("repeat")?) {
        (Some(bytes), _) => vec![format!(r#"{{"padding":"{}"}}"#, "x".repeat(bytes))],
        (_, Some(copies)) => (0..copies).map(|copy| format!(r#"{{"copy":{copy}}}"#)).collect(),
        _ => vec![text],
    })
}

fn identity(value: Option<Vec<u8>>) -> Option<Option<Vec<u8>>> {
    Some(value)
}

/// Reports all that a function can learn of its record and of the world.
fn inspect(_: IgnoredAny, meta: Meta) -> Result<Value> {
    let headers: Vec<_> = (meta.headers())
        .map(|(name, value)| (String::from_utf8_lossy(name), value.map(String::from_utf8_lossy)))
        .collect();
    Ok(json!({
        "record": {
            "key": meta.key(),
            "time": meta.time(),
            "headers": headers,
            "origin": meta.origin().map(|origin| (origin.topic, origin.partition, origin.offset)),
            "window": meta.window().map(|window| (window.start, window.end, window.is_final)),
            "input": meta.input(),
        },
        "clock": SystemTime::now().duration_since(SystemTime::UNIX_EPOCH)?.as_secs(),
        "random": RandomState::new().hash_one(0),
        "variables": std::env::vars_os().count(),
        "seesFiles": std::fs::read_dir(".").is_ok(),
    }))
}

/// Takes the payload's `key`, `header` and `to` as its key, its header `h` and its output.
fn route(payload: Value) -> Record<Value, NewKey> {
    let text = |field| payload[field].as_str().unwrap_or_default();
    let record = Record::new(payload.clone()).key(text("key")).header("h", text("header"));
    match text("to") {
        "left" => record.to("left"),
        "right" => record.to("right"),
        _ => record,
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Tally {
    count: u64,
}

impl Aggregate for Tally {
    type Input = Value;
    type Output = Value;

    /// Counts before it acts, so that a failure has something to undo.
    fn add(&mut self, payload: Value) -> Result<()> {
        self.count += 1;
        act(&payload)
    }

    fn finish(self, group: &Group) -> Result<Value> {
        let mut result = json!(group);
        result["count"] = self.count.into();
        Ok(result)
    }
}

impl Merge for Tally {
    fn merge(&mut self, later: Tally) -> Result<()> {
        self.count += later.count;
        Ok(())
    }
}

/// Each merge takes about 2 ms.
#[derive(Default, Serialize, Deserialize)]
struct Sluggish(Tally);

impl Aggregate for Sluggish {
    type Input = Value;
    type Output = Value;

    fn add(&mut self, payload: Value) -> Result<()> {
        self.0.add(payload)
    }

    fn finish(self, group: &Group) -> Result<Value> {
        self.0.finish(group)
    }
}

impl Merge for Sluggish {
    fn merge(&mut self, later: Sluggish) -> Result<()> {
        for step in 0..2_000_000_u32 {
            black_box(step);
        }
        self.0.merge(later.0)
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Remind;

impl Process for Remind {
    type Input = Value;
    type Output = Value;

    fn on_record(&mut self, payload: Value, context: &mut Context<Value>) -> Result<()> {
        if let Some(time) = payload["event_at"].as_i64() {
            context.set_timer(Timer::Event(time));
        }
        if let Some(delay) = payload["wall_after"].as_i64() {
            context.set_timer(Timer::Wall(context.now().saturating_add(delay)));
        }
        act(&payload)
    }

    fn on_timer(&mut self, timer: Timer, context: &mut Context<Value>) -> Result<()> {
        context.emit(json!({ "key": context.key(), "at": timer.time() }));
        Ok(())
    }
}

fn place(payload: Value) -> Record<Value> {
    match payload["to"].as_u64() {
        Some(number) => Record::new(payload).partition(number as u32),
        None => Record::new(payload),
    }
}

#[derive(Deserialize)]
struct Told {
    word: String,
}

/// Lets its parameter slip in every way but its result, which has only its length.
fn blab(payload: Value, told: Params<Told>) -> Result<Value> {
    let word = &told.word;
    println!("printed {word}");
    info!("logged {word:?}");
    match payload["do"].as_str() {
        Some("panic") => panic!("panicked with {word}"),
        Some("error") => bail!("failed with {word}"),
        _ => Ok(json!({ "count": word.len() })),
    }
}

export! {
    map blab,
    map obey,
    map identity,
    map inspect,
    map place,
    map route => ["left", "right"],
    aggregate tally = Tally,
    aggregate sluggish = Sluggish,
    process remind = Remind,
}
