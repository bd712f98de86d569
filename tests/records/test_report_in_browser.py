import pytest
from playwright.sync_api import expect

from maskfront.records.report import write_report
from tests.records.sweeps import MARKUP, finished, searched_trials


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Every name, prompt and output in it holds markup."""
    folder = finished(tmp_path_factory.mktemp("sweep"), searched_trials(rule=MARKUP), MARKUP, name=MARKUP)
    write_report(folder)
    return folder.report.as_uri()


def test_the_plots_are_drawn_offline_and_markup_is_shown_as_text(tab, report):
    page = tab.page
    page.goto(report)
    expect(page.locator(".measured .scatterlayer .point")).to_have_count(3 + 1)  # The ring of the default.
    expect(page.locator(".estimated .scatterlayer .point")).to_have_count(24 + 1)
    expect(page.locator("#progress .js-line")).to_have_count(1)

    assert MARKUP in page.locator(".measured .legendtext").all_text_contents()
    assert f"unsure{MARKUP}" in page.locator(".case pre").all_text_contents()
    page.locator(".measured .scatterlayer .point").first.hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text("</script><img src=x")
    expect(page.locator("main img, main a[href], main svg a")).to_have_count(0)
    assert page.title() == f"{MARKUP} · maskfront"
    assert (tab.errors, tab.requests) == ([], [report])


def test_the_replay_shows_commits_and_revocations(tab, report):
    page = tab.page
    page.goto(report)
    status, tokens = page.locator("#replay-status"), page.locator("#replay-canvas .token")
    expect(status).to_have_text("Step 1 of 3: 2 committed")
    page.get_by_role("button", name="Step").click()
    expect(tokens).to_have_class(["token settled", "token committed", "token revoked"])
    page.get_by_role("slider").fill("0")
    expect(tokens).to_have_class(["token masked"] * 3)
    page.get_by_role("button", name="Play").click()
    expect(status).to_have_text("Step 3 of 3: 1 committed, 1 replaced")
    expect(tokens).to_have_text(["A", "b", MARKUP])
    page.get_by_role("button", name="Back").click()
    expect(status).to_have_text("Step 2 of 3: 1 committed, 1 revoked")
    assert tab.errors == []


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


def test_it_fits_a_phone_and_the_recipe_can_be_copied(tab, tmp_path):
    page, folder = tab.page, finished(tmp_path)
    write_report(folder)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(folder.report.as_uri())
    page.get_by_role("button", name="Copy").first.click()
    assert page.evaluate("navigator.clipboard.readText()").startswith("rule: {name: threshold, tau: 0.9}\n")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
