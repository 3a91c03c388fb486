//! One value of any type, whatever the format that carried it.

use laketail_changelog::shape::Type;

/// Floats are held as their bits, so that they compare as the table's readers compare them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    #[default]
    Null,
    /// It did not convert to its column's type. It is written as null, and its row counts as changed.
    Unfit,
    Boolean(bool),
    Integer(i64),
    Float(u32),
    Double(u64),
    /// Unscaled.
    Decimal(i128),
    Date(i32),
    Time(i64),
    Timestamp {
        ticks: i64,
        nanos: bool,
        utc: bool,
    },
    /// Also a variant's JSON.
    Text(String),
    Uuid([u8; 16]),
    Binary(Vec<u8>),
    /// A value for each field of its type. A row is one too.
    Struct(Vec<Value>),
    List(Vec<Value>),
    Map(Vec<[Value; 2]>),
}

impl Value {
    pub fn float(number: f32) -> Self {
        Self::Float(if number.is_nan() { f32::NAN } else { number }.to_bits())
    }

    pub fn double(number: f64) -> Self {
        Self::Double(if number.is_nan() { f64::NAN } else { number }.to_bits())
    }

    /// From the bytes of its two's complement, the highest first.
    pub fn decimal(bytes: &[u8]) -> Option<Self> {
        let mut wide = [if *bytes.first()? < 0x80 { 0 } else { 0xff }; 16];
        wide[16usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
        Some(Self::Decimal(i128::from_be_bytes(wide)))
    }

    /// A key cannot be null, so a map that has lost one is lost as a whole.
    pub fn map(entries: Vec<[Self; 2]>) -> Self {
        if entries.iter().any(|[key, _]| key.has_unfit()) { Self::Unfit } else { Self::Map(entries) }
    }

    /// What a whole number stands for in a column of type `ty`.
    pub fn of_count(count: i64, ty: &Type) -> Self {
        match *ty {
            Type::Date => count.try_into().map_or(Self::Unfit, Self::Date),
            Type::Time => Self::Time(count),
            Type::Timestamp { nanos, utc } => Self::Timestamp { ticks: count, nanos, utc },
            _ => Self::Integer(count),
        }
    }

    /// A struct's members. Any other value has none.
    pub fn members(&self) -> &[Self] {
        if let Self::Struct(members) = self { members } else { &[] }
    }

    /// The member at `path` inside structs.
    pub fn at(&mut self, path: &[usize]) -> Option<&mut Self> {
        match (path, self) {
            ([], value) => Some(value),
            ([index, rest @ ..], Self::Struct(members)) => members.get_mut(*index)?.at(rest),
            _ => None,
        }
    }

    /// Whether two rows of one type differ, other than in the `ignored` columns or in the order of a map's entries.
    pub fn differs(&self, other: &Self, ignored: &[usize]) -> bool {
        self.changed_columns(other, ignored).next().is_some()
    }

    /// The indexes of the columns in which they [differ](Self::differs).
    pub fn changed_columns(&self, other: &Self, ignored: &[usize]) -> impl Iterator<Item = usize> {
        let columns = self.members().iter().zip(other.members()).enumerate();
        let compared = columns.filter(|(index, _)| !ignored.contains(index));
        let changed = compared.filter(|(_, (own, other))| {
            own.has_unfit() || (own != other && Self::clone(own).sorted() != Self::clone(other).sorted())
        });
        changed.map(|(index, _)| index)
    }

    fn has_unfit(&self) -> bool {
        match self {
            Self::Struct(parts) | Self::List(parts) => parts.iter().any(Self::has_unfit),
            Self::Map(entries) => entries.as_flattened().iter().any(Self::has_unfit),
            other => *other == Self::Unfit,
        }
    }

    /// With every map in the order of its keys. Entries with one key keep their order, since the last one wins.
    pub fn sorted(self) -> Self {
        match self {
            Self::Struct(members) => Self::Struct(members.into_iter().map(Self::sorted).collect()),
            Self::List(items) => Self::List(items.into_iter().map(Self::sorted).collect()),
            Self::Map(entries) => {
                let mut entries: Vec<_> = entries.into_iter().map(|entry| entry.map(Self::sorted)).collect();
                entries.sort_by(|[left, _], [right, _]| left.cmp(right));
                Self::Map(entries)
            }
            other => other,
        }
    }
}
