//! Starting a transaction in turn, and finding out how one ended.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dripstone_model::{TableName, tokens};

use super::connection::{Canceller, Connection, Exchange, Handling};
use super::session::PostgresSession;
use super::{SQL, text};
use crate::{Access, Error, ErrorKind, Hold, OpenOptions, Result, Session, Waiting};

/// At a stricter level, the snapshot would date from before the wait for a turn.
pub(super) const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";
/// Changes when the server recovers from a crash or another takes its place, after which ids may be given out again.
const INCARNATION: &str = "extract(epoch FROM pg_catalog.pg_stat_get_bgwriter_stat_reset_time())";
/// How long to keep asking about a commit whose answer was lost.
const PATIENCE: Duration = Duration::from_secs(120);

/// What is needed to ask about a transaction from another connection.
pub(super) struct Receipt {
    id: String,
    incarnation: String,
}

fn set_locally(settings: &[(&str, &str)]) -> String {
    let call = |(name, value): &(&str, &str)| format!("pg_catalog.set_config('{name}', {}, true)", SQL.literal(value));
    format!("SELECT {}", settings.iter().map(call).collect::<Vec<_>>().join(", "))
}

/// The statement that starts each transaction's work, fitted to this server.
pub(super) fn settings(connection: &mut Connection, options: &OpenOptions) -> Result<String> {
    // To the server, zero means no limit.
    let lock_timeout = options.lock_timeout.as_millis().clamp(1, i32::MAX as u128).to_string();
    let mut settings = vec![
        ("TimeZone", options.time_zone.as_str()),
        ("DateStyle", "ISO"),
        ("IntervalStyle", "postgres"),
        ("extra_float_digits", "3"),
        ("lock_timeout", &lock_timeout),
        ("jit", "off"),
        // The server lets go of a vanished machine's locks in a minute and a half, not in two hours.
        ("tcp_keepalives_idle", "30"),
        ("tcp_keepalives_interval", "10"),
        ("tcp_keepalives_count", "6"),
    ];
    let client_check = ("client_connection_check_interval", "1s");
    let probe = Exchange { before: &[], subject: &set_locally(&[client_check]), after: &[] };
    match connection.run(&probe, Handling::Rows(&mut |_| {}), &Canceller::default()) {
        Ok(_) => settings.push(client_check),
        Err(failure) if failure.ends_connection() => return Err(failure.into_error(None)),
        // Servers on Windows cannot make that check.
        Err(_) => {}
    }
    Ok(set_locally(&settings))
}

/// Every release must get the same key from a name, or runs of two releases would not take turns.
fn lock_key(table: &TableName) -> String {
    let schema = table.schema.as_deref().or(SQL.default_schema()).unwrap_or_default();
    let name = SQL.table(&TableName::new(schema, &table.name));
    format!("CAST(x'{}' AS bigint)", tokens::digest(&format!("dripstone {name}")))
}

fn pause(started: Instant) {
    std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(250)));
}

/// None of these takes the snapshot. Holding the model's table, it then has all that the last run wrote there.
fn steady_opening(hold: &Hold, options: &OpenOptions) -> Vec<String> {
    let timeout = options.lock_timeout.as_millis().clamp(1, i32::MAX as u128);
    let own = hold.own.iter().map(|table| format!("LOCK TABLE {} IN SHARE ROW EXCLUSIVE MODE", SQL.table(table)));
    let inputs = hold.inputs.iter().map(|table| format!("LOCK TABLE {} IN ACCESS SHARE MODE", SQL.table(table)));
    let start = ["BEGIN ISOLATION LEVEL REPEATABLE READ".to_owned(), format!("SET LOCAL lock_timeout = {timeout}")];
    start.into_iter().chain(own).chain(inputs).collect()
}

/// Asks for the turns again and again, since a statement that blocked would run into the server's statement timeout.
pub(super) fn begin(
    session: &mut PostgresSession,
    tables: &[TableName],
    hold: Option<&Hold>,
    waiting: Waiting,
) -> Result<Option<Receipt>> {
    let shared = Arc::clone(&session.shared);
    let mut locks: Vec<_> = tables.iter().map(|table| (lock_key(table), table)).collect();
    locks.sort();
    // CASE stops at the first that is taken, so locks are only ever held in order.
    let tries = locks.iter().enumerate();
    let tries = tries.map(|(index, (key, _))| format!(" WHEN NOT pg_try_advisory_xact_lock({key}) THEN {index}"));
    // An id holds back vacuuming, so it is taken only with the turn. A standby has none to give.
    let writes = shared.options.access != Access::Read;
    let subject = format!(
        "WITH turn AS MATERIALIZED (SELECT CASE WHEN false THEN 0{} END AS taken) \
         SELECT taken, CASE WHEN taken IS NULL AND {writes} AND NOT pg_is_in_recovery() THEN pg_current_xact_id() END, \
         {INCARNATION} FROM turn",
        tries.collect::<String>()
    );

    let started = Instant::now();
    let opening = hold.map_or_else(|| vec![BEGIN.to_owned()], |hold| steady_opening(hold, &shared.options));
    let opening: Vec<_> = opening.iter().chain([&shared.settings]).map(String::as_str).collect();
    let mut before = &opening[..];
    loop {
        let rows = session.rows(&Exchange { before: std::mem::take(&mut before), subject: &subject, after: &[] })?;
        let Ok(taken) = text(&rows[0], 0).parse::<usize>() else {
            return Ok(rows[0][1].clone().map(|id| Receipt { id, incarnation: text(&rows[0], 2).to_owned() }));
        };
        if hold.is_some() {
            session.rollback()?;
            before = &opening;
        }
        if started.elapsed() >= shared.options.lock_timeout {
            return Err(Error::lock_timeout(format!("`{}`", locks[taken].1), shared.options.lock_timeout));
        }
        if !waiting() {
            return Err(Error::cancelled());
        }
        pause(started);
        if session.canceller.is_requested() {
            return Err(Error::cancelled());
        }
    }
}

/// Finds out, over a new connection, what became of a `COMMIT` that was answered only by `loss`.
pub(super) fn outcome(session: &mut PostgresSession, receipt: Option<Receipt>, loss: Error) -> Result<()> {
    let unknown = || {
        Error::new(ErrorKind::Unsettled, format!("it is unknown whether the transaction committed: {loss}"))
            .with_hint("it committed whole or not at all, and the next run of a model continues from either")
    };
    let Some(Receipt { id, incarnation }) = receipt else { return Err(unknown()) };
    let question = format!("SELECT pg_catalog.pg_xact_status({}), {INCARNATION}", SQL.literal(&id));
    let aborted = || Error::new(ErrorKind::Disconnected, format!("the transaction did not commit: {loss}"));
    let started = Instant::now();
    while started.elapsed() < PATIENCE && !session.canceller.is_requested() {
        match session.query(&question) {
            Ok(rows) => match (text(&rows[0], 0), text(&rows[0], 1) == incarnation) {
                ("committed", true) => return Ok(()),
                ("aborted", _) => return Err(aborted()),
                ("in progress", true) => {}
                _ => break,
            },
            // The id is "in the future": a crash took every trace of the transaction.
            Err(error) if error.kind == ErrorKind::Data => return Err(aborted()),
            Err(error) if error.kind == ErrorKind::Disconnected => {}
            Err(_) => break,
        }
        pause(started);
    }
    Err(unknown())
}
