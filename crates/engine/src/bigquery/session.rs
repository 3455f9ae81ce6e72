//! A run's statements share one of BigQuery's sessions, so that variables and temporary functions reach the query.
//!
//! A transaction takes no DDL, so it starts only with the first change to a lasting table's rows, and ends where DDL
//! must come. Bookkeeping is held back and sent with the commit.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use dripstone_model::{Docs, Layout, TableName, tokens};

use super::catalog::{self, Table};
use super::guard::Guards;
use super::job::{Job, number};
use super::link::{Link, Redo};
use super::schema::Schema;
use super::statement::{Kind, Statement};
use super::turns::Turn;
use super::{SQL, STATE, Shared, docs, rows};
use crate::{
    Access, Attachment, Changed, Column, DependentView, Error, ErrorKind, Publication, Readable, Relation, Result, Row,
    RowSink, Session, Usage, Waiting,
};

const REPARTITIONED: &str = "Cannot replace a table with a different partitioning spec";

pub(super) struct BigQuerySession {
    link: Link,
    /// From `begin` until `commit` or `rollback`.
    unit: Option<Unit>,
    /// The session's temporary tables, in lower case.
    temporary: Vec<String>,
    /// The session has variables or the like, which a dry run would not see.
    has_names: bool,
    /// The last unit left some behind, which the next may declare again.
    is_used: bool,
    guards: Guards,
}

#[derive(Default)]
struct Unit {
    tables: Vec<TableName>,
    turn: Option<Turn>,
    /// The session had names before, which are a user's own to keep.
    had_names: bool,
    in_transaction: bool,
    /// Some change has been committed, so it cannot be run again from the start.
    has_settled: bool,
    /// A job was lost sight of.
    is_unsettled: bool,
    bookkeeping: Vec<String>,
    scratch_drops: Vec<String>,
    /// Tidying that cannot be in the transaction, and can wait for its end.
    afterwards: Vec<String>,
    documents: Vec<docs::Change>,
    /// Bookkeeping that has gone with a build already, and will be asked for again.
    done: Vec<String>,
    imports: Vec<TableName>,
}

impl BigQuerySession {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let (link, guards) = (Link::new(shared), Guards::default());
        Self { link, unit: None, temporary: Vec::new(), has_names: false, is_used: false, guards }
    }

    fn in_transaction(&self) -> bool {
        self.unit.as_ref().is_some_and(|unit| unit.in_transaction)
    }

    fn send(&mut self, sql: &str, redo: Redo) -> Result<Job> {
        let outcome = self.link.run(sql, redo);
        let Some(unit) = &mut self.unit else { return outcome };
        outcome.map_err(|error| {
            unit.is_unsettled |= error.kind == ErrorKind::Unsettled;
            if error.may_retry() && unit.has_settled { Error { kind: ErrorKind::Other, ..error } } else { error }
        })
    }

    /// A write must be in a session that the turn names, so that whoever takes over can stop it.
    fn prepare_to_write(&mut self) -> Result<()> {
        self.link.wants_session = true;
        if self.unit.as_ref().is_none_or(|unit| unit.turn.is_none()) {
            return Ok(());
        }
        if self.link.session.is_none() {
            self.send("SELECT 1", Redo::Job)?;
        }
        let turn = self.unit.as_ref().and_then(|unit| unit.turn.as_ref());
        turn.zip(self.link.session.as_ref()).map_or(Ok(()), |(turn, session)| turn.announce(session))
    }

    fn open_transaction(&mut self) -> Result<()> {
        self.prepare_to_write()?;
        if let Some(Unit { in_transaction: in_transaction @ false, .. }) = &mut self.unit {
            *in_transaction = true;
            self.send("BEGIN TRANSACTION", Redo::Transaction)?;
        }
        Ok(())
    }

    /// Commits all so far in one job.
    fn settle(&mut self, drops_scratch: bool) -> Result<()> {
        let Some(unit) = self.unit.as_mut().filter(|unit| unit.in_transaction || !unit.bookkeeping.is_empty()) else {
            return Ok(());
        };
        let mut script = std::mem::take(&mut unit.bookkeeping);
        script.extend(if drops_scratch { std::mem::take(&mut unit.scratch_drops) } else { Vec::new() });
        let (is_lone, was_open) = (script.len() == 1 && !unit.in_transaction, unit.in_transaction);
        self.prepare_to_write()?;
        if !is_lone {
            script.splice(..0, (!was_open).then(|| "BEGIN TRANSACTION".to_owned()));
            script.push("COMMIT TRANSACTION".to_owned());
        }
        self.unit.iter_mut().for_each(|unit| unit.in_transaction = !is_lone);
        self.send(&script.join(";\n"), if is_lone { Redo::Job } else { Redo::Commit })?;
        self.unit.iter_mut().for_each(|unit| (unit.in_transaction, unit.has_settled) = (false, true));
        Ok(())
    }

    /// Runs a statement where it belongs, followed in the same job by `rest`.
    fn perform(&mut self, statement: &Statement, sql: &str, rest: &str) -> Result<Job> {
        if statement.returns() {
            return Err(Error::new(ErrorKind::Other, "RETURN cannot skip the statements that follow this one")
                .with_hint("put them in an IF, or all in one BEGIN … END with a label to LEAVE"));
        }
        let kind = statement.kind(&self.temporary);
        match kind {
            Kind::Local => self.link.wants_session |= !statement.is_query(),
            Kind::Dml => self.open_transaction()?,
            Kind::Apart => {
                self.settle(false)?;
                self.prepare_to_write()?;
                self.unit.iter().for_each(|_| self.make_dataset(statement));
            }
        }
        if self.unit.as_ref().is_some_and(|unit| !unit.bookkeeping.is_empty()) && statement.reads_bookkeeping() {
            self.open_transaction()?;
            let held = self.unit.as_mut().map(|unit| std::mem::take(&mut unit.bookkeeping)).unwrap_or_default();
            self.send(&held.join(";\n"), Redo::Transaction)?;
        }
        let redo = match self.in_transaction() {
            true => Redo::Transaction,
            false if statement.is_atomic() => Redo::Job,
            false => Redo::Nothing,
        };
        let is_own = statement.is_query() || statement.is_dripstones();
        self.has_names |= !is_own && (kind == Kind::Local || !statement.is_atomic());
        // A script may fail after it has changed something.
        self.unit.iter_mut().for_each(|unit| unit.has_settled |= kind == Kind::Apart && !statement.is_atomic());
        let job = self.send(&format!("{sql}{rest}"), redo)?;
        self.unit.iter_mut().for_each(|unit| unit.has_settled |= kind == Kind::Apart && !is_own);
        self.temporary.extend(statement.temporary_table());
        Ok(job)
    }

    /// The run creates the datasets of the target's project before it starts, but no other's.
    fn make_dataset(&self, statement: &Statement) {
        let shared = &self.link.shared;
        if let [project, dataset, _] = statement.created().split('.').collect::<Vec<_>>()[..]
            && project != shared.api.config.project
            && shared.api.on_dataset(Some(project), dataset).send().is_err()
        {
            // If it cannot be made, the statement's own error says that it is missing.
            _ = shared.create_dataset(Some(project), dataset);
        }
    }

    fn table(&self, name: &TableName) -> Result<Option<Table>> {
        Table::get(&self.link.shared.api, name)
    }

    /// Swaps in a table, with the bookkeeping that hangs on it, in one job that goes on if this process does not.
    fn build(&mut self, write: &Publication) -> Result<()> {
        let statement = Statement::new(write.sql);
        self.settle(false)?;
        self.prepare_to_write()?;
        let then =
            write.then.iter().map(|sql| Ok(format!(";\n{}", self.lift(sql, false)?))).collect::<Result<String>>()?;
        let sql = self.lift(write.sql, false)?;
        let before = self.table(write.table)?;
        self.make_dataset(&statement);
        let mut outcome =
            self.send(&format!("{sql}\n{then}"), if statement.is_atomic() { Redo::Transaction } else { Redo::Nothing });
        if outcome.as_ref().is_err_and(|error| error.message.contains(REPARTITIONED)) {
            // BigQuery has no one statement for this. The old table goes only once the new one is whole.
            let next = TableName { name: format!("{}_dripstone_next", write.table.name), ..write.table.clone() };
            let (old, next, name) = (SQL.table(write.table), SQL.table(&next), SQL.identifier(&write.table.name));
            let create = sql.replacen(&old, &next, 1);
            let script = format!(
                "DROP TABLE IF EXISTS {next};\n{create}\n;\nDROP TABLE {old};\nALTER TABLE {next} RENAME TO {name}{then}"
            );
            let hint = format!("if {old} is gone, its new rows are in {next}");
            outcome =
                self.send(&script, Redo::Commit).map_err(|error| Error { position: None, ..error.with_hint(hint) });
        }
        match outcome {
            Err(error) if error.kind == ErrorKind::Unsettled || then.is_empty() => return Err(error),
            Err(error) if !self.was_replaced(write.table, before.as_ref())? => return Err(error),
            Err(_) => {
                let unrecorded = |error: Error| {
                    Error::new(
                        ErrorKind::Unsettled,
                        format!("the table was replaced, but that could not be recorded: {error}"),
                    )
                };
                self.send(&then[2..], Redo::Commit).map_err(unrecorded)?;
            }
            Ok(_) => {}
        }
        self.unit.iter_mut().for_each(|unit| (unit.has_settled, unit.done) = (true, write.then.to_vec()));
        Ok(())
    }

    fn was_replaced(&self, name: &TableName, before: Option<&Table>) -> Result<bool> {
        Ok(self.table(name)?.is_some_and(|now| before.is_none_or(|before| before.identity() != now.identity())))
    }

    fn finish(&mut self, outcome: Result<()>) -> Result<()> {
        let Some(unit) = self.unit.take() else { return outcome };
        self.is_used |= self.has_names && !unit.had_names;
        let ended = if unit.in_transaction || unit.is_unsettled { self.end_session(true) } else { Ok(()) };
        for table in &unit.imports {
            // It expires by itself.
            _ = self.link.shared.api.on_table("DELETE", table, "").send_once();
        }
        // A session that may yet commit keeps the turn, until another run has made sure that it cannot.
        unit.turn.filter(|_| ended.is_ok()).into_iter().for_each(Turn::release);
        self.link.wants_session = false;
        outcome.and(ended)
    }

    fn end_session(&mut self, surely: bool) -> Result<()> {
        self.temporary.clear();
        (self.has_names, self.is_used) = (false, false);
        self.link.end(surely)
    }

    fn tidy(&mut self) -> Result<()> {
        let Some(unit) = &mut self.unit else { return Ok(()) };
        let (statements, documents) = (std::mem::take(&mut unit.afterwards), std::mem::take(&mut unit.documents));
        let late = |error: Error| {
            Error::new(ErrorKind::Unsettled, error.message)
                .with_hint("the rows were written: this comes after the commit")
        };
        documents.iter().try_for_each(|change| change.apply(&self.link.shared.api)).map_err(late)?;
        statements.iter().try_for_each(|sql| self.send(sql, Redo::Job).map(drop)).map_err(late)
    }

    fn lift(&mut self, sql: &str, is_own: bool) -> Result<String> {
        self.guards.lift(&self.link.shared.api, sql, is_own)
    }

    fn select(&mut self, sql: &str) -> Result<Job> {
        let sql = self.lift(sql, true)?;
        self.perform(&Statement::new(&sql), &sql, "")
    }
}

/// As a label's value must be.
fn label(name: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c.to_ascii_lowercase() } else { '_' };
    name.chars().map(allowed).take(63).collect()
}

impl Session for BigQuerySession {
    fn begin(&mut self, tables: &[TableName], waiting: Waiting) -> Result<()> {
        if self.is_used {
            self.end_session(false)?;
        }
        let take = || Turn::take(&self.link.shared, tables, self.link.session.as_deref(), waiting);
        let turn =
            (!tables.is_empty() && self.link.shared.options.access == Access::Write).then(take).transpose()?.flatten();
        self.link.labels = tables.iter().take(1).map(|table| ("dripstone_table", label(&table.to_string()))).collect();
        self.link.wants_session = !tables.is_empty();
        self.unit = Some(Unit { tables: tables.to_vec(), turn, had_names: self.has_names, ..Unit::default() });
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let outcome = self.settle(true).and_then(|()| self.tidy());
        self.finish(outcome)
    }

    fn rollback(&mut self) -> Result<()> {
        self.finish(Ok(()))
    }

    fn undo_for_ddl(&mut self) -> Result<bool> {
        let Some(unit) = self.unit.as_mut().filter(|unit| unit.in_transaction && !unit.has_settled) else {
            return Ok(false);
        };
        unit.bookkeeping.clear();
        self.send("ROLLBACK TRANSACTION", Redo::Transaction)?;
        self.unit.iter_mut().for_each(|unit| unit.in_transaction = false);
        Ok(true)
    }

    fn execute(&mut self, sql: &str) -> Result<u64> {
        if let Some(done) = self.unit.as_mut().map(|unit| &mut unit.done)
            && let Some(at) = done.iter().position(|done| done == sql)
        {
            done.remove(at);
            return Ok(0);
        }
        let statement = Statement::new(sql);
        // A user's query that is being staged has been described, which it would not survive without its filter.
        let sql = &self.lift(&catalog::whole_copy(&self.link.shared.api, sql)?, statement.creates_table())?;
        if let Some(unit) = &mut self.unit {
            let queue = if statement.drops_scratch() {
                unit.scratch_drops.retain(|other| other != sql);
                Some(&mut unit.scratch_drops)
            } else if statement.prunes_runs()
                || statement.can_wait() && (unit.in_transaction || !unit.bookkeeping.is_empty())
            {
                Some(&mut unit.afterwards)
            } else {
                statement.is_bookkeeping().then_some(&mut unit.bookkeeping)
            };
            if let Some(queue) = queue {
                queue.push(sql.to_owned());
                return Ok(0);
            }
        }
        if let Some(table) = statement.temporary_table().filter(|_| statement.is_dripstones()) {
            let job = self.perform(
                &statement,
                sql,
                &format!("\n;\nSELECT count(*) FROM {}", table.replacen("_session", "_SESSION", 1)),
            )?;
            return Ok(self
                .link
                .rows(&job)?
                .concat()
                .into_iter()
                .flatten()
                .find_map(|count| count.parse().ok())
                .unwrap_or(0));
        }
        Ok(number(self.perform(&statement, sql, "")?.statistic("numDmlAffectedRows")).unwrap_or(0))
    }

    fn change(&mut self, _table: &str, sql: &str) -> Result<Changed> {
        let sql = self.lift(sql, false)?;
        Ok(self.perform(&Statement::new(&sql), &sql, "")?.changed())
    }

    fn publish(&mut self, write: &Publication) -> Result<Changed> {
        self.build(write)?;
        let table = self.table(write.table).ok().flatten().inspect(|table| self.guards.note(write.table, table));
        Ok(Changed { inserted: table.and_then(|table| table.rows()).unwrap_or(0), ..Changed::default() })
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        let job = self.select(sql)?;
        self.link.rows(&job)
    }

    fn attempt(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.query(sql)
    }

    fn read(&mut self, sql: &str, sink: &mut dyn RowSink) -> Result<()> {
        let statement = Statement::new(sql);
        let job = self.perform(&statement, sql, "")?;
        // Other statements answer with their table's columns, and no rows.
        match job.statistic("statementType").as_str() {
            Some("SELECT") => self.link.read(&job, sink),
            Some("SCRIPT") if statement.may_answer() => self.link.read(&job, sink),
            _ => Ok(()),
        }
    }

    fn describe(&mut self, query: &str) -> Result<Vec<Column>> {
        const HEAD: &str = "SELECT * FROM (\n";
        let query = &self.lift(query, query.contains(" AS _dripstone_"))?;
        if !self.has_names
            && !self.temporary.iter().any(|name| query.to_lowercase().contains(name.trim_start_matches("_session.")))
        {
            let job = self.link.dry_run(query)?;
            if job.statistic("statementType") != "SELECT" {
                return Err(Error::new(ErrorKind::Statement, "this must be a query"));
            }
            return Ok(serde_json::from_value::<Schema>(job.statistic("schema").clone()).unwrap_or_default().columns());
        }
        let (sql, mut columns) = (format!("{HEAD}{query}\n) LIMIT 0"), Vec::new());
        let job = self.perform(&Statement::new(&sql), &sql, "").map_err(|error| error.within(HEAD))?;
        self.link.pages(&job, &mut |page, _| {
            columns = page.schema.columns();
            false
        })?;
        Ok(columns)
    }

    fn estimate(&mut self, script: &str) {
        let bytes = self.link.dry_run(script).ok().and_then(|job| number(job.statistic("totalBytesProcessed")));
        self.link.usage += Usage { bytes_estimated: bytes, ..Usage::default() };
    }

    fn take_usage(&mut self) -> Usage {
        std::mem::take(&mut self.link.usage)
    }

    fn schemas(&mut self) -> Result<Vec<String>> {
        catalog::datasets(&self.link.shared.api, &self.link.shared.options.schemas)
    }

    fn inspect(&mut self, name: &TableName) -> Result<Option<Relation>> {
        let Some(table) = self.table(name)? else { return Ok(None) };
        self.guards.note(name, &table);
        let mut relation = table.relation();
        // Statistics know nothing of an open transaction, or of rows that were just streamed.
        let is_counted =
            self.link.shared.api.config.trusts_statistics && !self.in_transaction() && !table.is_streaming();
        if table.is_stored() && !is_counted {
            relation.is_empty = self.query(&format!("SELECT 1 FROM {} LIMIT 1", SQL.table(name)))?.is_empty();
        }
        Ok(Some(relation))
    }

    fn inherited_layout(&mut self, name: &TableName, wanted: &Layout) -> Result<Option<Layout>> {
        Ok(self.table(name)?.map(|table| table.inherited(wanted)))
    }

    fn readable(&mut self, name: &TableName) -> Result<Option<(TableName, Readable)>> {
        let api = &self.link.shared.api;
        let name = TableName { schema: name.schema.clone().or(api.config.dataset.clone()), ..name.clone() };
        if name.name.contains(['*', '$', '@']) {
            return Ok(Some((name, Readable::Opaque("stands for tables that may come and go"))));
        }
        let table = name.schema.as_ref().map(|_| self.table(&name)).transpose()?.flatten();
        Ok(table.map(|table| (name, table.readable(api))))
    }

    fn version(&mut self, name: &TableName) -> Result<Option<String>> {
        let api = &self.link.shared.api;
        if !api.config.trusts_statistics || self.in_transaction() {
            return Ok(None);
        }
        self.table(name)?.map_or(Ok(None), |table| table.version(api))
    }

    fn attachments(&mut self, name: &TableName) -> Result<Vec<Attachment>> {
        self.table(name)?.map_or(Ok(Vec::new()), |table| table.attachments(&self.link.shared.api))
    }

    /// Views are bound when they are read, and only a scan of every dataset's would find them.
    fn dependent_views(&mut self, _: &TableName) -> Result<Vec<DependentView>> {
        Ok(Vec::new())
    }

    fn tables_read(&mut self, query: &str) -> Result<Vec<TableName>> {
        catalog::tables_read(&self.link.shared.api, query, &self.temporary)
    }

    fn document(&mut self, table: &TableName, docs: &Docs, formerly: &[String]) -> Result<()> {
        let change = docs::Change { table: table.clone(), docs: docs.clone(), formerly: formerly.to_vec() };
        match &mut self.unit {
            Some(unit) if unit.in_transaction => unit.documents.push(change),
            _ => change.apply(&self.link.shared.api)?,
        }
        Ok(())
    }

    fn import(&mut self, embedded_query: &str, scratch: &str) -> Result<String> {
        let mut rows = rows::Import::new(&self.link, embedded_query)?;
        let unit = self.unit.as_mut().ok_or_else(|| Error::other("rows can be imported only within a transaction"))?;
        // A transaction sees no table that is younger than itself.
        if !unit.in_transaction {
            let beside = unit.tables.first().filter(|_| unit.turn.is_none()).and_then(|table| table.schema.clone());
            let name = format!("{scratch}_{}", tokens::digest(&fastrand::u128(..).to_string()));
            let table = TableName::new(beside.unwrap_or(STATE.to_owned()), name);
            if self.link.shared.options.access != Access::Read && rows.create(&self.link, &table)? {
                unit.imports.push(table.clone());
                return rows.load(&mut self.link, &table);
            }
        }
        rows.insert(scratch, &mut |sql| self.perform(&Statement::new(sql), sql, "").map(drop))
    }

    fn export(&mut self, query: &str, file: &Path) -> Result<Option<String>> {
        let job = self.select(query)?;
        rows::export(&self.link, &job, file).map(Some)
    }

    fn interrupter(&self) -> Arc<dyn Fn() + Send + Sync> {
        let interrupted = Arc::clone(&self.link.interrupted);
        Arc::new(move || interrupted.store(true, Ordering::SeqCst))
    }
}

impl Drop for BigQuerySession {
    fn drop(&mut self) {
        _ = self.finish(Ok(()));
    }
}
