//! The key under which values are hashed.

use std::fmt::{self, Debug};
use std::sync::Arc;

use ring::hmac;

/// It is not UTF-8, so no value prints as it.
const FINGERPRINTED: &[u8] = b"\xfflaketail";
const FINGERPRINT_DIGITS: usize = 16;

/// It is prepared once, and cannot be printed.
#[derive(Clone)]
pub struct Secret(Arc<hmac::Key>);

impl Secret {
    pub(crate) const HASH_DIGITS: usize = 64;

    pub fn new(secret: &str) -> Self {
        Self(Arc::new(hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes())))
    }

    /// Tells it from another secret. Checkpoints store it, so it must not change.
    pub fn fingerprint(&self) -> String {
        self.hash(FINGERPRINTED)[..FINGERPRINT_DIGITS].iter().copied().map(char::from).collect()
    }

    /// HMAC-SHA256, in lowercase hex.
    #[inline]
    pub(crate) fn hash(&self, text: &[u8]) -> [u8; Self::HASH_DIGITS] {
        let tag = hmac::sign(&self.0, text);
        let mut digits = [0; Self::HASH_DIGITS];
        for (pair, byte) in digits.as_chunks_mut().0.iter_mut().zip(tag.as_ref()) {
            *pair = [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
        }
        digits
    }
}

impl Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}
