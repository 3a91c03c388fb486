//! The files that a config is made from: its own, and those of its secrets.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

pub const LARGEST_FILE: usize = 1 << 20;

/// Each file as it was when it was read, or why it could not be. It has no `Debug`, since they hold secrets.
#[derive(Default, PartialEq)]
pub struct Inputs(BTreeMap<PathBuf, Result<Vec<u8>, String>>);

impl Inputs {
    /// A file that is named twice is read once. Of one that is too large, it gives just more than the limit.
    pub fn read(&mut self, path: &Path) -> Result<&[u8], String> {
        self.0.entry(path.into()).or_insert_with(|| read(path)).as_deref().map_err(String::clone)
    }

    /// It goes by the contents, since Kubernetes changes a file by swapping a link in a folder above it.
    pub fn have_changed(&self) -> bool {
        self.0.iter().any(|(path, contents)| read(path) != *contents)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// False if one is a pipe or a device.
    pub fn can_be_read_again(&self) -> bool {
        self.0.keys().all(|path| path.is_file())
    }
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    // A pipe or a device has no size to ask for.
    let reading = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes));
    reading.map(|_| bytes).map_err(|error| error.to_string())
}

/// Windows editors add a byte-order mark, or save as UTF-16.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = line_at(text.as_bytes(), text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
        return Err(format!("line {line}: this is not {}. Save the file as UTF-8", encoding.name()));
    }
    Ok(text.into())
}

pub fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count()
}
