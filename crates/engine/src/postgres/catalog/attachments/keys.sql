-- Indexes, with the constraints that they stand behind.
SELECT id, 30, format('%s `%s`', CASE WHEN k.oid IS NULL THEN 'index' ELSE 'constraint' END, i.relname), 'index',
  CASE WHEN k.oid IS NULL THEN i.relname::text END,
  ARRAY(
    SELECT DISTINCT unnest(columns) FROM dependent d
    WHERE d.id = t.id AND (classid, objid) IN (('pg_class'::regclass, i.oid), ('pg_constraint'::regclass, k.oid))
  ),
  ARRAY[CASE WHEN k.oid IS NULL THEN 'DROP INDEX ' || index ELSE format('ALTER TABLE %s DROP CONSTRAINT %I', name, conname) END],
  -- What a failed CREATE INDEX CONCURRENTLY left behind may well fail again.
  CASE WHEN NOT indisvalid AND i.relkind = 'i' THEN '{}' ELSE ARRAY[
    CASE
      -- As the server writes it, an index on a partitioned table would leave out the partitions.
      WHEN k.oid IS NULL THEN replace(pg_get_indexdef(i.oid), format(' ON ONLY %s USING ', name), format(' ON %s USING ', name))
      ELSE format('ALTER TABLE %s ADD CONSTRAINT %I %s', name, conname, pg_get_constraintdef(k.oid))
    END,
    CASE WHEN k.oid IS NOT NULL AND i.relkind = 'i' THEN
      format('ALTER INDEX %s SET (', index) || array_to_string(i.reloptions, ', ') || ')'
    END,
    (SELECT format('ALTER INDEX %s SET TABLESPACE %I', index, spcname) FROM pg_tablespace WHERE oid = i.reltablespace),
    CASE WHEN indisclustered THEN format('ALTER TABLE %s CLUSTER ON %I', name, i.relname) END,
    CASE WHEN indisreplident THEN format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', name, i.relname) END,
    format('COMMENT ON INDEX %s IS ', index) || quote_literal(obj_description(i.oid, 'pg_class')),
    format('COMMENT ON CONSTRAINT %I ON %s IS ', i.relname, name) || quote_literal(obj_description(k.oid, 'pg_constraint'))
  ] END
FROM target t
JOIN pg_index ON indrelid = id
JOIN pg_class i ON i.oid = indexrelid
LEFT JOIN pg_constraint k ON conrelid = id AND conindid = i.oid AND contype IN ('p', 'u', 'x')
CROSS JOIN LATERAL (SELECT i.oid::regclass::text) named (index)
WHERE NOT i.relispartition

UNION ALL
-- Checks, and foreign keys in either direction.
SELECT id, CASE WHEN is_own THEN 40 ELSE 80 END,
  format('constraint `%s`', conname) || CASE WHEN is_own THEN '' ELSE format(' of `%s`', holder) END,
  CASE WHEN is_own THEN 'rule' ELSE 'inbound' END, NULL, columns,
  ARRAY[format('ALTER TABLE %s DROP CONSTRAINT %I', holder, conname)],
  ARRAY[
    format('ALTER TABLE %s ADD CONSTRAINT %I %s', holder, conname, pg_get_constraintdef(k.oid)),
    format('COMMENT ON CONSTRAINT %I ON %s IS ', conname, holder) || quote_literal(obj_description(k.oid, 'pg_constraint'))
  ]
FROM dependent JOIN pg_constraint k ON classid = 'pg_constraint'::regclass AND k.oid = objid,
  LATERAL (SELECT conrelid = id, conrelid::regclass::text) side (is_own, holder)
WHERE conparentid = 0 AND conislocal AND CASE
  WHEN is_own THEN member = id AND contype IN ('c', 'f')
  ELSE contype = 'f' AND confrelid = member
END
