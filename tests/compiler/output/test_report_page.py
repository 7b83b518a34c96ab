"""The report, as a browser shows it."""

import os
import re

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

import browser
import ruleroute
from days import day

pytestmark = pytest.mark.any_version

MARKUP = "</script><img src=x onerror=alert(1)>\"'&amp;{{7*7}}"
LONG_NAME = "total_is_within_the_customers_credit_limit"
# The least contrast of any text with what is behind it, as WCAG measures that.
CONTRAST = """
const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4)
    .reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
const behind = (e) => getComputedStyle(e).backgroundColor.endsWith(", 0)")
    ? behind(e.parentElement) : getComputedStyle(e).backgroundColor;
const ratios = [...document.querySelectorAll("body *:not(svg *, option, optgroup)")].filter((e) => e.checkVisibility())
    .map((e) => light(getComputedStyle(e).color) / light(behind(e)));
return [Math.min(...ratios.map((r) => Math.max(r, 1 / r))), light(behind(document.body))];"""
# The words of the rules' names that are drawn on more than one line.
BROKEN_WORDS = """
const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
while (walker.nextNode()) {
    const node = walker.currentNode;
    if (!node.parentElement.matches("h4 bdi, .why a bdi, th bdi") || node.data.includes("<")) continue;
    const range = document.createRange();
    range.selectNodeContents(node);
    if (range.getClientRects().length > 1) broken.push(node.data);
}
return broken;"""
SMALLEST_TARGET = """
return Math.min(...[...document.querySelectorAll("a, button, input, select, summary, svg")]
    .filter((e) => e.checkVisibility()).map((e) => e.getBoundingClientRect())
    .flatMap((box) => [box.width, box.height]));"""
VOLUME = "svg[aria-label='History of volume']"


@pytest.fixture(scope="module")
def driver():
    if not (browser.is_installed() or os.environ.get("RULEROUTE_EXPECT_BROWSER")):
        pytest.skip("chromium and chromedriver are not on the PATH")
    with browser.chromium() as started:
        yield started


@pytest.fixture(scope="module")
def path(module_db, tmp_path_factory):
    """Four loads of customers and their orders, of which the last is held; and a table with markup for a name."""
    db, name = module_db, '"' + MARKUP.replace('"', '""') + '"'
    db.run(f"""CREATE TABLE customers (id int PRIMARY KEY, age int); CREATE TABLE sc (LIKE customers);
        CREATE TABLE orders (id int PRIMARY KEY, customer int REFERENCES customers, total int);
        CREATE TABLE so (LIKE orders); CREATE TABLE {name} ({name} text)""")
    db.connection.execute(f"INSERT INTO {name} VALUES (%s || repeat('x', 300))", [MARKUP])
    orders = [{"volume": {"same": "day"}}, {"name": LONG_NAME, "check": "total < 60", "severity": "W"}]
    marked = {"name": MARKUP, "check": f"{name} = ''", "severity": "I", "message": MARKUP}
    tables = {
        "customers": {"owner": "crm", "source": "sc", "rules": [{"name": "adult", "check": "age >= 18"}]},
        "orders": {"owner": "sales", "source": "so", "rules": orders},
        name: {"owner": MARKUP, "rules": [marked]},
    }
    given = {"rules": {"tables": tables}, "db": db.url}
    ruleroute.apply(**given)
    for number, count in enumerate([61, 62, 63, 125]):
        db.run(f"""TRUNCATE sc, so; INSERT INTO sc VALUES ({number}1, 30), ({number}2, {30 if number < 3 else 9});
            INSERT INTO so SELECT {number}000 + g, {number}1 + (g = 1)::int, g FROM generate_series(1, {count}) g""")
        ruleroute.load(**given, as_of=day(number))
    ruleroute.check(**given, tables=name, as_of=day(3))
    out = tmp_path_factory.mktemp("report") / "report.html"
    ruleroute.report(**given, as_of=day(3, 12), out=out)
    return out


@pytest.fixture
def page(driver, path):
    browser.visit(driver, path)
    return driver


def texts(driver, selector):
    script = (
        "return [...document.querySelectorAll(arguments[0])].filter((e) => e.checkVisibility()).map((e) => e.innerText)"
    )
    return [" ".join(text.split()) for text in driver.execute_script(script, selector)]


def find(driver, selector):
    return driver.find_element("css selector", selector)


def reading(driver):
    """The run and the rows that stand under the volume's chart."""
    (said,) = texts(driver, f"{VOLUME} ~ .reading")
    return tuple(map(int, re.match(r"Run (\d+), .*?(\d+) rows", said).groups()))


def press(driver, *keys):
    ActionChains(driver).send_keys(*keys).perform()
    return driver.switch_to.active_element


def test_it_opens_on_all_tables_and_says_what_held_them(page, wording):
    wording(texts(page, "h1, #overview tbody th, .standing, .why p, .run h2, .cause, .held-with"))
    assert texts(page, "article h3") == ["public.orders", "public.customers", f"public.{MARKUP}"]
    wording(texts(page, ".rules h4, .seen, .change, .enforcement"))
    find(page, "#overview .why a").click()
    assert texts(page, ":target h4") == ["Error adult"]


def test_markup_stays_text_and_nothing_is_fetched(page):
    assert texts(page, "#list > li")[0].count(MARKUP) == 0
    find(page, "#more").click()
    assert texts(page, "#list > li")[-1].count(MARKUP) == 5
    assert page.execute_script("return ['img', 'script'].map((tag) => document.querySelectorAll(tag).length)") == [0, 1]
    assert page.get_log("browser") == []
    assert page.execute_script("return performance.getEntriesByType('resource')") == []


def test_each_value_of_a_chart_is_read_by_mouse(page):
    values = []
    for bar in page.find_elements("css selector", f"{VOLUME} g"):
        ActionChains(page, duration=0).move_to_element(bar).perform()
        values.append(reading(page))
    assert values == [(1, 61), (2, 62), (3, 63), (4, 125)]


def test_each_value_of_a_chart_is_read_by_touch(driver, path):
    browser.visit(driver, path, width=360)
    values = []
    for bar in driver.find_elements("css selector", f"{VOLUME} g"):
        browser.tap(driver, bar)
        values.append(reading(driver))
    assert values == [(1, 61), (2, 62), (3, 63), (4, 125)]


def test_the_keyboard_reaches_a_rule_its_values_and_its_rows(page):
    while press(page, Keys.TAB).text != "volume":
        assert page.switch_to.active_element.tag_name != "body"
    assert press(page, Keys.ENTER, Keys.TAB).accessible_name.startswith("Run 4")
    values = []
    for key in (Keys.LEFT, Keys.HOME, Keys.LEFT, Keys.RIGHT, Keys.END):
        assert press(page, key).accessible_name.startswith(f"Run {reading(page)[0]}")
        values.append(reading(page)[1])
    assert values == [63, 61, 61, 62, 125]
    assert press(page, Keys.TAB, Keys.ENTER).tag_name == "summary"
    assert page.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0], 0, 1))")
    assert len(texts(page, f"{VOLUME} ~ details li")) == 4
    assert press(page, Keys.TAB, Keys.ENTER).get_attribute("id") == "rows"
    assert texts(page, "#list .label") == ["id = 3001"]


def test_a_screen_reader_is_given_every_bar_and_the_overview_as_a_table(driver, path):
    browser.visit(driver, path, width=360)
    nodes = [node for node in driver.execute_cdp_cmd("Accessibility.getFullAXTree", {})["nodes"] if not node["ignored"]]

    def names(role):
        return [node["name"]["value"] for node in nodes if node["role"]["value"] == role]

    bars = driver.execute_script("return [...document.querySelectorAll('svg g')].map((bar) => bar.textContent)")
    assert (sorted(names("image")), len(bars) > 30) == (sorted(bars), True)
    assert (len(names("rowheader")), len(names("columnheader")), "History of volume" in names("group")) == (3, 5, True)
    assert all(names("link") + names("combobox") + names("searchbox") + names("button"))


def test_counts_are_true_and_rows_that_passed_are_told_apart(page, wording):
    assert len(texts(page, "#list > li")) == 50
    wording(texts(page, "#matches"))
    find(page, "#more").click()
    fates = texts(page, ".fate")
    assert {fate: fates.count(fate) for fate in fates} == {
        "Of the batch": 1,
        "Rejected": 2,
        "Passed, but held": 66,
        "Passed": 1,
    }
    wording(texts(page, "#matches"))


def test_an_empty_list_says_why_and_can_be_cleared(page, wording):
    Select(find(page, "#severity")).select_by_visible_text("Error")
    for wanted in ("ID = 3125", "9"):
        find(page, "#search").send_keys(wanted)
        assert texts(page, "#list > li") == []
        wording(texts(page, "#matches"))
    find(page, "#clear").click()
    assert (len(texts(page, "#list > li")), texts(page, "#clear")) == (50, [])


def test_a_child_leads_to_its_parent_and_back_restores_the_filter(page):
    def shown():
        return Select(find(page, "#rule")).first_selected_option.text, texts(page, "#list .label")

    Select(find(page, "#rule")).select_by_visible_text("orders_customer_fkey")
    find(page, "a.parent").click()
    assert ("id = 32" in page.switch_to.active_element.text, shown()[0]) == (True, "All rules")
    page.back()
    assert shown() == ("orders_customer_fkey", ["id = 3001"])
    page.get("about:blank")
    page.back()
    assert shown() == ("orders_customer_fkey", ["id = 3001"])


def test_print_has_all_rows_in_dark_ink_and_no_controls(driver, path):
    browser.visit(driver, path, width=720, scheme="dark", media="print")
    assert (len(texts(driver, "#list > li")), texts(driver, "button, input, select, #matches")) == (70, [])
    assert texts(driver, "#printed") == ["70 rows with 70 findings."]
    contrast, background = driver.execute_script(CONTRAST)
    assert (contrast >= 4.5, background > 0.5) == (True, True)
    assert driver.execute_script("return document.documentElement.scrollWidth") <= 720


@pytest.mark.parametrize(("width", "scheme"), [(360, "light"), (768, "dark"), (1200, "light"), (1200, "dark")])
def test_it_is_readable_and_easy_to_tap(driver, path, width, scheme):
    browser.visit(driver, path, width=width, scheme=scheme)
    contrast, background = driver.execute_script(CONTRAST)
    assert (contrast >= 4.5, background > 0.5) == (True, scheme == "light")
    assert driver.execute_script("return document.documentElement.scrollWidth") <= width
    assert driver.execute_script(BROKEN_WORDS) == []
    assert driver.execute_script(SMALLEST_TARGET) >= (44 if width < 1000 else 24)
