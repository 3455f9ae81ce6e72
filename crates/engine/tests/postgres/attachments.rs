//! Rebuilds a table as the planner does, and lets `pg_dump` judge whether anything changed.

use dripstone_engine::{Attachment, Role, Session};

use crate::server::{Database, Shortcuts, role, table};

const COLUMNS: &str = r#"(id int, "it's" text, parent int, amount numeric)"#;

fn furnished(owner: &str, reader: &str, guest: &str) -> String {
    format!(
        r#"GRANT CREATE ON SCHEMA public TO {owner};
        CREATE TABLE t {COLUMNS} WITH (autovacuum_enabled = off, toast.autovacuum_enabled = off);
        ALTER TABLE t OWNER TO {owner}, ADD PRIMARY KEY (id) WITH (fillfactor = 50), ALTER "it's" SET DEFAULT '100%\',
            ALTER amount SET NOT NULL, ADD CONSTRAINT positive CHECK (amount > 0) NOT VALID, ADD EXCLUDE ((amount + 1) WITH =),
            ADD FOREIGN KEY (parent) REFERENCES t, ALTER amount SET STATISTICS 500, ALTER "it's" SET STORAGE EXTERNAL,
            ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE INDEX "by text" ON t (lower("it's")) WHERE amount > 1; CREATE UNIQUE INDEX by_amount ON t (amount);
        ALTER TABLE t CLUSTER ON t_pkey, REPLICA IDENTITY USING INDEX by_amount;
        COMMENT ON TABLE t IS 'it''s $block$ 100%'; COMMENT ON COLUMN t.id IS 'id'; COMMENT ON INDEX "by text" IS 'index';
        COMMENT ON CONSTRAINT t_pkey ON t IS 'key'; COMMENT ON CONSTRAINT positive ON t IS 'check';
        GRANT SELECT, INSERT ON t TO {reader} WITH GRANT OPTION; GRANT UPDATE ("it's") ON t TO PUBLIC;
        GRANT DELETE ON t TO PUBLIC; REVOKE TRUNCATE ON t FROM {owner}; GRANT INSERT (id) ON t TO {guest};
        SET ROLE {reader}; GRANT SELECT ON t TO {guest}; RESET ROLE;
        CREATE POLICY mine ON t AS RESTRICTIVE FOR UPDATE TO {reader}, {guest} USING (id > 0) WITH CHECK (parent > 0);
        CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
        CREATE TRIGGER watch BEFORE UPDATE OF amount ON t FOR EACH ROW EXECUTE FUNCTION pass();
        CREATE CONSTRAINT TRIGGER later AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION pass();
        ALTER TABLE t DISABLE TRIGGER watch, ENABLE ALWAYS TRIGGER later; COMMENT ON TRIGGER watch ON t IS 'trigger';
        CREATE RULE tell AS ON DELETE TO t DO ALSO NOTIFY gone; CREATE STATISTICS together ON id, parent FROM t;
        CREATE PUBLICATION feed FOR TABLE t (id, amount) WHERE (amount > 5);
        CREATE TABLE other (t int REFERENCES t ON DELETE CASCADE); CREATE POLICY peek ON other USING (t IN (SELECT id FROM t));
        CREATE VIEW v WITH (security_invoker) AS SELECT id, amount FROM t WITH LOCAL CHECK OPTION;
        ALTER VIEW v ALTER amount SET DEFAULT 1; ALTER VIEW v OWNER TO {owner}; GRANT SELECT ON v TO {reader};
        CREATE TRIGGER instead INSTEAD OF INSERT ON v FOR EACH ROW EXECUTE FUNCTION pass(); COMMENT ON VIEW v IS 'view';
        CREATE MATERIALIZED VIEW m WITH (fillfactor = 60) AS TABLE v WITH NO DATA; CREATE UNIQUE INDEX ON m (id);
        COMMENT ON MATERIALIZED VIEW m IS 'stored';
        ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {guest}"#
    )
}

fn restore(session: &mut Box<dyn Session>, attachments: &[Attachment]) {
    for attachment in attachments {
        session.each(attachment.restore.as_ref().unwrap_or_else(|| panic!("{} cannot be restored", attachment.what)));
    }
}

/// Runs `change` with the views, and the attachments that `is_lifted`, out of the way.
fn rebuild(database: &Database, mut session: Box<dyn Session>, is_lifted: fn(&Attachment) -> bool, change: &str) {
    let before = database.dump();
    session.begin(&[], &|| true).unwrap();
    let attachments = session.attachments(&table("t")).unwrap();
    let views: Vec<_> = session.dependent_views(&table("t")).unwrap().into_iter().flat_map(|view| view.bound).collect();
    session.each(views.iter().rev().map(|view| &view.drop));
    session.each(attachments.iter().rev().filter(|attachment| is_lifted(attachment)).flat_map(|a| &a.remove));
    session.script(change);
    restore(&mut session, &attachments);
    for view in views {
        session.each([view.head + &view.query + &view.tail]);
        restore(&mut session, &view.attachments);
    }
    session.commit().unwrap();
    let after = database.dump();
    let only =
        |one: &[String], other: &[String]| one.iter().filter(|line| !other.contains(line)).cloned().collect::<Vec<_>>();
    assert!(before == after, "lost {:#?}\ngained {:#?}", only(&before, &after), only(&after, &before));
}

fn is_inbound(attachment: &Attachment) -> bool {
    attachment.role == Role::InboundKey
}

#[test]
fn everything_survives_a_drop() {
    let (database, session) = Database::new(&furnished(&role(), &role(), &role()));
    rebuild(&database, session, is_inbound, &format!("DROP TABLE t; CREATE TABLE t {COLUMNS}"));
}

#[test]
fn everything_can_be_lifted_from_a_table_that_stays() {
    let (database, session) = Database::new(&furnished(&role(), &role(), &role()));
    rebuild(&database, session, |_| true, "");
}

#[test]
fn attachments_name_the_columns_that_they_keep_from_changing() {
    let (database, mut session) = Database::new(&furnished(&role(), &role(), &role()));
    let attachments = session.attachments(&table("t")).unwrap();
    let on = |column: &str| {
        let named = attachments.iter().filter(|attachment| attachment.columns.iter().any(|name| name == column));
        named.map(|attachment| attachment.what.as_str()).collect::<Vec<_>>().join(", ")
    };
    assert_eq!(
        on("amount"),
        "NOT NULL on `amount`, the storage settings of `amount`, constraint `t_expr_excl`, index `by text`, \
         index `by_amount`, constraint `positive`, trigger `watch`, publication `feed`"
    );
    assert!(on("id").ends_with("constraint `other_t_fkey` of `public.other`, policy `peek` of `public.other`"));
    let retype = "ALTER TABLE t ALTER id TYPE bigint; ALTER TABLE t ALTER id TYPE int";
    rebuild(&database, session, |_| true, retype);
}

#[test]
fn a_partitioned_table_survives_a_drop() {
    let create = "CREATE TABLE t (id int, kind text) PARTITION BY RANGE (id);
        CREATE TABLE t__low PARTITION OF t FOR VALUES FROM (0) TO (9) PARTITION BY HASH (id);
        CREATE TABLE t__low__all PARTITION OF t__low FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE TABLE t__default PARTITION OF t DEFAULT";
    let (database, session) = Database::new(&format!(
        "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {}; {create};
        ALTER TABLE t ADD PRIMARY KEY (id), ADD CHECK (id >= 0), ALTER kind SET DEFAULT 'a'; CREATE INDEX by_kind ON t (kind);
        CREATE TRIGGER watch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
        CREATE TABLE other (t int REFERENCES t, low int REFERENCES t__low__all); CREATE VIEW v AS TABLE t__default",
        role()
    ));
    rebuild(&database, session, is_inbound, &format!("DROP TABLE t; {create}"));
}

#[test]
fn an_owner_without_special_rights_can_turn_a_view_into_a_table() {
    let (owner, reader) = (role(), role());
    let (database, _) = Database::new(&format!("GRANT CREATE ON SCHEMA public TO {owner}"));
    let mut session = database.connect_as(&owner);
    session.script(&format!(
        "CREATE VIEW t WITH (security_barrier) AS SELECT 1 AS n; COMMENT ON VIEW t IS 'kept'; GRANT SELECT ON t TO {reader}"
    ));
    let attachments = session.attachments(&table("t")).unwrap();
    session.script("DROP VIEW t; CREATE TABLE t AS SELECT 2 AS n");
    restore(&mut session, &attachments);
    assert_eq!(database.connect_as(&reader).show("SELECT n, obj_description('t'::regclass) FROM t"), "2|kept");
}

#[test]
fn what_cannot_be_restored_is_named() {
    let (_database, mut session) = Database::new("");
    let partitioned = "CREATE TABLE t (n int) PARTITION BY LIST (n); CREATE TABLE p PARTITION OF t DEFAULT";
    for (setup, what) in [
        ("CREATE TABLE t (n serial)", "sequence `public.t_n_seq`"),
        ("CREATE TABLE t (n int GENERATED ALWAYS AS IDENTITY)", "sequence `public.t_n_seq`"),
        ("CREATE TABLE t (n int, m int GENERATED ALWAYS AS (n) STORED)", "generated column `m`"),
        (
            "CREATE TABLE t (); CREATE TABLE child () INHERITS (t)",
            "table public.child; the rows of the child table `public.child`",
        ),
        ("CREATE TABLE p (); CREATE TABLE t () INHERITS (p)", "being a child of `public.p`"),
        (
            "CREATE TABLE p (n int) PARTITION BY LIST (n); CREATE TABLE t PARTITION OF p DEFAULT",
            "being a partition of `public.p`",
        ),
        ("CREATE TABLE t (); CREATE TABLE holder (ts t[])", "column ts of table public.holder"),
        ("CREATE TABLE t (); CREATE FUNCTION f() RETURNS SETOF t LANGUAGE sql AS 'TABLE t'", "function public.f()"),
        ("CREATE TABLE t (n int); CREATE FUNCTION f() RETURNS int RETURN (SELECT n FROM t)", "function public.f()"),
        (&format!("{partitioned}; CREATE INDEX own ON p (n)"), "index public.own"),
        (&format!("{partitioned}; ALTER TABLE p ADD CONSTRAINT own CHECK (n > 0)"), "constraint own on table public.p"),
        (&format!("{partitioned}; GRANT SELECT ON p TO PUBLIC"), "the grants on partition `public.p`"),
        (&format!("{partitioned}; ALTER TABLE p ENABLE ROW LEVEL SECURITY"), "row security on partition `public.p`"),
    ] {
        session.begin(&[], &|| true).unwrap();
        session.script(setup);
        let attachments = session.attachments(&table("t")).unwrap();
        let fixed: Vec<_> = attachments.iter().filter(|a| a.restore.is_none()).map(|a| a.what.as_str()).collect();
        assert_eq!(fixed.join("; "), what);
        session.rollback().unwrap();
    }
}
