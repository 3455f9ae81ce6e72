//! What happens because time passes: schedules fire, and other programs' runs show up.

use std::sync::PoisonError;
use std::time::{Duration, Instant, SystemTime};

use dripstone_model::Trigger;
use jiff::Timestamp;

use super::{Cause, Order, Service, Snapshot};

const TICK: Duration = Duration::from_millis(250);
/// How often a target that is no file is asked about others' runs, while a page is open.
const SURVEY_INTERVAL: Duration = Duration::from_secs(60);
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// A program that has just written the file may be about to open it again, and must not find it taken.
const STILLNESS: Duration = Duration::from_secs(1);

pub fn tick(service: &Service) {
    let (mut checked_at, mut surveyed_at, mut known_change) = (None, Instant::now(), None);
    let mut is_first = true;
    loop {
        let (snapshot, is_working, is_seen, is_wanted) = {
            let mut board = service.board();
            let is_working = board.jobs.iter().any(|job| job.finished_at.is_none());
            let is_wanted = !is_working && std::mem::take(&mut board.wants_survey) || is_first;
            let is_seen = board.has_viewer();
            (board.snapshot.clone(), is_working, is_seen, is_wanted)
        };
        let change = last_change(&snapshot);
        if is_working {
            // Shows what has gone on for longer than a glimpse.
            service.change(|_| {});
        }
        let is_still =
            change.is_none_or(|at| at.elapsed().is_ok_and(|since| since >= STILLNESS) || at > SystemTime::now());
        let is_news = change != known_change && change != service.board().own_change;
        let is_stale = match snapshot.project.file() {
            _ if service.board().target_error.is_some() => surveyed_at.elapsed() >= RETRY_INTERVAL,
            Some(_) => is_news && is_still || service.board().is_target_busy,
            None => surveyed_at.elapsed() >= SURVEY_INTERVAL,
        };
        if (is_wanted || is_stale && is_seen && !is_working) && service.survey(is_news && !is_first) {
            (surveyed_at, known_change) = (Instant::now(), change);
        }
        is_first = false;

        let now = Timestamp::now();
        if !is_working && is_time_to_look(&snapshot, checked_at, now, service.poll) {
            checked_at = Some(now);
            service.enqueue(Order::refresh(Cause::Schedule, Vec::new(), snapshot.runnable(0..snapshot.names.len())));
        }
        let waited = service.changed.wait_timeout_while(service.board(), TICK, |board| !board.is_stopping);
        if waited.unwrap_or_else(PoisonError::into_inner).0.is_stopping {
            return;
        }
    }
}

/// The file is never opened for this: closing it would give up the engine's lock.
pub fn last_change(snapshot: &Snapshot) -> Option<SystemTime> {
    snapshot.project.file()?.metadata().ok()?.modified().ok()
}

/// Whether to ask what is due. Only the run decides that, so asking too often does no harm.
fn is_time_to_look(snapshot: &Snapshot, last: Option<Timestamp>, now: Timestamp, poll: Duration) -> bool {
    let models = snapshot.models().iter().filter(|model| !model.disabled && model.errors.is_empty());
    let mut triggers = models.flat_map(|model| &model.schedule.triggers);
    let Some(last) = last else {
        return triggers.next().is_some();
    };
    let passed = now.duration_since(last).unsigned_abs();
    triggers.any(|trigger| {
        passed >= poll
            || match trigger {
                Trigger::Every(interval) => passed >= (interval.unsigned_abs() / 10).max(Duration::from_secs(1)),
                Trigger::Calendar(calendar) => calendar.next(last).is_some_and(|next| next <= now),
                Trigger::Value(_) | Trigger::Once => false,
            }
    })
}
