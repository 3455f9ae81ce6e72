//! A database of its own for each test, on the server that `scripts/postgres` starts.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use dripstone_engine::{Access, Engine, OpenOptions, Result, Session};
use dripstone_model::{Dialect, Sql, TableName, Target, tokens};

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run the tests under scripts/postgres"))
}

pub fn port() -> u16 {
    let url = variable("DRIPSTONE_TEST_POSTGRES");
    url.rsplit(':').next().and_then(|port| port.parse().ok()).expect("DRIPSTONE_TEST_POSTGRES ends in a port")
}

pub fn options() -> OpenOptions {
    OpenOptions {
        access: Access::Write,
        time_zone: "UTC".into(),
        lock_timeout: Duration::from_secs(30),
        schemas: vec![],
    }
}

pub fn open(url: &str, options: &OpenOptions) -> Result<Box<dyn Engine>> {
    dripstone_engine::open(&Target::Postgres(url.into()), options, &|| true)
}

pub fn administrator() -> Box<dyn Session> {
    open(&variable("DRIPSTONE_TEST_POSTGRES"), &options()).unwrap().connect().unwrap()
}

pub fn unique(prefix: &str) -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("{prefix}_{}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

pub fn role() -> String {
    let name = unique("role");
    administrator().script(&format!("CREATE ROLE {name} LOGIN"));
    name
}

pub fn table(name: &str) -> TableName {
    TableName::new("public", name)
}

pub struct Database {
    pub name: String,
    pub engine: Box<dyn Engine>,
}

impl Database {
    pub fn new(setup: &str) -> (Self, Box<dyn Session>) {
        let name = unique("engine");
        administrator().script(&format!("CREATE DATABASE {name}"));
        let engine = open(&format!("{}/{name}", variable("DRIPSTONE_TEST_POSTGRES")), &options()).unwrap();
        let mut session = engine.connect().unwrap();
        session.script(setup);
        (Self { name, engine }, session)
    }

    pub fn url(&self, user: &str, port: u16) -> String {
        format!("postgres://{user}@127.0.0.1:{port}/{}", self.name)
    }

    pub fn connect_as(&self, user: &str) -> Box<dyn Session> {
        open(&self.url(user, port()), &options()).unwrap().connect().unwrap()
    }

    pub fn connect_with(&self, options: OpenOptions) -> Box<dyn Session> {
        open(&self.url("dripstone", port()), &options).unwrap().connect().unwrap()
    }

    /// Everything but the rows, as PostgreSQL's own tool sees it.
    pub fn dump(&self) -> Vec<String> {
        let output = Command::new("pg_dump").args(["--schema-only", &self.url("dripstone", port())]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let text = String::from_utf8(output.stdout).unwrap();
        text.lines().filter(|line| !line.is_empty() && !line.starts_with(['-', '\\'])).map(str::to_owned).collect()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        drop(administrator().execute(&format!("DROP DATABASE {} WITH (FORCE)", self.name)));
    }
}

pub trait Shortcuts {
    fn each<S: AsRef<str>>(&mut self, statements: impl IntoIterator<Item = S>);
    fn script(&mut self, sql: &str);
    /// Cells joined by `|` and rows by `; `.
    fn show(&mut self, sql: &str) -> String;
}

impl Shortcuts for Box<dyn Session> {
    fn each<S: AsRef<str>>(&mut self, statements: impl IntoIterator<Item = S>) {
        for sql in statements {
            self.execute(sql.as_ref()).unwrap_or_else(|error| panic!("{}: {error}", sql.as_ref()));
        }
    }

    fn script(&mut self, sql: &str) {
        self.each(tokens::statements(&Sql::new(sql, None), Dialect::Postgres).into_iter().map(|sql| sql.text));
    }

    fn show(&mut self, sql: &str) -> String {
        let rows = self.query(sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
        let cells = |row: &Vec<Option<String>>| {
            row.iter().map(|c| c.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|")
        };
        rows.iter().map(cells).collect::<Vec<_>>().join("; ")
    }
}
