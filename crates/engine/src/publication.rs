//! Writes that no transaction can take back.

use dripstone_model::TableName;

/// The one statement that changes a model's table, and what must follow if it commits.
#[derive(Debug, Clone, Copy)]
pub struct Publication<'a> {
    pub table: &'a TableName,
    pub sql: &'a str,
    /// Bookkeeping for the engine to run if `sql` commits and the session then does not: in `rollback`, or after a
    /// kill when the table's turn is next taken. It can be repeated from the start, and may read scratch tables.
    pub then: &'a [String],
    /// A query that gives a row once `then` is no longer needed.
    pub logged: &'a str,
}

/// What one statement did to a table's rows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Changed {
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}
