import os
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import whywhere as ww
from tests.support.tables import is_random_segment, make_customers, make_normal_frame

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH, and CHROMIUM is not set")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser, run):
    page, requests, errors = browser.new_page(viewport={"width": 375, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)
    page.goto((run / "report.html").as_uri())
    yield page
    assert (requests, errors) == ([(run / "report.html").as_uri()], [])


def get_listed_ids(page):
    return page.locator(".found summary b").all_inner_texts()


def test_lookup_finds_row_by_id(page, run):
    drivers = pd.read_csv(run / "drivers.csv", dtype={"customer": str}).set_index("customer")
    assert drivers.loc[get_listed_ids(page)[0], "prediction"] == pytest.approx(drivers["prediction"].max(), abs=1e-5)
    page.select_option("[name=order]", "low")
    name = get_listed_ids(page)[3]
    page.fill("[name=id]", name)
    assert get_listed_ids(page) == [name]
    assert "exactly" not in page.inner_text(".status")
    assert f"lowered most by {drivers.loc[name, 'neg_1']} = " in page.inner_text(".opened")
    assert page.locator(".opened .track div").first.bounding_box()["width"] > 0


def test_lookup_filters_by_slice(page):
    page.select_option("[name=slice]", "0")
    page.click(".lookup button")
    assert len(get_listed_ids(page)) == 50
    assert is_random_segment(make_customers().set_index("customer").loc[get_listed_ids(page)]).all()


def test_page_fits_phone_and_links_resolve(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    targets = page.eval_on_selector_all("a", "links => links.map(link => link.getAttribute('href').slice(1))")
    assert len(targets) > 5
    assert all(page.evaluate("id => !!document.getElementById(id)", name) for name in targets)


def test_page_is_readable_without_javascript(browser, run):
    page = browser.new_context(java_script_enabled=False).new_page()
    page.goto((run / "report.html").as_uri())
    assert "Wrong on" in page.inner_text("main")
    assert page.locator("svg").first.is_visible()
    assert not page.locator(".controls").is_visible()


def test_actions_fit_first_screen(page):
    page.set_viewport_size({"width": 1366, "height": 650})
    box = page.locator(".answer.do").bounding_box()
    assert box["y"] + box["height"] <= 650


def test_lookup_distinguishes_filtered_absent_and_partial_ids(page, run):
    test_rows = make_customers().set_index("customer").loc[pd.read_csv(run / "drivers.csv", dtype=str)["customer"]]
    id_outside_slice = test_rows.index[~is_random_segment(test_rows)][0]
    page.fill("[name=id]", id_outside_slice[:-1])
    assert "only contain the text" in page.inner_text(".status")
    assert "whywhere explain" in page.inner_text(".status")
    page.fill("[name=id]", id_outside_slice)
    page.select_option("[name=slice]", "0")
    assert not get_listed_ids(page)
    assert "not in the slice chosen" in page.inner_text(".status")


def test_lookup_show_more_keeps_open_rows_and_focus(page):
    page.click(".found summary")
    page.focus(".lookup button")
    page.keyboard.press("Enter")
    assert page.locator(".found details[open]").count() == 1
    assert page.evaluate("document.activeElement.querySelector('b').textContent") == get_listed_ids(page)[10]


def test_lookup_restores_controls_after_back_navigation(browser, run):
    page = browser.new_page()
    page.goto((run / "report.html").as_uri())
    page.select_option("[name=order]", "low")
    page.select_option("[name=slice]", "0")
    expected_ids = get_listed_ids(page)
    page.goto((run / "summary.json").as_uri())
    page.go_back()
    page.wait_for_function(
        "id => document.querySelector('.found b').textContent === id", arg=expected_ids[0], timeout=5_000
    )
    assert page.input_value("[name=order]") == "low"
    assert get_listed_ids(page) == expected_ids


def test_page_expands_details_for_print(page):
    collapsed_table = page.query_selector(".ww details:not([open]) table")
    assert not collapsed_table.is_visible()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert collapsed_table.is_visible()


def test_tables_do_not_overflow_on_phone(page):
    page.evaluate("dispatchEvent(new Event('beforeprint'))")  # expands every details element
    assert (
        page.evaluate(
            "[...document.querySelectorAll('.scroll')].filter(box => box.scrollWidth > box.clientWidth + 1).length"
        )
        == 0
    )


def test_lookup_truncates_large_table_and_reports_it(browser, tmp_path):
    table = (
        make_normal_frame(40_000, 6)
        .round(3)
        .assign(name=[f"{number * 7919 % 100_003:05}-AB" for number in range(40_000)])
    )
    table["y"] = (table["x0"] + np.random.default_rng(1).normal(size=40_000) > 0).astype(int)

    def predict(rows):
        return 1 / (1 + np.exp(-rows[["x0", "x1", "x2", "x3"]] @ [1.7, 0.2, 0.2, 0.2]))

    lookup = ww.Study(table, "y", id="name", model=predict, neutral="mean").lookup
    html, ids_by_score = (
        lookup._repr_html_(),
        table["name"][predict(table).sort_values(ascending=False, kind="stable").index],
    )
    included_ids, complete_count = lookup.to_frame()["id"], lookup.complete["high"]
    assert len(included_ids) >= 20_000
    assert len(html) < 950_000
    assert list(included_ids[:complete_count]) == list(ids_by_score[:complete_count])
    assert ids_by_score.iloc[complete_count] != included_ids[complete_count]
    (tmp_path / "lookup.html").write_text(f"<meta charset=utf-8>{html}", encoding="utf-8")
    page = browser.new_page()
    page.goto((tmp_path / "lookup.html").as_uri())
    page.wait_for_selector(".found summary")
    assert get_listed_ids(page) == list(ids_by_score[:10])
    assert f"The first {complete_count:,} skip no row" in page.inner_text(".status")
    page.fill("[name=id]", ids_by_score.iloc[complete_count])
    assert "did not fit in this file" in page.inner_text(".status")
