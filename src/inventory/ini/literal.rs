//! Values in an INI inventory: a Python literal if the text is one, and otherwise the text itself.

use std::sync::Arc;

use serde_json::Number;

use crate::inventory::fault::Fault;
use crate::inventory::limits;
use crate::inventory::node::{Entry, Kind, Map, Node};

/// Adds what it reads to `values`, the file's running count.
pub fn read(text: &str, line: usize, values: &mut usize) -> Result<Node, Fault> {
    let mut parser = Parser { rest: text, line, values: *values + 1, depth: 0 };
    let kind = parser.whole();
    if parser.depth > limits::NESTING {
        return Err(Fault::too_large(line, "a value is nested too deeply", limits::NESTING));
    }
    *values = parser.values;
    limits::check_expansion(*values, 0, line)?;
    Ok(Node { line, kind: kind.unwrap_or_else(|| Kind::Text(text.into())) })
}

/// The length of the literal without any comment after it. `None` if the text is no literal.
pub fn length(text: &str) -> Option<usize> {
    let mut parser = Parser { rest: text, line: 1, values: 0, depth: 0 };
    parser.whole()?;
    Some(text[..text.len() - parser.rest.len()].trim_end().len())
}

struct Parser<'a> {
    rest: &'a str,
    line: usize,
    values: usize,
    depth: usize,
}

impl Parser<'_> {
    fn whole(&mut self) -> Option<Kind> {
        let first = self.value()?;
        let kind = if self.eat(",") { self.items(vec![first], "")? } else { first.kind };
        self.at("").then_some(kind)
    }

    /// The empty mark stands for the end of the text, or a comment.
    fn at(&mut self, mark: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        match mark {
            "" => self.rest.is_empty() || self.rest.starts_with('#'),
            mark => self.rest.starts_with(mark),
        }
    }

    fn eat(&mut self, mark: &str) -> bool {
        let found = self.at(mark);
        if found {
            self.rest = &self.rest[mark.len()..];
        }
        found
    }

    fn value(&mut self) -> Option<Node> {
        self.values += 1;
        self.depth += 1;
        if self.depth > limits::NESTING || self.values > limits::VALUES {
            return None;
        }
        let kind = if self.eat("[") {
            self.items(Vec::new(), "]")?
        } else if self.eat("(") {
            self.parenthesised()?
        } else if self.eat("{") {
            self.braced()?
        } else if let Some(mut text) = self.string() {
            while let Some(more) = self.string() {
                text += &more;
            }
            Kind::Text(text.into())
        } else {
            self.word()?
        };
        self.depth -= 1;
        Some(Node { line: self.line, kind })
    }

    fn items(&mut self, mut items: Vec<Node>, close: &str) -> Option<Kind> {
        while !self.eat(close) {
            items.push(self.value()?);
            (self.eat(",") || self.at(close)).then_some(())?;
        }
        Some(Kind::List(items.into()))
    }

    fn parenthesised(&mut self) -> Option<Kind> {
        if self.at(")") {
            return self.items(Vec::new(), ")");
        }
        let first = self.value()?;
        if self.eat(",") { self.items(vec![first], ")") } else { self.eat(")").then_some(first.kind) }
    }

    fn braced(&mut self) -> Option<Kind> {
        let mut map = Map::default();
        while !self.eat("}") {
            let key = self.value()?;
            let name = key.kind.as_key()?;
            if !self.eat(":") {
                let is_set = map.is_empty() && (self.eat(",") || self.at("}"));
                return if is_set { self.items(vec![key], "}") } else { None };
            }
            map.insert(name, Entry::new(self.value()?));
            (self.eat(",") || self.at("}")).then_some(())?;
        }
        Some(Kind::Map(Arc::new(map)))
    }

    fn string(&mut self) -> Option<String> {
        let rest = self.rest.trim_ascii_start();
        let (prefix, rest) =
            rest.split_at(rest.bytes().take(3).position(|byte| matches!(byte, b'\'' | b'"'))?);
        let prefix = prefix.to_ascii_lowercase();
        if !matches!(prefix.as_str(), "" | "r" | "u" | "b" | "rb" | "br") {
            return None;
        }
        let quote = ["'''", "\"\"\"", "'", "\""].into_iter().find(|quote| rest.starts_with(quote))?;
        let mut chars = rest[quote.len()..].chars();
        let mut text = String::new();
        while !chars.as_str().starts_with(quote) {
            match chars.next()? {
                '\\' if prefix.contains('r') => text.extend(['\\', chars.next()?]),
                '\\' => escape(&mut chars, &mut text)?,
                c => text.push(c),
            }
        }
        self.rest = &chars.as_str()[quote.len()..];
        Some(text)
    }

    fn word(&mut self) -> Option<Kind> {
        let start = self.rest;
        let negative = self.eat("-");
        let signed = negative || self.eat("+");
        let rest = self.rest.trim_ascii_start();
        let (word, rest) =
            rest.split_at(rest.find([' ', '\t', '\n', ',', ':', ']', ')', '}', '#']).unwrap_or(rest.len()));
        self.rest = rest;
        match word {
            "True" if !signed => Some(Kind::Bool(true)),
            "False" if !signed => Some(Kind::Bool(false)),
            "None" if !signed => Some(Kind::Null),
            _ => Some(Kind::Number(number(word, negative)?, start[..start.len() - rest.len()].into())),
        }
    }
}

/// Appends what follows a backslash.
pub fn escape(chars: &mut std::str::Chars<'_>, text: &mut String) -> Option<()> {
    let before = chars.as_str();
    let (digits, radix) = match chars.next()? {
        'x' => (chars.as_str().get(..2)?, 16),
        'u' => (chars.as_str().get(..4)?, 16),
        'U' => (chars.as_str().get(..8)?, 16),
        '0'..='7' => {
            *chars = before.chars();
            (&before[..before.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count()], 8)
        }
        c => {
            match "\\'\"abfnrtv".find(c) {
                Some(at) => text.extend("\\'\"\x07\x08\x0c\n\r\t\x0b".chars().nth(at)),
                None => text.extend(['\\', c]),
            }
            return Some(());
        }
    };
    text.push(char::from_u32(u32::from_str_radix(digits, radix).ok()?)?);
    chars.nth(digits.len() - 1).map(|_| ())
}

fn number(word: &str, negative: bool) -> Option<Number> {
    if !word.starts_with(|c: char| c.is_ascii_digit() || c == '.') || word.matches('.').nth(1).is_some() {
        return None;
    }
    let word = word.to_ascii_lowercase();
    let (radix, body) = [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .find_map(|(prefix, radix)| {
            word.strip_prefix(prefix).map(|body| (radix, body.strip_prefix('_').unwrap_or(body)))
        })
        .unwrap_or((10, &word));
    let is_digit = |c: char| c.is_digit(radix);
    if !body
        .match_indices('_')
        .all(|(at, _)| body[..at].ends_with(is_digit) && body[at + 1..].starts_with(is_digit))
    {
        return None;
    }
    let digits = body.replace('_', "");
    if digits.chars().all(is_digit) {
        let value = i128::from_str_radix(&digits, radix).ok()?;
        let has_leading_zero = radix == 10 && value != 0 && digits.starts_with('0');
        return Number::from_i128(if negative { -value } else { value }).filter(|_| !has_leading_zero);
    }
    let value: f64 = digits.parse().ok().filter(|_| radix == 10)?;
    Number::from_f64(if negative { -value } else { value })
}
