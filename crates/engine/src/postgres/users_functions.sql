-- An extension's overloads, such as citext's, are as steady as the functions that they stand in for.
WITH own AS (
  SELECT p.* FROM pg_catalog.pg_proc p
  WHERE oid >= 16384 AND NOT (provolatile = 'i' AND EXISTS (
    SELECT FROM pg_catalog.pg_depend
    WHERE classid = CAST('pg_catalog.pg_proc' AS regclass) AND objid = p.oid AND deptype = 'e'
  ))
)
SELECT CAST(proname AS text) FROM own WHERE pg_catalog.pg_function_is_visible(oid)
-- A function of a row can be called as if it were a column.
UNION SELECT '.' || proname FROM own JOIN pg_catalog.pg_type t ON t.oid = proargtypes[0] AND typtype IN ('c', 'p')
WHERE pronargs - pronargdefaults <= 1 AND provolatile <> 'i'
UNION SELECT oprname FROM own JOIN pg_catalog.pg_operator ON oprcode = own.oid WHERE provolatile <> 'i'
