//! The 22 queries of TPC-H as `auto` models, while orders come and go. The data and the queries are `tpchgen`'s.
//! With `DRIPSTONE_TPCH_THOUSANDTHS=1000` for scale factor 1, it prints what each refresh did and how long it took.

use std::fmt::Display;
use std::time::Instant;

use serde_json::Value;
use tpchgen::csv::*;
use tpchgen::distribution::Distributions;
use tpchgen::generators::*;
use tpchgen::text::TextPool;

use crate::sandbox::{Engine, Sandbox, setting};

/// The specification's parameters for validation, and its limits on rows.
const PARAMETERS: [(&str, Option<u32>); 22] = [
    ("90", None),
    ("15|BRASS|EUROPE", Some(100)),
    ("BUILDING|1995-03-15", Some(10)),
    ("1993-07-01", None),
    ("ASIA|1994-01-01", None),
    ("1994-01-01|0.06|24", None),
    ("FRANCE|GERMANY", None),
    ("BRAZIL|AMERICA|ECONOMY ANODIZED STEEL", None),
    ("green", None),
    ("1993-10-01", Some(20)),
    ("GERMANY|0.0001", None),
    ("MAIL|SHIP|1994-01-01", None),
    ("special|requests", None),
    ("1995-09-01", None),
    ("1996-01-01", None),
    ("Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9", None),
    ("Brand#23|MED BOX", None),
    ("300", Some(100)),
    ("Brand#12|Brand#23|Brand#34|1|10|20", None),
    ("forest|1994-01-01|CANADA", None),
    ("SAUDI ARABIA", Some(100)),
    ("13|31|23|29|30|18|17", None),
];

fn query(number: usize) -> String {
    let (parameters, limit) = PARAMETERS[number - 1];
    let mut text = tpchgen::q_and_a::queries::query(number as i32).unwrap().replace("day (3)", "day").replace(":s", "");
    for (at, value) in parameters.split('|').enumerate().collect::<Vec<_>>().into_iter().rev() {
        text = text.replace(&format!(":{}", at + 1), value);
    }
    let text = match text.split(';').collect::<Vec<_>>()[..] {
        [view, query, _, _] => {
            format!("{}) {query}", view.replacen("create view", "with", 1).replacen(" as", " as (", 1))
        }
        _ => text.replace(';', ""),
    };
    limit.map_or(text.clone(), |limit| format!("{text} limit {limit}"))
}

fn load(sandbox: &Sandbox, table: &str, header: &str, keys: usize, rows: impl Iterator<Item = impl Display>) {
    sandbox.write("rows.csv", &rows.fold(format!("{header}\n"), |all, row| all + &format!("{row}\n")));
    let keys = header.split(',').take(keys).collect::<Vec<_>>().join(",");
    sandbox.run(&format!("upsert rows.csv read_{table} --keys {keys}"));
    // Query 15 tests sums for equality, which floating point would leave to chance.
    let typed = header.split(',').map(|name| {
        let is_money = ["price", "acctbal", "cost", "discount", "tax"].iter().any(|ending| name.ends_with(ending));
        if is_money { format!("cast({name} as decimal(15, 2)) as {name}") } else { name.to_owned() }
    });
    sandbox.run(&format!(
        "upsert 'select {} from read_{table}' {table} --keys {keys}",
        typed.collect::<Vec<_>>().join(", ")
    ));
}

pub fn all_queries_equal_a_rebuild(sandbox: &Sandbox) {
    let thousandths = setting("DRIPSTONE_TPCH_THOUSANDTHS", 1);
    let (scale, words) = (thousandths as f64 / 1000.0, Distributions::static_default());
    let pool = &TextPool::new(1 << 20, words);
    macro_rules! rows {
        ($generator:ident, $csv:ident) => {
            $generator::new_with_distributions_and_text_pool(scale, 1, 1, words, pool).into_iter().map($csv::new)
        };
    }
    let nations = NationGenerator::new_with_distributions_and_text_pool(words, pool);
    let regions = RegionGenerator::new_with_distributions_and_text_pool(words, pool);
    load(sandbox, "nation", NationCsv::header(), 1, nations.iter().map(NationCsv::new));
    load(sandbox, "region", RegionCsv::header(), 1, regions.iter().map(RegionCsv::new));
    load(sandbox, "part", PartCsv::header(), 1, rows!(PartGenerator, PartCsv));
    load(sandbox, "supplier", SupplierCsv::header(), 1, rows!(SupplierGenerator, SupplierCsv));
    load(sandbox, "customer", CustomerCsv::header(), 1, rows!(CustomerGenerator, CustomerCsv));
    let offers = PartSuppGenerator::new_with_text_pool(scale, 1, 1, pool);
    load(sandbox, "partsupp", PartSuppCsv::header(), 2, offers.iter().map(PartSuppCsv::new));
    load(sandbox, "all_orders", OrderCsv::header(), 1, rows!(OrderGenerator, OrderCsv));
    load(sandbox, "all_lineitem", LineItemCsv::header(), 4, rows!(LineItemGenerator, LineItemCsv));
    for number in 1..=22 {
        sandbox.write(&format!("models/q{number}.sql"), &format!("-- @incremental: auto\n{}", query(number)));
    }

    // As in the specification's refreshes, a thousandth of the orders is inserted and another deleted; more if few.
    let (share, forced) = if thousandths < 100 { (31, "DRIPSTONE_AUTO=always") } else { (997, "") };
    for round in 0..3 {
        for (table, key, more) in [("orders", "o_orderkey", ""), ("lineitem", "l_orderkey", ",l_linenumber")] {
            let rows = format!("select * from all_{table} where {key} % {share} <> {round}");
            sandbox.run(&format!("upsert '{rows}' {table} --keys {key}{more} --mode full"));
        }
        let report: Value =
            serde_json::from_slice(&sandbox.expect(&format!("{forced} run --json -j 1"), &[0]).stdout).unwrap();
        let outcome = |number: usize| {
            let is_named = |it: &&Value| it["name"].as_str().unwrap().ends_with(&format!(".q{number}"));
            report["models"].as_array().unwrap().iter().find(is_named).unwrap()
        };
        sandbox.run("verify");
        if round > 0 && !forced.is_empty() {
            let with =
                |action: &str| (1..=22).filter(|&number| outcome(number)["action"] == action).collect::<Vec<_>>();
            assert_eq!((with("increment"), with("skip")), (vec![1, 5, 7, 8, 9, 12, 13], vec![2, 11, 16]), "{report}");
        }
        for number in (1..=22).filter(|_| round == 2 && forced.is_empty() && sandbox.engine == Engine::DuckDb) {
            let (connection, started) = (sandbox.duckdb(), Instant::now());
            connection.execute_batch(&format!("create temporary table t as {}", query(number))).unwrap();
            let (bare, outcome) = (started.elapsed().as_secs_f64(), outcome(number));
            println!(
                "q{number}: {} in {} s, against {bare:.3} s: {}",
                outcome["action"], outcome["seconds"], outcome["reason"]
            );
        }
    }
}
