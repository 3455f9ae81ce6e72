//! What a table gets besides its rows: comments, indexes and storage options. Each is written only when it changes.

use std::collections::BTreeMap;

use dripstone_engine::{Column, Family, RelationKind, StoredIndex};
use dripstone_model::{Docs, Index, Layout, TableName, tokens};

use super::columns::position;
use super::rebuild::Shape;
use super::{Planner, Step};
use crate::state::State;

fn digest(value: &impl serde::Serialize) -> String {
    tokens::digest(&serde_json::to_string(value).unwrap_or_default())
}

pub(crate) fn partitioning_digest(layout: &Layout) -> Option<String> {
    layout.partitioning.as_ref().map(digest)
}

impl Planner {
    pub(crate) fn comments(&self, shape: &Shape, docs: &Docs, state: &mut State) -> Vec<Step> {
        if self.capabilities.documents {
            let paths =
                docs.columns.iter().map(|doc| doc.path.join(".")).chain(docs.description.iter().map(|_| String::new()));
            let formerly = std::mem::replace(&mut state.comments, paths.map(|path| (path, String::new())).collect());
            let is_needed = !formerly.is_empty() || !state.comments.is_empty();
            let document = || Step::Document(shape.table.clone(), docs.clone(), formerly.into_keys().collect());
            return is_needed.then(document).into_iter().collect();
        }
        // The table's own comment goes under the empty name.
        let mut wanted: BTreeMap<String, &str> =
            docs.description.iter().map(|text| (String::new(), text.as_str())).collect();
        for doc in docs.columns.iter().filter(|doc| !doc.description.is_empty()) {
            if let Some(at) = position(shape.columns, &doc.path.join(".")) {
                wanted.insert(shape.columns[at].name.clone(), &doc.description);
            }
        }
        let digests: BTreeMap<_, _> = wanted.iter().map(|(name, text)| (name.clone(), tokens::digest(text))).collect();
        let written = std::mem::replace(&mut state.comments, digests);

        let exists = |name: &str| name.is_empty() || shape.columns.iter().any(|column| column.name == name);
        let cleared = written.keys().filter(|name| !wanted.contains_key(*name) && exists(name));
        let changed = wanted.iter().filter(|(name, _)| written.get(*name) != state.comments.get(*name));
        let table = self.table(shape.table);
        let comment = |(name, text): (&String, String)| match name.as_str() {
            "" => Step::run(format!("COMMENT ON {} {table} IS {text}", shape.kind.keyword())),
            name => Step::run(format!("COMMENT ON COLUMN {table}.{} IS {text}", self.id(name))),
        };
        let cleared = cleared.map(|name| (name, "NULL".to_owned()));
        cleared.chain(changed.map(|(name, text)| (name, self.literal(text)))).map(comment).collect()
    }

    /// `lookup` are the columns by which increments find rows.
    pub(crate) fn indexes(
        &self,
        shape: &Shape,
        prefix: &str,
        lookup: &[Column],
        stored: &[StoredIndex],
        state: &mut State,
    ) -> Vec<Step> {
        if !self.capabilities.layouts || shape.kind == RelationKind::View {
            return Vec::new();
        }
        let dialect = self.spelling.dialect();
        let table = &shape.table.name;
        let mut wanted = BTreeMap::new();
        for index in &shape.layout.indexes {
            let ending = if index.unique { "key" } else { "idx" };
            let mut name = index
                .name
                .as_ref()
                .map(|name| format!("{prefix}{name}"))
                .unwrap_or_else(|| format!("{table}_{}_{ending}", index.columns.join("_")));
            if wanted.contains_key(&dialect.fit_name(&name)) {
                name = format!("{name}_{}", &digest(index)[..8]);
            }
            wanted.insert(dialect.fit_name(&name), index.clone());
        }

        let sortable = |column: &&Column| {
            !matches!(column.data_type.family, Family::Json | Family::Other { comparable: false })
                && self.spelling.key("x", &column.data_type) == "x"
        };
        let columns: Vec<_> = lookup.iter().filter(sortable).map(|column| column.name.clone()).take(32).collect();
        let serves = |index: &[String]| index.starts_with(&columns);
        let is_plain =
            |index: &&Index| index.predicate.is_none() && index.method.as_deref().is_none_or(|it| it == "btree");
        let served = wanted.values().filter(is_plain).any(|index| serves(&index.columns))
            || stored.iter().any(|index| !state.indexes.contains_key(&index.name) && serves(&index.columns));
        if state.built && !columns.is_empty() && !served {
            let name = dialect.fit_name(&format!("{table}_key_{}", &digest(&(table, &columns))[..8]));
            let is_text = |column: &&Column| column.data_type.family == Family::Text(None);
            let hashed =
                lookup.iter().find(is_text).filter(|_| state.long_keys).map(|column| vec![column.name.clone()]);
            let method = hashed.as_ref().map(|_| "hash".to_owned());
            wanted.insert(name, Index { columns: hashed.unwrap_or(columns), method, ..Index::default() });
        }

        let made =
            std::mem::replace(&mut state.indexes, wanted.iter().map(|(name, it)| (name.clone(), digest(it))).collect());
        let outdated = |name: &String| made.contains_key(name) && made.get(name) != state.indexes.get(name);
        let drop = stored.iter().filter(|index| outdated(&index.name)).map(|index| {
            format!("DROP INDEX {}", self.table(&TableName { name: index.name.clone(), ..shape.table.clone() }))
        });
        let missing =
            wanted.iter().filter(|(name, _)| outdated(name) || !stored.iter().any(|index| index.name == **name));
        drop.chain(missing.map(|(name, index)| self.spelling.create_index(shape.table, name, index)))
            .map(Step::run)
            .collect()
    }

    /// Asked for on every run, but the engine takes its lock only if the switch is off.
    pub(crate) fn row_security(&self, shape: &Shape) -> Option<Step> {
        let wanted = shape.layout.row_security && shape.kind == RelationKind::Table;
        self.spelling.enable_row_security(shape.table).filter(|_| wanted).map(Step::run)
    }

    /// What `State::storage` is for a relation of this shape.
    pub(crate) fn storage_of(&self, kind: RelationKind, layout: &Layout) -> Option<String> {
        let Layout { fillfactor, unlogged, tablespace, .. } = layout;
        let asked = fillfactor.is_some() || *unlogged || tablespace.is_some();
        let clauses = Some(self.spelling.layout_clauses(kind, layout)).filter(|clauses| !clauses.is_empty());
        clauses.or(asked.then(|| digest(&(fillfactor, unlogged, tablespace))))
    }

    /// `is_new` says that the table was just created with them.
    pub(crate) fn storage(&self, shape: &Shape, is_new: bool, state: &mut State) -> Vec<Step> {
        let formerly = std::mem::replace(&mut state.storage, self.storage_of(shape.kind, shape.layout));
        if is_new || formerly == state.storage || shape.kind != RelationKind::Table {
            return Vec::new();
        }
        let options = self.spelling.alter_options(shape.table, shape.layout, &formerly.unwrap_or_default());
        self.spelling.alter_storage(shape.table, shape.layout).into_iter().chain(options).map(Step::run).collect()
    }
}
