use std::path::Path;

use dripstone_model::Diagnostic;

use crate::Exit;
use crate::output::{self, BOLD};

macro_rules! example {
    ($($path:literal),+) => { [$(($path, include_str!(concat!("../../example/", $path)))),+] };
}

const FILES: [(&str, &str); 6] = example!(
    "dripstone.yaml",
    "data/orders.csv",
    "definitions/orders.sqlx",
    "definitions/daily_revenue.sqlx",
    "definitions/best_customers.sqlx",
    "definitions/best_customers_test.sqlx"
);
const IGNORED: &str = "*.duckdb\n*.duckdb.wal\n.dripstone/\n.df-credentials.json\n";

pub fn init(folder: &Path) -> Result<(), Exit> {
    let marks = ["definitions", "workflow_settings.yaml", "dataform.json"];
    if let Some(taken) =
        FILES.iter().map(|(path, _)| *path).chain(marks).map(|path| folder.join(path)).find(|path| path.exists())
    {
        let error = Diagnostic::new(format!("{} already exists", taken.display()));
        return Err(Exit::wrong(error.hint("name a new folder: dripstone init DIR")));
    }
    let ignore = Some((".gitignore", IGNORED)).filter(|(path, _)| !folder.join(path).exists());
    for (path, text) in FILES.into_iter().chain(ignore) {
        let path = folder.join(path);
        let written =
            std::fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| std::fs::write(&path, text));
        written.map_err(|error| Exit::failed(Diagnostic::new(format!("cannot write {}: {error}", path.display()))))?;
    }
    output::result(&format!("{BOLD}Wrote an example project{BOLD:#} to {}. In that folder:", folder.display()));
    output::result("  dripstone run                                    builds its tables");
    output::result("  dripstone query 'select * from daily_revenue'    shows one");
    output::result("  dripstone verify                                 shows that they equal a full rebuild");
    output::result("Then add or change a line in data/orders.csv and run again: only that is written.");
    Ok(())
}
