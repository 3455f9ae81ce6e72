//! The conversions that BigQuery makes unasked.

use crate::translator::{Outcome, Translator};
use crate::types::{Field, Type, stored_name};
use crate::value::{Known, Value};

/// BigQuery does not take a DATETIME for a TIMESTAMP, but a local table's column may well stand for one.
fn widens(from: &Type, to: &Type) -> bool {
    use Type::*;
    match (from, to) {
        (Null | Unknown, _) | (_, Unknown) => true,
        (Int, Numeric | Float) | (Numeric, Float) | (Date, Datetime | Timestamp) | (Datetime, Timestamp) => true,
        (Int | Numeric | String, Other(_)) | (Other(_), String) => true,
        (Array(from), Array(to)) => widens(from, to),
        (Struct(from), Struct(to)) => {
            from.len() == to.len() && from.iter().zip(&**to).all(|(a, b)| widens(&a.ty, &b.ty))
        }
        _ => from == to,
    }
}

pub(crate) fn coerces(value: &Value, to: &Type) -> bool {
    match (&value.known, to) {
        (Some(Known::Text(_)), Type::Date | Type::Datetime | Type::Timestamp | Type::Time) => true,
        (Some(Known::Float(_)), Type::Numeric) => true,
        (Some(Known::Elements(elements)), Type::Array(to)) => elements.iter().all(|element| coerces(element, to)),
        (Some(Known::Fields(values)), Type::Struct(to)) => {
            values.len() == to.len() && values.iter().zip(&**to).all(|(value, field)| coerces(value, &field.ty))
        }
        _ => widens(&value.ty, to),
    }
}

/// Whether the target converts such values by a plain cast, which pairs fields by name.
fn is_plain(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Array(from), Type::Array(to)) => is_plain(from, to),
        (Type::Struct(from), Type::Struct(to)) => {
            (0..from.len()).all(|at| stored_name(from, at) == stored_name(to, at) && is_plain(&from[at].ty, &to[at].ty))
        }
        _ => from == to || from.is_number() && *to != Type::Int || *from == Type::Null,
    }
}

impl Translator<'_> {
    /// The type that all of `values` can take.
    pub(crate) fn supertype(&self, values: &[Value], what: &str) -> Outcome<Type> {
        let typed: Vec<_> = values.iter().filter(|value| value.ty != Type::Null).cloned().collect();
        let Some(first) = typed.first() else { return Ok(Type::Null) };
        if typed.iter().all(|value| value.ty == first.ty) {
            return Ok(first.ty.clone());
        }
        if typed.iter().any(|value| value.ty == Type::Unknown) {
            return Ok(Type::Unknown);
        }
        match &first.ty {
            Type::Struct(fields)
                if typed.iter().all(|it| matches!(&it.ty, Type::Struct(of) if of.len() == fields.len())) =>
            {
                let all: Vec<_> = typed.iter().map(|value| self.fields(value)).collect();
                let field = |at: usize| {
                    let column: Vec<_> = all.iter().map(|fields| fields[at].1.clone()).collect();
                    Ok(Field { name: fields[at].name.clone(), ty: self.supertype(&column, what)? })
                };
                return Ok(Type::Struct((0..fields.len()).map(field).collect::<Outcome<_>>()?));
            }
            Type::Array(_) if typed.iter().all(|value| matches!(value.ty, Type::Array(_))) => {
                let elements = |value: &Value| match (&value.known, &value.ty) {
                    (Some(Known::Elements(elements)), _) if !elements.is_empty() => elements.clone(),
                    (_, Type::Array(element)) => vec![Value::new("", Type::clone(element))],
                    _ => Vec::new(),
                };
                return self.supertype(&typed.iter().flat_map(elements).collect::<Vec<_>>(), what).map(Type::array);
            }
            _ => {}
        }
        // A literal gives way, so that a NUMERIC beside 1.5 stays one.
        let (literals, others): (Vec<_>, Vec<_>) = typed.iter().partition(|value| value.is_literal());
        let mut candidates = others.into_iter().chain(literals).map(|value| &value.ty);
        candidates.find(|ty| typed.iter().all(|value| coerces(value, ty))).cloned().ok_or_else(|| {
            let other = typed.iter().find(|value| value.ty != first.ty).unwrap_or(first);
            self.wrong(format!("{what} have types that BigQuery does not mix: {} and {}", first.ty, other.ty))
        })
    }

    pub(crate) fn coerce(&mut self, value: Value, to: &Type) -> Outcome<Value> {
        if value.ty == *to || *to == Type::Unknown {
            return Ok(value);
        }
        if value.ty == Type::Unknown {
            return Ok(Value { ty: to.clone(), ..value });
        }
        if !coerces(&value, to) {
            return Err(self.wrong(format!("{to} is wanted here, and the value is {}", value.ty)));
        }
        self.cast(value, to)
    }

    pub(crate) fn coerce_all(&mut self, values: Vec<Value>, to: &Type) -> Outcome<Vec<Value>> {
        values.into_iter().map(|value| self.coerce(value, to)).collect()
    }

    pub(crate) fn unify(&mut self, values: Vec<Value>, what: &str) -> Outcome<(Vec<Value>, Type)> {
        let ty = self.supertype(&values, what)?;
        Ok((self.coerce_all(values, &ty)?, ty))
    }

    /// Casts an array element by element, and a struct field by field in their order.
    pub(crate) fn cast_nested(&mut self, value: Value, to: &Type) -> Outcome<Value> {
        match (&value.ty, to, &value.known) {
            (Type::Array(_), Type::Array(element), Some(Known::Elements(elements))) => {
                let elements = elements.iter().map(|it| self.cast(it.clone(), element)).collect::<Outcome<_>>()?;
                self.array(elements, Some(Type::clone(element)))
            }
            (Type::Struct(from), Type::Struct(fields), _) if from.len() != fields.len() => {
                Err(self.wrong(format!("{} cannot become {to}", value.ty)))
            }
            (_, _, None) if is_plain(&value.ty, to) => Ok(self.retyped(&value, to)),
            (Type::Struct(_), Type::Struct(_), Some(_)) => self.cast_fields(&value, to),
            (Type::Struct(_), Type::Struct(_), None) => self.once(vec![value], |this, values| {
                let built = this.cast_fields(&values[0], to)?;
                this.fill("CASE WHEN $1 IS NOT NULL THEN $2 END", &[values[0].clone(), built], to.clone())
            }),
            (Type::Array(_), Type::Array(element), _) => self.map(value, |this, it| this.cast(it, element)),
            _ => Err(self.wrong(format!("{} cannot become {to}", value.ty))),
        }
    }

    fn cast_fields(&mut self, value: &Value, to: &Type) -> Outcome<Value> {
        let Type::Struct(fields) = to else { return Ok(value.clone()) };
        let pairs = self.fields(value).into_iter().zip(&**fields);
        let cast =
            |((_, value), field): ((String, Value), &Field)| Ok((field.name.clone(), self.cast(value, &field.ty)?));
        let named = pairs.map(cast).collect::<Outcome<_>>()?;
        Ok(self.structure(named))
    }
}
