//! Messages' headers, packed so that none needs an allocation of its own until librdkafka copies it.

/// What librdkafka allocates for a list of headers, and for each one beside its name and value.
const LIST_BYTES: usize = 128;
const ENTRY_BYTES: usize = 48;
const LENGTH_BYTES: usize = size_of::<u32>();

/// One message's headers.
#[derive(Clone, Default)]
pub struct Headers {
    /// For each: the name's length in a byte, the name, the value's length, and the value.
    packed: Vec<u8>,
    count: usize,
}

impl Headers {
    /// `name` is shorter than 64 bytes. `write` appends the value.
    #[inline]
    pub fn add(&mut self, name: &'static str, write: impl FnOnce(&mut Vec<u8>)) {
        self.packed.push(name.len() as u8);
        self.packed.extend_from_slice(name.as_bytes());
        self.packed.extend_from_slice(&[0; LENGTH_BYTES]);
        let start = self.packed.len();
        write(&mut self.packed);
        let length = (self.packed.len() - start) as u32;
        self.packed[start - LENGTH_BYTES..start].copy_from_slice(&length.to_le_bytes());
        self.count += 1;
    }

    /// Makes these the same as `other`, in the memory that they have.
    #[inline]
    pub fn reset_to(&mut self, other: &Self) {
        self.packed.clone_from(&other.packed);
        self.count = other.count;
    }

    /// At least what they take in a Kafka record.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.packed.len()
    }

    /// About the memory that they take until they are delivered, librdkafka's copy included.
    pub fn weight(&self) -> usize {
        2 * self.packed.len() + LIST_BYTES + self.count * ENTRY_BYTES
    }
}

/// Names a list among [`HeaderLists`]. The default is no headers.
#[derive(Clone, Copy, Default)]
pub(crate) struct ListNumber(u32);

/// The headers of many messages.
#[derive(Default)]
pub(crate) struct HeaderLists {
    packed: Vec<u8>,
    ends: Vec<usize>,
    weight: usize,
}

impl HeaderLists {
    #[inline]
    pub fn push(&mut self, headers: &Headers) -> ListNumber {
        if headers.count == 0 {
            return ListNumber::default();
        }
        self.packed.extend_from_slice(&headers.packed);
        self.ends.push(self.packed.len());
        self.weight += headers.weight();
        ListNumber(self.ends.len() as u32)
    }

    #[inline]
    pub fn get(&self, ListNumber(number): ListNumber) -> HeaderList<'_> {
        let Some(index) = (number as usize).checked_sub(1) else { return HeaderList(&[]) };
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        HeaderList(&self.packed[start..self.ends[index]])
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.packed.len()
    }

    pub fn weight(&self) -> usize {
        self.weight + self.packed.capacity() - self.packed.len()
    }
}

/// Gives each header's name and value.
pub(crate) struct HeaderList<'a>(&'a [u8]);

impl HeaderList<'_> {
    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}

impl<'a> Iterator for HeaderList<'a> {
    type Item = (&'a [u8], &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (name_length, rest) = self.0.split_first()?;
        let (name, rest) = rest.split_at(usize::from(*name_length));
        let (value_length, rest) = rest.split_first_chunk()?;
        let (value, rest) = rest.split_at(u32::from_le_bytes(*value_length) as usize);
        self.0 = rest;
        Some((name, value))
    }
}
