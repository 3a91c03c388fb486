//! Names with `*` in them.

use crate::Result;

/// Whether `text` fits `pattern`, in which `*` stands for any text.
pub fn fits_pattern(pattern: &str, text: &str) -> bool {
    let Some((first, pattern)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let between = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    between
        .and_then(|between| middle.split('*').try_fold(between, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}

/// The namespaces or folders that fit `pattern` level by level, so that a `*` never crosses a `separator`.
///
/// `children` gives the names just below a parent, or at the top for `None`. It is asked only for a level with a `*`,
/// so a result need not exist.
pub(crate) fn expand(
    pattern: &str,
    separator: char,
    children: impl Fn(Option<&str>) -> Result<Vec<String>>,
) -> Result<Vec<String>> {
    let mut found: Vec<Option<String>> = vec![None];
    for level in pattern.split(separator) {
        let mut deeper = Vec::new();
        for parent in &found {
            let mut names = if level.contains('*') { children(parent.as_deref())? } else { vec![level.into()] };
            // A name that holds the separator could not be told from two levels.
            names.retain(|name| fits_pattern(level, name) && !name.contains(separator));
            deeper.extend(names.into_iter().map(|name| match parent {
                Some(parent) => Some(format!("{parent}{separator}{name}")),
                None => Some(name),
            }));
        }
        found = deeper;
    }
    Ok(found.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, name, wanted) in [
            ("events.*", "events.clicks", true),
            ("events.*_v2", "events.clicks_v2", true),
            ("events.*_v2", "events.clicks_v3", false),
            ("e.a*b*c", "e.a-b-c", true),
            ("e.a*b*c", "e.a-c", false),
            ("e.ab*ba", "e.aba", false),
        ] {
            assert_eq!(fits_pattern(pattern, name), wanted, "{pattern} on {name}");
        }
    }

    #[test]
    fn a_star_stays_within_its_level() {
        let children = |parent: Option<&str>| {
            let names = match parent {
                None => vec!["dbt_a", "dbt_b", "dbt_c.d", "shop"],
                Some("dbt_a") => vec!["eu", "us"],
                _ => Vec::new(),
            };
            Ok(names.into_iter().map(String::from).collect())
        };
        assert_eq!(expand("dbt_*", '.', children).unwrap(), ["dbt_a", "dbt_b"]);
        assert_eq!(expand("*.e*", '.', children).unwrap(), ["dbt_a.eu"]);
        assert_eq!(expand("s*.raw", '.', children).unwrap(), ["shop.raw"]);
        assert_eq!(expand("s3://lake/a", '/', children).unwrap(), ["s3://lake/a"]);
    }
}
