//! Which of a batch's columns goes where, and what the table must become to take them.

use dripstone_engine::conversion::convert;
use dripstone_engine::{Column, DataType, Generated};
use dripstone_model::{Diagnostic, Format, OnSchemaChange, Sql};

use super::reading::Origin;
use super::{Planner, list, quoted};

/// What a write may do to an existing table's columns.
pub(crate) enum Rule<'a> {
    /// Nothing: extra columns are left out, and missing ones are the engine's to fill.
    Frozen,
    Chosen(OnSchemaChange),
    /// New columns are added. Of the missing ones, only those in `expected` are a failure.
    Evolve {
        expected: &'a [String],
    },
}

/// Changes to a table's columns.
#[derive(Debug, Clone, Default)]
pub(crate) struct Reshape {
    pub add: Vec<Column>,
    /// Each column as it will be, and SQL for its new value.
    pub retype: Vec<(Column, String)>,
    pub drop: Vec<String>,
}

impl Reshape {
    /// The columns that whatever hangs on the table can no longer rely on.
    pub(crate) fn disturbed(&self) -> Vec<&str> {
        let retyped = self.retype.iter().map(|(column, _)| &column.name);
        retyped.chain(&self.drop).map(String::as_str).collect()
    }

    pub(crate) fn applied_to(&self, columns: &[Column]) -> Vec<Column> {
        let retyped = |column: &Column| {
            let new = self.retype.iter().find(|(new, _)| new.name == column.name);
            new.map_or(column, |(new, _)| new).clone()
        };
        columns.iter().filter(|column| !self.drop.contains(&column.name)).map(retyped).chain(self.add.clone()).collect()
    }
}

/// One of a query's columns, and the column that it becomes.
#[derive(Debug, Clone)]
pub(crate) struct Pair {
    pub position: usize,
    pub from: DataType,
    pub to: Column,
}

#[derive(Debug, Default)]
pub(crate) struct Alignment {
    pub pairs: Vec<Pair>,
    pub reshape: Reshape,
    pub ignored: Vec<String>,
}

/// The column of that name: the exact one, else the only one that differs in letter case.
pub(crate) fn position(columns: &[Column], name: &str) -> Option<usize> {
    columns.iter().position(|column| column.name == name).or_else(|| {
        let name = name.to_lowercase();
        let mut alike = columns.iter().enumerate().filter(|(_, column)| column.name.to_lowercase() == name);
        alike.next().filter(|_| alike.next().is_none()).map(|(position, _)| position)
    })
}

/// The column that an option names.
pub(crate) fn named<'a>(
    columns: &'a [Column],
    name: &str,
    option: &str,
    place: &str,
) -> Result<&'a Column, Diagnostic> {
    let unquoted = name.trim().trim_matches(['"', '`']);
    let found = position(columns, name).or_else(|| position(columns, unquoted));
    found.map(|position| &columns[position]).ok_or_else(|| {
        let names = || columns.iter().map(|column| column.name.as_str());
        let error =
            Diagnostic::new(format!("`{name}` in `{option}` is not a column of {place}")).suggest(name, names());
        if error.hints.is_empty() { error.hint(format!("its columns are {}", quoted(names().take(20)))) } else { error }
    })
}

impl Planner {
    /// A query's columns as a new table would have them.
    pub(crate) fn own_columns(&self, described: &[Column], origins: &[Origin]) -> Result<Vec<Column>, Diagnostic> {
        let dialect = self.spelling.dialect();
        let mut taken = std::collections::HashSet::new();
        let column = |(position, (column, origin)): (usize, (&Column, &Origin))| {
            let mut name = column.name.clone();
            if !taken.insert(dialect.fold(&name)) {
                if !origin.unnamed {
                    return Err(Diagnostic::new(format!("the query has two columns named `{name}`"))
                        .hint("rename one with AS, or leave it out"));
                }
                name = format!("{name}_{}", position + 1);
            }
            Ok(Column::new(name, self.spelling.storable(&column.data_type)))
        };
        described.iter().zip(origins).enumerate().map(column).collect()
    }

    /// `query` with only the paired columns, under their new names and types. Unchanged if that is what it gives.
    pub(crate) fn project(&self, query: Sql, described: &[Column], pairs: &[Pair]) -> Sql {
        let same = |pair: &Pair| pair.from == pair.to.data_type && described[pair.position].name == pair.to.name;
        let is_named = !described.iter().any(|column| self.spelling.is_nameless(&column.name));
        if is_named && pairs.len() == described.len() && pairs.iter().all(same) {
            return query;
        }
        let value = |pair: &Pair| {
            let value = convert(self.spelling, &format!("c{}", pair.position + 1), &pair.from, &pair.to.data_type);
            format!("{value} AS {}", self.id(&pair.to.name))
        };
        let (before, after) = self.spelling.by_position(described);
        query.wrapped(&format!("SELECT {} FROM {before}", list(pairs, value)), &after)
    }
}

/// Pairs each of a query's columns with the column at the same position.
pub(crate) fn in_order(described: &[Column], columns: &[Column]) -> Vec<Pair> {
    let pair = |(position, (from, to)): (usize, (&Column, &Column))| Pair {
        position,
        from: from.data_type.clone(),
        to: to.clone(),
    };
    described.iter().zip(columns).enumerate().map(pair).collect()
}

/// Matches `own`, the batch's columns, with the `stored` ones.
pub(crate) fn align(
    own: &[Pair],
    origins: &[Origin],
    stored: &[Column],
    rule: &Rule,
    format: Format,
) -> Result<Alignment, Diagnostic> {
    let mut claims: Vec<Option<usize>> = vec![None; own.len()];
    let mut claimed = vec![false; stored.len()];
    type Way<'a> = &'a dyn Fn(&Pair) -> Option<usize>;
    let ways: [Way; 4] = [
        &|pair| stored.iter().position(|it| it.name == pair.to.name).filter(|_| !origins[pair.position].unnamed),
        &|pair| position(stored, &pair.to.name).filter(|_| !origins[pair.position].unnamed),
        &|pair| Some(pair.position).filter(|&at| at < stored.len() && origins[at].unnamed),
        &|pair| position(stored, &pair.to.name),
    ];
    for way in ways {
        for (pair, claim) in own.iter().zip(&mut claims).filter(|(_, claim)| claim.is_none()) {
            *claim = way(pair).filter(|&at| !std::mem::replace(&mut claimed[at], true));
        }
    }

    let mut alignment = Alignment::default();
    let mut new = Vec::new();
    for (pair, claim) in own.iter().zip(claims) {
        match claim.map(|at| &stored[at]) {
            Some(column) if column.generated == Generated::Always => alignment.ignored.push(pair.to.name.clone()),
            Some(column) => alignment.pairs.push(Pair { to: column.clone(), ..pair.clone() }),
            None if origins[pair.position].unnamed && pair.position < stored.len() => {
                let number = pair.position + 1;
                return Err(Diagnostic::new(format!(
                    "column {number} of the query has no name, and the table's column {number} is taken"
                ))
                .hint("name it with AS"));
            }
            None => new.push(pair.clone()),
        }
    }
    let unclaimed =
        stored.iter().zip(claimed).filter(|(column, claimed)| !claimed && column.generated == Generated::No);
    let mut missing: Vec<_> = unclaimed.map(|(column, _)| column.name.clone()).collect();
    let new_names: Vec<_> = new.iter().map(|pair| pair.to.name.clone()).collect();

    let option = format.option("on_schema_change");
    let (adds, fault) = match rule {
        Rule::Frozen => (false, None),
        Rule::Evolve { expected } => {
            missing.retain(|name| expected.contains(name));
            (true, Some("the model was not edited, so something upstream has changed".to_owned()))
        }
        Rule::Chosen(OnSchemaChange::Synchronize) => {
            alignment.reshape.drop = std::mem::take(&mut missing);
            (true, None)
        }
        Rule::Chosen(OnSchemaChange::Fail) if !new.is_empty() => {
            return Err(Diagnostic::new(format!(
                "the table has no column {}, and `{option}` is fail",
                quoted(&new_names)
            ))
            .hint("--full-refresh rebuilds the table with the query's columns"));
        }
        Rule::Chosen(choice) => (*choice == OnSchemaChange::Extend, Some(format!("`{option}` is {}", choice.name()))),
    };
    if let (Some(cause), Some(first)) = (fault, missing.first()) {
        let error = Diagnostic::new(format!("the query no longer gives column {}", quoted(&missing))).hint(cause);
        return Err(match dripstone_model::nearest(first, new_names.iter().map(String::as_str)) {
            Some(name) => error.hint(format!("if it is now called `{name}`, select that AS {first}")),
            None => error,
        });
    }
    if adds {
        alignment.reshape.add = new.iter().map(|pair| pair.to.clone()).collect();
        alignment.pairs.extend(new);
    } else {
        alignment.ignored.extend(new_names);
    }
    if alignment.pairs.is_empty() {
        let names = quoted(stored.iter().map(|column| &column.name).take(20));
        return Err(Diagnostic::new(format!("none of the columns {} is in the table", quoted(&alignment.ignored)))
            .hint(format!("its columns are {names}")));
    }
    Ok(alignment)
}
