//! Nothing here connects.

use std::path::Path;

use super::*;

fn config(url: &str, variables: &[(&str, &str)]) -> Result<Config> {
    Config::new(url, &|name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned()))
}

fn places(config: &Config) -> Vec<String> {
    config.hosts.iter().map(Host::to_string).collect()
}

fn write(path: &Path, text: &str, mode: u32) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
}

#[test]
fn an_empty_url_takes_libpqs_defaults() {
    let found = config("postgres://", &[]).unwrap();
    assert_eq!(places(&found), ["/var/run/postgresql/.s.PGSQL.5432", "/tmp/.s.PGSQL.5432"]);
    assert_eq!(found.user, whoami::username().unwrap());
    assert_eq!(found.database, found.user);
    assert_eq!(found.ssl_mode, SslMode::Prefer);
    assert!(found.connect_timeout.is_some() && found.keepalive.is_some());
}

#[test]
fn the_url_beats_a_service_which_beats_the_environment() {
    let home = tempfile::tempdir().unwrap();
    let services = "[other]\nport=1\n[shop]\n# port=2\nport=6000\nuser=service\n[last]\ndbname=no\n";
    write(&home.path().join(".pg_service.conf"), services, 0o644);
    let variables = [
        ("HOME", home.path().to_str().unwrap()),
        ("PGSERVICE", "shop"),
        ("PGHOST", "db.invalid"),
        ("PGPORT", "7000"),
        ("PGUSER", "variable"),
        ("PGDATABASE", "shop"),
    ];
    let found = config("postgres://url@", &variables).unwrap();
    assert_eq!(places(&found), ["db.invalid, port 6000"]);
    assert_eq!((found.user.as_str(), found.database.as_str()), ("url", "shop"));
    assert!(config("postgres://?service=missing", &variables).is_err());
}

#[test]
fn urls_list_hosts_and_escape_anything() {
    let found = config("postgres://a%40b:p%2Fw@rd@one.invalid:1,[::1],%2Frun:3/my%20db?ssl=true", &[]).unwrap();
    assert_eq!(places(&found), ["one.invalid, port 1", "::1, port 5432", "/run/.s.PGSQL.3"]);
    assert_eq!((found.user.as_str(), found.database.as_str()), ("a@b", "my db"));
    assert_eq!(found.hosts[2].password.as_deref(), Some("p/w@rd"));
    assert_eq!(found.ssl_mode, SslMode::Require);

    let found = config("postgres:///x?host=/run&port=9&dbname=y&user=a@b&keepalives=0", &[]).unwrap();
    assert_eq!(places(&found), ["/run/.s.PGSQL.9"]);
    assert_eq!((found.user.as_str(), found.database.as_str()), ("a@b", "y"));
    assert!(found.keepalive.is_none());
}

#[test]
fn a_bad_url_is_refused_without_being_quoted() {
    let passwords = ["hunter/2", "12/hunter", "hunter?2", "12?hunter", "hunter%2", "hunter%00", "12?hunter=2"];
    for password in passwords {
        let error = config(&format!("postgres://u:{password}@db.invalid/x"), &[]).err().unwrap();
        assert!(!format!("{error:?}").contains("hunter"), "{error:?}");
    }
}

#[test]
fn protection_that_cannot_be_given_is_refused() {
    for query in ["sslcrl=x", "gssencmode=require", "sslmode=on", "sslmode=verify-ca", "sslrootcert=system&ssl=true"] {
        assert!(config(&format!("postgres://db.invalid?{query}"), &[]).is_err(), "{query}");
    }
    assert_eq!(config("postgres://db.invalid?sslrootcert=system", &[]).unwrap().ssl_mode, SslMode::VerifyFull);
}

#[test]
fn certificates_are_found_in_the_home_folder() {
    let home = tempfile::tempdir().unwrap();
    let file = |name: &str| home.path().join(".postgresql").join(name);
    write(&file("root.crt"), "", 0o644);
    write(&file("postgresql.crt"), "", 0o644);
    let found = config("postgres://db.invalid", &[("HOME", home.path().to_str().unwrap())]).unwrap();
    assert_eq!(found.root_certificates, Some(Roots::File(file("root.crt"))));
    assert_eq!(found.client_certificate, Some((file("postgresql.crt"), file("postgresql.key"))));
}

#[test]
fn the_first_matching_line_of_a_private_password_file_counts() {
    let home = tempfile::tempdir().unwrap();
    let lines = "#*:*:*:*:comment\nshort:line\n\\*:*:*:*:star\nlocalhost:5432:*:ann:socket\n\
        db.invalid:5432:shop:ann:a\\:b\\\\c\n\\:\\:1:*:*:ann:six\n*:*:*:ann:any\n";
    let password = |url: &str, mode, extra: (&str, &str)| {
        write(&home.path().join(".pgpass"), lines, mode);
        config(url, &[("HOME", home.path().to_str().unwrap()), extra]).unwrap().hosts[0].password.clone()
    };
    let listed = |url| password(url, 0o600, ("", ""));
    assert_eq!(listed("postgres://ann@db.invalid/shop").unwrap(), r"a:b\c");
    assert_eq!(listed("postgres://ann@db.invalid:1/shop").unwrap(), "any");
    assert_eq!(listed("postgres://ann@[::1]").unwrap(), "six");
    assert_eq!(listed("postgres://ann@").unwrap(), "socket");
    assert_eq!(listed("postgres://ann:own@db.invalid").unwrap(), "own");
    assert_eq!(listed("postgres://bob@db.invalid"), None);
    assert_eq!(password("postgres://ann@db.invalid", 0o640, ("", "")), None);
    assert_eq!(password("postgres://ann@db.invalid", 0o600, ("PGPASSWORD", "variable")).unwrap(), "variable");
    assert_eq!(password("postgres://ann@db.invalid", 0o600, ("PGPASSFILE", "missing")), None);
}
