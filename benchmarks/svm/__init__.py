"""`MarkovSVC` beside scikit-learn's `SVC`, Intel's extension and two approximations (docs/svm.md)."""

from threadpoolctl import threadpool_limits


def run(data):
    from benchmarks.svm import binary, business, large, streams

    with threadpool_limits(1):
        for part in (binary, business, large, streams):
            part.run(data)
