//! What a view's rows come from, and whole statements with the derived tables that they need inlined.

use std::sync::Arc;

use dripstone_model::tokens::{self, Token};

use super::{Compiler, Place, Purpose, Request};
use crate::lookml::comments::Comments;
use crate::lookml::draft::{Hole, plain};
use crate::lookml::syntax::Node;
use crate::lookml::table::persistence;
use crate::lookml::{Outcome, is_word};

impl Compiler<'_> {
    /// What stands for the view in a `FROM` clause.
    pub(super) fn table(&mut self, place: &Place) -> Outcome<String> {
        let view = &place.view;
        self.basis.add_fact(format!("view {}", view.text));
        match (view.get("derived_table"), view.sql("sql_table_name")) {
            (Some(derived), _) if persistence(derived).is_some() => Ok(self.marks.hole(Hole::Table(view.text.clone()))),
            (Some(derived), _) => self.inline(derived, place),
            (None, Some(name)) => {
                self.basis.add(&view.text, name);
                self.expanding(view.text.clone(), |this| this.sql(name, place))
            }
            (None, None) => Ok(self.marks.place(&view.at.file, view.at.line) + &self.speller.name(&view.text)),
        }
    }

    /// Adds a derived table that is not stored to the `WITH` clause, and gives its name there.
    fn inline(&mut self, derived: &Arc<Node>, place: &Place) -> Outcome<String> {
        let key = (place.alias.clone(), place.view.text.clone());
        if let Some(name) = self.query.inlined.get(&key) {
            return Ok(name.clone());
        }
        self.basis.add(&place.view.text, derived);
        let sql = self.with_purpose(Purpose::Ordinary, |this| {
            this.expanding(place.view.text.clone(), |this| match derived.get("explore_source") {
                Some(source) => Ok(this.select(&Request::of_native_table(source)?, true)?.sql),
                None => this.sql(derived.required("sql")?, place).map(|sql| this.self_contained(&sql)),
            })
        })?;

        // Templated filters can give one view several meanings in a statement.
        let mut name = self.speller.name(&place.view.text);
        for number in 2.. {
            match self.common.iter().find(|(known, _)| *known == name) {
                Some((_, known)) if *known == sql => break,
                Some(_) => name = self.speller.name(&format!("{}_{number}", place.view.text)),
                None => self.common.push((name.clone(), sql.clone())),
            }
        }
        self.query.inlined.insert(key, name.clone());
        Ok(name)
    }

    /// A statement that a user wrote in this view.
    pub fn statement(&mut self, node: &Node, place: &Place, purpose: Purpose) -> Outcome<String> {
        let sql = self.with_purpose(purpose, |this| this.sql(node, place))?;
        if plain(&sql).trim().is_empty() {
            return Err(node.error(format!("`{}` is empty", node.key)));
        }
        let Some(with) = self.take_with_clause() else { return Ok(sql) };
        let start = if purpose == Purpose::Step { self.query_start(&sql) } else { Some(0) };
        let (head, query) = sql.split_at(start.ok_or_else(|| {
            node.error("only a statement that ends in a query can read a derived table that is not persistent")
        })?);
        Ok(format!("{head}{with}SELECT * FROM (\n{}\n) AS derived", self.self_contained(query)))
    }

    /// Empties the clause for the next statement.
    pub fn take_with_clause(&mut self) -> Option<String> {
        self.query.inlined.clear();
        let tables: Vec<_> = self.common.drain(..).map(|(name, sql)| format!("{name} AS (\n{sql}\n)")).collect();
        (!tables.is_empty()).then(|| format!("WITH {}\n", tables.join(",\n")))
    }

    /// Where the query of `CREATE … AS` or `INSERT` starts, with any bracket around it.
    fn query_start(&self, statement: &str) -> Option<usize> {
        let (lower, mut comments, mut read) = (statement.to_ascii_lowercase(), Comments::new(self.speller.0), 0);
        let first = lower.match_indices(['s', 'w']).map(|(start, _)| start).find(|&start| {
            comments.read(&lower[std::mem::replace(&mut read, start)..start]);
            let word = lower[start..].split(|c| !is_word(c)).next();
            !lower[..start].ends_with(is_word) && matches!(word, Some("select" | "with")) && !comments.is_inside()
        })?;
        let bracket = statement[..first].rfind('(').filter(|&at| plain(&statement[at + 1..first]).trim().is_empty());
        let head = &statement[..bracket.unwrap_or(first)];
        (head.matches('(').count() == head.matches(')').count() && !plain(head).trim().is_empty()).then_some(head.len())
    }

    /// Fit to stand in brackets. Users open with a comma to carry on the `WITH` clause that Looker puts first.
    fn self_contained(&self, query: &str) -> String {
        let query = query.trim_end_matches(|c: char| c.is_whitespace() || c == ';');
        let text = plain(query);
        match tokens::scan(&text, self.speller.0).as_deref() {
            Some([(Token::Comma, first), ..]) => {
                let in_comments = text[..first.start].matches(',').count();
                let mut parts: Vec<_> = query.splitn(in_comments + 2, ',').collect();
                let rest = parts.pop().unwrap_or_default();
                format!("{}WITH {rest}", parts.join(","))
            }
            _ => query.to_owned(),
        }
    }
}
