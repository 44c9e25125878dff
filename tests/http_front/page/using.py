"""What a person does on the page, and what every view must be like."""

import os
from pathlib import Path

from playwright.sync_api import expect

from signallab.wording import wording
from tests.hosts import TOKEN
from tests.node import package

MARKUP = "<img src=x onerror=alert(1)>"

german = wording("de").text

_SERIOUS_FINDINGS = """async (options) => {
  const { violations } = await axe.run({ resultTypes: ["violations"], ...options });
  return violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
}"""


def sign_in(page, url):
    page.goto(url)
    page.locator("[name=token]").fill(TOKEN)
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def readout(page, title):
    """The values that a chart shows for the chosen point."""
    return page.locator("figure", has=page.get_by_role("slider", name=title)).locator(".readout")


def on_screen_together(row, *texts):
    """Each of these can be read in full without scrolling sideways."""
    row.evaluate("row => row.scrollIntoView({ block: 'center' })")
    for text in texts:
        expect(row.get_by_text(text).first).to_be_in_viewport(ratio=0.99)


def check_fit(page, name):
    """The view fits the screen. If PAGE_SCREENSHOTS names a folder, its picture is saved there."""
    width = page.viewport_size["width"]
    if folder := os.environ.get("PAGE_SCREENSHOTS"):
        language = page.locator("html").get_attribute("lang")
        page.screenshot(path=Path(folder, f"{name}-{width}-{language}.png"), full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= width, "it is too wide"


def check_view(page, name):
    """The view fits, and axe-core finds nothing serious in it, light or dark. This is slow."""
    check_fit(page, name)
    if not page.evaluate("'axe' in window"):
        page.evaluate((package("axe-core") / "axe.min.js").read_text())
    findings = page.evaluate(_SERIOUS_FINDINGS, {})
    page.emulate_media(color_scheme="dark")  # Only the colours differ.
    findings += page.evaluate(
        _SERIOUS_FINDINGS, {"runOnly": ["color-contrast", "link-in-text-block"]}
    )
    page.emulate_media(color_scheme="light")
    assert not findings, "\n".join(findings)
