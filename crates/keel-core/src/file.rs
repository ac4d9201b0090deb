//! Files that appear whole or not at all.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::{Error, Result};

/// Writes a file under another name and then renames it. If that fails, an earlier file stays.
///
/// A symbolic link is followed, and a device or pipe such as /dev/stdout is written in place.
pub fn write_whole(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let attempt = || {
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return write(&mut File::create(path)?);
        }
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        let mut file = temporary_beside(&path)?;
        write(file.as_file_mut())?;
        file.persist(path).map(drop).map_err(|refused| refused.error)
    };
    attempt().map_err(Error::io(path))
}

/// Fails if [`write_whole`] could not create a file there.
pub fn check_writable(path: &Path) -> Result<()> {
    temporary_beside(path).map(drop).map_err(Error::io(path))
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    // The umask applies to these permissions, as it does to any new file's.
    let mut builder = tempfile::Builder::new();
    builder.prefix(".keel-").permissions(Permissions::from_mode(0o666));
    builder.tempfile_in(path.parent().unwrap_or(Path::new("")))
}
