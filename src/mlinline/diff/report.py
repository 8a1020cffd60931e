"""A comparison as data, as text to read, and as one assembly diff."""

import re

from mlinline.diff.compare import Comparison, Difference, Part
from mlinline.toolchain import symbols
from mlinline.toolchain.llvm import Toolchain

_MODULES_SHOWN, _FUNCTIONS_SHOWN, _DIFF_LINES_SHOWN, _NAME_WIDTH = 20, 5, 60, 100


def _sizes(item: Difference | Part) -> dict[str, object]:
    return {key: getattr(item, key) for key in ("status", "baseline_bytes", "current_bytes")}


def data(found: Comparison) -> dict[str, object]:
    differences = [
        {
            "module": difference.module,
            **_sizes(difference),
            "failure": difference.failure,
            "functions": [{"name": part.name, **_sizes(part)} for part in difference.functions],
        }
        for difference in found.differences
    ]
    return {
        "identical": not differences,
        "modules": found.modules,
        "differences": differences,
        "failing": found.failing,
    }


def patch(found: Comparison) -> str:
    return "".join(
        f"{line}\n"
        for difference in found.differences
        for part in difference.functions
        for line in part.diff(difference.module)
    )


def _growth(item: Difference | Part) -> int:
    return item.current_bytes - item.baseline_bytes


def _change(item: Difference | Part) -> str:
    return f"{item.status}, {item.baseline_bytes:,} -> {item.current_bytes:,} bytes"


def _without_template_arguments(name: str) -> str:
    """They would fill the line before the function's own name is reached."""
    while (shorter := re.sub(r"(?<=[\w+= ])(?<!operator)<[^<>]*>", "\0", name)) != name:
        name = shorter
    return name.replace("\0", "<>")


def text(found: Comparison, sides: dict[str, dict[str, str]], toolchain: Toolchain) -> str:
    """The largest changes, the diff of the largest function that both sides have, and totals."""
    lines = [
        f"{side.title() + ':':<10}{told['compiler']}; inliner: {told['inliner']}"
        for side, told in sides.items()
    ]
    lines += [f"{name} compiles on neither side: {why}" for name, why in found.failing.items()]
    if not found.differences:
        return "\n".join([*lines, f"Identical code for {found.modules} modules"])

    shown = sorted(found.differences, key=lambda each: -abs(_growth(each)))[:_MODULES_SHOWN]
    names = [part.name for each in shown for part in each.functions[:_FUNCTIONS_SHOWN]]
    readable = symbols.demangled(toolchain, names)
    for each in shown:
        lines += ["", f"{each.module}: {_change(each)} {each.failure}".rstrip()]
        for part in each.functions[:_FUNCTIONS_SHOWN]:
            name = _without_template_arguments(readable[part.name])
            name = name if len(name) <= _NAME_WIDTH else name[: _NAME_WIDTH - 3] + "..."
            lines.append(f"  {_growth(part):>+7,}  {part.status:<8} {name}")
        if (more := len(each.functions) - _FUNCTIONS_SHOWN) > 0:
            lines.append(f"{'':11}and {more} more")
    if (more := len(found.differences) - len(shown)) > 0:
        lines += ["", f"And {more} more modules. --json lists all."]

    changed = [
        (each, part) for each in shown for part in each.functions if part.status == "changed"
    ]
    if changed:
        each, part = max(changed, key=lambda pair: abs(_growth(pair[1])))
        lines += ["", *list(part.diff(each.module))[:_DIFF_LINES_SHOWN]]
        lines.append("--patch FILE writes the whole assembly diff.")
    total = sum(map(_growth, found.differences))
    summary = (
        f"Modules that differ: {len(found.differences)}, by {total:+,} bytes (sum over objects)"
    )
    return "\n".join([*lines, "", summary])
