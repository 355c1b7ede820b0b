//! Changes to the text of a YAML document, made as deep inside a value as they can be.

use granit_parser::ScalarStyle;

use super::editor::Splices;
use super::yaml_text::{self, Block, Style};
use crate::inventory::encoding::{line_end, line_start, next_line};
use crate::inventory::node::{Entry, Kind, Map, Node};
use crate::inventory::yaml::syntax::{Form, Syntax};

pub type Pair<'a> = (Syntax<'a>, Syntax<'a>);

pub struct Editor<'a> {
    pub text: &'a str,
    pub root: Option<Slot<'a>>,
    pub block: Block,
    pub splices: Splices,
}

/// A value, and what surrounds it.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub value: &'a Syntax<'a>,
    /// Just after the `:` or `-` that leads to it. `None` for the root and in `{a, b}` or `[a, b]`.
    pub lead: Option<usize>,
    /// The column of its key or dash.
    pub indent: usize,
    pub style: Style,
}

impl<'a> Slot<'a> {
    pub fn pairs(&self) -> &'a [Pair<'a>] {
        match &self.value.form {
            Form::Map { pairs, .. } => pairs,
            _ => &[],
        }
    }

    /// The style of what is inside the value.
    pub fn inner_style(&self) -> Style {
        match (self.style, &self.value.form) {
            (Style::Block, Form::Map { flow: true, .. } | Form::List { flow: true, .. }) => Style::Flow,
            (style, _) => style,
        }
    }
}

pub fn scalar_text<'a>(syntax: &'a Syntax<'_>) -> Option<&'a str> {
    match &syntax.form {
        Form::Scalar(text, _) => Some(text),
        _ => None,
    }
}

pub fn quote_of(syntax: &Syntax<'_>) -> Option<char> {
    match syntax.form {
        Form::Scalar(_, ScalarStyle::SingleQuoted { .. }) => Some('\''),
        Form::Scalar(_, ScalarStyle::DoubleQuoted { .. }) => Some('"'),
        _ => None,
    }
}

fn is_block_scalar(syntax: &Syntax<'_>) -> bool {
    matches!(syntax.form, Form::Scalar(_, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. }))
}

fn is_absent(syntax: &Syntax<'_>) -> bool {
    match &syntax.form {
        Form::Scalar(text, ScalarStyle::Plain { implicit, .. }) => *implicit || text.is_empty(),
        _ => false,
    }
}

pub fn single(key: &str, node: Node) -> Map {
    Map::from_iter([(key.into(), Entry::new(node))])
}

impl<'a> Editor<'a> {
    pub fn new(text: &'a str, root: Option<&'a Syntax<'a>>) -> Self {
        let is_json =
            text.trim_start().starts_with('{') && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
        let style = if is_json { Style::Json } else { Style::Block };
        let root =
            root.filter(|root| !is_absent(root)).map(|value| Slot { value, lead: None, indent: 0, style });
        let mut editor = Self { text, root, block: Block { step: 2 }, splices: Splices::default() };
        let nested = root.iter().flat_map(Slot::pairs).find_map(|(key, value)| match &value.form {
            Form::Map { pairs, flow: false } => {
                editor.column(pairs.first()?.0.span.start).checked_sub(editor.column(key.span.start))
            }
            _ => None,
        });
        editor.block.step = nested.filter(|step| (2..=8).contains(step)).unwrap_or(2);
        editor
    }

    /// The indentation of the line, with any `- ` that starts it: the column of a key or item at `at`.
    pub fn column(&self, at: usize) -> usize {
        let before = &self.text[line_start(self.text, at)..at];
        before.len() - before.trim_start_matches([' ', '-']).len()
    }

    fn starts_line(&self, at: usize) -> bool {
        !self.text[line_start(self.text, at)..at].trim_start().starts_with('-')
    }

    pub fn slot(&self, map: Slot<'a>, (key, value): &'a Pair<'a>) -> Slot<'a> {
        let after = self.text[key.span.end..].trim_start_matches([' ', '\t']);
        let lead = after.starts_with(':').then(|| self.text.len() - after.len() + 1);
        let style = map.inner_style();
        Slot {
            value,
            lead,
            indent: if style == Style::Block { self.column(key.span.start) } else { 0 },
            style,
        }
    }

    /// Of equal keys the last counts.
    pub fn child(&self, map: Slot<'a>, key: &str) -> Option<Slot<'a>> {
        map.pairs().iter().rfind(|pair| scalar_text(&pair.0) == Some(key)).map(|pair| self.slot(map, pair))
    }

    /// The items of a block list.
    fn items(&self, list: Slot<'a>) -> Option<Vec<Slot<'a>>> {
        let Form::List { items, flow: false } = &list.value.form else { return None };
        let mut at = self.properties(list.lead?).1;
        let slots = items.iter().map(|value| {
            while !self.text[at..].trim_start().starts_with('-') {
                at = Some(next_line(self.text, at)).filter(|next| *next < self.text.len())?;
            }
            let dash = self.text.len() - self.text[at..].trim_start().len();
            let slot = Slot {
                value,
                lead: Some(dash + 1),
                indent: dash - line_start(self.text, dash),
                style: Style::Block,
            };
            at = self.end(slot);
            self.starts_line(dash).then_some(slot)
        });
        slots.collect()
    }

    /// The anchor that follows `lead` on its line, and the end of it, of any tag, and of any `|` or `>`.
    fn properties(&self, lead: usize) -> (Option<&'a str>, usize) {
        let (mut anchor, mut end) = (None, lead);
        loop {
            let rest = self.text[end..].trim_start_matches([' ', '\t']);
            if !rest.starts_with(['&', '!', '|', '>']) {
                return (anchor, end);
            }
            let word = &rest[..rest.find([' ', '\t', '\r', '\n', ',', '}', ']']).unwrap_or(rest.len())];
            anchor = anchor.or(word.starts_with('&').then_some(word));
            end = self.text.len() - rest.len() + word.len();
        }
    }

    /// Just after the value's last character that is not white space or a comment.
    pub fn end(&self, slot: Slot<'a>) -> usize {
        let head = slot.lead.map_or(slot.value.span.start, |lead| self.properties(lead).1);
        match &slot.value.form {
            Form::Map { pairs, flow: false } if !pairs.is_empty() => {
                self.end(self.slot(slot, &pairs[pairs.len() - 1]))
            }
            Form::List { flow: false, .. }
                if let Some(last) = self.items(slot).and_then(|mut items| items.pop()) =>
            {
                self.end(last)
            }
            _ if is_absent(slot.value) => head,
            _ => self.text[..slot.value.span.end].trim_end().len().max(head),
        }
    }

    /// Sets a variable of a file of variables; `None` unsets it.
    pub fn set_top(&mut self, name: &str, old: Option<&Node>, new: Option<&Node>) -> Option<()> {
        match (self.root, new) {
            (Some(root), _) => self.set(root, name, old, new),
            (None, Some(new)) => self.append_to_root(&single(name, new.clone()), 0),
            (None, None) => Some(()),
        }
    }

    pub fn set(&mut self, map: Slot<'a>, key: &str, old: Option<&Node>, new: Option<&Node>) -> Option<()> {
        match (self.child(map, key), new) {
            (Some(slot), Some(new)) => self.update(slot, old, new),
            (None, Some(new)) => self.insert(map, single(key, new.clone())),
            (_, None) => self.remove(map, |pair| scalar_text(&pair.0) == Some(key)),
        }
    }

    pub fn update(&mut self, slot: Slot<'a>, old: Option<&Node>, new: &Node) -> Option<()> {
        let mark = self.splices.len();
        let in_place = match (old.map(|old| &old.kind), &new.kind) {
            _ if old == Some(new) => Some(()),
            _ if slot.value.tag.is_some() => None,
            (Some(Kind::Map(old)), Kind::Map(new)) if !new.is_empty() => self.update_map(slot, old, new),
            (Some(Kind::List(old)), Kind::List(new))
                if !new.is_empty() && slot.inner_style() != Style::Block =>
            {
                self.update_flow_list(slot, old, new)
            }
            (Some(Kind::List(old)), Kind::List(new)) if !new.is_empty() => self.update_list(slot, old, new),
            _ => None,
        };
        in_place.or_else(|| {
            self.splices.truncate(mark);
            self.replace(slot, new)
        })
    }

    fn update_map(&mut self, map: Slot<'a>, old: &Map, new: &Map) -> Option<()> {
        // Keys that were merged in, or that YAML reads as other than their text, cannot be found by name.
        old.keys().all(|key| new.get(key) == old.get(key) || self.child(map, key).is_some()).then_some(())?;
        old.keys().any(|key| new.contains_key(key)).then_some(())?;
        for (key, entry) in new.iter().filter(|(key, entry)| old.get(*key).is_some_and(|old| old != *entry)) {
            self.update(self.child(map, key)?, old.get(key).map(|old| &old.node), &entry.node)?;
        }
        self.remove(map, |pair| {
            scalar_text(&pair.0).is_some_and(|key| old.contains_key(key) && !new.contains_key(key))
        })?;
        let added: Map = new
            .iter()
            .filter(|(key, _)| !old.contains_key(*key))
            .map(|(key, entry)| (key.clone(), entry.clone()))
            .collect();
        if added.is_empty() { Some(()) } else { self.insert(map, added) }
    }

    /// Items that stay keep their lines and comments.
    fn update_list(&mut self, list: Slot<'a>, old: &[Node], new: &[Node]) -> Option<()> {
        let slots = self.items(list).filter(|slots| slots.len() == old.len())?;
        let indent = slots.first()?.indent;
        for (removed, added) in runs(old, new) {
            for (from, to) in removed.clone().zip(added.clone()) {
                self.update(slots[from], Some(&old[from]), &new[to])?;
            }
            for slot in slots[removed.clone()].iter().skip(added.len()) {
                self.splices.remove_lines(self.text, slot.lead?..self.end(*slot));
            }
            let lines = self.block.items(new[added].get(removed.len()..).unwrap_or_default(), indent);
            let above = removed.end.checked_sub(1).map_or(list.lead?, |last| self.end(slots[last]));
            self.splices.insert_below(self.text, above, &lines);
        }
        Some(())
    }

    /// Keeps the anchor, and a comment on the key's line.
    pub fn replace(&mut self, slot: Slot<'a>, new: &Node) -> Option<()> {
        let (text, end) = (self.text, self.end(slot));
        let Some(lead) = slot.lead else {
            (slot.style != Style::Block && !is_absent(slot.value) && slot.value.tag.is_none())
                .then_some(())?;
            self.splices.replace(
                slot.value.span.start..end,
                yaml_text::inline(new, slot.style, quote_of(slot.value)),
            );
            return Some(());
        };
        let (anchor, head) = self.properties(lead);
        let is_item = text[..lead].ends_with('-');
        let is_nested =
            matches!(slot.value.form, Form::Map { flow: false, .. } | Form::List { flow: false, .. });
        if is_item && (is_nested || matches!(new.kind, Kind::Map(_) | Kind::List(_) | Kind::Null)) {
            let lines = self.block.items(std::slice::from_ref(new), slot.indent);
            self.splices.replace(line_start(text, lead)..end, lines.join("\n"));
            return Some(());
        }
        let was_flow = slot.inner_style() != Style::Block && slot.value.span.len() > "[ ]".len();
        let (rest, mut below) = match slot.style {
            Style::Block if !was_flow => self.block.value(new, slot.indent, quote_of(slot.value)),
            style => (yaml_text::inline(new, style, quote_of(slot.value)), Vec::new()),
        };
        if !below.is_empty() && matches!(new.kind, Kind::Vault(_)) && line_end(text, end) == text.len() {
            below.push(String::new());
        }
        let words =
            anchor.into_iter().chain([&*rest]).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        let is_below =
            is_nested || is_block_scalar(slot.value) || slot.value.span.start > line_end(text, lead);
        let stop = if is_below && slot.style == Style::Block { head } else { end };
        let gap = &text[lead..stop][..text[lead..stop].len() - text[lead..stop].trim_start().len()];
        let gap = if words.is_empty() {
            ""
        } else if gap.is_empty() || gap.contains(['\r', '\n']) {
            " "
        } else {
            gap
        };
        self.splices.replace(lead..stop, format!("{gap}{words}"));
        let lines: String = below.iter().flat_map(|line| ["\n", line]).collect();
        self.splices.replace(line_end(text, stop)..line_end(text, end), lines);
        Some(())
    }

    /// Adds keys to a mapping, to nothing, or to an alias, which becomes a merge.
    pub fn insert(&mut self, map: Slot<'a>, entries: Map) -> Option<()> {
        match (&map.value.form, map.pairs()) {
            (Form::Map { flow: false, .. }, [(first, _), ..]) => {
                let indent = self.column(first.span.start);
                if map.lead.is_none() {
                    return self.append_to_root(&entries, indent);
                }
                self.insert_lines(map, self.block.pairs(&entries, indent))
            }
            (Form::Map { flow: true, .. }, pairs) if !pairs.is_empty() || map.lead.is_none() => {
                self.insert_in_flow(map, &entries)
            }
            (Form::Alias(_), _) => {
                let alias = &self.text[map.value.span.clone()];
                if map.style != Style::Block {
                    let merged = format!("{{<<: {alias}, {}}}", yaml_text::flow_pairs(&entries, map.style));
                    self.splices.replace(map.value.span.clone(), merged);
                    return Some(());
                }
                let indent = map.indent + self.block.step;
                let lines =
                    [vec![format!("{:indent$}<<: {alias}", "")], self.block.pairs(&entries, indent)].concat();
                self.splices.replace(map.lead?..map.value.span.end, "");
                self.splices.insert_below(self.text, map.value.span.end, &lines);
                Some(())
            }
            _ => self.replace(map, &Node { line: 0, kind: Kind::Map(entries.into()) }),
        }
    }

    /// At the end of a block mapping, after comments that are indented further and so belong to its last key.
    pub fn insert_lines(&mut self, map: Slot<'a>, lines: Vec<String>) -> Option<()> {
        let last = map.pairs().last()?;
        let (mut at, indent) = (self.end(map), self.column(last.0.span.start));
        if self.ends_in_open_block(map) {
            self.splices.insert(line_start(self.text, last.0.span.start), lines.join("\n") + "\n");
            return Some(());
        }
        loop {
            let next = next_line(self.text, at);
            let rest = self.text[next..].trim_start_matches(' ');
            if !rest.starts_with('#') || self.text.len() - rest.len() - next <= indent {
                self.splices.insert_below(self.text, at, &lines);
                return Some(());
            }
            at = next;
        }
    }

    /// A line end after a block scalar that ends the file would become part of its value.
    fn ends_in_open_block(&self, slot: Slot<'a>) -> bool {
        let last = std::iter::successors(Some(slot.value), |syntax| match &syntax.form {
            Form::Map { pairs, .. } => pairs.last().map(|pair| &pair.1),
            Form::List { items, .. } => items.last(),
            _ => None,
        });
        last.last().is_some_and(is_block_scalar) && line_end(self.text, self.end(slot)) == self.text.len()
    }

    fn append_to_root(&mut self, entries: &Map, indent: usize) -> Option<()> {
        let lines = self.block.pairs(entries, indent);
        let has_end_marker = self.text.contains("\n...");
        match self.root {
            Some(root) if has_end_marker || self.ends_in_open_block(root) => {
                return self.insert_lines(root, lines);
            }
            None if has_end_marker => {
                self.splices.insert_below(self.text, self.text.find("\n...")?.checked_sub(1)?, &lines)
            }
            _ => self.splices.append(self.text, &lines),
        }
        Some(())
    }

    /// Comments above a key stay, because they may head a whole section.
    pub fn remove(&mut self, map: Slot<'a>, is_meant: impl Fn(&Pair<'a>) -> bool) -> Option<()> {
        if map.inner_style() != Style::Block {
            return self.remove_from_flow(map, is_meant);
        }
        for pair in map.pairs().iter().filter(|pair| is_meant(pair)) {
            self.starts_line(pair.0.span.start).then_some(())?;
            let end = self.end(self.slot(map, pair));
            let follows_block = || map.pairs().iter().any(|other| is_block_scalar(&other.1));
            if line_end(self.text, end) == self.text.len() && follows_block() {
                self.splices.replace(line_start(self.text, pair.0.span.start)..self.text.len(), "");
            } else {
                self.splices.remove_lines(self.text, pair.0.span.start..end);
            }
        }
        Some(())
    }
}

/// The stretches in which two lists differ, as positions in each.
pub fn runs(old: &[Node], new: &[Node]) -> Vec<(std::ops::Range<usize>, std::ops::Range<usize>)> {
    let texts = |nodes: &[Node]| {
        nodes.iter().map(|node| yaml_text::inline(node, Style::Json, None)).collect::<Vec<_>>()
    };
    let changes = similar::capture_diff_slices(similar::Algorithm::Myers, &texts(old), &texts(new));
    let (mut from, mut to, mut runs) = (0, 0, Vec::new());
    let kept = changes
        .iter()
        .filter(|change| change.tag() == similar::DiffTag::Equal)
        .map(|change| (change.old_range(), change.new_range()));
    for (kept_old, kept_new) in kept.chain([(old.len()..old.len(), new.len()..new.len())]) {
        if (from, to) != (kept_old.start, kept_new.start) {
            runs.push((from..kept_old.start, to..kept_new.start));
        }
        (from, to) = (kept_old.end, kept_new.end);
    }
    runs
}
