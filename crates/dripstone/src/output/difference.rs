//! Rows that show why a model failed, or how a table differs from its rebuild.

use dripstone_refresh::{Difference, Sample, Tally};

use super::{grid, number};

const PERIODS_SHOWN: usize = 12;

fn indented(lines: &[String]) -> String {
    format!("  {}\n", lines.join("\n  "))
}

pub fn sample(sample: &Sample) -> String {
    let header: Vec<_> = sample.columns.iter().map(|it| (it.name.as_str(), it.data_type.family.is_number())).collect();
    indented(&grid(&header, sample.rows.clone()))
}

pub fn tables(difference: &Difference) -> String {
    let row = |(period, Tally { missing, extra, changed }): &(String, Tally)| {
        [period.clone()].into_iter().chain([missing, extra, changed].map(|it| number(*it as i64))).map(Some).collect()
    };
    let (periods, header) =
        (&difference.periods, [("period", false), ("missing", true), ("extra", true), ("changed", true)]);
    let mut lines = grid(&header, periods.iter().take(PERIODS_SHOWN).map(row));
    lines.extend((periods.len() > PERIODS_SHOWN).then(|| format!("and {} more", periods.len() - PERIODS_SHOWN)));
    let by_period = if periods.is_empty() { String::new() } else { indented(&lines) + "\n" };
    format!("\n{by_period}{}", sample(&difference.sample))
}
