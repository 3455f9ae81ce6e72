//! Kills, overlaps and lost replies on a real Trino.

use std::process::{Child, Command};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use crate::http::{self, Reply, Request};
use crate::sandbox::{Sandbox, text};
use crate::trino;

/// A target that reaches Trino through `pass`, which is given each request and the means to forward it.
fn through(pass: impl Fn(&Request, &dyn Fn() -> Reply) -> Option<Reply> + Send + Sync + 'static) -> String {
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
    let port = http::serve(move |request| {
        pass(&request, &|| {
            let forwarded = ureq::http::Request::builder().method(request.method.as_str());
            let headers = request.headers.iter().filter(|(name, _)| name.starts_with("x-trino"));
            let forwarded = headers.fold(forwarded, |it, (name, value)| it.header(name, value));
            let forwarded = forwarded.uri(format!("http://{}{}", trino::address(), request.path));
            let mut reply = match request.body.as_str() {
                "" => agent.run(forwarded.body(()).unwrap()).unwrap(),
                body => agent.run(forwarded.body(body).unwrap()).unwrap(),
            };
            Reply::new(reply.status().as_u16(), reply.body_mut().read_to_string().unwrap())
        })
    });
    trino::target().replace(&trino::address(), &format!("127.0.0.1:{port}"))
}

/// Starts a run, and returns once it has set going the `nth` statement that `counts`, of which it never hears again.
/// `None` if it ended before that.
fn run_until(sandbox: &Sandbox, arguments: &str, options: &str, nth: usize, counts: fn(&str) -> bool) -> Option<Child> {
    let ((reached, heard), seen, doomed) = (mpsc::channel(), AtomicUsize::new(0), Mutex::new(None::<String>));
    let target = through(move |request, forward| {
        let reply = forward();
        let mut doomed = doomed.lock().unwrap();
        if doomed.as_ref().is_some_and(|query| request.path.contains(query)) {
            drop(doomed);
            reached.send(()).unwrap();
            std::thread::sleep(std::time::Duration::from_secs(600));
        } else if counts(&request.body) && seen.fetch_add(1, Ordering::SeqCst) == nth {
            *doomed = serde_json::from_str::<serde_json::Value>(&reply.body).unwrap()["id"].as_str().map(str::to_owned);
        }
        Some(reply)
    });
    let mut run = sandbox.command(&format!("{arguments} --target {target}{options}")).spawn().unwrap();
    while heard.recv_timeout(std::time::Duration::from_millis(20)).is_err() {
        if run.try_wait().unwrap().is_some() {
            let output = run.wait_with_output().unwrap();
            assert!(output.status.success(), "{}", text(&output));
            return None;
        }
    }
    Some(run)
}

fn kill(mut run: Child) {
    run.kill().unwrap();
    run.wait().unwrap();
}

fn writes(sql: &str) -> bool {
    ["CREATE", "INSERT", "MERGE", "DELETE", "UPDATE", "COMMENT", "DROP"].iter().any(|verb| sql.starts_with(verb))
}

fn assert_tidy(sandbox: &Sandbox) {
    let tables = sandbox.rows("show tables from _dripstone");
    assert!(
        !tables.iter().any(|name| ["lease", "claim", "scratch", "draft"].iter().any(|it| name.starts_with(it))),
        "{tables:?}"
    );
}

/// Kills a run at each of its writes in turn, while that write is under way, and then lets one finish.
fn kill_at_every_write(sandbox: &Sandbox, arguments: &str, change: impl Fn(usize), check: impl Fn()) {
    let mut kills = 0;
    loop {
        change(kills + 1);
        let Some(run) = run_until(sandbox, arguments, "", kills, writes) else { break };
        kill(run);
        kills += 1;
        sandbox.run("run");
        check();
        assert_tidy(sandbox);
    }
    check();
    let recovered = sandbox.rows("select count(*) from _dripstone.runs where reason like 'the run did not finish%'");
    assert_ne!(recovered, ["0"], "no kill fell between the write and its record");
    println!("{kills} kills in `{arguments}`; {} writes were settled by the next run", recovered[0]);
}

/// Its watermark is in the state, so a write that the state did not know of would be repeated.
fn set_up_watermarked(sandbox: &Sandbox) {
    sandbox.execute("create table src (id int); insert into src values (0)");
    sandbox.write(
        "models/t.yaml",
        "type: model\nincremental: true\nstate:\n  sql: SELECT max(id) AS top FROM t\n\
         sql: SELECT id FROM src {{ if incremental }} WHERE id > {{ .state.top }} {{ end }}\n",
    );
    sandbox.run("run");
}

fn assert_equals_source(sandbox: &Sandbox) {
    assert_eq!(sandbox.rows("select id from t"), sandbox.rows("select id from src"));
}

pub fn a_killed_append_repeats_nothing(sandbox: &Sandbox) {
    set_up_watermarked(sandbox);
    let add = |id| sandbox.execute(&format!("insert into src values ({id})"));
    kill_at_every_write(sandbox, "run", add, || assert_equals_source(sandbox));
    kill_at_every_write(sandbox, "run --full-refresh", |id| add(id + 100), || assert_equals_source(sandbox));
}

pub fn a_killed_merge_remembers_its_deletions(sandbox: &Sandbox) {
    let rows = |version, gone| {
        sandbox.execute(&format!("create or replace table src as select 1 as id, {version} as v, {gone} as gone"))
    };
    let options = r#"type: "incremental", uniqueKey: ["id"], recencyField: "v", deletionColumn: "gone""#;
    sandbox
        .write("definitions/t.sqlx", &format!("config {{ {options} }} SELECT * FROM src UNION ALL SELECT 2, 0, FALSE"));
    for nth in 0.. {
        rows(10 * nth + 1, false);
        sandbox.run("run");
        rows(10 * nth + 3, true);
        let Some(run) = run_until(sandbox, "run", "", nth, writes) else { break };
        kill(run);
        // It is older than the deletion, so it is taken only if that never happened.
        rows(10 * nth + 2, false);
        let report = sandbox.run("run");
        assert!(!report.contains("1 inserted"), "kill {nth} revived the key: {report}");
        assert_eq!(
            sandbox.rows("select count(*) from t where id = 1"),
            [if report.contains("1 updated") { "1" } else { "0" }]
        );
    }
    assert_tidy(sandbox);
}

pub fn a_killed_load_by_partition_loads_each_once(sandbox: &Sandbox) {
    sandbox.execute("create table src (id int); insert into src values (0)");
    let model = "type: model\nincremental: true\npartitions:\n  sql: SELECT id FROM src\nsql: SELECT {{ .partition.id }} AS id\n";
    sandbox.write("models/t.yaml", &format!("{model}output:\n  incremental_strategy: append\n"));
    sandbox.run("run");
    let add = |id| sandbox.execute(&format!("insert into src values ({id})"));
    kill_at_every_write(sandbox, "run", add, || assert_equals_source(sandbox));
    sandbox.execute("delete from src where id > 0");
    sandbox.run("run --full-refresh");
    kill_at_every_write(sandbox, "run --full-refresh", |_| {}, || assert_equals_source(sandbox));
}

pub fn overlapping_runs_take_turns(sandbox: &Sandbox) {
    sandbox.write(
        "definitions/counter.sqlx",
        "config { type: \"incremental\" } SELECT ${when(incremental(), `max(n) + 1 AS n FROM ${self()}`, `1 AS n`)}",
    );
    let mut said = String::new();
    // The first round races to create the state too, and the second to take over from a killed run.
    for round in 0..2 {
        for run in ["run"; 4].map(|run| sandbox.command(run).spawn().unwrap()) {
            let output = run.wait_with_output().unwrap();
            assert!(output.status.success(), "{}", text(&output));
            said += &text(&output);
        }
        if round == 0 {
            kill(run_until(sandbox, "run", "", 0, |sql| sql.starts_with("INSERT INTO \"public\"")).unwrap());
        }
    }
    assert_eq!(sandbox.rows("select count(*), count(distinct n), max(n) from counter"), ["9|9|9"]);
    assert!(said.contains("Waiting"));
    assert_tidy(sandbox);
}

/// A suspended process is to its lease what one on another machine is after a crash.
pub fn a_lease_lasts_while_its_run_does_and_then_expires(sandbox: &Sandbox) {
    set_up_watermarked(sandbox);
    sandbox.execute("insert into src values (1)");
    let run = run_until(sandbox, "run", "?lease=8s", 0, |sql| sql.starts_with("INSERT INTO \"public\"")).unwrap();
    assert!(text(&sandbox.expect("run --lock-timeout 12s", &[1])).contains("still in use"));
    assert!(Command::new("kill").args(["-STOP", &run.id().to_string()]).status().unwrap().success());
    assert!(sandbox.run("run").contains("Waiting"));
    kill(run);
    assert_equals_source(sandbox);
    assert_tidy(sandbox);
}

pub fn lost_replies_repeat_nothing(sandbox: &Sandbox) {
    sandbox.write("definitions/counter.sqlx", "config { type: \"incremental\" } SELECT 1 AS n");
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&requests);
    let target = through(move |_, forward| {
        let reply = forward();
        (!counted.fetch_add(1, Ordering::SeqCst).is_multiple_of(3)).then_some(reply)
    });
    for runs in 1..=3 {
        sandbox.run(&format!("run --target {target}"));
        assert_eq!(sandbox.rows("select count(*) from counter"), [runs.to_string()]);
    }
    assert!(requests.load(Ordering::SeqCst) > 100);
    assert_tidy(sandbox);
}
