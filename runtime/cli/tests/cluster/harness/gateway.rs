//! Stands before the schema registry. It counts requests, and can be down or demand credentials.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use super::registry;

#[derive(Default)]
pub(crate) struct Conduct {
    pub(crate) is_down: bool,
    /// A line of the request's head that must be there.
    pub(crate) demanded: Option<String>,
    /// A part of a path, and what it stands for. The registry itself has no GUIDs.
    pub(crate) alias: Option<(String, String)>,
    pub(crate) requests: usize,
}

pub(crate) struct Gateway {
    pub(crate) address: SocketAddr,
    conduct: Arc<Mutex<Conduct>>,
}

impl Gateway {
    pub(crate) fn open() -> Gateway {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let gateway = Gateway { address: listener.local_addr().unwrap(), conduct: Arc::default() };
        let conduct = Arc::downgrade(&gateway.conduct);
        thread::spawn(move || {
            for client in listener.incoming().map_while(Result::ok) {
                let Some(conduct) = conduct.upgrade() else { return };
                thread::spawn(move || serve(client, &conduct));
            }
        });
        gateway
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub(crate) fn conduct(&self) -> MutexGuard<'_, Conduct> {
        self.conduct.lock().unwrap()
    }
}

fn serve(mut client: TcpStream, conduct: &Mutex<Conduct>) -> io::Result<()> {
    let mut input = BufReader::new(&client);
    let head =
        Vec::from_iter((&mut input).lines().map_while(Result::ok).take_while(|it| !it.is_empty()));
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    input.read_exact(&mut body)?;
    let mut conduct = conduct.lock().unwrap();
    conduct.requests += 1;
    let Some(path) =
        head.first().and_then(|line| line.split(' ').nth(1)).filter(|_| !conduct.is_down)
    else {
        return Ok(());
    };
    let path =
        conduct.alias.iter().fold(path.to_owned(), |path, (from, to)| path.replace(from, to));
    let is_allowed = conduct.demanded.iter().all(|line| head.contains(line));
    drop(conduct);
    let (mut status, mut text) = (401, String::new());
    if is_allowed {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).build().new_agent();
        let mut answer = match format!("{}{path}", registry()) {
            url if body.is_empty() => agent.get(url).call(),
            url => agent.post(url).content_type("application/json").send(body),
        }
        .unwrap();
        (status, text) = (answer.status().as_u16(), answer.body_mut().read_to_string().unwrap());
    }
    write!(
        client,
        "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: {}\r\n\r\n{text}",
        text.len()
    )
}
