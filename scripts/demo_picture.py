"""Photograph the top of the demo's report, for the README. Needs Chromium and Pillow."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

import hedgerow as hr
from hedgerow.cli.combine import DEMO

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests" / "report"))

from browser import open_page  # noqa: E402

WIDTH, HEIGHT, SCALE = 1080, 1208, 1.5

with TemporaryDirectory() as folder:
    page, picture = Path(folder, "demo.html"), Path(folder, "demo.png")
    hr.combine(DEMO, loss="absolute", level=[80, 95]).report(page)
    size = f"--window-size={WIDTH},{HEIGHT + 300}", f"--force-device-scale-factor={SCALE}"
    open_page(page, f"--screenshot={picture}", "--hide-scrollbars", *size)
    with Image.open(picture) as image:
        top = image.convert("RGB").crop((0, 0, SCALE * WIDTH, SCALE * HEIGHT))
    top.quantize(256, Image.Quantize.MAXCOVERAGE).save(ROOT / "docs" / "demo.png", optimize=True)
