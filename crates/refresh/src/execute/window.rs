//! Finds the window of one run.

use dripstone_engine::{Column, DataType, Relation};
use dripstone_model::{Diagnostic, Model, Sql, Window};
use jiff::Timestamp;

use super::{Job, Outcome, Work};
use crate::plan::columns::named;
use crate::plan::window::{Range, WindowKey};
use crate::state::State;

pub(super) struct WindowRun {
    /// As SQL.
    pub key: String,
    pub key_type: DataType,
    pub range: Range,
    pub next_clock: Option<Timestamp>,
    pub periods: WindowKey,
    /// The newest stored key that is not in the future.
    pub newest: Option<Timestamp>,
}

impl WindowRun {
    pub(super) fn find(
        work: &mut Work,
        job: &Job,
        window: &Window,
        stored: &Relation,
        state: Option<&State>,
    ) -> Outcome<Self> {
        let (warehouse, model, request) = (work.warehouse, job.model, job.request);
        let periods = match &window.expression {
            Some(expression) => {
                let sql = format!("({expression})");
                let query = Sql::new(
                    format!("SELECT {sql} FROM {} AS _t", work.planner.table(&model.table)),
                    model.origin.clone(),
                );
                let data_type = work.describe(&query)?.remove(0).data_type;
                WindowKey::new(window, sql, &data_type, &warehouse.options.time_zone, model.format, &work.planner)?
            }
            None => {
                let is_new =
                    |error: Diagnostic| error.hint("if the key is new, --full-refresh rebuilds the table with it");
                key_column(work, model, window, &stored.columns).map_err(is_new)?.1
            }
        };
        let now = warehouse.clock();
        let last_clock = state.and_then(|state| state.clock).unwrap_or(now);
        let planner = work.planner;
        let of_late =
            periods.newest_of_late(&planner, &model.table, last_clock).filter(|_| planner.capabilities.bills_reads);
        let mut newest = None;
        for query in of_late.into_iter().chain([periods.newest(&planner, &model.table, last_clock)]) {
            if newest.is_none() {
                newest = work.session.query(&query)?.first().and_then(|row| periods.instant(row));
            }
        }
        let (key, key_type) = (periods.sql.clone(), periods.data_type.clone());
        if request.from.is_none() && request.to.is_none() {
            return Ok(Self {
                key,
                key_type,
                range: periods.back_from(newest),
                next_clock: Some(now),
                periods,
                newest,
            });
        }
        // A backfill may write later periods than any stored. The next run must still start before the gap.
        Ok(Self {
            key,
            key_type,
            range: periods.between(request.from, request.to),
            next_clock: newest.or(Some(Timestamp::UNIX_EPOCH)),
            periods,
            newest,
        })
    }
}

pub(super) fn key_column(
    work: &Work,
    model: &Model,
    window: &Window,
    columns: &[Column],
) -> Result<(Column, WindowKey), Diagnostic> {
    let column = named(columns, &window.key, &model.format.option("increment_key"), "the table")?;
    let zone = &work.warehouse.options.time_zone;
    Ok((
        column.clone(),
        WindowKey::new(window, work.planner.id(&column.name), &column.data_type, zone, model.format, &work.planner)?,
    ))
}
