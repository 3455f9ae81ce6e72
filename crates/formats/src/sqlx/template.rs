//! A SQLX file as a template. JavaScript computes only the placeholders' values; the SQL around them is put
//! together here, which is faster and keeps every byte tied to its line.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::Arc;

use dripstone_model::{Anchor, Diagnostic, Dialect, Location, SourceFile, Sql};

use super::config::Type;
use super::lexer::{self, Outline, Piece, PieceKind, Role};
use super::modules::WRAPPER_START;
use crate::source;

const BARE_NAMES: [&str; 9] =
    ["self", "ref", "resolve", "name", "when", "incremental", "schema", "database", "incrementCondition"];

/// What Dataform 2's `.sql` files have in place of a `config` block.
const PLAIN_SQL_NAMES: [&str; 11] = [
    "config",
    "type",
    "where",
    "preOps",
    "postOps",
    "disabled",
    "dependencies",
    "tags",
    "hasOutput",
    "bigquery",
    "redshift",
];

/// How far ahead in a placeholder's code to look for a line of its value.
const LOOKAHEAD_LINES: usize = 40;

pub struct Template {
    pub file: Arc<SourceFile>,
    pub outline: Outline,
    plain_sql: bool,
}

/// Generated JavaScript, with the line in the SQLX file behind each of its own.
#[derive(Default)]
pub struct Program {
    pub code: String,
    pub lines: Vec<usize>,
}

impl Program {
    fn push(&mut self, line: usize, parts: [&str; 3]) {
        self.code.extend(parts);
        self.code.push('\n');
        self.lines.extend((line..).take(parts[1].bytes().filter(|&byte| byte == b'\n').count() + 1));
    }

    fn glue(&mut self, code: &str) {
        self.push(self.lines.last().copied().unwrap_or(1), ["", code, ""]);
    }
}

impl Template {
    pub fn parse(file: Arc<SourceFile>, dialect: Dialect) -> Result<Self, Diagnostic> {
        let plain_sql = source::extension(&file.path) == "sql";
        Ok(Self { outline: lexer::outline(&file, dialect, plain_sql)?, file, plain_sql })
    }

    pub fn origin(&self) -> Location {
        Location::new(&self.file, self.outline.configs.last().map_or(1, |config| config.line))
    }

    pub fn default_type(&self) -> &'static str {
        match source::extension(source::stem(&self.file.path)) {
            "assert" if self.plain_sql => "assertion",
            other if self.plain_sql && other != "ops" => "view",
            _ => "operations",
        }
    }

    fn text(&self, piece: &Piece) -> &str {
        &self.file.text[piece.range.clone()]
    }

    /// A module wrapper that returns the config, and a function from a section's number to its placeholders' values.
    pub fn program(&self) -> Program {
        let Outline { configs, scripts, sections } = &self.outline;
        let is_code = |piece: &&Piece| matches!(piece.kind, PieceKind::Code | PieceKind::QuotedCode);
        let mut program = Program::default();
        program.code.push_str(WRAPPER_START);
        match configs.last() {
            Some(config) => program.push(config.line, ["return [{", self.text(config), "},"]),
            None => program.glue("return [{},"),
        }

        let code = || scripts.iter().chain(sections.iter().flat_map(|section| &section.pieces).filter(is_code));
        let names = BARE_NAMES.iter().chain(PLAIN_SQL_NAMES.iter().filter(|_| self.plain_sql));
        program.code.push_str("function(ctx,$section){let ");
        for name in names.filter(|name| code().any(|piece| self.text(piece).contains(**name))) {
            _ = write!(program.code, "{name}=ctx.{name},");
        }
        // A block of its own lets a script use one of the bare names for something else.
        program.glue("$_;{");
        for script in scripts {
            program.push(script.line, ["", self.text(script), ""]);
        }
        for (number, section) in sections.iter().enumerate() {
            _ = write!(program.code, ";if($section==={number})return [");
            for piece in section.pieces.iter().filter(is_code) {
                let code = self.text(piece);
                let code = if piece.kind == PieceKind::QuotedCode { double_backslashes(code) } else { code.into() };
                program.push(piece.line, ["`${", &code, "}`,"]);
            }
            program.code.push(']');
        }
        program.glue("}}]})");
        program
    }

    /// The statements of a section, with `values` in place of its placeholders.
    pub fn splice(&self, section: usize, values: &[String]) -> Vec<Sql> {
        let pieces = self.outline.sections.get(section).map_or(&[][..], |section| &section.pieces);
        let mut values = values.iter().map(String::as_str);
        let statement = |pieces: &[Piece]| {
            let mut sql = Sql::new(String::new(), self.origin());
            for piece in pieces {
                let text = self.text(piece);
                match piece.kind {
                    PieceKind::Code | PieceKind::QuotedCode => {
                        push_value(&mut sql, values.next().unwrap_or_default(), text, piece.line);
                    }
                    _ if self.plain_sql || piece.kind == PieceKind::Comment => {
                        push_text(&mut sql, &unescape(text), piece.line);
                    }
                    _ => push_text(&mut sql, text, piece.line),
                }
            }
            if self.plain_sql {
                let end = sql.text.trim_end().len();
                sql = sql.slice(end - sql.text.trim().len()..end);
            }
            sql
        };
        pieces.split(|piece| piece.kind == PieceKind::Separator).map(statement).collect()
    }

    /// Blocks and separators that an action of this type cannot have.
    pub fn misplaced(&self, kind: &Type) -> Vec<Diagnostic> {
        let mut errors = Vec::new();
        for section in &self.outline.sections {
            let (block, fits, types) = match section.role {
                Role::Query => ("", true, ""),
                Role::Where => ("incremental_where", *kind == Type::Incremental, "incremental"),
                Role::Pre => ("pre_operations", kind.is_dataset(), "table, view or incremental"),
                Role::Post => ("post_operations", kind.is_dataset(), "table, view or incremental"),
                Role::Input(_) => ("input", *kind == Type::Test, "test"),
            };
            if !fits {
                let error = Diagnostic::new(format!("`{block}` needs an action of type {types}"));
                errors.push(error.at(Location::new(&self.file, section.line)).hint("set `type` in the config block"));
            }
            let takes_many = matches!((&section.role, kind), (Role::Pre | Role::Post, _) | (_, Type::Operations));
            let separator = section.pieces.iter().find(|piece| piece.kind == PieceKind::Separator);
            if let Some(separator) = separator.filter(|_| !takes_many) {
                let error = Diagnostic::new("`---` starts another statement, and only operations may have several");
                errors.push(error.at(Location::new(&self.file, separator.line)).hint("write `--` for a comment"));
            }
        }
        errors
    }

    /// Dataform drops all but the last of a repeated block without a word.
    pub fn overridden(&self) -> Vec<Diagnostic> {
        let sections = |role| self.outline.sections.iter().filter(move |section| section.role == role);
        let sections = [Role::Where, Role::Pre, Role::Post].into_iter().flat_map(|role| sections(role).rev().skip(1));
        let configs = self.outline.configs.iter().rev().skip(1).map(|config| config.line);
        let warning = Diagnostic::new;
        configs
            .chain(sections.map(|section| section.line))
            .map(|line| {
                warning("this block is ignored, since a later one replaces it").at(Location::new(&self.file, line))
            })
            .collect()
    }
}

fn anchor(sql: &mut Sql, line: usize) {
    if sql.anchors.last().is_none_or(|last| last.line != line) {
        sql.anchors.push(Anchor { offset: sql.text.len(), line });
    }
}

pub fn push_text(sql: &mut Sql, text: &str, first_line: usize) {
    for (line, text) in (first_line..).zip(text.split_inclusive('\n')) {
        anchor(sql, line);
        sql.text.push_str(text);
    }
}

/// A line of the value is tied to the line of the placeholder's code that spells it out, if one does.
fn push_value(sql: &mut Sql, value: &str, code: &str, first_line: usize) {
    let code: Vec<&str> = if code.contains('\n') { code.lines().collect() } else { Vec::new() };
    let mut reached = 0;
    for text in value.split_inclusive('\n') {
        let find =
            |wanted: &str| code.iter().skip(reached).take(LOOKAHEAD_LINES).position(|line| line.contains(wanted));
        // The line's end may have come from a nested placeholder, so its first words also count.
        let line = text.trim();
        let starts = [2, 1, 0].map(|word| line.match_indices(' ').nth(word).map(|(end, _)| &line[..end]));
        reached += [line].into_iter().chain(starts.into_iter().flatten()).find_map(find).unwrap_or(0);
        anchor(sql, first_line + reached);
        sql.text.push_str(text);
    }
}

/// Dataform escapes the code between double quotes as if it were SQL, and projects have adapted to the result.
fn double_backslashes(code: &str) -> Cow<'_, str> {
    let mut doubled = String::with_capacity(code.len());
    let mut chars = code.chars().peekable();
    while let Some(c) = chars.next() {
        doubled.push(c);
        if c == '\\' && !matches!(chars.peek(), Some('\'' | '"' | '`')) {
            doubled.push(c);
        }
    }
    doubled.into()
}

/// Dataform reads backslashes in comments as JavaScript does. Those that would break the line or the file stay as typed.
fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let mut plain = String::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (c == '\\').then(|| chars.next()).flatten() {
            None => plain.push(c),
            Some('t') => plain.push('\t'),
            Some(kept @ ('n' | 'r' | 'u' | 'x' | 'b' | 'f' | 'v' | '0'..='9' | '\n' | '/')) => plain.extend([c, kept]),
            Some(escaped) => plain.push(escaped),
        }
    }
    plain.into()
}
