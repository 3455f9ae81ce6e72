-- What is restored may be another kind of relation, with other partitions, so some steps look before they act.
SELECT id, 10, 'the owner', 'table', NULL, '{}', '{}', ARRAY['DO ' || quote_literal(format($block$
DECLARE
  relation regclass;
BEGIN
  FOR relation IN
    SELECT oid FROM pg_class
    WHERE oid = ANY (%1$L::regclass || ARRAY(SELECT relid FROM pg_partition_tree(%1$L))) AND relowner <> %2$L::regrole
  LOOP
    EXECUTE format('ALTER TABLE %%s OWNER TO %%s', relation, %2$L);
  END LOOP;
END$block$, name, relowner::regrole))]
FROM target

UNION ALL
SELECT id, 11, 'the comment', 'table', NULL, '{}', '{}', ARRAY['DO ' || quote_literal(format($block$
BEGIN
  EXECUTE format('COMMENT ON %%s %%s IS %%L', (pg_identify_object('pg_class'::regclass, %1$L::regclass, 0)).type, %1$L, %2$L);
END$block$, name, description))]
FROM target JOIN pg_description ON objoid = id AND classoid = 'pg_class'::regclass AND objsubid = 0

UNION ALL
-- The fill factor is the model's to choose. Views and tables have no option in common.
SELECT id, 12, format('option `%s`', option), 'table', NULL, '{}', '{}', ARRAY['DO ' || quote_literal(format($block$
BEGIN
  IF (SELECT relkind = ANY (%L) FROM pg_class WHERE oid = %L::regclass) THEN
    ALTER TABLE %2$s SET (%s = %L);
  END IF;
END$block$, CASE relkind WHEN 'v' THEN '{v}' ELSE '{r,m}' END, name, option, option_value))]
FROM target, LATERAL (
  SELECT quote_ident(option_name), option_value FROM pg_options_to_table(reloptions) WHERE option_name <> 'fillfactor'
  UNION ALL
  SELECT 'toast.' || quote_ident(option_name), option_value
  FROM pg_options_to_table((SELECT toast.reloptions FROM pg_class toast WHERE toast.oid = target.reltoastrelid))
) options (option, option_value)

UNION ALL
SELECT id, 13, what, 'table', NULL, '{}', '{}', ARRAY[format('ALTER TABLE %s %s', name, clause)]
FROM target, LATERAL (VALUES
  (relrowsecurity, 'row security', 'ENABLE ROW LEVEL SECURITY'),
  (relforcerowsecurity, 'forced row security', 'FORCE ROW LEVEL SECURITY'),
  (relreplident = 'f', 'the replica identity', 'REPLICA IDENTITY FULL'),
  (relreplident = 'n' AND relkind IN ('r', 'p'), 'the replica identity', 'REPLICA IDENTITY NOTHING')
) switch (is_on, what, clause)
WHERE is_on

UNION ALL
SELECT id, 70, format('publication `%s`', pubname), 'table', NULL, columns,
  ARRAY[format('ALTER PUBLICATION %I DROP TABLE ONLY %s', pubname, name)],
  ARRAY['DO ' || quote_literal(format(
    'BEGIN ALTER PUBLICATION %I ADD TABLE ONLY %s%s%s; EXCEPTION WHEN duplicate_object THEN NULL; END', pubname, name,
    (
      SELECT ' (' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')'
      FROM pg_attribute WHERE attrelid = id AND attnum = ANY (prattrs)
    ),
    ' WHERE (' || pg_get_expr(prqual, id) || ')'
  ))]
FROM dependent JOIN target USING (id)
JOIN pg_publication_rel listing ON classid = 'pg_publication_rel'::regclass AND listing.oid = objid AND prrelid = id
JOIN pg_publication p ON p.oid = prpubid
