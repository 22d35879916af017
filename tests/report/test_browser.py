"""A page as a reader gets it: drawn by a real browser, from a local file."""

import json
from urllib.parse import unquote

import pytest
from browser import BROWSER, open_page
from pages import MARKUP, marked_up

import hedgerow as hr

LISTEN = """<script>
const faults = [];
addEventListener("error", event => faults.push(event.message));
addEventListener("unhandledrejection", event => faults.push(String(event.reason)));
addEventListener("securitypolicyviolation", event => faults.push(event.blockedURI));
</script>"""
USE = """<script>setTimeout(() => {
  const texts = query => [...document.querySelectorAll(query)].map(node => node.textContent);
  const charts = [...document.querySelectorAll(".chart")];
  const chart = name => document.querySelector(`#${name} .chart`);
  const first = chart("forecasts").calcdata.at(-1)[0];
  const menu = document.querySelector("#forecasts select");
  menu.selectedIndex = 1;
  menu.dispatchEvent(new Event("change"));
  Plotly.Fx.hover(chart("weights"), {xval: Date.UTC(2024, 0, 20)});
  setTimeout(() => document.body.replaceChildren("SEEN " + encodeURIComponent(JSON.stringify({
    faults,
    drawn: charts.map(one => one.querySelectorAll(".trace path").length),
    legend: texts("#weights .infolayer .legendtext"),
    hover: texts("#weights .hoverlayer .legendtext"),
    axes: texts("#series .ytick, #forecasts .ytitle"),
    day: new Date(first.x).toISOString(),
    outcomes: [first.y, chart("forecasts").calcdata.at(-1)[0].y],
  })) + " END"), 500);
}, 500)</script>"""


@pytest.mark.skipif(BROWSER is None, reason="no Chromium")
def test_a_page_draws_itself_offline_and_names_stay_text(tmp_path):
    table, path = marked_up(), tmp_path / "report.html"
    hr.combine(table, target="<u>y</u>").report(path)
    page = path.read_text(encoding="utf-8").replace("<body>", f"<body>{LISTEN}", 1)
    path.write_text(page.removesuffix("</body></html>\n") + USE, encoding="utf-8")

    shown = open_page(path, "--dump-dom", "--virtual-time-budget=5000", zone="America/Los_Angeles")
    seen = json.loads(unquote(shown.rpartition("SEEN ")[2].partition(" END")[0]))
    assert seen["faults"] == []
    assert len(seen["drawn"]) == 5
    assert all(seen["drawn"])
    assert sorted(seen["legend"]) == sorted(MARKUP)
    assert sorted(text.rpartition(" : ")[0] for text in seen["hover"]) == sorted(MARKUP)
    assert {"<i>s</i>", "<u>y</u>"} <= set(seen["axes"])
    assert seen["day"].startswith("2024-01-01T00:00")
    assert seen["outcomes"] == table["<u>y</u>"][:2].to_list()
