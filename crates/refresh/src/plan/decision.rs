//! Whether a model is built or incremented, and why.

use dripstone_engine::{Relation, RelationKind};
use dripstone_model::{ChangeMode, Diagnostic, Incremental, Kind, Model, Strategy};

use super::quoted;
use crate::Request;
use crate::state::{Identity, State};

pub(crate) const OLDER_ROWS: &str = "older rows came from an older definition; --full-refresh rebuilds them";

/// The reason for which a table is computed when there is no other.
pub(crate) const ROUTINE: &str = "its inputs may have changed";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Way {
    /// Replace whatever is there with the full query's result.
    Build,
    /// Write the full query's result into an empty table, where a watermark would be NULL.
    Load,
    Increment,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Decision {
    pub way: Way,
    pub reason: String,
    pub notes: Vec<String>,
    /// The model itself was.
    pub edited: bool,
    /// It was edited, or something upstream whose edits count as its own.
    pub outdated: bool,
}

pub(crate) fn decide(
    model: &Model,
    identity: &Identity,
    stored: Option<&Relation>,
    state: Option<&State>,
    request: &Request,
) -> Result<Decision, Diagnostic> {
    let edited = stored.is_some() && state.is_some_and(|state| state.differs_from(&identity.definition));
    let outdated =
        edited || stored.is_some() && state.is_some_and(|state| state.upstream_differs(identity, model.format));
    let change = if edited { "the definition changed" } else { "a model that it reads was edited" };
    let decision = |way, reason: &str| Decision { way, reason: reason.to_owned(), notes: Vec::new(), edited, outdated };
    let Some(stored) = stored else {
        return Ok(decision(Way::Build, if state.is_some() { "the table was dropped" } else { "first build" }));
    };

    if model.stands_in && state.is_none() {
        return Err(Diagnostic::new(format!("`{}` exists, and local rows would replace it", model.table))
            .hint("drop it, or put `sources` under an environment that this target does not use"));
    }
    let restored = state.is_some_and(|state| state.restored);
    let change_mode =
        if restored || model.manual { Some(ChangeMode::Manual) } else { model.incremental().map(|it| it.change_mode) };
    if outdated && change_mode == Some(ChangeMode::Manual) && !request.full_refresh && !request.keep_history {
        let since = if restored { "the restored rows were written" } else { "the table was last written" };
        return Err(Diagnostic::new(format!("{change} since {since}"))
            .hint("--full-refresh rebuilds the table; --keep-history keeps its rows and carries on"));
    }

    let Kind::Incremental(incremental) = &model.kind else {
        let routine = match model.kind {
            Kind::Table if request.full_refresh => "--full-refresh".to_owned(),
            Kind::Table => ROUTINE.to_owned(),
            _ => format!("a {} is made again by every run", model.kind.name()),
        };
        return Ok(decision(Way::Build, if outdated { change } else { &routine }));
    };
    if stored.kind != RelationKind::Table {
        return Ok(decision(Way::Build, "it was a view"));
    }
    let resets = outdated && change_mode == Some(ChangeMode::Reset) && !request.keep_history;
    let rebuild = if request.full_refresh { Some("--full-refresh") } else { resets.then_some(change) };
    // Without records, there is no telling which partitions the rows came from.
    if model.partitioner.is_some() && !stored.is_empty && !state.is_some_and(|state| state.partitioned) {
        let reason = "the table was not loaded by partition";
        return if incremental.protected {
            Err(Diagnostic::new(format!("{reason}, and is protected")))
        } else {
            Ok(decision(Way::Build, reason))
        };
    }
    if let Some(reason) = rebuild.filter(|_| !incremental.protected) {
        return Ok(decision(Way::Build, reason));
    }

    let mut decision = match state.and_then(|state| state.definition.as_ref()) {
        _ if stored.is_empty => decision(Way::Load, "the table is empty"),
        None => decision(Way::Increment, &format!("adopted the existing table; {}", routine(incremental))),
        Some(_) => decision(Way::Increment, &routine(incremental)),
    };
    if rebuild.is_some() {
        decision.notes.push("the table is protected, so it is not rebuilt".to_owned());
    }
    if decision.way == Way::Increment && (outdated || state.is_some_and(|state| state.mixed)) {
        decision.notes.push(OLDER_ROWS.to_owned());
    }
    Ok(decision)
}

/// What an ordinary increment does.
pub(crate) fn routine(incremental: &Incremental) -> String {
    match &incremental.strategy {
        Strategy::Append | Strategy::Auto => incremental.strategy.name().to_owned(),
        Strategy::Sources => "replace changed partitions".to_owned(),
        Strategy::Merge(merge) if merge.keys.is_empty() => format!("{} merge on whole rows", merge.mode.name()),
        Strategy::Merge(merge) => format!("{} merge on {}", merge.mode.name(), quoted(&merge.keys)),
        Strategy::Window(window) => format!("window on `{}`", window.key),
        Strategy::Partitions(expressions) => format!("replace partitions of {}", quoted(expressions)),
    }
}
