"""The default search, from end to end. Its searches share a few shapes, and so their programs."""

import functools
import itertools
import shutil
import signal
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import jaxnn
from jaxnn import count_weights, genetic, genomes, losses, mlp, variation
from jaxnn.search import bagging, broods, grading, niches, spaces, teachers, transfer
from jaxnn.search.settings import Budget, Settings
from jaxnn.tabular import recipe
from tests.helpers import KEY, ROOT, assert_close, blobs

QUICK = {"generations": 3, "population_size": 16, "epochs": 30, "folds": 1}


def planted(rows=600, seed=0):
    """Two of five columns matter, in units far from 1. Four weights can express the target."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5))
    y = np.abs(x[:, 1] - x[:, 3]) + rng.normal(0, 0.05, rows)
    return x * [1, 1e-6, 1, 1e3, 1] + [0, 0, 0, 1.7e9, 0], 5e4 + 1e3 * y


def rare(rows=3000, seed=0):
    """One row in fourteen is positive, and none is more likely so than not."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5))
    return x, rng.random(rows) < 0.3 / (1 + np.exp(2 - 2 * x[:, 0] * x[:, 1] - x[:, 2]))


DATA, VALID = planted(), planted(200, seed=1)


def search(data=DATA, key=KEY, **settings):
    return genetic.search(key, data, **{"loss": losses.squared_error} | QUICK | settings)


small = functools.partial(search, max_weights=12, population_size=8)


def relative_rmse(found, network, data):
    x, y = data
    return np.sqrt(np.mean((found.predict(x, network)[:, 0] - y) ** 2)) / DATA[1].std()


def assert_same(a, b):
    assert a.columns() == b.columns()
    assert_close([trial.network for trial in a.front], [trial.network for trial in b.front])
    assert_close(a.ensemble, b.ensemble)


@pytest.fixture(scope="module")
def found():
    return search()


@pytest.fixture(scope="module")
def limited():
    return small()


def test_the_front_covers_every_size_with_networks_in_the_users_units(found):
    front, sizes = found.front, found.columns()["size"]
    assert len(found.trials) == 3 * 16 + 1 and found.ended_by == "generations"
    assert (
        min(sizes) <= 4 and max(sizes) > 5000 and np.diff(np.log2(sorted(sizes[:-1]))).max() < 1.1
    )
    assert all(a.size < b.size and a.score > b.score for a, b in itertools.pairwise(front))
    held_out = tuple(part[found.valid_rows] for part in DATA)
    for trial in front[:3] + front[-1:]:
        assert trial.size == count_weights(trial.network)
        assert relative_rmse(found, trial.network, held_out) == pytest.approx(trial.error, rel=2e-3)
    assert "2 of 5 inputs" in str(found)


def test_the_planted_network_is_found_and_the_ensemble_is_accurate(found):
    net = found.smallest(0.02)
    assert net.used_inputs.tolist() == [1, 3] and count_weights(net) <= 9
    assert relative_rmse(found, net, VALID) < 0.09  # the noise is 0.06
    assert len(found.ensemble) == 16 and relative_rmse(found, found.ensemble, VALID) < 0.15


def test_on_few_rows_the_ensemble_takes_small_plain_networks_where_they_win():
    x, rng = DATA[0], np.random.default_rng(2)
    found = search((x, abs(x[:, 0] - x[:, 2]) + rng.normal(0, 0.5, 600)), generations=1)
    assert any(net.features is None and count_weights(net) < 5000 for net in found.ensemble)


def test_the_ensemble_follows_a_trend_beyond_the_rows():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(600, 5))
    found = search((x, 3 * x[:, 0] + np.sin(2 * x[:, 1]) + rng.normal(0, 0.2, 600)), generations=1)
    far = np.outer([-12, 12], np.eye(5)[0])
    outputs = np.mean([mlp.apply(net, far) for net in found.ensemble], axis=0)
    np.testing.assert_allclose(outputs[:, 0], [-36, 36], rtol=0.15)


def test_a_smaller_recipe_teaches_only_if_it_beat_the_default():
    task = recipe.task(losses.squared_error, 5, 5, 1)
    usual, plain = recipe.default(task), recipe.default(task, (8,))

    def chosen(*scored):
        trials = [
            genetic.Trial(spaces.as_candidate(each), 0, -1, False, 1, 1, 0, score, "finished", ())
            for each, score in scored
        ]
        return {each.hidden for each in teachers._chosen(trials, task)}

    assert chosen((plain, 0.1)) == chosen((usual, 0.1), (plain, 0.11)) == {usual.hidden}
    assert chosen((usual, 0.1), (plain, 0.01)) == {usual.hidden, (8,)}


def test_best_within_keeps_to_its_size_or_says_why_not(found):
    for limit in (5, 30, 1000):
        within = [trial for trial in found.front if trial.size <= limit]
        assert found.best_within(limit) is min(within, key=lambda trial: trial.score).network
    assert found.best_within(np.inf) is found.best
    with pytest.raises(ValueError, match=f"the smallest has the size {found.front[0].size}"):
        found.best_within(0)


def test_a_saved_result_chooses_and_predicts_the_same(found):
    jaxnn.save("found", found)
    assert_same(loaded := jaxnn.load("found"), found)
    assert_close(loaded.smallest(), found.smallest())


def test_max_weights_bounds_all_that_is_bred_or_returned(limited):
    niches_used = limited.columns()["niche"]
    assert max(limited.columns()["size"]) <= 12 and niches_used.count(12) > len(niches_used) / 3
    assert limited.ensemble == (limited.best,)
    assert relative_rmse(limited, limited.best, VALID) < 0.09
    assert any(trial.inherited for trial in limited.trials)


def test_the_key_fixes_the_result_and_new_structures_compile_nothing(
    limited, monkeypatch, compilations
):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert_same(small(), limited)
    assert len(small(generations=6).trials) == 6 * 8
    assert not compilations

    many = planted(1600)  # on fewer rows, another key may give the teacher other shapes
    small(many)
    compilations.clear()
    assert small(many, key=np.array([1, 1], np.uint32), generations=6).best.sizes[0] == 5
    assert not compilations


def test_no_network_and_no_teacher_learns_from_the_validation_rows(limited):
    x, y = VALID
    true, false = (small(valid=(x, labels)) for labels in (y, y[::-1]))
    assert true.columns()["size"] == false.columns()["size"]
    assert_close(true.front[0].network, false.front[0].network)
    assert min(false.columns()["error"]) > 0.9
    assert relative_rmse(true, true.best, VALID) == pytest.approx(true.front[-1].error, rel=2e-3)


def test_on_noise_no_error_is_reported_from_learnt_rows_and_luck_is_not_best():
    x, y = DATA[0], np.random.default_rng(0).normal(size=600)
    found = search((x, y), epochs=150)
    guess = np.sqrt(np.mean((y[found.valid_rows] - y.mean()) ** 2)) / y.std()
    assert min(trial.error for trial in found.front) > 0.95 * guess
    assert found.predict(VALID[0]).std() < 0.3


def test_rows_of_no_weight_teach_nothing_and_weights_choose_the_function():
    x, y = DATA
    is_junk = np.arange(600) % 2 == 1
    mixed = np.where(is_junk, 5e4 - 1e3 * x[:, 0], y)
    for weights in (1.0 - is_junk, np.where(is_junk, 0.01, 1)):
        found = small((x, mixed, weights))
        assert relative_rmse(found, found.best, VALID) < 0.3


def test_a_users_size_shapes_the_front_and_the_limit():
    found = search(size=genetic.count_inputs, max_weights=2, generations=6)
    assert [trial.size for trial in found.front if trial.size] == [1, 2]
    assert found.best.used_inputs.tolist() == [1, 3]


def test_a_users_loss_is_learnt_through_the_teacher():
    def pinball(outputs, targets):
        return jnp.maximum(0.9 * (targets - outputs), 0.1 * (outputs - targets))

    x, y = DATA[0], DATA[0][:, 0] + np.random.default_rng(1).normal(size=600)
    found = small((x, y), loss=pinball)
    assert 0.8 < np.mean(found.predict(x)[:, 0] > y) < 0.97


def test_operators_and_activations_can_be_replaced():
    def first_two_only(key, genome, relevance):
        child = variation.mutate(key, genome, relevance)
        unread = jnp.zeros(child.connected.shape[1], bool)
        unread = unread.at[child.canvas.input_columns].set(child.inputs > 1)
        return genomes.keep(child, ~unread[None])

    found = small(space=genetic.SparseSpace(["relu"], first_two_only, lambda key, a, b: b))
    for trial in found.front:
        assert set(trial.network.used_inputs) <= {0, 1}
        assert {f for layer in trial.network.layers[:-1] for f in layer.activation} <= {"relu"}


def test_rare_classes_are_told_apart_and_smallest_keeps_the_auc():
    (x, y), (x_new, y_new) = rare(), rare(20_000, seed=1)
    found = small((x, y), loss=losses.cross_entropy, max_weights=25, generations=5)

    def auc(net, x, y):
        logits = np.asarray(mlp.apply(net, x))
        return roc_auc_score(y, logits[:, 1] - logits[:, 0])

    assert len(found.front) > 3 and np.ptp([trial.error for trial in found.front]) < 0.01
    assert auc(found.front[0].network, x_new, y_new) < 0.72
    assert auc(found.smallest(), x_new, y_new) > max(auc(found.best, x_new, y_new) - 0.01, 0.76)
    rows = found.valid_rows
    assert found.front[-1].auc == pytest.approx(auc(found.best, x[rows], y[rows]), abs=1e-4)
    assert not np.any(found.best.layers[-1].weights[0])  # two classes need one logit

    dense = search((x, y), loss=losses.cross_entropy, space=genetic.MLPSpace(depth=1, waves=0))
    assert auc(dense.smallest(), x_new, y_new) > 0.74


def test_smallest_passes_over_a_network_that_is_within_the_tolerance_by_luck():
    def trial(size, error, expected, auc=0.9):
        measures = error, expected, "finished", (size,), auc, expected, 0.9
        return genetic.Trial({}, 0, -1, False, size, 1, *measures)

    trials = (
        trial(5, 0.01, 0.2),
        trial(7, 0.1, 0.106, 0.8),
        trial(9, 0.105, 0.105),
        trial(50, 0.1, 0.1),
    )
    found = genetic.Result(trials, "time", ranked_by="score")
    assert (found.best, found.smallest(0.01), found.smallest(0.2)) == (50, 9, 5)


def interrupt_call(monkeypatch, owner, name, number):
    """Sends a real Ctrl-C as a function is called for the so-manieth time."""
    function, calls = getattr(owner, name), itertools.count(1)

    def interrupted(*arguments):
        if next(calls) == number:
            signal.raise_signal(signal.SIGINT)
        return function(*arguments)

    monkeypatch.setattr(owner, name, interrupted)


@pytest.mark.parametrize(
    ("where", "trials"),
    [
        ((bagging, "_train_members", 1), 1),
        ((bagging, "_train_members", 2), 1),
        ((transfer, "make", 1), 1),
        ((broods.Nursery, "raise_all", 3), 33),
    ],
    ids=["teacher", "ensemble", "transfer set", "evolution"],
)
def test_ctrl_c_gives_a_model_and_a_resume_equals_an_unbroken_run(
    found, where, trials, monkeypatch, ctrl_c
):
    interrupt_call(monkeypatch, *where)
    with pytest.warns(UserWarning, match="Interrupted"):
        partial = search(checkpoint="search")
    assert partial.ended_by == "interrupt" and len(partial.trials) == trials
    assert relative_rmse(partial, partial.ensemble, VALID) < 0.3
    assert_same(search(checkpoint="search"), found)


def test_a_larger_budget_continues_and_other_settings_are_refused(limited):
    small(generations=1, checkpoint="search")
    assert_same(small(checkpoint="search"), limited)
    before = Path("search").read_bytes()
    for change, named in [
        ({"max_weights": 13}, "max_weights"),
        ({"max_weights": None}, "max_weights"),
        ({"space": genetic.SparseSpace("tanh")}, "sparse space"),
        ({"space": genetic.MLPSpace()}, "sparse space"),
        ({"loss": losses.huber}, "functions"),
    ]:
        with pytest.raises(ValueError, match=f"made with other .*{named}"):
            small(checkpoint="search", **change)
    assert Path("search").read_bytes() == before


def test_a_checkpoint_of_format_1_goes_on_from_its_candidates():
    shutil.copy(ROOT / "tests" / "io" / "format_1_checkpoint.safetensors", "search")
    settings = {"generations": 2, "population_size": 3, "epochs": 15, "checkpoint": "search"}
    table = search(blobs(), loss=losses.cross_entropy, **settings).columns()
    assert table["error"][:3] == pytest.approx([0, 1 / 30, 0.3]) and len(table["error"]) == 6
    assert set(table["parent"][3:]) <= {0, 1, 2}


def test_a_time_limit_ends_it_and_the_bars_are_quiet_unless_asked_for(limited, capsys):
    timed = small(generations=None, max_time=4)
    assert timed.ended_by == "time" and capsys.readouterr() == ("", "")
    small(progress=True)
    assert "Evolving connections: 100%" in capsys.readouterr().err


def test_a_first_network_may_take_the_time_of_later_stages(monkeypatch):
    monkeypatch.setattr(
        teachers, "_budget", lambda settings, share: Budget(1, settings.started - 9)
    )
    found = small(max_time=300)
    assert found.ended_by == "generations" and relative_rmse(found, found.best, VALID) < 0.3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_weights": 0}, "max_weights must be a number above 0"),
        ({"max_weights": "200"}, "max_weights"),
        ({"size": "inputs"}, "such as genetic.count_inputs"),
        ({"space": "sparse"}, "space must be a genetic.SparseSpace"),
        ({"data": (*DATA, -np.ones(600))}, "no negative weight"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        search(**settings)


def test_an_activation_without_a_gradient_is_refused():
    with pytest.raises(ValueError, match="but is 'step'"):
        genetic.SparseSpace(["tanh", "step"])


@pytest.mark.parametrize("seed", range(5))
def test_the_auc_is_scikit_learns_with_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    scores, labels = rng.integers(6, size=(60, 3)), rng.integers(2, size=(60, 3))
    weights = rng.random(60)
    expected = roc_auc_score(labels, scores, sample_weight=weights)
    assert grading.auc(scores, labels, weights) == pytest.approx(expected)
    assert grading.auc(scores, 0 * labels, weights) is None


def test_made_up_rows_keep_a_one_hot_code_whole_and_stay_near_the_data():
    rng = np.random.default_rng(0)
    along = rng.uniform(0, 10, 300)
    x = np.column_stack([along, 2 * along, np.eye(3)[rng.integers(3, size=300)]]).astype("f")
    made = transfer.made_up_rows(rng, x, 2000, np.array([0, 1, 2, 2, 2]))
    assert (np.sort(made[:, 2:]) == [0, 0, 1]).all() and len(np.unique(made[:, 0])) > 1500
    assert np.abs(made[:, 1] - 2 * made[:, 0]).mean() < 0.5


@pytest.mark.parametrize("max_weights", [None, 1, 7, 150, 401, 10**6])
@pytest.mark.parametrize("population_size", [1, 2, 64])
def test_every_niche_gets_its_turn_within_the_limit(max_weights, population_size):
    settings = Settings(max_weights=max_weights, population_size=population_size)
    bands = niches.plan(recipe.task(losses.cross_entropy, 30, 30, 3), ("tanh",), settings)
    assert sum(band.children for band in bands) == population_size
    sizes = sorted({size for band in bands for g in range(99) for size in band.sizes_in(g)})
    assert sizes[0] <= 3 and sizes[-1] == min(max_weights or 3200, 6400)
    assert all(b / a < 1.6 for a, b in itertools.pairwise(sizes))
    assert all(band.canvas.possible.sum() >= max(band.turns) for band in bands)
