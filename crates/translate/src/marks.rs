//! Notes that travel inside translated text, so that whatever is built from it inherits them. They are characters that
//! Unicode sets aside for a program's own use, and are taken out at the end.

use dripstone_model::{Anchor, Sql};

const PLACE: char = '\u{fdd2}';
const REFUSAL: char = '\u{fdd3}';
const END: char = '\u{fdd4}';
/// Gives another value each time it is written out.
pub(crate) const VOLATILE: char = '\u{fdd5}';
pub(crate) const SUBQUERY: char = '\u{fdd6}';
pub(crate) const AGGREGATE: char = '\u{fdd7}';
pub(crate) const WINDOW: char = '\u{fdd8}';

pub(crate) fn is_mark(character: char) -> bool {
    (PLACE..=WINDOW).contains(&character)
}

/// What follows came from this byte of the user's SQL.
pub(crate) fn place(offset: usize) -> String {
    format!("{PLACE}{offset}{END}")
}

/// Stands for something that is refused only if it has to be written out.
pub(crate) fn refusal(what: &str, offset: usize) -> String {
    format!("{}{REFUSAL}{what}{END}", place(offset))
}

/// A query as an expression. Its aggregates are its own.
pub(crate) fn subquery(query: &str) -> String {
    format!("({SUBQUERY}{})", query.replace([AGGREGATE, WINDOW], ""))
}

/// Calls `found` with each place and refusal, its content, and the length of the text before it.
fn strip(text: &str, mut found: impl FnMut(char, &str, usize)) -> String {
    let (mut plain, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(at) = rest.find(is_mark) {
        plain.push_str(&rest[..at]);
        let mark = rest[at..].chars().next().unwrap_or_default();
        rest = &rest[at + mark.len_utf8()..];
        if let Some((content, after)) = matches!(mark, PLACE | REFUSAL).then(|| rest.split_once(END)).flatten() {
            found(mark, content, plain.len());
            rest = after;
        }
    }
    plain + rest
}

pub(crate) fn plain(text: &str) -> String {
    strip(text, |_, _, _| {})
}

/// The text without marks, tied to the lines of `source`; or the first refusal in it, and its byte.
pub(crate) fn resolve(text: &str, source: &Sql) -> Result<Sql, (String, usize)> {
    let (mut anchors, mut refused, mut from) = (Vec::<Anchor>::new(), None, 0);
    let text = strip(text, |mark, content, offset| {
        if mark == REFUSAL {
            refused.get_or_insert((content.to_owned(), from));
            return;
        }
        from = content.parse().unwrap_or(0);
        let before = source.anchors.partition_point(|anchor| anchor.offset <= from).checked_sub(1);
        let line = before.map(|at| source.anchors[at].line).filter(|&it| anchors.last().is_none_or(|a| a.line != it));
        anchors.extend(line.map(|line| Anchor { offset: if anchors.is_empty() { 0 } else { offset }, line }));
    });
    let other_files = source.other_files.clone();
    refused.map_or(Ok(Sql { anchors, other_files, ..Sql::new(text, source.origin.clone()) }), Err)
}
