"""`watch` on real Opacus loops: correct ones, faulty ones, and what it leaves behind."""

import copy
import functools
import warnings

import numpy as np
import pytest
import torch
from opacus.optimizers import DPOptimizer
from opacus.schedulers import ExponentialNoise, StepGradClip
from opacus.utils.batch_memory_manager import BatchMemoryManager
from torch import nn

import mia_audit as mia
from benchmarks._training_digits import (
    FAULTS,
    LOSS,
    SIGMA,
    cnn,
    digits,
    mlp,
    private,
    with_clipping_at,
    with_noise,
    with_one_noise,
)
from mia_audit import training
from mia_audit.errors import AuditWarning, InputError, MechanismError

pytestmark = pytest.mark.filterwarnings("ignore:Full backward hook")
GHOST = {"grad_sample_mode": "ghost"}
PER_LAYER = {"clipping": "per_layer", "max_grad_norm": [0.8, 0.6]}


def after_noise(run, change):
    """Post-process every noisy gradient in the optimizer's step hook."""

    def hook(optimizer):
        for i, p in enumerate(optimizer.params):
            p.grad = change(i, p.grad)

    run.optimizer.attach_step_hook(hook)
    return run


def clipping_by(run, clipped_sums):
    class Custom(DPOptimizer):
        def clip_and_accumulate(self):
            for p, total in zip(self.params, clipped_sums(self.grad_samples), strict=True):
                p.summed_grad = total

    run.optimizer.__class__ = Custom
    return run


def norms(parts):
    return torch.cat([g.flatten(1) for g in parts], 1).norm(dim=1) + 1e-9


def weighted(parts, factors):
    return [torch.einsum("i,i...", factors, g) for g in parts]


def top_tenth(_, grad):
    return grad * (grad.abs() >= grad.abs().quantile(0.9))


def test_a_correct_run_gets_a_bound_just_below_the_claim():
    result = private().audit(400)
    assert isinstance(result, mia.AuditResult)
    assert (result.verdict, result.findings, result.steps) == ("not refuted", {}, 400)
    assert result.claim == mia.GDP(1 / SIGMA)
    assert 0.88 / SIGMA < result.lower_bound < 1 / SIGMA
    assert result.clip_ratio == pytest.approx(1, abs=0.03)
    assert result.noise_ratio == pytest.approx(1, abs=0.02)
    assert "no proof" in str(result)


def test_correct_runs_are_seldom_accused():
    # With a true rate of 5%, four or more of 20 has probability 0.016.
    assert sum(private(seed=seed).audit(40, seed).violated for seed in range(20)) <= 3


def noise_in_the_sum():
    def sums(parts):
        clipped = weighted(parts, (1 / norms(parts)).clamp(max=1))
        return [total + SIGMA * torch.randn_like(total) for total in clipped]

    return with_noise(clipping_by(private(), sums), torch.zeros_like)


CORRECT = {
    "per-layer clipping": lambda: private(**PER_LAYER),
    "ghost clipping": lambda: private(mlp, **GHOST),
    "Adam on a CNN": lambda: private(cnn, base=torch.optim.Adam, lr=0.01, batch=16),
    "a summed loss": lambda: private(loss_reduction="sum", lr=0.002),
    "expanded weights": lambda: private(mlp, grad_sample_mode="ew", batch=16),
    "more noise": lambda: private(noise_multiplier=2 * SIGMA),
    "a smaller norm, with noise to match": lambda: private(max_grad_norm=0.3),
    "normalised gradients": lambda: clipping_by(private(), lambda g: weighted(g, 1 / norms(g))),
    "noise added while clipping": noise_in_the_sum,
    "a halved gradient": lambda: after_noise(private(), lambda i, g: g / 2),
    "a doubled gradient": lambda: after_noise(private(), lambda i, g: g * 2),
    "one tensor damped": lambda: after_noise(private(), lambda i, g: g * (0.3 if i else 1)),
    "one tensor zeroed": lambda: after_noise(private(), lambda i, g: g * (1 - i)),
    "a sparsified gradient": lambda: after_noise(private(), top_tenth),
    "a clamped gradient": lambda: after_noise(private(), lambda i, g: g.clamp(-0.02, 0.02)),
    "empty batches": lambda: private(data=digits(0, 40), batch=1),
    "full batches": lambda: private(data=digits(0, 40), batch=40),
}


@pytest.mark.parametrize("name", CORRECT)
def test_private_variants_are_not_accused(name):
    assert CORRECT[name]().audit(80).findings == {}


@pytest.mark.parametrize("name", FAULTS)
def test_common_faults_are_refuted_under_their_own_name(name):
    finding, build = FAULTS[name]
    result = build().audit(100)
    assert result.violated
    assert list(result.findings) == [finding]
    assert result.findings[finding].split()[-1] in str(result)


def every_tenth_step_bare():
    calls = iter(range(10**6))
    return with_noise(private(), lambda p: torch.randn_like(p) * (next(calls) // 2 % 10 != 9))


def embedding_run():
    def model():
        return nn.Sequential(nn.Embedding(500, 2), nn.Flatten(), nn.Linear(128, 10))

    inputs, targets = digits()
    return private(model, data=((16 * inputs).long(), targets), batch=16)


def seeded_each_time(p):
    return torch.randn(p.shape, generator=torch.Generator().manual_seed(1))


def noise_cycle():
    noise, calls = functools.cache(lambda p, _: torch.randn_like(p)), iter(range(10**6))
    return with_noise(private(), lambda p: noise(p, next(calls) // 2 % 29))


def each_tensor_at_the_norm(parts):
    return [weighted([g], (1 / norms([g])).clamp(max=1))[0] for g in parts]


RARER = {
    "no noise": ("noise", lambda: private(noise_multiplier=0.0), "none of"),
    "no noise on the bias": (
        "noise",
        lambda: with_noise(private(), lambda p: torch.randn_like(p) * (p.ndim > 1)),
        "parameter 1",
    ),
    "noise only where a sparse gradient is not zero": (
        "noise",
        lambda: with_noise(embedding_run(), lambda p: torch.randn_like(p) * (p.summed_grad != 0)),
        "parameter 0",
    ),
    "no noise in some steps": ("noise", every_tenth_step_bare, "in step 10"),
    "one noise value per tensor": (
        "fresh noise",
        lambda: with_noise(private(), lambda p: torch.randn(())),
        "not independent",
    ),
    "noise shared by rows": (
        "fresh noise",
        lambda: with_noise(private(), lambda p: torch.randn(p.shape[-1])),
        "not independent",
    ),
    "a fixed seed": ("fresh noise", lambda: with_noise(private(), seeded_each_time), "step 2"),
    "noise that repeats each epoch": ("fresh noise", noise_cycle, "step 30"),
    "clipping by value": (
        "clipping",
        lambda: clipping_by(private(), lambda parts: [g.clamp(-1, 1).sum(0) for g in parts]),
        "too loose",
    ),
    "a norm that omits the bias": (
        "clipping",
        lambda: clipping_by(private(), lambda g: weighted(g, (1 / norms(g[:1])).clamp(max=1))),
        "too loose",
    ),
    "each tensor at the whole norm": (
        "clipping",
        lambda: clipping_by(private(), each_tensor_at_the_norm),
        "too loose",
    ),
    "clipping 2% too high": ("clipping", lambda: with_clipping_at(private(), 1.02), "1.02"),
    "per-layer, too little noise": (
        "noise",
        lambda: private(**PER_LAYER, noise_multiplier=1.1),
        "Too little",
    ),
    "ghost, halved noise": ("noise", lambda: private(**GHOST, noise_multiplier=0.75), "Too little"),
    "ghost, one noise": ("fresh noise", lambda: with_one_noise(private(**GHOST)), "step 2"),
    "ghost, shuffled": ("sampling", lambda: private(**GHOST, poisson_sampling=False), "shuffled"),
}


@pytest.mark.parametrize("name", RARER)
def test_rarer_faults_are_refuted_too(name):
    finding, build, words = RARER[name]
    result = build().audit(70)
    assert list(result.findings) == [finding]
    assert words in result.findings[finding]


def test_ghost_clipping_at_a_larger_norm_is_refuted():
    run = private(**GHOST)
    run.model.max_grad_norm = 1.5  # The module clips; the optimizer's norm sets the noise.
    assert "1.5 times" in run.audit(60).findings["clipping"]


def test_a_large_noise_multiplier_is_tested_as_sharply():
    assert "noise" in private(noise_multiplier=8.0).audit(200, noise_multiplier=10).findings


def test_a_false_norm_with_noise_to_match_is_not_called_a_leak():
    result = private(max_grad_norm=2.0).audit(100)
    assert list(result.findings) == ["clipping"]
    assert "mu" not in str(result).splitlines()[0]
    assert "privacy may be intact" in " ".join(str(result).split())


def test_clipping_the_sum_does_not_read_as_a_pass():
    def sums(parts):
        totals = [g.sum(0, keepdim=True) for g in parts]
        return weighted(totals, (1 / norms(totals)).clamp(max=1))

    result = clipping_by(private(), sums).audit(60)
    assert result.verdict == "inconclusive"
    assert "batch's sum" in result.notes[0]


@pytest.mark.parametrize("stated", [SIGMA, None])
def test_a_noise_scheduler_is_a_fault_only_against_a_stated_multiplier(stated):
    run = private()
    noise = ExponentialNoise(run.optimizer, gamma=0.8)
    clip = StepGradClip(run.optimizer, step_size=1, gamma=0.9)
    with run.watch(noise_multiplier=stated, seed=0) as auditor:
        for _ in range(4):
            run.train(20)
            noise.step()
            clip.step()
    result = auditor.result()
    assert list(result.findings) == (["noise"] if stated else [])
    assert bool(stated) != any("moved between" in note for note in result.notes)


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
    assert 0.75 * stated < result.estimate_epsilon(1e-5) < stated
    with pytest.raises(InputError, match="sampling"):
        private(poisson_sampling=False).audit(20).estimate_epsilon(1e-5)


def test_results_repeat_and_survive_a_file(tmp_path):
    result = FAULTS["shuffled batches"][1]().audit(20)
    assert result.scores == FAULTS["shuffled batches"][1]().audit(20).scores
    result.save(tmp_path / "watch.mia")
    loaded = mia.load(tmp_path / "watch.mia")
    assert str(loaded) == str(copy.deepcopy(result))
    assert "not Poisson samples" in loaded.to_html()
