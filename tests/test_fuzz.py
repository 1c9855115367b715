import pytest

from fastknn import Index, _runtime
from tests import fuzz


@pytest.fixture(autouse=True)
def restore_settings(monkeypatch, force):
    monkeypatch.setattr(_runtime, "engine", _runtime.engine)
    force(None)


def test_a_short_run_passes(capsys):
    assert fuzz.fuzz(seed=0, n_queries=1500) == 0, capsys.readouterr().out


def test_it_notices_a_wrong_neighbour(monkeypatch):
    query = Index.query
    monkeypatch.setattr(Index, "query", lambda *arguments: (query(*arguments)[0], query(*arguments)[1] ^ 1))
    cases = (fuzz.draw_case(0, number) for number in range(1000))
    with pytest.raises(AssertionError):
        fuzz.check(next(case for case in cases if (case.mode, case.metric) == ("query", "euclidean")))
