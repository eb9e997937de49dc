"""Many rows and many classes."""

from benchmarks.figures import publish, table
from benchmarks.svm.contenders import faster, ours, peer, peers
from benchmarks.svm.sets import HARDEST, MULTICLASS, load

PEER_ROWS = 50_000  # twice as many take it three minutes


def run(data):
    rows = []
    for name in sorted(MULTICLASS.keys() - HARDEST):
        work = load(name, data)
        us, (plain, intel) = ours(work), peers(work)
        best = faster(plain, intel)
        rows.append(_row(f"{name}, {len(set(work.y))} classes", us, plain.seconds, intel, best))
    work = load("covtype", data)
    intel = peer("sklearnex", work.first(PEER_ROWS))
    label = f"covtype: {len(work.y):,} rows for us, {PEER_ROWS:,} for the peer"
    rows.append(_row(label, ours(work), "not run", intel, intel))
    header = ["Set", "MarkovSVC, s", "scikit-learn, s", "sklearnex, s", "Fit", "Our error %", "Peer's error %"]
    publish("svm-large", table(header, rows))


def _row(label, us, plain, intel, best):
    return [
        label,
        us.seconds,
        plain,
        intel.seconds,
        f"{best.fit / us.fit:.1f}x",
        f"{us.error:.2f}",
        f"{best.error:.2f}",
    ]
