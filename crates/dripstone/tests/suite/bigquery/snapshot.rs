//! The jobs that each kind of model sends, as recorded by the mock. `DRIPSTONE_UPDATE=1` rewrites the snapshot.

use std::path::Path;

use regex_lite::Regex;
use serde_json::json;

use super::mock::{Mock, fields};
use crate::sandbox::Sandbox;

const QUERY: &str = "SELECT id, day, v FROM d.src";
const LAYOUT: &str =
    "partitionBy: \"day\", clusterBy: [\"id\"], requirePartitionFilter: true, labels: { team: \"data\" }";

/// A title, the options of an incremental table that exists already, its hooks, and how it is run.
const MODELS: [(&str, &str, &str, &str); 11] = [
    ("append", "", "", ""),
    ("merge on a key that holds the partition", "uniqueKey: [\"id\", \"day\"],", "", ""),
    ("merge on a key that may move", "uniqueKey: [\"id\"], recencyField: \"day\",", "", ""),
    ("merge with updatePartitionFilter", "uniqueKey: [\"id\"], updatePartitionFilter: \"day >= '2026-01-01'\",", "", ""),
    ("full merge", "uniqueKey: [\"id\"], insertionMode: \"full\",", "", ""),
    ("window", "incrementKey: \"day\", incrementOffset: 2,", "", ""),
    ("insert_overwrite", "incrementalStrategy: \"insert_overwrite\",", "", ""),
    (
        "hooks",
        "",
        "pre_operations { CREATE TEMP FUNCTION f(x INT64) AS (x); DECLARE since DEFAULT 1; DELETE FROM d.t WHERE day > '2026-01-01' }
         post_operations { INSERT INTO d.log VALUES (since); CREATE TABLE d.later AS SELECT 1 AS n; INSERT INTO d.later VALUES (2) }",
        "",
    ),
    ("a hook's own transaction", "", "pre_operations { BEGIN TRANSACTION } post_operations { COMMIT TRANSACTION }", ""),
    ("rebuild", "uniqueKey: [\"id\"],", "post_operations { INSERT INTO d.log VALUES (1); ALTER TABLE d.t ADD COLUMN n INT64 }", "--full-refresh"),
    ("rebuild after a hook's delete", "", "pre_operations { DELETE FROM d.log WHERE TRUE }", "--full-refresh"),
];

fn jobs(sandbox: &Sandbox, (_, options, hooks, arguments): (&str, &str, &str, &str)) -> Vec<String> {
    sandbox.write(
        "definitions/t.sqlx",
        &format!("config {{ type: \"incremental\", {options} {LAYOUT} }}\n{hooks}\n{QUERY}"),
    );
    let (mock, schema) = (Mock::start(), fields("id INTEGER, day DATE, v STRING"));
    let table = json!({
        "type": "TABLE", "numRows": "5", "schema": schema, "timePartitioning": { "field": "day" }, "requirePartitionFilter": true,
    });
    let answers = [
        ("min(k1)", vec!["false", "false", "1", "9", "false", "2026-03-01", "2026-03-02"]),
        ("FROM _SESSION._dripstone_partitions AS _s GROUP BY", vec!["false", "false", "2026-03-01", "2026-03-02"]),
        ("max(n) > 1", vec!["false", "false", "1", "9"]),
        ("min(`day`)", vec!["2026-03-01", "2026-03-02"]),
        ("max(`day`)", vec!["2026-03-01"]),
    ];
    mock.lock().tables.insert("d/tables/t".into(), table);
    mock.lock().described = schema;
    mock.lock().answers.extend(answers.map(|(words, row)| (words, vec![vec![row]])));
    // The second run finds the state that the first one wrote.
    let run = format!("run --now 2026-03-03 --target '{}'", mock.target());
    sandbox.run(&run);
    let written = Regex::new(r"'(\{.*\})'\)").unwrap().captures(&mock.sql().concat()).unwrap()[1]
        .replace(r"\'", "'")
        .replace(r"\\", r"\");
    mock.lock().answers.push(("SELECT sequence, state", vec![vec![vec!["1", written.leak()]]]));
    mock.lock().jobs.clear();
    sandbox.run(&format!("{run} {arguments}"));
    mock.sql()
}

pub fn generated_sql_is_as_recorded(sandbox: &Sandbox) {
    let varying = [(r"TIMESTAMP '20[-\d]+ [:\d]+(\.\d+)?\+00'(, \d+\.\d+)?", "…"), (r"'\{.*\}'", "'{…}'")];
    let mut recorded = String::new();
    for model in MODELS {
        let jobs = jobs(sandbox, model);
        recorded += &format!("=== {}: {} jobs\n\n{}\n\n", model.0, jobs.len(), jobs.join("\n\n"));
    }
    let recorded =
        varying.iter().fold(recorded, |text, (from, to)| Regex::new(from).unwrap().replace_all(&text, *to).into());
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/bigquery/jobs.snapshot");
    if std::env::var_os("DRIPSTONE_UPDATE").is_some() {
        std::fs::write(&path, &recorded).unwrap();
    }
    assert!(std::fs::read_to_string(&path).unwrap() == recorded, "not as in {}:\n{recorded}", path.display());
}

/// Emulators let these pass.
pub fn no_lasting_ddl_is_in_a_transaction_and_declarations_come_first(sandbox: &Sandbox) {
    let is_ddl = Regex::new(r"^(CREATE|ALTER|DROP|GRANT|CALL)\b").unwrap();
    let is_temporary = Regex::new(r"^CREATE (OR REPLACE )?TEMP |^DROP TABLE _SESSION\.").unwrap();
    let (mut commits, mut declarations) = (0, 0);
    for model in MODELS {
        let mut in_transaction = false;
        for job in jobs(sandbox, model) {
            for (at, statement) in job.split(";\n").map(str::trim).enumerate() {
                if matches!(statement, "BEGIN TRANSACTION" | "COMMIT TRANSACTION") {
                    assert_eq!(in_transaction, statement.starts_with("COMMIT"), "{}: {job}", model.0);
                    commits += usize::from(in_transaction);
                    in_transaction = !in_transaction;
                }
                assert!(
                    !in_transaction || !is_ddl.is_match(statement) || is_temporary.is_match(statement),
                    "{}: {job}",
                    model.0
                );
                assert!(!statement.starts_with("DECLARE") || at == 0, "{}: {job}", model.0);
                declarations += usize::from(statement.starts_with("DECLARE"));
            }
        }
        assert!(!in_transaction, "{}", model.0);
    }
    assert!(commits >= MODELS.len() - 1 && declarations > 0);
}
