//! The values of `kubeconfig --user-name`, `--group` and `--ttl`.

use jiff::{Span, SpanRelativeTo, Unit};

const LONGEST_SECONDS: f64 = 365.0 * 86_400.0;

pub fn name(text: &str) -> Result<String, &'static str> {
    if text.starts_with("system:") {
        Err("names that begin with `system:` are Kubernetes' own, and a certificate cannot be revoked")
    } else if text.trim() != text || !(1..=64).contains(&text.len()) || text.contains(char::is_control) {
        Err("give 1 to 64 characters, without blanks at either end")
    } else {
        Ok(text.to_owned())
    }
}

pub fn seconds(text: &str) -> Result<u64, &'static str> {
    let span: Span = text.parse().map_err(|_| "write it as 90m, 8h or 30d")?;
    match span.total((Unit::Second, SpanRelativeTo::days_are_24_hours())) {
        Ok(seconds) if (60.0..=LONGEST_SECONDS).contains(&seconds) => Ok(seconds as u64),
        _ => Err("give from 1m to 365d"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_life_is_limited_and_kubernetes_own_names_are_refused() {
        assert_eq!(["90m", "1h30m", "30d"].map(seconds), [Ok(5400), Ok(5400), Ok(2_592_000)]);
        assert!(["", "8", "0h", "-1h", "366d", "1y"].map(seconds).iter().all(Result::is_err));
        assert!(["", " a", "system:masters", "a\nb"].map(name).iter().all(Result::is_err));
        assert!(name("Ann O'Neil, ops").is_ok());
    }
}
