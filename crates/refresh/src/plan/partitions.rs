//! The partitions strategy.

use dripstone_engine::Column;
use dripstone_model::{Sql, TableName};

use super::columns::position;
use super::keys::Keys;
use super::{Batch, Effect, Planner, Step, list};

/// The user's expressions, which name columns without a table. A bare column is found as any option's is.
pub(crate) struct Partitions(Vec<String>);

impl Partitions {
    pub(crate) fn new(planner: &Planner, expressions: &[String], columns: &[Column]) -> Self {
        let spell = |expression: &String| match position(columns, expression.trim()) {
            Some(at) => planner.id(&columns[at].name),
            None => format!("({expression})"),
        };
        Self(expressions.iter().map(spell).collect())
    }

    /// The partitions that `table` has rows in.
    pub(crate) fn of(&self, table: &str) -> Sql {
        let values = list(self.0.iter().enumerate(), |(at, expression)| format!("{expression} AS _dripstone_{at}"));
        Sql::new(format!("SELECT DISTINCT {values} FROM {table}"), None)
    }

    /// `found` holds the batch's partitions, and `keys` is its survey.
    pub(crate) fn replace(
        &self,
        planner: &Planner,
        table: &TableName,
        batch: &Batch,
        found: &str,
        keys: &Keys,
    ) -> Vec<Step> {
        let same = planner.same_key_as(keys, |at, column| planner.spelling.key(&self.0[at], &column.data_type));
        let delete =
            format!("DELETE FROM {} WHERE EXISTS (SELECT 1 FROM {found} AS s WHERE {same})", planner.table(table));
        vec![Step::counted(delete, Effect::Deletes), planner.fill(table, batch.clone(), false)]
    }
}
