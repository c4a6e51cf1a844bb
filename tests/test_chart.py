"""The README's chart."""

from xml.etree import ElementTree

import pytest

from bench import chart, harness
from bench.__main__ import find_suites


def test_bars_are_logarithmic_and_text_is_escaped():
    rows = [chart.Row("eig", "n < 4", "A & B", ratio) for ratio in (10, 100, 0.1)]
    svg = ElementTree.fromstring(chart.draw("<card>", rows))
    assert {"<card>", "n < 4", "A & B", "100×", "0.1×"} <= {text.text for text in svg.findall("{*}text")}
    x, width = ([float(bar.get(name)) for bar in svg.findall("{*}rect[@class='bar']")] for name in ("x", "width"))
    assert width == pytest.approx([width[0], 2 * width[0], width[0]], abs=0.2)
    assert x == pytest.approx([x[0], x[0], x[0] - width[0]], abs=0.2)


def test_only_right_results_are_drawn(monkeypatch):
    monkeypatch.setattr(harness, "measure", lambda time_and_error: time_and_error)
    headline = chart.Headline("eig", "4", "eig", "one", {name: name.upper() for name in ("wrong", "fast", "slow")})
    peers = {"wrong": (1, 21), "fast": (6, 0), "slow": (8, 0)}
    assert chart.measure_row(headline, harness.Case((2, 0), peers)) == ("eig", "one", "FAST", 3)
    with pytest.raises(SystemExit, match="wrong"):
        chart.measure_row(headline, harness.Case((2, 21), peers))


def test_the_headlines_are_of_existing_suites():
    assert {line.suite for lines in chart.HEADLINES.values() for line in lines} <= find_suites().keys()
