use dripstone_engine::Family::{self, *};
use dripstone_engine::{DataType, ErrorKind, Session, conversion};

use crate::server::{Database, Shortcuts, table};

const OWN_TYPES: &str = "CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE DOMAIN price AS numeric(8,2); CREATE DOMAIN fee AS price; CREATE DOMAIN document AS json;
    CREATE TYPE pair AS (a int, b text); CREATE TYPE spot AS (at point)";

fn type_named(session: &mut Box<dyn Session>, name: &str) -> DataType {
    session.describe(&format!("SELECT CAST(NULL AS {name})")).unwrap().remove(0).data_type
}

#[test]
fn queries_and_tables_agree_on_types_and_every_type_has_a_key() {
    let (database, mut session) = Database::new(OWN_TYPES);
    let (plain, unordered) = (Other { comparable: true }, Other { comparable: false });
    let types: &[(&str, &str, Family)] = &[
        ("int2", "smallint", Integer { bits: 16, signed: true }),
        ("float4", "real", Float { bits: 32 }),
        ("numeric", "numeric", Decimal(None)),
        ("numeric(5,-2)", "numeric(5,-2)", plain),
        ("fee", "numeric(8,2)", Decimal(Some((8, 2)))),
        ("char(3)", "character(3)", Text(Some(3))),
        ("varchar", "character varying", Text(None)),
        ("citext", "public.citext", Text(None)),
        ("timestamptz(3)", "timestamp(3) with time zone", Timestamp { digits: 3, zoned: true }),
        ("document", "json", Json),
        ("jsonb", "jsonb", Json),
        ("mood", "public.mood", plain),
        ("interval", "interval", plain),
        ("cidr", "cidr", plain),
        ("int4range", "int4range", plain),
        ("bit(3)", "bit(3)", plain),
        ("varchar(4)[]", "character varying(4)[]", Nested),
        ("fee[]", "public.fee[]", Nested),
        ("pair", "public.pair", Nested),
        ("json[]", "json[]", unordered),
        ("spot[]", "public.spot[]", unordered),
        ("xml", "xml", unordered),
        ("box", "box", unordered),
    ];
    let spelling = database.engine.spelling();
    for (name, sql, family) in types {
        session.script(&format!("CREATE TABLE t (v {name}); INSERT INTO t VALUES (NULL)"));
        let expected = DataType::new(*sql, *family);
        assert_eq!(session.describe("TABLE t").unwrap()[0].data_type, expected);
        assert_eq!(session.inspect(&table("t")).unwrap().unwrap().columns[0].data_type, expected);

        let (a, b) = (spelling.key("a.v", &expected), spelling.key(&format!("CAST(b.v AS {sql})"), &expected));
        let (on, exact) = (spelling.null_safe_equal(&a, &b, &expected), spelling.exact("a.v", &expected));
        // A full join is refused unless it can hash or merge.
        let join =
            format!("SELECT count(*) FROM t a FULL JOIN t b ON {on} GROUP BY {a}, {exact} ORDER BY {a}, {exact}");
        assert_eq!(session.show(&join), "1", "{name}");
        session.script("DROP TABLE t");
    }
}

#[test]
fn the_types_offered_are_spelt_as_the_server_spells_them() {
    let (database, mut session) = Database::new("");
    let integers =
        [8, 16, 32, 64, 128].into_iter().flat_map(|bits| [true, false].map(|signed| Integer { bits, signed }));
    let times = [0, 6, 9].into_iter().flat_map(|digits| [true, false].map(|zoned| Timestamp { digits, zoned }));
    let others = [Boolean, Decimal(None), Decimal(Some((5, 0))), Decimal(Some((1200, 2))), Float { bits: 32 }];
    for family in integers.chain(times).chain(others).chain([Text(None), Text(Some(2)), Date, Json]) {
        let offered = database.engine.spelling().type_of(family).unwrap();
        assert_eq!(type_named(&mut session, &offered.sql), offered);
    }
}

#[test]
fn exact_tells_apart_what_equality_does_not() {
    let blind = "CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)";
    let (database, mut session) = Database::new(&format!("{OWN_TYPES}; {blind}"));
    for (definition, left, right) in [
        ("numeric", "1.0", "1.00"),
        ("interval", "1 month", "30 days"),
        ("citext", "a", "A"),
        ("text COLLATE blind", "a", "A"),
        ("jsonb", "[1.0]", "[1]"),
        ("numeric[]", "{1.0}", "{1}"),
    ] {
        session.script(&format!("CREATE TABLE t (v {definition}); INSERT INTO t VALUES ('{left}'), ('{right}')"));
        let (spelling, of) = (database.engine.spelling(), session.describe("TABLE t").unwrap().remove(0).data_type);
        let (key, exact) = (spelling.key("v", &of), spelling.exact("v", &of));
        let matches = spelling.matches("v", "A");
        let counts = format!("SELECT count(DISTINCT {key}), count(DISTINCT {exact}), bool_and({matches}) FROM t");
        assert_eq!(session.show(&counts), "1|2|false", "{definition}");
        let equal = spelling.null_safe_equal("a.v", "b.v", &of);
        assert_eq!(session.show(&format!("SELECT count(*) FROM t a JOIN t b ON {equal}")), "4", "{definition}");
        session.script("DROP TABLE t");
    }
}

#[test]
fn a_null_array_key_matches_only_itself() {
    let (database, mut session) =
        Database::new("CREATE TABLE t (v int[]); INSERT INTO t VALUES (NULL), ('{}'), ('{NULL}')");
    let on = database.engine.spelling().null_safe_equal("a.v", "b.v", &type_named(&mut session, "int[]"));
    assert_eq!(session.show(&format!("SELECT count(*) FROM t a FULL JOIN t b ON {on}")), "3");
}

#[test]
fn a_value_is_converted_only_if_nothing_is_lost() {
    let (database, mut session) = Database::new(OWN_TYPES);
    let spelling = database.engine.spelling();
    let mut wrong = Vec::new();
    for (from, value, to, expected) in [
        ("text", " 2.0", "int", Some("2")),
        ("text", "2.5", "int", None),
        ("text", "007", "int", None),
        ("text", "NaN", "int", None),
        ("text", "3000000000", "int", None),
        ("text", "1e3", "int", Some("1000")),
        ("text", "1.250", "numeric(5,2)", Some("1.25")),
        ("text", "1.255", "numeric(5,2)", None),
        ("text", "1.255", "numeric", Some("1.255")),
        ("text", "1200", "numeric(5,-2)", Some("1200")),
        ("text", "1234", "numeric(5,-2)", None),
        ("text", "0.1", "float8", Some("0.1")),
        ("text", "9007199254740993", "float8", None),
        ("text", "0.123456789", "real", None),
        ("text", "2026-01-02", "date", Some("2026-01-02")),
        ("text", "01/02/26", "date", None),
        ("text", "2026-01-02 10:00", "date", None),
        ("text", "2026-01-02 10:00:00+02", "timestamp", Some("2026-01-02 08:00:00")),
        ("text", "2026-01-02 10:00:00.5", "timestamp(0)", None),
        ("text", "10:00:00.5", "time(0)", None),
        ("text", "101", "bit(3)", Some("101")),
        ("text", "1011", "bit(3)", None),
        ("text", "abc", "varchar(3)", Some("abc")),
        ("text", "abcd", "varchar(3)", None),
        ("text", "ab", "char(3)", Some("ab ")),
        ("text", "{1, 2}", "int[]", Some("{1,2}")),
        ("text", "glad", "mood", Some("glad")),
        ("text", "mad", "mood", None),
        ("text", "yes", "boolean", Some("true")),
        ("citext", "1.5", "numeric(3,1)", Some("1.5")),
        ("bigint", "5", "smallint", Some("5")),
        ("bigint", "9007199254740993", "float8", None),
        ("int", "1234", "numeric(5,-2)", None),
        ("numeric", "2.00", "int", Some("2")),
        ("numeric", "2.5", "int", None),
        ("float8", "1.25", "numeric(5,2)", Some("1.25")),
        ("float8", "0.1", "real", None),
        ("timestamp", "2026-01-02", "date", Some("2026-01-02")),
        ("timestamp", "2026-01-02 01:00", "date", None),
        ("date", "2026-01-02", "timestamptz", Some("2026-01-02 00:00:00+00")),
        ("date", "2026-01-02", "int", None),
        ("json", r#"{"a":1}"#, "jsonb", Some(r#"{"a": 1}"#)),
        ("jsonb", r#"{"a":1}"#, "json", Some(r#"{"a": 1}"#)),
        ("bigint[]", "{1}", "int[]", Some("{1}")),
        ("numeric[]", "{1.5}", "int[]", None),
    ] {
        let rows = format!("FROM (SELECT CAST('{value}' AS {from}) OFFSET 0) t (v)");
        let (from, to) = (type_named(&mut session, from), type_named(&mut session, to));
        let fits = conversion::misfit(spelling, "v", &from, &to).is_none_or(|misfit| {
            let found = session.attempt(&format!("SELECT 1 {rows} WHERE {misfit}"));
            found
                .inspect_err(|e| assert!(matches!(e.kind, ErrorKind::Data | ErrorKind::Statement)))
                .is_ok_and(|r| r.is_empty())
        });
        let converted =
            fits.then(|| session.show(&format!("SELECT {} {rows}", conversion::convert(spelling, "v", &from, &to))));
        if converted.as_deref() != expected {
            wrong.push(format!("{value} from {} to {}: {converted:?}", from.sql, to.sql));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
