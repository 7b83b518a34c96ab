"use strict";
const PAGE = 50;
const byId = (id) => document.getElementById(id);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

// A chart is one stop for the Tab key. The focus is on one of its bars, which a screen reader then names.
function makeReadable(chart) {
  const svg = chart.querySelector("svg");
  const bars = [...svg.children];
  const reading = chart.querySelector(".reading");
  let current = bars.length - 1;
  bars[current].setAttribute("tabindex", 0);

  function choose(wanted, takesFocus) {
    const before = bars[current];
    current = Math.min(Math.max(wanted, 0), bars.length - 1);
    const bar = bars[current];
    before.classList.remove("current");
    bar.classList.add("current");
    bar.setAttribute("tabindex", 0);
    if (takesFocus || document.activeElement === before) bar.focus({ preventScroll: true });
    if (before !== bar) before.removeAttribute("tabindex");
    reading.textContent = bar.textContent;
  }

  // A finger is wider than a bar, so it can slide along them.
  function point(event) {
    const box = svg.getBoundingClientRect();
    choose(Math.floor(((event.clientX - box.left) / box.width) * (svg.viewBox.baseVal.width / 10)), false);
  }

  svg.addEventListener("pointerdown", point);
  svg.addEventListener("pointermove", point);
  chart.addEventListener("keydown", (event) => {
    const wanted = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: bars.length - 1 }[event.key];
    if (wanted === undefined || event.altKey || event.metaKey || !bars.includes(event.target)) return;
    event.preventDefault();
    choose(wanted, true);
  });

  const details = chart.appendChild(document.createElement("details"));
  const summary = details.appendChild(document.createElement("summary"));
  summary.textContent = "All values";
  summary.setAttribute("aria-label", `All values: ${svg.getAttribute("aria-label")}`);
  const fill = () => {
    const list = details.appendChild(document.createElement("ol"));
    for (const bar of [...bars].reverse()) list.appendChild(document.createElement("li")).textContent = bar.textContent;
  };
  details.addEventListener("toggle", fill, { once: true });
}

// The filters are kept in the browser's history, so that controls and list agree after Back.
function makeFilters() {
  const controls = ["search", "rule", "severity"].map(byId);
  const [search, rule, severity] = controls;
  const rows = [...byId("list").children].map((element) => ({
    element,
    text: element.textContent.replace(/\s+/g, " ").toLowerCase(),
    findings: [...element.querySelectorAll("li")].map((finding) => finding.dataset),
  }));
  const unfiltered = { values: ["", "", ""], limit: PAGE };
  let limit = PAGE;

  const state = () => ({ values: controls.map((control) => control.value), limit });
  const hasText = (row) => row.text.includes(search.value.trim().replace(/\s+/g, " ").toLowerCase());
  const fits = (row) =>
    row.findings.some(
      (finding) =>
        ["", finding.rule, row.element.dataset.table].includes(rule.value) &&
        ["", finding.severity].includes(severity.value),
    );

  function whyNone() {
    const hidden = rows.filter(hasText).length;
    const said = hidden
      ? `No row fits these filters. Without those of rule and severity, ${counted(hidden, "row")} would be listed.`
      : "No row on this page has that text. Only rows with findings are here, and only their keys and failing values.";
    return byId("sampled") ? `${said} The page is a sample, so such a row may have findings all the same.` : said;
  }

  function show() {
    const matching = rows.filter((row) => hasText(row) && fits(row));
    const places = new Map(matching.map((row, place) => [row, place]));
    for (const row of rows) {
      row.element.hidden = !places.has(row);
      row.element.classList.toggle("beyond", places.get(row) >= limit);
    }
    const isFiltered = controls.some((control) => control.value);
    const findings = matching.reduce((sum, row) => sum + row.findings.length, 0);
    let all = `${counted(matching.length, "row")} with ${counted(findings, "finding")}`;
    if (isFiltered) all += `, filtered from ${counted(rows.length, "row")}`;
    const first = matching.length > limit ? `The first ${limit.toLocaleString("en")} of ` : "";
    byId("matches").textContent = matching.length ? `${first}${all}.` : whyNone();
    byId("printed").textContent = `${all}.`;
    byId("more").hidden = matching.length <= limit;
    byId("clear").hidden = !isFiltered;
    history.replaceState(state(), "");
  }

  function restore(kept) {
    if (kept) {
      controls.forEach((control, at) => (control.value = kept.values[at]));
      limit = kept.limit;
    }
    show();
  }

  function go(target, kept) {
    history.pushState(null, "", `#${target.id}`);
    restore(kept);
    target.focus({ preventScroll: true });
    target.scrollIntoView();
  }

  for (const control of controls) {
    for (const name of ["input", "change"]) control.addEventListener(name, () => restore({ ...state(), limit: PAGE }));
  }
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-rule], a.parent");
    if (!link) return;
    event.preventDefault();
    const target = byId(link.hash.slice(1));
    if (link.dataset.rule) return go(target, { values: ["", link.dataset.rule, ""], limit: PAGE });
    const place = rows.findIndex((row) => row.element === target);
    go(target, target.offsetParent ? null : { ...unfiltered, limit: Math.max(PAGE, place + 1) });
  });
  byId("clear").addEventListener("click", () => {
    restore(unfiltered);
    search.focus();
  });
  byId("more").addEventListener("click", () => {
    const next = document.querySelector(".beyond");
    restore({ ...state(), limit: limit + 4 * PAGE });
    next.focus({ preventScroll: true });
  });
  for (const name of ["popstate", "pageshow"]) addEventListener(name, () => restore(history.state));
  byId("filters").hidden = false;
  restore(history.state);
}

document.querySelectorAll(".chart").forEach(makeReadable);
if (byId("list")) makeFilters();
