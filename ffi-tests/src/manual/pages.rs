//! Which files make up the manual. The build script uses this too.

use std::path::{Path, PathBuf};

/// README.md and docs/*.md.
pub(crate) fn pages(repository: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(repository.join("docs")).expect("docs is readable");
    let files = entries.map(|entry| entry.expect("docs is readable").path());
    let mut pages: Vec<_> = files.filter(|file| file.extension() == Some("md".as_ref())).collect();
    pages.push(repository.join("README.md"));
    pages.sort();
    pages
}
