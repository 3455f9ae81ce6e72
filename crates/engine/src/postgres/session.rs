use std::sync::Arc;

use dripstone_model::{TableName, tokens};

use super::connection::{Canceller, Connection, Exchange, Failure, Handling, Reply};
use super::import::Import;
use super::spelling::PostgresSpelling;
use super::transaction::{self, Receipt};
use super::{SQL, Shared, catalog, types};
use crate::{
    Access, Attachment, Column, DependentView, Error, ErrorKind, Hold, Readable, Relation, Result, Row, RowSink,
    Session, Spelling, Waiting,
};

const SAVE: &str = "SAVEPOINT dripstone";
const RELEASE: &str = "RELEASE dripstone";
const UNDO: &str = "ROLLBACK TO dripstone";
const READ_ONLY: &str = "SELECT pg_catalog.set_config('transaction_read_only', 'on', true)";
/// The statement cannot be in a transaction, or commits by itself as a procedure may.
const NEEDS_TO_BE_ALONE: [&str; 2] = ["25001", "2D000"];

pub(super) struct PostgresSession {
    pub shared: Arc<Shared>,
    /// `None` once lost. It is made again when next needed outside a transaction.
    connection: Option<Connection>,
    /// Outlasts a lost connection, so that the rest of its transaction cannot run on a new one.
    in_transaction: bool,
    receipt: Option<Receipt>,
    pub canceller: Arc<Canceller>,
    import: Arc<Import>,
}

impl PostgresSession {
    pub fn new(shared: Arc<Shared>, connection: Connection) -> Self {
        let (canceller, import) = Default::default();
        Self { shared, connection: Some(connection), in_transaction: false, receipt: None, canceller, import }
    }

    /// One round trip, with nothing added.
    pub fn exchange(&mut self, exchange: &Exchange, handling: Handling) -> std::result::Result<Reply, Failure> {
        let connection = match &mut self.connection {
            Some(connection) => connection,
            None if self.in_transaction => return Err(lost_earlier().into()),
            vacant => vacant.insert(self.shared.connector.connect()?),
        };
        let reply = connection.run(exchange, handling, &self.canceller);
        self.in_transaction = connection.in_transaction();
        if reply.as_ref().is_err_and(Failure::ends_connection) {
            self.connection = None;
        }
        reply
    }

    pub fn run(&mut self, exchange: &Exchange, handling: Handling) -> Result<Reply> {
        self.exchange(exchange, handling).map_err(|failure| self.explain(failure, exchange))
    }

    pub fn rows(&mut self, exchange: &Exchange) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.run(exchange, Handling::Rows(&mut |row| rows.push(owned(row))))?;
        Ok(rows)
    }

    /// Runs a query after `setup`, and takes back all that they did: settings, locks and temporary objects.
    /// A failure leaves the transaction usable.
    pub fn look(&mut self, setup: &[&str], query: &str) -> Result<Vec<Row>> {
        let shared = Arc::clone(&self.shared);
        let (start, end): (&[&str], &[&str]) = match self.in_transaction {
            true => (&[SAVE], &[UNDO, RELEASE]),
            false => (&[transaction::BEGIN, &shared.settings], &["ROLLBACK"]),
        };
        let rows = self.rows(&Exchange { before: &[start, setup].concat(), subject: query, after: end });
        rows.inspect_err(|_| self.clean_up(end))
    }

    /// If this fails too, the next statement says so.
    fn clean_up(&mut self, statements: &[&str]) {
        if let (true, [subject, after @ ..]) = (self.in_transaction, statements) {
            drop(self.exchange(&Exchange { before: &[], subject, after }, Handling::Rows(&mut |_| {})));
        }
    }

    /// Runs a caller's statement. Outside a transaction, the settings have to travel with it.
    fn statement(&mut self, sql: &str, each: &mut dyn FnMut(&[Option<&str>])) -> Result<Reply> {
        let alone = Exchange { before: &[], subject: sql, after: &[] };
        if self.in_transaction {
            return self.run(&alone, Handling::Rows(each));
        }
        let shared = Arc::clone(&self.shared);
        let words = tokens::words(sql, SQL);
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let read_only = shared.options.access == Access::Read && !is_about_scratch(&words);
        if !read_only && PostgresSpelling.runs_outside_transaction(&words) {
            return self.run(&alone, Handling::Rows(each));
        }
        let before = [shared.settings.as_str(), READ_ONLY];
        let exchange = Exchange { before: &before[..if read_only { 2 } else { 1 }], ..alone };
        match self.exchange(&exchange, Handling::Rows(each)) {
            Err(failure) if !read_only && failure.code().is_some_and(|code| NEEDS_TO_BE_ALONE.contains(&code)) => {
                self.run(&alone, Handling::Rows(each))
            }
            reply => reply.map_err(|failure| self.explain(failure, &exchange)),
        }
    }

    fn explain(&self, failure: Failure, exchange: &Exchange) -> Error {
        match failure.code() {
            Some("57014") if self.canceller.is_requested() => Error::cancelled(),
            Some("55P03") => Error::lock_timeout("a table that the statement needs", self.shared.options.lock_timeout),
            _ => failure.into_error(Some((exchange.before.len(), exchange.subject))),
        }
    }

    fn result_columns(&mut self, sql: &str) -> Result<Option<Vec<Column>>> {
        let shared = Arc::clone(&self.shared);
        // Literals are read while parsing, by the settings of the moment.
        let before: &[&str] = if self.in_transaction { &[] } else { &[&shared.settings] };
        let reply = self.run(&Exchange { before, subject: sql, after: &[] }, Handling::Describe)?;
        reply.fields.map(|fields| types::columns(self, &fields)).transpose()
    }
}

impl Session for PostgresSession {
    fn begin(&mut self, tables: &[TableName], waiting: Waiting) -> Result<()> {
        if self.in_transaction {
            return Err(Error::other("a transaction is already open"));
        }
        self.receipt = transaction::begin(self, tables, None, waiting).inspect_err(|_| drop(self.rollback()))?;
        Ok(())
    }

    fn begin_steady(&mut self, tables: &[TableName], hold: &Hold, waiting: Waiting) -> Result<()> {
        self.receipt = transaction::begin(self, tables, Some(hold), waiting).inspect_err(|_| drop(self.rollback()))?;
        Ok(())
    }

    fn readable(&mut self, name: &TableName) -> Result<Option<(TableName, Readable)>> {
        catalog::readable(self, name)
    }

    fn commit(&mut self) -> Result<()> {
        // A read-only transaction could not make scratch tables, so a reader's is an ordinary one that is not kept.
        if self.shared.options.access == Access::Read {
            return self.rollback();
        }
        let receipt = self.receipt.take();
        if self.connection.is_none() {
            self.in_transaction = false;
            return Err(lost_earlier());
        }
        let exchange = Exchange { before: &[], subject: "COMMIT", after: &[] };
        let reply = self.exchange(&exchange, Handling::Rows(&mut |_| {}));
        self.in_transaction = false;
        match reply {
            Ok(reply) if reply.tag == "COMMIT" => Ok(()),
            Ok(_) => Err(Error::other("the transaction was rolled back, because one of its statements had failed")),
            Err(failure) if failure.ends_connection() => transaction::outcome(self, receipt, failure.into_error(None)),
            Err(failure) => Err(self.explain(failure, &exchange)),
        }
    }

    fn rollback(&mut self) -> Result<()> {
        self.clean_up(&["ROLLBACK"]);
        // Hanging up ends a transaction just as surely.
        if std::mem::take(&mut self.in_transaction) {
            self.connection = None;
        }
        self.receipt = None;
        Ok(())
    }

    fn execute(&mut self, sql: &str) -> Result<u64> {
        let reply = self.statement(sql, &mut |_| {})?;
        // `CREATE TABLE … AS` is tagged as a SELECT, but has no result.
        let only_reads = reply.fields.is_some() && ["SELECT", "FETCH"].iter().any(|verb| reply.tag.starts_with(verb));
        Ok(if only_reads { 0 } else { reply.count() })
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.statement(sql, &mut |row| rows.push(owned(row)))?;
        Ok(rows)
    }

    fn attempt(&mut self, sql: &str) -> Result<Vec<Row>> {
        if !self.in_transaction {
            return self.query(sql);
        }
        self.rows(&Exchange { before: &[SAVE], subject: sql, after: &[RELEASE] })
            .inspect_err(|_| self.clean_up(&[UNDO, RELEASE]))
    }

    fn read(&mut self, sql: &str, sink: &mut dyn RowSink) -> Result<()> {
        let mut wanted = self.result_columns(sql)?.is_some_and(|columns| sink.columns(&columns));
        if !tokens::only_reads(sql, SQL) {
            // Cancelling would undo its writes, so it runs to its end whether or not anyone listens.
            return self.statement(sql, &mut |row| wanted = wanted && sink.row(row)).map(drop);
        }
        if !wanted {
            return Ok(());
        }
        let canceller = Arc::clone(&self.canceller);
        let mut each = |row: &[Option<&str>]| {
            if wanted && !sink.row(row) {
                wanted = false;
                canceller.cancel();
            }
        };
        let reply = match self.in_transaction {
            true => self.run(&Exchange { before: &[SAVE], subject: sql, after: &[] }, Handling::Rows(&mut each)),
            false => self.statement(sql, &mut each),
        };
        self.clean_up(if reply.is_ok() { &[RELEASE] } else { &[UNDO, RELEASE] });
        match reply {
            Err(error) if wanted || error.kind != ErrorKind::Cancelled => Err(error),
            _ => Ok(()),
        }
    }

    fn describe(&mut self, query: &str) -> Result<Vec<Column>> {
        self.result_columns(query)?.ok_or_else(|| Error::new(ErrorKind::Statement, "the statement is not a query"))
    }

    fn schemas(&mut self) -> Result<Vec<String>> {
        Ok(self.query("SELECT nspname FROM pg_catalog.pg_namespace")?.into_iter().flatten().flatten().collect())
    }

    fn inspect(&mut self, table: &TableName) -> Result<Option<Relation>> {
        catalog::inspect(self, table)
    }

    fn attachments(&mut self, table: &TableName) -> Result<Vec<Attachment>> {
        catalog::attachments(self, table)
    }

    fn dependent_views(&mut self, table: &TableName) -> Result<Vec<DependentView>> {
        catalog::dependent_views(self, table)
    }

    fn tables_read(&mut self, query: &str) -> Result<Vec<TableName>> {
        catalog::tables_read(self, query)
    }

    fn import(&mut self, embedded_query: &str, scratch: &str) -> Result<String> {
        if !self.in_transaction {
            return Err(Error::other("rows can be imported only within a transaction"));
        }
        Arc::clone(&self.import).run(self, embedded_query, &PostgresSpelling.scratch(scratch))
    }

    fn load_for_all(&mut self, table: &TableName, columns: &[Column], source: &str) -> Result<Option<u64>> {
        super::import::load_frozen(self, table, columns, source)
    }

    fn interrupter(&self) -> Arc<dyn Fn() + Send + Sync> {
        let (canceller, import) = (Arc::clone(&self.canceller), Arc::clone(&self.import));
        Arc::new(move || {
            import.interrupt();
            canceller.cancel();
        })
    }
}

fn lost_earlier() -> Error {
    Error::new(ErrorKind::Disconnected, "lost the connection to PostgreSQL, and the transaction with it")
}

fn owned(row: &[Option<&str>]) -> Row {
    row.iter().map(|cell| cell.map(str::to_owned)).collect()
}

/// A read-only transaction may write to temporary tables, but neither create nor drop them.
fn is_about_scratch(words: &[&str]) -> bool {
    match words {
        ["create", "temp" | "temporary", ..] => true,
        ["drop", "table", "if", "exists", name @ ..] | ["drop", "table", name @ ..] => {
            matches!(name, ["pg_temp", ".", _])
        }
        _ => false,
    }
}
