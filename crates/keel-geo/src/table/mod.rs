//! Tables under a line of headings, as spreadsheets save them and people type them.
//!
//! ```
//! use keel_geo::table::{Column, Measure, Table};
//!
//! const COLUMNS: [Column; 1] = [Column::required(&["time"]).measuring(Measure::Time)];
//! let table = Table::find(b"Place;Time (min)\nHilo;1,5", &COLUMNS)?.unwrap();
//! assert_eq!(table.value(&table.rows[0], 0, "the time")?, 90.0);
//! # Ok::<(), keel_core::Error>(())
//! ```

mod column;
mod thousands;
mod unit_row;

use bstr::{BStr, BString, ByteSlice};
use keel_core::{Error, Result};

use self::column::Heading;
pub use self::column::{Column, Measure};
use crate::{bad_data, check_room, require_data, text, within};

/// Titles and blank lines may come before the headings, and any number of comments.
const LINES_SEARCHED: usize = 20;
/// The rest of a longer line is not searched for headings.
const MAX_HEADING_BYTES: usize = 1 << 20;
/// Stands for any run of blanks and tabs.
pub(crate) const BLANKS: u8 = b' ';
const DELIMITERS: [u8; 5] = [b',', b';', b'\t', b'|', BLANKS];

/// The `N` columns that a reader asked for.
#[derive(Debug)]
pub struct Table<const N: usize> {
    /// All but the empty ones and the comments.
    pub rows: Vec<Row<N>>,
    /// Headings of columns that were not asked for.
    pub unused: Vec<BString>,
    /// Lines that were passed over as comments, though they have a field for each heading.
    pub commented: Vec<usize>,
    columns: [Option<Located>; N],
    pub(crate) delimiter: u8,
    /// The number of headings.
    pub(crate) width: usize,
}

/// A line of a table.
#[derive(Debug)]
pub struct Row<const N: usize> {
    /// Counted from 1.
    pub line: usize,
    /// All its fields, with the delimiter between them.
    pub text: BString,
    /// In the order of the columns asked for; empty where there is none.
    pub fields: [BString; N],
    has_surplus: bool,
}

/// A column that the table has.
#[derive(Debug)]
struct Located {
    place: usize,
    heading: BString,
    measure: Option<Measure>,
    factor: f64,
}

impl<const N: usize> Table<N> {
    /// `None` unless an early line names the required columns, between commas, semicolons, tabs,
    /// bars or blanks. It fails if one of their headings has a unit that is not known.
    pub fn find(bytes: &[u8], columns: &[Column; N]) -> Result<Option<Self>> {
        let (mut lines, mut searched) = (text::lines(bytes).peekable(), 0);
        while let Some((number, line)) = lines.next().filter(|_| searched < LINES_SEARCHED) {
            searched += usize::from(!is_remark(line));
            while lines.next_if(|(_, line)| line.trim().is_empty()).is_some() {}
            let next = lines.peek().copied();
            for delimiter in DELIMITERS {
                let table = Self::headed((number, line), next, delimiter, columns);
                if let Some((mut table, end)) =
                    table.map_err(within(format_args!("line {number}")))?
                {
                    table.read_rows(bytes, end)?;
                    return table.refuse_grouped_thousands().map(|()| Some(table));
                }
            }
        }
        Ok(None)
    }

    /// The heading of the column asked for at this index, if the table has it.
    pub fn heading(&self, column: usize) -> Option<&BStr> {
        self.columns[column].as_ref().map(|located| located.heading.as_bstr())
    }

    /// A field as it stands. Where commas are not the delimiter, one can only be a decimal comma.
    pub fn number(&self, field: &[u8], meaning: &str) -> Result<f64> {
        match self.delimiter {
            b',' | BLANKS => text::number(field, meaning),
            _ => text::number(&field.replace(",", "."), meaning),
        }
    }

    /// A row's number in the column asked for at this index, in the unit of its [`Measure`].
    /// Degrees may name their hemisphere, as `178.5°W` does.
    pub fn value(&self, row: &Row<N>, column: usize, meaning: &str) -> Result<f64> {
        let field = &row.fields[column];
        let Some(Located { measure, factor, heading, .. }) = &self.columns[column] else {
            return self.number(field, meaning);
        };
        let Some(hemispheres) = measure.and_then(Measure::hemispheres) else {
            return Ok(self.number(field, meaning)? * factor);
        };
        let initial = field.last().map(u8::to_ascii_lowercase);
        let (digits, factor) = match hemispheres.map(|name| name.bytes().next() == initial) {
            [true, _] => (&field[..field.len() - 1], 1.0),
            [_, true] => (&field[..field.len() - 1], -1.0),
            _ => (&field[..], *factor),
        };
        let value = self.number(digits.trim_end_with(|letter| " °º".contains(letter)), meaning)?;
        require_data!(
            value >= 0.0 || factor > 0.0,
            "{meaning} is `{field}` under `{heading}`, which could be {} or {}",
            hemispheres[0],
            hemispheres[1]
        );
        Ok(value * factor)
    }

    /// Where the column asked for at this index is in a line, and the factor of its unit.
    pub(crate) fn place(&self, column: usize) -> Option<(usize, f64)> {
        self.columns[column].as_ref().map(|located| (located.place, located.factor))
    }

    /// An empty table and the last line of its headings, if `line` holds them. `next` is the line
    /// below it.
    fn headed(
        (mut end, line): (usize, &[u8]),
        next: Option<(usize, &[u8])>,
        delimiter: u8,
        columns: &[Column; N],
    ) -> Result<Option<(Self, usize)>> {
        let is_commented = is_remark(line);
        let unmarked = line.trim_start_with(|letter| is_commented && "#%!/; ".contains(letter));
        let mut headings = split(unmarked, delimiter);
        let is_aligned_by_tabs = delimiter == b'\t' && unmarked.trim().contains_str("\t\t");
        if headings.len() < 2 || is_aligned_by_tabs {
            return Ok(None);
        }
        let find_in = |headings: &[BString]| {
            let parsed: Vec<_> = headings.iter().map(|heading| Heading::new(heading)).collect();
            columns.each_ref().map(|column| column.find(&parsed))
        };
        let mut found = find_in(&headings);
        if columns.iter().zip(&found).any(|(column, found)| column.is_required && found.is_none()) {
            return Ok(None);
        }
        // A title or a comment may mention the columns too.
        let below = next.map(|(number, next)| (number, split(next, delimiter)));
        let fits = below.as_ref().is_none_or(|(_, fields)| fields.len() == headings.len());
        let converts =
            found.iter().flatten().any(|(_, factor)| !matches!(factor, Ok(1.0) | Err(_)));
        let is_heading = match (is_commented, delimiter) {
            (false, BLANKS) => fits || next.is_some_and(|(_, next)| is_remark(next)),
            (false, _) => true,
            (true, b',') if !line.trim_start().starts_with(b";") => fits,
            // Plain records keep their meaning under a comment, unless it gives them other units.
            (true, _) => fits && converts,
        };
        if !is_heading {
            return Ok(None);
        }
        let places = found.iter().flatten().map(|(place, _)| *place);
        if let Some((number, units)) =
            below.filter(|(_, it)| fits && unit_row::is_unit_row(it, places))
        {
            (headings, end) = (unit_row::join(&headings, &units)?, number);
            found = find_in(&headings);
        }
        let mut located = [const { None }; N];
        for ((located, found), column) in located.iter_mut().zip(found).zip(columns) {
            if let Some((place, factor)) = found {
                let (heading, measure) = (headings[place].clone(), column.measure);
                *located = Some(Located { place, heading, measure, factor: factor? });
            }
        }
        let is_used = |place| located.iter().flatten().any(|located| located.place == place);
        let unused =
            headings.iter().enumerate().filter(|(at, name)| !name.is_empty() && !is_used(*at));
        let unused = unused.map(|(_, heading)| heading.clone()).collect();
        let (rows, commented) = Default::default();
        let width = headings.len();
        Ok(Some((Self { rows, unused, commented, columns: located, delimiter, width }, end)))
    }

    fn refuse_grouped_thousands(&self) -> Result<()> {
        let measure = |column: usize| self.columns[column].as_ref()?.measure;
        let is_amount =
            |column: &usize| measure(*column).is_some_and(|it| it.hemispheres().is_none());
        let fields = |column: usize| self.rows.iter().map(move |row| &row.fields[column][..]);
        let has_decimals_with = |mark: u8| {
            let mut numbers = (0..N).filter(|column| measure(*column).is_some()).flat_map(fields);
            numbers.any(|number| number.contains(&mark))
        };
        // Semicolons come with decimal commas, and commas and blanks with decimal points.
        let (marks, advice): (&[u8], _) = match self.delimiter {
            b',' | BLANKS => return Ok(()),
            b';' => (b".", "a comma"),
            _ => (b".,", "more or fewer than three digits"),
        };
        for (column, mark) in
            (0..N).filter(is_amount).flat_map(|it| marks.iter().map(move |mark| (it, *mark)))
        {
            let has_other_decimals = has_decimals_with(if mark == b'.' { b',' } else { b'.' });
            let doubtful = thousands::first_doubtful(fields(column), mark, has_other_decimals);
            if let Some(Row { line, fields, .. }) = doubtful.map(|at| &self.rows[at]) {
                return Err(bad_data(format!(
                    "line {line}: the {} in `{}` could mark decimals or thousands; write decimals with {advice}, and thousands with nothing",
                    if mark == b'.' { "point" } else { "comma" },
                    fields[column]
                )));
            }
        }
        Ok(())
    }

    fn read_rows(&mut self, bytes: &[u8], heading_line: usize) -> Result<()> {
        // The rows, with room to grow, their strings' smallest allocations, and copies of the text.
        let row_bytes = 2 * size_of::<Row<N>>() + 32 * (N + 1);
        check_room(text::lines(bytes).count() * row_bytes + 4 * bytes.len(), "the table")?;
        let (mut body, delimiter, width) = (Vec::new(), self.delimiter, self.width);
        for (number, line) in text::lines(bytes).skip(heading_line) {
            let words = || line.fields().count();
            if text::is_comment(line) || (delimiter != b';' && is_remark(line)) {
                let fields = split(line.trim_start_with(|c| "#%!/; ".contains(c)), delimiter);
                let has_number = fields.iter().any(|field| self.number(field, "").is_ok());
                self.commented.extend((fields.len() == width && has_number).then_some(number));
            } else if delimiter == BLANKS
                || (delimiter == b'\t' && split(line, b'\t').len() != width && words() == width)
            {
                body.extend(bstr::join([delimiter], line.fields()));
            } else {
                body.extend(line);
            }
            body.push(b'\n');
        }
        for record in csv_reader(&body, delimiter).byte_records() {
            let record = record.map_err(bad_data)?;
            if record.iter().all(<[u8]>::is_empty) {
                continue;
            }
            // A record's position is that of any blank lines before it.
            let start = record.position().expect("a record that was read has a position");
            let blank =
                body[start.byte() as usize..].iter().take_while(|byte| **byte == b'\n').count();
            self.rows.push(Row {
                line: heading_line + start.line() as usize + blank,
                text: bstr::join([delimiter], &record).into(),
                fields: self.columns.each_ref().map(|located| {
                    let field = located.as_ref().and_then(|located| record.get(located.place));
                    field.unwrap_or_default().trim().into()
                }),
                has_surplus: record.iter().skip(width).any(|field| !field.is_empty()),
            });
        }
        Ok(())
    }
}

impl<const N: usize> Row<N> {
    /// Fails if it has more fields than there are headings, so that they may have shifted.
    pub fn check(&self) -> Result<()> {
        require_data!(
            !self.has_surplus,
            "there are more fields than headings; write decimals with a point, and quote a name that holds a comma or a blank"
        );
        Ok(())
    }
}

/// For a file in which [`Table::find`] found nothing. Fails if words stand over its first numbers,
/// one for each field, since reading on without them would drop what they say.
pub fn refuse_unknown_headings(bytes: &[u8], columns: &[Column]) -> Result<()> {
    let is_number = |field: &BString| text::number(&field.replace(",", "."), "").is_ok();
    let mut lines = text::lines(bytes)
        .filter(|(_, line)| !line.trim().is_empty() && !is_remark(line))
        .take(LINES_SEARCHED)
        .peekable();
    while let (Some((number, line)), Some((_, next))) = (lines.next(), lines.peek()) {
        let splits = DELIMITERS.map(|delimiter| [line, next].map(|line| split(line, delimiter)));
        if splits.iter().any(|[fields, _]| fields.len() > 1 && fields.iter().any(is_number)) {
            break;
        }
        let heads = |[headings, fields]: &[Vec<BString>; 2]| {
            headings.len() > 1 && headings.len() == fields.len() && fields.iter().any(is_number)
        };
        if splits.iter().any(heads) {
            let required = columns.iter().filter(|column| column.is_required);
            let names: Vec<_> = required.map(|column| column.names.join(" or ")).collect();
            return Err(Error::InvalidData(format!(
                "line {number}: the headings `{}` are not known; there must be columns called {}. If the line is a title, start it with #",
                text::excerpt(line.trim()),
                names.join(", and ")
            )));
        }
    }
    Ok(())
}

/// A user's text for a CSV cell, which a spreadsheet must not take for a formula.
pub fn as_text(text: &str) -> String {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        format!("'{text}")
    } else {
        text.into()
    }
}

/// A comment, in easyWave's manner or another.
fn is_remark(line: &[u8]) -> bool {
    text::is_comment(line) || line.trim_start().starts_with(b";")
}

fn csv_reader(bytes: &[u8], delimiter: u8) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    builder.from_reader(bytes)
}

/// The fields of one line, which need not be a row. Quotes, and brackets as in `time (min, UTC)`,
/// keep a field together.
fn split(line: &[u8], delimiter: u8) -> Vec<BString> {
    let (mut fields, mut field) = (Vec::new(), Vec::new());
    let (mut is_quoted, mut is_bracketed) = (false, false);
    for (at, byte) in line.iter().enumerate().take(MAX_HEADING_BYTES) {
        let is_blank = delimiter == BLANKS && byte.is_ascii_whitespace();
        let unit_follows = matches!(line.get(at + 1), Some(b'(' | b'[')) && !field.is_empty();
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'(' | b'[' | b')' | b']' => {
                is_bracketed = b"([".contains(byte);
                field.push(*byte);
            }
            _ if is_quoted || is_bracketed || (is_blank && unit_follows) => field.push(*byte),
            _ if is_blank || *byte == delimiter => fields.push(std::mem::take(&mut field)),
            _ => field.push(*byte),
        }
    }
    fields.push(field);
    let fields = fields.iter().map(|field| BString::from(field.trim()));
    fields.filter(|field| delimiter != BLANKS || !field.is_empty()).collect()
}
