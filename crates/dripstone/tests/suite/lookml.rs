//! A seeded property test of LookML's increments. `DRIPSTONE_SEED` and `DRIPSTONE_ROUNDS` vary and lengthen it.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::sandbox::{Sandbox, setting};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

/// Each timeframe, with its shortest period in seconds.
const GRAINS: [(&str, i64); 12] = [
    ("time", 1),
    ("minute", 60),
    ("minute15", 900),
    ("hour", HOUR),
    ("hour6", 5 * HOUR),
    ("date", DAY - HOUR),
    ("week", 7 * DAY - HOUR),
    ("month", 28 * DAY - HOUR),
    ("quarter", 89 * DAY),
    ("year", 365 * DAY - HOUR),
    ("fiscal_quarter", 89 * DAY),
    ("fiscal_year", 365 * DAY - HOUR),
];

/// A source table, and the persistent table that reads it.
struct Subject {
    name: String,
    shortest: i64,
    offset: i64,
    newest: Timestamp,
}

impl Subject {
    fn lookml(&self, grain: &str, rng: &mut Rng) -> String {
        let Self { name, offset, .. } = self;
        let columns = [
            ("timestamp", "naive"),
            ("timestamp", "zoned"),
            ("epoch", "seconds"),
            ("date", "day"),
            ("yyyymmdd", "digits"),
        ];
        let (datatype, column) = columns[rng.usize(..if self.shortest < DAY - HOUR { 3 } else { 5 })];
        let group = format!("dimension_group: seen {{ type: time datatype: {datatype} sql: ${{TABLE}}.{column} ;; }}");
        let storage = format!("interval_trigger: \"1 hour\" increment_key: seen_{grain} increment_offset: {offset}");
        let zone = rng.choice(["", "timezone: America/New_York", "timezone: Asia/Kolkata"]).unwrap();
        let table = match rng.u8(0..4) {
            0 => {
                let tag = "{% incrementcondition %} naive {% endincrementcondition %}";
                let tag = if rng.bool() && column != "zoned" { tag } else { "TRUE" };
                format!("{group} derived_table: {{ {storage} sql: SELECT * FROM {name} WHERE {tag} ;; }}")
            }
            kind => {
                let stored = if kind == 1 { "raw" } else { grain };
                let columns = format!("column: seen_{stored} {{}} column: total {{}} column: kinds {{}}");
                format!("derived_table: {{ {storage} explore_source: {name} {{ {columns} {zone} }} }}")
            }
        };
        let measures = "measure: total { type: sum sql: n ;; } measure: kinds { type: count_distinct sql: n % 3 ;; }";
        format!("explore: {name} {{}}\nview: {name} {{ {group} {measures} }}\nview: {name}_kept {{ {table} }}\n")
    }

    /// Some rows come late by up to the offset, one has no time, and periods may pass with none.
    fn arrivals(&mut self, rng: &mut Rng) -> String {
        let last = self.newest;
        self.newest += SignedDuration::from_secs(rng.i64(1..3 * self.shortest));
        let lateness = [self.offset * self.shortest, rng.i64(0..=self.offset * self.shortest)];
        let times = lateness.map(|late| last - SignedDuration::from_secs(late)).into_iter().chain([self.newest]);
        let row = |time: Timestamp| {
            let [naive, day, digits] = ["%F %T", "%F", "%Y%m%d"].map(|format| time.strftime(format).to_string());
            format!("('{naive}', '{time}', {}, '{day}', {digits}, {})", time.as_second(), rng.u8(1..))
        };
        let rows: Vec<_> = times.map(row).collect();
        format!("INSERT INTO {} VALUES {}, (NULL, NULL, NULL, NULL, NULL, 1);", self.name, rows.join(", "))
    }
}

fn models(sandbox: &Sandbox, arguments: &str) -> Vec<Value> {
    let report: Value = serde_json::from_slice(&sandbox.expect(arguments, &[0]).stdout).unwrap();
    report["models"].as_array().unwrap().clone()
}

pub fn increments_equal_a_rebuild(sandbox: &Sandbox) {
    for seed in (setting("DRIPSTONE_SEED", 1)..).take(setting("DRIPSTONE_ROUNDS", 50).div_ceil(50) as usize) {
        let mut rng = Rng::with_seed(seed);
        let week_start = rng.choice(["monday", "wednesday", "sunday"]).unwrap();
        let mut model = format!("week_start_day: {week_start}\nfiscal_month_offset: {}\n", rng.i8(-13..14));
        let (mut subjects, mut sql) = (Vec::new(), String::new());
        for ((grain, shortest), offset) in
            GRAINS.into_iter().flat_map(|grain| (0..3).map(move |offset| (grain, offset)))
        {
            // Shortly before New York's clocks go forward.
            let newest = "2026-03-08T06:20:00Z".parse().unwrap();
            let subject = Subject { name: format!("s{seed}_{grain}_{offset}"), shortest, offset, newest };
            let columns = "naive TIMESTAMP, zoned TIMESTAMPTZ, seconds BIGINT, day DATE, digits INTEGER, n INTEGER";
            sql += &format!("CREATE TABLE {} ({columns});", subject.name);
            model += &subject.lookml(grain, &mut rng);
            subjects.push(subject);
        }
        sandbox.write("all.model.lkml", &model);

        let differs = |model: &Value| {
            let (name, rebuild) = (model["name"].as_str().unwrap(), model["sql"].as_str().unwrap());
            let sides =
                format!("(TABLE {name} EXCEPT ALL ({rebuild})) UNION ALL (({rebuild}) EXCEPT ALL TABLE {name})");
            format!("SELECT '{name}' FROM ({sides}) AS difference")
        };
        let differences: Vec<_> = models(sandbox, "compile --json").iter().map(differs).collect();
        assert_eq!(differences.len(), subjects.len());
        for step in 0..3 {
            sql.extend(subjects.iter_mut().map(|subject| subject.arrivals(&mut rng)));
            sandbox.execute(&std::mem::take(&mut sql));
            for report in models(sandbox, "run --json --now 2100-01-01T00:00:00Z") {
                let is_windowed =
                    report["action"] == "increment" && report["reason"].as_str().unwrap().contains(", from 20");
                assert_eq!(is_windowed, step > 0, "seed {seed}: {report}");
            }
        }
        assert_eq!(sandbox.rows(&differences.join(" UNION ALL ")), [""; 0], "seed {seed}:\n{model}");
    }
}
