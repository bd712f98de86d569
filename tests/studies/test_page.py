import json

from playwright.sync_api import expect

from maskfront.records.folder import SweepFolder
from maskfront.records.report import write_report
from tests.studies.conftest import HOSTILE


def test_the_page_opens_on_the_decision_and_leads_to_each_sweep(methods_study, tab):
    page, report = tab.page, methods_study / "report.html"
    assert report.stat().st_size < 10_000_000
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(report.as_uri())
    expect(page.locator("h1")).to_have_text("One recipe serves every task on 1 of 2 models")
    expect(page.locator(".warnings")).to_contain_text(f"{HOSTILE} on absent, seed 0 failed")
    expect(page.locator(".matrix [data-test=worse]")).to_contain_text("100.0")
    expect(page.locator("#transfer")).to_contain_text("The margin is 10 points")
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert json.loads(page.evaluate("navigator.clipboard.readText()"))["rule"]["name"] in ("threshold", "eb")

    view = page.locator("#results .view:visible")
    expect(view).to_contain_text("71.03")
    page.get_by_role("button", name="_hard $5 & $6").click()
    expect(view).not_to_contain_text("71.03")
    expect(view.locator(".plot .point")).to_have_count(6)
    expect(view.locator("td").first).to_have_text(HOSTILE)
    assert page.locator("main img").count() == 0

    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 375, "height": 700})
    page.locator("#sweeps summary").click()
    expect(page.locator("body")).not_to_have_css("background-color", "rgb(255, 255, 255)")
    page.wait_for_timeout(500)  # The plots are drawn again at the new width.
    assert page.evaluate("document.documentElement.scrollWidth") <= 375

    write_report(SweepFolder(methods_study / "whole_easy_seed1"))
    page.get_by_role("link", name="whole on easy, seed 1").click()
    expect(page.locator(".masthead")).to_contain_text("both-whole_easy_seed1")
    assert (tab.errors, tab.blocked) == ([], [])
