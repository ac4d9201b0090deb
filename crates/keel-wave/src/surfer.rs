//! Surfer 6 grids: DSAA is text, DSBB binary.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use keel_core::{Error, Result, cpu, write_whole};

use crate::{Geometry, Grid, require_data, text, within};

/// Surfer's mark for a node without a value. Anything as large counts as blank.
pub(crate) const BLANK: f32 = 1.70141e38;

const BINARY_HEADER: usize = 56;
/// No number needs more characters.
const MAX_WORD: usize = 400;

impl Grid {
    /// Reads a Surfer 6 grid, text or binary.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || {
            let mut reader = text::open(path)?;
            let tag = text::read_up_to(&mut reader, 4).map_err(Error::io(path))?;
            read_after_tag(&tag, reader, path)?.ok_or_else(|| {
                let start = text::excerpt(&tag);
                Error::InvalidData(format!(
                    "a Surfer 6 grid starts with DSAA or DSBB, not with `{start}`"
                ))
            })
        };
        read().map_err(within(path.display()))
    }

    /// Writes a binary Surfer 6 grid. The file appears whole or not at all.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        self.check(2)?;
        let [low, high] = [f32::min, f32::max].map(|pick| self.values.iter().copied().reduce(pick));
        let range = [low, high].map(|value| value.unwrap_or_default().into());
        write_binary(path.as_ref(), self.geometry, range, &self.values)
    }
}

/// `None` if the file's first four bytes are no Surfer tag.
pub(crate) fn read_after_tag(tag: &[u8], reader: impl Read, path: &Path) -> Result<Option<Grid>> {
    // A pipe has no size, and what it claims is checked only against free memory.
    let size = path.metadata().ok().filter(|file| file.is_file()).map(|file| file.len() as usize);
    match tag {
        b"DSAA" => read_text(BufReader::with_capacity(1 << 16, reader), size, path).map(Some),
        b"DSBB" => read_binary(reader, size, path).map(Some),
        _ => Ok(None),
    }
}

fn geometry(nx: usize, ny: usize, [west, east, south, north]: [f64; 4]) -> Result<Geometry> {
    let geometry = Geometry { nx, ny, west, east, south, north };
    geometry.check(2).map(|()| geometry)
}

fn truncated(geometry: Geometry, found: &str) -> Error {
    let Geometry { nx, ny, .. } = geometry;
    Error::InvalidData(format!(
        "the file is truncated: its header promises {nx} x {ny} values, but it {found}"
    ))
}

fn overlong(geometry: Geometry) -> Error {
    let Geometry { nx, ny, .. } = geometry;
    Error::InvalidData(format!(
        "the file holds more than the {nx} x {ny} values that its header promises"
    ))
}

fn read_binary(mut reader: impl Read, size: Option<usize>, path: &Path) -> Result<Grid> {
    let header =
        text::read_up_to(&mut reader, BINARY_HEADER as u64 - 4).map_err(Error::io(path))?;
    require_data!(header.len() == BINARY_HEADER - 4, "the file is truncated inside its header");
    let [nx, ny]: [u16; 2] = bytemuck::pod_read_unaligned(&header[..4]);
    let geometry = geometry(nx.into(), ny.into(), bytemuck::pod_read_unaligned(&header[4..36]))?;
    let count = geometry.whole().len();
    if let Some(held) =
        size.map(|size| size.saturating_sub(BINARY_HEADER) / 4).filter(|held| *held < count)
    {
        return Err(truncated(geometry, &format!("holds {held}")));
    }
    let mut values = cpu::try_vec(count, "the grid")?;
    reader.read_exact(bytemuck::cast_slice_mut(&mut values)).map_err(|error| {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => truncated(geometry, "ends early"),
            _ => Error::io(path)(error),
        }
    })?;
    match text::read_up_to(reader, 4).map_err(Error::io(path))?.len() {
        4 => Err(overlong(geometry)),
        _ => Ok(Grid { geometry, values }),
    }
}

fn read_text(reader: impl BufRead, size: Option<usize>, path: &Path) -> Result<Grid> {
    let mut words = Words { reader, word: Vec::new(), path };
    let mut header = [0.0; 8];
    for (value, name) in
        header.iter_mut().zip(["nx", "ny", "west", "east", "south", "north", "zmin", "zmax"])
    {
        let word = words.next()?;
        require_data!(!word.is_empty(), "the file is truncated inside its header");
        if !name.starts_with('z') {
            *value = text::number(word, name)?;
        }
    }
    let [nx, ny, west, east, south, north, ..] = header;
    require_data!(nx.fract() == 0.0 && ny.fract() == 0.0, "a grid cannot have {nx} x {ny} nodes");
    let geometry = geometry(nx as usize, ny as usize, [west, east, south, north])?;
    let count = geometry.whole().len();
    if let Some(size) = size.filter(|size| size / 2 < count) {
        return Err(truncated(geometry, &format!("has only {size} bytes")));
    }
    let mut values = cpu::try_vec::<f32>(count, "the grid")?;
    for (index, value) in values.iter_mut().enumerate() {
        let word = words.next()?;
        if word.is_empty() {
            return Err(truncated(geometry, &format!("holds {index}")));
        }
        *value = text::plain(word).parse().map_err(|_| {
            let (column, row, word) =
                (index % geometry.nx + 1, index / geometry.nx + 1, text::excerpt(word));
            Error::InvalidData(format!(
                "value {column} of row {row} is `{word}`, which is not a number"
            ))
        })?;
    }
    match words.next()? {
        // DOS ends a text file with Ctrl-Z.
        b"" | b"\x1a" => Ok(Grid { geometry, values }),
        _ => Err(overlong(geometry)),
    }
}

/// The words of a file too large to hold as text beside its values.
struct Words<'a, R> {
    reader: R,
    word: Vec<u8>,
    path: &'a Path,
}

impl<R: BufRead> Words<'_, R> {
    /// Empty at the end of the file.
    fn next(&mut self) -> Result<&[u8]> {
        self.word.clear();
        loop {
            let buffer = self.reader.fill_buf().map_err(Error::io(self.path))?;
            let rest = if self.word.is_empty() { buffer.trim_ascii_start() } else { buffer };
            let length = rest.iter().position(u8::is_ascii_whitespace).unwrap_or(rest.len());
            self.word.extend_from_slice(&rest[..length]);
            let is_complete = length < rest.len() || buffer.is_empty();
            let used = buffer.len() - rest.len() + length;
            self.reader.consume(used);
            require_data!(
                self.word.len() <= MAX_WORD,
                "`{}...` is not a number",
                text::excerpt(&self.word)
            );
            if is_complete {
                return Ok(&self.word);
            }
        }
    }
}

pub(crate) fn write_binary(
    path: &Path,
    geometry: Geometry,
    range: [f64; 2],
    values: &[f32],
) -> Result<()> {
    let Geometry { nx, ny, west, east, south, north } = geometry;
    let (Ok(columns), Ok(rows)) = (u16::try_from(nx), u16::try_from(ny)) else {
        let path = path.display();
        return Err(Error::InvalidData(format!(
            "{path}: {nx} x {ny} nodes exceed Surfer's 65535 a side"
        )));
    };
    let (sides, bounds) = ([columns, rows], [west, east, south, north, range[0], range[1]]);
    let header = [b"DSBB", bytemuck::bytes_of(&sides), bytemuck::bytes_of(&bounds)].concat();
    write_whole(path, |file| {
        file.write_all(&header).and_then(|()| file.write_all(bytemuck::cast_slice(values)))
    })
}
