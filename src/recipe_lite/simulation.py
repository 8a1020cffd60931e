"""Runs a recipe against test data, and records its steps as LUCI's expectation files do."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message

from recipe_lite.engine import Command, Engine, Result
from recipe_lite.public.recipe_test_api import StepTestData, TestData
from recipe_lite.public.step_data import ExecutionResult, StepData
from recipe_lite.public.util import fix_json_object

Record = dict[str, Any]
"""The fields of one step that are set. A log is a list of lines."""

RESULT = "$result"
CRASH = "RECIPE CRASH (Uncaught exception)"

_STATUS_MARKS = {
    "WARNING": "STEP_WARNINGS",
    "FAILURE": "STEP_FAILURE",
    "EXCEPTION": "STEP_EXCEPTION",
    "CANCELED": "STEP_EXCEPTION",
}
_PRESENTED = (
    "nest_level",
    "step_text",
    "step_summary_text",
    "logs",
    "links",
    "output_properties",
    "status",
)


class _Inherited(dict[str, str]):
    def __missing__(self, variable: str) -> str:
        return f"<{variable}>"


class Simulation(Engine):
    def __init__(self, recipe_name: str, test: TestData) -> None:
        properties = fix_json_object(test.properties) | {"recipe": recipe_name}
        super().__init__(properties, test.environ, test)
        self.records: dict[str, Record] = {}
        self.unused_step_data = dict(test.step_data)
        self._luci_context = test.luci_context
        self._fake = StepTestData()

    def sleep(self, seconds: float) -> None:
        """Simulated time passes only when the clock is read."""

    def finish(self, result: Result) -> None:
        """Adds the records that follow the recipe's own steps."""
        if result.crash:
            self.records[CRASH] = {"name": CRASH, "cmd": [], "status": "EXCEPTION"}
        record = self.records[RESULT] = dict[str, Any](name=RESULT)
        if result.status != "SUCCESS":
            record["failure"] = {"humanReason": result.summary}
            if result.status not in ("INFRA_FAILURE", "CANCELED"):
                record["failure"]["failure"] = {}
        elif result.summary:
            record["summaryMarkdown"] = result.summary

    def _opened(self, step: StepData, command: Command | None) -> StepTestData | None:
        name = ".".join(step.name_tokens)
        self.records[name] = {"name": name, "cmd": []}
        if not command:
            return None
        self._fake = command.default_test_data()
        if name in self.unused_step_data:
            self._fake += self.unused_step_data.pop(name)
        self.shutting_down |= self._fake.global_shutdown_event == "before"
        return self._fake

    def _execute(
        self, step: StepData, command: Command, argv: list[str], streams: dict[str, str]
    ) -> ExecutionResult:
        fake, context = self._fake, command.context
        if argv:
            self._record(
                step,
                cmd=argv,
                cwd="" if context.cwd in (None, "[START_DIR]") else str(context.cwd),
                env={key: value and value % _Inherited() for key, value in context.env.items()},
                env_prefixes={key: list(map(str, v)) for key, v in context.env_prefixes.items()},
                env_suffixes={key: list(map(str, v)) for key, v in context.env_suffixes.items()},
                infra_step=context.infra_steps,
                luci_context=self._luci_context | _deadline_section(command),
                stdin=streams.get("stdin"),
                timeout=command.timeout_s,
            )
        elif fake.retcode:
            raise ValueError(f"step {step.name!r} has no command, so it cannot have a retcode")
        self.shutting_down |= fake.global_shutdown_event == "after"
        if command.timeout_s and (fake.times_out_after or 0) > command.timeout_s:
            return ExecutionResult(had_timeout=True)
        if fake.cancel:
            return ExecutionResult(fake.retcode, was_cancelled=True)
        return ExecutionResult(fake.retcode or 0)

    def _closed(self, step: StepData) -> None:
        shown = step.presentation
        self._record(
            step,
            nest_level=len(step.name_tokens) - 1,
            step_text=(shown.step_text or "").replace("\n", "<br/>"),
            step_summary_text=shown.step_summary_text,
            logs={name.replace("/", "&#x2f;"): lines for name, lines in shown._log_lines()},
            links={str(name): str(url).replace(" ", "%20") for name, url in shown.links.items()},
            output_properties={key: _as_json(v) for key, v in sorted(shown.properties.items())},
            tags=shown.tags,
            status=shown.status != "SUCCESS" and shown.status,
        )

    def _record(self, step: StepData, **fields: Any) -> None:
        record = self.records[".".join(step.name_tokens)]
        record.update({key: value for key, value in fields.items() if value})


def _deadline_section(command: Command) -> dict[str, Any]:
    # A simulated step starts at time 0, so its own timeout always comes first, and hides this.
    if command.timeout_s or not command.context.deadline:
        return {}
    return {"deadline": {"soft_deadline": command.context.deadline, "grace_period": 30.0}}


def _as_json(value: Any) -> Any:
    if isinstance(value, Message):
        value = json_format.MessageToDict(value)
    return json.loads(json.dumps(value, sort_keys=True))


def expectation_text(records: Mapping[str, Record]) -> str:
    """Returns the contents of an expectation file."""
    steps = []
    for record in records.values():
        step = {key: value for key, value in record.items() if key not in _PRESENTED}
        if marks := [f"@@@{'@'.join(words)}@@@" for words in _annotations(record)]:
            step["~followup_annotations"] = marks
        steps.append(step)
    return json.dumps(steps, sort_keys=True, indent=2)


def _annotations(record: Record) -> Iterator[tuple[str, ...]]:
    for key in "nest_level", "step_text", "step_summary_text":
        if key in record:
            yield f"STEP_{key.removeprefix('step_').upper()}", str(record[key])
    for name, lines in record.get("logs", {}).items():
        yield from (("STEP_LOG_LINE", name, line) for line in lines)
        yield "STEP_LOG_END", name
    for name, url in record.get("links", {}).items():
        yield "STEP_LINK", name, url
    for name, value in record.get("output_properties", {}).items():
        yield "SET_BUILD_PROPERTY", name, json.dumps(value, sort_keys=True)
    if "status" in record:
        yield (_STATUS_MARKS[record["status"]],)
