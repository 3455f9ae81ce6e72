use dripstone_engine::Access;
use dripstone_model::{Anchor, Diagnostic, Location, SourceFile, Sql, tokens};
use dripstone_refresh::{Action, Event};

use crate::Exit;
use crate::args::{Common, OverrideArgs, QueryArgs};
use crate::context::Context;
use crate::output::{Progress, RowPrinter};

pub fn query(common: &Common, args: &QueryArgs) -> Result<(), Exit> {
    let context = Context::new(common, &OverrideArgs::default())?;
    let text = if args.sql == "-" { std::io::read_to_string(std::io::stdin()) } else { Ok(args.sql.clone()) };
    let text = text.map_err(|error| Exit::wrong(Diagnostic::new(format!("cannot read the SQL: {error}"))))?;
    let text = text.trim_start_matches('\u{feff}');
    let starts = [0].into_iter().chain(text.match_indices('\n').map(|(offset, _)| offset + 1));
    let anchors = starts.zip(1..).map(|(offset, line)| Anchor { offset, line }).collect();
    let sql = Sql { anchors, ..Sql::new(text, Location::new(&SourceFile::new("query", text), 1)) };

    // Reading leaves a DuckDB file open to other readers, and creates none.
    let dialect = context.settings.target.dialect();
    let only_reads = tokens::script(&sql, dialect).iter().all(|statement| tokens::only_reads(&statement.text, dialect));
    let progress = Progress::quiet(&context);
    let observer = |event: Event| progress.observe(event);
    let mut warehouse =
        context.open(if only_reads { Access::Read } else { Access::Write }, Vec::new(), None, &observer)?;

    let mut printer = RowPrinter::new(args.format);
    let outcome = warehouse.query(&sql, &mut printer);
    printer.finish();
    let reports = outcome.map_err(|error| context.failed(error))?;
    reports.iter().for_each(|report| observer(Event::Finished(report)));
    if reports.iter().any(|report| report.action == Action::Fail) { Err(Exit::Failed(Vec::new())) } else { Ok(()) }
}
