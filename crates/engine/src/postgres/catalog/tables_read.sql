SELECT DISTINCT nspname, relname
FROM pg_rewrite r
JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid AND refclassid = 'pg_class'::regclass
JOIN pg_class c ON c.oid = refobjid
JOIN pg_namespace n ON n.oid = relnamespace
WHERE ev_class = 'pg_temp.dripstone_probe'::regclass AND relpersistence <> 't' AND relkind IN ('r', 'p', 'f', 'v', 'm')
ORDER BY nspname, relname
