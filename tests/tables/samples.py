"""Small tables, and their schemas."""

import numpy as np
import pyarrow as pa

from tlstream.tables.schema import Roles, infer_schema

N = 60
LABEL = Roles(label=("label",))


def table(**columns):
    rng = np.random.default_rng(len(columns))
    return pa.table(
        {"x": rng.normal(size=N), **columns, **({} if "label" in columns else {"label": [0, 1] * (N // 2)})}
    )


def schema_of(source, target=None, **roles):
    return infer_schema(Roles(**{"label": ("label",)} | roles), [source], [] if target is None else [target])
