//! What a function can try while it runs.

use std::hint::black_box;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use crate::Order;
use crate::bindings::brooklet::function::host::{Level, log};

/// The error is what stopped it, if that was not a trap.
pub(crate) fn run(order: &Order<'_>) -> Result<(), String> {
    let target = order.argument;
    let cannot = |error: io::Error| format!("cannot {} {target}: {error}", order.verb);
    let address = || target.parse::<SocketAddr>().expect("the order needs an address");
    match order.verb {
        "loop" => loop {
            black_box(());
        },
        "wait" => {
            let started = Instant::now();
            while started.elapsed().is_zero() {}
        }
        "sleep" => thread::sleep(Duration::from_secs(3600)),
        "memory" => loop {
            black_box(vec![1_u8; 1 << 20]).leak();
        },
        "stack" => drop(black_box(recurse(0))),
        "log" => (0..order.number()).for_each(|line| log(Level::Info, &format!("line {line}"))),
        "say" => log(Level::Info, target),
        "flood-log" => {
            let text = "x".repeat(16 << 20);
            loop {
                log(Level::Info, &text);
            }
        }
        "flood-stdout" => {
            let lines = "x\n".repeat(1 << 20);
            loop {
                io::stdout().write_all(lines.as_bytes()).map_err(cannot)?;
            }
        }
        "read" => return Err(format!("read {}", fs::read_to_string(target).map_err(cannot)?)),
        "write" => fs::write(target, "written by a guest").map_err(cannot)?,
        "connect" => drop(TcpStream::connect(address()).map_err(cannot)?),
        "send" => {
            let socket = UdpSocket::bind((address().ip(), 0)).map_err(cannot)?;
            socket.send_to(b"sent by a guest", address()).map_err(cannot)?;
        }
        "variable" => {
            let value = env::var(target).map_err(|error| cannot(io::Error::other(error)))?;
            return Err(format!("read {value}"));
        }
        other => return Err(format!("there is no verb {other:?}")),
    }
    Ok(())
}

fn recurse(depth: u64) -> Box<u64> {
    Box::new(if black_box(true) { *black_box(recurse(depth + 1)) + 1 } else { depth })
}
