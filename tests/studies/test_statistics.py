"""Contrasts and ANOVA, against pingouin and statsmodels."""

import numpy as np
import pandas as pd
import pingouin
import pytest
from statsmodels.stats.multitest import multipletests

from fera_pipeline.core.statistics import adjust_holm
from fera_pipeline.studies.contrasts import list_comparisons, tabulate_anova, tabulate_contrasts
from fera_pipeline.studies.options import StudyOptions
from tests.studies.support import summarize_scores


def make_table(is_within, labels=("AU04", "AU12"), participant_count=12):
    """A table by participant, in which the three conditions differ in mean and in variance."""
    generator = np.random.default_rng(1)
    levels = [labels, range(participant_count), range(3)]
    table = pd.MultiIndex.from_product(levels, names=["label", "person", "level"]).to_frame(False)
    noise = generator.normal(size=len(table)) * (1 + table["level"])
    names = table["person"] if is_within else 3 * table["person"] + table["level"]
    return table.assign(
        participant=names.astype(str),
        condition=np.array(list("abc"))[table["level"]],
        scene="all",
        mean=(table["person"] / 5 + table["level"] + noise).round(6),
    )


def run_tests(table, primary=()):
    main, _ = list_comparisons(table, StudyOptions())
    return tabulate_contrasts(main, primary), tabulate_anova(main, primary)


@pytest.mark.parametrize("is_within", [True, False])
def test_contrasts_and_anova_equal_pingouin(is_within):
    table = make_table(is_within).drop(index=4)
    contrasts, anova = run_tests(table, ["AU12"])
    assert len(contrasts) == 6
    for row in contrasts.itertuples():
        wide = table[table["label"] == row.label].pivot(index="participant", columns="condition")
        pair = wide["mean"][[row.condition_a, row.condition_b]]
        a, b = (values.dropna() for _, values in (pair.dropna() if is_within else pair).items())
        expected = pingouin.ttest(a, b, paired=is_within, correction=True).iloc[0]
        ranks = (pingouin.wilcoxon if is_within else pingouin.mwu)(a, b).iloc[0]
        size = pingouin.compute_effsize(*((a - b, 0) if is_within else (a, b, False, "hedges")))
        actual = [row.t_statistic, row.df, row.p_value, row.rank_p_value, row.effect_size]
        assert actual == pytest.approx([*expected[["T", "dof", "p_val"]], ranks["p_val"], size])
        assert [row.ci_low, row.ci_high] == pytest.approx(expected["CI95"], abs=0.006)
        assert row.mean_difference == pytest.approx(a.mean() - b.mean())
        assert row.participant_count == len(a) + len(b) * (not is_within)
    for outcome, label in (("primary", "AU12"), ("exploratory", "AU04")):
        family = contrasts[contrasts["outcome"] == outcome]
        assert set(family["label"]) == {label}
        assert list(family["p_holm"]) == pytest.approx(
            multipletests(family["p_value"], method="h")[1]
        )
    for row in anova.itertuples():
        rows = table[table["label"] == row.label]
        actual = [row.f_statistic, row.p_value, row.epsilon if is_within else row.df2]
        if is_within:
            result = pingouin.rm_anova(
                rows, "mean", "condition", "participant", True, effsize="np2"
            )
            actual, names = [*actual, row.partial_eta_squared], ["F", "p_GG_corr", "eps", "np2"]
        else:
            result, names = pingouin.welch_anova(rows, "mean", "condition"), ["F", "p_unc", "ddof2"]
        assert actual == pytest.approx(list(result.iloc[0][names]))


def test_an_undefined_test_stays_empty_and_is_no_part_of_the_correction():
    table = make_table(True)
    table.loc[table["label"] == "AU04", "mean"] = 0.1 * table["level"]
    contrasts, anova = run_tests(table)
    assert contrasts["p_value"].isna().tolist() == [True] * 3 + [False] * 3
    assert anova["p_value"].isna().tolist() == [True, False]
    assert adjust_holm([np.nan, 0.04, 0.03]) == pytest.approx([np.nan, 0.06, 0.06], nan_ok=True)


def test_partners_count_as_one_observation():
    table = make_table(True, ["AU12"])
    row = run_tests(table.assign(dyad=(table["person"] // 2).astype(str)))[0].iloc[0]
    assert row[["unit", "participant_count", "df"]].tolist() == ["dyad", 12, 5]


def test_groups_are_compared_on_their_change_from_a_baseline_scene(tmp_path):
    levels = {"a": (0.1, 0.2), "b": (0.2, 0.4), "c": (0.7, 0.7), "d": (0.8, 0.7)}
    summary = summarize_scores(
        tmp_path,
        {name: np.repeat(pair, 10) for name, pair in levels.items()},
        manifest="video,participant,condition\na,A,x\nb,B,x\nc,C,y\nd,D,y\n",
        scenes="name,start,end\nrest,0,1\njoke,1,2\n",
        baseline="rest",
    )
    ((test, difference),) = summary.contrasts[["test", "mean_difference"]].to_numpy()
    assert (test, difference) == ("welch", pytest.approx(0.2))
    by_scene = summary.contrasts_by_scene
    assert by_scene["within"].tolist() == ["x", "y"]
    assert by_scene["mean_difference"].tolist() == pytest.approx([-0.15, 0.05])


def test_about_one_in_twenty_contrasts_of_shuffled_conditions_is_significant(tmp_path):
    """Each clip has its own level, so a test on frames would be significant nearly always."""
    generator, labels = np.random.default_rng(0), [f"label{n}" for n in range(300)]
    scores, lines = {}, ["video,participant,condition,start,end"]
    for name in "abcdefgh":
        levels = generator.uniform(0, 0.2, len(labels)) + generator.uniform(
            0, 0.2, (4, len(labels))
        )
        scores[name] = dict(zip(labels, levels.repeat(5, axis=0).T, strict=True))
        conditions = generator.permutation(list("xxyy"))
        lines += [f"{name},{name},{c},{n / 2},{n / 2 + 0.5}" for n, c in enumerate(conditions)]
    contrasts = summarize_scores(tmp_path, scores, manifest="\n".join(lines)).contrasts
    assert 0.025 <= (contrasts["p_value"] < 0.05).mean() <= 0.075
