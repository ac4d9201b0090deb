//! Text as people save it: lines, records of words, and numbers.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::str::FromStr;

use bstr::{BStr, ByteSlice};
use encoding_rs_io::DecodeReaderBytesBuilder;
use keel_core::{Error, Result};

use crate::require_data;

/// Millions of faults or gauges fit in this.
const MAX_BYTES: u64 = 1 << 30;

/// What starts a comment in the shell, MATLAB, Fortran and C++.
const COMMENT_MARKS: [&[u8]; 4] = [b"#", b"%", b"!", b"//"];
/// What a spreadsheet saves for a formula that failed. The first is also its mark for a gap.
const FORMULA_ERRORS: [&str; 7] =
    ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"];

/// A line that is neither empty nor a comment.
pub struct Record<'a> {
    /// Counted from 1.
    pub line: usize,
    /// As it was read.
    pub text: &'a BStr,
    /// Up to a `;`.
    pub words: Vec<&'a [u8]>,
}

impl Record<'_> {
    /// Up to a word that starts with `#`, `%`, `!` or `//`, unless no word comes before it.
    pub fn uncommented(mut self) -> Option<Self> {
        let end = self.words.iter().position(|word| is_comment(word));
        self.words.truncate(end.unwrap_or(usize::MAX));
        (!self.words.is_empty()).then_some(self)
    }

    /// With commas as separators too. A word such as `19,07` stays whole, and so fails as a number.
    pub fn split_at_commas(self) -> Self {
        let is_ambiguous = |word: &[u8]| {
            word.split_once_str(",").is_some_and(|(whole, fraction)| {
                plain(whole).parse::<i64>().is_ok() && fraction.iter().all(u8::is_ascii_digit)
            })
        };
        let words = self.words.iter().flat_map(|word| {
            let word = word.trim_with(|letter| letter == ',');
            word.splitn_str(if is_ambiguous(word) { 1 } else { usize::MAX }, ",")
        });
        Self { words: words.filter(|word| !word.is_empty()).collect(), ..self }
    }
}

/// Whether a line starts with `#`, `%`, `!` or `//`, but not with a spreadsheet's `#N/A` or the like.
pub fn is_comment(line: &[u8]) -> bool {
    let line = line.trim_start();
    COMMENT_MARKS.iter().any(|mark| line.starts_with(mark))
        && !FORMULA_ERRORS.iter().any(|error| line.starts_with_str(error))
}

/// Opens a file, obeying and dropping a byte-order mark. Without one its bytes pass unchanged,
/// so names in any 8-bit encoding come out as they went in.
pub fn open(path: &Path) -> Result<impl Read + use<>> {
    let file = File::open(path).map_err(Error::io(path))?;
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file))
}

/// Up to `count` bytes: fewer only at the end of the file.
pub fn read_up_to(reader: impl Read, count: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(count).read_to_end(&mut bytes).map(|_| bytes)
}

/// A whole text of up to 1 GiB, from a reader that [`open`] made for `path`.
pub fn read_all(mut reader: impl Read, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = read_up_to(&mut reader, 4096).map_err(Error::io(path))?;
    require_data!(!bytes.contains(&0), "this is a binary file, not text");
    reader.take(MAX_BYTES).read_to_end(&mut bytes).map_err(Error::io(path))?;
    require_data!(bytes.len() as u64 <= MAX_BYTES, "the file is larger than the limit of 1 GiB");
    Ok(bytes)
}

/// Each line with its number, whatever ends it.
pub fn lines(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    (1..).zip(ByteSlice::lines(bytes).flat_map(|line| line.split_str("\r")))
}

/// The lines that hold words. A `;` starts a comment.
pub fn records(bytes: &[u8]) -> impl Iterator<Item = Record<'_>> {
    lines(bytes).filter_map(|(line, text)| {
        let words: Vec<_> = text.split_str(";").next()?.fields().collect();
        (!words.is_empty()).then(|| Record { line, text: text.as_bstr(), words })
    })
}

/// A word with the minus signs, dashes and no-break spaces of word processors made plain.
pub fn plain(word: &[u8]) -> Cow<'_, str> {
    let word = word.to_str_lossy();
    if word.is_ascii() {
        word
    } else {
        word.replace(['\u{2212}', '\u{2013}', '\u{2014}'], "-").replace('\u{a0}', " ").into()
    }
}

/// A number in any of the usual spellings, Fortran's `1.5D+03`, NaN and infinities included.
pub(crate) fn parse<T: FromStr>(word: &[u8]) -> Option<T> {
    let word = plain(word);
    word.parse().or_else(|_| word.replacen(['D', 'd'], "e", 1).parse()).ok()
}

/// A finite number. `meaning` names it in the error, as in "the longitude".
pub fn number(word: &[u8], meaning: &str) -> Result<f64> {
    let value = parse(word).filter(|value: &f64| value.is_finite());
    value.ok_or_else(|| {
        let hint = match word.contains(&b',') {
            true => "; write decimals with a point, and a blank between two numbers",
            false => "",
        };
        Error::InvalidData(format!("{meaning} is `{}`, which is not a number{hint}", excerpt(word)))
    })
}

/// The columns that a text takes in a terminal, where a Japanese letter has two and an accent none.
pub fn width(text: &str) -> usize {
    unicode_width::UnicodeWidthStr::width(text)
}

/// With blanks after it, up to that [`width`].
pub fn padded(text: &str, columns: usize) -> String {
    format!("{text}{}", " ".repeat(columns.saturating_sub(width(text))))
}

/// Enough of a word to recognise it in a message.
pub fn excerpt(word: &[u8]) -> String {
    word.chars().take(40).flat_map(char::escape_debug).collect()
}
