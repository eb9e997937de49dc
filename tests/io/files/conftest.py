import pytest

from tlstream.io.files.open import ReadOptions, open_files


@pytest.fixture(scope="session")
def blocks():
    """Every block of one lane of a file."""

    def read(file, progress=None, lane=0, lanes=1, mark=None):
        reader = file.reader(progress or {}, lane, lanes, mark or file.mark(None, {}), follow=False)
        found = []
        while not reader.finished:
            found += reader.poll(0)
        return found

    return read


@pytest.fixture(scope="session")
def contents(blocks, tmp_path_factory):
    """What a file with this text holds: its rows by line, and the lines of its rejects."""
    folder = tmp_path_factory.mktemp("text")

    def read(text, name="data.csv", **options):
        (path := folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        found = blocks(*open_files(str(path), ReadOptions(**options)))
        rows = {int(line): row for b in found for line, row in zip(b.positions, b.table.to_pylist(), strict=True)}
        return rows, [reject.position for block in found for reject in block.rejects]

    return read
