"""`watch` inside different training loops: what it supports, refuses and leaves behind."""

import copy
import dataclasses
import io
import warnings

import numpy as np
import pytest
import torch
from opacus.optimizers import DPOptimizer
from opacus.utils.batch_memory_manager import BatchMemoryManager
from torch import nn

import mia_audit as mia
from mia_audit import training
from mia_audit.errors import AuditWarning, InputError, MechanismError
from specimens.training_digits import (
    FAULTS,
    GHOST,
    LOSS,
    PER_LAYER,
    SIGMA,
    digits,
    mlp,
    private,
    with_clipping_at,
    with_noise,
)

pytestmark = pytest.mark.filterwarnings("ignore:Full backward hook")


@pytest.mark.parametrize("options", [{}, PER_LAYER, GHOST])
@pytest.mark.parametrize("sigma", [SIGMA, SIGMA / 2])
def test_batch_memory_manager(options, sigma):
    run = private(**options, noise_multiplier=sigma)
    manager = BatchMemoryManager(
        data_loader=run.loader, max_physical_batch_size=40, optimizer=run.optimizer
    )
    with manager as loader, run.watch(noise_multiplier=SIGMA, seed=0) as auditor:
        run.train(121, loader)
    result = auditor.result()
    assert list(result.findings) == ([] if sigma == SIGMA else ["noise"])
    assert 50 < result.steps < 65
    assert result.noise_ratio == pytest.approx(sigma / SIGMA, rel=0.05)


def test_gradient_accumulation_closures_and_steps_by_hand():
    run = private(poisson_sampling=False)
    optimizer = run.optimizer

    def backward():
        optimizer.zero_grad()
        for inputs, targets in (digits(0, 20), digits(20, 50)):
            LOSS(run.model(inputs), targets).backward()

    with training.watch(optimizer, seed=0) as auditor:
        for _ in range(30):
            optimizer.step(backward)
            backward()
            optimizer.clip_and_accumulate()
            optimizer.add_noise()
            optimizer.scale_grad()
            optimizer.original_optimizer.step()
    result = auditor.result()
    assert (result.steps, result.findings) == (60, {})
    assert (result.clip_ratio, result.noise_ratio) == pytest.approx((1, 1), abs=0.06)


@pytest.mark.parametrize("options", [{}, PER_LAYER, GHOST])
def test_watching_leaves_training_as_it_was(options):
    plain = private(**options)
    plain.train(20)
    watched = private(**options)
    watched.audit(20)
    for a, b in zip(plain.model.parameters(), watched.model.parameters(), strict=True):
        torch.testing.assert_close(a, b, atol=1e-5, rtol=0)


def test_unclipped_canaries_do_not_wreck_the_model():
    run = with_clipping_at(private(), np.inf)
    run.audit(50)
    assert max(p.abs().max() for p in run.model.parameters()) < 1


@pytest.mark.parametrize("options", [{}, GHOST])
def test_leaving_by_an_exception_restores_everything(options):
    run = private(**options)
    torch.optim.lr_scheduler.StepLR(run.optimizer, 5)  # It wraps `step` too.
    objects = run.optimizer, run.optimizer.original_optimizer, run.model, run.loader.batch_sampler

    def methods():
        return [(type(o), {k: v for k, v in vars(o).items() if callable(v)}) for o in objects]

    def fail(_):
        raise KeyError

    run.optimizer.attach_step_hook(fail)
    before = methods()
    with pytest.raises(KeyError), run.watch():
        run.train(1)
    assert methods() == before
    run.optimizer.attach_step_hook(None)
    run.train(2)


def test_changes_made_inside_the_watch_are_seen_and_kept(monkeypatch):
    run = private()
    with run.watch(seed=0) as auditor:
        scheduler = torch.optim.lr_scheduler.StepLR(run.optimizer, 5)
        monkeypatch.setattr(
            DPOptimizer,
            "clip_and_accumulate",
            lambda self: [setattr(p, "summed_grad", p.grad_sample.sum(0)) for p in self.params],
        )
        run.train(20)
    run.train(3)
    scheduler.step()
    assert (auditor.result().steps, list(auditor.result().findings)) == (20, ["clipping"])


def test_opacus_still_notices_a_missing_zero_grad():
    run = private(poisson_sampling=False)
    with training.watch(run.optimizer):
        run.train(1)
        assert len(run.optimizer.params[0].grad_sample) == 64
        with pytest.raises(ValueError, match="haven't been cleared"):
            run.optimizer.step()


def test_frozen_layers_work_but_may_not_change():
    model = mlp(16)
    model[0].requires_grad_(False)
    run = private(model)
    assert run.audit(30).verdict == "not refuted"
    with run.watch(), pytest.raises(InputError, match="parameters changed"):  # noqa: PT012
        model[2].bias.requires_grad_(False)
        run.train(1)


@pytest.mark.parametrize("options", [{}, GHOST])
def test_non_finite_gradients_are_reported(options):
    run = private(**options)
    with run.watch(seed=0) as auditor:
        run.train(10)
        run.optimizer.params[0].data[0, 0] = np.nan
        with pytest.warns(AuditWarning, match="NaN"):
            run.train(3)
    assert auditor.result().steps == 10
    assert "3 step(s) had NaN" in str(auditor.result())


def test_no_noise_on_an_empty_batch_is_refuted():
    run = private(data=digits(0, 40), batch=2)
    with_noise(run, lambda p: torch.randn_like(p) * bool(len(p.grad_sample)))
    assert "Too little noise" in run.audit(80).findings["noise"]


def test_steps_that_bypass_opacus_are_errors():
    run = private()
    with run.watch(), pytest.raises(MechanismError, match="stepped directly"):
        run.optimizer.original_optimizer.step()
    with run.watch(), pytest.raises(MechanismError, match="no per-example gradient"):
        run.optimizer.step()
    ghost = private(**GHOST)
    with ghost.watch(), pytest.raises(MechanismError, match="Clipping was skipped"):  # noqa: PT012
        ghost.criterion = LOSS
        ghost.train(1)


def test_what_cannot_be_watched_is_refused_by_name():
    adaptive = private(
        clipping="adaptive",
        target_unclipped_quantile=0.5,
        clipbound_learning_rate=0.2,
        max_clipbound=10,
        min_clipbound=0.1,
        unclipped_num_std=2.0,
    )
    run, ghost = private(), private(**GHOST)
    for optimizer, options, words in [
        (adaptive.optimizer, {}, "AdaClipDPOptimizer"),
        (run.optimizer.original_optimizer, {}, "got SGD"),
        (ghost.optimizer, {}, "criterion"),
        (ghost.optimizer, {"criterion": ghost.criterion}, "examples="),
        (run.optimizer, {"criterion": LOSS}, "ghost clipping only"),
        (run.optimizer, {"noise_multiplier": 0}, "claims no privacy"),
        (run.optimizer, {"max_grad_norm": [1.0]}, "each of the 2"),
        (run.optimizer, {"loader": [digits(0, 5)]}, "cannot see the batches"),
    ]:
        with pytest.raises(InputError, match=words):
            training.watch(optimizer, **options)
    with run.watch() as auditor, pytest.raises(InputError, match="already"), run.watch():
        pass
    with pytest.raises(InputError, match="No step was tested"):
        auditor.result()


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_precisions(dtype):
    inputs, targets = digits()
    run = private(nn.Linear(64, 10, dtype=dtype), data=(inputs.to(dtype), targets))
    assert run.audit(60).findings == {}


def test_a_few_steps_are_inconclusive():
    assert private().audit(1).verdict == "inconclusive"


def test_the_composed_epsilon_approaches_the_accountants():
    from opacus.accountants import PRVAccountant

    result = private().audit(200)
    accountant = PRVAccountant()
    accountant.history = [(SIGMA, 1 / 29, 200)]
    with warnings.catch_warnings(action="ignore"):
        stated = accountant.get_epsilon(1e-5)
    estimate = result.estimate_epsilon(1e-5)
    assert 0.85 * stated < estimate.low < stated < estimate.high < 1.15 * stated
    rare = dataclasses.replace(result, sample_rate=1e-4, steps=100_000, claim=mia.GDP(0.5))
    assert rare.estimate_epsilon(1e-5) == pytest.approx(0.063, abs=0.006)
    with pytest.raises(InputError, match="sampling"):
        private(poisson_sampling=False).audit(20).estimate_epsilon(1e-5)


def test_results_repeat_and_survive_a_file(tmp_path):
    result = FAULTS["shuffled batches"][1]().audit(20)
    assert result.scores == FAULTS["shuffled batches"][1]().audit(20).scores
    result.save(tmp_path / "watch.mia")
    loaded = mia.load(tmp_path / "watch.mia")
    assert str(loaded) == str(copy.deepcopy(result))
    assert "not Poisson samples" in loaded.to_html()


def test_a_watched_loader_can_be_saved():
    run, file = private(), io.BytesIO()
    kind = type(run.loader.batch_sampler)
    with run.watch():
        torch.save(run.loader, file)
    assert type(torch.load(io.BytesIO(file.getvalue()), weights_only=False).batch_sampler) is kind


@pytest.mark.parametrize("sigma", [SIGMA, SIGMA / 2])
def test_ghost_clipping_of_sequences(sigma):
    tokens = (16 * digits(0, 320)[0]).long()
    data = tokens[:, :5], tokens[:, 5:10]
    model = nn.Sequential(nn.Embedding(20, 4), nn.Linear(4, 20))
    run = private(model, data=data, batch=8, noise_multiplier=sigma, **GHOST)
    with run.watch(noise_multiplier=SIGMA, examples=data, seed=0) as auditor:
        for inputs, targets in run.loader:
            run.optimizer.zero_grad()
            logits = run.model(inputs)
            run.criterion(logits.flatten(0, 1), targets.flatten(), shape=logits.shape).backward()
            run.optimizer.step()
    assert list(auditor.result().findings) == ([] if sigma == SIGMA else ["noise"])
