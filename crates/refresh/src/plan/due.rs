//! Whether `run --due` refreshes a model.

use dripstone_model::{Model, Trigger};
use jiff::{SignedDuration, Timestamp};

use crate::state::{Identity, State};

/// What is known of a model when `run --due` reaches it.
pub(crate) struct Moment<'a> {
    pub identity: &'a Identity,
    /// `None` if it has never run, or its table is gone.
    pub state: Option<&'a State>,
    /// Something that it reads was refreshed in this run.
    pub follows_refresh: bool,
    /// A scheduled model reads it.
    pub is_needed: bool,
    pub now: Timestamp,
    pub is_real_time: bool,
}

/// Why the model is due, if it is.
pub(crate) fn reason(model: &Model, moment: &Moment) -> Option<String> {
    let Moment { identity, now, .. } = *moment;
    let is_scheduled = !model.schedule.triggers.is_empty();
    let follows = !model.schedule.ignores_dependencies;
    let Some((state, last)) = moment.state.and_then(|state| Some((state, state.ran_at?))) else {
        return (is_scheduled || moment.is_needed || follows && moment.follows_refresh)
            .then(|| "not built yet".to_owned());
    };
    if is_scheduled && (state.differs_from(&identity.definition) || state.upstream_differs(identity, model.format)) {
        return Some("edited".to_owned());
    }
    if state.backfilling {
        return Some("its first load was interrupted".to_owned());
    }
    let fired = model.schedule.triggers.iter().find_map(|trigger| match trigger {
        Trigger::Every(interval) => {
            // A job that starts every hour comes a moment early about half the time.
            let slack = if moment.is_real_time {
                (*interval / 100).min(SignedDuration::from_secs(30))
            } else {
                SignedDuration::ZERO
            };
            (now.duration_since(last) >= *interval - slack).then(|| format!("{interval:#} have passed"))
        }
        Trigger::Calendar(calendar) => {
            calendar.next(last).filter(|next| *next <= now).map(|_| format!("scheduled by `{calendar}`"))
        }
        Trigger::Value(_) => (state.triggers != identity.triggers).then(|| "its trigger's value changed".to_owned()),
        Trigger::Once => None,
    });
    // What was refreshed by an earlier run counts too, since this model may have failed then.
    let inputs_changed = moment.follows_refresh || state.inputs != identity.inputs;
    fired.or_else(|| (follows && inputs_changed).then(|| "what it reads was refreshed".to_owned()))
}
