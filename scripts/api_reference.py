"""Write docs/api.md from the public names and their docstrings."""

import inspect
from importlib import import_module
from pathlib import Path

from hedgerow.jobs.result import Result

MODULES = [
    "hedgerow",
    *(f"hedgerow.{name}" for name in ("experts", "convex", "domains", "evidence")),
]
PAGE = Path(__file__).parents[1] / "docs" / "api.md"


def bare(parameter):
    """Drop a parameter's annotation, and a default whose text would be long or would vary."""
    plain = isinstance(parameter.default, str | int | float | type | None)
    return parameter.replace(
        annotation=parameter.empty, default=parameter.default if plain else ...
    )


def call(name, thing):
    """Spell a call. Users make neither errors nor results, so those are only named."""
    made_for_users = inspect.isclass(thing) and issubclass(thing, (Exception, Result))
    if made_for_users or not callable(thing):
        return name
    parameters = map(bare, inspect.signature(thing).parameters.values())
    return name + str(inspect.Signature(list(parameters))).replace("Ellipsis", "...")


def purpose(thing):
    return " ".join((inspect.getdoc(thing) or "").partition("\n\n")[0].split())


def members(kind):
    own = (base for base in kind.__mro__ if base.__module__.startswith("hedgerow."))
    names = dict.fromkeys(name for base in own for name in vars(base) if not name.startswith("_"))
    return ", ".join(f"`{name}`" for name in names)


def page():
    lines = [
        "# API",
        "",
        "`help()` on any name gives the rest. `scripts/api_reference.py` writes this page.",
    ]
    for module in map(import_module, MODULES):
        lines += ["", f"## {module.__name__}", ""]
        for name in module.__all__:
            thing = getattr(module, name)
            text = f"- `{call(name, thing)}`  \n  {purpose(thing)}"
            if module.__name__ == "hedgerow" and inspect.isclass(thing) and members(thing):
                text += f" It has {members(thing)}."
            lines.append(text)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
