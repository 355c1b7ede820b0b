//! Text cut, padded and wrapped by the cells that it takes on screen.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub fn width(text: &str) -> usize {
    text.width()
}

/// The longest start of `text` that fits `room`.
fn head(text: &str, room: usize) -> &str {
    let mut used = 0;
    let over = text.char_indices().find(|(_, c)| {
        used += c.width().unwrap_or(0);
        used > room
    });
    &text[..over.map_or(text.len(), |(at, _)| at)]
}

pub fn cut(text: &str, room: usize) -> String {
    match room {
        0 => String::new(),
        _ if head(text, room).len() == text.len() => text.to_owned(),
        _ => format!("{}…", head(text, room - 1)),
    }
}

/// Exactly `room` cells wide.
pub fn pad(text: &str, room: usize) -> String {
    let text = cut(text, room);
    let gap = room.saturating_sub(text.width());
    text + &" ".repeat(gap)
}

/// Breaks at blanks, and inside a word only where it is longer than a line.
pub fn wrap(text: &str, room: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for mut rest in text.lines() {
        loop {
            let fits = head(rest, room.max(2));
            if fits.len() == rest.len() || fits.is_empty() {
                lines.push(rest.to_owned());
                break;
            }
            let blank = fits.rfind(' ').filter(|&at| !fits[..at].trim().is_empty());
            let end =
                if rest[fits.len()..].starts_with(' ') { fits.len() } else { blank.unwrap_or(fits.len()) };
            lines.push(rest[..end].to_owned());
            rest = rest[end..].trim_start_matches(' ');
            if rest.is_empty() {
                break;
            }
        }
    }
    lines
}

/// `9s`, `1m05`: at most five cells, for the grid.
pub fn brief(seconds: f64) -> String {
    match seconds as u64 {
        s @ 0..60 => format!("{s}s"),
        s @ 60..3600 => format!("{}m{:02}", s / 60, s % 60),
        s => format!("{}h{:02}", s / 3600, s % 3600 / 60),
    }
}

pub fn clock(seconds: f64) -> String {
    format!("{}:{:02}", seconds as u64 / 60, seconds as u64 % 60)
}

/// Messages begin in lower case, to follow `error:` on the command line.
pub fn sentence(text: &str) -> String {
    let is_plain_word =
        text.split(' ').next().is_some_and(|word| word.chars().all(|c| c.is_ascii_lowercase()));
    match text.split_at_checked(1) {
        Some((first, rest)) if is_plain_word => first.to_uppercase() + rest,
        _ => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_count_as_two_cells() {
        assert_eq!(pad("日本語です", 6), "日本… ");
        assert_eq!(wrap("日本語 ab cd efghijkl", 5), ["日本", "語 ab", "cd", "efghi", "jkl"]);
    }
}
