//! Renders an action from the SQL that compiling left behind.

use std::sync::Arc;

use dripstone_model::{Anchor, Context, Definition, Diagnostic, Script, Sql};

use super::action::Action;
use super::config::Type;

// Unicode sets these aside for a program's own use, so no text holds them.
pub const MARKER_START: char = '\u{fdd0}';
const MARKER_END: char = '\u{fdd1}';

/// What `incrementCondition` leaves in the SQL until the window is known.
pub fn marker(expression: &str) -> String {
    format!("{MARKER_START}{expression}{MARKER_END}")
}

pub fn fill_markers(sql: &Sql, context: &Context) -> Sql {
    let mut filled = sql.clone();
    let mut end = sql.text.len();
    while let Some(start) = sql.text[..end].rfind(MARKER_START) {
        if let Some((expression, _)) = sql.text[start + MARKER_START.len_utf8()..end].split_once(MARKER_END) {
            filled.replace(start..start + marker(expression).len(), &context.increment_condition(expression));
        }
        end = start;
    }
    filled
}

pub fn is_blank(sql: &Sql) -> bool {
    sql.text.trim().is_empty()
}

/// Why an action that compiles cannot run.
pub fn obstacle(action: &Action) -> Option<Diagnostic> {
    let needs_query = action.config.kind.is_dataset() || action.config.kind == Type::Assertion;
    let message = match &action.config.unsupported {
        Some(what) => format!("`{}` cannot run: {what} is not supported", action.declared.name),
        None if needs_query && action.queries.full.statements.iter().all(is_blank) => {
            format!("`{}` cannot run: it has no query", action.declared.name)
        }
        None => return None,
    };
    Some(Diagnostic::new(message).at(action.origin.clone()))
}

pub struct Evaluated(pub Arc<Action>);

impl Definition for Evaluated {
    fn render(&self, context: &Context) -> Result<Script, Diagnostic> {
        let Action { config, queries, errors, .. } = &*self.0;
        if let Some(error) = errors.first().cloned().or_else(|| obstacle(&self.0)) {
            return Err(error);
        }
        let later = queries.incremental.as_ref().filter(|_| context.incremental);
        let pass = later.unwrap_or(&queries.full);
        let fill = |list: &[Sql]| -> Vec<Sql> {
            list.iter().filter(|sql| !is_blank(sql)).map(|sql| fill_markers(sql, context)).collect()
        };
        if config.kind == Type::Operations {
            return Ok(Script { before: fill(&pass.statements), ..Script::default() });
        }
        let mut query = pass.statements.first().map(|sql| fill_markers(sql, context));
        if let Some(filter) = queries.filter.as_ref().filter(|filter| later.is_some() && !is_blank(filter)) {
            query = query.map(|query| filtered(query, &fill_markers(filter, context)));
        }
        Ok(Script { before: fill(&pass.before), query, after: fill(&pass.after), ..Script::default() })
    }
}

fn filtered(query: Sql, filter: &Sql) -> Sql {
    // The line breaks keep a trailing comment from swallowing what follows.
    let mut sql = query.wrapped("SELECT * FROM (\n", "\n) AS subquery WHERE ");
    let start = sql.text.len();
    sql.anchors.extend(filter.anchors.iter().map(|anchor| Anchor { offset: start + anchor.offset, ..*anchor }));
    sql.wrapped("", &format!("{}\n", filter.text))
}
