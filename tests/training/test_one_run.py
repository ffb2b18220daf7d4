"""The one-run audit of a final model."""

import functools

import numpy as np
import pytest
import torch
from torch import nn

import mia_audit as mia
from mia_audit import training
from mia_audit.errors import InputError, MechanismError
from specimens.training_digits import LOSS, digits, dp_sgd, logistic, mlp, plain_sgd

DATA = digits(0, 200)


def audit(train, claim=None, model=logistic, **options):
    torch.manual_seed(0)
    options = {"seed": 0, "canaries": 100} | options
    return training.audit_model(train, model(), LOSS, DATA, claim or mia.DP(0.5, 1e-5), **options)


def test_plain_training_is_refuted_and_chosen_canaries_show_more(tmp_path):
    chosen, random = (
        audit(plain_sgd, model=lambda: mlp(32), canaries=300, choose=how)
        for how in ("mahalanobis", "random")
    )
    assert chosen.violated
    assert chosen.epsilon_lower > random.epsilon_lower
    chosen.save(tmp_path / "model.mia")
    loaded = mia.load(tmp_path / "model.mia")
    assert str(loaded) == str(chosen)
    assert "Violated" in loaded.to_html()


def test_dp_sgd_is_not_refuted_and_the_result_says_how_little_that_means():
    result = audit(functools.partial(dp_sgd, sigma=20.0, steps=10))
    assert result.verdict == "not refuted"
    assert "misses most faults" in str(result)


def test_training_that_ignores_the_data_is_seldom_accused():
    def ignore(model, inputs, targets):
        nn.init.normal_(model.weight)

    runs = [audit(ignore, mia.DP(0), seed=seed, choose="random") for seed in range(30)]
    assert sum(run.violated for run in runs) <= 4  # At a rate of 5%, more has probability 0.016.


def test_a_seed_repeats_the_run_and_the_users_model_is_untouched():
    model = logistic()
    before = model.weight.clone()
    a, b = (audit(plain_sgd, mia.GDP(0.1), lambda: model, canaries=40) for _ in range(2))
    np.testing.assert_array_equal(a.scores.scores, b.scores.scores)
    assert torch.equal(model.weight, before)


def test_tokens_and_batch_norm():
    model = nn.Sequential(nn.Embedding(50, 8), nn.Flatten(), nn.BatchNorm1d(64), logistic())
    data = np.random.default_rng(0).integers(50, size=(60, 8)), np.arange(60) % 10
    result = training.audit_model(plain_sgd, model, LOSS, data, mia.DP(0.5), canaries=100, seed=0)
    assert result.violated


def test_a_model_of_another_shape_is_attacked_through_its_loss():
    def build_anew(_, inputs, targets):
        plain_sgd(model := mlp(32), inputs, targets)
        return model

    result = audit(build_anew, mia.DP(0.1))
    assert result.violated
    assert "only its losses" in result.notes[0]


def diverge(model, inputs, targets):
    nn.init.constant_(model.weight, np.nan)


@pytest.mark.parametrize(
    ("train", "options", "error", "words"),
    [
        (lambda *_: None, {}, MechanismError, "did not train"),
        (lambda *_: 0.3, {}, MechanismError, "returned a float"),
        (diverge, {}, MechanismError, "diverged"),
        (plain_sgd, {"claim": mia.ZCDP(1)}, InputError, "zCDP"),
        (plain_sgd, {"claim": mia.DP(1, relation="replace")}, InputError, "relation"),
        (plain_sgd, {"candidates": digits(0, 50)}, InputError, "Lower canaries"),
    ],
)
def test_errors_name_the_cause(train, options, error, words):
    with pytest.raises(error, match=words):
        audit(train, choose="random", **options)


def audited(model, data, claim=None, **options):
    options = {"canaries": 30, "seed": 0, **options}
    return training.audit_model(plain_sgd, model, LOSS, data, claim or mia.DP(1), **options)


def test_candidates_that_are_trained_on_anyway_are_never_canaries():
    with pytest.raises(InputError, match="100 of the 100 candidates are also in `data`"):
        audited(logistic(), digits(0, 100), candidates=digits(0, 100))
    assert (
        "10 of the 60" in audited(logistic(), digits(0, 100), candidates=digits(90, 150)).notes[0]
    )


def test_too_few_canaries_are_called_that():
    assert "Raise `canaries`" in " ".join(
        str(audited(logistic(), digits(0, 50), mia.DP(8))).split()
    )


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_the_older_weight_norm_and_sparse_embeddings():
    inputs, targets = digits(0, 50)
    embedded = torch.nn.Sequential(
        torch.nn.Embedding(20, 2, sparse=True), torch.nn.Flatten(), torch.nn.Linear(128, 10)
    )
    normed = torch.nn.utils.weight_norm(logistic())
    for model, x in ((normed, inputs), (embedded, (16 * inputs).long())):
        LOSS(model(x[:1]), targets[:1]).backward()
        plain = torch.cat([p.grad.to_dense().flatten() for p in model.parameters()])
        torch.testing.assert_close(
            training.FederatedStep(model, LOSS).updates((x, targets))[0], plain
        )
        assert audited(model, (x, targets)).rounds == 30
