//! Looker's filter expressions. The type of the field decides which grammar applies.

pub mod dates;
pub mod numbers;
pub mod strings;

use dripstone_model::Diagnostic;

use super::Outcome;

/// A row passes if it meets one of `any`, where there is one, and all of `all`.
#[derive(Default)]
struct Terms {
    any: Vec<String>,
    all: Vec<String>,
}

impl Terms {
    fn sql(mut self) -> String {
        if !self.any.is_empty() {
            self.all.insert(0, format!("({})", self.any.join(" OR ")));
        }
        match self.all.len() {
            0 => "TRUE".to_owned(),
            1 => self.all.remove(0),
            _ => format!("({})", self.all.join(" AND ")),
        }
    }
}

pub fn yes_no(sql: &str, expression: &str) -> Outcome<String> {
    let mut terms = Terms::default();
    for term in expression.split(',').map(|term| term.trim().to_lowercase()) {
        match term.as_str() {
            "" => {}
            "yes" | "true" | "-no" => terms.any.push(sql.to_owned()),
            "no" | "false" | "-yes" => terms.any.push(format!("NOT COALESCE({sql}, FALSE)")),
            _ => return Err(Diagnostic::new(format!("`{expression}` is not a yes/no filter")).hint("write Yes or No")),
        }
    }
    Ok(terms.sql())
}
