//! Column types, described so that shared code can tell which hold which.

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DataType {
    /// As the engine spells it in a cast or a column definition, always the same way.
    pub sql: String,
    pub family: Family,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    /// The type of a bare `NULL`.
    Null,
    Boolean,
    Integer {
        bits: u8,
        signed: bool,
    },
    /// Precision and scale, unless the type holds any number.
    Decimal(Option<(u16, u16)>),
    Float {
        bits: u8,
    },
    /// The most characters, if there is a limit.
    Text(Option<u32>),
    Date,
    /// `digits` of a second.
    Timestamp {
        digits: u8,
        zoned: bool,
    },
    /// Arrays, structs and maps.
    Nested,
    Json,
    /// `comparable` types can be matched with `=`, grouped, sorted and indexed.
    Other {
        comparable: bool,
    },
}

impl DataType {
    pub fn new(sql: impl Into<String>, family: Family) -> Self {
        Self { sql: sql.into(), family }
    }
}

impl Family {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Decimal(_) | Self::Float { .. })
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp { .. })
    }

    /// The most digits before and after the point, for exact numbers that have a limit.
    pub(crate) fn digits(self) -> Option<(u16, u16)> {
        match self {
            Self::Integer { bits, signed } => {
                let largest = u128::MAX >> (128 - u32::from(bits) + u32::from(signed));
                Some((largest.ilog10() as u16 + 1, 0))
            }
            Self::Decimal(Some((precision, scale))) => Some((precision.saturating_sub(scale), scale)),
            _ => None,
        }
    }

    /// Whether every value of `other` is a value of this family too.
    pub(crate) fn holds(self, other: Self) -> bool {
        use Family::*;
        match (self, other) {
            (_, Null) | (Text(None), _) | (Timestamp { zoned: false, digits: 0..=6 }, Date) => true,
            (Text(Some(limit)), Text(Some(other))) => limit >= other,
            (Integer { bits, signed }, Integer { bits: other_bits, signed: other_signed }) => {
                if signed == other_signed { bits >= other_bits } else { signed && bits > other_bits }
            }
            (Decimal(None), Integer { .. } | Decimal(_)) => true,
            (Decimal(_), Integer { .. } | Decimal(_)) => {
                self.digits().zip(other.digits()).is_some_and(|(own, other)| own.0 >= other.0 && own.1 >= other.1)
            }
            (Float { bits }, Float { bits: other }) => bits >= other,
            (Float { bits }, Integer { bits: other, .. }) => bits / 2 >= other,
            // Nanoseconds reach only the years 1677 to 2262.
            (Timestamp { digits: digits @ 0..=6, zoned }, Timestamp { digits: other, zoned: other_zoned }) => {
                digits >= other && zoned == other_zoned
            }
            _ => false,
        }
    }
}
