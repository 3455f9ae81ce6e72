SELECT id, 20, format('the default of `%s`', attname), 'column', NULL::text, columns,
  ARRAY[alter_column || 'DROP DEFAULT'], ARRAY[alter_column || 'SET DEFAULT ' || pg_get_expr(adbin, id)]
FROM attribute JOIN pg_attrdef ON adrelid = id AND adnum = attnum WHERE attgenerated = ''

UNION ALL
-- From version 18 on it is also a constraint, which has a name and may be unchecked.
SELECT id, 21, format('NOT NULL on `%s`', attname), 'column', NULL, columns, '{}', coalesce((
  SELECT ARRAY[
    format('ALTER TABLE %s ADD CONSTRAINT %I %s', name, conname, pg_get_constraintdef(k.oid)),
    format('COMMENT ON CONSTRAINT %I ON %s IS ', conname, name) || quote_literal(obj_description(k.oid, 'pg_constraint'))
  ]
  FROM pg_constraint k WHERE conrelid = id AND contype = 'n' AND conkey = ARRAY[attnum]
), ARRAY[alter_column || 'SET NOT NULL'])
FROM attribute WHERE attnotnull

UNION ALL
SELECT id, 22, format('the comment on `%s`', attname), 'column', NULL, columns, '{}',
  ARRAY[format('COMMENT ON COLUMN %s.%I IS %L', name, attname, description)]
FROM attribute JOIN pg_description ON objoid = id AND classoid = 'pg_class'::regclass AND objsubid = attnum

UNION ALL
SELECT id, 23, format('the storage settings of `%s`', attname), 'column', NULL, columns, '{}', steps
FROM attribute JOIN pg_type t ON t.oid = atttypid, array_remove(ARRAY[
  alter_column || 'SET STATISTICS ' || nullif(attstattarget, -1),
  alter_column || 'SET (' || array_to_string(attoptions, ', ') || ')',
  alter_column || 'SET COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END,
  alter_column || 'SET STORAGE ' || CASE nullif(attstorage, typstorage)
    WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED'
  END
], NULL) steps
WHERE steps <> '{}'
