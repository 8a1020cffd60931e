"""Ready-made checks for `api.post_process`. Each takes `check` and the steps by name first."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from recipe_lite.errors import did_you_mean

_Check = Callable[..., bool]
_Steps = Mapping[str, Any]


def _equal(check: _Check, what: str, actual: Any, expected: Any) -> None:
    check(f"{what} is {actual!r}, not {expected!r}", actual == expected)


def _contains(check: _Check, what: str, text: str, parts: Iterable[str], wanted: bool) -> None:
    assert not isinstance(parts, str), "pass a list of substrings, not one string"
    for part in parts:
        check(f"{what} {'lacks' if wanted else 'has'} {part!r}: {text!r}", (part in text) == wanted)


def MustRun(check: _Check, steps: _Steps, *names: str) -> None:
    for name in names:
        if name not in steps:
            check(f"step {name!r} did not run; {did_you_mean(name, steps)}", False)


def MustRunRE(
    check: _Check, steps: _Steps, pattern: str, at_least: int = 1, at_most: int | None = None
) -> None:
    count = sum(bool(re.match(pattern, name)) for name in steps)
    within = at_least <= count and (at_most is None or count <= at_most)
    check(f"{count} steps match {pattern!r}", within)


def DoesNotRun(check: _Check, steps: _Steps, *names: str) -> None:
    for name in names:
        check(f"step {name!r} ran", name not in steps)


def DoesNotRunRE(check: _Check, steps: _Steps, *patterns: str) -> None:
    for pattern in patterns:
        ran = [name for name in steps if re.match(pattern, name)]
        check(f"steps that match {pattern!r} ran: {ran}", not ran)


def _has_status(status: str) -> Callable[[_Check, _Steps, str], None]:
    def StepStatus(check: _Check, steps: _Steps, name: str) -> None:
        _equal(check, f"the status of {name!r}", steps[name].status, status)

    return StepStatus


StepSuccess = _has_status("SUCCESS")
StepWarning = _has_status("WARNING")
StepFailure = _has_status("FAILURE")
StepException = _has_status("EXCEPTION")
StepCanceled = _has_status("CANCELED")


def StepCommandEquals(check: _Check, steps: _Steps, name: str, argv: list[str]) -> None:
    _equal(check, f"the command of {name!r}", steps[name].cmd, argv)


def StepCommandEmpty(check: _Check, steps: _Steps, name: str) -> None:
    StepCommandEquals(check, steps, name, [])


def StepCommandContains(check: _Check, steps: _Steps, name: str, run: Sequence[Any]) -> None:
    check(f"the command of {name!r} lacks {run!r}: {steps[name].cmd}", run in steps[name].cmd)


def StepCommandDoesNotContain(check: _Check, steps: _Steps, name: str, run: Sequence[Any]) -> None:
    check(f"the command of {name!r} has {run!r}: {steps[name].cmd}", run not in steps[name].cmd)


def StepEnvContains(check: _Check, steps: _Steps, name: str, env: Mapping[str, Any]) -> None:
    actual = steps[name].env
    check(
        f"the env of {name!r} lacks {env}: {actual}", all(v in actual.items() for v in env.items())
    )


def StepTextEquals(check: _Check, steps: _Steps, name: str, text: str) -> None:
    _equal(check, f"the text of {name!r}", steps[name].step_text, text)


def StepTextContains(check: _Check, steps: _Steps, name: str, parts: Iterable[str]) -> None:
    _contains(check, f"the text of {name!r}", steps[name].step_text, parts, True)


def HasLog(check: _Check, steps: _Steps, name: str, log: str) -> None:
    check(f"{name!r} has no log {log!r}, only {list(steps[name].logs)}", log in steps[name].logs)


def DoesNotHaveLog(check: _Check, steps: _Steps, name: str, log: str) -> None:
    check(f"{name!r} has a log {log!r}", log not in steps[name].logs)


def LogEquals(check: _Check, steps: _Steps, name: str, log: str, text: str) -> None:
    _equal(check, f"log {log!r} of {name!r}", steps[name].logs[log], text)


def LogContains(check: _Check, steps: _Steps, name: str, log: str, parts: Iterable[str]) -> None:
    _contains(check, f"log {log!r} of {name!r}", steps[name].logs[log], parts, True)


def LogDoesNotContain(
    check: _Check, steps: _Steps, name: str, log: str, parts: Iterable[str]
) -> None:
    _contains(check, f"log {log!r} of {name!r}", steps[name].logs[log], parts, False)


def GetBuildProperties(steps: _Steps) -> dict[str, Any]:
    real = (step for name, step in steps.items() if name != "$result")
    return {key: value for step in real for key, value in step.output_properties.items()}


def PropertyEquals(check: _Check, steps: _Steps, key: str, value: Any) -> None:
    _equal(check, f"output property {key!r}", GetBuildProperties(steps)[key], value)


def PropertiesDoNotContain(check: _Check, steps: _Steps, key: str) -> None:
    check(f"output property {key!r} is set", key not in GetBuildProperties(steps))


def _ends_in(*accepted: str) -> Callable[[_Check, _Steps], None]:
    def Status(check: _Check, steps: _Steps) -> None:
        failure = steps["$result"].get("failure")
        end = "success" if failure is None else "failure" if "failure" in failure else "exception"
        check(f"the recipe ended in {end}, not {' or '.join(accepted)}", end in accepted)

    return Status


StatusSuccess = _ends_in("success")
StatusFailure = _ends_in("failure")
StatusException = _ends_in("exception")
StatusAnyFailure = _ends_in("failure", "exception")


def _summary(check: _Check, steps: _Steps) -> str:
    result = steps["$result"]
    summary = result.get("failure", {}).get("humanReason") or result.get("summaryMarkdown", "")
    check("the recipe has no summary", summary)
    return summary


def SummaryMarkdown(check: _Check, steps: _Steps, summary: str) -> None:
    _equal(check, "the summary", _summary(check, steps), summary)


def SummaryMarkdownRE(check: _Check, steps: _Steps, pattern: str) -> None:
    summary = _summary(check, steps)
    check(f"the summary does not match {pattern!r}: {summary!r}", re.search(pattern, summary))


def DropExpectation(check: _Check, steps: _Steps, *names: str) -> dict[str, Any]:
    """Keeps no expectation file or, given names, leaves those steps and their children out."""
    kept = {}
    ancestry: list[str] = []
    for name, step in steps.items() if names else ():
        ancestry[getattr(step, "nest_level", 0) :] = [name]
        if not set(names).intersection(ancestry):
            kept[name] = step
    return kept
