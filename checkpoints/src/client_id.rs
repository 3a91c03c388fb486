//! A member's `client.id` carries its label, where the other members can see it.
//!
//! WarpStream and AutoMQ read hints such as `ws_az=eu-west-1a` from the id, so the label goes before those.

const DEFAULT: &str = "laketail";
const SEPARATORS: [char; 3] = [',', '&', ';'];

/// `label` has no `-`.
pub(crate) fn labelled(id: Option<&str>, label: &str) -> String {
    let id = id.unwrap_or(DEFAULT);
    let (name, hints) = split_hints(id);
    if !name.contains('=') {
        return format!("{name}-{label}{hints}");
    }
    let usual = if id.contains("automq_") { '&' } else { ',' };
    let separator = hints.chars().next().unwrap_or(usual);
    format!("{DEFAULT}-{label}{separator}{id}")
}

/// The id without its label, and the label.
pub(crate) fn unlabelled(id: &str) -> (String, &str) {
    let (name, hints) = match split_hints(id) {
        (name, hints) if name.contains('-') && !name.contains('=') => (name, hints),
        // Release 0.1.0 puts the label last, whatever the id holds.
        _ => (id, ""),
    };
    let (name, label) = name.rsplit_once('-').unwrap_or((name, ""));
    (format!("{name}{hints}"), label)
}

/// Splits before the first separator, in an id that has a hint.
fn split_hints(id: &str) -> (&str, &str) {
    let start = id.find(SEPARATORS).filter(|_| id.contains('='));
    id.split_at(start.unwrap_or(id.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_spoils_no_hint_and_is_found_again() {
        let cases = [
            ("worker-1", "worker-1-0a1b", "worker-1"),
            ("a,b", "a,b-0a1b", "a,b"),
            ("app,ws_az=eu-west-1a", "app-0a1b,ws_az=eu-west-1a", "app,ws_az=eu-west-1a"),
            ("ws_az=eu-west-1a", "laketail-0a1b,ws_az=eu-west-1a", "laketail,ws_az=eu-west-1a"),
            ("automq_az=rack-a", "laketail-0a1b&automq_az=rack-a", "laketail&automq_az=rack-a"),
            ("zone=a-1;count=1", "laketail-0a1b;zone=a-1;count=1", "laketail;zone=a-1;count=1"),
        ];
        for (given, sent, shown) in cases {
            assert_eq!(labelled(Some(given), "0a1b"), sent);
            assert_eq!(unlabelled(sent), (shown.into(), "0a1b"));
        }
    }

    #[test]
    fn the_released_spelling_is_still_read() {
        assert_eq!(labelled(None, "0a1b"), "laketail-0a1b");
        assert_eq!(unlabelled("app,ws_az=eu-west-1a-0a1b"), ("app,ws_az=eu-west-1a".into(), "0a1b"));
    }
}
