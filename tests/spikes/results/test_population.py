from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import respona
from respona import UserError
from respona.cli import main
from tests.spikes.helpers import bump, draw, random_events


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Six mice with two sessions each. Only units of area B answer the tone, and only in the wild type."""
    rng, folder, sessions = np.random.default_rng(0), tmp_path_factory.mktemp("mice"), []
    for number in range(12):
        times, genotype = random_events(rng, 80, 100), ["wild", "knockout"][number // 6]
        sizes = [(1.2, 1.5 * (unit >= 2 and genotype == "wild")) for unit in range(4)]
        spikes = [draw(rng, 100, 10, [(times[::2], a * bump(0.1)), (times[1::2], b * bump(0.1))]) for a, b in sizes]
        table = pd.DataFrame({"unit": np.arange(4).repeat([*map(len, spikes)]), "time": np.concatenate(spikes)})
        table.to_csv(folder / f"spikes{number}.csv", index=False)
        pd.DataFrame({"time": times, "type": ["light", "tone"] * 40}).to_csv(
            folder / f"events{number}.csv", index=False
        )
        sessions.append((f"day{number}", f"spikes{number}.csv", f"events{number}.csv", f"m{number // 2}", genotype))
    pd.DataFrame(sessions, columns=["session", "spikes", "events", "Mouse ID", "genotype"]).to_csv(
        folder / "sessions.csv", index=False
    )
    pd.DataFrame({"unit": range(4), "area": list("AABB")}).to_csv(folder / "units.csv", index=False)
    model = {"bin": 0.1, "window": (0, 0.6), "amplitudes": "fixed", "compare": "light,tone", "report": False}
    respona.spikes.fit(sessions=folder / "sessions.csv", units=folder / "units.csv", out=folder / "run", **model)
    return folder / "run"


def with_sessions(result, change):
    return replace(result, records=[replace(part, session=change(part.session)) for part in result.records])


def test_the_runs_tables_are_plain_means_of_its_other_tables(run):
    units, contributions, kernels, fractions, means = (
        pd.read_csv(run / f"{name}.csv")
        for name in ("units", "contributions", "kernels", "population_fractions", "population_kernels")
    )
    assert list(fractions["by"].unique()) == ["all", "genotype", "area"] and set(fractions["resampled"]) == {"animals"}
    for by in ("genotype", "area"):
        shares = contributions.merge(units[["unit", by]]).groupby([by, "term"])["encodes"].mean()
        np.testing.assert_allclose(fractions.set_index(["group", "term"])["fraction"][shares.index], shares)
        changes = kernels.merge(units[["unit", by]]).groupby([by, "kernel", "lag"])["change"].mean()
        np.testing.assert_allclose(
            means.set_index(["group", "kernel", "lag"])["change"][changes.index], changes, atol=1e-7
        )


def test_what_differs_between_genotypes_is_found_and_nothing_else(run):
    population = respona.load(run).population("Genotype")
    found = population.comparisons[population.comparisons["differs"]]
    assert {"tone", "light - tone"} == set(found["term"]) and (found.query("term == 'tone'")["difference"] < 0).all()
    assert "tone is higher in wild than in knockout" in population.summary and "the 6 animals" in population.summary
    contrast = population.contrasts.query("group == 'knockout'")
    assert contrast["differs"].all() and contrast["low"].max() > 0.3 and contrast["animals"].eq(3).all()


def test_the_command_writes_what_python_gives_and_never_replaces_a_fit(run, tmp_path, capsys):
    assert main(["spikes", "population", str(run), "--by", "area", "--out", str(tmp_path / "out")]) == 0
    population = respona.load(run).population(by="area")
    assert population.summary in capsys.readouterr().out and len(population.tables) == 5
    for name, table in population.tables.items():
        np.testing.assert_allclose(pd.read_csv(tmp_path / "out" / name)["low"], table["low"], atol=1e-8)
    assert "Saravanan" in (tmp_path / "out/report.html").read_text("utf-8")
    with pytest.raises(UserError, match="holds a fit"):
        respona.spikes.population(run, out=run, overwrite=True)


def test_genotypes_are_not_compared_until_the_animals_are_named(run):
    result = with_sessions(respona.load(run), lambda own: {"tag": own["mouse id"], "genotype": own["genotype"]})
    unnamed = result.population(["genotype", "area"])
    assert set(unnamed.comparisons["by"]) == {"area"} and "--animal COLUMN" in unnamed.summary
    named = result.population("genotype", animal="tag").comparisons
    pd.testing.assert_frame_equal(named, respona.load(run).population("genotype").comparisons)
    assert set(result.population("genotype", animal="").comparisons["resampled"]) == {"sessions"}


def test_one_animal_is_no_sample_of_its_group(run):
    result = with_sessions(respona.load(run), lambda own: own | {"treated": str(own["mouse id"] == "m0")})
    population = result.population("treated")
    assert population.comparisons["p_value"].isna().all() and "one animal gets no interval" in population.summary
    assert population.fractions.groupby("group")["low"].count().to_dict() == {"False": 4, "True": 0, "all": 4}
    alone = replace(result, records=result.records[:2]).population("area")
    assert "hold for this one animal" in alone.summary and set(alone.kernels["resampled"]) == {"sessions"}
    assert "this one session" in result.parts[0].population().summary


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda own: own | {"subject": own["genotype"]}, "may each name the animal"),
        (lambda own: {} if own["mouse id"] == "m0" else own, "does not name the animal of 8 units"),
        (lambda own: own | {"mouse id": own["mouse id"].replace("m1", "M0")}, "only in letter case"),
    ],
)
def test_animals_in_doubt_are_refused_but_cost_no_fit(run, change, message):
    result = with_sessions(respona.load(run), change)
    with pytest.raises(UserError, match=message):
        result.population()
    assert "The population was not analysed" in result.summary


def test_an_unknown_column_is_named_beside_the_known(run):
    with pytest.raises(UserError, match=r"no column 'depth', only .*'area'"):
        respona.load(run).population("depth")
