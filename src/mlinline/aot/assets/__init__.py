"""Templates, the files that go into a package as they are, and programs for other Pythons."""

import functools
from pathlib import Path
from typing import Any

import jinja2

FOLDER = Path(__file__).parent


@functools.cache
def _template(name: str) -> jinja2.Template:
    return jinja2.Template(
        (FOLDER / name).read_text(),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )


def render(name: str, **values: Any) -> str:
    return _template(name).render(values)
