DECLARE
  _dripstone_count bigint;
BEGIN
  -- Whatever becomes of Dripstone's tables, the user's write goes through.
  IF to_regclass(:name) IS NULL THEN
    RETURN NULL;
  ELSIF TG_ARGV[0] IS NULL THEN
    INSERT INTO :inbox VALUES (0, NULL);
    RETURN NULL;
  ELSIF TG_OP = 'DELETE' THEN
    SELECT count(*) INTO _dripstone_count FROM _dripstone_old;
  ELSE
    SELECT count(*) INTO _dripstone_count FROM _dripstone_new;
  END IF;

  IF _dripstone_count = 0 THEN
    RETURN NULL;
  -- The reader would rebuild anyway after so many changes.
  ELSIF _dripstone_count > 10000 AND _dripstone_count > (SELECT reltuples / 5 FROM pg_class WHERE oid = TG_RELID)
    OR pg_relation_size(:name) > 16 * 1024 * 1024 AND pg_relation_size(:name) > pg_relation_size(TG_RELID)
  THEN
    INSERT INTO :inbox VALUES (0, NULL);
    RETURN NULL;
  END IF;
  IF TG_OP <> 'INSERT' THEN
    INSERT INTO :inbox SELECT -1, textin(record_out(_dripstone_row)) FROM _dripstone_old AS _dripstone_row;
  END IF;
  IF TG_OP <> 'DELETE' THEN
    INSERT INTO :inbox SELECT 1, textin(record_out(_dripstone_row)) FROM _dripstone_new AS _dripstone_row;
  END IF;
  RETURN NULL;
END
