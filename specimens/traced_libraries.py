"""Unchanged diffprivlib, OpenDP and PipelineDP code, for `trace`.

Each function of `CASES` imports its library, and yields a name, a mechanism, a game, a claim and
the kind of finding that is expected, or None for a correct release.
"""

import functools

import numpy as np

import mia_audit as mia

PURE, APPROXIMATE, PAGES = mia.DP(1.0), mia.DP(1.0, 1e-5), ["a", "b", "c"]


def visits_search():
    rng = np.random.default_rng(0)
    columns = rng.integers(150, size=300), rng.choice(PAGES, 300), rng.uniform(0, 5, 300).round(1)
    visits = list(zip(*(column.tolist() for column in columns), strict=True))
    options = {"relation": "add-remove", "bounds": (0, 5), "user": 0, "outside": False}
    return mia.neighbours.search(visits, **options)


def _search(base, relation="add-remove"):
    return mia.neighbours.search(base, relation=relation, bounds=(0, 1), outside=False)


def diffprivlib_cases():
    from diffprivlib import mechanisms, models, tools

    rng = np.random.default_rng(0)
    x, y = rng.random((30, 2)), rng.random(30)
    labelled = x, (y > 0.5).astype(int)

    def regression(data):
        options = {"bounds_X": (0, 1), "bounds_y": (0, 1), "fit_intercept": False}
        return models.LinearRegression(epsilon=1.0, **options).fit(*data)

    def clusters(data):
        return models.KMeans(2, epsilon=1.0, bounds=(0, 1)).fit(data)

    def classifier(data):
        return models.LogisticRegression(epsilon=1.0, data_norm=1.5).fit(*data)

    def summary(data):
        options = {"epsilon": 0.25, "bounds": (0, 1)}
        return [tool(data, **options) for tool in (tools.mean, tools.var, tools.sum, tools.median)]

    def histogram(data):
        return tools.histogram(data, epsilon=1.0, bins=5, range=(0, 1))

    def by_hand(data):
        options = {"epsilon": 0.25, "sensitivity": 1}
        counts = np.histogram(data, 3, (0, 1))[0].tolist()
        return (
            mechanisms.Laplace(**options).randomise(data.sum()),
            mechanisms.Geometric(**options).randomise(len(data)),
            mechanisms.GaussianAnalytic(delta=1e-5, **options).randomise((data**2).sum()),
            mechanisms.Exponential(utility=counts, **options).randomise(),
        )

    def own_bounds(data):
        return tools.mean(data, epsilon=1.0, bounds=(data.min(), data.max()))

    yield "`LinearRegression`", regression, _search((x, y)), PURE, "sensitivity"
    yield "`KMeans`", clusters, _search(x), PURE, "output"
    game = mia.neighbours.search(labelled, relation="add-remove", bounds={"X": (0, 1)})
    yield "`LogisticRegression`", classifier, game, PURE, "branch"
    yield "bounds from the data", own_bounds, _search(y, "replace"), PURE, "scale"
    yield "four tools", summary, _search(y, "replace"), PURE, None
    yield "a histogram", histogram, _search(y), PURE, None
    yield "four mechanisms", by_hand, _search(y), APPROXIMATE, None


def opendp_cases():
    import opendp.prelude as dp

    dp.enable_features("contrib")
    words = dp.vector_domain(dp.atom_domain(T=str)), dp.symmetric_distance()
    floats = dp.vector_domain(dp.atom_domain(T=float, nan=False)), dp.symmetric_distance()
    counts = words >> dp.t.then_count_by_categories(PAGES) >> dp.m.then_laplace(2.0)
    keys = words >> dp.t.then_count_by() >> dp.m.then_laplace_threshold(2.0, 28)
    normal = dp.m.make_gaussian(
        dp.atom_domain(T=float, nan=False), dp.absolute_distance(T=float), 1.0
    )

    def pages(rows, measurement, most):
        kept = {}
        for person, page, _ in rows:
            kept.setdefault(person, []).append(page)
        return measurement([page for own in kept.values() for page in own[:most]])

    def context(data):
        compositor = dp.Context.compositor(
            data=data.tolist(),
            privacy_unit=dp.unit_of(contributions=1),
            privacy_loss=dp.loss_of(epsilon=1.0),
            domain=floats[0],
            split_evenly_over=2,
        )
        count = compositor.query().count().laplace(2.0).release()
        return count, compositor.query().clamp((0.0, 1.0)).sum().laplace(2.001).release()

    def own_bounds(data):
        top = float(data.max(initial=0.5))
        total = floats >> dp.t.then_clamp((0.0, top)) >> dp.t.then_sum()
        return (total >> dp.m.then_laplace(1.001 * top))(data.tolist())

    values = _search(np.random.default_rng(0).random(30))
    for name, measurement, most, claim, kind in (
        ("no contribution bound", counts, None, PURE, "budget"),
        ("counts", counts, 2, PURE, None),
        ("thresholded keys", keys, 2, APPROXIMATE, None),
    ):
        mechanism = functools.partial(pages, measurement=measurement, most=most)
        yield name, mechanism, visits_search(), claim, kind
    yield "bounds from the data", own_bounds, values, PURE, "scale"
    yield "a Context", context, values, PURE, None
    yield "a Gaussian sum", lambda data: normal(float(data.sum())), values, mia.ZCDP(0.5), None


def pipeline_dp_cases():
    import pipeline_dp as dp

    def aggregate(rows, public=PAGES, bounded=True, metrics=("COUNT", "SUM"), **options):
        accountant = dp.NaiveBudgetAccountant(total_epsilon=1.0, total_delta=1e-5)
        parameters = dp.AggregateParams(
            metrics=[getattr(dp.Metrics, name) for name in metrics],
            max_partitions_contributed=2,
            max_contributions_per_partition=2,
            min_value=0,
            max_value=5,
            contribution_bounds_already_enforced=not bounded,
            **options,
        )
        extractors = dp.DataExtractors(
            privacy_id_extractor=(lambda row: row[0]) if bounded else None,
            partition_extractor=lambda row: row[1],
            value_extractor=lambda row: row[2],
        )
        public = sorted({row[1] for row in rows}) if public == "own" else public
        engine = dp.DPEngine(accountant, dp.LocalBackend())
        result = engine.aggregate(rows, parameters, extractors, public_partitions=public)
        accountant.compute_budgets()
        return dict(result)

    gaussian = {"noise_kind": dp.NoiseKind.GAUSSIAN}
    thresholded = {"metrics": ["PRIVACY_ID_COUNT"], "post_aggregation_thresholding": True}
    for name, options, kind in (
        ("no contribution bound", {"bounded": False}, "sensitivity"),
        ("keys from the data", {"public": "own"}, "branch"),
        ("public keys", {}, None),
        ("private keys", {"public": None}, None),
        ("Gaussian mean and variance", {"metrics": ["MEAN", "VARIANCE"], **gaussian}, None),
        ("thresholded counts", {"public": None, **thresholded, **gaussian}, None),
    ):
        yield name, functools.partial(aggregate, **options), visits_search(), APPROXIMATE, kind


CASES = {"diffprivlib": diffprivlib_cases, "opendp": opendp_cases, "pipeline_dp": pipeline_dp_cases}
