//! Measures a store's CPU and memory on Linux: `store_scale KEYS CACHE_MIB`.

use std::error::Error;

use brooklet_engine::state::State;
use brooklet_store::Stores;
use rustix::time::{ClockId, clock_gettime};

const UPDATES: u64 = 2_000_000;
const UPDATES_A_COMMIT: u64 = 10_000;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn main() -> Outcome {
    let numbers: Vec<u64> =
        std::env::args().skip(1).map(|n| n.parse()).collect::<Result<_, _>>()?;
    let [keys @ (1..), cache_mib] = numbers[..] else {
        return Err("usage: store_scale KEYS CACHE_MIB".into());
    };
    let dir = tempfile::tempdir()?;
    let mut store = Stores::open(dir.path(), (cache_mib as usize) << 20)?.task("scale/0")?;
    measure("restore", keys, |number| Ok(store.restore(&key(number), Some(&[0; 40]))?))?;
    store.finish_restore(0, b"", keys)?;
    measure("update", UPDATES, |number| {
        update(&mut store, keys)?;
        if number % UPDATES_A_COMMIT == 0 {
            store.commit(number as i64, b"")?;
        }
        Ok(())
    })?;
    assert_eq!(store.count_entries()?, keys);
    Ok(())
}

/// 24 bytes, in no order.
fn key(number: u64) -> [u8; 24] {
    let mut key = *b"space-of-sensor-00000000";
    key[16..].copy_from_slice(&number.wrapping_mul(0x9E37_79B9_7F4A_7C15).to_be_bytes());
    key
}

fn update(state: &mut dyn State, keys: u64) -> Outcome {
    let key = key(fastrand::u64(..keys));
    let mut value: [u8; 40] = state.get(&key)?.ok_or("a key is lost")?.try_into()?;
    value[0] = value[0].wrapping_add(1);
    Ok(state.put(&key, &value)?)
}

fn measure(name: &str, count: u64, mut step: impl FnMut(u64) -> Outcome) -> Outcome {
    let cpu_micros = || {
        let time = clock_gettime(ClockId::ProcessCPUTime);
        time.tv_sec as f64 * 1e6 + time.tv_nsec as f64 / 1e3
    };
    let start = cpu_micros();
    (0..count).try_for_each(&mut step)?;
    let each = (cpu_micros() - start) / count as f64;
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or_default();
    println!("{name}: {each:.2} µs of CPU each; peak memory so far {}", peak.trim());
    Ok(())
}
