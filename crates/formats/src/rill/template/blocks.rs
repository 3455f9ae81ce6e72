//! Checks that a template's blocks pair up. The library accepts one that never ends, and drops all text after a stray
//! `end` or `else`, which would lose a query's last clauses in silence.

use std::sync::LazyLock;

use dripstone_model::{Diagnostic, Sql};
use regex_lite::Regex;

/// Each `else if` is a level too.
const DEPTH_LIMIT: usize = 90;

/// An action and its first two words. Its comments and strings may hold braces.
static ACTION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?s)\{\{-?\s*(\w*)\s*(\w*)(?:/\*.*?\*/|"(?:\\.|[^"\\])*"|`[^`]*`|.)*?\}\}"#;
    Regex::new(pattern).expect("a valid pattern")
});

struct Block<'a> {
    keyword: &'a str,
    offset: usize,
    depth: usize,
    takes_else: bool,
}

pub fn check(source: &Sql) -> Result<(), Diagnostic> {
    let refuse =
        |offset, cause: String| Err(Diagnostic::new(format!("invalid template: {cause}")).at(source.locate(offset)));
    let mut open = Vec::<Block>::new();
    for action in ACTION.captures_iter(&source.text) {
        let Some(word) = action.get(1) else { continue };
        let (keyword, offset, depth) = (word.as_str(), word.start(), open.last().map_or(0, |block| block.depth) + 1);
        match (keyword, open.last_mut()) {
            _ if depth > DEPTH_LIMIT => return refuse(offset, format!("blocks nest past the limit of {DEPTH_LIMIT}")),
            ("if" | "range" | "with", _) => open.push(Block { keyword, offset, depth, takes_else: true }),
            ("define" | "block", _) => open.push(Block { keyword, offset, depth, takes_else: false }),
            ("else", Some(block)) if block.takes_else => {
                (block.takes_else, block.depth) = (!action[2].is_empty(), depth)
            }
            ("end", Some(_)) => _ = open.pop(),
            ("else" | "end", _) => {
                return refuse(offset, format!("this `{keyword}` belongs to no `if`, `range` or `with`"));
            }
            _ => {}
        }
    }
    open.last().map_or(Ok(()), |block| refuse(block.offset, format!("this `{}` has no {{{{ end }}}}", block.keyword)))
}
