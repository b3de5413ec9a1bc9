//! Stands between one node and the broker, and can hold back a commit or lose an answer.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use super::wait_for;

const ADD_PARTITIONS_TO_TRANSACTION: [u8; 2] = [0, 24];
const END_TRANSACTION: [u8; 2] = [0, 26];
const PRODUCE: [u8; 2] = [0, 0];

#[derive(Clone, Debug, Default, PartialEq)]
enum Gate {
    #[default]
    Open,
    /// For a transaction that writes to this topic.
    Watching(String),
    Closing,
    Holding,
    /// For a request of this kind, whose answer is to be lost.
    Losing([u8; 2]),
    /// That request.
    Lost(Vec<u8>),
    Dismantled,
}

pub(crate) struct Relay {
    pub(crate) address: SocketAddr,
    gate: Arc<(Mutex<Gate>, Condvar)>,
}

impl Relay {
    pub(crate) fn to(broker: &str) -> Relay {
        let broker: SocketAddr = broker.parse().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Relay { address: listener.local_addr().unwrap(), gate: Arc::default() };
        let (address, gate) = (relay.address, relay.gate.clone());
        thread::spawn(move || {
            for client in listener.incoming().map_while(Result::ok) {
                if *gate.0.lock().unwrap() == Gate::Dismantled {
                    break;
                }
                let (server, gate) = (TcpStream::connect(broker).unwrap(), gate.clone());
                let (to_client, from_server) =
                    (client.try_clone().unwrap(), server.try_clone().unwrap());
                let is_doomed = Arc::new(AtomicBool::new(false));
                let dooms = is_doomed.clone();
                thread::spawn(move || {
                    pass(client, server, |request| {
                        dooms.store(wait_at(&gate, request), Ordering::SeqCst);
                        true
                    })
                });
                thread::spawn(move || {
                    pass(from_server, to_client, |reply| {
                        readdress(reply, broker, address);
                        !is_doomed.load(Ordering::SeqCst)
                    })
                });
            }
        });
        relay
    }

    /// Holds the commit of the next transaction that writes to `topic`. Its offsets do get through.
    pub(crate) fn hold_next_commit(&self, topic: &str) {
        self.set(Gate::Watching(topic.into()));
    }

    #[track_caller]
    pub(crate) fn wait_until_holding(&self) {
        wait_for("a commit", || self.gate.0.lock().unwrap().clone(), |it| *it == Gate::Holding);
    }

    /// The broker gets the next batch of records, and the connection closes in place of its answer.
    pub(crate) fn lose_answer_to_records(&self) {
        self.set(Gate::Losing(PRODUCE));
    }

    pub(crate) fn lose_answer_to_commit(&self) {
        self.set(Gate::Losing(END_TRANSACTION));
    }

    /// The request whose answer was lost. It must have come by now.
    #[track_caller]
    pub(crate) fn unanswered(&self) -> Vec<u8> {
        let Gate::Lost(request) = self.gate.0.lock().unwrap().clone() else {
            panic!("no answer has been lost")
        };
        request
    }

    /// Sends a request on a connection of its own, and gives the answer.
    pub(crate) fn repeat(&self, request: &[u8]) -> Vec<u8> {
        let mut broker = TcpStream::connect(self.address).unwrap();
        write_frame(&mut broker, request).and_then(|()| read_frame(&mut broker)).unwrap()
    }

    pub(crate) fn release(&self) {
        self.set(Gate::Open);
    }

    fn set(&self, gate: Gate) {
        *self.gate.0.lock().unwrap() = gate;
        self.gate.1.notify_all();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.set(Gate::Dismantled);
        TcpStream::connect(self.address).ok();
    }
}

fn read_frame(from: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut body = vec![0; u32::from_be_bytes(length) as usize];
    from.read_exact(&mut body).map(|()| body)
}

fn write_frame(to: &mut TcpStream, body: &[u8]) -> io::Result<()> {
    to.write_all(&[&(body.len() as u32).to_be_bytes()[..], body].concat())
}

/// Copies frames until either side closes, or `lets_by` says no.
fn pass(mut from: TcpStream, mut to: TcpStream, mut lets_by: impl FnMut(&mut [u8]) -> bool) {
    to.set_nodelay(true).ok();
    while let Ok(mut body) = read_frame(&mut from)
        && lets_by(&mut body)
        && write_frame(&mut to, &body).is_ok()
    {}
    to.shutdown(Shutdown::Both).ok();
}

/// Returns whether the request's answer is to be lost.
fn wait_at((gate, changed): &(Mutex<Gate>, Condvar), request: &[u8]) -> bool {
    let names = |topic: &str| request.windows(topic.len()).any(|part| part == topic.as_bytes());
    let mut gate = gate.lock().unwrap();
    match &*gate {
        Gate::Watching(topic)
            if request.starts_with(&ADD_PARTITIONS_TO_TRANSACTION) && names(topic) =>
        {
            *gate = Gate::Closing;
        }
        Gate::Closing | Gate::Holding if request.starts_with(&END_TRANSACTION) => {
            *gate = Gate::Holding;
            drop(changed.wait_while(gate, |gate| *gate == Gate::Holding));
        }
        Gate::Losing(kind) if request.starts_with(kind) => {
            *gate = Gate::Lost(request.into());
            return true;
        }
        _ => {}
    }
    false
}

/// The broker names itself by a host and then a port. Clients must be given the relay's.
fn readdress(reply: &mut [u8], broker: SocketAddr, relay: SocketAddr) {
    let [old, new] = [broker, relay].map(|address| {
        [address.ip().to_string().as_bytes(), &u32::from(address.port()).to_be_bytes()].concat()
    });
    while let Some(at) = reply.windows(old.len()).position(|part| part == old) {
        reply[at..at + new.len()].copy_from_slice(&new);
    }
}
