//! Aggregates, which count each row of their view once however often the joins repeat it.

use super::fields::Field;
use super::request::filters;
use super::{Compiler, Place};
use crate::lookml::Outcome;
use crate::lookml::dialect::Reduction;

impl Compiler<'_> {
    pub(super) fn measure(&mut self, field: &Field) -> Outcome<String> {
        let (node, kind) = (&field.node, field.declared_type());
        node.refuse_slips(&["filters", "sql", "sql_distinct_key"])?;
        let mut tests = Vec::new();
        for filter in filters(node)? {
            let test = self.field(&filter.field, &field.place).and_then(|on| self.condition(&on, &filter.value));
            tests.push(test.map_err(|error| error.at(filter.at))?);
        }
        let filtered = |value: String| match tests.is_empty() {
            true => value,
            false => format!("CASE WHEN {} THEN {value} END", tests.join(" AND ")),
        };

        let is_computed =
            matches!(kind, "number" | "int" | "string" | "yesno" | "zipcode") || field.timeframe().is_some();
        let reduction = match kind {
            "sum" | "sum_distinct" => Reduction::Sum,
            "average" | "avg" | "average_distinct" => Reduction::Average,
            "median" | "median_distinct" => Reduction::Quantile(0.5),
            "percentile" | "percentile_distinct" => {
                let percent = node.number::<f64>("percentile", "a number")?.filter(|it| (0.0..=100.0).contains(it));
                Reduction::Quantile(percent.ok_or_else(|| node.error("`percentile` must be from 0 to 100"))? / 100.0)
            }
            "count" => return self.count(field, filtered),
            "count_distinct" => return Ok(format!("COUNT(DISTINCT {})", filtered(self.own_sql(field)?))),
            "min" | "max" => return Ok(format!("{}({})", kind.to_uppercase(), filtered(self.own_sql(field)?))),
            "list" => {
                let listed = self.field(&node.required("list_field")?.text, &field.place)?;
                let value = filtered(self.selected(&listed)?);
                return Ok(self.speller.list(&value));
            }
            _ if is_computed && tests.is_empty() => return self.own_sql(field),
            _ if is_computed => {
                return Err(node
                    .error(format!("a measure of type `{kind}` cannot have `filters`"))
                    .hint("filter the measures that it is made of"));
            }
            _ => {
                return Err(node
                    .error(format!("measures of type `{kind}` are not supported"))
                    .hint("a running total or a share can be a `derived_column` with a window function"));
            }
        };

        let value = filtered(self.own_sql(field)?);
        let key = match node.sql("sql_distinct_key") {
            Some(key) => Some(format!("({})", self.sql(key, &field.place)?)),
            None if kind.ends_with("_distinct") || self.query.repeated.contains(&field.place.alias) => {
                Some(self.key_for(field)?)
            }
            None => None,
        };
        let sql = match key {
            Some(key) => self
                .speller
                .reduce_once(reduction, &value, &key)
                .ok_or_else(|| node.error(format!("{} cannot take a `{kind}` over repeated rows", self.speller.0)))?,
            None => self.speller.reduce(reduction, &value),
        };
        Ok(if reduction == Reduction::Sum { format!("COALESCE({sql}, 0)") } else { sql })
    }

    fn count(&mut self, field: &Field, filtered: impl Fn(String) -> String) -> Outcome<String> {
        let alias = &field.place.alias;
        Ok(if self.query.repeated.contains(alias) {
            format!("COUNT(DISTINCT {})", filtered(self.key_for(field)?))
        } else if self.query.optional.contains(alias) {
            format!("COUNT({})", filtered(self.key_for(field)?))
        } else {
            format!("COUNT({})", filtered("1".to_owned()))
        })
    }

    fn key_for(&mut self, measure: &Field) -> Outcome<String> {
        let view = &measure.place.view;
        self.primary_key(&measure.place)?.ok_or_else(|| {
            let message = format!("`{}` needs the primary key of `{}` to count each row once", measure.name, view.text);
            measure.node.error(message).hint("mark the dimension that identifies a row with `primary_key: yes`")
        })
    }

    pub(super) fn primary_key(&mut self, place: &Place) -> Outcome<Option<String>> {
        let keys: Vec<_> = place.view.all("dimension").filter(|it| it.flag("primary_key") == Some(true)).collect();
        match keys[..] {
            [] => Ok(None),
            [key] => self.field(&key.text, place).and_then(|key| self.value(&key)).map(Some),
            [_, second, ..] => Err(second
                .error(format!("`{}` has more than one primary key", place.view.text))
                .hint("join the parts in one dimension")),
        }
    }
}
