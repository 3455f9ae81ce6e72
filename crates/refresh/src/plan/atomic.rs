//! Replacing some of a table's rows in one statement, for engines that cannot commit a delete with an insert.

use dripstone_engine::{Column, DataType};

use super::{Effect, Planner, Step, all, list};

/// The stored rows that are to go.
pub(crate) struct Doomed<'a> {
    /// Expressions over a stored row, without a table before them.
    pub keys: Vec<(&'a str, &'a DataType)>,
    /// Their values in those rows, as expressions over `from`, which is whatever may follow `FROM`.
    pub values: Vec<String>,
    pub from: String,
    /// True of all those rows. It lets the engine pass over others.
    pub filter: Option<String>,
}

impl Planner {
    pub(crate) fn null(&self, column: &Column) -> String {
        format!("CAST(NULL AS {})", column.data_type.sql)
    }

    /// Deletes the `doomed` rows and inserts `columns` from `source`, which is known as `_s`. Each doomed key is
    /// offered once, so rows that share it, or are the same throughout, are no obstacle.
    pub(crate) fn replace_rows(&self, table: &str, doomed: &Doomed, columns: &[Column], source: &str) -> Step {
        let key = |at: usize, value: &str| self.spelling.key(value, doomed.keys[at].1);
        let (keys, places) = (0..doomed.keys.len(), 0..columns.len());
        let distinct = list(keys.clone(), |at| format!("{} AS _dripstone_k{at}", key(at, &doomed.values[at])));
        let nulls = list(places.clone(), |at| format!("{} AS _dripstone_c{at}", self.null(&columns[at])));
        let same = keys.clone().map(|at| {
            let (stored, data_type) = doomed.keys[at];
            self.spelling.null_safe_equal(&key(at, stored), &format!("_s._dripstone_k{at}"), data_type)
        });
        let sql = format!(
            "MERGE INTO {table} AS _t USING (\n  \
             SELECT TRUE AS _dripstone_gone, g.*, {nulls} FROM (SELECT DISTINCT {distinct} FROM {}) AS g\n  \
             UNION ALL SELECT FALSE, {}, {} FROM {source}\n\
             ) AS _s ON _s._dripstone_gone AND {}\n\
             WHEN MATCHED THEN DELETE\n\
             WHEN NOT MATCHED AND NOT _s._dripstone_gone THEN INSERT ({}) VALUES ({})",
            doomed.from,
            list(keys, |_| "NULL".to_owned()),
            list(columns, |column| self.of("_s", column)),
            all(same.chain(doomed.filter.clone())),
            self.names(columns),
            list(places, |at| format!("_s._dripstone_c{at}")),
        );
        Step::counted(sql, Effect::Merges(table.to_owned()))
    }
}
