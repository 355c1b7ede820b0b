"""Draws a terminal's screens, as `tmux capture-pane -e -p -N` prints them, into a PNG or an animated GIF.

Usage: render.py COLUMNS OUTPUT CAPTURE...

A capture's name ends in the milliseconds for which it is shown, as in `003.1500`.
"""

import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]

FONTS = "/usr/share/fonts/truetype/dejavu"
SIZE, WIDTH, HEIGHT, MARGIN = 20, 12, 26, 14
# Drawn larger and then reduced, because Pillow does not smooth shapes.
SCALE = 2
# A font's lines and blocks do not reach the edges of a cell, so these are drawn as shapes.
ARMS = {"─": "lr", "│": "ud", "┃": "ud", "┬": "lrd", "┴": "lru", "┼": "lrud"}
CORNERS = {"╭": (1, 1, 180), "╮": (-1, 1, 270), "╯": (-1, -1, 0), "╰": (1, -1, 90)}
SHADES = {"█": 1.0, "▓": 0.8, "▒": 0.6, "░": 0.4}


@dataclass(frozen=True)
class Pen:
    ink: Colour = (208, 208, 208)
    paper: Colour = (28, 28, 28)
    bold: bool = False
    underlined: bool = False


def indexed(number: int) -> Colour:
    """A colour of the 256-colour palette past the first sixteen, which the themes do not use."""
    if number >= 232:
        grey = 8 + 10 * (number - 232)
        return grey, grey, grey
    levels, cube = (0, 95, 135, 175, 215, 255), number - 16
    return levels[cube // 36], levels[cube // 6 % 6], levels[cube % 6]


def restyle(pen: Pen, parameters: str) -> Pen:
    codes = [int(code or 0) for code in parameters.split(";")]
    while codes:
        match codes:
            case [38, 5, number, *codes]:
                pen = replace(pen, ink=indexed(number))
            case [48, 5, number, *codes]:
                pen = replace(pen, paper=indexed(number))
            case [0, *codes]:
                pen = Pen()
            case [(1 | 22) as code, *codes]:
                pen = replace(pen, bold=code == 1)
            case [(4 | 24) as code, *codes]:
                pen = replace(pen, underlined=code == 4)
            case [_, *codes]:
                pass
    return pen


def cells(capture: str) -> list[list[tuple[str, Pen]]]:
    pen, rows = Pen(), []
    for line in capture.splitlines():
        row: list[tuple[str, Pen]] = []
        for parameters, character in re.findall(r"\x1b\[([0-9;]*)m|(.)", line):
            if character:
                row.append((character, pen))
            else:
                pen = restyle(pen, parameters)
        rows.append(row)
    return rows


def draw_cell(canvas: ImageDraw.ImageDraw, fonts: dict[str, ImageFont.FreeTypeFont], x: int, y: int, character: str, pen: Pen) -> None:
    width, height, thin = WIDTH * SCALE, HEIGHT * SCALE, SCALE
    centre, middle = x + width // 2, y + height // 2
    if character in SHADES:
        share = SHADES[character]
        mixed = tuple(round(ink * share + paper * (1 - share)) for ink, paper in zip(pen.ink, pen.paper))
        canvas.rectangle((x, y + 3 * SCALE, x + width - 1, y + height - 3 * SCALE - 1), fill=mixed)
    elif character in ARMS:
        half = 2 * thin if character == "┃" else thin
        ends = {"l": (x, middle), "r": (x + width, middle), "u": (centre, y), "d": (centre, y + height)}
        for arm in ARMS[character]:
            (left, right), (top, bottom) = sorted((centre, ends[arm][0])), sorted((middle, ends[arm][1]))
            across, down = (0, half) if arm in "lr" else (half, 0)
            canvas.rectangle((left - across, top - down, right + across - 1, bottom + down - 1), fill=pen.ink)
    elif character in CORNERS:
        across, down, angle = CORNERS[character]
        radius = width // 2
        hub_x, hub_y, reach = centre + across * radius, middle + down * radius, radius + thin
        canvas.arc((hub_x - reach, hub_y - reach, hub_x + reach - 1, hub_y + reach - 1), angle, angle + 90, pen.ink, 2 * thin)
        top, bottom = sorted((hub_y, middle + down * height // 2))
        canvas.rectangle((centre - thin, top, centre + thin - 1, bottom), fill=pen.ink)
    else:
        face = "braille" if "\u2800" <= character <= "\u28ff" else "bold" if pen.bold else "plain"
        canvas.text((centre, y + 20 * SCALE), character, fill=pen.ink, font=fonts[face], anchor="ms")
    if pen.underlined:
        canvas.rectangle((x, y + height - 3 * thin, x + width, y + height - 2 * thin), fill=pen.ink)


def picture(columns: int, capture: str) -> Image.Image:
    rows = cells(capture)
    files = {"plain": "DejaVuSansMono", "bold": "DejaVuSansMono-Bold", "braille": "DejaVuSans"}
    fonts = {face: ImageFont.truetype(f"{FONTS}/{name}.ttf", SIZE * SCALE) for face, name in files.items()}
    size = ((columns * WIDTH + 2 * MARGIN) * SCALE, (len(rows) * HEIGHT + 2 * MARGIN) * SCALE)
    image = Image.new("RGB", size, rows[1][0][1].paper)
    canvas = ImageDraw.Draw(image)
    placed = [
        ((MARGIN + column * WIDTH) * SCALE, (MARGIN + line * HEIGHT) * SCALE, character, pen)
        for line, row in enumerate(rows)
        for column, (character, pen) in enumerate(row)
    ]
    for x, y, _, pen in placed:
        canvas.rectangle((x, y, x + WIDTH * SCALE - 1, y + HEIGHT * SCALE - 1), fill=pen.paper)
    for x, y, character, pen in placed:
        draw_cell(canvas, fonts, x, y, character, pen)
    return image.reduce(SCALE).quantize(255, method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)


def main() -> None:
    columns, output, captures = int(sys.argv[1]), sys.argv[2], [Path(name) for name in sys.argv[3:]]
    first, *rest = [picture(columns, capture.read_text()) for capture in captures]
    if rest:
        durations = [int(capture.suffix[1:]) for capture in captures]
        first.save(output, optimize=True, save_all=True, append_images=rest, duration=durations, loop=0)
    else:
        first.save(output, optimize=True)


if __name__ == "__main__":
    main()
