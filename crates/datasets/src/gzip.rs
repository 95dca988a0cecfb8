//! Unpacks gzip as it is read, under the same limit as a zip.

use std::{
    fs::File,
    io::{self, Read, Take},
};

use flate2::read::MultiGzDecoder;

pub const MAGIC: [u8; 2] = [0x1f, 0x8b];

pub struct Unpacked(Take<MultiGzDecoder<File>>);

impl Unpacked {
    pub fn new(file: File) -> io::Result<Self> {
        let room = super::zip::room(&file)?;
        Ok(Self(MultiGzDecoder::new(file).take(room + 1)))
    }
}

impl Read for Unpacked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.limit() {
            0 => Err(io::Error::other(
                "it unpacks to over a hundred times its size; unpack it yourself",
            )),
            _ => self.0.read(buffer),
        }
    }
}
