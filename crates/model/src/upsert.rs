//! BigFunctions' `upsert`, as typed on the command line or called from SQL.

use std::path::PathBuf;

use crate::tokens::{self, Token};
use crate::{Diagnostic, Dialect, Format, Incremental, Sql, TypedName, WriteOptions};

const PARAMETERS: [&str; 5] =
    ["query_or_table_or_view", "destination_table", "insertion_mode", "primary_keys", "recency_field"];

#[derive(Debug, Clone)]
pub struct Upsert {
    /// A table, a view, a query, a file or a glob.
    pub source: String,
    pub destination: String,
    pub options: WriteOptions,
    /// Where a relative path starts, if not at the project's folder.
    pub base: Option<PathBuf>,
}

enum Argument {
    Null,
    Text(String),
    List(Vec<String>),
}

impl Upsert {
    pub fn typed_destination(&self) -> Result<TypedName, Diagnostic> {
        TypedName::parse(&self.destination).ok_or_else(|| {
            Diagnostic::new(format!("the destination `{}` is not a table's name", self.destination))
                .hint("write NAME or SCHEMA.NAME, with double quotes around a part that has spaces")
        })
    }

    pub fn incremental(&self) -> Result<Incremental, Diagnostic> {
        let options = WriteOptions { incremental_strategy: Some("merge".to_owned()), ..self.options.clone() };
        options.resolve(Format::Upsert).map_err(|(_, error)| error)
    }

    /// Reads `call bigfunctions.REGION.upsert(…)` or `call upsert(…)`. `None` for any other statement.
    pub fn from_call(statement: &Sql, dialect: Dialect) -> Option<Result<Self, Diagnostic>> {
        // The call is BigQuery's, with its double-quoted and triple-quoted text, unless it only reads as `dialect`'s.
        let mut readings = [Dialect::BigQuery, dialect].into_iter().filter_map(|dialect| {
            let tokens: Vec<Token> =
                tokens::scan(&statement.text, dialect)?.into_iter().map(|(token, _)| token).collect();
            let open = tokens.iter().position(|token| *token == Token::LParen)?;
            let (Token::Word(verb), name) = tokens[..open].split_first()? else {
                return None;
            };
            let name = name.iter().map(Token::to_string).collect::<String>().replace(['`', '"'], "").to_lowercase();
            let named = matches!(name.split('.').collect::<Vec<_>>()[..], ["upsert"] | ["bigfunctions", _, "upsert"]);
            (verb.value.eq_ignore_ascii_case("call") && named).then(|| Self::from_arguments(&tokens[open + 1..]))
        });
        let first = readings.next()?;
        let reading = first.or_else(|error| readings.find_map(Result::ok).ok_or(error));
        Some(reading.map_err(|error| error.at(statement.start())))
    }

    fn from_arguments(tokens: &[Token]) -> Result<Self, Diagnostic> {
        let usage = |message: String| {
            Diagnostic::new(message).hint("call upsert('source', 'destination', 'delta', ['id'], 'updated_at')")
        };
        let [inside @ .., Token::RParen] = tokens else {
            return Err(usage("the call of `upsert` does not end with `)`".to_owned()));
        };
        let mut in_list = false;
        let separates = |token: &Token| {
            in_list = (in_list || *token == Token::LBracket) && *token != Token::RBracket;
            *token == Token::Comma && !in_list
        };
        let arguments: Vec<_> = inside.split(separates).map(argument).collect();
        if arguments.len() != PARAMETERS.len() {
            return Err(usage(format!("`upsert` takes five arguments: {}", PARAMETERS.join(", "))));
        }
        let wrong = |index: usize, wanted: &str| usage(format!("`{}` of `upsert` must be {wanted}", PARAMETERS[index]));
        let text = |index: usize| match &arguments[index] {
            Some(Argument::Text(text)) => Ok(text.clone()),
            _ => Err(wrong(index, "quoted text")),
        };
        let unique_key = match &arguments[3] {
            Some(Argument::List(keys)) => keys.clone(),
            Some(Argument::Null) => Vec::new(),
            _ => return Err(wrong(3, "a list of quoted names")),
        };
        let recency_field = if matches!(arguments[4], Some(Argument::Null)) { None } else { Some(text(4)?) };
        let options = WriteOptions {
            insertion_mode: Some(text(2)?),
            recency_field: recency_field.filter(|field| !field.is_empty()),
            unique_key,
            ..WriteOptions::default()
        };
        Ok(Self { source: text(0)?, destination: text(1)?, options, base: None })
    }
}

fn argument(tokens: &[Token]) -> Option<Argument> {
    match tokens {
        [Token::Word(word)] if word.value.eq_ignore_ascii_case("null") => Some(Argument::Null),
        [.., Token::RBracket] => {
            // `ARRAY[…]` and `ARRAY<STRING>[…]` are lists too.
            let open = tokens.iter().position(|token| *token == Token::LBracket)?;
            let items = tokens[open + 1..tokens.len() - 1].split(|token| *token == Token::Comma);
            items.filter(|item| !item.is_empty()).map(text).collect::<Option<_>>().map(Argument::List)
        }
        _ => text(tokens).map(Argument::Text),
    }
}

/// A string literal, or several joined by `||`.
fn text(tokens: &[Token]) -> Option<String> {
    let piece = |tokens: &[Token]| match tokens {
        [
            Token::SingleQuotedString(text)
            | Token::DoubleQuotedString(text)
            | Token::TripleSingleQuotedString(text)
            | Token::TripleDoubleQuotedString(text)
            | Token::SingleQuotedRawStringLiteral(text)
            | Token::DoubleQuotedRawStringLiteral(text)
            | Token::TripleSingleQuotedRawStringLiteral(text)
            | Token::TripleDoubleQuotedRawStringLiteral(text)
            | Token::EscapedStringLiteral(text),
        ] => Some(text.clone()),
        [Token::DollarQuotedString(text)] => Some(text.value.clone()),
        _ => None,
    };
    tokens.split(|token| *token == Token::StringConcat).map(piece).collect()
}
