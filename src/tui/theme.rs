//! Styles by their purpose, read from TOML.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ratatui::style::{Color, Modifier, Style};

const BUILT_IN: [(&str, &str); 4] = [
    ("dark", include_str!("../../themes/dark.toml")),
    ("light", include_str!("../../themes/light.toml")),
    ("high-contrast", include_str!("../../themes/high-contrast.toml")),
    ("monochrome", include_str!("../../themes/monochrome.toml")),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Theme {
    pub base: Style,
    pub muted: Style,
    pub border: Style,
    pub focus: Style,
    pub title: Style,
    pub accent: Style,
    pub brand: Style,
    pub selected: Style,
    pub input: Style,
    pub good: Style,
    pub warning: Style,
    pub error: Style,
    pub busy: Style,
    pub special: Style,
    /// Draw with ASCII characters only.
    pub ascii: bool,
}

impl Theme {
    /// The theme that the flag or the environment asks for. `variable` gives one that is set and not empty.
    pub fn choose(flag: Option<String>, variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let plain = variable("NO_COLOR").is_some();
        let name = flag
            .or_else(|| plain.then(|| "monochrome".to_owned()))
            .or_else(|| variable("KEELWRIGHT_THEME"))
            .unwrap_or_else(|| "dark".to_owned());
        let config = variable("XDG_CONFIG_HOME")
            .map(PathBuf::from)
            .or_else(|| variable("HOME").map(|home| Path::new(&home).join(".config")));
        let own = config.map(|config| config.join(format!("keelwright/themes/{name}.toml")));
        let theme = match (own.filter(|path| path.is_file()), Self::built_in(&name)) {
            (Some(path), _) => Self::read(&path)?,
            (None, Some(theme)) => theme,
            (None, None) if Path::new(&name).is_file() => Self::read(Path::new(&name))?,
            (None, None) => {
                let names = BUILT_IN.map(|(name, _)| name).join(", ");
                return Err(format!("there is no theme {name}; give a TOML file or one of {names}"));
            }
        };
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(&variable);
        let ascii = variable("KEELWRIGHT_ASCII").is_some()
            || locale.is_some_and(|locale| !locale.to_lowercase().replace('-', "").contains("utf8"))
            || variable("TERM").is_some_and(|term| term == "linux" || term.starts_with("vt"));
        Ok(Self { ascii, ..theme })
    }

    pub fn built_in(name: &str) -> Option<Self> {
        let (_, text) = BUILT_IN.iter().find(|(known, _)| *known == name)?;
        Self::default().overlay(text).ok()
    }

    /// A user's theme names only what differs from `dark`.
    fn read(path: &Path) -> Result<Self, String> {
        let shown = path.display();
        let text = std::fs::read_to_string(path).map_err(|error| format!("{shown}: {error}"))?;
        let dark = Self::built_in("dark").unwrap_or_default();
        dark.overlay(&text).map_err(|(at, why)| {
            format!("{shown}:{}: {why}", text.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1)
        })
    }

    /// An error comes with its byte offset.
    fn overlay(mut self, text: &str) -> Result<Self, (usize, String)> {
        let entries: BTreeMap<String, toml::Spanned<String>> = toml::from_str(text)
            .map_err(|error| (error.span().map_or(0, |span| span.start), error.message().to_owned()))?;
        for (name, words) in entries {
            let at = words.span().start;
            let slot = match name.as_str() {
                "base" => &mut self.base,
                "muted" => &mut self.muted,
                "border" => &mut self.border,
                "focus" => &mut self.focus,
                "title" => &mut self.title,
                "accent" => &mut self.accent,
                "brand" => &mut self.brand,
                "selected" => &mut self.selected,
                "input" => &mut self.input,
                "good" => &mut self.good,
                "warning" => &mut self.warning,
                "error" => &mut self.error,
                "busy" => &mut self.busy,
                "special" => &mut self.special,
                _ => return Err((at, format!("a theme has no style called {name}"))),
            };
            *slot = style(words.get_ref()).map_err(|why| (at, why))?;
        }
        Ok(self)
    }
}

fn style(text: &str) -> Result<Style, String> {
    let colour = |word: &str| word.parse::<Color>().map_err(|_| format!("`{word}` is not a colour"));
    let mut style = Style::new();
    let mut words = text.split_whitespace();
    while let Some(word) = words.next() {
        style = match word {
            "bold" => style.add_modifier(Modifier::BOLD),
            "dim" => style.add_modifier(Modifier::DIM),
            "italic" => style.add_modifier(Modifier::ITALIC),
            "underlined" => style.add_modifier(Modifier::UNDERLINED),
            "reversed" => style.add_modifier(Modifier::REVERSED),
            "on" => style.bg(colour(words.next().unwrap_or_default())?),
            _ => style.fg(colour(word)?),
        };
    }
    Ok(style)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(flag: Option<&str>, variables: &[(&str, &str)]) -> Result<Theme, String> {
        let variable = |name: &str| variables.iter().find(|(n, _)| *n == name).map(|(_, v)| (*v).to_owned());
        Theme::choose(flag.map(str::to_owned), variable)
    }

    #[test]
    fn every_built_in_theme_sets_the_selection_apart() {
        for (name, _) in BUILT_IN {
            assert_ne!(Theme::built_in(name).unwrap().selected, Style::new(), "{name}");
        }
    }

    #[test]
    fn no_color_gives_monochrome_unless_the_flag_says_otherwise() {
        assert_eq!(choose(None, &[("NO_COLOR", "1")]).ok(), Theme::built_in("monochrome"));
        assert_eq!(choose(Some("light"), &[("NO_COLOR", "1")]).ok(), Theme::built_in("light"));
    }

    #[test]
    fn a_locale_without_utf8_gives_ascii() {
        assert!(choose(None, &[("LC_ALL", "C"), ("LANG", "en_GB.UTF-8")]).unwrap().ascii);
        assert!(!choose(None, &[("LANG", "en_GB.utf8")]).unwrap().ascii);
    }

    #[test]
    fn a_users_theme_overrides_dark_and_its_faults_name_the_line() {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join("keelwright/themes");
        std::fs::create_dir_all(&folder).unwrap();
        let config = [("XDG_CONFIG_HOME", home.path().to_str().unwrap())];

        std::fs::write(folder.join("mine.toml"), "good = \"bold #00ff00 on blue\"\n").unwrap();
        let theme = choose(Some("mine"), &config).unwrap();
        assert_eq!(theme.good, Style::new().fg(Color::Rgb(0, 255, 0)).bg(Color::Blue).bold());
        assert_eq!(theme.error, Theme::built_in("dark").unwrap().error);

        std::fs::write(folder.join("mine.toml"), "good = \"red\"\nerror = \"rde\"\n").unwrap();
        assert!(choose(Some("mine"), &config).unwrap_err().ends_with("mine.toml:2: `rde` is not a colour"));
        assert!(choose(Some("other"), &config).unwrap_err().contains("high-contrast"));
    }
}
