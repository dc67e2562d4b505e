import pytest

from gpuclust.backends.cuda.card import read_card
from tests.support import cards


def read(monkeypatch, card, **changed):
    runtime = pytest.importorskip("cupy").cuda.runtime
    numbered = {getattr(runtime, f"cudaDevAttr{k}"): v for k, v in (cards.attributes(card) | changed).items()}
    monkeypatch.setattr(runtime, "deviceGetAttribute", lambda attribute, device: numbered[attribute])
    monkeypatch.setattr(runtime, "getDeviceProperties", lambda device: cards.properties(card))
    return read_card.__wrapped__(0)


@pytest.mark.parametrize("card", cards.CARDS.values(), ids=cards.CARDS)
def test_a_card_is_read_from_its_attributes(monkeypatch, card):
    assert read(monkeypatch, card) == card


def test_a_device_that_reports_no_clocks_still_has_rates(monkeypatch):
    card = read(monkeypatch, cards.T4, ClockRate=0, MemoryClockRate=0, SingleToDoublePrecisionPerfRatio=0)
    assert min(card.float64_rate, card.tensor_rate, card.bandwidth) > 0


@pytest.mark.parametrize(
    ("card", "teraflops"),
    [
        (cards.T4, (0.254, 8.1, 32.5)),  # half of its 65, as on a GeForce card of the same capability
        (cards.RTX_3060, (0.199, 12.7, 25.5)),
        (cards.RTX_4090, (1.29, 82.6, 165)),
        (cards.H100, (33.5, 66.9, 1070)),
    ],
    ids=cards.CARDS,
)
def test_rates_are_the_published_ones(card, teraflops):
    rates = card.float64_rate, card.float32_rate, card.tensor_rate
    assert [2 * rate / 1e12 for rate in rates] == pytest.approx(teraflops, rel=0.01)
