WITH RECURSIVE target AS (
  SELECT oid AS id, oid::regclass::text AS name, pg_class.*
  FROM pg_class WHERE oid = ANY (current_setting('dripstone.relations')::oid[])
),
-- Each target and the partitions that are dropped with it.
member (id, oid) AS (
  SELECT id, id FROM target
  UNION ALL
  SELECT id, inhrelid
  FROM member JOIN pg_inherits ON inhparent = member.oid JOIN pg_class c ON c.oid = inhrelid WHERE relispartition
),
-- Whatever depends on a member, and on which of its columns.
dependent AS (
  SELECT id, m.oid AS member, classid, objid, objsubid, array_remove(array_agg(DISTINCT attname::text), NULL) AS columns
  FROM member m
  JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = m.oid
  LEFT JOIN pg_attribute ON attrelid = m.oid AND attnum = refobjsubid
  WHERE (classid, objid) <> ('pg_class'::regclass, m.oid)
  GROUP BY id, m.oid, classid, objid, objsubid
),
attribute AS (
  SELECT id, name, ARRAY[attname::text] AS columns, format('ALTER TABLE %s ALTER %I ', name, attname) AS alter_column, a.*
  FROM target JOIN pg_attribute a ON attrelid = id WHERE attnum > 0 AND NOT attisdropped
)
