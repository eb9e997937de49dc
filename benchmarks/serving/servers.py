"""The servers that are compared. Each runs in a process of its own, and gives its port."""

import multiprocessing
import re
import subprocess
import sys
from contextlib import contextmanager
from datetime import datetime
from operator import itemgetter

import lightgbm
import numpy as np
import orjson
import pyarrow as pa
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from starlette.routing import Route

from tlstream.serving.server import listen, web_server
from tlstream.serving.service import SMALL_BODY

TLSTREAM = [sys.executable, "-m", "tlstream"]
TREES = 200


@contextmanager
def serving(store, *options):
    command = [*TLSTREAM, "serve", store, "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield int(re.search(r"http://127\.0\.0\.1:(\d+)", server.stderr.readline())[1])
        finally:
            server.terminate()


@contextmanager
def serving_peer(source):
    with listen("127.0.0.1", 0, None) as listener:
        server = multiprocessing.get_context("spawn").Process(target=peer, args=(source, listener))
        server.start()
        port = listener.getsockname()[1]
    try:
        yield port
    finally:
        server.terminate()
        server.join()


class PeerEncoder:
    """What a user would write for a booster: the numbers, each date's parts, and last a code for each category."""

    def __init__(self, table):
        self.dates = [field.name for field in table.schema if pa.types.is_timestamp(field.type)]
        self.codes = {
            name: {word: code for code, word in enumerate(column.drop_null().unique().to_pylist())}
            for name, column in zip(table.column_names, table.columns, strict=True)
            if pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
        }
        self.numbers = itemgetter(*(name for name in table.column_names if name not in {*self.dates, *self.codes}))

    def __call__(self, records):
        return np.array(list(map(self._row if self.dates or self.codes else self.numbers, records)), float)

    def _row(self, record):
        row = list(self.numbers(record))
        for name in self.dates:
            moment = datetime.fromisoformat(record[name]).timetuple()
            row += moment.tm_wday, moment.tm_hour, moment.tm_yday
        return row + [codes.get(record[name]) for name, codes in self.codes.items()]


def peer(source, listener):
    """The least that serves a booster, by its quickest call: it checks no field and keeps no metrics."""
    features = source.drop(["label"])
    encode = PeerEncoder(features)
    X = encode(orjson.loads(orjson.dumps(features.to_pylist())))
    categories = list(range(X.shape[1] - len(encode.codes), X.shape[1]))
    fitted = lightgbm.LGBMClassifier(n_estimators=TREES, verbose=-1)
    fitted.fit(X, source["label"].to_numpy(), categorical_feature=categories)
    booster, classes = fitted.booster_, fitted.classes_.tolist()

    def answer(body):
        chances = booster.predict(encode(orjson.loads(body)), num_threads=1)
        answers = [{"prediction": classes[chance > 0.5], "probability": chance} for chance in chances.tolist()]
        return Response(orjson.dumps({"version": 1, "predictions": answers}), media_type="application/json")

    async def predict(request):
        body = await request.body()
        return answer(body) if len(body) <= SMALL_BODY else await run_in_threadpool(answer, body)

    web_server(lambda: Starlette(routes=[Route("/predict", predict, methods=["POST"])])).run([listener])
