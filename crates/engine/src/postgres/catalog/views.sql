-- One row for each view that reads the relation, one of its partitions, or another such view.
WITH RECURSIVE base (oid) AS (
  SELECT unnest(current_setting('dripstone.relations')::oid[])
  UNION
  SELECT inhrelid FROM base JOIN pg_inherits ON inhparent = base.oid
),
edge (reader, source, column_name, uses_row_type) AS (
  SELECT oid, NULL::oid, NULL::name COLLATE "C", false FROM base
  UNION
  SELECT ev_class, c.oid, attname, refclassid = 'pg_type'::regclass
  FROM edge
  JOIN pg_class c ON c.oid = reader
  JOIN pg_type t ON t.oid = reltype
  CROSS JOIN LATERAL (
    VALUES ('pg_class'::regclass, c.oid), ('pg_type'::regclass, t.oid), ('pg_type'::regclass, typarray)
  ) used (class, id)
  JOIN pg_depend ON refclassid = class AND refobjid = id AND classid IN ('pg_rewrite'::regclass, 'pg_class'::regclass)
  JOIN pg_rewrite r ON rulename = '_RETURN' AND r.oid = CASE
    WHEN classid = 'pg_rewrite'::regclass THEN objid
    WHEN objsubid > 0 THEN (SELECT oid FROM pg_rewrite WHERE ev_class = objid AND rulename = '_RETURN')
  END
  LEFT JOIN pg_attribute ON attrelid = c.oid AND attnum = refobjsubid
  WHERE ev_class <> c.oid
)
SELECT c.oid, nspname, relname, CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END,
  concat(
    (
      SELECT ' WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')'
      FROM pg_options_to_table(reloptions)
    ),
    (SELECT ' TABLESPACE ' || quote_ident(spcname) FROM pg_tablespace WHERE oid = reltablespace)
  ),
  rtrim(pg_get_viewdef(c.oid), ';'), relispopulated, sources, columns, uses_row_type
FROM (
  SELECT reader,
    json_agg(DISTINCT source::text) FILTER (WHERE source NOT IN (SELECT oid FROM base)) AS sources,
    json_agg(DISTINCT column_name) FILTER (WHERE source IN (SELECT oid FROM base)) AS columns,
    bool_or(uses_row_type AND source IN (SELECT oid FROM base)) AS uses_row_type
  FROM edge WHERE reader NOT IN (SELECT oid FROM base) GROUP BY reader
) reading
JOIN pg_class c ON c.oid = reader
JOIN pg_namespace n ON n.oid = relnamespace
WHERE relpersistence <> 't'
ORDER BY c.oid
