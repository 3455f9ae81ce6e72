use std::thread;
use std::time::Duration;

use dripstone_engine::ErrorKind;

use crate::server::{Database, Shortcuts};

#[test]
fn every_type_arrives_unchanged() {
    let (_database, mut session) = Database::new("");
    let mut wrong = Vec::new();
    for (value, stored, text) in [
        ("NULL", "text", "NULL"),
        ("true", "boolean", "true"),
        ("255::UTINYINT", "smallint", "255"),
        ("18446744073709551615::UBIGINT", "numeric(20,0)", "18446744073709551615"),
        (
            "'-170141183460469231731687303715884105728'::HUGEINT",
            "numeric(39,0)",
            "-170141183460469231731687303715884105728",
        ),
        ("1.50::DECIMAL(4,2)", "numeric(4,2)", "1.50"),
        ("'123'::BIGNUM", "numeric", "123"),
        ("{'a': 1}::VARIANT", "jsonb", r#"{"a": 1}"#),
        ("union_value(n := 2)", "jsonb", r#"{"n": 2}"#),
        ("'01:02:03.5'::TIME_NS", "time without time zone", "01:02:03.5"),
        ("0.1::DOUBLE + 0.2", "double precision", "0.30000000000000004"),
        ("'-inf'::FLOAT", "real", "-Infinity"),
        ("-'nan'::DOUBLE", "double precision", "NaN"),
        (r"'\N' || chr(9) || chr(10) || chr(13) || '\.é'", "text", "\\N\t\n\r\\.é"),
        ("''", "text", ""),
        (r"'\x00\xFFa'::BLOB", "bytea", r"\x00ff61"),
        ("'101'::BIT", "bit varying", "101"),
        ("'a'::ENUM('a', 'b')", "text", "a"),
        ("'00000000-0000-0000-0000-0000000000ff'::UUID", "uuid", "00000000-0000-0000-0000-0000000000ff"),
        ("INTERVAL 14 MONTH - INTERVAL 1 DAY + INTERVAL 90 SECOND", "interval", "1 year 2 mons -1 days +00:01:30"),
        ("DATE '0044-03-15 (BC)'", "date", "0044-03-15 BC"),
        ("TIMESTAMP '0044-03-15 (BC) 12:00:00'", "timestamp without time zone", "0044-03-15 12:00:00 BC"),
        ("TIME '01:02:03.000004'", "time without time zone", "01:02:03.000004"),
        ("TIMETZ '01:02:03+05:30'", "time with time zone", "01:02:03+05:30"),
        ("TIMESTAMPTZ '2026-01-02 03:00:00+02'", "timestamp with time zone", "2026-01-02 01:00:00+00"),
        ("TIMESTAMP_NS '2026-01-02 03:00:00.000001000'", "timestamp without time zone", "2026-01-02 03:00:00.000001"),
        (r#"['a"\', NULL, 'NULL', '']"#, "text[]", r#"{"a\"\\",NULL,"NULL",""}"#),
        ("[]::INT[]", "integer[]", "{}"),
        ("[NULL]", "text[]", "{NULL}"),
        ("NULL::INT[]", "integer[]", "NULL"),
        ("[1.5, 2]::DOUBLE[2]", "double precision[]", "{1.5,2}"),
        (r"['\x01'::BLOB]", "bytea[]", r#"{"\\x01"}"#),
        ("[[1], [2, 3]]", "jsonb", "[[1], [2, 3]]"),
        (
            "{'a': 12345678901234567890.123456789, 'b': ['x']}",
            "jsonb",
            r#"{"a": 12345678901234567890.123456789, "b": ["x"]}"#,
        ),
        ("MAP {1: 'x'}", "jsonb", r#"{"1": "x"}"#),
        ("NULL::STRUCT(a INT)", "jsonb", "NULL"),
        (r#"'{"a":1}'::JSON"#, "jsonb", r#"{"a": 1}"#),
    ] {
        session.begin(&[], &|| true).unwrap();
        let found = session.import(&format!(r#"SELECT {value} AS "a ""b" -- end"#), "rows").map(|query| {
            let column = session.describe(&query).unwrap().remove(0);
            format!("{} {} {}", column.name, column.data_type.sql, session.show(&query))
        });
        if found.as_ref().ok() != Some(&format!("a \"b {stored} {text}")) {
            wrong.push(format!("{value}: {found:?}"));
        }
        session.rollback().unwrap();
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn many_rows_arrive_and_leave_with_the_transaction() {
    let (_database, mut session) = Database::new("");
    session.begin(&[], &|| true).unwrap();
    let query = session.import("SELECT range AS n, 'row ' || range AS name FROM range(200000)", "rows").unwrap();
    assert_eq!(session.show(&format!("SELECT count(DISTINCT name), sum(n) FROM ({query}) q")), "200000|19999900000");
    session.commit().unwrap();
    assert_eq!(session.query(&query).unwrap_err().kind, ErrorKind::Statement);
}

#[test]
fn a_value_that_would_change_is_refused() {
    let (_database, mut session) = Database::new("");
    for (value, says) in [
        ("CASE range WHEN 90000 THEN chr(0) ELSE 'a' END", "column `v` holds a NUL"),
        ("TIMESTAMP_NS '2026-01-02 03:00:00.000000001'", "column `v` has nanoseconds"),
        ("[TIMESTAMP_NS '2026-01-02 03:00:00.000000001']", "column `v` has nanoseconds"),
        ("DATE '5877641-01-01 (BC)'", "out of range"),
    ] {
        session.begin(&[], &|| true).unwrap();
        let error = session.import(&format!("SELECT {value} AS v FROM range(100000)"), "rows").unwrap_err();
        assert!(error.message.contains(says), "{error:?}");
        session.rollback().unwrap();
        assert_eq!(session.show("SELECT 1"), "1");
    }
}

#[test]
fn an_import_can_be_interrupted() {
    let (database, _) = Database::new("");
    for query in ["FROM range(1000000000000)", "SELECT sum(hash(range)) FROM range(1000000000000)"] {
        let mut session = database.engine.connect().unwrap();
        session.begin(&[], &|| true).unwrap();
        let interrupt = session.interrupter();
        let importer = thread::spawn(move || session.import(query, "rows"));
        while !importer.is_finished() {
            thread::sleep(Duration::from_millis(300));
            interrupt();
        }
        assert_eq!(importer.join().unwrap().unwrap_err().kind, ErrorKind::Cancelled);
    }
}
