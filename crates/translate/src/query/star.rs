//! `*`, with `EXCEPT` and `REPLACE`.

use sqlparser::ast::{SelectItem, SelectItemQualifiedWildcardKind as Qualifier, WildcardAdditionalOptions};

use crate::marks::VOLATILE;
use crate::scope::{Named, Scope};
use crate::translator::{Outcome, Translator, list, same_name};
use crate::types::Type;
use crate::value::Value;

impl Translator<'_> {
    /// Unknown columns stay a star, as an item that is not `in_star`.
    pub(super) fn star(&mut self, item: &SelectItem, scope: &Scope) -> Outcome<Vec<Named>> {
        let (mut columns, open, options) = match item {
            SelectItem::Wildcard(options) if scope.sources.is_empty() => {
                self.go_to(options.wildcard_token.0.span);
                return Err(self.wrong("SELECT * needs a FROM clause"));
            }
            SelectItem::Wildcard(options) => {
                (scope.columns.clone(), scope.sources.iter().any(|it| it.is_open).then(|| "*".to_owned()), options)
            }
            SelectItem::QualifiedWildcard(qualifier, options) => {
                let (columns, open) = self.qualified(qualifier, scope)?;
                (columns, open, options)
            }
            other => return Err(self.refuse(format!("`{other}`"))),
        };
        columns.retain(|column| column.in_star);
        let WildcardAdditionalOptions { opt_except, opt_replace, .. } = options;
        let left_out: Vec<_> =
            opt_except.iter().flat_map(|it| [&it.first_element].into_iter().chain(&it.additional_elements)).collect();
        let mut replaced = Vec::new();
        for item in opt_replace.iter().flat_map(|replace| &replace.items) {
            replaced.push((&item.column_name, self.expression(&item.expr, scope)?));
        }
        if let Some(mut sql) = open {
            if !left_out.is_empty() {
                sql += &format!(" EXCLUDE ({})", list(left_out, |name| self.id(&name.value)));
            }
            if !replaced.is_empty() {
                let items = list(replaced, |(name, value)| format!("{} AS {}", value.sql, self.id(&name.value)));
                sql += &format!(" REPLACE ({items})");
            }
            return Ok(vec![Named { in_star: false, ..Named::new("", Value::new(sql, Type::Unknown)) }]);
        }
        for name in left_out.iter().copied().chain(replaced.iter().map(|(name, _)| *name)) {
            let name = self.name(name)?;
            if !columns.iter().any(|column| same_name(&column.name, &name)) {
                let known = columns.iter().map(|column| column.name.as_str());
                return Err(self.wrong(format!("`*` has no column `{name}`")).suggest(&name, known));
            }
        }
        columns.retain(|column| !left_out.iter().any(|name| same_name(&column.name, &name.value)));
        for (name, value) in replaced {
            columns.iter_mut().filter(|it| same_name(&it.name, &name.value)).for_each(|it| it.value = value.clone());
        }
        if columns.is_empty() { Err(self.wrong("`*` leaves no column")) } else { Ok(columns) }
    }

    /// The columns of `table.*` or `value.*`, or its text if they are unknown.
    fn qualified(&mut self, qualifier: &Qualifier, scope: &Scope) -> Outcome<(Vec<Named>, Option<String>)> {
        let value = match qualifier {
            Qualifier::ObjectName(name) => {
                let path = self.name_parts(name)?;
                if let Some(source) = scope.source(&path[0]).filter(|it| path.len() == 1 && it.value.is_none()) {
                    return Ok((source.columns.clone(), source.is_open.then(|| format!("{}.*", source.alias))));
                }
                self.resolve(&path, scope)?
            }
            Qualifier::Expr(expression) => self.expression(expression, scope)?,
        };
        self.refuse_if(value.known.is_none() && value.sql.contains(VOLATILE), "`.*` of a random value")?;
        match &value.ty {
            Type::Struct(_) => {
                Ok((self.fields(&value).into_iter().map(|(name, it)| Named::new(name, it)).collect(), None))
            }
            Type::Unknown => Ok((Vec::new(), Some("*".to_owned()))),
            other => Err(self.wrong(format!("`.*` needs a table or a struct, and this is {other}"))),
        }
    }
}
