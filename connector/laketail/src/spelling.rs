//! Guesses which setting a wrong name stands for. No guess is better than a far one.

/// What other tools, or people, call a setting.
const OTHER_NAMES: [(&str, &str); 12] = [
    ("alias", "as"),
    ("bootstrap_servers", "brokers"),
    ("database", "into"),
    ("exclude_tables", "exclude"),
    ("filter", "where"),
    ("include_columns", "columns"),
    ("pipeline", "name"),
    ("primary_key", "key"),
    ("rename", "as"),
    ("skip", "exclude"),
    ("table_exclude_list", "exclude"),
    ("column_exclude_list", "exclude_columns"),
];

/// `known` are in lower case, with `_` between words.
pub fn meant_by<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let name = name.to_lowercase().replace(['-', '.', ' '], "_");
    let others = OTHER_NAMES.iter().filter_map(|(other, key)| Some((*other, *known.iter().find(|own| *own == key)?)));
    let spellings = known.iter().map(|key| (*key, *key)).chain(others);
    let distances = spellings.map(|(spelling, key)| (strsim::damerau_levenshtein(spelling, &name), key));
    let misspelt = distances.min_by_key(|(distance, _)| *distance).filter(|(distance, _)| *distance <= name.len() / 3);
    misspelt.map(|(_, key)| key).or_else(|| sharing_words(&name, known))
}

/// The only one that has all the name's words, or whose words the name begins with.
fn sharing_words<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let is_alike =
        |key: &&&str| format!("_{key}_").contains(&format!("_{name}_")) || name.starts_with(&format!("{key}_"));
    match known.iter().filter(is_alike).collect::<Vec<_>>()[..] {
        [only] => Some(*only),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_near_name_is_suggested() {
        let known =
            ["once", "as", "key", "poll", "where", "exclude", "exclude_columns", "brokers", "dead_letter_topic"];
        for (name, wanted) in [
            ("wehre", Some("where")),
            ("Exclude-Column", Some("exclude_columns")),
            ("excluded_tables", Some("exclude")),
            ("bootstrap.servers", Some("brokers")),
            ("filters", Some("where")),
            ("poll_interval", Some("poll")),
            ("dead_letter", Some("dead_letter_topic")),
            ("database", None),
            ("owner", None),
            ("id", None),
        ] {
            assert_eq!(super::meant_by(name, &known), wanted, "{name}");
        }
    }
}
