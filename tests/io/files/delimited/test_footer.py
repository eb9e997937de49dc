import pytest

from tlstream.io.files import lines, text
from tlstream.io.files.open import open_files

ROWS = 300
TABLE = "shop,units,price,good\n" + "".join(f"s{n % 7},{n % 10},{n % 4}.5,{n % 2}\n" for n in range(ROWS))


@pytest.mark.parametrize(
    "footer",
    [
        "Total,1350,600,150\n",
        "GRAND TOTAL:,12,,",
        'Gesamt,"1,350",600.0,150\n',
        ",1350,600,\n",
        "\nTotal,1350,600,\nAverage,4.5,2,\n,,,\nSource: own count,,,\n",
        "合計,1350,600,150\nExported on Monday\n",
    ],
)
@pytest.mark.parametrize("chunk", [2**21, 3500])
def test_totals_and_notes_below_a_table_are_rejects_and_not_rows(contents, monkeypatch, footer, chunk):
    monkeypatch.setattr(lines, "CHUNK_BYTES", chunk)
    rows, rejects = contents(TABLE + footer)
    assert rows == contents(TABLE)[0]
    assert len(rejects) == sum(bool(line.strip(",")) for line in footer.splitlines())


@pytest.mark.parametrize(
    "last",
    [
        "s1,900,800,1\n",
        "Total Energies,1,2.5,0\n",
        "average,1,2.5,0\n",
        "total,1,2.5,0\ns1,1,2.5,0\ntotal,2,1.5,1\n",
        "s9,,,\n",
    ],
)
def test_a_last_row_that_only_resembles_a_footer_is_a_row(contents, last):
    rows, rejects = contents(TABLE + last)
    assert (len(rows), rejects) == (ROWS + last.count("\n"), [])


@pytest.mark.parametrize("scanned", [2**28, 3000])
def test_totals_are_not_in_the_sample(tmp_path, monkeypatch, scanned):
    monkeypatch.setattr(text, "_SCANNED_BYTES", scanned)
    monkeypatch.setattr(text, "_WINDOWS", 4)
    monkeypatch.setattr(text, "_WINDOW_BYTES", 128)
    (path := tmp_path / "sales.csv").write_text(TABLE + "Summe,1350,600,150\n")
    assert set(open_files(str(path))[0].sample(1000)["good"].to_pylist()) == {"0", "1"}
