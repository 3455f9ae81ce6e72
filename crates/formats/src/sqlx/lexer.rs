//! Splits a SQLX file into its blocks, and their SQL into text and placeholders.

use std::ops::Range;
use std::sync::Arc;

use dripstone_model::{Diagnostic, Dialect, Location, SourceFile};

use super::braces;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PieceKind {
    Text,
    Comment,
    /// The JavaScript inside `${}`.
    Code,
    /// The same, between double quotes.
    QuotedCode,
    /// `---` between statements.
    Separator,
}

#[derive(Debug, Clone)]
pub struct Piece {
    pub kind: PieceKind,
    pub range: Range<usize>,
    pub line: usize,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Role {
    Query,
    Where,
    Pre,
    Post,
    Input(Vec<String>),
}

pub struct Section {
    pub role: Role,
    pub line: usize,
    pub pieces: Vec<Piece>,
}

#[derive(Default)]
pub struct Outline {
    /// What stands between the braces of each `config` block.
    pub configs: Vec<Piece>,
    pub scripts: Vec<Piece>,
    /// The main query comes first.
    pub sections: Vec<Section>,
}

enum Opener {
    Config,
    Script,
    Section(Role),
}

/// With `plain_sql`, the file is one of Dataform 2's `.sql` files, whose JavaScript stands in comments.
pub fn outline(file: &Arc<SourceFile>, dialect: Dialect, plain_sql: bool) -> Result<Outline, Diagnostic> {
    let mut lexer = Lexer {
        file,
        text: &file.text,
        is_bigquery: dialect == Dialect::BigQuery,
        plain_sql,
        at: 0,
        taken: 0,
        line: 1,
        last_comment_end: file.text.rfind("*/"),
        dollar_quotes_match: true,
        outline: Outline::default(),
    };
    let pieces = lexer.sql(None)?;
    lexer.outline.sections.insert(0, Section { role: Role::Query, line: 1, pieces });
    Ok(lexer.outline)
}

struct Lexer<'a> {
    file: &'a Arc<SourceFile>,
    text: &'a str,
    is_bigquery: bool,
    plain_sql: bool,
    at: usize,
    /// Everything before this offset, which is on `line`, has been handed out.
    taken: usize,
    line: usize,
    /// These two keep a file full of unclosed comments or quotes from being searched over and over.
    last_comment_end: Option<usize>,
    dollar_quotes_match: bool,
    outline: Outline,
}

impl Lexer<'_> {
    fn take(&mut self, kind: PieceKind, end: usize) -> Piece {
        let piece = Piece { kind, range: self.taken..end, line: self.line };
        self.line += self.text.as_bytes()[self.taken..end].iter().filter(|&&byte| byte == b'\n').count();
        (self.taken, self.at) = (end, end);
        piece
    }

    fn skip_to(&mut self, end: usize) {
        self.take(PieceKind::Text, end);
    }

    fn flush(&mut self, pieces: &mut Vec<Piece>) {
        if self.taken < self.at {
            pieces.push(self.take(PieceKind::Text, self.at));
        }
    }

    fn line_end(&self) -> usize {
        self.text[self.at..].find('\n').map_or(self.text.len(), |length| self.at + length)
    }

    fn unclosed(&self, line: usize) -> Diagnostic {
        Diagnostic::new("the `{` on this line is never closed")
            .at(Location::new(self.file, line))
            .hint("look for a missing `}` or an unclosed quote after it")
    }

    /// Reads to the end of the file, or through the brace that closes the block opened on line `block`.
    fn sql(&mut self, block: Option<usize>) -> Result<Vec<Piece>, Diagnostic> {
        let bytes = self.text.as_bytes();
        let mut pieces = Vec::new();
        let mut depth = 0;
        // Inside a `#` comment or dollar quotes, placeholders work but no quote or brace reaches past the end.
        let mut fence = 0;
        while let Some(&byte) = bytes.get(self.at) {
            let (next, fenced) = (bytes.get(self.at + 1).copied(), self.at < fence);
            match (byte, next) {
                (b'-', Some(b'-')) => self.dashes(&mut pieces),
                (b'/', Some(b'*')) if self.last_comment_end >= Some(self.at + 2) => self.block_comment(&mut pieces),
                (b'$', Some(b'{')) => self.placeholder(&mut pieces, PieceKind::Code)?,
                (b'\'' | b'"', _) => self.string(&mut pieces, if fenced { fence } else { bytes.len() })?,
                (b'}', _) if block.is_some() && depth == 0 && (!fenced || self.is_bigquery) => {
                    self.flush(&mut pieces);
                    self.skip_to(self.at + 1);
                    return Ok(pieces);
                }
                (b'c' | b'j' | b'p' | b'i', _) if block.is_none() && self.block(&mut pieces)? => {}
                _ => {
                    match byte {
                        b'{' if !fenced => depth += 1,
                        b'}' if depth > 0 && !fenced => depth -= 1,
                        b'#' if self.is_bigquery && !fenced => fence = self.line_end(),
                        b'$' if !self.is_bigquery && !fenced => fence = self.dollar_quotes_end().unwrap_or(0),
                        _ => {}
                    }
                    self.at += 1;
                }
            }
        }
        if let Some(line) = block {
            return Err(self.unclosed(line));
        }
        self.flush(&mut pieces);
        Ok(pieces)
    }

    fn dashes(&mut self, pieces: &mut Vec<Piece>) {
        let end = self.line_end();
        let comment = &self.text[self.at..end];
        if comment.trim_end() == "---" {
            self.at = self.taken + self.text[self.taken..self.at].trim_end_matches([' ', '\t']).len();
            self.flush(pieces);
            pieces.push(self.take(PieceKind::Separator, end));
        } else {
            self.comment(pieces, end, 0);
        }
    }

    fn block_comment(&mut self, pieces: &mut Vec<Piece>) {
        let end = self.text[self.at + 2..].find("*/").map_or(self.text.len(), |length| self.at + length + 4);
        self.comment(pieces, end, 2);
    }

    fn comment(&mut self, pieces: &mut Vec<Piece>, end: usize, closer_length: usize) {
        self.flush(pieces);
        let is_script = matches!(self.text.as_bytes()[self.at + 2..end], [b'j' | b'J', b's' | b'S', b' ' | b'\n', ..]);
        if self.plain_sql && is_script {
            self.skip_to(self.at + 4);
            let script = self.take(PieceKind::Code, end - closer_length);
            self.outline.scripts.push(script);
            self.skip_to(end);
        } else {
            pieces.push(self.take(PieceKind::Comment, end));
        }
    }

    fn placeholder(&mut self, pieces: &mut Vec<Piece>, kind: PieceKind) -> Result<(), Diagnostic> {
        self.flush(pieces);
        pieces.push(self.code(self.at + 2, kind)?);
        Ok(())
    }

    /// The JavaScript from `start`, which follows an opening brace, to the closing one.
    fn code(&mut self, start: usize, kind: PieceKind) -> Result<Piece, Diagnostic> {
        self.skip_to(start);
        let end = braces::closing(self.text, start).ok_or_else(|| self.unclosed(self.line))?;
        let piece = self.take(kind, end);
        self.skip_to(end + 1);
        Ok(piece)
    }

    fn string(&mut self, pieces: &mut Vec<Piece>, limit: usize) -> Result<(), Diagnostic> {
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let quote = bytes[start];
        let is_triple = self.is_bigquery && bytes[start..].starts_with(&[quote; 3]);
        let delimiter = &bytes[start..start + if is_triple { 3 } else { 1 }];
        let is_escape_string = matches!(bytes[..start], [.., before, b'e' | b'E'] if !is_word(before));
        let kind = if delimiter == b"\"" { PieceKind::QuotedCode } else { PieceKind::Code };
        self.at += delimiter.len();
        while self.at < limit {
            match bytes[self.at..] {
                [b'\\', next, ..] if (self.is_bigquery || is_escape_string) && (next == quote || next == b'\\') => {
                    self.at += 2;
                }
                [b'$', b'{', ..] => self.placeholder(pieces, kind)?,
                [b'\n', b'c' | b'j' | b'p' | b'i', ..] if !is_triple && opener(&self.text[self.at + 1..]).is_some() => {
                    return Err(Diagnostic::new("a quote on this line is not closed before the next block")
                        .at(Location::at_offset(self.file, start)));
                }
                _ if bytes[self.at..].starts_with(delimiter) => {
                    self.at += delimiter.len();
                    break;
                }
                _ => self.at += 1,
            }
        }
        Ok(())
    }

    fn dollar_quotes_end(&mut self) -> Option<usize> {
        let rest = &self.text[self.at..];
        let tag_length = rest[1..].bytes().take_while(|&byte| is_word(byte)).count();
        let (delimiter, body) = rest.split_at_checked(tag_length + 2)?;
        let follows_word = self.text.as_bytes()[..self.at].last().is_some_and(|&byte| is_word(byte));
        if !delimiter.ends_with('$') || body.starts_with('{') || follows_word || !self.dollar_quotes_match {
            return None;
        }
        let length = body.find(delimiter);
        self.dollar_quotes_match = length.is_some();
        Some(self.at + length? + 2 * delimiter.len())
    }

    /// Reads the block that starts here, if one does.
    fn block(&mut self, pieces: &mut Vec<Piece>) -> Result<bool, Diagnostic> {
        let follows_word = self.text.as_bytes()[..self.at].last().is_some_and(|&byte| is_word(byte));
        let found = if follows_word || self.plain_sql { None } else { opener(&self.text[self.at..]) };
        let Some((opener, length)) = found else {
            return Ok(false);
        };
        self.flush(pieces);
        let (start, line) = (self.at + length, self.line);
        match opener {
            Opener::Config => self.code(start, PieceKind::Code).map(|code| self.outline.configs.push(code))?,
            Opener::Script => self.code(start, PieceKind::Code).map(|code| self.outline.scripts.push(code))?,
            Opener::Section(role) => {
                self.skip_to(start);
                let pieces = self.sql(Some(line))?;
                self.outline.sections.push(Section { role, line, pieces });
            }
        }
        Ok(true)
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// The block that `text` opens, and the length of its opening through the brace.
fn opener(text: &str) -> Option<(Opener, usize)> {
    let (word, mut rest) = text.split_at(text.bytes().take_while(|&byte| is_word(byte)).count());
    let opener = match word {
        "config" => Opener::Config,
        "js" => Opener::Script,
        "incremental_where" => Opener::Section(Role::Where),
        "pre_operations" => Opener::Section(Role::Pre),
        "post_operations" => Opener::Section(Role::Post),
        "input" => {
            let mut name = Vec::new();
            loop {
                let quoted = rest.trim_start();
                let quote = quoted.chars().next().filter(|c| matches!(c, '"' | '\''))?;
                let (part, after) = quoted[1..].split_once(quote)?;
                name.push(part.to_owned());
                match after.trim_start().strip_prefix(',') {
                    Some(more) if name.len() < 3 => rest = more,
                    _ => {
                        rest = after;
                        break Opener::Section(Role::Input(name));
                    }
                }
            }
        }
        _ => return None,
    };
    let body = rest.trim_start().strip_prefix('{')?;
    Some((opener, text.len() - body.len()))
}
