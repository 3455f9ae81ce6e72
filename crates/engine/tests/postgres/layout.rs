use dripstone_model::{Index, Layout, Partition, Partitioning, Sql};

use crate::server::{Database, Shortcuts, table, unique};

const STORAGE: &str = "SELECT relname, relpersistence, reloptions, reltablespace <> 0 FROM pg_class \
    WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'm') ORDER BY relname";

fn partitioning(kind: &str, column: &str, partition: Partition) -> Partitioning {
    Partitioning { kind: kind.into(), columns: vec![column.into()], partitions: vec![partition], include_default: true }
}

#[test]
fn storage_is_set_on_partitions_and_reset() {
    let space = unique("space");
    let (database, mut session) = Database::new("SET allow_in_place_tablespaces = on");
    session.script(&format!("CREATE TABLESPACE {space} LOCATION ''"));
    let spelling = database.engine.spelling();
    let plain = Layout { unlogged: true, fillfactor: Some(70), tablespace: Some(space), ..Layout::default() };
    let odd = Partition { name: "odd".into(), values: "IN (true)".into(), partitioning: None };
    let within = Some(Box::new(partitioning("LIST", "Odd", odd)));
    let low = Partition { name: "low".into(), values: "FROM (0) TO (3) -- few".into(), partitioning: within };
    let split = Layout { partitioning: Some(partitioning("RANGE", "n", low)), ..plain.clone() };

    let query = r#"SELECT n, n % 2 = 1 AS "Odd" FROM generate_series(1, 4) n"#;
    let columns = session.describe(query).unwrap();
    for (name, layout) in [("a", &plain), ("b", &split)] {
        let statements = spelling.create_table(&table(name), &columns, layout, Sql::new(query, None), false);
        let counts: Vec<_> = statements.iter().map(|sql| session.execute(&sql.text).unwrap()).collect();
        assert_eq!(counts.last(), Some(&4));
    }
    assert_eq!(session.show("SELECT n FROM b__low__odd"), "1");
    let all =
        |state: &str| ["a", "b__default", "b__low__default", "b__low__odd"].map(|n| format!("{n}|{state}")).join("; ");
    assert_eq!(session.show(STORAGE), all("u|{fillfactor=70}|true"));
    for (layout, state) in [(&Layout::default(), "p|NULL|false"), (&plain, "u|{fillfactor=70}|true")] {
        session.each(["a", "b"].iter().flat_map(|name| spelling.alter_storage(&table(name), layout)));
        assert_eq!(session.show(STORAGE), all(state));
    }
}

#[test]
fn a_materialized_view_can_start_without_rows() {
    let (database, mut session) = Database::new("");
    let spelling = database.engine.spelling();
    let layout = Layout { no_data: true, unlogged: true, fillfactor: Some(50), ..Layout::default() };
    session.each([spelling.create_materialized_view(&table("m"), &layout, Sql::new("SELECT 1 -- one", None)).text]);
    session.each(spelling.alter_storage(&table("m"), &layout));
    assert_eq!(session.show(STORAGE), "m|p|{fillfactor=50}|false");
    assert_eq!(session.show("SELECT ispopulated FROM pg_matviews"), "false");
}

#[test]
fn indexes_take_every_option() {
    let (database, mut session) = Database::new(r#"CREATE TABLE t ("A" int, b int, j jsonb)"#);
    let spelling = database.engine.spelling();
    let on = |column: &str| Index { columns: vec![column.into()], ..Index::default() };
    let partial = Index { unique: true, include: vec!["b".into()], predicate: Some("b > 0".into()), ..on("A") };
    let inverted = Index { method: Some("gin".into()), opclass: Some("pg_catalog.jsonb_path_ops".into()), ..on("j") };
    session
        .each([spelling.create_index(&table("t"), "i", &partial), spelling.create_index(&table("t"), "k", &inverted)]);
    assert_eq!(
        session.show("SELECT indexdef FROM pg_indexes WHERE tablename = 't' ORDER BY indexname"),
        "CREATE UNIQUE INDEX i ON public.t USING btree (\"A\") INCLUDE (b) WHERE (b > 0); \
         CREATE INDEX k ON public.t USING gin (j jsonb_path_ops)"
    );
    session.each(spelling.analyze("t", &["A".into()]));
    assert_eq!(session.show("SELECT reltuples FROM pg_class WHERE relname = 't'"), "0");
}
