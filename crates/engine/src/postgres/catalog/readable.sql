WITH RECURSIVE tree (id) AS (
  SELECT (current_setting('dripstone.relations')::oid[])[1]
  UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = id
)
SELECT nspname, c.relname,
  CASE
    WHEN nspname IN ('pg_catalog', 'information_schema') OR c.relpersistence = 't' THEN 'system'
    WHEN c.relrowsecurity THEN 'policy'
    WHEN NOT has_table_privilege(c.oid, 'SELECT') THEN 'privilege'
    WHEN c.relkind <> 'v' AND parts.is_remote THEN 'remote'
  END,
  CASE WHEN c.relkind = 'v' THEN pg_get_viewdef(c.oid) END,
  md5(concat(c.oid, (
    SELECT string_agg(concat_ws(':', attnum, attname, atttypid, attcollation, (
      SELECT string_agg(f.attname, ',' ORDER BY f.attnum) FROM pg_attribute f WHERE f.attrelid = t.typrelid
    ), (
      SELECT string_agg(enumlabel, ',' ORDER BY enumsortorder) FROM pg_enum
      WHERE enumtypid IN (atttypid, t.typelem, t.typbasetype)
    )), ' ' ORDER BY attnum)
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
  ))),
  parts.estimate::bigint,
  -- Statement triggers miss writes through a parent or a child, those of a subscription, and what a crash empties.
  c.relkind = 'r' AND c.relpersistence = 'p' AND pg_has_role(c.relowner, 'USAGE')
    AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid)
    AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid)
    AND NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = c.oid),
  c.relkind IN ('r', 'p')
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, LATERAL (
  SELECT bool_or(relkind NOT IN ('r', 'p', 'm')),
    sum(pg_relation_size(oid) / 8192 * CASE WHEN reltuples > 0 AND relpages > 0 THEN reltuples / relpages ELSE 100 END)
  FROM tree JOIN pg_class ON oid = id
) parts (is_remote, estimate)
WHERE c.oid = (current_setting('dripstone.relations')::oid[])[1]
