from tests.support import cuspect_json
from tests.trace.made import TRACES


def test_the_flame_graph_zooms_and_agrees_with_the_tables(browser, show_command):
    show_command("trace", "report", TRACES / "current")
    phases = {row[2]: row[0] for row in browser.rows(browser.table("Phase"))}
    assert browser.tip(browser.tile("front end"))[1].startswith(phases["front end"])
    browser.click(browser.tile("device_vector.h"))
    assert browser.texts("nav > *") == ["Itemised phases", "front end", "thrust/device_vector.h"]
    browser.click(browser.find(".views button", "Whole build"))
    assert f"took {browser.texts('.labels small')[0]}." in browser.texts("main > p")[0]
    assert "host compile" in browser.texts(".labels span")
    browser.search(browser.all("[data-tiles]")[0], "demo::convert")
    assert browser.texts(".labels span")[1:4] == ["front end", "demo::convert_all", "demo::convert"]


def test_tables_hold_every_row_unless_top_is_given(browser, show_command):
    headers = cuspect_json("trace", "report", TRACES / "current", "--top", 100_000)["headers"]
    show_command("trace", "report", TRACES / "current")
    table = browser.table("Header")
    assert browser.texts("output", table) == [f"1 to 15 of {len(headers):,}"]
    browser.click(browser.find("th", "Count", table))
    assert int(browser.rows(table)[0][2]) == max(header["occurrences"] for header in headers)
    browser.search(table, "thrust/device_vector.h")
    assert [row[-1] for row in browser.rows(table)] == ["thrust/device_vector.h"]
    show_command("trace", "report", TRACES / "current", "--top", 2)
    assert len(browser.rows(browser.table("Header"))) == 2
    assert "--top" not in " ".join(browser.texts("main > p"))


def test_why_shows_its_chains(browser, show_command):
    show_command("trace", "report", TRACES / "current", "--why", "demo::convert")
    assert browser.texts("pre")[0].splitlines()[1:] == ["  > demo::convert_all", "  > demo::convert"]


def test_a_diff_shows_before_and_after(browser, show_command):
    assert show_command("trace", "diff", TRACES / "baseline", TRACES / "current").returncode == 1
    assert browser.texts("p.error")[0].startswith("1 confirmed regression")
    row = [name.endswith("tuples.cu") for name in browser.texts(".ytick")].index(True)
    before, after = (browser.texts(".bartext", side)[row] for side in browser.all(".trace.bars"))
    assert (before, after.split()) == ("8,123", ["9,245", "+13.8%"])
    browser.click(browser.find(".views button", "Work by template"))
    assert "demo::convert" in browser.texts(".ytick")[:2]
    units = browser.table("Work change")
    browser.search(units, "tuples")
    assert browser.rows(units)[0][:3] == ["+1,122", "8,123", "9,245"]
