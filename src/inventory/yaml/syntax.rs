//! A YAML document as it is laid out, with the bytes that each part occupies.

use std::borrow::Cow;
use std::ops::Range;

use granit_parser::{Event, Marker, Options, Parser, ScalarStyle, ScanError, Span, StrInput, StructureStyle};

use crate::inventory::fault::Fault;
use crate::inventory::{encoding, limits};

pub struct Syntax<'a> {
    pub line: usize,
    /// Leaves out the anchor and the tag. A block collection ends with its last value.
    pub span: Range<usize>,
    /// Zero for none.
    pub anchor: usize,
    pub tag: Option<Box<str>>,
    pub form: Form<'a>,
}

pub enum Form<'a> {
    Scalar(Cow<'a, str>, ScalarStyle),
    Alias(usize),
    List { items: Vec<Syntax<'a>>, flow: bool },
    Map { pairs: Vec<(Syntax<'a>, Syntax<'a>)>, flow: bool },
}

/// `None` if the text holds no document.
pub fn parse(text: &str) -> Result<Option<Syntax<'_>>, Fault> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    options.block_scalar_eof_without_line_feed = true;
    options.block_scalar_indent_at_least_one = true;
    let mut reader = Reader { text, parser: Parser::new_from_str_with_options(text, options), values: 0 };
    let mut root = None;
    loop {
        match reader.next()? {
            (Event::StreamEnd { .. }, _) => return Ok(root),
            (Event::DocumentStart { .. }, span) if root.is_some() => {
                return Err(Fault::syntax(
                    span.start.line(),
                    "a second YAML document starts here, and Ansible reads only files with one",
                    "remove this `---`",
                ));
            }
            (event, span) if event.is_node() => root = Some(reader.node(event, span, 0)?),
            _ => {}
        }
    }
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    values: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Fault> {
        match self.parser.next_event() {
            Some(event) => event.map_err(|error| self.explain(&error)),
            None => Err(Fault::syntax(1, "the YAML ends too early", "complete the file")),
        }
    }

    fn offset(&self, marker: &Marker) -> usize {
        self.text.floor_char_boundary(marker.byte_offset().unwrap_or(0))
    }

    fn explain(&self, error: &ScanError) -> Fault {
        let at = self.offset(error.marker());
        let line = &self.text[encoding::line_start(self.text, at)..encoding::line_end(self.text, at)];
        let info = error.info();
        if info.contains("recursion limit") {
            return Fault::too_large(error.marker().line(), "a value is nested too deeply", limits::NESTING);
        }
        let fix = if line.trim_start_matches(' ').starts_with('\t') {
            "indent with spaces: YAML allows no tabs there"
        } else if line.contains(": {{") || line.contains("- {{") {
            "put quotes around a value that starts with {{"
        } else {
            "check the indentation, colons and quotes on this line and the one before"
        };
        let last = encoding::lines(self.text).count().max(1);
        Fault::syntax(error.marker().line().clamp(1, last), format!("this is not valid YAML: {info}"), fix)
    }

    fn node(&mut self, event: Event<'a>, at: Span, depth: usize) -> Result<Syntax<'a>, Fault> {
        let line = at.start.line();
        self.values += 1;
        limits::check_expansion(self.values, 0, line)?;
        if depth > limits::NESTING {
            return Err(Fault::too_large(line, "a value is nested too deeply", limits::NESTING));
        }
        let mut span = self.offset(&at.start)..self.offset(&at.end);
        let anchor = event.anchor_id().unwrap_or(0);
        let tag = event.tag().map(|tag| tag.original().into());
        let form = match event {
            Event::Scalar { value, style, .. } => Form::Scalar(value, style),
            Event::Alias { anchor_id, .. } => Form::Alias(anchor_id),
            Event::SequenceStart { style, .. } => {
                let flow = style == StructureStyle::Flow;
                Form::List { items: self.children(&mut span, flow, depth)?, flow }
            }
            Event::MappingStart { style, .. } => {
                let flow = style == StructureStyle::Flow;
                let mut children = self.children(&mut span, flow, depth)?.into_iter();
                let mut pairs = Vec::with_capacity(children.len() / 2);
                pairs.extend(std::iter::from_fn(|| children.next().zip(children.next())));
                Form::Map { pairs, flow }
            }
            _ => return Err(Fault::syntax(line, "a YAML value is missing here", "complete the line")),
        };
        Ok(Syntax { line, span, anchor, tag, form })
    }

    fn children(
        &mut self,
        span: &mut Range<usize>,
        flow: bool,
        depth: usize,
    ) -> Result<Vec<Syntax<'a>>, Fault> {
        let mut children: Vec<Syntax> = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, end) => {
                    let last = children.iter().rfind(|child| !child.span.is_empty());
                    span.end = if flow {
                        self.offset(&end.end)
                    } else {
                        last.map_or(span.end, |last| last.span.end)
                    };
                    return Ok(children);
                }
                (event, at) => children.push(self.node(event, at, depth + 1)?),
            }
        }
    }
}
