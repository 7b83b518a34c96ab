"""What a volume rule makes of a series of counts."""

import pytest

import year_of_feeds
from ruleroute.checks.baseline import Baseline, Count
from ruleroute.diagnostics import Diagnostics
from ruleroute.rules.file.paths import as_rules
from ruleroute.rules.file.reader import read_rulebook


def failures(counts, accept_on=(), **settings):
    """The days on which it fails."""
    rules = as_rules({"tables": {"t": {"rules": [{"volume": settings}]}}})
    baseline = Baseline(read_rulebook(rules, None, Diagnostics()).sketch.tables[0].batch_rules[0].batch)
    failed = []
    for day, rows in enumerate(counts):
        place = 0 if settings.get("same") == "day" else day % 7
        fails = bool(baseline.judge(round(rows), place, "days").fails)
        failed += [day] * fails
        baseline.add(Count(round(rows), place, fails, is_accepted=day in accept_on))
    return failed


@pytest.mark.parametrize(("same", "first"), [("day", 19), ("weekday", 21)])
def test_a_fall_of_four_percent_a_day_fails_and_goes_on_failing(same, first):
    failed = failures([1000 * 0.96**day for day in range(35)], same=same)
    assert (failed[0] <= first, failed) == (True, list(range(failed[0], 35)))


def test_only_drift_sees_a_slow_fall_and_growth_is_none():
    fall = [1000] * 56 + [1000 * 0.994**day for day in range(100)]
    assert failures(fall)[0] in range(56 + 45, 56 + 60)
    assert failures(fall, drift="off") == failures([1000 * 2 ** (day / 365) for day in range(365)]) == []
    assert failures([1000 * 1.012**day for day in range(120)], band="70%", drift="25%") != []


@pytest.mark.parametrize("same", ["day", "weekday"])
@pytest.mark.parametrize("level", [0, 400, 2000])
def test_a_lasting_level_fails_until_it_is_accepted(same, level):
    counts = [1000] * 28 + [level] * 200 + [1000]
    assert failures(counts, same=same) == list(range(28, 228))
    assert failures(counts, accept_on=[30], same=same) == [28, 29, 30, 228]
    assert failures(counts, accept_on=[28], same=same) == [28, 228]


def test_a_level_at_the_edge_of_the_band_does_not_fail_and_pass_by_turns():
    counts = [1000] * 28 + [680, 690, 720, 680, 730, 740, 1000]
    assert failures(counts) == list(range(28, 34))
    assert failures(counts, band="30%") == [28, 29, 31]


def test_a_new_level_of_one_weekday_leaves_the_others_alone():
    counts = [300 if day >= 28 and day % 7 == 0 else 1000 for day in range(70)]
    assert failures(counts, accept_on=[28]) == [28]


def test_a_noisy_feed_gets_a_wider_band_unless_one_is_written():
    counts = [*[880, 1000, 1130] * 10, 1360, 2000]
    assert (failures(counts, same="day"), failures(counts, same="day", band="30%")) == ([31], [30, 31])


@pytest.mark.parametrize("feeds", [6, pytest.param(120, marks=pytest.mark.slow)])
def test_a_year_of_feeds(feeds):
    score = year_of_feeds.Score()
    for feed in map(year_of_feeds.feed, range(feeds)):
        score.add(feed, year_of_feeds.play(feed))
    assert (score.share_caught >= 0.95, score.false_alerts.total() <= feeds) == (True, True), str(score)


@pytest.mark.parametrize("same", ["day", "weekday"])
def test_the_older_level_is_right_after_a_slow_fall_but_not_after_growth(same):
    growth = [100 + 0.75 * day for day in range(112)]
    assert failures([*growth, *[100] * 30], same=same) == list(range(112, 142))
    fall = [1000] * 56 + [1000 * 0.99**day for day in range(60)]
    assert failures([*fall, *[1000] * 30], same=same)[-1] == len(fall) - 1


def test_accepting_rows_on_an_empty_weekday_leaves_the_others_watched():
    assert failures([*([100] * 6 + [0]) * 4, *[100] * 6, 5, 1, 900, 100], accept_on=[34]) == [34, 35, 36]


def test_the_day_after_a_new_level_is_held_to_that_level():
    assert failures([1000] * 28 + [500, 280], accept_on=[28], band="30%") == [28, 29]
