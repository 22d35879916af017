"""What the expert examples share: their figure, and saving it to the folder that the user names."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure


def new_figure(title, panels=1):
    figure = Figure(figsize=(3 + 4 * panels, 4.2), layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(1, panels)


def run_example(example, script):
    """Call `example()`, which checks its claim and returns a figure, and save that as a PNG."""
    parser = argparse.ArgumentParser(description=example.__doc__)
    parser.add_argument("folder", type=Path, help="where to save the plot")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{Path(script).stem}.png"
    example().savefig(path, dpi=110)
    print(f"Saved {path}")
