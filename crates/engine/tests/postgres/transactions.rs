use std::cell::Cell;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use dripstone_engine::{Access, ErrorKind, OpenOptions};
use dripstone_model::TableName;

use crate::proxy::{Cut, Proxy};
use crate::server::{Database, Shortcuts, open, options, table};

const SLOW_COMMIT: &str = "CREATE TABLE t (n int);
    CREATE FUNCTION slowly() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.5); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER slowly AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION slowly()";

#[test]
fn settings_hold_everywhere_and_are_not_left_behind() {
    let (database, mut setup) = Database::new("");
    for setting in ["default_transaction_isolation = serializable", "DateStyle = German", "extra_float_digits = -5"] {
        setup.script(&format!("ALTER DATABASE {} SET {setting}", database.name));
    }
    let mut session = database.connect_with(OpenOptions { time_zone: "Asia/Tokyo".into(), ..options() });
    // As if a pooler had handed over somebody else's connection.
    session.script("SET TimeZone = 'America/Lima'; SET DateStyle = SQL");
    let (probe, expected) = ("SELECT to_timestamp(0), 0.1::float8 + 0.2", "1970-01-01 09:00:00+09|0.30000000000000004");
    assert_eq!(session.show(probe), expected);
    session.begin(&[table("t")], &|| true).unwrap();
    assert_eq!(session.show(probe), expected);
    assert_eq!(session.show("SHOW transaction_isolation"), "read committed");
    session.describe("SELECT 1").unwrap();
    session.commit().unwrap();

    // A chained transaction shows the connection as the next client of a pooler would find it.
    session.script("BEGIN; COMMIT AND CHAIN");
    let left = "SELECT current_setting('lock_timeout'), (SELECT count(*) FROM pg_prepared_statements), \
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())";
    assert_eq!(session.show(left), "0|0|0");
}

#[test]
fn each_step_is_one_round_trip() {
    let (database, _) = Database::new("CREATE TABLE t (n int)");
    let (proxy, port) = Proxy::on_loopback();
    let mut session = open(&database.url("dripstone", port), &options()).unwrap().connect().unwrap();
    session.describe("TABLE t").unwrap();
    proxy.round_trips.store(0, Ordering::SeqCst);
    session.begin(&[table("t"), table("u")], &|| true).unwrap();
    session.inspect(&table("t")).unwrap();
    session.describe("TABLE t").unwrap();
    session.attempt("TABLE t").unwrap();
    session.commit().unwrap();
    assert_eq!(proxy.round_trips.load(Ordering::SeqCst), 5);
}

#[test]
fn runs_take_turns_and_see_what_came_before() {
    let (database, mut first) = Database::new("CREATE TABLE t (n int)");
    first.begin(&[table("t")], &|| panic!("nobody has the turn")).unwrap();
    first.script("INSERT INTO t VALUES (1)");

    let mut impatient = database.connect_with(OpenOptions { lock_timeout: Duration::ZERO, ..options() });
    let in_database = TableName { database: Some(database.name.clone()), ..table("t") };
    let error = impatient.begin(&[table("u"), in_database], &|| panic!("zero means not to wait")).unwrap_err();
    assert!(error.message.contains("public.t` is still in use"), "{error}");
    assert!(impatient.execute("LOCK t").is_err());
    assert!(impatient.execute("DROP TABLE t").unwrap_err().message.contains("still in use"));

    let mut second = database.engine.connect().unwrap();
    assert_eq!(second.begin(&[table("t")], &|| false).unwrap_err().kind, ErrorKind::Cancelled);
    let first = Cell::new(Some(first));
    let finish_first = || first.take().is_none_or(|mut first| first.commit().is_ok());
    second.begin(&[table("u"), table("t")], &finish_first).unwrap();
    assert_eq!(second.show("TABLE t"), "1");
}

#[test]
fn a_failed_transaction_does_not_commit() {
    let (_database, mut session) = Database::new("CREATE TABLE t (n int UNIQUE INITIALLY DEFERRED)");
    session.begin(&[], &|| true).unwrap();
    session.script("INSERT INTO t VALUES (1)");
    session.execute("SELECT 1 / 0").unwrap_err();
    assert_eq!(session.commit().unwrap_err().kind, ErrorKind::Other);

    session.begin(&[], &|| true).unwrap();
    session.script("INSERT INTO t VALUES (1), (1)");
    assert!(session.commit().unwrap_err().message.contains("Key (n)=(1) already exists"));
    assert_eq!(session.show("TABLE t"), "");
}

#[test]
fn an_attempt_keeps_success_and_survives_failure() {
    let (_database, mut session) = Database::new("");
    session.begin(&[], &|| true).unwrap();
    session.attempt("CREATE VIEW v AS SELECT true AS yes").unwrap();
    let error = session.attempt("SELECT missing").unwrap_err();
    assert_eq!((error.kind, error.position), (ErrorKind::Statement, Some(7)));
    assert_eq!(session.attempt("SELECT CAST('x' AS int)").unwrap_err().kind, ErrorKind::Data);
    session.commit().unwrap();
    assert_eq!(session.show("TABLE v"), "true");
}

#[test]
fn a_reader_has_scratch_tables_but_stores_nothing() {
    let (database, _) = Database::new("CREATE TABLE t (n int)");
    let mut reader = database.connect_with(OpenOptions { access: Access::Read, ..options() });
    let scratch = database.engine.spelling().scratch("s");
    let use_scratch = format!("CREATE TEMPORARY TABLE {scratch} AS SELECT 1; ANALYZE {scratch}; DROP TABLE {scratch}");
    reader.script(&use_scratch);
    assert!(reader.execute("INSERT INTO t VALUES (1)").unwrap_err().message.contains("read-only"));
    reader.begin(&[], &|| true).unwrap();
    reader.script(&format!("{use_scratch}; INSERT INTO t VALUES (1)"));
    reader.commit().unwrap();
    assert_eq!(reader.show("TABLE t"), "");
}

#[test]
fn a_lost_commit_is_looked_up() {
    let (database, _) = Database::new(SLOW_COMMIT);
    let (proxy, port) = Proxy::on_loopback();
    let mut session = open(&database.url("dripstone", port), &options()).unwrap().connect().unwrap();
    for (cut, outcome, rows) in [(Cut::BeforeCommit, Err(ErrorKind::Disconnected), ""), (Cut::AfterCommit, Ok(()), "1")]
    {
        session.begin(&[table("t")], &|| true).unwrap();
        session.script("INSERT INTO t VALUES (1)");
        *proxy.cut.lock().unwrap() = Some(cut);
        proxy.refusals.store(3, Ordering::SeqCst);
        assert_eq!(session.commit().map_err(|error| error.kind), outcome);
        assert!(proxy.cut.lock().unwrap().is_none());
        assert_eq!(session.show("TABLE t"), rows);
    }
}

#[test]
fn a_lost_commit_that_cannot_be_looked_up_is_not_retried() {
    let (database, _) = Database::new("");
    let (proxy, port) = Proxy::on_loopback();
    let role = crate::server::role();
    let mut session = open(&database.url(&role, port), &options()).unwrap().connect().unwrap();
    session.begin(&[], &|| true).unwrap();
    crate::server::administrator().script(&format!("ALTER ROLE {role} NOLOGIN"));
    *proxy.cut.lock().unwrap() = Some(Cut::AfterCommit);
    let error = session.commit().unwrap_err();
    assert!(error.kind == ErrorKind::Unsettled && error.message.contains("unknown whether"), "{error:?}");
}

#[test]
fn the_rest_of_a_lost_transaction_does_not_run() {
    let (database, mut session) = Database::new("CREATE TABLE t (n int)");
    session.begin(&[table("t")], &|| true).unwrap();
    let process = session.show("SELECT pg_backend_pid()");
    database.engine.connect().unwrap().script(&format!("SELECT pg_terminate_backend({process}, 10000)"));
    for _ in 0..2 {
        assert_eq!(session.execute("INSERT INTO t VALUES (1)").unwrap_err().kind, ErrorKind::Disconnected);
    }
    session.rollback().unwrap();
    assert_eq!(session.show("TABLE t"), "");
}

#[test]
fn a_deadlock_is_a_conflict() {
    let (database, first) = Database::new("CREATE TABLE a (); CREATE TABLE b ()");
    let mut sessions = [(first, "a", "b"), (database.engine.connect().unwrap(), "b", "a")];
    for (session, own, _) in &mut sessions {
        session.begin(&[], &|| true).unwrap();
        session.script(&format!("LOCK {own}"));
    }
    let threads =
        sessions.map(|(mut session, _, other)| thread::spawn(move || session.execute(&format!("LOCK {other}"))));
    let kinds: Vec<_> = threads.into_iter().filter_map(|t| t.join().unwrap().err()).map(|error| error.kind).collect();
    assert_eq!(kinds, [ErrorKind::Conflict]);
}

#[test]
fn only_our_own_cancel_counts_as_cancelled() {
    let (_database, mut session) = Database::new("");
    let interrupt = session.interrupter();
    interrupt();
    session.script("SET statement_timeout = 50");
    assert_eq!(session.execute("SELECT pg_sleep(5)").unwrap_err().kind, ErrorKind::Other);
    session.script("RESET statement_timeout");

    let started = Instant::now();
    let sleeper = thread::spawn(move || session.execute("SELECT pg_sleep(60)"));
    while !sleeper.is_finished() {
        thread::sleep(Duration::from_millis(100));
        interrupt();
    }
    assert_eq!(sleeper.join().unwrap().unwrap_err().kind, ErrorKind::Cancelled);
    assert!(started.elapsed() < Duration::from_secs(30));
}
