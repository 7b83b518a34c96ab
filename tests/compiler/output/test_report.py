"""The report, as a browser shows it."""

import os
import re

import pytest
from selenium.webdriver.support.select import Select

import browser
import ruleroute

pytestmark = pytest.mark.any_version

MARKUP = "</script><img src=x onerror=alert(1)>\"'&amp;{{7*7}}"
# The least contrast of any text with what is behind it, as WCAG measures that.
CONTRAST = """
const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4)
    .reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
const behind = (e) => getComputedStyle(e).backgroundColor.endsWith(", 0)")
    ? behind(e.parentElement) : getComputedStyle(e).backgroundColor;
const ratios = [...document.querySelectorAll("body *:not(svg *, option, optgroup)")].filter((e) => e.checkVisibility())
    .map((e) => light(getComputedStyle(e).color) / light(behind(e)));
return [Math.min(...ratios.map((r) => Math.max(r, 1 / r))), light(behind(document.body))];"""


@pytest.fixture(scope="module")
def driver():
    if not (browser.is_installed() or os.environ.get("RULEROUTE_EXPECT_BROWSER")):
        pytest.skip("chromium and chromedriver are not on the PATH")
    with browser.chromium() as started:
        yield started


@pytest.fixture
def page(db, work, wording):
    name = '"' + MARKUP.replace('"', '""') + '"'
    db.run(
        f"CREATE TABLE {name} (id int, n int, {name} text); CREATE TABLE s (LIKE {name}); INSERT INTO {name} VALUES "
        "(0, -1)"
    )
    db.connection.execute(
        "INSERT INTO s SELECT g, g - 2, %s || repeat('x', 300) FROM generate_series(1, 70) g", [MARKUP]
    )
    rules = [
        {"name": "positive", "check": "n > 0"},
        {"name": MARKUP, "check": f"{name} = ''", "severity": "W", "message": MARKUP},
    ]
    rules += [{"name": "given", "not_null": "id"}, {"name": "enough", "row_count": {"min": 1}}]
    work.rules(*rules, table=name, source="s", owner=MARKUP, key="id")
    ruleroute.apply(db=db.url)
    work.rules(*rules, {"name": "small", "check": "n < 999"}, table=name, source="s", owner=MARKUP, key="id")
    ruleroute.check(db=db.url)
    ruleroute.load(db=db.url)
    wording(work.cli("report", "--db", db.url).stdout)
    return work.path / "ruleroute-report.html"


def texts(driver, selector):
    script = (
        "return [...document.querySelectorAll(arguments[0])].filter((e) => e.checkVisibility()).map((e) => e.innerText)"
    )
    return [" ".join(text.split()) for text in driver.execute_script(script, selector)]


def test_it_says_what_happened_and_markup_stays_text(driver, page, wording):
    browser.visit(driver, page)
    wording(texts(driver, "h1, #reconciliation .sum"))
    assert texts(driver, ".rules h2") == [f"public.{MARKUP}"]
    wording(texts(driver, ".rules td[data-label=Constraint]"))
    assert texts(driver, ".rules tbody tr:first-child td")[:3] == ["2 2.9%", "single-row", "check"]
    first = texts(driver, "#list > li")[0]
    assert (first.startswith("id = 1 E positive n = -1"), first.count(MARKUP)) == (True, 4)
    counts = "return ['img', 'script', 'svg'].map((tag) => document.querySelectorAll(tag).length)"
    assert driver.execute_script(counts) == [0, 1, 4]
    assert driver.get_log("browser") == []
    assert driver.execute_script("return performance.getEntriesByType('resource')") == []


def test_the_rows_can_be_filtered(driver, page, wording):
    browser.visit(driver, page)
    assert len(texts(driver, "#list > li")) == 50
    driver.find_element("id", "more").click()
    assert len(texts(driver, "#list > li")) == 70
    driver.find_element("css selector", "a[data-rule]").click()
    assert (texts(driver, "#list .label"), len(texts(driver, "#list li li"))) == (["id = 1", "id = 2"], 4)
    Select(driver.find_element("id", "severity")).select_by_visible_text("W")
    assert texts(driver, "#list > li") == []
    wording(texts(driver, "#matches"))
    Select(driver.find_element("id", "rule")).select_by_visible_text("All rules")
    driver.find_element("id", "search").send_keys("ID = 7")
    assert texts(driver, "#list .label") == ["id = 7", "id = 70"]


def test_it_is_readable_in_light_and_dark_and_on_a_phone(driver, page):
    for scheme, width in (("light", 1200), ("dark", 1200), ("light", 360), ("dark", 800)):
        browser.visit(driver, page, width=width, scheme=scheme)
        contrast, background = driver.execute_script(CONTRAST)
        assert (contrast >= 4.5, background > 0.5) == (True, scheme == "light")
        assert driver.execute_script("return document.documentElement.scrollWidth") <= width


def test_many_findings_are_sampled_and_a_rare_rule_keeps_all_of_its_own(db, work, wording):
    db.run("CREATE TABLE t AS SELECT generate_series(1, 30000) AS id")
    rules = [{"name": "many", "check": "id < 0"}, {"name": "rare", "check": "id % 9001 <> 0"}]
    work.rules(*rules, {"query": "SELECT id AS returned FROM {{source}}", "severity": "W"}, key="id")
    ruleroute.check(db=db.url)
    report = ruleroute.report(db=db.url, out="r.html")
    page = (work.path / "r.html").read_text()
    assert (report.findings, 1900 < report.shown < 2100, page.count("<b><bdi>rare<")) == (60_003, True, 3)
    assert len(page) < 1_500_000
    wording(page, about=f"{report.shown:,} .* 60,003", varying=f"{report.shown:,}")


def test_it_replaces_only_a_report_and_does_without_sound_rules(db, work, wording):
    db.run("CREATE TABLE t (n int)")
    work.rules({"not_null": "n"})
    ruleroute.check(db=db.url)
    rules = (work.path / "ruleroute.yml").read_text()
    assert [
        work.cli("report", "--db", db.url, "-o", out).exit_code for out in ("a.html", "a.html", "ruleroute.yml")
    ] == [0, 0, 2]
    assert (work.path / "ruleroute.yml").read_text() == rules
    db.run("DROP TABLE t")
    done = work.cli("report", "--db", db.url)
    assert done.exit_code == 0
    wording(done.stderr)


def test_a_load_that_rejected_every_row_has_failed_and_each_row_names_its_file(db, work, wording):
    db.run("CREATE TABLE t (id int, n int CHECK (n > 0))")
    files = [work.write(name, f"id,n\n{number},0\n") for number, name in enumerate(("a.csv", "b.csv"))]
    ruleroute.load(db=db.url, tables="t", file=[file.name for file in files])
    page = (work.path / ruleroute.report(db=db.url).path).read_text(encoding="utf-8")
    wording(re.findall("<h1>(.*)</h1>", page))
    assert "<bdi>a.csv</bdi>" in page and "<bdi>b.csv</bdi>" in page
