from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from scipy.optimize import minimize

from tlstream.methods.moments import ClassMoments
from tlstream.methods.mpm import Planes, rounds

problems = settings(derandomize=True, deadline=None, max_examples=25)
seeds, transfers = st.integers(0, 10_000), st.sampled_from([0, 1e-3, 0.3, 1, 10, 1e3])


def moments(means, covariances=0.0, count=1.0):
    built = ClassMoments(len(means[0]), range(len(means)))
    built.counts[:], built.means[:], built.covariances[:] = count, means, covariances
    return built


def problem(seed, width=4, classes=2):
    rng = np.random.default_rng(seed)
    means, roots = rng.normal(size=(classes, width)), rng.normal(size=(classes, width, width + 2))
    return moments(means, roots @ roots.mT / width), moments(means + rng.normal(0, 0.5, means.shape))


def generic_minimum(target, source, transfer):
    """BFGS on the constraint's null space, with τ smoothed less and less."""
    m, gaps = target.means[0] - target.means[1], target.means - source.means
    basis, free = null_space(m[None]), np.zeros(len(m) - 1)

    def objective(free, smooth):
        a = m / (m @ m) + basis @ free
        forms = [*target.covariances, transfer**2 * gaps.T @ gaps]
        roots = [np.sqrt(a @ target.covariances[0] @ a), np.sqrt(a @ target.covariances[1] @ a)]
        roots.append(np.hypot(transfer * np.linalg.norm(gaps @ a), smooth))
        return sum(roots), basis.T @ sum(form @ a / root for form, root in zip(forms, roots, strict=True))

    for smooth in 10.0 ** -np.arange(9):
        free = minimize(objective, free, args=(smooth,), jac=True, options={"gtol": 1e-10}).x
    return objective(free, 1e-300)[0]


@pytest.mark.parametrize(
    ("transfer", "a", "b", "alpha"),
    [
        (0, (0.426, 0.148), -0.0103, 0.5972),
        (1, (0.4466, 0.1067), -0.0223, 0.5374),
        (10, (0.4625, 0.0749), -5e-4, 0.2357),
    ],
)
def test_the_worked_example(transfer, a, b, alpha):
    target = moments([[1, 1], [-1, 0]], [[[1, 0.3], [0.3, 0.5]], [[0.6, -0.2], [-0.2, 1.5]]])
    planes = Planes([0, 1], target, moments([[1.2, 0.4], [-0.9, 0.5]]), transfer=transfer)
    assert_allclose([*planes.normals[0], *planes.offsets, *planes.alpha], [*a, b, alpha], atol=6e-5)


@problems
@given(seeds, transfers, st.integers(2, 6))
def test_the_objective_never_rises_and_ends_at_a_generic_solvers_minimum(seed, transfer, width):
    target, source = problem(seed, width)
    steps = rounds(target.means[0] - target.means[1], *target.covariances, target.means - source.means, transfer)
    trace = np.array([sum(spread) for _, spread in islice(steps, 15)])
    assert (np.diff(trace) <= 1e-9 * trace[1:]).all()
    reached = Planes([0, 1], target, source, transfer=transfer).spreads.sum()
    assert reached == pytest.approx(generic_minimum(target, source, transfer), rel=1e-6)


def test_no_transfer_or_no_gap_gives_the_plain_machine():
    target, source = problem(0)
    plain = Planes([0, 1], target)
    assert plain.spreads.sum() == pytest.approx(generic_minimum(target, target, 0), rel=1e-8)
    assert_allclose(Planes([0, 1], target, source, transfer=0).normals, plain.normals, rtol=1e-8)
    assert_allclose(Planes([0, 1], target, target, transfer=100).normals, plain.normals, rtol=1e-8)


@problems
@given(seeds, st.floats(0, 1), st.integers(1, 5))
def test_the_constraint_holds_both_offsets_agree_and_alpha_and_tau_fall_with_lambda(seed, eta, width):
    target, source = problem(seed, width)
    path = []
    for transfer in (0, 0.01, 0.1, 1, 10, 100):
        planes = Planes([0, 1], target, source, transfer=transfer, eta=eta, tol=1e-14)
        a = planes.normals[0]
        sigma_x, sigma_y = np.sqrt(target.covariances @ a @ a)
        tau = np.linalg.norm((target.means - source.means) @ a)
        kappa = 1 / (sigma_x + sigma_y + transfer * tau)
        assert a @ (target.means[0] - target.means[1]) == pytest.approx(1)
        assert planes.offsets[0] == pytest.approx(a @ target.means[1] + kappa * (sigma_y + (1 - eta) * transfer * tau))
        assert planes.alpha[0] == pytest.approx(kappa**2 / (1 + kappa**2))
        path.append((planes.alpha[0], tau))
    assert (np.diff(path, axis=0) <= 1e-6).all()


def test_shrinkage_mixes_the_two_sides_moments_by_their_rows():
    (target, _), (source, _) = problem(1), problem(2)
    mixed = moments(0.25 * target.means + 0.75 * source.means, 0.25 * target.covariances + 0.75 * source.covariances)
    assert_allclose(Planes([0, 1], target, source, shrinkage=3).normals, Planes([0, 1], mixed).normals, rtol=1e-7)


def test_a_class_that_the_target_lacks_takes_the_sources_moments_and_one_that_both_lack_never_wins():
    source, _ = problem(3)
    planes = Planes([0, 7, 1], ClassMoments(4), source, transfer=1)
    assert_allclose(planes.normals[1], Planes([0, 1], source).normals[0])
    assert planes.logits(source.means).argmax(axis=1).tolist() == [0, 2]
    assert planes.alpha[[0, 2]].tolist() == [0, 0]


def test_refitting_one_class_equals_starting_again():
    target, source = problem(4, classes=4)
    planes = Planes(range(4), target, source, transfer=1)
    before = planes.normals
    target.update(np.ones((1, 4)), np.array([2]))
    planes.refit(target, source, changed=[2])
    assert_allclose(planes.normals, Planes(range(4), target, source, transfer=1).normals, rtol=1e-8)
    assert not np.allclose(planes.normals, before)


@problems
@given(seed=seeds, transfer=transfers)
def test_rough_refits_after_each_row_stay_near_the_optimum(seed, transfer):
    (target, source), rng = problem(seed, classes=3), np.random.default_rng(seed)
    planes = Planes(range(3), target, source, transfer=transfer, tol=0.01)
    for label in rng.integers(3, size=12):
        target.update(target.means[label] + rng.normal(size=(1, 4)), np.array([label]))
        planes.refit(target, source, changed=[label])
    least = Planes(range(3), target, source, transfer=transfer).spreads.sum(axis=1)
    assert_allclose(planes.spreads.sum(axis=1), least, rtol=0.03)


@pytest.mark.parametrize("transfer", [0, 1, 1e3])
def test_one_row_a_class_and_a_constant_column_need_no_ridge(transfer):
    rows = np.array([[0.0, 1, 5, 2], [2, 0, 5, 1]])
    source = moments(rows + np.array([0.1, 0, 0, 0.3]))
    planes = Planes([0, 1], ClassMoments(4).update(rows, np.arange(2)), source, transfer=transfer)
    assert planes.logits(rows).argmax(axis=1).tolist() == [0, 1]
