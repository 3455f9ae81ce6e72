//! What Rill's cases cannot say as data: another server's address, and the timing of a write.

use std::fs::File;

use crate::sandbox::{Engine, Sandbox, server, text};

pub fn a_postgres_connector_is_read(sandbox: &Sandbox) {
    let source = Sandbox::new(Engine::Postgres);
    source.execute("create table orders (id bigint, note text); insert into orders values (1, 'it''s')");
    sandbox.write(".env", &format!("shop_url={}", source.target()));
    sandbox.write("connectors/shop.yaml", "type: connector\ndriver: postgres\ndsn: {{ .env.shop_url }}");
    sandbox.write(
        "models/orders.yaml",
        "connector: shop\nincremental: true\nstate: {sql: SELECT max(id) AS id FROM orders}\n\
         sql: SELECT * FROM orders {{ if incremental }} WHERE id > {{ .state.id }} {{ end }}",
    );
    sandbox.run("run");
    source.execute("insert into orders values (9007199254740993, NULL)");
    sandbox.run("run");
    assert_eq!(sandbox.rows("select * from orders"), ["1|it's", "9007199254740993|NULL"]);

    sandbox.write(
        "models/odd.yaml",
        "connector: shop\nsql: SELECT ARRAY[12345678901234567890.123456789] AS n, ARRAY[decode('00ff', 'hex')] AS b, \
         interval '-3 days +4 hours' AS i, date '0044-03-15 BC' AS d",
    );
    sandbox.run("run -s odd");
    let odd = "select n[1], octet_length(b[1]), extract(hour from i)::int, (d < date '0001-01-01')::int from odd";
    assert_eq!(sandbox.rows(odd), ["12345678901234567890.123456789|2|4|1"]);

    let address = server().rsplit(['@', '/']).next().unwrap_or_default().to_owned();
    sandbox.write("connectors/shop.yaml", &format!("driver: postgres\ndsn: postgres://nobody:hunter2@{address}/none"));
    let output = text(&sandbox.expect("run --verbose", &[1]));
    assert!(output.contains("orders") && !output.contains("hunter2"), "{output}");
}

pub fn a_file_rewritten_with_its_old_size_and_time_is_reloaded(sandbox: &Sandbox) {
    let model = "incremental: true\npartitions: {glob: '*.csv'}\nsql: SELECT * FROM '{{ .partition.uri }}'";
    sandbox.write("models/t.yaml", model);
    for digit in ["1", "2"] {
        sandbox.write("a.csv", &format!("n\n{digit}\n"));
        let file = File::options().write(true).open(sandbox.folder().join("a.csv")).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        sandbox.run("run");
        assert_eq!(sandbox.rows("select n from t"), [digit]);
    }
    assert!(sandbox.run("run --json").replace(' ', "").contains("\"inserted\":0"));
}
