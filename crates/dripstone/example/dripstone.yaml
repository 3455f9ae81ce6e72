# Everything here is optional: without this file, tables go to dripstone.duckdb.
target: dev
targets:
  dev: dripstone.duckdb
  prod: postgres://shop:${SHOP_PASSWORD}@localhost/shop

environments:
  branch:
    schema_suffix: branch
