import math

import pytest

from mos_monitor.dispersion import Speedometer
from mos_monitor.rating import mean_opinion_score
from mos_monitor.settings import MeterSettings
from mos_monitor.smoothing import Smoothed

NAN = math.nan


@pytest.mark.parametrize(
    ("figures", "score"),
    [
        *(
            ((ms, NAN, NAN), s)
            for ms, s in [(62, 5), (62.3, 5), (63, 4), (126, 3), (188, 2), (251, 1)]
        ),
        *(((NAN, loss, NAN), s) for loss, s in [(0, 5), (0.01, 5), (0.6, 3), (1, 1), (100, 1)]),
        *(((NAN, NAN, mbps), s) for mbps, s in [(1, 1), (13, 2), (30, 3), (40, 4), (51, 5)]),
        ((100, 0, 30), 4),
        ((NAN, NAN, NAN), 1),
    ],
)
def test_the_papers_table_with_no_gaps(figures, score):
    assert mean_opinion_score(*figures) == score


def test_smoothing_goes_by_elapsed_time():
    smoothed = Smoothed(2.0)
    for second in range(100):
        smoothed.add(10, second)
    smoothed.add(20, 102)
    assert smoothed.value == pytest.approx(10 + 10 * (1 - math.exp(-3 / 2)))


def test_one_lost_probe_is_never_bad_and_is_soon_forgotten():
    loss, scores = Smoothed(MeterSettings().loss_smoothing_time), []
    for probe in range(600):
        loss.add(float(probe == 400), probe / 10)
        scores.append(mean_opinion_score(NAN, 100 * loss.value, NAN))
    assert (min(scores), scores[-1]) == (2, 5)


def test_speed_ignores_the_senders_own_pauses_and_then_sends_shorter_trains():
    meter = Speedometer(2.0)
    meter.read([0, 896, 1792, 50_000, 50_896, None, 52_700], rtt=0.05, delay=0, now=0)
    assert (meter.mbps, meter.length) == (pytest.approx(10), 5)
    meter.read([0, 49_000], rtt=0.05, delay=0, now=5)
    assert (meter.mbps, meter.length) == (pytest.approx(10), 2)


def test_speed_follows_a_link_that_has_slowed():
    meter = Speedometer(2.0)
    for second, gap in enumerate([896] * 5 + [8960] * 20):
        meter.read([gap * index for index in range(meter.length)], rtt=0.005, delay=0, now=second)
    assert (meter.mbps, meter.length) == (pytest.approx(1, rel=0.01), 3)


def test_one_whole_train_shows_that_the_link_has_slowed():
    meter = Speedometer(2.0)
    for second, gap in enumerate([100] * 5 + [4480]):
        meter.read(
            [gap * index for index in range(meter.length)], rtt=0.26, delay=0, now=5 * second
        )
    assert meter.mbps == pytest.approx(2, rel=0.1)


def test_a_busy_receiver_does_not_change_the_speed():
    meter, due = Speedometer(3.0), [896 * index for index in range(10)]
    meter.read(due, rtt=0.04, delay=0.009, now=0)
    for second, wakes in enumerate([9000, 3000, 7500, 9000, 9000, 2000], 1):
        first = [0] if second % 2 else []
        late = [max(at, wakes + 20 * n) for n, at in enumerate(due)][len(first) : meter.length]
        meter.read(first + late, rtt=0.04, delay=0.01, now=5 * second)
        assert meter.mbps == pytest.approx(10, rel=0.05)
