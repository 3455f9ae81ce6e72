  stored record;
BEGIN
  want_tablespace := coalesce(want_tablespace, nullif(current_setting('default_tablespace'), ''), (
    SELECT spcname FROM pg_database d JOIN pg_tablespace s ON s.oid = dattablespace WHERE datname = current_database()
  ));
  FOR stored IN
    SELECT c.oid::regclass AS name, relkind, relpersistence = 'u' AS is_unlogged, spcname,
      (SELECT option FROM unnest(reloptions) option WHERE option LIKE 'fillfactor=%') AS fillfactor
    FROM pg_class c
    JOIN pg_database d ON datname = current_database()
    JOIN pg_tablespace s ON s.oid = coalesce(nullif(reltablespace, 0), dattablespace)
    WHERE c.oid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_tree(target)) || target::oid) AND relkind IN ('r', 'm')
  LOOP
    IF stored.fillfactor IS DISTINCT FROM want_fillfactor THEN
      EXECUTE format('ALTER TABLE %s %s', stored.name, coalesce('SET (' || want_fillfactor || ')', 'RESET (fillfactor)'));
    END IF;
    IF stored.relkind = 'r' AND stored.is_unlogged <> want_unlogged THEN
      EXECUTE format('ALTER TABLE %s SET %s', stored.name, CASE WHEN want_unlogged THEN 'UNLOGGED' ELSE 'LOGGED' END);
    END IF;
    IF stored.spcname <> want_tablespace THEN
      EXECUTE format('ALTER TABLE %s SET TABLESPACE %I', stored.name, want_tablespace);
    END IF;
  END LOOP;
END
