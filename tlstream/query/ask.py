"""The waiting rows that are most worth a label."""

from functools import partial

import numpy as np
import pyarrow as pa

from tlstream.errors import InputError
from tlstream.store.models import unpack_learners
from tlstream.store.offers import Offers
from tlstream.store.parts import read_part
from tlstream.store.store import Manifest, Store
from tlstream.store.waiting import Log, features

MOST_ASKED = 1000
MOST_OPEN_OFFERS = 20_000
CANDIDATES = 4000
RANDOM_SHARE = 0.2


def ask(store: Store, n: int) -> pa.Table:
    """Up to `n` rows to label: the id, empty label columns, how each was `chosen`, and its features.

    One in five is chosen at random. The others are hard on purpose, so only that share counts in the score.
    """
    if not 1 <= n <= MOST_ASKED:
        raise InputError(f"n is {n}; ask for 1 to {MOST_ASKED:,} rows at a time")
    return store.read(partial(_ask, store, n), pin=False)


def _ask(store: Store, n: int, manifest: Manifest) -> pa.Table:
    if not manifest["job"]:
        raise InputError(f"{store.uri} holds a model saved from Python, which keeps no ids; call its ask method")
    model = unpack_learners(read_part(store, manifest, "model"))
    rows, labels = (Log(store, manifest["waiting"][name]) for name in ("rows", "labels"))

    def unlabelled(table: pa.Table) -> pa.Table:
        keys = table["key"].to_numpy()
        wanting = ~table["labelled"].to_numpy() & ~model.knows(keys)
        wanting[labels.find(keys, ["key"])[0]] = False
        return table.filter(wanting)

    offers = Offers(store)
    offered = [unlabelled(segment.table()) for segment in offers.refresh().segments]
    if sum(map(len, offered)) >= MOST_OPEN_OFFERS:
        recent = [table.drop_columns("picked") for table in offered]
    else:
        recent = []
        for segment in reversed(rows.segments):
            recent.append(unlabelled(segment.table()))
            if sum(map(len, recent)) >= 5 * CANDIDATES:
                break
    if not any(recent):
        raise InputError(f"no target row in {store.uri} is waiting for a label")

    # Keys are hashes: in their order the rows are shuffled, and in the same way at each call.
    candidates = _distinct(recent).slice(0, CANDIDATES)
    n = min(n, len(candidates))
    random = round(RANDOM_SHARE * n) if n < len(candidates) else n
    schema = model.schema_
    X = features(candidates, len(schema.feature_names))
    picked = random + model.ask(X[random:], n - random) if n > random else np.empty(0, int)
    places = np.r_[picked, np.arange(random)]
    is_picked = np.arange(n) < len(picked)
    # Mixed in, so that someone who labels only the top of the list still labels a fair share of random rows.
    order = np.argsort(np.r_[np.linspace(0, 1, n - random, endpoint=False), (np.arange(random) + 0.5) / max(random, 1)])
    places, is_picked = places[order], is_picked[order]

    chosen = candidates.take(places)
    try:
        offers.replace(_distinct([chosen.append_column("picked", pa.array(is_picked)), *offered]))
    except OSError as error:
        raise InputError(f"ask must note its rows in {store.uri}, and cannot write there: {error}") from None
    columns = {schema.id_name: chosen["id"], **{name: pa.nulls(n, pa.string()) for name in schema.labels}}
    columns["chosen"] = pa.array(np.where(is_picked, "informative", "random"))
    described = schema.describe(X[places])
    return pa.table(columns | {name: described[name] for name in described.column_names if name not in columns})


def _distinct(tables: list[pa.Table]) -> pa.Table:
    """The first row for each key, in the order of the keys."""
    table = pa.concat_tables(tables, promote_options="permissive")
    return table.take(np.unique(table["key"].to_numpy(), return_index=True)[1])
