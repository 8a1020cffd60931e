"""Nesting, presentation, context, and every way for a step to end."""

import datetime

from PB.shop.order import Order
from recipe_engine import post_process

DEPS = [
    "recipe_engine/context",
    "recipe_engine/json",
    "recipe_engine/path",
    "recipe_engine/properties",
    "recipe_engine/raw_io",
    "recipe_engine/runtime",
    "recipe_engine/step",
    "recipe_engine/time",
]


def show(api):
    shown = api.step("show", ["echo", 1, api.resource("x")], wrapper=["nice"]).presentation
    shown.step_text = "two\nlines"
    shown.step_summary_text = "short"
    shown.logs.update(text="a\n\nb\n")
    shown.logs["lines/of it"] = ["a\nb", "", b"\xff"]
    shown.logs["none"] = []
    shown.logs["blank"] = ""
    shown.links["a link"] = "https://example.com/a b"
    shown.tags["kind"] = "demo"
    shown.properties.update(z={"b": (1,), "a": None}, a=Order(loaves=3))
    api.step.empty("warn", "WARNING", "text", ["log"], "name", raise_on_failure=False)


def surround(api):
    tools = api.path.cache_dir / "tools"
    outer = {"env_prefixes": {"PATH": [tools]}, "env_suffixes": {"PATH": ["/z"], "NONE": []}}
    with api.context(cwd=tools, env={"A": 1, "B": "%(HOME)s/100%%", "E": ""}, **outer):
        with api.context(env={"A": None}, env_prefixes={"PATH": ["/a"]}, infra_steps=True):
            api.step("inner", ["env"])
        with api.context(cwd=api.path.start_dir):
            api.step("outer", ["env"], ok_ret="any")
    with api.time.timeout(600), api.time.timeout(datetime.timedelta(hours=1)):
        api.step("deadline", ["true"])
        api.step("deadline", ["true"], timeout=datetime.timedelta(seconds=5))
    api.time.sleep(1)
    api.time.sleep(90.5)


def exchange(api):
    outputs = [api.json.output(name="a"), api.json.output(name="b", add_json_log="on_failure")]
    outputs += [api.json.output(leak_to=api.path.start_dir / "kept.json")]
    step = api.step(
        "exchange",
        ["tool", api.json.input({"b": api.path.home_dir, "a": 1}), *outputs],
        stdin=api.raw_io.input(b"\xffbytes"),
        stdout=api.raw_io.output_text(add_output_log=True),
        stderr=api.raw_io.output(".bin", name="errors", add_output_log="on_failure"),
        ok_ret=(0, 7),
        step_test_data=lambda: api.raw_io.test_api.stream_output_text("out\n"),
    )
    seen = [step.json.output, step.json.outputs, step.stdout, step.stderr, step.retcode]
    step.presentation.step_text = repr(seen)


def RunSteps(api):
    if api.properties.get("tour"):
        for part in show, surround, exchange:
            with api.step.nest("part"):
                part(api)
    with api.step.nest("outer"), api.step.nest("inner", status="last"):
        api.step("tolerated", ["false"], raise_on_failure=False)
        try:
            api.step("work", ["work"], timeout=60, infra_step=api.properties.get("infra", False))
        finally:
            api.step("clean up", ["rm"])
    if api.properties.get("crash"):
        raise KeyError("on purpose")


def GenTests(api):
    tour = api.properties(tour=True)
    exchange = "part (3).exchange"
    work = "outer.inner.work"
    yield api.test("tour", tour, api.step_data(exchange, api.json.output([1.0], name="a")))
    yield api.test(
        "bad outputs",
        tour,
        api.step_data(exchange, api.json.invalid("{\n"), api.json.output(2, name="b"), retcode=1),
        api.step_data(exchange, stderr=api.raw_io.output(b"oops\n")),
        api.post_process(post_process.DropExpectation, "part", "part (2)"),
        status="FAILURE",
    )
    yield api.test("tolerated", api.step_data("outer.inner.tolerated", retcode=1))
    yield api.test("failure", api.step_data(work, retcode=1), status="FAILURE")
    yield api.test("timeout", api.step_data(work, times_out_after=61), status="FAILURE")
    yield api.test("cancelled", api.step_data(work, cancel=True), status="INFRA_FAILURE")
    yield api.test(
        "infra", api.properties(infra=True), api.step_data(work, retcode=1), status="INFRA_FAILURE"
    )
    for event in "before", "after":
        shutdown = api.runtime.global_shutdown_on_step(work, event)
        yield api.test(f"shutdown {event}", shutdown, status="CANCELED")
    yield api.test(
        "crash",
        api.properties(crash=True),
        api.expect_exception("KeyError"),
        api.post_process(post_process.SummaryMarkdownRE, "on purpose"),
        api.post_process(post_process.DropExpectation),
    )
