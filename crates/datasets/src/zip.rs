//! Unpacks a zip into a temporary folder, trusting nothing that it says about itself.

use std::{
    fs::{self, File},
    io::{self, Read},
};

use tempfile::TempDir;
use zip::{ZipArchive, read::ZipFile};

const MAX_BYTES: u64 = 64 << 30;
const MAX_ENTRIES: usize = 200_000;
/// Text shrinks about fourfold. Past [`ANY_RATIO_BYTES`], a zip that grows more than this is a bomb.
const MAX_RATIO: u64 = 100;
const ANY_RATIO_BYTES: u64 = 256 << 20;

/// The most that a compressed file may unpack to.
pub fn room(file: &File) -> io::Result<u64> {
    Ok(file.metadata()?.len().saturating_mul(MAX_RATIO).clamp(ANY_RATIO_BYTES, MAX_BYTES))
}

fn refuse<T>(what: String) -> io::Result<T> {
    Err(io::Error::other(format!("{what}; unpack it yourself")))
}

fn open(file: File, room: u64) -> io::Result<ZipArchive<io::BufReader<File>>> {
    let mut zip = ZipArchive::new(io::BufReader::new(file))?;
    if zip.len() > MAX_ENTRIES {
        return refuse(format!("it holds more than {MAX_ENTRIES} files"));
    }
    let mut declared = 0u64;
    for index in 0..zip.len() {
        declared = declared.saturating_add(zip.by_index_raw(index)?.size());
    }
    if declared > room {
        return refuse(format!("it unpacks to more than {} MB", room >> 20));
    }
    Ok(zip)
}

fn copy(entry: ZipFile<impl Read>, to: &mut impl io::Write) -> io::Result<()> {
    let size = entry.size();
    match io::copy(&mut entry.take(size + 1), to)? == size {
        true => Ok(()),
        false => refuse("a file in it is not of the size that it states".into()),
    }
}

/// For a zip that a library will open.
pub fn check_size(file: File, room: u64) -> io::Result<()> {
    let mut zip = open(file, room)?;
    (0..zip.len()).try_for_each(|index| copy(zip.by_index(index)?, &mut io::sink()))
}

pub fn unpack(file: File) -> io::Result<TempDir> {
    let room = room(&file)?;
    let mut zip = open(file, room)?;
    let scratch = TempDir::new()?;
    for index in 0..zip.len() {
        let entry = zip.by_index(index)?;
        let Some(name) = entry.enclosed_name().filter(|_| !entry.is_symlink()) else {
            return refuse("it holds a link, or a path that leads out of it".into());
        };
        if entry.is_dir() {
            continue;
        }
        let path = scratch.path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(scratch.path()))?;
        copy(entry, &mut File::create(path)?)?;
    }
    Ok(scratch)
}
