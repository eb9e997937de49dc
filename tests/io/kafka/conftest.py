import time

import pytest


@pytest.fixture
def drain():
    """Poll a reader until it is finished, or until `rows` have come, and return its blocks."""

    def drain(reader, rows=None):
        blocks, deadline = [], time.monotonic() + 60
        while not reader.finished and (rows is None or sum(len(block.table) for block in blocks) < rows):
            assert time.monotonic() < deadline, reader.trouble()
            blocks += reader.poll(0.05)
        return blocks

    return drain


@pytest.fixture
def opened():
    """Open a reader on a topic, to be closed after the test."""
    readers = []

    def opened(topic, progress=None, lane=0, lanes=1, follow=False, earlier=None):
        mark = topic.mark(earlier, progress or {})
        readers.append(topic.reader(progress or {}, lane, lanes, mark, follow=follow))
        return readers[-1]

    yield opened
    for reader in readers:
        reader.close()
