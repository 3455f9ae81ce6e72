//! Reads a script's statements. The parser knows queries and expressions, but few of BigQuery's statements.

use sqlparser::ast::{Expr, Query};

use super::definition::Definition;
use super::modification::Modification;
use crate::scope::Scope;
use crate::syntax::Syntax;
use crate::translator::{OTHER_DIALECT, Outcome, Translator};
use crate::types::Type;

/// Statements, each with the byte at which it starts.
pub(super) type Block = Vec<(usize, Statement)>;

pub(super) enum Statement {
    Declare {
        names: Vec<String>,
        ty: Option<Type>,
        default: Option<Expr>,
    },
    Set {
        names: Vec<String>,
        value: Expr,
    },
    Block(Block),
    If {
        branches: Vec<(Expr, Block)>,
        otherwise: Block,
    },
    Assert {
        condition: Expr,
        description: Option<String>,
    },
    Raise(String),
    Query(Box<Query>),
    Definition(Definition),
    Modification(Box<Modification>),
    /// It changes no rows, and means nothing outside BigQuery.
    Skipped(String),
    /// The script is in one already.
    Transaction,
}

impl Translator<'_> {
    pub(super) fn block(&mut self, syntax: &mut Syntax) -> Outcome<Block> {
        let mut statements = Vec::new();
        loop {
            while syntax.take(";") {}
            self.at = syntax.offset();
            self.refuse_if(syntax.sees("EXCEPTION"), "EXCEPTION")?;
            if syntax.is_at_end() || ["END", "ELSE", "ELSEIF"].iter().any(|word| syntax.sees(word)) {
                return Ok(statements);
            }
            statements.push((self.at, self.nested(|this| this.statement(syntax))?));
            if !syntax.is_at_end() {
                return Err(syntax.unexpected("the end of the statement"));
            }
        }
    }

    fn statement(&mut self, syntax: &mut Syntax) -> Outcome<Statement> {
        let name = |syntax: &mut Syntax| Ok(syntax.name()?.value);
        let first = syntax.peek().to_string().to_uppercase();
        if ["SELECT", "WITH", "("].contains(&first.as_str()) {
            return syntax.query().map(Statement::Query);
        }
        if ["BEGIN TRANSACTION", "COMMIT TRANSACTION", "COMMIT"].iter().any(|words| syntax.take(words)) {
            return Ok(Statement::Transaction);
        }
        syntax.expect(&first)?;
        Ok(match first.as_str() {
            "DECLARE" => {
                let names = syntax.list(name)?;
                let ty = if syntax.sees("DEFAULT") { None } else { Some(self.data_type(&syntax.data_type()?)?) };
                Statement::Declare {
                    names,
                    ty,
                    default: syntax.take("DEFAULT").then(|| syntax.expression()).transpose()?,
                }
            }
            "SET" => {
                let names = if syntax.sees("(") { syntax.enclosed(name)? } else { vec![name(syntax)?] };
                Statement::Set { names, value: syntax.expect("=").and_then(|()| syntax.expression())? }
            }
            "BEGIN" if syntax.is_at_end() => Statement::Transaction,
            "BEGIN" => {
                let statements = self.block(syntax)?;
                syntax.expect("END").map(|()| Statement::Block(statements))?
            }
            "IF" => {
                let mut branches = Vec::new();
                while branches.is_empty() || syntax.take("ELSEIF") {
                    let condition = syntax.expression()?;
                    branches.push((condition, syntax.expect("THEN").and_then(|()| self.block(syntax))?));
                }
                let otherwise = if syntax.take("ELSE") { self.block(syntax)? } else { Vec::new() };
                syntax.expect("END IF").map(|()| Statement::If { branches, otherwise })?
            }
            "ASSERT" => {
                let condition = syntax.expression()?;
                Statement::Assert {
                    condition,
                    description: syntax.take("AS").then(|| self.message(syntax)).transpose()?,
                }
            }
            "RAISE" => Statement::Raise(syntax.expect("USING MESSAGE =").and_then(|()| self.message(syntax))?),
            // BigQuery's name a role in backticks. Any other is meant for the target, and must not pass for done.
            "GRANT" | "REVOKE" if syntax.peek().to_string().starts_with('`') => {
                syntax.skip_until(&[]);
                Statement::Skipped(first)
            }
            "CREATE" | "DROP" | "ALTER" => self.definition(&first, syntax)?,
            "INSERT" | "UPDATE" | "DELETE" | "MERGE" | "TRUNCATE" => {
                Statement::Modification(Box::new(self.modification(&first, syntax)?))
            }
            "EXECUTE" => return Err(self.refuse("EXECUTE IMMEDIATE")),
            _ => return Err(self.refuse(format!("the statement {first}")).hint(OTHER_DIALECT)),
        })
    }

    fn message(&mut self, syntax: &mut Syntax) -> Outcome<String> {
        let message = self.expression(&syntax.expression()?, &Scope::default())?;
        message.text().map(str::to_owned).ok_or_else(|| self.refuse("a message that is not a literal"))
    }
}
