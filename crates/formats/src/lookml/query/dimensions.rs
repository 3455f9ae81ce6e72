//! The SQL of a field's value.

use super::fields::{Field, Type};
use super::{Compiler, Purpose};
use crate::lookml::Outcome;
use crate::lookml::draft::operand;
use crate::lookml::filters::numbers::is_number;
use crate::lookml::time::{Datatype, Timeframe, Times};

impl Compiler<'_> {
    /// As a column of a table holds it.
    pub(super) fn selected(&mut self, field: &Field) -> Outcome<String> {
        let value = self.value(field)?;
        Ok(if field.declared_type() == "yesno" { format!("CASE WHEN {value} THEN 'Yes' ELSE 'No' END") } else { value })
    }

    /// As other fields see it. Safe as an operand.
    pub(super) fn value(&mut self, field: &Field) -> Outcome<String> {
        if field.node.key == "parameter" {
            return self.parameter(field);
        }
        if let Some(timeframe) = field.timeframe() {
            let times = self.times(field)?;
            return Ok(self.timeframes.shown(&times, timeframe));
        }
        self.within(field, |this| match (field.kind, field.declared_type()) {
            (Type::Duration(unit), _) => {
                let [start, end] = ["sql_start", "sql_end"].map(|key| {
                    let sql = this.sql(field.node.required(key)?, &field.place)?;
                    Outcome::Ok(this.speller.wall_clock(&this.times_of(field, &sql)?))
                });
                Ok(this.timeframes.duration(&start?, &end?, unit))
            }
            _ if field.is_measure() => this.measure(field),
            _ if field.node.get("case").is_some() => this.case(field),
            (_, "string" | "number" | "int" | "zipcode") => this.own_sql(field),
            (_, "yesno") => {
                // A native table stores `Yes` and `No`, which its own view goes on to read as truth values.
                let sql = this.own_sql(field)?;
                let is_text = this.native_column(&field.place, &sql).is_some_and(|it| it.declared_type() == "yesno");
                Ok(if is_text { format!("({sql} = 'Yes')") } else { sql })
            }
            (_, "tier" | "bin") => this.tier(field),
            (_, "location") => {
                let [latitude, longitude] =
                    ["sql_latitude", "sql_longitude"].map(|key| this.sql(field.node.required(key)?, &field.place));
                Ok(format!("({} || ',' || {})", this.speller.to_text(&latitude?), this.speller.to_text(&longitude?)))
            }
            (_, other) => Err(field.node.error(format!("dimensions of type `{other}` are not supported"))),
        })
    }

    /// The column behind a field of time.
    pub(super) fn times(&mut self, field: &Field) -> Outcome<Times> {
        let own = |this: &mut Self| if field.is_measure() { this.measure(field) } else { this.own_sql(field) };
        let sql = self.within(field, own)?;
        let times = self.times_of(field, &sql)?;
        // A native table stores most timeframes as text, which its own view goes on to read as times.
        let parsed = match self.native_column(&field.place, &sql).and_then(|source| source.timeframe()) {
            Some(Timeframe::Truncated { periods, fiscal }) => self.timeframes.parsed(&sql, periods, fiscal),
            _ => None,
        };
        Ok(match parsed {
            Some(sql) => Times { sql, datatype: Datatype::Timestamp, zone: None },
            None => times,
        })
    }

    /// `sql`, read as the field reads its own column.
    pub(super) fn times_of(&self, field: &Field, sql: &str) -> Outcome<Times> {
        let datatype = Datatype::of(&field.node)?;
        let converts = matches!(datatype, Datatype::Timestamp | Datatype::Epoch)
            && field.kind != Type::Time(Timeframe::Raw)
            && field.node.flag("convert_tz") != Some(false);
        Ok(Times { sql: sql.to_owned(), datatype, zone: self.query.zone.clone().filter(|_| converts) })
    }

    pub(super) fn within(&mut self, field: &Field, work: impl FnOnce(&mut Self) -> Outcome<String>) -> Outcome<String> {
        self.reach(&field.place.alias)?;
        self.expanding(field.full_name(), work)
    }

    /// Without `sql`, a field is the column of its own name.
    pub(super) fn own_sql(&mut self, field: &Field) -> Outcome<String> {
        let column = self.speller.name(&field.node.text);
        match field.node.sql("sql") {
            Some(sql) => Ok(operand(&self.sql(sql, &field.place)?)),
            None if self.purpose == Purpose::Key => Ok(column),
            None => {
                let place = self.marks.place(&field.node.at.file, field.node.at.line);
                Ok(format!("{place}{}.{column}", self.speller.name(&field.place.alias)))
            }
        }
    }

    fn case(&mut self, field: &Field) -> Outcome<String> {
        let case = field.node.required("case")?;
        case.required("when")?;
        let mut sql = "CASE".to_owned();
        for when in case.all("when") {
            let test = self.sql(when.required("sql")?, &field.place)?;
            sql += &format!(" WHEN {test} THEN {}", self.speller.text(&when.required("label")?.text));
        }
        sql.extend(case.get("else").map(|label| format!(" ELSE {}", self.speller.text(&label.text))));
        Ok(sql + " END")
    }

    fn tier(&mut self, field: &Field) -> Outcome<String> {
        let edges: Vec<_> =
            field.node.items("tiers").chain(field.node.items("bins")).map(|it| it.text.as_str()).collect();
        if edges.is_empty() || !edges.iter().all(|edge| is_number(edge)) {
            return Err(field.node.error(format!("`{}` needs `tiers`, a list of numbers", field.name)));
        }
        let (value, style) = (self.own_sql(field)?, field.node.word("style").unwrap_or("classic"));
        let undefined = if style == "classic" { "TXX Undefined" } else { "Undefined" };
        let mut sql = format!("CASE WHEN {value} IS NULL THEN '{undefined}'");
        for position in 0..=edges.len() {
            let (low, high) = (position.checked_sub(1).map(|before| edges[before]), edges.get(position).copied());
            let label = tier_label(style, position, low, high).ok_or_else(|| {
                field.node.error(format!("the style `{style}` is not one of classic, interval, integer, relational"))
            })?;
            let test = high.map_or("ELSE".to_owned(), |high| format!("WHEN {value} < {high} THEN"));
            sql += &format!(" {test} '{label}'");
            super::within_limit(&sql)?;
        }
        Ok(sql + " END")
    }
}

fn tier_label(style: &str, position: usize, low: Option<&str>, high: Option<&str>) -> Option<String> {
    let interval = format!("{},{})", low.map_or("(-inf".to_owned(), |low| format!("[{low}")), high.unwrap_or("inf"));
    Some(match (style, low, high) {
        ("classic", ..) => format!("T{position:02} {interval}"),
        ("interval", ..) => interval,
        ("integer", None, Some(high)) => format!("Below {high}"),
        ("integer", Some(low), None) => format!("{low} or Above"),
        ("integer", Some(low), Some(high)) => match (high.parse::<f64>().ok()? - 1.0).to_string() {
            last if last == low => last,
            last => format!("{low} to {last}"),
        },
        ("relational", None, Some(high)) => format!("< {high}"),
        ("relational", Some(low), None) => format!(">= {low}"),
        ("relational", Some(low), Some(high)) => format!(">= {low} and < {high}"),
        _ => return None,
    })
}
