//! Compares what a query gives for made-up inputs with what it should.

use std::collections::HashMap;
use std::time::Instant;

use dripstone_engine::{Column, DataType, Family, Row};
use dripstone_model::{Diagnostic, Sql, TableName, UnitTest};

use crate::execute::{Failure, Handling, Outcome, Work, Worker};
use crate::plan::columns::position;
use crate::plan::{quoted, reading};
use crate::{Action, Report, Sample, Warehouse};

const ROWS_SHOWN: usize = 10;

impl Warehouse<'_> {
    /// A test that passes is reported as a `Build`.
    pub fn test(&self, test: &UnitTest) -> Report {
        let started = Instant::now();
        let name = TableName::bare(&test.name);
        let mut report = Report::new(&name, "test", Action::Build, "passed");
        let outcome = match test.errors.first() {
            Some(error) => Err(error.clone().into()),
            None => Worker::new(self).transaction(&name, &[], |work| compare(work, test)),
        };
        if let Err(failure) = outcome {
            report = failure.report(&name, "test", Some(&test.origin));
        }
        Report { elapsed: started.elapsed(), ..report }
    }
}

fn rows(work: &mut Work, query: &Sql) -> Outcome<Sample> {
    let query = work.single_query(query)?;
    let mut rows = Sample::default();
    work.session.read(&query.text, &mut rows).map_err(|error| Failure::in_sql(error, &query))?;
    Ok(rows)
}

/// `1.50` is `1.5` and `2.0` is `2`, whatever the types.
fn plain(cell: &Option<String>, column: &Column) -> Option<String> {
    let text = cell.as_deref()?;
    let has_zeros = column.data_type.family.is_number() && text.contains('.') && !text.contains(['e', 'E']);
    Some(if has_zeros { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned())
}

/// Rows are compared in order only if the query asks for one, since otherwise engines may give any.
fn compare(work: &mut Work, test: &UnitTest) -> Outcome<()> {
    for statements in test.before.iter().filter(|sql| sql.dialect.is_some()) {
        work.run_translated(statements, Handling::Rehearse)?;
    }
    let (actual, expected) = (rows(work, &test.actual)?, rows(work, &test.expected)?);
    let places: Option<Vec<_>> =
        actual.columns.iter().map(|column| position(&expected.columns, &column.name)).collect();
    let Some(places) = places.filter(|places| places.len() == expected.columns.len()) else {
        let names = |rows: &Sample| quoted(rows.columns.iter().map(|column| &column.name));
        return Err(
            Diagnostic::new(format!("expected columns {}, but got {}", names(&expected), names(&actual))).into()
        );
    };
    let arranged = |sample: &Sample, places: &[usize]| -> Vec<Row> {
        let row = |row: &Row| places.iter().map(|&at| plain(&row[at], &sample.columns[at])).collect();
        sample.rows.iter().map(row).collect()
    };
    let (got, wanted) = (arranged(&actual, &(0..places.len()).collect::<Vec<_>>()), arranged(&expected, &places));

    let mut surplus: HashMap<&Row, i64> = HashMap::new();
    got.iter().for_each(|row| *surplus.entry(row).or_default() += 1);
    wanted.iter().for_each(|row| *surplus.entry(row).or_default() -= 1);
    let mut differences = Vec::new();
    for (label, rows, sign) in [("missing", &wanted, -1), ("unexpected", &got, 1)] {
        for row in rows {
            if let Some(count) = surplus.get_mut(row).filter(|count| count.signum() == sign) {
                *count -= sign;
                differences.push([Some(label.to_owned())].into_iter().chain(row.iter().cloned()).collect::<Row>());
            }
        }
    }
    if differences.is_empty() {
        let is_ordered =
            reading::is_ordered(&test.actual.text, test.actual.dialect.unwrap_or(work.planner.spelling.dialect()));
        return match got.iter().zip(&wanted).position(|(got, wanted)| got != wanted).filter(|_| is_ordered) {
            Some(at) => Err(Diagnostic::new(format!("the rows are right, but row {} is out of order", at + 1)).into()),
            None => Ok(()),
        };
    }
    let message = format!("the rows differ: expected {}, got {}", wanted.len(), got.len());
    differences.truncate(ROWS_SHOWN);
    let columns = [Column::new("", DataType::new("", Family::Text(None)))].into_iter().chain(actual.columns).collect();
    Err(Failure::from(Diagnostic::new(message)).showing(Sample { columns, rows: differences, most: None }))
}
