//! What Ascend's cases cannot say: other servers, kills and installation.

use std::fs::File;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::sandbox::{Engine, Sandbox, server, text};

fn wait_until(what: &str, is_so: impl Fn() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(60), "still waiting until {what}");
        sleep(Duration::from_millis(20));
    }
}

pub fn reads_only_new_rows_of_postgres(shop: &Sandbox) {
    let server = server();
    let (user, place) = server.trim_start_matches("postgres://").split_once('@').unwrap();
    let (host, port) = place.split_once(':').unwrap();
    let connection = format!(
        "connection:\n  postgres: {{host: '{host}', port: {port}, user: {user}, database: {}, password: '${{secret.SHOP}}'}}",
        shop.database
    );
    let component = |strategy: &str| {
        format!(
            "component:\n  read:\n    connection: shop\n    normalize: true\n    postgres: {{table: {{name: baskets}}}}\n    \
             strategy:\n      replication: {{incremental: {{column_name: Touched At}}}}\n      incremental: {strategy}\n"
        )
    };
    for engine in [Engine::DuckDb, Engine::Postgres] {
        shop.execute(
            r#"drop table if exists baskets;
            create table baskets (id bigint, total numeric(20, 2), "Touched At" timestamptz, voided date);
            insert into baskets values (1, 123456789012345678.91, '2026-01-01 10:00:00.000001Z', null),
                (2, 2, '2026-01-02Z', null), (3, 3, '2026-01-02Z', null)"#,
        );
        let project = Sandbox::new(engine);
        project.write("connections/shop.yaml", &connection);
        project
            .write("flows/f/components/latest.yaml", &component("{merge: {unique_key: id, deletion_column: voided}}"));
        project.write("flows/f/components/log.yaml", &component("append"));
        assert!(text(&project.expect("run", &[1])).contains("`secret.SHOP` is not set"));
        project.run("SHOP=hunter2 run");
        shop.execute(
            r#"update baskets set total = 0 where id = 1;
            update baskets set voided = '2026-01-03', "Touched At" = '2026-01-03Z' where id = 2;
            insert into baskets values (4, 4, '2026-01-02Z', null), (5, 5, '2026-01-04Z', null)"#,
        );
        assert!(!project.run("SHOP=hunter2 run --verbose").contains("hunter2"));
        let rows = project.rows("select id, total from f.latest where touched_at is not null");
        assert_eq!(rows, ["1|123456789012345678.91", "3|3.00", "4|4.00", "5|5.00"]);
        assert_eq!(project.rows("select id from f.log"), ["1", "2", "2", "3", "5"]);
    }
}

/// The component and its child hold a lock for as long as either lives.
pub fn a_kill_leaves_no_python_behind(sandbox: &Sandbox) {
    let component = r#"
import fcntl, pathlib, re, subprocess
from ascend.resources import task

@task()
def stuck(context):
    lock = open("lock", "w")
    fcntl.flock(lock, fcntl.LOCK_EX)
    subprocess.Popen(["sleep", "600"], stdin=lock)
    pathlib.Path("started").touch()
    re.match("(a+)+$", "a" * 100 + "b")
"#;
    sandbox.write("flows/f/components/stuck.py", component);
    let mut run = sandbox.command("run").spawn().unwrap();
    wait_until("it has started", || sandbox.folder().join("started").exists());
    let lock = File::open(sandbox.folder().join("lock")).unwrap();
    assert!(lock.try_lock().is_err());
    run.kill().and_then(|()| run.wait()).unwrap();
    wait_until("Python has ended", || lock.try_lock().is_ok());
}

pub fn overlapping_runs_make_one_environment(sandbox: &Sandbox) {
    sandbox.write("ascend_project.yaml", "project:\n  pip_packages: [cowsay==6.1]\n");
    sandbox.write(
        "flows/f/components/moo.py",
        "import cowsay, ibis\nfrom ascend.resources import read\n\n\
         @read()\ndef moo(context):\n    return ibis.memtable({'n': [len(cowsay.char_names) > 0]})\n",
    );
    let start = |arguments: &str| {
        let mut command = sandbox.command(arguments);
        command.env_remove("DRIPSTONE_PYTHON").env_remove("VIRTUAL_ENV").env_remove("CONDA_PREFIX").spawn().unwrap()
    };
    assert!(start("compile").wait().unwrap().success());
    let log = sandbox.folder().join(".dripstone/python/install.log");
    assert!(!log.exists(), "compiling needs no packages");

    let mut killed = start("run");
    wait_until("it is installing", || log.exists());
    killed.kill().and_then(|()| killed.wait()).unwrap();

    let outputs = [start("run"), start("run --target other.duckdb")].map(|run| run.wait_with_output().unwrap());
    outputs.iter().for_each(|output| assert!(output.status.success(), "{}", text(output)));
    assert_eq!(outputs.iter().filter(|output| text(output).contains("making a Python environment")).count(), 1);
    assert_eq!(sandbox.rows("select n from f.moo"), ["true"]);
}
