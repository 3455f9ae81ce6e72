//! A small HTTP server on loopback, for standing in for an engine or in front of one.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// By name in lower case. Repeated ones are joined with commas.
    pub headers: HashMap<String, String>,
    pub body: String,
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Reply {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, headers: Vec::new(), body: body.to_string() }
    }

    pub fn with(mut self, header: &'static str, value: &str) -> Self {
        self.headers.push((header, value.to_owned()));
        self
    }
}

/// Gives its port. Where `answer` gives nothing, the connection is cut.
pub fn serve(answer: impl Fn(Request) -> Option<Reply> + Send + Sync + 'static) -> u16 {
    serve_through(|stream| stream, answer)
}

pub fn serve_through<S: Read + Write + Send + 'static>(
    wrap: impl Fn(TcpStream) -> S + Send + 'static,
    answer: impl Fn(Request) -> Option<Reply> + Send + Sync + 'static,
) -> u16 {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (mut stream, answer) = (BufReader::new(wrap(stream)), Arc::clone(&answer));
            std::thread::spawn(move || {
                while let Some(Reply { status, headers, body }) = read(&mut stream).and_then(&*answer) {
                    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
                    let reply = format!("HTTP/1.1 {status} -\r\n{headers}content-length: {}\r\n\r\n{body}", body.len());
                    _ = stream.get_mut().write_all(reply.as_bytes());
                }
            });
        }
    });
    port
}

fn read(stream: &mut impl BufRead) -> Option<Request> {
    let mut lines = stream.by_ref().lines().map_while(Result::ok);
    let first = lines.next()?;
    let mut headers = HashMap::<String, String>::new();
    for line in lines.take_while(|line| !line.is_empty()) {
        let (name, value) = line.split_once(": ")?;
        headers.entry(name.to_lowercase()).and_modify(|all| all.extend([",", value])).or_insert(value.to_owned());
    }
    let mut body = vec![0; headers.get("content-length").map_or(Some(0), |length| length.parse().ok())?];
    stream.read_exact(&mut body).ok()?;
    let mut words = first.split(' ').map(str::to_owned);
    Some(Request { method: words.next()?, path: words.next()?, headers, body: String::from_utf8(body).ok()? })
}
