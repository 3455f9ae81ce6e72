-- What cannot be put on a new relation.
SELECT id, 90, what, role, NULL, columns, '{}', NULL FROM (
  SELECT id, format('generated column `%s`', attname), 'rule', columns || ARRAY(
    SELECT unnest(d.columns) FROM dependent d JOIN pg_attrdef e ON classid = 'pg_attrdef'::regclass AND e.oid = objid
    WHERE adrelid = a.id AND adnum = attnum EXCEPT SELECT attname::text
  )
  FROM attribute a WHERE attgenerated <> ''

  UNION ALL
  SELECT id, format('sequence `%s`', objid::regclass), 'column', columns
  FROM dependent JOIN pg_sequence ON classid = 'pg_class'::regclass AND seqrelid = objid

  UNION ALL
  -- Emptying a table empties those that inherit from it.
  SELECT id, format('the rows of the child table `%s`', inhrelid::regclass), 'inbound', '{}'
  FROM target JOIN pg_inherits ON inhparent = id WHERE relkind <> 'p'

  UNION ALL
  SELECT id, what, 'table', '{}' FROM target, LATERAL (
    SELECT format('being %s of `%s`', CASE WHEN relispartition THEN 'a partition' ELSE 'a child' END, inhparent::regclass)
    FROM pg_inherits WHERE inhrelid = id
    UNION ALL SELECT 'being a foreign table' WHERE relkind = 'f'
    UNION ALL SELECT format('being of type `%s`', reloftype::regtype) WHERE reloftype <> 0
    UNION ALL SELECT 'a subscription that writes to it' FROM pg_subscription_rel WHERE srrelid = id
    UNION ALL
    SELECT DISTINCT format('the security label of `%s`', provider)
    FROM pg_seclabel WHERE objoid = id AND classoid = 'pg_class'::regclass
    UNION ALL
    SELECT 'being part of ' || pg_describe_object(refclassid, refobjid, 0)
    FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = id AND deptype = 'e'
  ) trait (what)

  UNION ALL
  -- Every dependent that no other part of this query answers for, and that a new table would not get by itself.
  SELECT id, pg_describe_object(classid, objid, objsubid), 'table', columns FROM dependent
  WHERE NOT coalesce(CASE classid::regclass::text
    WHEN 'pg_type' THEN true
    WHEN 'pg_class' THEN (SELECT relkind IN ('S', 't') OR relispartition OR relkind IN ('i', 'I') AND member = id FROM pg_class WHERE oid = objid)
    WHEN 'pg_attrdef' THEN (
      SELECT adrelid = id OR adrelid = member AND EXISTS (
        SELECT FROM attribute a JOIN pg_attrdef inherited ON inherited.adrelid = a.id AND inherited.adnum = attnum
        WHERE a.id = dependent.id AND pg_get_expr(inherited.adbin, a.id) = pg_get_expr(e.adbin, member)
      )
      FROM pg_attrdef e WHERE oid = objid
    )
    WHEN 'pg_constraint' THEN (
      SELECT conrelid = id OR confrelid = member OR conparentid <> 0 OR NOT conislocal FROM pg_constraint WHERE oid = objid
    )
    WHEN 'pg_trigger' THEN (SELECT tgrelid = id OR tgisinternal OR tgparentid <> 0 FROM pg_trigger WHERE oid = objid)
    WHEN 'pg_rewrite' THEN (SELECT ev_class = id OR rulename = '_RETURN' FROM pg_rewrite WHERE oid = objid)
    WHEN 'pg_policy' THEN member = id
    WHEN 'pg_statistic_ext' THEN member = id
    WHEN 'pg_publication_rel' THEN member = id
  END, false)

  UNION ALL
  -- Views that use the row type are dependent views instead.
  SELECT DISTINCT id, pg_describe_object(classid, objid, objsubid), 'table', '{}'::text[]
  FROM member m JOIN pg_class c ON c.oid = m.oid JOIN pg_type t ON t.oid = reltype
  JOIN pg_depend ON refclassid = 'pg_type'::regclass AND refobjid = ANY (ARRAY[t.oid, typarray]) AND deptype <> 'i'
  WHERE NOT coalesce(CASE classid::regclass::text
    WHEN 'pg_rewrite' THEN (SELECT rulename = '_RETURN' FROM pg_rewrite WHERE oid = objid)
    WHEN 'pg_class' THEN (SELECT relkind IN ('v', 'm') FROM pg_class WHERE oid = objid)
  END, false)

  UNION ALL
  -- A new partition gets the default privileges and nothing else.
  SELECT id, format('%s partition `%s`', what, c.oid::regclass), 'table', '{}'
  FROM member m JOIN pg_class c ON c.oid = m.oid AND c.oid <> id, LATERAL (VALUES
    ('row security on', relrowsecurity OR relforcerowsecurity),
    ('the replica identity of', relreplident <> 'd' AND relkind <> 'f'),
    ('foreign', relkind = 'f'),
    ('a comment on', EXISTS (SELECT FROM pg_description WHERE objoid = c.oid AND classoid = 'pg_class'::regclass)),
    ('column grants on', EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attacl IS NOT NULL)),
    ('the grants on', EXISTS (
      SELECT FROM (
        SELECT true, unnest(coalesce(relacl, '{}'))
        UNION ALL
        SELECT false, unnest(defaclacl) FROM pg_default_acl
        WHERE defaclrole = relowner AND defaclobjtype = 'r' AND defaclnamespace IN (0, relnamespace)
      ) items (is_held, item), aclexplode(ARRAY[item])
      WHERE grantee <> relowner
      GROUP BY grantee, privilege_type, is_grantable HAVING count(DISTINCT is_held) = 1
    ))
  ) trait (what, is_there)
  WHERE is_there
) fixed (id, what, role, columns)
