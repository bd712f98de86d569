"""The report as a reader uses it: with the mouse, the keyboard and a finger."""

from itertools import combinations, product

import pytest
import yaml
from playwright.sync_api import expect

from maskfront.records.front import GridCell, MethodSearch
from maskfront.records.report import write_report
from tests.records.sweeps import MARKUP, finished, searched_trials, under_load, without_holdout
from tests.records.test_steering_report import steered_sweep


def address(folder):
    write_report(folder)
    return folder.report.as_uri()


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Every name, prompt and output in it holds markup."""
    return address(
        finished(tmp_path_factory.mktemp("sweep"), searched_trials(rule=MARKUP), MARKUP, name=MARKUP)
    )


def centre(locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def marks(page, section):
    """The points of a section's visible plot. The first is the first confirmed finalist."""
    return page.locator(f"#{section} .plot:visible .scatterlayer .point")


def test_a_point_or_a_row_is_selected_copied_and_replayed(tab, report):
    page = tab.page
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(report)
    card, current = page.locator("#front .selected"), page.locator("#front tr[aria-current]")
    expect(current).to_have_attribute("data-trial", "1")

    place = centre(marks(page, "front").nth(1))
    page.mouse.click(*place)
    expect(current).to_have_attribute("data-trial", "2")
    expect(card.get_by_role("heading", level=3)).to_have_text("Trial 2")
    assert centre(page.locator("#front .marks circle")) == pytest.approx(place, abs=1.5)
    card.get_by_role("button", name="Copy").first.click()
    assert yaml.safe_load(page.evaluate("navigator.clipboard.readText()"))["rule"] == {
        "name": MARKUP,
        "tau": 0.531,
    }

    current.get_by_role("button").click()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(card.locator(".tag")).to_have_text("baseline")
    page.locator("#front tr[data-trial='1'] td").last.click()
    card.get_by_role("button", name="Replay").click()
    status, tokens = page.locator(".lane output"), page.locator(".lane").first.locator(".token")
    expect(status).to_have_text(["Done in 3 steps", "Step 4 of 4: 1 committed"])
    expect(tokens).to_have_text(["A", "b", MARKUP])
    page.get_by_role("button", name="Back").click()
    expect(status.first).to_have_text("Step 3 of 3: 1 committed, 1 replaced")
    page.get_by_role("slider").press("Home")
    expect(tokens).to_have_class(["token masked"] * 3)
    page.keyboard.press("ArrowRight")
    page.get_by_role("button", name="Step", exact=True).click()
    expect(tokens).to_have_class(["token settled", "token committed", "token revoked"])
    assert tab.errors == []


def test_every_trial_is_drawn_offline_in_either_scheme_and_markup_is_shown_as_text(tab, report):
    page = tab.page
    page.goto(f"{report}#trials")
    expect(marks(page, "trials")).to_have_count(24 + 1)  # The ring of the default.
    page.mouse.click(*centre(marks(page, "trials").nth(5)))
    expect(page.locator(".hovertext")).to_contain_text("</script><img src=x")
    expect(page.locator("#trials .selected .tag")).to_have_text("not confirmed")
    expect(page.locator("#trials .selected button.replay")).to_be_hidden()

    labels, legend = page.locator("#trials .marks text"), page.locator("#trials .series")
    expect(labels).to_have_text(["0 baseline", "1 recommended"])
    assert MARKUP in legend.get_by_role("button").all_text_contents()
    legend.get_by_role("button", name="quota").click()
    expect(labels).to_have_text(["0 baseline"])

    page.emulate_media(color_scheme="dark")
    for surface in (page.locator("body"), page.locator("#trials .main-svg").first):
        expect(surface).to_have_css("background-color", "rgb(18, 22, 29)")
    assert f"unsure{MARKUP}" in page.locator(".case pre").all_text_contents()
    expect(page.locator("main img, main a[href], main svg a")).to_have_count(0)
    assert page.title() == f"{MARKUP} · maskfront"
    assert (tab.errors, tab.requests) == ([], [report])


def test_the_policy_stops_requests_and_other_scripts(tab, report, closed_port):
    tab.page.goto(report)
    violated = tab.page.evaluate(
        """(url) => new Promise((resolve) => {
            const seen = [];
            addEventListener("securitypolicyviolation", (event) => {
                if (seen.push(event.effectiveDirective) === 2) resolve(seen.sort());
            });
            setTimeout(() => resolve(seen), 20000);
            fetch(url).catch(() => {});
            document.body.append(Object.assign(document.createElement("script"), { text: "1" }));
        })""",
        f"http://127.0.0.1:{closed_port}/",
    )
    assert (violated, tab.requests) == (["connect-src", "script-src-elem"], [report])


def steering(path):
    return steered_sweep(path, {"name": "probe"}, {"name": "sae", "schedule": "adaptive"})


@pytest.mark.parametrize(
    ("make", "drawn"),
    [
        (steering, {"#steering .barlayer .point": 2 * 5, "#steering .js-line": 2 * 2}),
        (under_load, {"#load .scatterlayer .point": 3 * 3, "#front .switch button": 3}),
        (without_holdout, {"#failures tr[data-trial='24']": 1, "#progress .js-line": 1}),
    ],
)
def test_it_works_on_a_phone(phone, tmp_path, make, drawn):
    page = phone.page
    page.goto(address(make(tmp_path)))
    page.touchscreen.tap(*centre(marks(page, "front").first))
    expect(page.locator("#front .selected h3")).to_be_in_viewport()
    page.locator("#front tr[data-trial='2']").tap()
    expect(page.locator("#front .selected h3")).to_have_text("Trial 2")
    for button in page.locator("#front .switch button").all()[1:] + page.locator("summary").all():
        button.tap()
    for selector, count in drawn.items():
        expect(page.locator(selector)).to_have_count(count)

    labels = page.locator("#front .plot:visible .marks text")
    expect(labels).to_have_count(3)
    for one, other in combinations([label.bounding_box() for label in labels.all()], 2):
        sides = (("x", "width"), ("y", "height"))
        assert any(
            one[at] + one[size] <= other[at] or other[at] + other[size] <= one[at] for at, size in sides
        )
    too_wide = "(all) => all.filter((one) => one.scrollWidth > one.clientWidth).length"
    assert (page.locator("html, .scroll").evaluate_all(too_wide), phone.errors) == (0, [])
    assert page.evaluate("innerWidth") == 375


def test_a_method_is_selected_and_a_grids_metric_is_switched(tab, tmp_path):
    trials = searched_trials(6)
    methods = [MethodSearch(name=MARKUP, trials=5, decodes=200, best=2)]
    methods.append(MethodSearch(name="broken", trials=1, decodes=40, best=None))
    grid = [
        GridCell(values={"rule.threshold.tau": tau, "cache": cache}, trial=trial)
        for trial, (tau, cache) in enumerate(product([0.5, 0.9], ["none", MARKUP]), 1)
    ]
    page = tab.page
    page.goto(address(finished(tmp_path, trials, aim="methods", methods=methods, grid=grid)))
    expect(page.locator("#methods tbody tr")).to_contain_text([MARKUP, "No trial ran to its end"])
    page.locator("#methods button.pick").click()
    expect(page.locator("#front .selected h3")).to_have_text("Trial 2")

    by_tau = page.locator("#grid .views").first
    expect(by_tau.locator(".plot:visible .scatterlayer .point")).to_have_count(4)
    by_tau.get_by_role("button", name="Estimated latency").click()
    expect(by_tau.locator(".plot:visible .ytitle")).to_have_text("Estimated latency (s)")
    assert (page.locator("main img").count(), tab.errors) == (0, [])
