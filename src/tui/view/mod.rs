//! State in, cells out. Nothing here does I/O or changes what the wizard knows.

mod address_map;
mod canvas;
mod chrome;
mod cluster;
mod dialog;
mod editor;
mod entries;
mod findings;
mod form;
mod grid;
mod hosts;
mod log;
mod ranges;
mod review;
mod run;
mod sources;
mod summary;
mod text;
mod timeline;
mod topology;
mod wording;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};

use self::canvas::{Canvas, line};
use super::state::{App, Overlay, Step};

const SMALLEST: (u16, u16) = (60, 16);
/// From this width on, panes stand side by side.
const WIDE: u16 = 120;

pub fn draw(app: &App, frame: &mut Frame) {
    let area = frame.area();
    let tick = (app.now.as_millisecond() / 125).unsigned_abs() as usize;
    let mut canvas =
        Canvas { buffer: frame.buffer_mut(), theme: &app.theme, tick, targets: Vec::new(), cursor: None };
    canvas.buffer.set_style(area, app.theme.base);
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        let needed = format!("It needs {}x{}.", SMALLEST.0, SMALLEST.1);
        canvas.centre(area, vec![line("The window is too small.", app.theme.title), needed.into()]);
    } else {
        screen(app, &mut canvas, area);
    }
    canvas.finish();
    let Canvas { targets, cursor, .. } = canvas;
    app.targets.replace(targets);
    if let Some(cursor) = cursor {
        frame.set_cursor_position(cursor);
    }
}

fn screen(app: &App, canvas: &mut Canvas, area: Rect) {
    let [header, steps, body, status, hints] =
        Layout::vertical([Length(1), Length(1), Fill(1), Length(1), Length(1)]).areas(area);
    chrome::header(app, canvas, header);
    chrome::steps(app, canvas, steps);
    match (&app.overlay, app.step) {
        (Overlay::Log { host, reader }, _) => log::draw(app, canvas, body, host, reader),
        (Overlay::Pictures, _) => {
            let [left, right] = Layout::horizontal([Fill(1), Fill(1)]).areas(body);
            topology::draw(app, canvas, left);
            address_map::draw(app, canvas, right);
        }
        (Overlay::None, Step::Run) => run::draw(app, canvas, body),
        (overlay, step) => {
            let [main, bottom] =
                Layout::vertical([Fill(1), Length(findings::height(app, canvas, body))]).areas(body);
            match (overlay, step) {
                (Overlay::Editor(editor), _) => editor::draw(app, canvas, main, editor),
                (_, Step::Cluster) => cluster::draw(app, canvas, main),
                (_, Step::Hosts) => hosts::draw(app, canvas, main),
                (_, Step::Review) => review::draw(app, canvas, main),
                _ => form::draw(app, canvas, main),
            }
            findings::draw(app, canvas, bottom);
        }
    }
    chrome::status(app, canvas, status);
    if let Some(top) = app.dialogs.last() {
        dialog::draw(app, canvas, body, top);
    }
    chrome::hints(app, canvas, hints);
}
