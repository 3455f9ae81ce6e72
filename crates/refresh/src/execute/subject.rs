//! The table that a run writes: as it was before, and what becomes of that.

use dripstone_engine::{Relation, RelationKind};
use dripstone_model::{Kind, Model, Sql, TableName};

use super::query::Query;
use super::{Job, Outcome, Work, build};
use crate::plan::due::{self, Moment};
use crate::state::{Identity, Record, State, own_table};
use crate::{Action, Report};

pub(super) struct Subject<'a> {
    pub job: &'a Job<'a>,
    pub stored: Option<Relation>,
    pub record: Record,
}

impl<'a> Subject<'a> {
    pub(super) fn read(work: &mut Work, job: &'a Job<'a>) -> Outcome<Self> {
        Ok(Self { job, stored: work.session.inspect(&job.model.table)?, record: work.record(&job.model.table)? })
    }

    pub(super) fn state(&self) -> Option<&State> {
        self.record.state.as_ref()
    }

    /// Under `--due`, the report for a model that is not; for one that is, a note that says why.
    pub(super) fn skipped(&self, work: &mut Work) -> Option<Report> {
        let Job { model, identity, request, follows_refresh, is_needed, .. } = *self.job;
        if !request.due {
            return None;
        }
        let has_table = matches!(model.kind, Kind::Table | Kind::View { .. } | Kind::Incremental(_));
        let state = self.state().filter(|_| self.stored.is_some() || !has_table);
        let (now, is_real_time) = (work.warehouse.clock(), work.warehouse.options.now.is_none());
        let reason = due::reason(model, &Moment { identity, state, follows_refresh, is_needed, now, is_real_time });
        work.notes.extend(reason.as_ref().filter(|_| has_table).map(|reason| format!("due: {reason}")));
        let skip = || Report {
            record: Some(self.record.clone()),
            ..Report::new(&model.table, model.kind.name(), Action::Skip, "not due")
        };
        reason.is_none().then(skip)
    }

    /// Makes way for a rebuild: either keeps the table aside with all that describes it, or forgets all that.
    pub(super) fn retire(&self, work: &mut Work, keep: bool) -> Outcome<()> {
        let (planner, options, table) = (work.planner, &work.warehouse.options, &self.job.model.table);
        if !keep {
            return work.run(planner.forget(table, self.state()));
        }
        work.run(planner.keep(table, &self.record, jiff::Timestamp::now(), work.warehouse.clock(), options.keep_for))?;
        let (span, name) = (options.keep_for, &self.job.model.declared.name);
        let span = if span.as_hours() >= 48 { format!("{} days", span.as_hours() / 24) } else { format!("{span:#}") };
        work.notes.push(format!("the old rows are kept for {span}: `dripstone restore {name}` brings them back"));
        Ok(())
    }

    /// Gives the table the rows of one in the state's schema, exactly, and drops that one. `state` describes those rows.
    pub(super) fn replace_with(&self, work: &mut Work, source: &str, state: State) -> Outcome<State> {
        let (planner, source) = (work.planner, own_table(source));
        let plain = Model { kind: Kind::Table, ..self.job.model.clone() };
        let job = Job { model: &plain, ..*self.job };
        let subject = Subject { job: &job, stored: self.stored.clone(), record: self.record.clone() };
        let query = Query::describe(work, Sql::new(format!("SELECT * FROM {}", planner.table(&source)), None))?;
        let (State { comments, indexes, storage, partitioning, .. }, _) =
            build::write(work, &subject, query, false, false)?;
        work.run(
            state
                .partitioned
                .then(|| planner.move_parts(&source, &plain.table))
                .into_iter()
                .chain([planner.drop_own(&source)]),
        )?;
        Ok(State { comments, indexes, storage, partitioning, ..state })
    }

    pub(super) fn is_table(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| stored.kind == RelationKind::Table)
    }

    /// `conclude` for a whole run of the model, after which it is no longer due.
    pub(super) fn conclude_run(&self, work: &mut Work, action: Action, reason: &str, state: State) -> Outcome<Report> {
        let Identity { inputs, triggers, .. } = self.job.identity.clone();
        let state = State { inputs, triggers, ran_at: Some(work.warehouse.clock()), ..state };
        self.conclude_part(work, action, reason, state)
    }

    /// `conclude` for a write by the model itself, whose state says from which definition.
    pub(super) fn conclude_part(&self, work: &mut Work, action: Action, reason: &str, state: State) -> Outcome<Report> {
        let identity = self.job.identity.clone();
        let state = State {
            kind: self.job.model.kind.name().to_owned(),
            definition: Some(identity.definition),
            upstream: identity.upstream,
            restored: false,
            ..state
        };
        self.conclude(work, action, reason, state)
    }

    /// Logs the run with the state that it leaves.
    pub(super) fn conclude(&self, work: &mut Work, action: Action, reason: &str, state: State) -> Outcome<Report> {
        let (table, kind): (&TableName, _) = (&self.job.model.table, self.job.model.kind.name());
        let record = Record { sequence: self.record.sequence + 1, state: Some(state) };
        let report = Report {
            counts: std::mem::take(&mut work.counts),
            notes: std::mem::take(&mut work.notes),
            ..Report::new(table, kind, action, reason)
        };
        work.log(&report, &record)?;
        Ok(Report { record: Some(record), ..report })
    }
}
