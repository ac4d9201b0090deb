//! The value of `--sizes`.

use keel_core::{Error, Result, require};

pub(super) fn parse(list: &str) -> Result<Vec<usize>> {
    let size = |text: &str| {
        let text = text.trim();
        let is_binary = text.ends_with(['K', 'M', 'G', 'T', 'k', 'm', 'g', 't']);
        let config = if is_binary {
            parse_size::Config::new().with_binary()
        } else {
            parse_size::Config::new()
        };
        let bytes = config.parse_size(text).ok().filter(|bytes| *bytes > 0);
        bytes
            .map(|bytes| bytes as usize)
            .ok_or_else(|| Error::InvalidArgument(format!("`{text}` is not a size such as 64MiB")))
    };
    let mut sizes = Vec::new();
    for item in list.split(',') {
        let (first, last) = item.split_once("..").unwrap_or((item, item));
        let range = keel_bandwidth::doubling(size(first)?, size(last)?);
        require!(!range.is_empty(), "the range `{item}` runs backwards");
        sizes.extend(range);
    }
    Ok(sizes)
}
