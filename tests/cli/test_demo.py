def test_demo_tells_the_broken_mean_from_the_correct_one(cli, tmp_path):
    run = cli("demo --out shown --json")
    assert run.status == 0
    results = run.json
    assert results["correct"]["verdict"] == "not refuted"
    assert results["broken"]["verdict"] == "violated"
    most, least = (results[f"{end}_exposed"]["empirical_advantage"] for end in ("most", "least"))
    assert most > least
    assert "Violated" in (tmp_path / "shown" / "index.html").read_text(encoding="utf-8")
    assert len(list((tmp_path / "shown").glob("*.png"))) == 5
    table = results["sweep"]["table"]
    for key in ("n", "noise", "subsample", "target"):
        measured = [row["empirical_advantage"] for row in table if row["over"] == key]
        assert max(measured) - min(measured) > 0.4
