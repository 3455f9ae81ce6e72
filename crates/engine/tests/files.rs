//! Files that differ in their bytes, read by the query that `Files` gives.

use std::path::Path;
use std::time::Duration;

use dripstone_engine::files::{Files, ReadOptions};
use dripstone_engine::{Access, Column, OpenOptions, Session};
use dripstone_model::{Diagnostic, Target};
use tempfile::TempDir;

struct Folder {
    path: TempDir,
    session: Box<dyn Session>,
    options: ReadOptions,
    destination: Option<Vec<Column>>,
}

impl Folder {
    fn new() -> Self {
        let path = tempfile::Builder::new().prefix("it's [a] folder").tempdir().unwrap();
        let options = OpenOptions {
            access: Access::Rehearse,
            time_zone: "UTC".into(),
            lock_timeout: Duration::ZERO,
            schemas: Vec::new(),
        };
        let engine = dripstone_engine::open(&Target::DuckDb(path.path().join("none.duckdb")), &options, &|| true);
        Self { session: engine.unwrap().connect().unwrap(), path, options: ReadOptions::default(), destination: None }
    }

    /// With a destination that has the columns of `select`.
    fn loading(select: &str) -> Self {
        let mut folder = Self::new();
        folder.destination = Some(folder.session.describe(select).unwrap());
        folder
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }

    fn export(&mut self, name: &str, select: &str, how: &str) {
        self.write(name, "");
        let path = self.path.path().join(name).to_string_lossy().replace('\'', "''");
        self.session.execute(&format!("COPY ({select}) TO '{path}' ({how})")).unwrap();
    }

    fn files(&self, source: &str) -> Files {
        Files::recognize(source, self.path.path(), self.options.clone()).unwrap()
    }

    /// The columns, then the rows.
    fn read(&mut self, source: &str) -> Result<Vec<String>, Diagnostic> {
        let files = self.files(source);
        let query = files.query(self.destination.as_deref(), &[], "UTC", &|| false)?;
        let columns = self.session.describe(&query)?;
        let columns: Vec<_> = columns.iter().map(|it| format!("{} {}", it.name, it.data_type.sql)).collect();
        let rows = self.session.query(&format!("SELECT coalesce(CAST(COLUMNS(*) AS VARCHAR), 'NULL') FROM ({query})"));
        let rows = rows.map_err(|error| files.explain_failure(error.into()))?;
        let rows = rows.into_iter().map(|row| row.into_iter().flatten().collect::<Vec<_>>().join("|"));
        Ok([columns.join(", ")].into_iter().chain(rows).collect())
    }

    #[track_caller]
    fn gives(&mut self, name: &str, bytes: impl AsRef<[u8]>, expected: &[&str]) {
        self.write(name, &bytes);
        let found = self.read(name).unwrap_or_else(|error| vec![error.to_string()]);
        assert_eq!(found, expected, "for {:?}", String::from_utf8_lossy(bytes.as_ref()));
    }

    #[track_caller]
    fn refuses(&mut self, name: &str, bytes: impl AsRef<[u8]>, expected: &[&str]) {
        self.write(name, bytes);
        assert_mentions(&self.read(name).unwrap_err(), expected);
    }
}

#[track_caller]
fn assert_mentions(error: &Diagnostic, expected: &[&str]) {
    assert!(expected.iter().all(|part| error.to_string().contains(part)), "expected {expected:?} in: {error}");
}

/// More rows than are sampled or checked ahead of the real read.
fn many(row: &str) -> String {
    row.repeat(30_000)
}

#[test]
fn the_ending_tells_a_file_from_a_table_or_a_query() {
    let is_file = |source| Files::recognize(source, Path::new("."), ReadOptions::default()).is_some();
    for source in ["a.csv", "A b.TSV", "x/*.Parquet", "a.json.gz", "a.ndjson.ZST", "a.jsonl", "a.txt"] {
        assert!(is_file(source), "{source}");
    }
    for source in ["csv", "raw.orders", "a.gz", "select * from 'a.csv'", "SELECT id FROM raw.json"] {
        assert!(!is_file(source), "{source}");
    }
}

#[test]
fn ways_of_saving_a_table_give_the_same_rows() {
    let saved = [
        "id,name\n1,Zoë\n2,\n",
        "\u{feff}id,name\n1,Zoë\n2,",
        "\u{feff}\"id\",\"name\"\r\n\"1\",\"Zoë\"\r\n\"2\",\"\"\r\n",
        "id;name\r1;Zoë\r2;\r",
        "id\tname\n1\tZoë\n2\t\n",
        "sep=;\r\nid;name\r\n1;Zoë\r\n2;\r\n",
        "\u{feff}Staff\r\n\r\nid,name\r\n1,Zoë\r\n2,\r\n",
        "\"Staff,\nall of them\",\n,\nid,name\n1,Zoë\n2,\n",
        "\n\n id , name \n\n1,Zoë\n,\n  \n2,\n\n",
        "id, name\n1, Zoë\n2, \n",
        "id,name,,\n1,Zoë,,\n2,,,\n",
        "id,name,\n1,Zoë\n2,\n",
        ",id,name\n,1,Zoë\n,2,\n",
    ];
    let (mut new, mut existing) = (Folder::new(), Folder::loading("SELECT 1 AS ID, '' AS name"));
    for text in saved {
        new.gives("a.csv", text, &["id BIGINT, name VARCHAR", "1|Zoë", "2|NULL"]);
        existing.gives("a.csv", text, &["id VARCHAR, name VARCHAR", "1|Zoë", "2|NULL"]);
    }
}

#[test]
fn small_and_plain_tables_keep_every_row() {
    let mut folder = Folder::new();
    folder.gives("a.csv", "id;name", &["id VARCHAR, name VARCHAR"]);
    folder.gives("a.csv", "name\nAnn Lee\n\n\"Lee, Bo\"\n", &["name VARCHAR", "Ann Lee", "Lee, Bo"]);
    folder.gives("a.csv", "c1,c0\n#1,'x'\n# 2, y \n", &["c1 VARCHAR, c0 VARCHAR", "#1|'x'", "# 2| y "]);
    folder.gives("a.csv", ",name\n0,Ann\n", &["column0 BIGINT, name VARCHAR", "0|Ann"]);
    Folder::loading("SELECT 1 AS id").gives("a.csv", "id;a, b\n1;2,5\n", &["id VARCHAR, a, b VARCHAR", "1|2,5"]);
    Folder::loading("SELECT '' AS tags").gives("a.csv", "tags\na;b\nc;d\n", &["tags VARCHAR", "a;b", "c;d"]);
}

#[test]
fn a_header_in_doubt_is_settled_by_skip() {
    let mut folder = Folder::new();
    folder.refuses("a.csv", "tags\na;b\nc;d\n", &["a.csv:2", "--skip 1", "--delimiter"]);
    folder.refuses("a.csv", "1,Ann\n2,Bo\n", &["a.csv:1", "`1` looks like a value"]);
    folder.refuses("a.csv", "By,Ann,\nid,name,age\n", &["a.csv:2", "does not name", "--skip"]);
    folder.refuses("a.csv", "id;Price, EUR\n1;2,5\n", &["a.csv:1", "--delimiter ';'"]);
    folder.refuses("a.csv", "id,ID\n1,2\n", &["a.csv:1", "`ID` twice"]);
    folder.refuses("a.csv", "", &["a.csv", "no header"]);
    folder.options.skip = Some(1);
    folder.gives("a.csv", "By,Ann,\nname,2026\nBo,1\n", &["name VARCHAR, 2026 BIGINT", "Bo|1"]);
}

#[test]
fn other_encodings_need_naming() {
    let latin = b"id,name\n1,Ann\n2,Zo\xeb\n";
    let wide: Vec<_> = "\u{feff}id\tname\r\n1\tAnn\r\n2\tZoë\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut folder = Folder::new();
    folder.refuses("a.csv", latin, &["a.csv:3", "--encoding"]);
    folder.refuses("a.csv", &wide, &["a.csv:1", "--encoding"]);
    for (encoding, bytes) in [("ISO-8859-1", &latin[..]), ("utf-16", &wide)] {
        folder.options.encoding = Some(encoding.into());
        folder.gives("a.csv", bytes, &["id BIGINT, name VARCHAR", "1|Ann", "2|Zoë"]);
    }
    folder.options.encoding = Some("koi8".into());
    folder.refuses("a.csv", latin, &["koi8", "latin-1"]);
}

#[test]
fn a_malformed_row_is_named_by_its_line() {
    for mut folder in [Folder::new(), Folder::loading("SELECT 1 AS id, '' AS name")] {
        folder.refuses("a.csv", "id,name\n1,a\n2,b\n3,c,x\n", &["a.csv:4", "more cells"]);
        folder.refuses("a.csv", "id;name\r\n1;\"a\r\n\r\nb\"\r\n\r\n2\r\n3;c\r\n", &["a.csv:6", "fewer cells"]);
        folder.refuses("a.csv", "id;name\n1;\"a\n2;b\n", &["a.csv:2", "not closed"]);
        folder.refuses("a.csv", "id,name\n1,a\nid,name\n2,b\n", &["a.csv:3", "repeats the header"]);
        folder.refuses("a.csv", "id,name\r\n1,a\n2,b\r\n", &["a.csv", "line ending"]);
        folder.refuses("a.csv", format!("id,name\n{}2", many("1,a\n")), &["a.csv:30002", "fewer cells"]);
        folder.refuses("a.csv", format!("id,name,\n{}2,b,x\n", many("1,a,\n")), &["a.csv:30002", "does not name"]);
    }
}

#[test]
fn a_new_table_loses_nothing_in_any_row() {
    let mut folder = Folder::new();
    let late = [
        ("1", "2.5", "DOUBLE", "2.5"),
        ("1", "007", "VARCHAR", "007"),
        ("1", "+441512345678", "VARCHAR", "+441512345678"),
        ("1", "12E3", "VARCHAR", "12E3"),
        ("1", "12345678901234567890", "DECIMAL(38,0)", "12345678901234567890"),
        ("1.5", "0.12345678901234567", "DECIMAL(38,17)", "0.12345678901234567"),
        ("", "5", "BIGINT", "5"),
        ("2026-01-02", " 2026-01-03 ", "DATE", "2026-01-03"),
        ("TRUE", "false", "BOOLEAN", "false"),
        ("2026-01-02", "2026-01-02 03:04:05", "TIMESTAMP", "2026-01-02 03:04:05"),
        ("2026-01-02", "2026-01-02T03:00:00+01:00", "TIMESTAMP WITH TIME ZONE", "2026-01-02 02:00:00+00"),
        ("2026-01-02", "2026-02-30", "VARCHAR", "2026-02-30"),
        ("01/02/2026", "01/13/2026", "DATE", "2026-01-13"),
        ("01/02/2026", "soon", "VARCHAR", "soon"),
        ("13/02/2026", "02/13/2026", "VARCHAR", "02/13/2026"),
        ("1,234", "1234,5", "DOUBLE", "1234.5"),
        ("1.234", "0.125", "DOUBLE", "0.125"),
        ("1", "555 123 456", "VARCHAR", "555 123 456"),
        ("2026-01-02", "2026-01-02 12:30 AM", "TIMESTAMP", "2026-01-02 00:30:00"),
    ];
    for (usual, last, data_type, value) in late {
        folder.write("a.csv", format!("k;v\n{}k;{last}\n", format!("k;{usual}\n").repeat(3000)));
        let read = folder.read("a.csv").unwrap();
        assert_eq!([&read[0], &read[3001]], [&format!("k VARCHAR, v {data_type}"), &format!("k|{value}")]);
    }
}

#[test]
fn local_notations_are_read_only_where_they_are_certain() {
    let mut folder = Folder::loading("SELECT DATE '2026-01-01' AS d, 1.5 AS n, '' AS t");
    let columns = "d VARCHAR, n VARCHAR, t VARCHAR";
    let certain = "d;n;t\n01.02.2026;1,234;1,5\n13.02.2026;2,5;13.02.2026\n";
    folder.gives("a.csv", certain, &[columns, "2026-02-01|1.234|1,5", "2026-02-13|2.5|13.02.2026"]);
    folder.refuses(
        "a.csv",
        "d;n\n01/01/2026;1\n01/02/2026;1\n",
        &["a.csv:3", "`01/02/2026`", "--date-format '%d/%m/%Y'"],
    );
    folder.refuses("a.csv", "d;n\n13/02/26;1\n", &["a.csv:2", "--date-format '%d/%m/%y'"]);
    folder.refuses("a.csv", "d;n\n;12\n;1,234\n", &["a.csv:3", "`1,234`", "--thousands-separator ','"]);
    Folder::new().refuses("a.csv", "a;b\n2,5;1.234\n", &["a.csv:2", "`1.234`", "--decimal-separator '.'"]);
    folder.refuses("a.csv", format!("d;n\n{};1.000\n", many(";1\n")), &["a.csv:30002", "--thousands-separator '.'"]);
    Folder::new().refuses("a.csv", "a\tb\n1\t1,234.5\n", &["a.csv:2", "--thousands-separator"]);
    folder.options.thousands_separator = Some(" ".into());
    folder.gives("a.csv", "n\n1\u{a0}234 567.5\n", &["n VARCHAR", "1234567.5"]);
    folder.options.date_format = Some("%m/%d/%Y".into());
    folder.options.thousands_separator = Some(",".into());
    folder.options.null = vec!["n/a".into()];
    folder.gives("a.csv", "d;n;t\n01/02/2026;1,234;n/a\n", &[columns, "2026-01-02|1234|NULL"]);
}

#[test]
fn a_value_that_does_not_fit_is_traced_to_its_line() {
    let folder = Folder::loading("SELECT 1 AS n, '' AS t");
    folder.write("a.csv", "Title\n\nt;N\n\"2.5\n\nx\";1\n\n;\ny;2,5\n");
    folder.write("a.json", "[\n{\"t\": \"2.5\", \"n\": 2},\n{\"n\": 2.5}\n]");
    for (source, place, line) in [("a.csv", "a.csv:9", "y;2,5"), ("a.json", "a.json:3", "{\"n\": 2.5}")] {
        let files = folder.files(source);
        files.query(folder.destination.as_deref(), &[], "UTC", &|| false).unwrap();
        let location = files.explain("n", "2.5", Diagnostic::new("does not fit")).location.unwrap();
        assert_eq!(location.to_string(), place);
        assert_eq!(location.file.text.lines().nth(location.line - 1), Some(line));
    }
}

#[test]
fn globs_match_columns_by_name_and_ignore_folder_names() {
    let mut folder = Folder::new();
    folder.write("id=7/a.csv", "id,name\n1,a\n");
    folder.write("id=8/b.csv", "NAME;ID\r\nb;2.5\r\n");
    assert_eq!(folder.read("*/*.csv").unwrap(), ["id DOUBLE, name VARCHAR", "1.0|a", "2.5|b"]);
    folder.write("id=8/c.csv", "id,nmae\n3,c\n");
    assert_mentions(&folder.read("*/*.csv").unwrap_err(), &["id=8/c.csv:1", "`name`"]);

    folder.export("id=7/a.parquet", "SELECT 1 AS id, 'a' AS name", "FORMAT parquet");
    folder.export("id=8/b.parquet", "SELECT 'b' AS name, 2.5::DOUBLE AS id", "FORMAT parquet");
    assert_eq!(folder.read("*/*.parquet").unwrap(), ["id DOUBLE, name VARCHAR", "1.0|a", "2.5|b"]);
}

#[test]
fn a_name_is_a_glob_only_if_no_file_has_it() {
    let mut folder = Folder::new();
    folder.write("report 1.csv", "id\n1\n");
    assert_eq!(folder.read("report [1].csv").unwrap(), ["id BIGINT", "1"]);
    folder.gives("report [1].csv", "id\n2\n", &["id BIGINT", "2"]);
    assert_mentions(&folder.read("reprot 1.csv").unwrap_err(), &["no file `reprot 1.csv`", "`report 1.csv`"]);
    assert_mentions(&folder.read("*.json").unwrap_err(), &["no file matches `*.json`"]);
}

#[test]
fn compressed_files_are_read_unless_cut_off() {
    let mut folder = Folder::new();
    for (name, how) in [
        ("a.CSV.GZ", "FORMAT csv, COMPRESSION gzip"),
        ("a.csv.zst", "FORMAT csv, COMPRESSION zstd"),
        ("a.json.gz", "FORMAT json, COMPRESSION gzip"),
        ("a.json.zst", "FORMAT json, COMPRESSION zstd"),
    ] {
        folder.export(name, "SELECT range AS id, md5(range::VARCHAR) AS hash FROM range(9000)", how);
        assert_eq!(folder.read(name).unwrap().len(), 9001);
        let bytes = std::fs::read(folder.path.path().join(name)).unwrap();
        folder.refuses(name, &bytes[..bytes.len() / 2], &[name]);
    }
}

#[test]
fn json_values_arrive_as_written() {
    let row =
        r#"{"n": 0.12345678901234567890123, "t": "2026-01-02T03:04:05Z", "a/b": 1.50, "j": {"x": [1e400, "\"1.0"]}}"#;
    Folder::loading(r#"SELECT 1.5 AS n, '' AS t, '' AS "a/b", '1'::JSON AS j"#).gives(
        "a.json",
        format!("{row}\n{{\"N\": -12345678901234567890, \"t\": \"null\", \"j\": \"x\"}}"),
        &[
            "n VARCHAR, t VARCHAR, a/b VARCHAR, j VARCHAR",
            r#"0.12345678901234567890123|2026-01-02T03:04:05Z|1.50|{"x":[1e400,"\"1.0"]}"#,
            r#"-12345678901234567890|null|NULL|"x""#,
        ],
    );
}

#[test]
fn json_layouts_give_the_same_rows() {
    let (first, second) =
        (r#"{"id": 1, "code": "12", "on": "2026-01-02"}"#, r#"{"tags": ["a"], "id": 2.5, "on": null}"#);
    let rows = ["id DOUBLE, code VARCHAR, on DATE, tags JSON", "1.0|12|2026-01-02|NULL", r#"2.5|NULL|NULL|["a"]"#];
    let mut folder = Folder::new();
    folder.gives("a.json", format!("[{first},\n{second}]"), &rows);
    folder.gives("a.json", format!("\u{feff}[\r\n{first},\r\n{second}\r\n]\r\n"), &rows);
    folder.gives("a.ndjson", format!("\u{feff}{first}\r\n\r\n{second}"), &rows);
    Folder::loading("SELECT 1 AS id").gives("a.json", "[]", &["id VARCHAR"]);
}

#[test]
fn malformed_json_is_refused() {
    let mut folder = Folder::new();
    folder.refuses("a.json", "{\"a\": 1}\n\n{\"a\": x}\n{\"a\": 3}\n", &["a.json:3", "not valid JSON"]);
    folder.refuses("a.json", "[{\"a\": 1},\n{\"a\": 2},", &["a.json", "cut off"]);
    folder.refuses("a.json", "\u{feff}[{\"a\": 1},\n]", &["a.json:2", "trailing comma"]);
    folder.refuses("a.json", "[1, 2]", &["a.json", "not an object"]);
    folder.refuses("a.json", "{\"a\": 1, \"A\": 2}", &["a.json", "repeated"]);
    folder.options.skip = Some(1);
    folder.refuses("a.json", "{\"a\": 1}", &["--skip does not apply"]);
}

#[test]
fn a_cancelled_look_gives_no_query() {
    let folder = Folder::new();
    folder.write("a.csv", "id\n1\n");
    assert_mentions(&folder.files("a.csv").query(None, &[], "UTC", &|| true).unwrap_err(), &["cancelled"]);
}
