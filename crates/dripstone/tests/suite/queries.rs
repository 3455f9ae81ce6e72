//! Random queries that DuckDB and PostgreSQL both run. Every table and every query has the integer columns k, g and v.

use fastrand::Rng;

pub struct Queries<'a> {
    pub rng: &'a mut Rng,
    pub tables: &'a [String],
    pub has_qualify: bool,
}

impl Queries<'_> {
    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    fn table(&mut self, depth: u32) -> String {
        if depth == 0 || self.rng.u8(..3) == 0 {
            return self.tables[self.rng.usize(..self.tables.len())].clone();
        }
        format!("({})", self.query(depth - 1))
    }

    fn column(&mut self, aliases: &[&str]) -> String {
        format!("{}.{}", self.pick(aliases), self.pick(&["k", "g", "v"]))
    }

    fn value(&mut self, aliases: &[&str]) -> String {
        let (one, other) = (self.column(aliases), self.column(aliases));
        match self.rng.u8(..8) {
            0 => format!("coalesce({one}, {other}, 7)"),
            1 => format!("({one} + {other}) % 5"),
            2 => format!("CASE WHEN {one} IS NULL THEN 1 ELSE {other} END"),
            _ => one,
        }
    }

    fn condition(&mut self, aliases: &[&str]) -> String {
        let (one, other) = (self.column(aliases), self.column(aliases));
        match self.rng.u8(..4) {
            0 => format!("{one} IS NULL"),
            1 => format!("{one} IS NOT NULL OR {other} > 2"),
            2 => format!("{one} <= {other}"),
            _ => format!("{one} IS DISTINCT FROM 1"),
        }
    }

    /// `FROM … WHERE …`, and the names of its tables.
    fn rows(&mut self, depth: u32) -> (String, &'static [&'static str]) {
        const ALIASES: [&str; 3] = ["x", "y", "z"];
        let count = self.pick(&[1, 1, 2, 2, 3]);
        let mut from = format!("FROM {} AS x", self.table(depth));
        for at in 1..count {
            let (join, alias, table) =
                (self.pick(&["JOIN", "LEFT JOIN", "LEFT JOIN"]), ALIASES[at], self.table(depth / 2));
            let same = format!("{} = {alias}.{}", self.column(&ALIASES[..at]), self.pick(&["k", "g"]));
            let on = match self.rng.u8(..5) {
                0 if at == 1 => "USING (k)".to_owned(),
                1 => format!("ON {same} AND ({})", self.condition(&ALIASES[..=at])),
                _ => format!("ON {same}"),
            };
            from.push_str(&format!(" {join} {table} AS {alias} {on}"));
        }
        let aliases = &ALIASES[..count];
        match self.rng.u8(..40) {
            0 => from.push_str(&format!(" WHERE x.k IN (SELECT g FROM {} AS s)", self.table(0))),
            1..14 => from.push_str(&format!(" WHERE {}", self.condition(aliases))),
            _ => {}
        }
        (from, aliases)
    }

    fn aggregate(&mut self, aliases: &[&str]) -> String {
        let call = self.pick(&["sum(", "min(", "max(", "count(", "count(DISTINCT ", "bit_xor("]);
        format!("CAST({call}{}) % 7 AS integer)", self.value(aliases))
    }

    pub fn query(&mut self, depth: u32) -> String {
        let (from, aliases) = self.rows(depth);
        let [k, g, v] = [(); 3].map(|()| self.value(aliases));
        let [one, two] = [(); 2].map(|()| self.aggregate(aliases));
        let having = self.pick(&["", "", " HAVING count(*) > 1"]);
        match self.rng.u8(..16) {
            0 => format!("SELECT DISTINCT {k} AS k, {g} AS g, {v} AS v {from}"),
            1 => format!("SELECT {k} AS k, {one} AS g, {two} AS v {from} GROUP BY 1{having}"),
            2 => format!("SELECT {k} AS k, {g} AS g, {one} AS v {from} GROUP BY {k}, {g}{having}"),
            3 => format!("SELECT {one} AS k, {g} AS g, {two} AS v {from} GROUP BY {k}, {g}{having}"),
            4 => format!(
                "SELECT {k} AS k, {g} AS g, CAST(rank() OVER (PARTITION BY {k} ORDER BY count(*)) AS integer) AS v {from} GROUP BY 1, 2"
            ),
            5 => format!(
                "SELECT {k} AS k, {g} AS g, CAST(sum({v}) OVER (PARTITION BY {k} ORDER BY {g}) % 7 AS integer) AS v {from}"
            ),
            6 => format!(
                "SELECT CAST(count(*) OVER w % 7 AS integer) AS k, {g} AS g, max({v}) OVER (PARTITION BY {k}, {g}) AS v {from} \
                 WINDOW w AS (PARTITION BY {k})"
            ),
            7 if self.has_qualify => {
                format!(
                    "SELECT {k} AS k, {g} AS g, {v} AS v {from} QUALIFY rank() OVER (PARTITION BY x.g ORDER BY x.v) = 1"
                )
            }
            8 | 9 => {
                let (operator, other) = (self.pick(&["UNION ALL", "UNION ALL", "UNION"]), self.query(depth / 2));
                format!("SELECT {k} AS k, {g} AS g, {v} AS v {from} {operator} ({other})")
            }
            10 => format!(
                "WITH shared AS (SELECT {k} AS k, {one} AS v {from} GROUP BY 1) \
                 SELECT p.k, q.k AS g, q.v FROM shared AS p LEFT JOIN shared AS q ON q.k = p.v"
            ),
            11 => format!("SELECT * FROM (SELECT {k} AS k, {g} AS g, {v} AS v {from}) AS everything"),
            _ => format!("SELECT {k} AS k, {g} AS g, {v} AS v {from}"),
        }
    }
}
