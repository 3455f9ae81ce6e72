//! Marks the SQL that has to be translated. That happens when it runs, and so only for the models that are selected.

use std::sync::Arc;

use dripstone_model::{Context, Definition, Diagnostic, Dialect, Format, Model, Script, Trigger, UnitTest};

use crate::Settings;

struct Foreign(Arc<dyn Definition>, Dialect);

impl Definition for Foreign {
    fn render(&self, context: &Context) -> Result<Script, Diagnostic> {
        let mut script = self.0.render(context)?;
        let all = script.before.iter_mut().chain(&mut script.query).chain(&mut script.after);
        all.for_each(|sql| sql.dialect = Some(self.1));
        Ok(script)
    }

    fn fingerprint(&self) -> Option<String> {
        self.0.fingerprint()
    }
}

impl Settings {
    /// The project's dialect, if it is translated for the target.
    pub(crate) fn foreign_dialect(&self) -> Option<Dialect> {
        self.dialect.foreign_to(self.target.dialect())
    }

    /// How a name or a text is written into the project's SQL.
    pub(crate) fn quoting(&self) -> Dialect {
        self.foreign_dialect().unwrap_or(self.target.dialect())
    }
}

/// Rill's SQL is always the target's, and of Ascend's components only those in SQL are marked, as they are read.
pub fn mark(settings: &Settings, models: &mut [Model], tests: &mut [UnitTest]) {
    let Some(dialect) = settings.foreign_dialect() else { return };
    for model in models.iter_mut().filter(|model| matches!(model.format, Format::Sqlx | Format::LookMl)) {
        model.definition = Arc::new(Foreign(Arc::clone(&model.definition), dialect));
        for trigger in &mut model.schedule.triggers {
            if let Trigger::Value(query) = trigger {
                query.dialect = Some(dialect);
            }
        }
    }
    for test in tests {
        let all = test.before.iter_mut().chain([&mut test.actual, &mut test.expected]);
        all.for_each(|sql| sql.dialect = Some(dialect));
    }
}
