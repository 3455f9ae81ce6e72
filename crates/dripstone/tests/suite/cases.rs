//! Runs `tests/cases/*.cases`. A case starts with `=== name`, gets a sandbox, and has these steps:
//!
//! | Step | Meaning |
//! |---|---|
//! | `--- only ENGINE` | The case is about that engine alone |
//! | `--- file PATH`, `--- remove PATH` | Write the body to a file, or delete one |
//! | `--- sql` | Execute the body, as another program would |
//! | `--- run ARGS` | Exits 0; each body line is in the output, or with `!` before it is not |
//! | `--- fail ARGS` | The same, exiting 1 (`run`, `plan`), 2 (`compile`) or either |
//! | `--- wrong ARGS` | The same, exiting 2 |
//! | `--- report ARGS` | Exits 0 with `--json`; body lines are `MODEL field=value …` |
//! | `--- rows QUERY` | The body is the result, in any order, with `|` between values |
//!
//! `tests/cases/ENGINE.skips` lists the cases that an engine cannot run, under `# the reason`.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;

use crate::sandbox::{Engine, Sandbox, text};

#[derive(Clone)]
pub struct Case {
    pub name: String,
    steps: Vec<Step>,
}

#[derive(Clone)]
struct Step {
    verb: String,
    arguments: String,
    body: String,
}

pub fn all() -> Vec<Case> {
    let folder = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases")).unwrap();
    let mut cases = Vec::new();
    for path in folder.map(|entry| entry.unwrap().path()).filter(|path| path.extension().unwrap() == "cases") {
        let text = format!("\n{}", std::fs::read_to_string(&path).unwrap());
        for case in text.split("\n=== ").skip(1) {
            let mut parts = case.split("\n--- ");
            let title = parts.next().unwrap().lines().next().unwrap();
            let step = |part: &str| {
                let (head, body) = part.split_once('\n').unwrap_or((part, ""));
                let (verb, arguments) = head.split_once(' ').unwrap_or((head, ""));
                Step { verb: verb.into(), arguments: arguments.into(), body: body.trim_end_matches('\n').into() }
            };
            cases.push(Case {
                name: format!("{}::{title}", path.file_stem().unwrap().display()),
                steps: parts.map(step).collect(),
            });
        }
    }
    cases.sort_by(|a, b| a.name.cmp(&b.name));
    cases
}

/// Why each case that the engine cannot run is left out.
pub fn skips(engine: Engine, cases: &[Case]) -> HashMap<String, String> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/cases/{}.skips", engine.name()));
    let (mut skips, mut reason) = (HashMap::new(), "");
    let text = std::fs::read_to_string(&path).unwrap_or_default();
    for line in text.lines().filter(|line| !line.is_empty()) {
        match line.strip_prefix("# ") {
            Some(heading) => reason = heading,
            None => {
                assert!(cases.iter().any(|case| case.name == line), "{}: no case is called {line}", path.display());
                skips.insert(line.to_owned(), reason.to_owned());
            }
        }
    }
    skips
}

impl Case {
    pub fn applies_to(&self, engine: Engine) -> bool {
        let only: Vec<_> =
            self.steps.iter().filter(|step| step.verb == "only").map(|step| step.arguments.as_str()).collect();
        assert!(
            matches!(only[..], [] | ["duckdb" | "postgres" | "trino" | "bigquery"]),
            "{}: unknown engine",
            self.name
        );
        only.iter().all(|name| *name == engine.name())
    }

    pub fn run(&self, sandbox: &Sandbox) {
        for (number, Step { verb, arguments, body }) in (1..).zip(&self.steps) {
            let place = format!("step {number}: {verb} {arguments}");
            let statuses: &[i32] = match (verb.as_str(), arguments.split(' ').next()) {
                ("wrong", _) | ("fail", Some("compile")) => &[2],
                ("fail", Some("run" | "plan")) => &[1],
                ("fail", _) => &[1, 2],
                _ => &[0],
            };
            match verb.as_str() {
                "only" => {}
                "file" => sandbox.write(arguments, &format!("{body}\n")),
                "remove" => std::fs::remove_file(sandbox.folder().join(arguments)).unwrap(),
                "sql" => sandbox.execute(body),
                "run" | "fail" | "wrong" => {
                    let output = text(&sandbox.expect(&sandbox.respelt(arguments), statuses));
                    for line in body.lines() {
                        let (wanted, words) = line.strip_prefix('!').map_or((true, line), |rest| (false, rest));
                        assert_eq!(
                            output.to_lowercase().contains(&words.to_lowercase()),
                            wanted,
                            "{place}: {line}\n{output}"
                        );
                    }
                }
                "report" => {
                    check_report(&sandbox.expect(&format!("{arguments} --json"), statuses).stdout, body, &place)
                }
                "rows" => {
                    let spelt =
                        if sandbox.engine == Engine::BigQuery { crate::bigquery::unscaled } else { str::to_owned };
                    let mut expected: Vec<_> = body.lines().map(spelt).collect();
                    expected.sort_unstable();
                    assert_eq!(sandbox.rows(arguments), expected, "{place}");
                }
                _ => panic!("{place}: unknown step"),
            }
        }
    }
}

fn check_report(json: &[u8], expected: &str, place: &str) {
    let report: Value = serde_json::from_slice(json).unwrap();
    for mut words in expected.lines().map(str::split_whitespace) {
        let name = words.next().unwrap();
        let is_named = |model: &&Value| model["name"].as_str().unwrap().rsplit('.').next() == Some(name);
        let model = report["models"]
            .as_array()
            .unwrap()
            .iter()
            .find(is_named)
            .unwrap_or_else(|| panic!("{place}: no {name} in {report}"));
        for (field, value) in words.map(|word| word.split_once('=').unwrap()) {
            assert_eq!(model[field].to_string().trim_matches('"'), value, "{place}: {field} of {model}");
        }
    }
}
