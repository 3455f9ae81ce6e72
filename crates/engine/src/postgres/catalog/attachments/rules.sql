-- Another table's policy that reads this one prevents a DROP just as a foreign key does.
SELECT id, CASE WHEN is_own THEN 50 ELSE 81 END,
  format('policy `%s`', polname) || CASE WHEN is_own THEN '' ELSE format(' of `%s`', holder) END,
  CASE WHEN is_own THEN 'rule' ELSE 'inbound' END, NULL, columns, ARRAY[removal],
  ARRAY[
    -- It is listed under each relation that it reads, so it may be back already.
    CASE WHEN NOT is_own THEN removal END,
    concat(
      format('CREATE POLICY %I ON %s', polname, holder),
      CASE WHEN NOT polpermissive THEN ' AS RESTRICTIVE' END,
      ' FOR ' || CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' END,
      (SELECT ' TO ' || string_agg(role::regrole::text, ', ') FROM unnest(polroles) role WHERE role <> 0),
      ' USING (' || pg_get_expr(polqual, polrelid) || ')',
      ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')'
    ),
    format('COMMENT ON POLICY %I ON %s IS ', polname, holder) || quote_literal(obj_description(p.oid, 'pg_policy'))
  ]
FROM dependent JOIN pg_policy p ON classid = 'pg_policy'::regclass AND p.oid = objid,
  LATERAL (SELECT polrelid = id, polrelid::regclass::text) side (is_own, holder),
  format('DROP POLICY IF EXISTS %I ON %s', polname, holder) removal
WHERE member = id

UNION ALL
SELECT id, 60, format('%s `%s`', lower(kind), own_name), 'trigger', NULL, columns,
  ARRAY[format('DROP %s %I ON %s', kind, own_name, name)],
  ARRAY[
    rtrim(definition, ';'),
    format('ALTER TABLE %s ', name)
      || CASE enabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' WHEN 'A' THEN 'ENABLE ALWAYS' END
      || format(' %s %I', kind, own_name),
    format('COMMENT ON %s %I ON %s IS ', kind, own_name, name) || quote_literal(obj_description(objid, catalog))
  ]
FROM dependent JOIN target USING (id), LATERAL (
  SELECT 'TRIGGER', 'pg_trigger'::name, tgname, tgenabled, pg_get_triggerdef(oid) FROM pg_trigger
  WHERE classid = 'pg_trigger'::regclass AND oid = objid AND tgrelid = id AND NOT tgisinternal AND tgparentid = 0
    -- Those that log changes for Dripstone are made again by the models that need them.
    AND NOT starts_with(tgname, '_dripstone_')
  UNION ALL
  SELECT 'RULE', 'pg_rewrite', rulename, ev_enabled, pg_get_ruledef(oid) FROM pg_rewrite
  WHERE classid = 'pg_rewrite'::regclass AND oid = objid AND ev_class = id AND rulename <> '_RETURN'
) reaction (kind, catalog, own_name, enabled, definition)
WHERE member = id

UNION ALL
SELECT id, 61, format('statistics `%s`', stxname), 'rule', NULL, columns, ARRAY['DROP STATISTICS ' || full_name],
  ARRAY[
    pg_get_statisticsobjdef(s.oid),
    format('ALTER STATISTICS %s SET STATISTICS ', full_name) || nullif(stxstattarget, -1),
    format('COMMENT ON STATISTICS %s IS ', full_name) || quote_literal(obj_description(s.oid, 'pg_statistic_ext'))
  ]
FROM dependent JOIN pg_statistic_ext s ON classid = 'pg_statistic_ext'::regclass AND s.oid = objid AND stxrelid = id,
  format('%s.%I', stxnamespace::regnamespace, stxname) full_name
