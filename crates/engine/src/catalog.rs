//! What an engine reports about the tables that it holds.

use dripstone_model::TableName;

use crate::DataType;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub data_type: DataType,
    pub generated: Generated,
}

impl Column {
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self { name: name.into(), data_type, generated: Generated::No }
    }
}

/// How far the engine supplies a column's values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Generated {
    No,
    /// When an insert leaves the column out.
    Default,
    /// An identity: an insert may give a value, an update may not.
    Identity,
    /// Computed from other columns, and never written.
    Always,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RelationKind {
    Table,
    View,
    MaterializedView,
}

impl RelationKind {
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Table => "TABLE",
            Self::View => "VIEW",
            Self::MaterializedView => "MATERIALIZED VIEW",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Relation {
    pub kind: RelationKind,
    /// Empty for a view that no longer works.
    pub columns: Vec<Column>,
    /// Known only for tables.
    pub is_empty: bool,
    /// A hidden column that names each row. Given where deleting a row and inserting it again is both
    /// cheaper than updating it and looks the same to keys and triggers.
    pub row_id: Option<&'static str>,
    /// Listed only by engines with `Capabilities::layouts`.
    pub indexes: Vec<StoredIndex>,
    /// Row security hides rows from this user, so the table cannot be copied or emptied whole.
    pub hides_rows: bool,
    /// Other tables' foreign keys may act on their own rows when one of these is deleted.
    pub is_referenced: bool,
    /// Its changes are replicated, and without a key that cannot be done for deletes.
    pub refuses_deletes: bool,
    /// Differs for a table that was dropped and created again, where the engine can tell.
    pub identity: Option<String>,
}

impl Relation {
    /// One with nothing on it that a write has to mind.
    pub(crate) fn plain(kind: RelationKind, columns: Vec<Column>, is_empty: bool) -> Self {
        Self {
            kind,
            columns,
            is_empty,
            row_id: None,
            indexes: Vec::new(),
            hides_rows: false,
            is_referenced: false,
            refuses_deletes: false,
            identity: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredIndex {
    pub name: String,
    /// The columns by which any row can be looked up or a range scanned; empty for other kinds of index.
    pub columns: Vec<String>,
}

/// Something that hangs on a table or view and must outlive a rebuild.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Attachment {
    /// Names it to users, as in ``index `by_day` ``. The same thing made again gets the same text.
    pub what: String,
    pub role: Role,
    /// The columns that it depends on.
    pub columns: Vec<String>,
    /// Takes it off a table that stays. Empty if that is impossible or pointless.
    pub remove: Vec<String>,
    /// Puts it back after `remove`, or on a new table of the same name. `None` if that cannot be done.
    pub restore: Option<Vec<String>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Role {
    /// An index, or a constraint that is backed by one. Only the former has a name here.
    Index(Option<String>),
    /// Another table's foreign key, under which rows cannot be deleted without harm.
    InboundKey,
    /// Acts on rows as they are written, and so must not see those of a rebuild.
    Trigger,
    /// Any other constraint, or a policy: something that a hook may create too.
    Rule,
    /// A default, a `NOT NULL`, a column's grant or comment: of no use without its column.
    OfColumn,
    /// An owner, the grants, a switch: lost only with the table, and harmless to restore at any time.
    OfTable,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DependentView {
    pub name: TableName,
    /// The columns of the table that it depends on, also through other views. `None` for any.
    pub columns: Option<Vec<String>>,
    /// `None` where views are bound when they are read: those stay in place, and can only be tried.
    pub bound: Option<BoundView>,
}

/// A view that must be dropped before what it reads can change, and created again after.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BoundView {
    pub drop: String,
    /// The statement that creates it is `head`, `query` and `tail` joined.
    pub head: String,
    pub query: String,
    pub tail: String,
    pub attachments: Vec<Attachment>,
}
