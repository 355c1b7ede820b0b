//! Between minijinja's values and JSON.

use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, Value};
use serde_json::Value as Json;

use crate::inventory::limits;

/// The value of `omit`, which takes its key or item away with it.
pub const OMIT: &str = "__omit_place_holder__";

pub const TOO_LARGE: &str = "a value is too large or nested too deeply";

/// What a value is taken to cost beyond its text.
const OVERHEAD: usize = 16;

pub fn invalid(detail: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, detail.into())
}

/// Filters are handed undefined values like any other, and must not take them for empty.
pub fn defined(value: &Value) -> Result<&Value, Error> {
    match value.kind() {
        ValueKind::Undefined => {
            Err(Error::new(ErrorKind::UndefinedError, "a value that it uses is undefined"))
        }
        // Going through the value is the way to get at the error inside.
        ValueKind::Invalid => Value::from(vec![value.clone()])
            .try_iter()?
            .checked()
            .try_for_each(|item| item.map(drop))
            .map(|()| value),
        _ => Ok(value),
    }
}

pub fn text(value: &Value) -> Result<String, Error> {
    match defined(value)?.as_object() {
        Some(_) => json(value).map(|value| from_json(&value).to_string()),
        None => Ok(value.to_string()),
    }
}

pub fn json(value: &Value) -> Result<Json, Error> {
    to_json(value, &mut { limits::TEMPLATE_BYTES })
}

pub fn from_json(value: &Json) -> Value {
    minijinja::value::Serde(value).into()
}

/// Takes the size of the result from `room`, and fails with none left if there is not enough.
pub fn to_json(value: &Value, room: &mut usize) -> Result<Json, Error> {
    nested(value, room, 0)
}

fn nested(value: &Value, room: &mut usize, depth: usize) -> Result<Json, Error> {
    *room = room.saturating_sub(OVERHEAD + value.as_str().map_or(0, str::len));
    if *room == 0 || depth > limits::NESTING {
        return Err(invalid(TOO_LARGE));
    }
    Ok(match defined(value)?.kind() {
        ValueKind::None => Json::Null,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::Number => serde_json::to_value(value).map_err(|_| invalid("a number is too large"))?,
        ValueKind::Seq | ValueKind::Iterable => {
            let mut items = value
                .try_iter()?
                .map(|item| nested(&item, room, depth + 1))
                .collect::<Result<Vec<_>, _>>()?;
            items.retain(|item| item != OMIT);
            items.into()
        }
        ValueKind::Map => {
            let mut map = serde_json::Map::new();
            for key in value.try_iter()? {
                let name = text(&key)?;
                *room = room.saturating_sub(name.len());
                map.insert(name, nested(&value.get_item(&key)?, room, depth + 1)?);
            }
            map.retain(|_, value| value != OMIT);
            map.into()
        }
        _ => value.to_string().into(),
    })
}
