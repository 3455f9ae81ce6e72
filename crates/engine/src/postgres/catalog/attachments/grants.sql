-- A new relation starts with its creator's default privileges, so restoring also revokes. Only the difference is
-- touched, each grant is made by the role that first made it, and columns come second: a REVOKE on the table
-- reaches them too.
SELECT id, rank, what, role, NULL, columns, '{}', ARRAY['DO ' || quote_literal(format($block$
DECLARE
  acting_as text := current_setting('role');
  change record;
BEGIN
  FOR change IN
    WITH held AS (
      SELECT is_wanted, place, relowner, privilege.*
      FROM pg_class, LATERAL (VALUES (true, %2$L::aclitem[]), (false, %3$s)) lists (is_wanted, list),
        unnest(list) WITH ORDINALITY items (item, place), aclexplode(ARRAY[item]) privilege
      WHERE oid = %1$L::regclass
    )
    SELECT bool_or(is_wanted) AS is_wanted, grantor, grantor = relowner AS by_owner, privilege_type, is_grantable,
      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS receiver
    FROM held GROUP BY grantor, relowner, grantee, privilege_type, is_grantable HAVING count(*) = 1
    ORDER BY 1, CASE WHEN bool_or(is_wanted) THEN min(place) ELSE -min(place) END
  LOOP
    PERFORM set_config('role', CASE WHEN change.by_owner THEN acting_as ELSE pg_get_userbyid(change.grantor)::text END, true);
    EXECUTE format(CASE
      WHEN NOT change.is_wanted THEN 'REVOKE %%s%%s ON %%s FROM %%s'
      WHEN change.is_grantable THEN 'GRANT %%s%%s ON %%s TO %%s WITH GRANT OPTION'
      ELSE 'GRANT %%s%%s ON %%s TO %%s'
    END, change.privilege_type, %4$L, %1$L, change.receiver);
  END LOOP;
  PERFORM set_config('role', acting_as, true);
END$block$, name, list, present_list, column_clause))]
FROM (
  SELECT id, name, 14, 'the grants', 'table', '{}'::text[], coalesce(relacl, acldefault('r', relowner)),
    $$coalesce(relacl, acldefault('r', relowner))$$, ''
  FROM target
  UNION ALL
  SELECT id, name, 24, format('the grants on `%s`', attname), 'column', columns, attacl,
    format('(SELECT attacl FROM pg_attribute WHERE attrelid = oid AND attname = %L)', attname), format(' (%I)', attname)
  FROM attribute WHERE attacl IS NOT NULL
) grants (id, name, rank, what, role, columns, list, present_list, column_clause)
