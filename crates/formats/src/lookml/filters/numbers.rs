//! Filters on numbers: `2,4`, `>2 AND <9`, `2 to 9`, `[2,9)`, `NOT 2` and `NULL`.

use dripstone_model::Diagnostic;

use super::Terms;
use crate::lookml::Outcome;

pub fn is_number(text: &str) -> bool {
    text.parse::<f64>().is_ok_and(f64::is_finite)
}

pub fn condition(sql: &str, expression: &str) -> Outcome<String> {
    let lower = expression.to_lowercase().replace(" or ", ",");
    let mut in_interval = false;
    let parts = lower.split(|c| {
        in_interval = "[(".contains(c) || in_interval && !"])".contains(c);
        c == ',' && !in_interval
    });
    let parts: Vec<_> = parts.map(str::trim).filter(|part| !part.is_empty()).collect();
    let negated = |part: &'_ str| ["not ", "!=", "<>"].iter().find_map(|not| part.strip_prefix(not)).map(str::to_owned);
    // A lone `NOT` at the start covers the whole list.
    let negates_all = parts.first().is_some_and(|first| first.starts_with("not ") && *first != "not null")
        && parts.iter().skip(1).all(|part| negated(part).is_none());

    let mut terms = Terms::default();
    for part in parts {
        let rest = negated(part).or((part == "-null").then(|| "null".to_owned()));
        let test = test(sql, rest.as_deref().unwrap_or(part).trim()).ok_or_else(|| {
            Diagnostic::new(format!("`{expression}` is not a filter on numbers"))
                .hint("write it like `5`, `>2 AND <9`, `2 to 9`, `[2,9)` or `NOT NULL`")
        })?;
        if rest.is_some() || negates_all { terms.all.push(format!("(NOT ({test}))")) } else { terms.any.push(test) }
    }
    Ok(terms.sql())
}

fn test(sql: &str, term: &str) -> Option<String> {
    let compare =
        |operator: &str, number: &str| is_number(number.trim()).then(|| format!("{sql} {operator} {}", number.trim()));
    let between = |ends: [(&str, &str); 2]| {
        let ends = ends.into_iter().filter(|(_, end)| !matches!(end.trim(), "" | "inf" | "-inf"));
        let tests: Vec<_> = ends.map(|(operator, end)| compare(operator, end)).collect::<Option<_>>()?;
        Some(if tests.is_empty() { format!("{sql} IS NOT NULL") } else { tests.join(" AND ") })
    };
    if term == "null" {
        return Some(format!("{sql} IS NULL"));
    }
    if let Some(inner) = term.strip_prefix(['[', '(']).and_then(|rest| rest.strip_suffix([']', ')'])) {
        let (low, high) = inner.split_once(',')?;
        let (from, to) = (if term.starts_with('[') { ">=" } else { ">" }, if term.ends_with(']') { "<=" } else { "<" });
        return between([(from, low), (to, high)]);
    }
    if let Some((low, high)) = term.split_once("to") {
        return between([(">=", low), ("<=", high)]);
    }
    let comparison = |part: &str| {
        let number = part.trim().trim_start_matches(['<', '>', '=', '!']);
        match part.trim().strip_suffix(number)? {
            "" => compare("=", number),
            operator @ ("=" | "<" | "<=" | ">" | ">=" | "<>" | "!=") => compare(operator, number),
            _ => None,
        }
    };
    Some(term.split("and").map(comparison).collect::<Option<Vec<_>>>()?.join(" AND "))
}
