"""Rerun each paper's experiment on public data. Every draw is seeded, so only the times change between runs."""

from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.papers import cbcmatmhks, kmm_svr, m_isvm, tl_mpm


def run(data: Path) -> None:
    with threadpool_limits(1):
        for paper in (tl_mpm, kmm_svr, cbcmatmhks, m_isvm):
            paper.run(data)
