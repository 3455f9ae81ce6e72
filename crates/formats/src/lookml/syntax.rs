//! The LookML grammar: text to a tree of parameters.

use std::sync::Arc;

use dripstone_model::{Diagnostic, Location, SourceFile, nearest};

use super::Outcome;

const DEPTH_LIMIT: usize = 32;

/// A derived table with any of these is stored.
pub const PERSISTENCE: [&str; 5] =
    ["datagroup_trigger", "sql_trigger_value", "interval_trigger", "persist_for", "materialized_view"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// A bare word or a quoted string.
    Text,
    /// All that stands before `;;`.
    Raw,
    List,
    Block,
}

/// A parameter, an item of a list or a whole file.
#[derive(Debug, Clone)]
pub struct Node {
    /// Empty for a file, and for an item that is not a pair.
    pub key: String,
    /// The value, or a block's name.
    pub text: String,
    pub shape: Shape,
    pub children: Vec<Arc<Node>>,
    pub at: Location,
}

impl Node {
    pub fn all<'a>(&'a self, key: &str) -> impl DoubleEndedIterator<Item = &'a Arc<Node>> {
        self.children.iter().filter(move |child| child.key == key)
    }

    /// Of a repeated parameter, the last counts.
    pub fn get(&self, key: &str) -> Option<&Arc<Node>> {
        self.all(key).next_back()
    }

    pub fn word(&self, key: &str) -> Option<&str> {
        self.get(key).map(|child| child.text.trim())
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.word(key).map(|word| word.eq_ignore_ascii_case("yes") || word.eq_ignore_ascii_case("true"))
    }

    /// SQL that is not blank.
    pub fn sql(&self, key: &str) -> Option<&Arc<Node>> {
        self.get(key).filter(|child| !child.text.trim().is_empty())
    }

    pub fn required(&self, key: &str) -> Outcome<&Arc<Node>> {
        let found = self.get(key).filter(|child| child.shape != Shape::Raw || !child.text.trim().is_empty());
        found.ok_or_else(|| self.error(format!("`{}` needs `{key}`", self.title())))
    }

    /// The items of each list under `key`. A lone value counts as a list of one.
    pub fn items<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a Arc<Node>> {
        self.all(key).flat_map(|list| match list.shape {
            Shape::List => list.children.as_slice(),
            _ => std::slice::from_ref(list),
        })
    }

    pub fn number<T: std::str::FromStr>(&self, key: &str, expected: &str) -> Outcome<Option<T>> {
        let parse = |node: &Arc<Node>| {
            node.text.trim().parse().map_err(|_| node.error(format!("`{key}` must be {expected}, not `{}`", node.text)))
        };
        self.get(key).map(parse).transpose()
    }

    /// For blocks in which a misspelt parameter would change the rows unnoticed.
    pub fn allow_only(&self, known: &[&[&str]]) -> Outcome<()> {
        let known = known.concat();
        match self.children.iter().find(|child| !known.contains(&child.key.as_str())) {
            Some(child) => {
                Err(child.error(format!("`{}` has no parameter `{}`", self.key, child.key)).suggest(&child.key, known))
            }
            None => Ok(()),
        }
    }

    /// Like `allow_only`, for blocks with too many harmless parameters to list: only a near miss is refused.
    pub fn refuse_slips(&self, known: &[&str]) -> Outcome<()> {
        let keys = self.children.iter().map(|child| child.key.as_str());
        let harmless: Vec<_> = keys.filter(|key| nearest(key, known.iter().copied()).is_none()).collect();
        self.allow_only(&[known, &harmless])
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message).at(self.at.clone())
    }

    fn title(&self) -> String {
        if self.text.is_empty() { self.key.clone() } else { format!("{}: {}", self.key, self.text) }
    }
}

/// `expand` is given each value that mentions a constant.
pub fn parse(file: &Arc<SourceFile>, expand: &dyn Fn(&str) -> Outcome<String>) -> Outcome<Node> {
    // Generated SQL uses this character to set its marks apart from the user's text.
    if let Some(offset) = file.text.find('\0') {
        let error = Diagnostic::new("the file holds a NUL character").hint("save it with the UTF-8 encoding");
        return Err(error.at(Location::at_offset(file, offset)));
    }
    let mut parser = Parser { file, rest: &file.text, line: 1, expand };
    let mut root = parser.node("");
    root.shape = Shape::Block;
    while parser.peek().is_some() {
        root.children.push(Arc::new(parser.parameter(0)?));
    }
    Ok(root)
}

struct Parser<'a> {
    file: &'a Arc<SourceFile>,
    rest: &'a str,
    line: usize,
    expand: &'a dyn Fn(&str) -> Outcome<String>,
}

impl<'a> Parser<'a> {
    fn node(&self, key: &str) -> Node {
        let at = Location::new(self.file, self.line);
        Node { key: key.to_owned(), text: String::new(), shape: Shape::Text, children: Vec::new(), at }
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.line += taken.bytes().filter(|&byte| byte == b'\n').count();
        self.rest = rest;
        taken
    }

    /// The next character that is not spacing, a comma or part of a comment.
    fn peek(&mut self) -> Option<char> {
        loop {
            self.take(self.rest.len() - self.rest.trim_start_matches(|c: char| c.is_whitespace() || c == ',').len());
            if !self.rest.starts_with('#') {
                return self.rest.chars().next();
            }
            self.take(self.rest.find('\n').unwrap_or(self.rest.len()));
        }
    }

    fn skip(&mut self, wanted: char) -> bool {
        self.peek() == Some(wanted) && !self.take(1).is_empty()
    }

    fn unexpected(&mut self, expected: &str) -> Diagnostic {
        let (found, before) = (self.peek(), &self.file.text[..self.file.text.len() - self.rest.len()]);
        let column = 1 + before.chars().rev().take_while(|&c| c != '\n').count();
        let found = found.map_or("the end of the file".to_owned(), |c| format!("`{c}` at column {column}"));
        self.node("").error(format!("expected {expected}, found {found}"))
    }

    fn bare(&mut self, expected: &str) -> Outcome<&'a str> {
        self.peek();
        let end = self.rest.find(|c: char| c.is_whitespace() || ":,{}[]\"#;".contains(c)).unwrap_or(self.rest.len());
        if end == 0 { Err(self.unexpected(expected)) } else { Ok(self.take(end)) }
    }

    fn with_constants(&self, text: String, node: &Node) -> Outcome<String> {
        if text.contains("@{") { (self.expand)(&text).map_err(|error| error.at(node.at.clone())) } else { Ok(text) }
    }

    fn scalar(&mut self) -> Outcome<String> {
        if !self.skip('"') {
            return self.bare("a value").map(str::to_owned);
        }
        let (start, mut text, mut chars) = (self.node(""), String::new(), self.rest.char_indices());
        while let Some((offset, c)) = chars.next() {
            match c {
                '"' => {
                    self.take(offset + 1);
                    return self.with_constants(text, &start);
                }
                // Other backslashes belong to the filter or pattern that the string holds.
                '\\' => match chars.next() {
                    Some((_, escaped @ ('"' | '\\'))) => text.push(escaped),
                    other => text.extend(['\\'].into_iter().chain(other.map(|(_, c)| c))),
                },
                _ => text.push(c),
            }
        }
        Err(start.error("this string is never closed").hint("end it with `\"`"))
    }

    fn parameter(&mut self, depth: usize) -> Outcome<Node> {
        let key = self.bare("a parameter")?;
        let mut node = self.node(key);
        if !self.skip(':') {
            return Err(node.error(format!("expected `:` after `{key}`")).hint("text with spaces needs double quotes"));
        }
        if ["sql", "html", "expression"].iter().any(|start| key.starts_with(start)) {
            self.raw(&mut node)?;
        } else {
            self.value(&mut node, depth)?;
        }
        Ok(node)
    }

    fn raw(&mut self, node: &mut Node) -> Outcome<()> {
        let is_parameter = |line: &str| {
            let Some((key, rest)) = line.trim_start().split_once(':') else { return false };
            let opens_field = matches!(key, "dimension" | "dimension_group" | "measure") && rest.contains('{');
            !rest.starts_with(':') && (opens_field || PERSISTENCE.contains(&key) || key.starts_with("increment_"))
        };
        let end = self.rest.find(";;").filter(|&end| !self.rest[..end].lines().skip(1).any(is_parameter));
        let end = end.ok_or_else(|| node.error(format!("`{}` is never ended", node.key)).hint("end it with `;;`"))?;
        node.text = self.take(end).trim_end().to_owned();
        node.text = self.with_constants(std::mem::take(&mut node.text), node)?;
        node.shape = Shape::Raw;
        self.rest = self.rest.trim_start_matches(';');
        while self.skip(';') {}
        Ok(())
    }

    fn value(&mut self, node: &mut Node, depth: usize) -> Outcome<()> {
        if depth >= DEPTH_LIMIT {
            return Err(node.error(format!("blocks and lists are nested deeper than the limit of {DEPTH_LIMIT}")));
        }
        if self.skip('[') {
            return self.enclosed(node, Shape::List, ']', |parser| parser.item(depth + 1));
        }
        if self.peek() != Some('{') {
            node.text = self.scalar()?;
        }
        if self.skip('{') {
            return self.enclosed(node, Shape::Block, '}', |parser| parser.parameter(depth + 1));
        }
        Ok(())
    }

    fn enclosed(
        &mut self,
        node: &mut Node,
        shape: Shape,
        closer: char,
        child: impl Fn(&mut Self) -> Outcome<Node>,
    ) -> Outcome<()> {
        node.shape = shape;
        while !self.skip(closer) {
            if self.peek().is_none() {
                return Err(node
                    .error(format!("`{}` is never closed", node.title()))
                    .hint(format!("add a `{closer}`")));
            }
            node.children.push(Arc::new(child(self)?));
        }
        Ok(())
    }

    fn item(&mut self, depth: usize) -> Outcome<Node> {
        self.peek();
        let mut item = self.node("");
        self.value(&mut item, depth)?;
        if self.skip(':') {
            item.key = std::mem::take(&mut item.text);
            self.value(&mut item, depth)?;
        }
        Ok(item)
    }
}
