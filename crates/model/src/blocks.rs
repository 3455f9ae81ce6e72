//! BigQuery's procedural blocks, whose semicolons do not end the statement that they are in.

use std::ops::Range;

use crate::tokens::Token;

#[derive(PartialEq)]
enum Open {
    Block,
    CaseExpression,
}

/// For each token, whether it is a semicolon outside every block.
pub(crate) fn statement_ends(tokens: &[(Token, Range<usize>)]) -> Vec<bool> {
    let word = |at: usize| match tokens.get(at) {
        Some((Token::Word(word), _)) if word.quote_style.is_none() => word.value.to_lowercase(),
        Some((Token::SemiColon, _)) | None => ";".to_owned(),
        Some((Token::Colon, _)) => ":".to_owned(),
        Some((Token::Period, _)) => ".".to_owned(),
        Some(_) => String::new(),
    };
    let (mut open, mut ends) = (Vec::new(), Vec::new());
    let (mut starts, mut in_procedure_head, mut before) = (true, false, String::new());
    for at in 0..tokens.len() {
        let (this, next) = (word(at), word(at + 1));
        let in_block = open.last() == Some(&Open::Block);
        starts = match this.as_str() {
            ";" => {
                in_procedure_head = false;
                true
            }
            _ if before == "." => false,
            // A label.
            _ if starts && (next == ":" || this == ":") => true,
            "begin" if matches!(next.as_str(), ";" | "transaction") => false,
            "begin" | "loop" | "repeat" if starts || this == "begin" && std::mem::take(&mut in_procedure_head) => {
                open.push(Open::Block);
                true
            }
            "if" | "while" | "for" | "case" if starts => {
                open.push(Open::Block);
                false
            }
            "case" if before != "end" => {
                open.push(Open::CaseExpression);
                false
            }
            "end" => {
                open.pop();
                false
            }
            "then" | "else" | "do" => in_block,
            _ => {
                in_procedure_head |= this == "procedure" && matches!(before.as_str(), "create" | "replace");
                false
            }
        };
        ends.push(this == ";" && !open.contains(&Open::Block));
        before = this;
    }
    ends
}

#[cfg(test)]
mod tests {
    use crate::{Dialect, Sql, tokens};

    #[test]
    fn blocks_stay_whole() {
        let statements = [
            "DECLARE x INT64 DEFAULT IF(TRUE, 1, 2)",
            "BEGIN TRANSACTION",
            "IF x > 0 THEN SELECT CASE WHEN x THEN IF(a, b, c) ELSE t.end END; ELSEIF y THEN IF z THEN SELECT 1; END IF; END IF",
            "DROP TABLE IF EXISTS t",
            "outer_loop: LOOP WHILE x DO SET x = 1; END WHILE; REPEAT SELECT 1; UNTIL x END REPEAT; END LOOP outer_loop",
            "BEGIN BEGIN TRANSACTION; COMMIT; EXCEPTION WHEN ERROR THEN IF x THEN RAISE; END IF; END",
            "FOR r IN (SELECT 1 FROM t FOR SYSTEM_TIME AS OF x) DO SELECT REPEAT('a', 2); END FOR",
            "CASE x WHEN 1 THEN SELECT 1; ELSE SELECT 2; END CASE",
            "CREATE OR REPLACE PROCEDURE d.p(a INT64) OPTIONS (strict_mode = false) BEGIN SELECT 1; SELECT 2; END",
            "MERGE t USING s ON TRUE WHEN MATCHED THEN DELETE",
            "COMMIT",
        ];
        let split = tokens::statements(&Sql::new(statements.join(";\n"), None), Dialect::BigQuery);
        assert_eq!(split.iter().map(|sql| sql.text.as_str()).collect::<Vec<_>>(), statements);
    }
}
