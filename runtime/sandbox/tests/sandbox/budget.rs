//! The memory that guests share.

use std::time::Duration;

use brooklet_sandbox::{Sandbox, Setup, stock};
use serde_json::json;

use crate::harness::{setup, transform};

const MIB: usize = 1 << 20;

fn holding(bytes: usize) -> String {
    json!({"do": "hold", "bytes": bytes}).to_string()
}

#[test]
fn guests_take_turns_within_the_budget_and_give_back_what_they_took() {
    let sandbox = Sandbox::new().unwrap();
    let module = sandbox.compile(stock::FAULTY).unwrap();
    sandbox.set_memory_budget(64 * MIB);
    let start = || {
        module.instantiate(&Setup { memory_bytes: 256 * MIB, ..setup("obey", json!({})) }).unwrap()
    };
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let (mut guest, sandbox) = (start(), &sandbox);
            scope.spawn(move || {
                for round in 0..5 {
                    let bytes = (10 + (thread * 7 + round * 11) % 15) * MIB;
                    let outputs =
                        transform(&mut guest, &[&holding(bytes), &holding(bytes + MIB)]).unwrap();
                    assert_eq!(outputs.failures, []);
                    assert!(sandbox.memory_use().0 <= 64 * MIB);
                }
            });
        }
    });
    assert_eq!(sandbox.memory_use().0, 0);

    let mut guest = start();
    let crash = transform(&mut guest, &[&holding(60 * MIB)]).unwrap_err();
    assert!(crash.is_fatal && crash.reason.contains("--function-budget"), "{}", crash.reason);

    transform(&mut guest, &[&holding(40 * MIB)]).unwrap();
    assert!(sandbox.memory_use().0 > 40 * MIB);
    let is_replaced = |_| {
        std::thread::sleep(Duration::from_millis(100));
        sandbox.memory_use().0 < 8 * MIB
    };
    assert!((0..600).any(is_replaced), "a guest that rests keeps its memory");
    assert_eq!(transform(&mut guest, &["{}"]).unwrap().failures, []);
}
