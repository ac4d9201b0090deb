//! The records of fault and gauge files.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bstr::{BStr, ByteSlice};
use encoding_rs_io::DecodeReaderBytesBuilder;
use keel_core::{Error, Result};

use crate::require_data;

/// Millions of faults or gauges fit in this.
const MAX_BYTES: u64 = 1 << 30;

/// A line that is neither empty nor a comment.
pub(crate) struct Record<'a> {
    /// Counted from 1.
    pub line: usize,
    /// As it was read.
    pub text: &'a BStr,
    /// Up to a `;`.
    pub words: Vec<&'a [u8]>,
}

/// Opens a file, obeying and dropping a byte-order mark. Without one its bytes pass unchanged,
/// so names in any 8-bit encoding come out as they went in.
pub(crate) fn open(path: &Path) -> Result<impl Read + use<>> {
    let file = File::open(path).map_err(Error::io(path))?;
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file))
}

/// Up to `count` bytes: fewer only at the end of the file.
pub(crate) fn read_up_to(reader: impl Read, count: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(count).read_to_end(&mut bytes).map(|_| bytes)
}

pub(crate) fn read_all(mut reader: impl Read, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = read_up_to(&mut reader, 4096).map_err(Error::io(path))?;
    require_data!(!bytes.contains(&0), "this is a binary file, not text");
    reader.take(MAX_BYTES).read_to_end(&mut bytes).map_err(Error::io(path))?;
    require_data!(bytes.len() as u64 <= MAX_BYTES, "the file is larger than the limit of 1 GiB");
    Ok(bytes)
}

pub(crate) fn records(bytes: &[u8]) -> impl Iterator<Item = Record<'_>> {
    let lines = bytes.lines().flat_map(|line| line.split_str("\r")).enumerate();
    lines.filter_map(|(index, text)| {
        let words: Vec<_> = text.split_str(";").next()?.fields().collect();
        (!words.is_empty()).then(|| Record { line: index + 1, text: text.as_bstr(), words })
    })
}

/// A word with the minus signs and dashes of word processors made plain.
pub(crate) fn plain(word: &[u8]) -> Cow<'_, str> {
    let word = word.to_str_lossy();
    if word.is_ascii() {
        word
    } else {
        word.replace(['\u{2212}', '\u{2013}', '\u{2014}'], "-").into()
    }
}

pub(crate) fn number(word: &[u8], meaning: &str) -> Result<f64> {
    let value = plain(word).parse().ok().filter(|value: &f64| value.is_finite());
    value.ok_or_else(|| {
        Error::InvalidData(format!("{meaning} is `{}`, which is not a number", excerpt(word)))
    })
}

/// Enough of a word to recognise it in a message.
pub(crate) fn excerpt(word: &[u8]) -> String {
    word.chars().take(40).flat_map(char::escape_debug).collect()
}
