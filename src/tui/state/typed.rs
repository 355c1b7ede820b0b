//! The edits that the text in a field stands for. An address may bring a user or a port for the fields beside it.

use super::address::Login;
use super::{Document, Subject};
use crate::edit::Edit;
use crate::spec::{Field, Kind, Setting, setting};

impl Subject {
    pub fn setting(&self) -> &'static Setting {
        match self {
            Self::Field(field, _) => field.setting,
            Self::Entry(entries, _) => entries.setting,
        }
    }

    /// A secret is typed afresh, unseen, and tried only when it is whole.
    pub fn is_masked(&self) -> bool {
        let has_login = |field: &Field| field.setting.kind == Kind::Url && field.effective().contains('@');
        matches!(self, Self::Field(field, _) if field.secret || has_login(field))
    }

    pub fn initial_text(&self) -> &str {
        match self {
            _ if self.is_masked() => "",
            Self::Field(field, _) => field.value.as_deref().unwrap_or_default(),
            Self::Entry(_, old) => old.as_deref().unwrap_or_default(),
        }
    }

    /// `document` is as it was before the typing began.
    pub fn edits(&self, document: &Document, text: &str) -> Result<Vec<Edit>, String> {
        match self {
            _ if text == self.initial_text() => Ok(Vec::new()),
            Self::Field(field, host) => field_edits(document, field, host.as_deref(), text),
            Self::Entry(entries, old) => {
                entries.replace(document, old.as_deref(), Some(text.trim()).filter(|text| !text.is_empty()))
            }
        }
    }
}

pub fn field_edits(
    document: &Document,
    field: &Field,
    host: Option<&str>,
    text: &str,
) -> Result<Vec<Edit>, String> {
    let (row, word) = (field.setting, text.trim());
    let is_address = matches!(row.kind, Kind::Address | Kind::DnsName)
        || [setting::ANSIBLE_HOST, setting::LOADBALANCER_ADDRESS].contains(&row);
    if row.kind == Kind::Url {
        return url_edits(document, field, word);
    }
    if !is_address || word.is_empty() {
        return Ok(vec![field.parse(text)?]);
    }
    let login = Login::parse(word)?;
    let mut edits = vec![field.parse(login.host)?];
    let is_ssh = row == setting::ANSIBLE_HOST;
    if let Some(user) = login.user {
        let field = document.field(setting::ANSIBLE_USER, host).filter(|_| is_ssh);
        edits.push(field.ok_or("this address takes no user")?.set(user));
    }
    let port_row = match row {
        _ if is_ssh => Some(setting::ANSIBLE_PORT),
        row if row == setting::KUBE_VIP_ADDRESS => Some(setting::KUBE_APISERVER_PORT),
        row if row == setting::LOADBALANCER_ADDRESS => Some(setting::LOADBALANCER_PORT),
        row if row == setting::APISERVER_LOADBALANCER_DOMAIN_NAME => {
            let is_balanced = (setting::LOADBALANCER_PORT.applies)(document.spec());
            Some(if is_balanced { setting::LOADBALANCER_PORT } else { setting::KUBE_APISERVER_PORT })
        }
        _ => None,
    };
    if let Some(port) = login.port {
        let field = port_row.and_then(|row| document.field(row, host)).ok_or("this address takes no port")?;
        match &mut edits[0] {
            // The two are keys of one variable.
            Edit::SetVar { value, .. } if row == setting::LOADBALANCER_ADDRESS => value["port"] = port.into(),
            _ => edits.push(field.set(port)),
        }
    }
    Ok(edits)
}

fn url_edits(document: &Document, field: &Field, word: &str) -> Result<Vec<Edit>, String> {
    let is_proxy = [setting::HTTP_PROXY, setting::HTTPS_PROXY].contains(&field.setting);
    let url = match word {
        _ if word.is_empty() || word.contains("://") => word.to_owned(),
        _ => format!("{}://{word}", if is_proxy { "http" } else { "https" }),
    };
    // One field stands for both proxies, for as long as they are the same.
    let twin = document.field(setting::HTTP_PROXY, None);
    let twin = twin.filter(|twin| field.setting == setting::HTTPS_PROXY && twin.value == field.value);
    [field].into_iter().chain(&twin).map(|field| field.parse(&url)).collect()
}
