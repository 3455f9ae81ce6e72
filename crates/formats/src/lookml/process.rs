//! `create_process` and `sql_create`: statements that create the table themselves.

use dripstone_model::tokens;

use super::Outcome;
use super::draft::{Hole, plain};
use super::query::{Compiler, Place, Purpose};
use super::syntax::Node;

/// The steps build a scratch table, whose rows then replace the real table's like those of any query.
pub struct Process {
    pub steps: Vec<String>,
    /// From here on, the steps only hang things on the table, and so are given the real one.
    pub first_attachment: usize,
    /// What the steps create has no rows to copy, so they run as written on the real name.
    pub is_opaque: bool,
}

pub fn compile(node: &Node, place: &Place, compiler: &mut Compiler) -> Outcome<Process> {
    let nodes: Vec<&Node> = match node.key.as_str() {
        "create_process" => {
            node.allow_only(&[&["sql_step"]]).map(|()| node.all("sql_step").map(|it| &**it).collect())?
        }
        _ => vec![node],
    };
    let steps = nodes
        .into_iter()
        .filter(|step| !step.text.is_empty())
        .map(|step| compiler.statement(step, place, Purpose::Step));
    let steps = steps.collect::<Outcome<Vec<_>>>()?;
    if !compiler.marks.holes.contains(&Hole::Destination) {
        return Err(node.error(format!("`{}` must create ${{SQL_TABLE_NAME}}", node.key)));
    }

    let dialect = compiler.settings.dialect;
    let destination = compiler.marks.hole(Hole::Destination);
    let words = steps.iter().map(|step| tokens::words(&plain(&step.replace(&destination, DESTINATION)), dialect));
    let words: Vec<_> = words.collect();
    let attachments = words.iter().rev().take_while(|words| attaches(words)).count();
    let is_opaque = words.iter().any(|words| creates_no_table(words));
    Ok(Process { first_attachment: steps.len() - attachments, steps, is_opaque })
}

const DESTINATION: &str = "dripstone_destination";

fn attaches(words: &[String]) -> bool {
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    matches!(
        words[..],
        ["grant" | "revoke" | "comment" | "analyze", ..]
            | ["create", "index" | "policy", ..]
            | ["create", "unique", "index", ..]
            | ["alter", "table", _, "add", "constraint" | "primary" | "unique" | "check" | "foreign", ..]
            | ["alter", "table", _, "owner" | "enable", ..]
    )
}

fn creates_no_table(words: &[String]) -> bool {
    let Some(name) = words.iter().position(|word| word == DESTINATION) else { return false };
    words[0] == "create"
        && words[..name].iter().any(|word| matches!(word.as_str(), "model" | "view" | "function" | "procedure"))
}
