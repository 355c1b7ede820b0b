//! The wheel moves, a click selects, and a click on what is selected opens it.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;
use tui_textarea::CursorMove;

use super::{editor, go_to};
use crate::tui::keys::{Action, Context, Move};
use crate::tui::state::{App, Focus, Overlay, Step, Target};

const WHEEL_ROWS: i16 = 3;

pub fn act(app: &mut App, mouse: MouseEvent) {
    let at = Position::new(mouse.column, mouse.row);
    let hit = app.targets.borrow().iter().rev().find(|(area, _)| area.contains(at)).copied();
    match (mouse.kind, hit) {
        (MouseEventKind::ScrollUp, _) => wheel(app, Move::Up),
        (MouseEventKind::ScrollDown, _) => wheel(app, Move::Down),
        (MouseEventKind::Down(MouseButton::Left), Some((area, target))) => {
            app.notice = None;
            click(app, target, Position::new(at.x - area.x, at.y - area.y));
        }
        _ => {}
    }
}

fn wheel(app: &mut App, to: Move) {
    match (app.contexts()[0], &mut app.overlay) {
        (Context::Typing, _) => {}
        (Context::Editor, Overlay::Editor(editor)) => {
            editor.area.scroll((if to == Move::Up { -WHEEL_ROWS } else { WHEEL_ROWS }, 0));
        }
        (Context::Log | Context::Reading | Context::Question | Context::Unsaved, _) => {
            (0..WHEEL_ROWS).for_each(|_| super::act(app, Action::Move(to)));
        }
        _ => super::act(app, Action::Move(to)),
    }
}

fn click(app: &mut App, target: Target, at: Position) {
    let contexts = app.contexts();
    let in_step = contexts.contains(&Context::Wizard);
    match (target, &mut app.overlay) {
        // The screen that was clicked may be older than the state.
        (Target::Hint(action), _)
            if crate::tui::keys::bindings(&contexts).any(|key| key.action == action) =>
        {
            super::act(app, action);
        }
        _ if contexts[0] == Context::Typing => {}
        (Target::Step(step), _) if in_step => go_to(app, step),
        (Target::Finding(index), _) if in_step => {
            let again = app.focus == Focus::Findings && app.finding_cursor.at == index;
            (app.focus, app.finding_cursor.at) = (Focus::Findings, index);
            if again {
                super::act(app, Action::Accept);
            }
        }
        (Target::Operation(index), _) if in_step => {
            let again = app.focus == Focus::Operations && app.operations.cursor.at == index;
            (app.focus, app.operations.cursor.at) = (Focus::Operations, index);
            if again {
                super::act(app, Action::Accept);
            }
        }
        (Target::Row(index), _) => {
            let focused = std::mem::replace(&mut app.focus, Focus::Step) == Focus::Step;
            let cursor = match (app.dialogs.last_mut(), app.step) {
                (Some(dialog), _) => &mut dialog.cursor,
                (None, Step::Cluster | Step::Hosts) => &mut app.table.cursor,
                (None, Step::Review) => &mut app.plan_cursor,
                (None, Step::Run) => &mut app.grid.cursor,
                (None, _) => &mut app.form_cursor,
            };
            if std::mem::replace(&mut cursor.at, index) == index && focused {
                super::act(app, if contexts[0] == Context::Run { Action::ShowLog } else { Action::Accept });
            }
        }
        (Target::Text, Overlay::Editor(editor)) => {
            let (top, left) = editor.area.scroll_offset();
            let column = left.saturating_add(at.x).saturating_sub(editor.area.line_number_width());
            let clicked = editor.area.screen_to_data(top.saturating_add(at.y).into(), column.into());
            editor.area.move_cursor(CursorMove::Jump(clicked.0 as u16, clicked.1 as u16));
            editor::select_finding(app);
        }
        _ => {}
    }
}
