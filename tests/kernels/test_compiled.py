import os
import subprocess
import sys

from sklearn.datasets import make_moons

from tlstream import MarkovSVC

FIT = """
from numba.core import event
from sklearn.datasets import make_moons
from tlstream import MarkovSVC
X, y = make_moons(900, noise=0.3, random_state=0)
X.flags.writeable = False
with event.install_recorder("numba:compile") as compilations:
    MarkovSVC().fit(X, y).predict(X)
print(len(compilations.buffer))
"""


def test_a_second_process_starts_without_compiling():
    MarkovSVC().fit(*make_moons(900, noise=0.3, random_state=0))
    second = subprocess.run([sys.executable, "-c", FIT], capture_output=True, text=True, check=True)
    assert second.stdout.strip() == "0"


def test_the_kernels_also_compile_for_a_cpu_without_wide_vectors(tmp_path):
    code = "from tlstream.kernels.kernel import Kernel; print(f'{Kernel().gram([[0.0], [1.0]])[0, 1]:.5f}')"
    env = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    generic = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, env=env)
    assert generic.stdout.strip() == "0.36788"
