//! Encrypts a spill under a key that is never stored. Columns are spilled as they are decoded, before any is masked.
//!
//! The bytes go in frames, each after its length. A frame's number is its nonce, since each spill has a key of its own.

use std::io::{self, Read, Write};
use std::sync::Arc;

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::error::Unspecified;
use ring::rand::{SystemRandom, generate};

const FRAME_BYTES: usize = 32 << 10;

#[derive(Clone)]
pub(super) struct Seal {
    key: Arc<LessSafeKey>,
    frames: u64,
}

impl Seal {
    pub fn new() -> io::Result<Self> {
        let bytes: [u8; 32] = generate(&SystemRandom::new()).map_err(failed)?.expose();
        let key = UnboundKey::new(&AES_256_GCM, &bytes).map_err(failed)?;
        Ok(Self { key: Arc::new(LessSafeKey::new(key)), frames: 0 })
    }

    /// Call it once for a seal.
    pub fn writer<W>(&self, file: W) -> Sealing<W> {
        Sealing { seal: self.clone(), file, frame: Vec::new() }
    }

    pub fn reader<R>(self, file: R) -> Unsealing<R> {
        Unsealing { seal: self, file, frame: io::Cursor::default() }
    }

    fn next_nonce(&mut self) -> Nonce {
        self.frames += 1;
        let mut nonce = [0; NONCE_LEN];
        nonce[..size_of::<u64>()].copy_from_slice(&self.frames.to_le_bytes());
        Nonce::assume_unique_for_key(nonce)
    }
}

fn failed(_: Unspecified) -> io::Error {
    io::Error::other("its encryption failed")
}

pub(super) struct Sealing<W> {
    seal: Seal,
    file: W,
    frame: Vec<u8>,
}

impl<W: Write> Write for Sealing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(FRAME_BYTES);
        self.frame.clear();
        self.frame.extend_from_slice(&bytes[..taken]);
        let nonce = self.seal.next_nonce();
        self.seal.key.seal_in_place_append_tag(nonce, Aad::empty(), &mut self.frame).map_err(failed)?;
        self.file.write_all(&(self.frame.len() as u16).to_le_bytes())?;
        self.file.write_all(&self.frame)?;
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// It fails past the last frame. Arrow's stream says itself where it ends.
pub(super) struct Unsealing<R> {
    seal: Seal,
    file: R,
    frame: io::Cursor<Vec<u8>>,
}

impl<R: Read> Unsealing<R> {
    fn open_next(&mut self) -> io::Result<()> {
        let mut length = [0; 2];
        self.file.read_exact(&mut length)?;
        self.frame.set_position(0);
        let frame = self.frame.get_mut();
        frame.resize(u16::from_le_bytes(length).into(), 0);
        self.file.read_exact(frame)?;
        let nonce = self.seal.next_nonce();
        let opened = self.seal.key.open_in_place(nonce, Aad::empty(), frame).map_err(failed)?.len();
        frame.truncate(opened);
        Ok(())
    }
}

impl<R: Read> Read for Unsealing<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while !into.is_empty() && self.frame.position() == self.frame.get_ref().len() as u64 {
            self.open_next()?;
        }
        self.frame.read(into)
    }
}
