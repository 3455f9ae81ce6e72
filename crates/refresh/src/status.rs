//! What is known about each model's table.

use dripstone_engine::RelationKind;
use dripstone_model::{Kind, Model, TableName};

use crate::execute::{Outcome, Work};
use crate::plan::decision::OLDER_ROWS;
use crate::plan::reading;
use crate::state::{Kept, PastRun};

#[derive(Debug, Clone)]
pub struct Status {
    pub table: TableName,
    pub kind: &'static str,
    pub exists: bool,
    /// Not counted for views, which would mean running them.
    pub rows: Option<u64>,
    /// Since the last successful run. `None` if there was none.
    pub definition_changed: Option<bool>,
    pub notes: Vec<String>,
    /// What the next run goes by, as names and values.
    pub state: Vec<(&'static str, String)>,
    pub runs: Vec<PastRun>,
    pub kept: Vec<Kept>,
}

pub(crate) fn read(work: &mut Work, models: &[&Model], runs: usize) -> Outcome<Vec<Status>> {
    let (planner, has_state) = (work.planner, work.warehouse.has_state);
    let dialect = planner.spelling.dialect();
    let all_kept = if has_state { Kept::all(work.session)? } else { Vec::new() };
    let mut statuses = Vec::new();
    for model in models {
        let stored = work.session.inspect(&model.table)?;
        let state = work.record(&model.table)?.state.unwrap_or_default();
        let rows = match stored.as_ref().map(|stored| stored.kind) {
            Some(RelationKind::Table) => Some(work.count(&planner.table(&model.table))?),
            _ => None,
        };
        let definition = reading::definition(model, dialect).ok().filter(|_| model.errors.is_empty());
        let changed = state.definition.as_ref().map(|stored| Some(stored) != definition.as_ref());
        let is_incremental = matches!(model.kind, Kind::Incremental(_));
        let notes = [
            (!model.errors.is_empty(), "its file has errors; `dripstone compile` shows them"),
            (model.disabled, "disabled"),
            (is_incremental && stored.is_some() && (state.mixed || changed == Some(true)), OLDER_ROWS),
            (
                state.restored && changed == Some(true),
                "held since a restore: run with --full-refresh or --keep-history",
            ),
        ];
        let facts = [
            ("strategy", model.incremental().map(crate::plan::decision::routine)),
            ("clock", state.clock.filter(|_| is_incremental).map(|clock| format!("{clock:.0}"))),
            (
                "columns",
                stored
                    .as_ref()
                    .map(|it| crate::plan::list(&it.columns, |it| format!("{} {}", it.name, it.data_type.sql))),
            ),
        ];
        statuses.push(Status {
            table: model.table.clone(),
            kind: model.kind.name(),
            exists: stored.is_some(),
            rows,
            definition_changed: changed,
            notes: notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned()).collect(),
            state: facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
            runs: if has_state { PastRun::read(work.session, &planner, &model.table, runs)? } else { Vec::new() },
            kept: all_kept.iter().filter(|kept| kept.table == model.table.folded(dialect)).cloned().collect(),
        });
    }
    Ok(statuses)
}
