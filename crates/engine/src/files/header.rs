//! Finds a CSV file's delimiter and header. DuckDB's sniffer is trusted with the delimiter only: to make a ragged
//! file regular, it would skip good rows or read each line as one cell.

use dripstone_model::{Diagnostic, Location};

use super::look::{File, Look};
use super::{ReadOptions, Result, SQL, join, same_name};

/// How far down the header may be, unless `--skip` is given.
const HEAD_ROWS: usize = 100;
/// Those that the sniffer tries.
const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

#[derive(Debug)]
pub(super) struct Header {
    pub delimiter: String,
    /// Trimmed, and empty where a column has none.
    pub names: Vec<String>,
    /// The columns that hold something in the first rows.
    pub in_use: Vec<bool>,
    /// Whether a space follows each delimiter, in the header and so in the rows.
    pub spaced: bool,
    pub location: Location,
    /// The rows down to and including the header, as `read_csv` counts them.
    pub skip: usize,
    pub last_line: usize,
}

struct Record {
    cells: Vec<String>,
    line: usize,
    /// The line breaks inside its cells.
    breaks: usize,
}

impl Record {
    fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty())
    }

    fn is_title(&self) -> bool {
        self.cells.iter().skip(1).all(|cell| cell.trim().is_empty())
    }

    fn figure(&self) -> Option<&str> {
        self.filled().find(|cell| is_figure(cell))
    }

    fn count_of(&self, names: &[&String]) -> usize {
        self.filled().filter(|cell| names.iter().any(|name| same_name(name, cell))).count()
    }
}

fn is_figure(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit()) && cell.chars().all(|c| "0123456789+-.,/: ".contains(c))
}

/// `expected` are names that the header is likely to have.
pub(super) fn find(
    look: &mut Look,
    file: &File,
    usual_delimiter: &str,
    options: &ReadOptions,
    expected: &[&String],
) -> Result<Header> {
    let skip = options.skip.unwrap_or(0) as usize;
    let lines = look.rows(&format!("SELECT line FROM ({}) LIMIT {HEAD_ROWS} OFFSET {skip}", file.lines()))?;
    let lines: Vec<_> = lines.into_iter().flatten().map(Option::unwrap_or_default).collect();
    let mut delimiter = match options.delimiter.as_deref() {
        Some("\\t" | "tab") => "\t".to_owned(),
        Some(given) if given.chars().count() == 1 && !given.contains(['"', '\n', '\r']) => given.to_owned(),
        Some(given) => return Err(Diagnostic::new(format!("--delimiter is one character or `tab`, not `{given}`"))),
        None if usual_delimiter == "\t" && lines.iter().any(|line| line.contains('\t')) => "\t".to_owned(),
        None => {
            // A title would outvote a short table.
            let titles = lines.iter().position(|line| line.contains(DELIMITERS));
            let sniffed = titles.and_then(|titles| sniff_delimiter(look, file, skip + titles));
            sniffed.unwrap_or_else(|| usual_delimiter.to_owned())
        }
    };
    let mut records = read_records(look, file, &delimiter, skip, &lines)?;
    let mut named = naming(&records, expected);
    // The expected names overrule the sniffer.
    for other in
        DELIMITERS.map(String::from).into_iter().filter(|_| options.delimiter.is_none() && !expected.is_empty())
    {
        if named.is_none() && lines.iter().any(|line| line.contains(&other)) {
            let split = read_records(look, file, &other, skip, &lines)?;
            if let Some(index) = naming(&split, expected) {
                (delimiter, records, named) = (other, split, Some(index));
            }
        }
    }
    let Some(first) = records.iter().position(|record| record.filled().next().is_some()) else {
        return Err(Diagnostic::new(format!("`{}` has no header: it is empty", file.shown)));
    };
    let index = match options.skip {
        Some(_) => first,
        None => named.or_else(|| records.iter().position(|record| !record.is_title())).unwrap_or(first),
    };
    let (above, header, below) = (&records[..index], &records[index], &records[index + 1..]);
    let text_of = |record: &Record| lines.get(record.line - skip - 1).map_or("", String::as_str);
    let location = file.place(header.line, text_of(header));
    if options.delimiter.is_none()
        && named.is_none()
        && delimiter == ","
        && header.filled().any(|name| name.contains([';', '\t']))
    {
        return Err(Diagnostic::new("it is not clear which character separates the names in this header")
            .at(location)
            .hint("name it with --delimiter ',', --delimiter ';' or --delimiter tab"));
    }
    if options.skip.is_none() {
        let doubt =
            if named.is_some() { doubt_named(above, header, expected) } else { doubt_guess(above, header, below) };
        doubt.map_or(Ok(()), |doubt| Err(doubt.at(location.clone())))?;
    }
    if header.cells.len() == 1 && options.delimiter.is_none() {
        delimiter = usual_delimiter.to_owned();
    }
    let in_use = |at: usize| below.iter().any(|row| row.cells.get(at).is_some_and(|cell| !cell.trim().is_empty()));
    let spaced = text_of(header).split(&delimiter).skip(1).all(|name| name.starts_with(' '))
        && below.first().is_some_and(|row| text_of(row).contains(&format!("{delimiter} ")));
    Ok(Header {
        delimiter,
        spaced,
        names: header.cells.iter().map(|name| name.trim().to_owned()).collect(),
        in_use: (0..header.cells.len()).map(in_use).collect(),
        location,
        skip: header.line - above.iter().map(|record| record.breaks).sum::<usize>(),
        last_line: header.line + header.breaks,
    })
}

/// `None` for a single column.
fn sniff_delimiter(look: &mut Look, file: &File, skip: usize) -> Option<String> {
    // Each attempt sees one column in some malformed files, which the next then splits, for the error to be found.
    let attempts = [("\"", "null_padding"), ("\"", "ignore_errors"), ("", "ignore_errors")];
    attempts.iter().find_map(|(quote, leniency)| {
        let sniffed = look.value(&format!(
            "SELECT Delimiter FROM sniff_csv({}, {}, skip = {skip}, quote = '{quote}', escape = '{quote}', \
             {leniency} = true, parallel = false, all_varchar = true, sample_size = 2048) WHERE len(Columns) > 1",
            file.literal(),
            file.decoding()
        ));
        sniffed.ok()?
    })
}

/// The first rows, whatever their lengths.
fn read_records(look: &mut Look, file: &File, delimiter: &str, skip: usize, lines: &[String]) -> Result<Vec<Record>> {
    // With room for a row that runs over two lines.
    let width = 2 * lines.iter().map(|line| line.matches(delimiter).count() + 1).max().unwrap_or(1);
    let rows = look.rows(&format!(
        "FROM read_csv({}, {}, delim = {}, quote = '\"', escape = '\"', skip = {skip}, columns = {}, \
         auto_detect = false, header = false, null_padding = true, nullstr = chr(1), strict_mode = false, \
         parallel = false, hive_partitioning = false) LIMIT {HEAD_ROWS}",
        file.literal(),
        file.decoding(),
        SQL.literal(delimiter),
        text_columns(width)
    ))?;
    let mut passed = 0;
    let record = |row: crate::Row| {
        let cells: Vec<_> = row.into_iter().flatten().collect();
        let start = passed + lines.iter().skip(passed).take_while(|line| line.is_empty()).count();
        let breaks = cells.iter().map(|cell| cell.replace("\r\n", "\n").matches(['\n', '\r']).count()).sum();
        passed = start + breaks + 1;
        Record { cells, line: skip + start + 1, breaks }
    };
    Ok(rows.into_iter().map(record).collect())
}

/// The `columns` argument of `read_csv`, naming each by its position.
pub(super) fn text_columns(width: usize) -> String {
    format!("{{{}}}", join((0..width).map(|position| format!("p{position}: 'VARCHAR'")), ", "))
}

/// The first row that has the most of the `expected` names.
fn naming(records: &[Record], expected: &[&String]) -> Option<usize> {
    let most = records.iter().map(|record| record.count_of(expected)).max().filter(|most| *most > 0)?;
    records.iter().position(|record| record.count_of(expected) == most)
}

fn rival_headers(upper: &Record, lower: &Record) -> Diagnostic {
    Diagnostic::new(format!("the header may be line {} or, under a title, line {}", upper.line, lower.line))
        .hint(format!("add --skip {} for the first, or --skip {} for the second", upper.line - 1, lower.line - 1))
}

/// A row may hold a column's name by chance, so a line above that is as full is passed over only if it is clearly a title.
fn doubt_named(above: &[Record], header: &Record, expected: &[&String]) -> Option<Diagnostic> {
    let (width, known) = (header.filled().count(), header.count_of(expected));
    let rivals: Vec<_> = above.iter().filter(|record| record.filled().count() >= width).collect();
    let is_clear = known >= width.min(expected.len()).min(2)
        && header.figure().is_none()
        && matches!(rivals[..], [title] if title.count_of(expected) == 0);
    rivals.first().filter(|_| !is_clear).map(|rival| rival_headers(rival, header))
}

/// Refuses a header that may as well be data, or a title.
fn doubt_guess(above: &[Record], header: &Record, below: &[Record]) -> Option<Diagnostic> {
    let settle = format!("if this line is the header, add --skip {}", header.line - 1);
    let may_be_one_column = above.last().is_some_and(|title| {
        title.cells.len() == 1 && title.filled().next().is_some() && title.line + title.breaks + 1 == header.line
    });
    let doubt = match header.figure() {
        Some(figure) => Diagnostic::new(format!("this line should be the header, but `{figure}` looks like a value"))
            .hint(settle)
            .hint("if the header is further down, --skip says how many lines are above it; if there is none, add one"),
        None if may_be_one_column && below.iter().all(|record| record.figure().is_none()) => {
            Diagnostic::new("this line may be a header under a title, or a value in a file of one column").hint(settle)
        }
        None => {
            // A line of words is a header too if it stands over figures, or apart from a lone cell.
            let mut rows = below.iter().filter(|record| record.filled().next().is_some()).peekable();
            let next =
                rows.next().filter(|it| it.figure().is_none() && it.filled().count() >= header.filled().count())?;
            let is_apart = header.is_title() && next.line > header.line + header.breaks + 1;
            let over_figures = rows.peek().is_some() && rows.all(|record| record.figure().is_some());
            return (is_apart || over_figures).then(|| rival_headers(header, next));
        }
    };
    Some(if may_be_one_column { doubt.hint("if the file has one column, add --delimiter tab") } else { doubt })
}
