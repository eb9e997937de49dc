import asyncio

import pytest

from tlstream import InputError
from tlstream.serving.api.batching import Batcher
from tlstream.serving.served import Served, as_records
from tlstream.tables.frames import to_arrow


def together(served, records):
    async def ask():
        batcher = Batcher()
        return await asyncio.gather(*(batcher.answer(served, each, None) for each in records), return_exceptions=True)

    return asyncio.run(ask())


def test_requests_that_arrive_together_share_a_call_and_get_what_they_would_alone(model, rows, monkeypatch):
    served, records = Served(1, model), rows.to_pylist()
    for number, record in enumerate(records):
        record |= {"id": [number, None, 2.5][number % 3], "width": [record["width"], 1, None, -2.0][number % 4]}
    alone = [as_records(served.answer(to_arrow([record])))[0] for record in records]
    calls, predict = [], type(model).predict_proba
    monkeypatch.setattr(type(model), "predict_proba", lambda self, X: calls.append(len(X)) or predict(self, X))
    assert together(served, records) == [pytest.approx(answer, abs=5e-4) for answer in alone]
    assert calls == [len(records)]


def test_a_bad_request_fails_alone_and_is_called_row_zero(model, rows):
    good = rows.to_pylist()[0]
    records = [good, good | {"depth": 1e300}, good | {"depth": "deep"}, {"widht": 1.0}, good | {"id": 2**63 + 1}, good]
    first, huge, text, misspelt, named, last = together(Served(1, model), records)
    assert first == last and first["id"] == "0" and named["id"] == str(2**63 + 1)
    assert all(isinstance(error, InputError) and str(error).startswith("row 0") for error in (huge, text))
    assert "no column 'width'" in str(misspelt)


def test_a_request_that_is_cancelled_leaves_the_rest_of_its_batch_answered(model, rows):
    served, records = Served(1, model), rows.to_pylist()[:3]

    async def ask():
        batcher = Batcher()
        first, *others = (asyncio.create_task(batcher.answer(served, record, None)) for record in records)
        await asyncio.sleep(0)
        first.cancel()
        return [*await asyncio.gather(*others), await batcher.answer(served, records[0], None)]

    assert asyncio.run(ask()) == [as_records(served.answer([record]))[0] for record in (*records[1:], records[0])]
