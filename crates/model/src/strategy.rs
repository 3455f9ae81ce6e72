//! What an incremental model does with a batch, and the one place that checks the options asking for it.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Diagnostic, Format};

#[derive(Debug, Clone, PartialEq)]
pub struct Incremental {
    pub strategy: Strategy,
    /// Without it, new columns are added and columns removed by an edit are kept.
    pub on_schema_change: Option<OnSchemaChange>,
    pub change_mode: ChangeMode,
    pub protected: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub enum Strategy {
    Append,
    Merge(Merge),
    Window(Window),
    /// Replaces the rows whose values of these SQL expressions occur in the batch.
    Partitions(Vec<String>),
    /// Replaces the rows that each partition of the model's `partitioner` gave last time.
    Sources,
    /// Only until `Model::settle_auto`.
    Auto,
}

impl Strategy {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Append => "append",
            Self::Auto => "auto",
            Self::Merge(_) => "merge",
            Self::Window(_) => "window",
            Self::Partitions(_) | Self::Sources => "partitions",
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Merge {
    /// With none, the whole row is the key.
    pub keys: Vec<String>,
    pub mode: InsertionMode,
    pub recency: Option<String>,
    pub update: UpdateColumns,
    pub deletion: Option<String>,
    #[serde(skip)]
    pub allow_empty: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub enum UpdateColumns {
    #[default]
    All,
    Only(Vec<String>),
    Except(Vec<String>),
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Window {
    /// A column, or with `expression` only the name by which users know the key.
    pub key: String,
    /// SQL over the result's columns, without a table before them, that gives a date or a timestamp.
    pub expression: Option<String>,
    pub periods: Periods,
    /// The IANA name of the zone whose wall-clock times the key holds, if that is not the project's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// How far back to go changes no row that a rebuild would give, so it is not part of the definition.
    #[serde(skip)]
    pub offset: u32,
}

/// How time is cut up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Periods {
    pub grain: Grain,
    /// For grains shorter than a day, how many make a period. It divides the next larger unit.
    pub multiple: u8,
    /// Days after Monday.
    pub week_start: u8,
    /// Months after January in which years, and so quarters, start.
    pub year_start: u8,
}

impl From<Grain> for Periods {
    fn from(grain: Grain) -> Self {
        Self { grain, multiple: 1, week_start: 0, year_start: 0 }
    }
}

/// An enum that users pick by name, in any letter case.
macro_rules! choice {
    ($(#[$meta:meta])* $name:ident { $($(#[$inner:meta])* $variant:ident = $word:literal $(| $alias:literal)*),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
        pub enum $name { $($(#[$inner])* $variant),+ }

        impl $name {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl FromStr for $name {
            type Err = Diagnostic;

            fn from_str(text: &str) -> Result<Self, Diagnostic> {
                match text.trim().to_lowercase().as_str() {
                    $($word $(| $alias)* => Ok(Self::$variant),)+
                    _ => Err(Diagnostic::new(format!("`{text}` is not one of {}", [$($word),+].join(", ")))
                        .suggest(text, [$($word),+])),
                }
            }
        }
    };
}

choice!(
    #[derive(Default)]
    InsertionMode { InsertOnly = "insert_only", #[default] Delta = "delta", Full = "full" }
);

choice!(Grain {
    Second = "second", Minute = "minute", Hour = "hour", Day = "day" | "date",
    Week = "week", Month = "month", Quarter = "quarter", Year = "year",
});

choice!(
    /// What an edit of the definition does to the rows already stored.
    ChangeMode { Reset = "reset", Manual = "manual", Patch = "patch" }
);

choice!(OnSchemaChange {
    /// New columns are discarded; a missing one is a failure.
    Ignore = "ignore",
    Fail = "fail",
    /// New columns are added; a missing one is a failure.
    Extend = "extend" | "append_new_columns",
    /// Columns are added and dropped.
    Synchronize = "synchronize" | "sync_all_columns",
});

choice!(StrategyName {
    Append = "append",
    Auto = "auto",
    Merge = "merge",
    Window = "window",
    Partitions = "partitions" | "insert_overwrite" | "partition_overwrite",
});

/// The options of an incremental model as any format collects them, before they are checked together.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct WriteOptions {
    pub incremental_strategy: Option<String>,
    pub unique_key: Vec<String>,
    pub insertion_mode: Option<String>,
    pub recency_field: Option<String>,
    pub merge_update_columns: Option<Vec<String>>,
    pub merge_exclude_columns: Option<Vec<String>>,
    pub deletion_column: Option<String>,
    pub allow_empty: bool,
    pub increment_key: Option<String>,
    pub increment_grain: Option<String>,
    pub increment_offset: Option<u32>,
    /// Picks no strategy by itself, since in SQLX it is also a storage hint.
    pub partition_by: Vec<String>,
    /// The model has a `partitioner`, whose partitions are replaced unless another strategy is chosen.
    #[serde(skip)]
    pub has_partitions: bool,
    pub on_schema_change: Option<String>,
    pub change_mode: Option<String>,
    pub protected: bool,
}

impl WriteOptions {
    /// Checks the options. An error comes with the option at fault as `format` spells it, to find its line by.
    pub fn resolve(self, format: Format) -> Result<Incremental, (String, Diagnostic)> {
        let fault = |option: &str, message: String| {
            let option = format.option(option);
            let error = Diagnostic::new(format!("`{option}` {message}"));
            (option, error)
        };
        let needs = |option: &str, other: &str| fault(option, format!("needs `{}`", format.option(other)));

        let merge_options = [
            ("insertion_mode", self.insertion_mode.is_some()),
            ("recency_field", self.recency_field.is_some()),
            ("merge_update_columns", self.merge_update_columns.is_some()),
            ("merge_exclude_columns", self.merge_exclude_columns.is_some()),
            ("deletion_column", self.deletion_column.is_some()),
            ("allow_empty", self.allow_empty),
        ];
        let window_options = [
            ("increment_key", self.increment_key.is_some()),
            ("increment_grain", self.increment_grain.is_some()),
            ("increment_offset", self.increment_offset.is_some()),
        ];
        let first_set = |options: &[(&'static str, bool)]| options.iter().find(|(_, set)| *set).map(|(name, _)| *name);
        let (merge_option, window_option) = (first_set(&merge_options), first_set(&window_options));
        let key_option = (!self.unique_key.is_empty()).then_some("unique_key");

        let name = match parse(format, "incremental_strategy", &self.incremental_strategy)? {
            Some(name) => name,
            None if window_option.is_some() => StrategyName::Window,
            None if key_option.or(merge_option).is_some() => StrategyName::Merge,
            None if self.has_partitions => StrategyName::Partitions,
            None => StrategyName::Append,
        };
        // Dataform ignores the key when it overwrites partitions, and projects rely on that.
        let misplaced = match name {
            StrategyName::Append => key_option.or(merge_option).or(window_option),
            StrategyName::Auto => {
                let is_patch = self.change_mode.as_ref().is_some_and(|mode| mode.trim().eq_ignore_ascii_case("patch"));
                let others =
                    [("partitions", self.has_partitions), ("protected", self.protected), ("change_mode", is_patch)];
                merge_option.or(window_option).or(first_set(&others))
            }
            StrategyName::Merge => window_option,
            StrategyName::Window => key_option.or(merge_option),
            StrategyName::Partitions => merge_option.or(window_option),
        };
        if let Some(option) = misplaced {
            return Err(fault(option, format!("does not apply to the {} strategy", name.name())));
        }

        let strategy = match name {
            StrategyName::Append => Strategy::Append,
            StrategyName::Auto => Strategy::Auto,
            StrategyName::Merge => {
                // Where the whole row is the key there are no versions of a row, and nothing to update.
                if let (None, Some(option)) = (key_option, first_set(&merge_options[1..5])) {
                    return Err(needs(option, "unique_key"));
                }
                let update = match (self.merge_update_columns, self.merge_exclude_columns) {
                    (None, None) => UpdateColumns::All,
                    (Some(columns), None) => UpdateColumns::Only(columns),
                    (None, Some(columns)) => UpdateColumns::Except(columns),
                    (Some(_), Some(_)) => {
                        let other = format.option("merge_exclude_columns");
                        return Err(fault("merge_update_columns", format!("and `{other}` cannot be used together")));
                    }
                };
                Strategy::Merge(Merge {
                    keys: self.unique_key,
                    mode: parse(format, "insertion_mode", &self.insertion_mode)?.unwrap_or_default(),
                    recency: self.recency_field,
                    update,
                    deletion: self.deletion_column,
                    allow_empty: self.allow_empty,
                })
            }
            StrategyName::Window => Strategy::Window(Window {
                key: self
                    .increment_key
                    .ok_or_else(|| needs(window_option.unwrap_or("incremental_strategy"), "increment_key"))?,
                expression: None,
                zone: None,
                periods: parse(format, "increment_grain", &self.increment_grain)?.unwrap_or(Grain::Day).into(),
                offset: self.increment_offset.unwrap_or(0),
            }),
            StrategyName::Partitions if self.partition_by.is_empty() && self.has_partitions => Strategy::Sources,
            StrategyName::Partitions if self.partition_by.is_empty() => {
                return Err(needs("incremental_strategy", "partition_by"));
            }
            StrategyName::Partitions => Strategy::Partitions(self.partition_by),
        };
        Ok(Incremental {
            strategy,
            on_schema_change: parse(format, "on_schema_change", &self.on_schema_change)?,
            change_mode: parse(format, "change_mode", &self.change_mode)?.unwrap_or(format.change_mode()),
            protected: self.protected,
        })
    }
}

fn parse<T>(format: Format, option: &str, text: &Option<String>) -> Result<Option<T>, (String, Diagnostic)>
where
    T: FromStr<Err = Diagnostic>,
{
    text.as_deref().map(T::from_str).transpose().map_err(|mut error| {
        let option = format.option(option);
        error.message = format!("`{option}`: {}", error.message);
        (option, error)
    })
}
