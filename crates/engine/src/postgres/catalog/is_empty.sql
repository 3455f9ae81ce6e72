-- `query_to_xml` is the one way for plain SQL to read a table that may not exist. Without columns it needs no libxml.
SELECT set_config('dripstone.is_empty', coalesce((
  SELECT CASE WHEN relkind IN ('r', 'p') AND has_any_column_privilege(oid, 'SELECT') THEN
    query_to_xml(format('SELECT FROM %s LIMIT 1', oid::regclass), false, true, '')::text = ''
  END
  FROM pg_class WHERE oid = (current_setting('dripstone.relations')::oid[])[1]
), false)::text, true)
