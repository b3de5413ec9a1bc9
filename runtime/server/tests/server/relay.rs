//! A port in front of one of the test's services, which the test can cut.

use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub(crate) struct Relay {
    pub(crate) address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    target: Option<String>,
    open: Vec<TcpStream>,
    refused: usize,
}

impl Relay {
    /// Until [`Relay::lead_to`], it hangs up on everyone.
    pub(crate) fn new() -> Relay {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Relay { address: listener.local_addr().unwrap(), state: Arc::default() };
        let shared = Arc::downgrade(&relay.state);
        std::thread::spawn(move || {
            while let (Ok((client, _)), Some(state)) = (listener.accept(), shared.upgrade()) {
                state.lock().unwrap().serve(client);
            }
        });
        relay
    }

    /// A relay, the server that `url` names, and the same URL by way of the relay.
    pub(crate) fn for_database(url: &str) -> (Relay, String, String) {
        let (relay, parts) = (Relay::new(), url.parse::<ureq::http::Uri>().unwrap());
        let server = format!("{}:{}", parts.host().unwrap(), parts.port_u16().unwrap());
        let relayed = url.replace(&server, &relay.address.to_string());
        (relay, server, relayed)
    }

    pub(crate) fn lead_to(&self, target: &str) {
        self.state.lock().unwrap().target = Some(target.into());
    }

    pub(crate) fn cut(&self) {
        let mut state = self.state.lock().unwrap();
        state.target = None;
        state.open.drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }

    pub(crate) fn refused(&self) -> usize {
        self.state.lock().unwrap().refused
    }
}

impl State {
    fn serve(&mut self, client: TcpStream) {
        let Some(target) = &self.target else {
            self.refused += 1;
            return;
        };
        let server = TcpStream::connect(target).unwrap();
        for (from, to) in [(&client, &server), (&server, &client)] {
            let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
            std::thread::spawn(move || {
                drop(std::io::copy(&mut from, &mut to));
                drop(to.shutdown(Shutdown::Both));
            });
        }
        self.open.push(client);
    }
}
