"""The federated step, the ranking and the game, against plain autograd and dense algebra."""

import copy

import numpy as np
import pytest
import torch
from sklearn.covariance import ledoit_wolf_shrinkage
from torch import nn

import mia_audit as mia
from mia_audit import training
from mia_audit.errors import AuditWarning, CheckpointError, InputError
from mia_audit.training import FederatedStep
from mia_audit.training._federated import _geometry, _step
from specimens.training_digits import LOSS, cnn, digits, logistic, mlp, private

REFERENCE, POPULATION, CANDIDATES = digits(0, 700), digits(700, 1700), digits(1700)
quiet = pytest.mark.filterwarnings("ignore:The prediction misses")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def flat(model):
    return nn.utils.parameters_to_vector(p for p in model.parameters() if p.requires_grad).detach()


def descend(model, inputs, targets, steps=1):
    model = copy.deepcopy(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(steps):
        optimizer.zero_grad()
        LOSS(model(inputs), targets).backward()
        optimizer.step()
    return model


def leakage(step, canary, **options):
    options = {"n": 64, "rounds": 300, "seed": 0, "reference": REFERENCE} | options
    return training.step_leakage(step, POPULATION, canary, **options)


def candidate(position):
    return CANDIDATES[0][position], CANDIDATES[1][position]


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head = nn.GRU(8, 6, batch_first=True), nn.Linear(6, 10)

    def forward(self, inputs):
        sign = 1 if inputs.sum() >= 0 else -1
        return sign * self.head(self.cell(inputs.view(-1, 8, 8))[0][:, -1])


def frozen():
    model = mlp(8)
    model[0].requires_grad_(False)
    return model


def batch_norm():
    return nn.Sequential(nn.Linear(64, 8), nn.BatchNorm1d(8), nn.Linear(8, 10))


@pytest.mark.parametrize("build", [logistic, cnn, Recurrent, frozen, lambda: batch_norm().eval()])
def test_an_epoch_is_plain_sgd(build):
    model = build()
    path = FederatedStep(model, LOSS, batch_size=6)(digits(0, 10), np.random.default_rng(0))
    first = descend(model, *digits(0, 6))
    expected = [flat(model), flat(first), flat(descend(first, *digits(6, 10)))]
    torch.testing.assert_close(path, torch.stack(expected))


def test_local_steps_are_federated_averaging():
    model, (inputs, targets) = mlp(8), digits(0, 12)
    clients = inputs.view(3, 4, 64), targets.view(3, 4)
    path = FederatedStep(model, LOSS, local_steps=3, grouped=True)(clients, None)
    local = [flat(descend(model, x, y, steps=3)) for x, y in zip(*clients, strict=True)]
    torch.testing.assert_close(path[1], torch.stack(local).mean(0))


def test_clipping_covers_all_layers_though_only_some_are_seen():
    model = mlp(8)
    whole = FederatedStep(model, LOSS, max_grad_norm=0.1).updates(digits(0, 5))
    last = FederatedStep(model, LOSS, max_grad_norm=0.1, layers=["2"]).updates(digits(0, 5))
    torch.testing.assert_close(whole.norm(dim=1), torch.full((5,), 0.1))
    torch.testing.assert_close(last, whole[:, -90:])


@pytest.mark.parametrize(("claimed", "verdict"), [(2.0, "not refuted"), (0.7, "violated")])
def test_the_step_is_a_mechanism_that_audit_can_run(claimed, verdict):
    model = nn.Linear(1, 1, bias=False)
    step = FederatedStep(model, nn.L1Loss(), max_grad_norm=1.0, noise_multiplier=1.0)

    def last(path):
        return float(path[1, 0])

    pair = mia.Pair(*(([[5.0]], [[y]]) for y in (-99.0, 99.0)), relation="custom")
    result = mia.audit(step, pair, mia.GDP(claimed), score=last, rounds=600, seed=0)
    assert result.verdict == verdict


@pytest.mark.parametrize("rows", [60, 300])
@pytest.mark.parametrize("noise", [0.0, 0.5])
def test_distances_match_dense_algebra(rows, noise):
    step = FederatedStep(frozen(), LOSS, max_grad_norm=1.0, noise_multiplier=noise)
    known = step.updates(digits(0, rows)).double().numpy()
    covariance = np.cov(known.T, bias=True)
    ridge = ledoit_wolf_shrinkage(known) * np.trace(covariance) / 90 + noise**2 / 16
    offsets = step.updates(CANDIDATES).double().numpy() - known.mean(0)
    weights = np.linalg.solve(covariance + ridge * np.eye(90), offsets.T)
    ranking = training.rank_canaries(step, digits(0, rows), CANDIDATES, n=16)
    assert ranking["mahalanobis"].is_monotonic_decreasing
    expected = np.sqrt(np.einsum("ij,ji->i", offsets, weights))
    np.testing.assert_allclose(ranking["mahalanobis"].sort_index(), expected, rtol=1e-5)


def test_a_reference_in_blocks_gives_the_same_answers(monkeypatch):
    engine = _step.engine_of(FederatedStep(cnn(), LOSS))

    def answers():
        geometry = _geometry.Geometry(_geometry.Updates(engine, engine.start, digits(0, 100)), 0.01)
        _, weights, found = geometry.attack(
            _geometry.Updates(engine, engine.start, digits(100, 120))
        )
        return weights.double().numpy(), found.squared_distance, found.variance

    whole = answers()
    monkeypatch.setattr(_geometry, "_BLOCK_CELLS", 30 * engine.width)
    monkeypatch.setattr(_geometry, "_DOUBLE_CELLS", 0)
    monkeypatch.setattr(_step, "_CHUNK_CELLS", 7 * engine.width)
    for found, expected in zip(answers(), whole, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


@quiet
def test_higher_ranks_leak_more_and_beat_the_scalar_product():
    step = FederatedStep(logistic(), LOSS)
    ranking = training.rank_canaries(step, REFERENCE, CANDIDATES, n=64)
    top, last = (leakage(step, candidate(i)) for i in ranking.index[[0, -1]])
    assert top.auc.low > last.auc.high
    assert last.auc.low > last.baseline_auc.high > 0.5
    assert top.predicted_auc == pytest.approx(ranking["auc"].iloc[0])
    assert last.auc == pytest.approx(last.predicted_auc, abs=0.09)


@pytest.mark.parametrize("subsample", [1.0, 0.5])
def test_a_dirac_canary_on_an_idle_weight_leaks_what_the_noise_allows(subsample):
    options = {"max_grad_norm": 1.0, "noise_multiplier": 0.7, "subsample": subsample}
    step = FederatedStep(logistic(), LOSS, **options)
    canaries = 50 * training.gradient_canaries(step, 650, seed=0)
    ranking = training.rank_canaries(step, REFERENCE, canaries, n=16)
    np.testing.assert_allclose(ranking["norm"], 1, rtol=1e-5)
    found = leakage(step, canaries[ranking.index[0]], n=16, rounds=800)
    exact = mia.theory.auc(subsample / 0.7**2, subsample=subsample)
    assert found.predicted_auc == pytest.approx(exact, abs=0.01)
    assert found.auc == pytest.approx(exact, abs=0.05)


@quiet
def test_an_epoch_is_measured_and_predicted_per_step(tmp_path):
    step = FederatedStep(frozen(), LOSS, batch_size=16)
    found = leakage(step, candidate(0), n=48, refresh=2, rounds=200, reference=digits(0, 200))
    table = found.table
    assert list(table["step"]) == [1, 2, 3]
    np.testing.assert_allclose(table["empirical"], table["predicted"], atol=0.15)
    assert 0.5 < found.predicted_auc < table["predicted"].min()
    found.save(tmp_path / "steps.mia")
    loaded = mia.load(tmp_path / "steps.mia")
    assert str(loaded) == str(found)
    assert loaded.table.equals(table)
    assert "data:image/png" in loaded.to_html()


@quiet
def test_workers_and_checkpoints_change_nothing(tmp_path):
    options = {"max_grad_norm": 1.0, "noise_multiplier": 0.2}
    step = FederatedStep(logistic(), LOSS, **options)
    alone = leakage(step, candidate(0), rounds=40, checkpoint=tmp_path)
    assert leakage(step, candidate(0), rounds=40, n_jobs=2).scores == alone.scores
    assert leakage(step, candidate(0), rounds=40, checkpoint=tmp_path).scores == alone.scores
    other = FederatedStep(logistic(), LOSS, **options)
    with pytest.raises(CheckpointError, match="weights"):
        leakage(other, candidate(0), rounds=40, checkpoint=tmp_path)


def test_a_reference_unlike_the_population_is_flagged():
    unlike = REFERENCE[0] * 0.05, REFERENCE[1]
    with pytest.warns(AuditWarning, match="trust the measurement"):
        leakage(FederatedStep(logistic(), LOSS), candidate(0), reference=unlike, rounds=100)


def test_random_canaries_have_the_asked_norm():
    rows = training.gradient_canaries(FederatedStep(cnn(), LOSS), 4, kind="random", norm=3, seed=0)
    torch.testing.assert_close(rows @ rows.T, 9 * torch.eye(4), atol=0.6, rtol=0)


def test_dropout_is_not_dropped_in_silence():
    with pytest.warns(AuditWarning, match="dropout"):
        FederatedStep(nn.Sequential(nn.Dropout(), logistic()), LOSS)


def rank(candidates=CANDIDATES, reference=REFERENCE, loss=LOSS, n=8):
    return training.rank_canaries(FederatedStep(logistic(), loss), reference, candidates, n=n)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: FederatedStep(batch_norm(), LOSS), "BatchNorm1d.*model.eval"),
        (lambda: FederatedStep(logistic().requires_grad_(False), LOSS), "frozen"),
        (lambda: FederatedStep(frozen(), LOSS, layers=["0"]), "2.weight, 2.bias"),
        (lambda: FederatedStep(logistic(), LOSS, noise_multiplier=1), "max_grad_norm"),
        (lambda: FederatedStep(private().model, LOSS), "Opacus"),
        (lambda: rank(loss=lambda out, y: LOSS(out, y) / 0), "NaN or infinite gradient"),
        (lambda: rank((CANDIDATES[0] / 0, CANDIDATES[1])), "candidates holds NaN"),
        (lambda: rank((CANDIDATES[0], CANDIDATES[1] + 10)), "no gradient for one client"),
        (lambda: rank((CANDIDATES[0], CANDIDATES[1][:5])), "one target for each"),
        (lambda: rank(CANDIDATES[0]), "pair"),
        (lambda: rank(reference=digits(0, 2)), "at least 3"),
        (lambda: rank(reference=(torch.zeros(5, 64), [1] * 5)), "same gradient"),
        (lambda: rank(n=None), "Pass n"),
        (lambda: leakage(FederatedStep(logistic(), LOSS, batch_size=10), candidate(0)), "multiple"),
        (lambda: leakage(FederatedStep(logistic(), LOSS), digits(0, 2)), "must agree"),
    ],
)
def test_bad_input_names_the_cause(call, words):
    with pytest.raises(InputError, match=words):
        call()
