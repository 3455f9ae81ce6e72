use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use dripstone_engine::{Error, ErrorKind};

use crate::proxy::Proxy;
use crate::server::{Shortcuts, administrator, open, options, port, role, variable};

fn url(login: &str, host: &str, query: &str) -> String {
    format!("postgres://{login}@{host}:{}/dripstone?hostaddr=127.0.0.1&{query}", port())
}

fn is_encrypted(url: &str) -> bool {
    let mut session = open(url, &options()).unwrap().connect().unwrap();
    session.show("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()") == "true"
}

#[track_caller]
fn refusal(url: &str, says: &str) -> Error {
    let error = open(url, &options()).err().expect("the connection is refused");
    assert!(error.message.contains(says) && !error.may_retry(), "{error:?}");
    error
}

/// A new role, with lines of its own at the top of pg_hba.conf.
fn role_with_rules(rules: &[(&str, &str)]) -> String {
    static FILE: Mutex<()> = Mutex::new(());
    let (role, _turn) = (role(), FILE.lock().unwrap());
    let path = Path::new(&variable("DRIPSTONE_TEST_PGDATA")).join("pg_hba.conf");
    let mut text: String =
        rules.iter().map(|(kind, method)| format!("{kind} all {role} 127.0.0.1/32 {method}\n")).collect();
    text += &std::fs::read_to_string(&path).unwrap();
    std::fs::write(&path, text).unwrap();
    let loaded = || administrator().show("SELECT pg_conf_load_time()");
    let before = loaded();
    administrator().script("SELECT pg_reload_conf()");
    while loaded() == before {}
    role
}

fn openssl(folder: &Path, arguments: &str) {
    let output = Command::new("openssl").current_dir(folder).args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn each_sslmode_encrypts_as_it_promises() {
    let root = format!("sslrootcert={}", variable("DRIPSTONE_TEST_POSTGRES_CA"));
    for (mode, encrypted) in [("disable", false), ("allow", false), ("prefer", true), ("require", true)] {
        assert_eq!(is_encrypted(&url("dripstone", "127.0.0.1", &format!("sslmode={mode}"))), encrypted, "{mode}");
    }
    assert!(is_encrypted(&url("dripstone", "127.0.0.1", &format!("sslmode=verify-ca&{root}"))));
    assert!(is_encrypted(&url("dripstone", "localhost", &format!("sslmode=verify-full&{root}"))));
    refusal(&url("dripstone", "127.0.0.1", &format!("sslmode=verify-full&{root}")), "not valid for name");
}

#[test]
fn another_authority_is_not_trusted() {
    let folder = tempfile::tempdir().unwrap();
    openssl(folder.path(), "req -x509 -newkey rsa:2048 -nodes -subj /CN=other -keyout other.key -out other.crt");
    let other = folder.path().join("other.crt").display().to_string();
    for (mode, root) in
        [("require", &*other), ("verify-ca", &other), ("verify-full", &other), ("verify-full", "system")]
    {
        let url = url("dripstone", "localhost", &format!("sslmode={mode}&sslrootcert={root}"));
        assert!(refusal(&url, "certificate is not trusted").hint.unwrap().contains("sslrootcert"));
    }
    refusal(&url("dripstone", "localhost", &format!("sslmode=require&sslrootcert={other}.gone")), "other.crt.gone");
}

#[test]
fn allow_and_prefer_try_the_other_way() {
    let encrypted_only = role_with_rules(&[("hostnossl", "reject")]);
    assert!(is_encrypted(&url(&encrypted_only, "localhost", "sslmode=allow")));
    refusal(&url(&encrypted_only, "localhost", "sslmode=disable"), "pg_hba.conf");
    let plain_only = role_with_rules(&[("hostssl", "reject")]);
    assert!(!is_encrypted(&url(&plain_only, "localhost", "sslmode=prefer")));

    let (_proxy, port) = Proxy::on_loopback();
    assert!(!is_encrypted(&format!("postgres://dripstone@127.0.0.1:{port}?sslmode=prefer")));
    refusal(&format!("postgres://dripstone@127.0.0.1:{port}?sslmode=require"), "does not offer TLS");
}

#[test]
fn a_client_certificate_logs_in() {
    let authority = PathBuf::from(variable("DRIPSTONE_TEST_POSTGRES_CA"));
    administrator().script(&format!("ALTER SYSTEM SET ssl_ca_file = '{}'", authority.display()));
    let role = role_with_rules(&[("hostssl", "cert")]);
    let folder = tempfile::tempdir().unwrap();
    let file = |name| folder.path().join(name);
    std::fs::copy(&authority, file("ca.crt")).unwrap();
    std::fs::copy(authority.with_extension("key"), file("ca.key")).unwrap();
    std::fs::write(file("extensions"), "extendedKeyUsage = clientAuth").unwrap();
    openssl(folder.path(), &format!("req -newkey rsa:2048 -nodes -subj /CN={role} -keyout own.key -out own.csr"));
    openssl(
        folder.path(),
        "x509 -req -in own.csr -CA ca.crt -CAkey ca.key -set_serial 2 -extfile extensions -out own.crt",
    );

    let query = format!("sslmode=require&sslcert={}&sslkey={}", file("own.crt").display(), file("own.key").display());
    assert!(is_encrypted(&url(&role, "localhost", &query)));
    refusal(&url(&role, "localhost", "sslmode=require"), "client certificate");
}

#[test]
fn each_kind_of_password_logs_in_and_none_is_shown() {
    for (method, stored_as) in [("scram-sha-256", "scram-sha-256"), ("md5", "md5"), ("password", "scram-sha-256")] {
        let role = role_with_rules(&[("host", method)]);
        administrator()
            .script(&format!("SET password_encryption = '{stored_as}'; ALTER ROLE {role} PASSWORD 'p@ss/é'"));
        let right = format!("{role}:p%40ss%2F%C3%A9");
        assert!(is_encrypted(&url(&right, "localhost", "sslmode=require")));
        assert!(!is_encrypted(&url(&right, "localhost", "sslmode=disable")));
        let bound = open(&url(&right, "localhost", "channel_binding=require"), &options());
        assert_eq!(bound.is_ok(), method == "scram-sha-256");

        let wrong = refusal(&url(&format!("{role}:hunter2"), "localhost", ""), "password authentication failed");
        assert!(
            wrong.kind == ErrorKind::Permission && wrong.hint.is_some() && !format!("{wrong:?}").contains("hunter2")
        );

        let mut file = tempfile::NamedTempFile::new().unwrap();
        let listed = url(&role, "localhost", &format!("passfile={}", file.path().display()));
        refusal(&listed, "wants a password");
        writeln!(file, "localhost:{}:*:{role}:p@ss/é", port()).unwrap();
        assert!(is_encrypted(&listed));
    }
}

#[test]
fn a_unix_socket_is_named_by_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    let _proxy = Proxy::on_socket(&folder.path().join(".s.PGSQL.1"));
    assert!(!is_encrypted(&format!("postgres://dripstone@:1?host={}&sslmode=require", folder.path().display())));
}

#[test]
fn hosts_are_tried_in_order() {
    let (proxy, first) = Proxy::on_loopback();
    proxy.refusals.store(usize::MAX, Ordering::SeqCst);
    let url = format!("postgres://dripstone@127.0.0.1:{first},127.0.0.1:{}", port());
    assert!(is_encrypted(&format!("{url}?target_session_attrs=read-write")));
    assert!(open(&format!("{url}?target_session_attrs=standby"), &options()).is_err());
}

#[test]
fn a_missing_database_or_server_is_explained() {
    let missing = refusal(&url("dripstone", "localhost", "dbname=missing"), "database \"missing\" does not exist");
    assert!(missing.hint.is_some());

    // Bound, so that it is nobody else's port, but not listening.
    let closed = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    closed.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = closed.local_addr().unwrap().as_socket().unwrap();
    let refused = refusal(&format!("postgres://u:hunter2@{address}?connect_timeout=2"), "cannot connect to PostgreSQL");
    assert!(refused.hint.is_some() && !format!("{refused:?}").contains("hunter2"));

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let started = Instant::now();
    refusal(&format!("postgres://u@{}?connect_timeout=1", silent.local_addr().unwrap()), "did not answer in time");
    assert!(started.elapsed() < Duration::from_secs(10));
}

#[test]
fn an_old_server_is_refused() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://u@{}?sslmode=disable", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut client = listener.accept().unwrap().0;
        client.write_all(b"R\0\0\0\x08\0\0\0\0S\0\0\0\x18server_version\x0014.9\0Z\0\0\0\x05I").unwrap();
        client.read_to_end(&mut Vec::new())
    });
    refusal(&url, "version 14; 15 or later");
}

#[test]
fn the_first_connection_is_kept_and_later_failures_may_be_retried() {
    let role = role();
    administrator().script(&format!("ALTER ROLE {role} CONNECTION LIMIT 1"));
    let engine = open(&url(&role, "localhost", ""), &options()).unwrap();
    let _first = engine.connect().unwrap();
    assert_eq!(engine.connect().err().unwrap().kind, ErrorKind::Disconnected);
}
