//! What is written for a new value, given how the old one was written.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::{Done, Step, refusal};
use crate::inventory::fault::quoted;
use crate::inventory::model::{HostId, Layer};
use crate::inventory::node::{Entry, Kind, Map, Node};
use crate::inventory::template;

impl Step {
    /// Callers see values with templates evaluated and vaults opened. Whatever part they hand back
    /// unchanged stays as it was written, and a changed vault value is encrypted again.
    pub(super) fn successor(
        &self,
        holder: Option<&Layer>,
        name: &str,
        value: &Value,
        host: Option<HostId>,
    ) -> Done<Node> {
        let Some((layer, old)) = holder.and_then(|layer| Some((layer, &layer.vars.get(name)?.node))) else {
            return Ok(Node::from_json(value, 1));
        };
        if layer.encrypted {
            self.before.model.keyring.conceal_within(name, value);
        }
        let wins = self
            .before
            .model
            .winner(host, name)
            .is_some_and(|winner| Arc::ptr_eq(&winner.layer.vars, &layer.vars));
        let seen = wins.then(|| template::evaluate(&self.before, host, name).0?.ok()).flatten();
        self.follow(old, seen.as_ref().map(|seen| &seen.value), value, layer)
    }

    fn follow(&self, old: &Node, seen: Option<&Value>, new: &Value, layer: &Layer) -> Done<Node> {
        if seen == Some(new) || old.to_json() == *new {
            return Ok(old.clone());
        }
        let kind = match (&old.kind, new) {
            (Kind::Map(olds), Value::Object(news)) => {
                let mut map = Map::default();
                for (key, new) in news {
                    let node = match olds.get(key.as_str()) {
                        Some(old) => {
                            self.follow(&old.node, seen.and_then(|seen| seen.get(key)), new, layer)?
                        }
                        None => Node::from_json(new, 1),
                    };
                    map.insert(key.as_str().into(), Entry::new(node));
                }
                Kind::Map(Arc::new(map))
            }
            (Kind::List(olds), Value::Array(news)) => {
                let seen = seen.and_then(Value::as_array).filter(|seen| seen.len() == olds.len());
                let items = news.iter().enumerate().map(|(at, new)| {
                    let at = seen.and_then(|seen| seen.iter().position(|seen| seen == new)).unwrap_or(at);
                    match olds.get(at) {
                        Some(old) => self.follow(old, seen.and_then(|seen| seen.get(at)), new, layer),
                        None => Ok(Node::from_json(new, 1)),
                    }
                });
                Kind::List(items.collect::<Done<_>>()?)
            }
            (Kind::Vault(ciphertext), _) => {
                let keyring = &self.before.model.keyring;
                let opened = keyring.open(ciphertext, old.line);
                let opened = opened.map_err(|fault| fault.unplaced().at(layer.place(old.line)))?;
                let text = new.as_str().map_or_else(|| new.to_string(), str::to_owned);
                keyring.conceal(&text);
                Kind::Vault(
                    opened.seal(&text).ok_or_else(|| refusal("the value cannot be encrypted"))?.into(),
                )
            }
            (Kind::Verbatim(_), Value::String(text)) => Kind::Verbatim(text.as_str().into()),
            _ => return Ok(Node::from_json(new, 1)),
        };
        Ok(Node { line: old.line, kind })
    }

    /// Refuses to copy a secret from a vault into a file that is not one, unless it is there already.
    pub(super) fn guard_secrets(&self, file: &Path, name: &str, node: &Node) -> Done {
        let present = self.original.text(file).unwrap_or_default();
        let leaks = |kind: &Kind| match kind {
            Kind::Text(text) | Kind::Verbatim(text) => {
                self.before.model.keyring.gives_away(text) && !present.contains(&**text)
            }
            _ => false,
        };
        if self.after.is_encrypted(file) || !node.any(&leaks) {
            return Ok(());
        }
        Err(refusal(format!(
            "the new value of {} holds text from a vault, and {} is not encrypted",
            quoted(name),
            file.display()
        ))
        .fix("refer to the encrypted variable with {{ name }}, or use ansible-vault encrypt_string"))
    }
}
