"""The report, in a real browser, and `explain`."""

import json

import pytest

from mlinline.compile.rollout import Action, Session
from mlinline.corpus import store
from mlinline.model import Policy
from mlinline.model.network import NEVER
from mlinline.report import page

# Chromium would otherwise call home.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser(program):
    api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    with api.sync_playwright() as playwright:
        arguments = [*QUIET, "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=program("chromium"), args=arguments)


@pytest.fixture
def visit(browser):
    """Opens a page, which must neither fetch anything nor raise an error."""
    tab, events = browser.new_context(offline=True).new_page(), []
    for kind in ("request", "pageerror", "console", "dialog"):
        tab.on(kind, lambda event: events.append(event))

    def visit(path):
        tab.goto(path.as_uri())
        return tab

    yield visit
    assert [event.url[:5] for event in events] == ["file:"]


@pytest.fixture(scope="module")
def evaluated(cli, demo_build, demo_corpus, demo_policy, tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    cli("evaluate", demo_build, "--policy", demo_policy, "--corpus", demo_corpus, "--out", out)
    return out, json.loads((out / "report.json").read_text())


def test_the_figures_add_up(evaluated):
    report = evaluated[1]
    for key in ("baseline_bytes", "policy_bytes"):
        assert sum(row[key] for row in report["sections"]) == report[key]
        code = next(row[key] for row in report["sections"] if row["name"] == ".text")
        assert 0.9 * code < sum(row[key] for row in report["functions"]) <= code
    assert report["departures"]["calls"] == report["decisions"]
    assert report["departures"]["inlined"]["drivers"][0]["share"] > 0.1


def test_a_real_report(evaluated, visit):
    out, report = evaluated
    tab = visit(out / "report.html")
    assert tab.inner_text("body").startswith(f"Passed: {report['gain_percent']:.2f}% smaller")
    assert f"{report['policy_bytes']:,}" in tab.inner_text("#sizes")
    assert tab.locator("#curve .series1 circle title").count() == 5
    assert report["policy_digest"] in tab.inner_text("#provenance")
    assert report["departures"]["inlined"]["drivers"][0]["feature"] in tab.inner_text("#departures")
    most = max(row["baseline_bytes"] - row["policy_bytes"] for row in report["functions"])
    assert tab.inner_text("#shrank tbody tr:first-child").endswith(f"{most:,}")

    tab.fill("#search", "STD::vector< int")
    names = tab.locator("#shrank [title], #grew [title]").evaluate_all("a => a.map(c => c.title)")
    assert names and all("std::vector<" in name and "int" in name for name in names)


def test_names_stay_text_in_a_large_failed_report(cli, evaluated, visit, tmp_path):
    hostile = "f<int></script><img src=x onerror=alert(1)>&amp;<!--"
    row = {"binary": "demo", "baseline_bytes": 10}
    functions = [row | {"name": f"{hostile}{n}", "policy_bytes": 11 + n} for n in range(10_000)]
    changes = {"functions": functions, "passed": False, "failures": [hostile], "policy": hostile}
    (tmp_path / "in.json").write_text(json.dumps(evaluated[1] | changes))
    cli("report", tmp_path / "in.json", "--out", tmp_path)
    tab = visit(tmp_path / page.HTML_FILE)
    assert tab.inner_text("h1").startswith("Failed") and hostile in tab.inner_text("#verdict")
    tab.click("#grew td")
    assert tab.inner_text("#grew td") == f"{hostile}9999" and not tab.locator("img").count()
    tab.click("#more-grew")
    assert tab.locator("#grew tbody tr").count() == 212


def test_one_program_is_picked_of_several(cli, evaluated, visit, tmp_path):
    sizes = {"baseline_bytes": 10, "policy_bytes": 9}
    changes = {
        "binaries": [{"name": name, **sizes} for name in ("a", "b")],
        "functions": [{"name": f"in_{name}", "binary": name, **sizes} for name in ("a", "b")],
    }
    (tmp_path / "in.json").write_text(json.dumps(evaluated[1] | changes))
    cli("report", tmp_path / "in.json", "--out", tmp_path)
    tab = visit(tmp_path / page.HTML_FILE)
    for name in ("b", "a"):
        tab.select_option("#program", name)
        assert tab.locator("#shrank [title]").all_inner_texts() == [f"in_{name}"]


def test_report_format_1_still_renders(cli, data, tmp_path):
    cli("report", data / "formats/report-1.json", "--out", tmp_path)
    assert "Passed: 4.00% smaller" in (tmp_path / "report.html").read_text()
    assert "not a report" in cli.refusal("report", data / "formats/state-1.json", "--out", tmp_path)


SOURCE = """void sink(int);
namespace n { inline void noisy(int x) { sink(x); sink(x + 1); sink(x + 2); sink(x + 3); } }
static int small(int x) { return x + 1; }
int first(int x) { n::noisy(x); n::noisy(x * x); return small(x); }
int second(int x) { n::noisy(x); return 0; }
"""


def test_explain_gives_what_a_flip_really_costs(cli, tree, compiler, tmp_path):
    tree.write({"src/b.cpp": SOURCE}).database(
        ("src/b.cpp", "c++ -Oz -g -c src/b.cpp"), ("a.c", "cc -Oz -c a.c")
    )
    cli("corpus", tree.root, "--link-flags=-static", "--out", tmp_path / "corpus")
    Policy.of(NEVER).save(tmp_path / "never")
    explain = ["explain", tmp_path / "corpus", "--policy", tmp_path / "never"]
    calls = cli.json(*explain, "--file", tree.root / "src/b.cpp")["calls"]
    assert [(c["callee_name"], c["place"][-4:], c["heuristic"], c["policy"]) for c in calls] == [
        ("n::noisy(int)", "4:20", False, False),
        ("n::noisy(int)", "4:33", False, False),
        ("small(int)", "4:57", True, False),
        ("n::noisy(int)", "5:21", False, False),
    ]
    with Session.open(compiler, store.load(tmp_path / "corpus").modules[0]) as session:
        number = {function.symbol: i for i, function in enumerate(session.functions)}
        sizes = [
            sum(atom.size for atom in session.compile(NEVER, script).atoms)
            for script in ({}, {(number["_Z6secondi"], number["_ZN1n5noisyEi"]): (Action.INLINE,)})
        ]
    assert calls[3]["flip_bytes"] == pytest.approx(sizes[1] - sizes[0], abs=4)
    assert calls[2]["flip_bytes"] < 0 < calls[3]["flip_bytes"]

    said = cli(*explain, "--function=second").stdout
    assert "second(int)" in said and "first" not in said
    assert "no function" in cli.refusal(*explain, "--function=third")
    assert "no module" in cli.refusal(*explain, "--file=c.cpp")
