//! The views that read a table, in an order in which they can be created again.

use std::collections::{BTreeSet, HashMap};

use dripstone_model::TableName;

use super::{CATALOG_SETTINGS, attachments, choose, json, strings};
use crate::postgres::session::PostgresSession;
use crate::postgres::{SQL, text};
use crate::{Attachment, BoundView, DependentView, Error, Result, Row};

pub(in crate::postgres) fn dependent_views(
    session: &mut PostgresSession,
    table: &TableName,
) -> Result<Vec<DependentView>> {
    let mut pending = session.look(&[&choose(table), CATALOG_SETTINGS], include_str!("views.sql"))?;
    if pending.is_empty() {
        return Ok(Vec::new());
    }
    let ids: Vec<_> = pending.iter().map(|row| text(row, 0)).collect();
    let mut attached = attachments::by_relation(session, &ids)?;

    let mut views = Vec::new();
    let mut columns_of: HashMap<String, Option<BTreeSet<String>>> = HashMap::new();
    while let Some(first) = pending.first().map(name) {
        let sources = |row: &Row| strings(&json(text(row, 7)));
        let is_ready = |row: &mut Row| sources(row).iter().all(|source| columns_of.contains_key(source));
        let ready: Vec<_> = pending.extract_if(.., is_ready).collect();
        if ready.is_empty() {
            return Err(Error::other(format!("the views on `{table}` read each other in a circle, around `{first}`")));
        }
        for row in ready {
            // A view has to go whenever one that it reads does, so it depends on all of that one's columns.
            let own = (text(&row, 9) != "true").then(|| BTreeSet::from_iter(strings(&json(text(&row, 8)))));
            let columns = sources(&row).iter().fold(own, |all, source| Some(&all? | columns_of[source].as_ref()?));
            let bound = Some(bound(&row, attached.remove(text(&row, 0)).unwrap_or_default()));
            views.push(DependentView { name: name(&row), columns: columns.clone().map(Vec::from_iter), bound });
            columns_of.insert(text(&row, 0).to_owned(), columns);
        }
    }
    Ok(views)
}

fn name(row: &Row) -> TableName {
    TableName::new(text(row, 1), text(row, 2))
}

fn bound(row: &Row, attachments: Vec<Attachment>) -> BoundView {
    let (name, keyword, options) = (SQL.table(&name(row)), text(row, 3), text(row, 4));
    BoundView {
        drop: format!("DROP {keyword} {name}"),
        head: format!("CREATE {keyword} {name}{options} AS\n"),
        query: text(row, 5).to_owned(),
        tail: if text(row, 6) == "true" { "" } else { "\nWITH NO DATA" }.to_owned(),
        attachments,
    }
}
