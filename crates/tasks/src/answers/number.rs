//! Numbers in a reply: `1,000`, `-$3.50`, `3/4`, `1e6`.

use regex::Captures;

use super::pattern;

pattern!(
    NUMBER,
    r"(?<minus>(?:^|[^\w)%])[-−][$€£]?)?",
    // A plain space groups digits only in a million or more, since "5 100" may be two numbers.
    r"(?<digits>(?:[0-9]{1,3}(?:(?:(?:,\\!|,|\\,|[\u{a0}\u{2009}\u{202f}])[0-9]{3})+|(?: [0-9]{3}){2,})\b",
    r"|[0-9]+)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|\B\.[0-9]+)",
    r"(?:/(?<divisor>[0-9]+))?"
);

/// In order. A hyphen right after a word or a number is no minus sign.
pub fn numbers(text: &str) -> impl Iterator<Item = f64> {
    let value = |found: Captures| {
        let size: f64 = found["digits"]
            .replace(|c: char| !c.is_ascii_digit() && !".eE+-".contains(c), "")
            .parse()
            .ok()?;
        let divisor =
            found.name("divisor").map_or(Ok(1.0), |digits| digits.as_str().parse()).ok()?;
        let sign = if found.name("minus").is_some() { -1.0 } else { 1.0 };
        Some(sign * size / divisor).filter(|value| value.is_finite())
    };
    NUMBER.captures_iter(text).filter_map(value)
}
