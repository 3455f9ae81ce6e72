//! Kills, overlaps and lost replies on the emulator.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::json;

use super::{agent, endpoint, table, target_at};
use crate::http::{self, Reply, Request};
use crate::sandbox::{Sandbox, text};

/// A target that reaches the emulator through `pass`, which is given each request and the reply to it.
fn through(sandbox: &Sandbox, pass: impl Fn(&Request, Reply) -> Option<Reply> + Send + Sync + 'static) -> String {
    let port = http::serve(move |request| {
        let forwarded = ureq::http::Request::builder().method(request.method.as_str());
        let headers = request.headers.iter().filter(|(name, _)| ["content-type", "if-match"].contains(&name.as_str()));
        let forwarded = headers.fold(forwarded, |it, (name, value)| it.header(name, value));
        let forwarded = forwarded.uri(format!("{}{}", endpoint(), request.path));
        let mut reply = match request.body.as_str() {
            "" => agent().run(forwarded.body(()).unwrap()).unwrap(),
            body => agent().run(forwarded.body(body).unwrap()).unwrap(),
        };
        pass(&request, Reply::new(reply.status().as_u16(), reply.body_mut().read_to_string().unwrap()))
    });
    format!("'{}&lease=3s'", target_at(&sandbox.database, &format!("http://127.0.0.1:{port}")))
}

fn writes(request: &Request) -> bool {
    ["\"BEGIN", "\"CREATE", "\"INSERT", "\"MERGE", "\"DELETE", "\"DROP"].iter().any(|verb| request.body.contains(verb))
}

/// Kills a run at each of its jobs that write in turn, once that job has been made, and then lets one finish.
fn kill_at_every_write(sandbox: &Sandbox, arguments: &str, change: impl Fn(usize), check: impl Fn()) {
    for kills in 0.. {
        change(kills + 1);
        let ((reached, heard), seen) = (mpsc::channel(), AtomicUsize::new(0));
        let target = through(sandbox, move |request, reply| {
            if writes(request) && seen.fetch_add(1, Ordering::SeqCst) == kills {
                reached.send(()).unwrap();
                std::thread::sleep(Duration::from_secs(600));
            }
            Some(reply)
        });
        let mut run = sandbox.command(&format!("{arguments} --target {target}")).spawn().unwrap();
        while heard.recv_timeout(Duration::from_millis(20)).is_err() && run.try_wait().unwrap().is_none() {}
        run.kill().unwrap();
        let output = run.wait_with_output().unwrap();
        if output.status.code().is_some() {
            assert!(output.status.success() && kills >= 2, "{}", text(&output));
            println!("{kills} kills in `{arguments}`");
            return check();
        }
        sandbox.run("run");
        check();
    }
}

/// Its watermark is in the state, so a write that the state did not know of would be repeated.
fn set_up_watermarked(sandbox: &Sandbox, hook: &str) {
    sandbox.execute("create table src (id int); insert into src values (0); create table audit (n int)");
    sandbox.write(
        "models/t.yaml",
        &format!(
            "type: model\nincremental: true\n{hook}\nstate:\n  sql: SELECT max(id) AS top FROM t\n\
             sql: SELECT id FROM src {{{{ if incremental }}}} WHERE id > {{{{ .state.top }}}} {{{{ end }}}}\n"
        ),
    );
    sandbox.run("run");
}

fn add(sandbox: &Sandbox, id: usize) {
    sandbox.execute(&format!("insert into src values ({id})"));
}

fn assert_equals_source(sandbox: &Sandbox) {
    assert_eq!(sandbox.rows("select id from t"), sandbox.rows("select id from src"));
}

pub fn a_killed_append_repeats_nothing(sandbox: &Sandbox) {
    set_up_watermarked(sandbox, "");
    kill_at_every_write(sandbox, "run", |id| add(sandbox, id), || assert_equals_source(sandbox));
    // The log accounts for each row.
    assert_eq!(sandbox.rows("select sum(inserted) from _dripstone.runs"), sandbox.rows("select count(*) from t"));
}

pub fn a_killed_run_commits_its_hooks_with_its_rows(sandbox: &Sandbox) {
    set_up_watermarked(sandbox, "pre_exec: DELETE FROM audit\npost_exec: INSERT INTO audit SELECT count(*) FROM t");
    let change = |id| {
        assert_eq!(sandbox.rows("select n from audit"), sandbox.rows("select count(*) from t"));
        add(sandbox, id);
    };
    kill_at_every_write(sandbox, "run", change, || assert_equals_source(sandbox));
}

pub fn a_killed_rebuild_leaves_its_own_state(sandbox: &Sandbox) {
    set_up_watermarked(sandbox, "");
    let change = |id| {
        add(sandbox, 2 * id);
        sandbox.run("run");
        add(sandbox, 2 * id + 1);
    };
    kill_at_every_write(sandbox, "run --full-refresh", change, || assert_equals_source(sandbox));
}

pub fn a_killed_window_is_never_half_replaced(sandbox: &Sandbox) {
    sandbox.execute("create table src (id int, day date); insert into src values (0, '2026-01-01')");
    let model = "config { type: \"incremental\", incrementKey: \"day\" } SELECT * FROM src WHERE ${incrementCondition(\"day\")}";
    sandbox.write("definitions/t.sqlx", model);
    sandbox.run("run");
    let change = |id| sandbox.execute(&format!("insert into src values ({id}, '2026-01-01')"));
    kill_at_every_write(sandbox, "run", change, || assert_equals_source(sandbox));
}

pub fn a_killed_load_by_partition_loads_each_once(sandbox: &Sandbox) {
    sandbox.execute("create table src (id int); insert into src values (0)");
    sandbox.write(
        "models/t.yaml",
        "type: model\nincremental: true\npartitions:\n  sql: SELECT id FROM src\noutput:\n  incremental_strategy: append\n\
         sql: SELECT {{ .partition.id }} AS id\n",
    );
    let start_again = |id| {
        sandbox.execute("drop table if exists t");
        if id == 1 {
            add(sandbox, id);
        }
    };
    kill_at_every_write(sandbox, "run", start_again, || assert_equals_source(sandbox));
}

pub fn overlapping_runs_take_turns(sandbox: &Sandbox) {
    sandbox.execute("create table src (id int)");
    sandbox.write("definitions/counter.sqlx", "config { type: \"incremental\" } SELECT 1 AS n");
    sandbox.write(
        "definitions/t.sqlx",
        "config { type: \"incremental\" } SELECT id FROM src ${when(incremental(), `WHERE id > (SELECT max(id) FROM ${self()})`)}",
    );
    let mut waited = false;
    for round in 0..3 {
        add(sandbox, round);
        // The first round races to create the state and the tables too.
        let last = if round == 1 { "run --full-refresh --exclude counter" } else { "run --exclude counter" };
        for run in ["run", "run", last].map(|run| sandbox.command(run).spawn().unwrap()) {
            let output = run.wait_with_output().unwrap();
            assert!(output.status.success(), "{}", text(&output));
            waited |= text(&output).contains("Waiting");
        }
        assert_eq!(sandbox.rows("select count(*) from counter"), [(2 * (round + 1)).to_string()]);
        assert_equals_source(sandbox);
    }
    assert!(waited);
}

/// A holder that is only paused keeps its turn by renewing it, and once it has lost it can write no more.
pub fn a_paused_run_loses_its_turn_and_its_session(sandbox: &Sandbox) {
    set_up_watermarked(sandbox, "");
    add(sandbox, 1);
    let ((reached, heard), (resume, resumed)) = (mpsc::channel(), mpsc::channel::<()>());
    let resumed = std::sync::Mutex::new(resumed);
    let target = through(sandbox, move |request, reply| {
        if request.body.contains("CREATE OR REPLACE TEMP") && reached.send(()).is_ok() {
            _ = resumed.lock().unwrap().recv();
        }
        Some(reply)
    });
    let run = sandbox.command(&format!("run --target {target}")).spawn().unwrap();
    let signal = |name: &str| {
        assert!(std::process::Command::new("kill").args([name, &run.id().to_string()]).status().unwrap().success())
    };
    heard.recv().unwrap();
    assert!(text(&sandbox.expect("run --lock-timeout 6s", &[1])).contains("still in use"));
    signal("-STOP");
    sandbox.run("run");
    drop((heard, resume));
    signal("-CONT");
    let output = run.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", text(&output));
    assert_equals_source(sandbox);
}

pub fn lost_replies_repeat_nothing(sandbox: &Sandbox) {
    set_up_watermarked(sandbox, "");
    let seen = std::sync::Mutex::new(std::collections::HashSet::new());
    let target = through(sandbox, move |request, reply| {
        let is_new = seen.lock().unwrap().insert(format!("{} {}", request.path, request.body));
        (request.method == "GET" || !is_new).then_some(reply)
    });
    for (id, arguments) in [(1, "run"), (2, "run --full-refresh")] {
        add(sandbox, id);
        sandbox.run(&format!("{arguments} --target {target}"));
        assert_equals_source(sandbox);
    }
}

pub fn options_and_descriptions_reach_the_table(sandbox: &Sandbox) {
    let run = |options: &str, arguments: &str| {
        let query =
            "SELECT 1 AS id, TIMESTAMPTZ '2026-01-01' AS ts, DATE '2026-01-01' AS day, STRUCT('a' AS city) AS address";
        sandbox.write("definitions/t.sqlx", &format!("config {{ type: \"incremental\", {options} }}\n{query}"));
        sandbox.run(arguments);
        table(&sandbox.database, "t")
    };
    let columns = "columns: { id: \"it's \\\"x\\\"\", address: { columns: { city: { description: \"Town\", bigqueryPolicyTags: \"tag\" } } } }";
    let built = run(
        "description: \"Orders\", columns: { id: \"old\" }, bigquery: { partitionBy: \"ts\", clusterBy: [\"id\"], labels: { team: \"data\" }, \
         requirePartitionFilter: true, additionalOptions: { friendly_name: \"'T'\" } }",
        "run",
    );
    let shown = ["timePartitioning", "clustering", "labels", "requirePartitionFilter", "friendlyName", "description"];
    assert_eq!(
        json!(shown.map(|key| &built[key])),
        json!([{ "field": "ts", "type": "DAY" }, { "fields": ["id"] }, { "team": "data" }, true, "T", "Orders"])
    );

    let rebuilt = run(&format!("partitionBy: \"day\", {columns}"), "run --full-refresh");
    assert_eq!(rebuilt["timePartitioning"]["field"], "day");
    assert_eq!(rebuilt["description"].as_str().unwrap_or_default(), "");
    assert_eq!(rebuilt["schema"]["fields"][0]["description"], "it's \"x\"");
    let city = &rebuilt["schema"]["fields"][3]["fields"][0];
    assert_eq!((&city["description"], &city["policyTags"]["names"]), (&json!("Town"), &json!(["tag"])));

    assert_eq!(run("partitionBy: \"day\", labels: { tier: \"gold\" }", "run")["labels"], json!({ "tier": "gold" }));
    // A table with a policy is refilled, so that it is never without it.
    let refilled = run("partitionBy: \"day\"", "run --full-refresh");
    assert_eq!(refilled["creationTime"], rebuilt["creationTime"]);
    assert_eq!(refilled["schema"]["fields"][3]["fields"][0]["policyTags"], city["policyTags"]);
    assert_eq!(sandbox.rows("select count(*) from t"), ["1"]);
}
