//! Bytes to text and back again, so that a file is saved in the encoding that it came in.

use std::ops::Range;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Utf8,
    Utf8WithMark,
    Utf16 {
        big_endian: bool,
        mark: bool,
    },
    /// Anything else. One character a byte loses nothing, whatever the code page was.
    Latin1,
}

const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";

/// `None` for what is not text at all.
pub fn decode(bytes: Vec<u8>) -> Option<(String, Encoding)> {
    let (text, encoding) = match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, false, true)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, true, true)?,
        [1..=127, 0, ..] => utf16(&bytes, false, false)?,
        [0, 1..=127, ..] => utf16(&bytes, true, false)?,
        [0xef, 0xbb, 0xbf, rest @ ..] => (str::from_utf8(rest).ok()?.to_owned(), Encoding::Utf8WithMark),
        _ => match String::from_utf8(bytes) {
            Ok(text) => (text, Encoding::Utf8),
            Err(error) => (error.as_bytes().iter().copied().map(char::from).collect(), Encoding::Latin1),
        },
    };
    (!text.contains('\0')).then_some((text, encoding))
}

fn utf16(bytes: &[u8], big_endian: bool, mark: bool) -> Option<(String, Encoding)> {
    let (pairs, []) = bytes.as_chunks::<2>() else { return None };
    let unit = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()?;
    Some((text, Encoding::Utf16 { big_endian, mark }))
}

impl Encoding {
    /// `None` if the encoding lacks one of the characters.
    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Utf8 => Some(text.into()),
            Self::Utf8WithMark => Some([UTF8_MARK, text.as_bytes()].concat()),
            Self::Utf16 { big_endian, mark } => {
                let bytes = if big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                Some(mark.then_some(0xfeff).into_iter().chain(text.encode_utf16()).flat_map(bytes).collect())
            }
            Self::Latin1 => text.chars().map(|c| u8::try_from(c).ok()).collect(),
        }
    }
}

/// Each line without its end, which may be LF, CRLF or CR.
pub fn lines(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let line = (start < text.len()).then(|| start..line_end(text, start))?;
        start = next_line(text, line.end);
        Some(line)
    })
}

pub fn line_start(text: &str, at: usize) -> usize {
    text.as_bytes()[..at].iter().rposition(|byte| matches!(byte, b'\n' | b'\r')).map_or(0, |end| end + 1)
}

pub fn line_end(text: &str, at: usize) -> usize {
    text.as_bytes()[at..].iter().position(|byte| matches!(byte, b'\n' | b'\r')).map_or(text.len(), |n| at + n)
}

/// The start of the line after the one that holds `at`, or the end of the text.
pub fn next_line(text: &str, at: usize) -> usize {
    let end = line_end(text, at);
    text.len().min(end + if text[end..].starts_with("\r\n") { 2 } else { 1 })
}

/// The line end that the text uses first.
pub fn newline(text: &str) -> &str {
    Some(&text[line_end(text, 0)..next_line(text, 0)]).filter(|end| !end.is_empty()).unwrap_or("\n")
}
