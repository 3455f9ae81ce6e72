use dripstone_engine::{Column, ErrorKind, RowSink, Session};
use dripstone_model::{Dialect, tokens};

use crate::server::{Database, Shortcuts, role};

struct Lines {
    lines: Vec<String>,
    limit: usize,
}

impl RowSink for Lines {
    fn columns(&mut self, columns: &[Column]) -> bool {
        self.lines.extend(columns.iter().map(|column| format!("{} {}", column.name, column.data_type.sql)));
        true
    }

    fn row(&mut self, row: &[Option<&str>]) -> bool {
        self.lines.push(row.iter().map(|cell| cell.unwrap_or("NULL")).collect::<Vec<_>>().join("|"));
        self.lines.len() < self.limit
    }
}

fn read(session: &mut Box<dyn Session>, sql: &str, limit: usize) -> Vec<String> {
    let mut sink = Lines { lines: Vec::new(), limit };
    session.read(sql, &mut sink).unwrap();
    sink.lines
}

#[test]
fn writes_are_counted() {
    let (_database, mut session) = Database::new("");
    for (sql, count) in [
        ("CREATE TABLE t AS SELECT generate_series(1, 3) AS n", 3),
        ("INSERT INTO t VALUES (4), (5) RETURNING n", 2),
        ("UPDATE t SET n = 0 WHERE n = 1", 1),
        ("MERGE INTO t USING (SELECT 2 AS n) s ON t.n = s.n WHEN MATCHED THEN DELETE", 1),
        ("SELECT * FROM t", 0),
        ("DELETE FROM t", 4),
        ("-- nothing", 0),
    ] {
        assert_eq!(session.execute(sql).unwrap(), count, "{sql}");
    }
}

#[test]
fn any_statement_can_be_read() {
    let (_database, mut session) = Database::new("CREATE TABLE t (n int)");
    assert_eq!(
        read(&mut session, "SELECT false AS b, NULL::numeric(4,1) AS b", 9),
        ["b boolean", "b numeric(4,1)", "false|NULL"]
    );
    assert_eq!(read(&mut session, "INSERT INTO t VALUES (7) RETURNING n", 9), ["n integer", "7"]);
    assert_eq!(read(&mut session, "SHOW TimeZone", 9), ["TimeZone text", "UTC"]);
    assert!(read(&mut session, "VACUUM t", 9).is_empty());
    assert!(read(&mut session, "DO 'BEGIN INSERT INTO t VALUES (8); COMMIT; END'", 9).is_empty());
    assert_eq!(session.show("TABLE t"), "7; 8");
}

#[test]
fn a_sink_stops_an_endless_query_but_not_a_write() {
    let (_database, mut session) = Database::new("CREATE TABLE t (n int)");
    let endless = "SELECT generate_series(1, 1e15::bigint) AS n";
    assert_eq!(read(&mut session, endless, 3), ["n bigint", "1", "2"]);
    session.begin(&[], &|| true).unwrap();
    assert_eq!(read(&mut session, "INSERT INTO t SELECT generate_series(1, 50000) RETURNING n", 2).len(), 2);
    assert_eq!(read(&mut session, endless, 3).len(), 3);
    session.commit().unwrap();
    assert_eq!(session.show("SELECT count(*) FROM t"), "50000");
}

#[test]
fn errors_are_classified_and_leave_the_connection_usable() {
    let (database, _) = Database::new("CREATE TABLE secret ()");
    let mut session = database.connect_as(&role());
    session.script("CREATE TEMPORARY TABLE t (n int)");
    let raise = |code: &str| format!("DO $$ BEGIN RAISE 'raised' USING ERRCODE = '{code}'; END $$");
    for (sql, kind, says) in [
        ("TABLE secret", ErrorKind::Permission, "ask the owner"),
        ("SELECT nn FROM t", ErrorKind::Statement, "Perhaps you meant"),
        ("SELECT $1::int", ErrorKind::Statement, "parameters"),
        ("SELECT 1 / 0", ErrorKind::Data, "division by zero"),
        ("SELECT '\0'", ErrorKind::Data, "NUL"),
        ("COPY t FROM STDIN", ErrorKind::Other, "not supported"),
        ("COPY t TO STDOUT", ErrorKind::Other, "not supported"),
        (&raise("40001"), ErrorKind::Conflict, "raised"),
        (&raise("53100"), ErrorKind::Other, "disk space"),
    ] {
        let error = session.execute(sql).unwrap_err();
        assert!(error.kind == kind && format!("{error:?}").contains(says), "{sql}: {error:?}");
        assert_eq!(session.show("SELECT 1"), "1");
    }
}

#[test]
fn positions_are_bytes() {
    let (_database, mut session) = Database::new("");
    let sql = "SELECT 'żółć', missing";
    let errors = [session.execute(sql).err(), session.describe(sql).err(), session.tables_read(sql).err()];
    assert_eq!(errors.map(|error| error.unwrap().position), [sql.find("missing"); 3]);
}

#[test]
fn the_server_agrees_on_what_runs_outside_a_transaction() {
    let (database, mut session) = Database::new("CREATE TABLE t (n int); CREATE INDEX i ON t (n)");
    for sql in [
        "VACUUM (ANALYZE) t",
        "ANALYZE t",
        "CREATE UNIQUE INDEX CONCURRENTLY j ON t (n)",
        "CREATE INDEX k ON t (n)",
        "REINDEX TABLE t",
        "REINDEX TABLE CONCURRENTLY t",
        "CLUSTER t USING i",
        "CLUSTER",
        "DROP INDEX CONCURRENTLY i",
    ] {
        session.begin(&[], &|| true).unwrap();
        let refused = session.execute(sql).is_err();
        session.rollback().unwrap();
        let words = tokens::words(sql, Dialect::Postgres);
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        assert_eq!(database.engine.spelling().runs_outside_transaction(&words), refused, "{sql}");
        session.script(sql);
    }
}
