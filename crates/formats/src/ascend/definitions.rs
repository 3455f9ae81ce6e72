//! How each kind of component renders.

use std::sync::Arc;

use dripstone_model::{Context, Definition, Diagnostic, Program, Script, Source, Sql};

use crate::sqlx;

/// A template, rendered ahead for both kinds of run.
pub struct Rendered {
    pub full: Sql,
    pub incremental: Option<Sql>,
    pub is_task: bool,
}

impl Definition for Rendered {
    fn render(&self, context: &Context) -> Result<Script, Diagnostic> {
        let sql = self.incremental.as_ref().filter(|_| context.incremental).unwrap_or(&self.full);
        let sql = sqlx::fill_markers(sql, context);
        Ok(match self.is_task {
            true => Script { before: vec![sql], ..Script::default() },
            false => Script { query: Some(sql), ..Script::default() },
        })
    }
}

pub struct Programmed {
    pub program: Arc<dyn Program>,
    pub source: Source,
    pub fingerprint: String,
}

impl Definition for Programmed {
    fn render(&self, _: &Context) -> Result<Script, Diagnostic> {
        Ok(Script { program: Some(self.program.clone()), source: self.source.clone(), ..Script::default() })
    }

    fn fingerprint(&self) -> Option<String> {
        Some(self.fingerprint.clone())
    }
}

/// A component that compiles but cannot run, so that the rest of its project can.
pub struct Unrunnable(pub Diagnostic);

impl Definition for Unrunnable {
    fn render(&self, _: &Context) -> Result<Script, Diagnostic> {
        Err(self.0.clone())
    }
}
