import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import special
from sklearn import metrics

from jaxnn import losses, mlp, schedules
from tests.helpers import KEY, REGRESSION, assert_close, curve

RNG = np.random.default_rng(0)
OUTPUTS = (2 * RNG.normal(size=(40, 3))).astype(np.float32)
NUMBERS = RNG.normal(size=(40, 3))
CLASSES = RNG.integers(0, 3, 40)
LABELS = RNG.integers(0, 2, (40, 3))
SOFTMAX, SIGMOID = special.softmax(OUTPUTS.astype(float), axis=1), special.expit(OUTPUTS).ravel()


@pytest.mark.parametrize(
    ("loss", "targets", "expected"),
    [
        (losses.squared_error, NUMBERS, metrics.mean_squared_error(NUMBERS, OUTPUTS)),
        (losses.absolute_error, NUMBERS, metrics.mean_absolute_error(NUMBERS, OUTPUTS)),
        (losses.huber, NUMBERS, special.huber(1, OUTPUTS - NUMBERS).mean()),
        (losses.cross_entropy, CLASSES, metrics.log_loss(CLASSES, SOFTMAX)),
        (losses.cross_entropy, np.eye(3)[CLASSES], metrics.log_loss(CLASSES, SOFTMAX)),
        (losses.brier, CLASSES, metrics.brier_score_loss(CLASSES, SOFTMAX, scale_by_half=True)),
        (losses.Quantile(0.8), LABELS, metrics.mean_pinball_loss(LABELS, OUTPUTS, alpha=0.8)),
        (losses.error_rate, CLASSES, metrics.zero_one_loss(CLASSES, OUTPUTS.argmax(1))),
        (losses.binary_cross_entropy, LABELS, metrics.log_loss(LABELS.ravel(), SIGMOID)),
        (losses.binary_brier, LABELS, metrics.brier_score_loss(LABELS.ravel(), SIGMOID)),
        (losses.binary_error_rate, LABELS, metrics.hamming_loss(LABELS, OUTPUTS > 0)),
    ],
)
def test_losses_match_peers(loss, targets, expected):
    values = np.asarray(loss(OUTPUTS, targets))
    assert values.shape == (40,)
    assert values.mean() == pytest.approx(expected, rel=1e-4)


def test_smoothing_matches_optax():
    expected = optax.softmax_cross_entropy(
        OUTPUTS, optax.smooth_labels(np.eye(3, dtype="f")[CLASSES], 0.2)
    )
    assert_close(losses.cross_entropy(OUTPUTS, CLASSES, smoothing=0.2), expected, 1e-5)


def test_smoothing_may_be_traced():
    def loss(smoothing):
        return losses.cross_entropy([[0.0, 1.0]], [0], smoothing)[0]

    # Moving a share s / 2 of the target to the other class lowers the loss by s / 2.
    assert_close(jax.jit(jax.value_and_grad(loss))(0.0), (np.log(1 + np.e), -0.5), 1e-6)


@pytest.mark.parametrize(
    ("loss", "logits", "right", "wrong", "worst"),
    [
        (losses.cross_entropy, [[0, -np.inf]], [0], [1], np.inf),
        (losses.cross_entropy, [[0, -np.inf]], [[1, 0]], [[0.5, 0.5]], np.inf),
        (losses.brier, [[0, -np.inf]], [0], [1], 1),
        (losses.binary_cross_entropy, [[np.inf, -np.inf]], [[1, 0]], [[1, 1]], np.inf),
        (losses.binary_brier, [[np.inf, -np.inf]], [[1, 0]], [[0, 1]], 1),
    ],
)
def test_an_infinite_logit_is_a_certainty(loss, logits, right, wrong, worst):
    value, gradient = jax.value_and_grad(lambda z: loss(z, right)[0])(np.array(logits, "f"))
    assert value == 0 and not gradient.any() and loss(logits, wrong)[0] == worst


@pytest.mark.parametrize(
    "loss",
    [
        optax.huber_loss,
        optax.l2_loss,
        optax.log_cosh,
        optax.hinge_loss,
        optax.sigmoid_binary_cross_entropy,
        optax.sigmoid_focal_loss,
        lambda outputs, y: jnp.abs(outputs - y).reshape(len(y), -1).sum(axis=1),
    ],
)
@pytest.mark.parametrize("shapes", [((6, 1), (6,)), ((6,), (6, 1)), ((6, 1, 1), (6, 1))])
def test_any_loss_pairs_each_output_with_its_own_target(loss, shapes):
    outputs, y = OUTPUTS[:6, 0], LABELS[:6, 0].astype("f")
    objective = losses.supervised(lambda _, x: x, loss, metric=loss)
    with jax.numpy_rank_promotion("allow"):
        found = objective(None, (outputs.reshape(shapes[0]), y.reshape(shapes[1])))
    assert_close(found, (np.mean(loss(outputs, y)),) * 2, 1e-6)


@pytest.mark.parametrize(
    "loss", [lambda z, y: (z[:, 0] - y) ** 2, lambda z, y: ((z - y[:, None]) ** 2).mean(axis=1)]
)
def test_a_loss_written_for_a_vector_of_targets_gets_one(loss):
    outputs, y = OUTPUTS[:, :1], OUTPUTS[:, 1]
    found, _ = losses.supervised(lambda _, x: x, loss)(None, (outputs, y))
    assert found == pytest.approx(metrics.mean_squared_error(y, outputs), rel=1e-5)


def test_huge_logits_stay_finite_and_an_unknown_label_does_not():
    values = losses.cross_entropy(np.array([[1e4, -1e4]] * 3), np.array([0, 1, 2]))
    np.testing.assert_array_equal(values, [0, 2e4, np.nan])


def test_a_vector_of_targets_never_broadcasts():
    assert losses.squared_error(np.ones((4, 1)), np.arange(4)).tolist() == [1, 0, 1, 4]
    with pytest.raises(AssertionError, match="Outputs and targets differ"):
        losses.squared_error(np.ones((4, 4)), np.arange(4))


def test_weights_0_and_2_are_a_row_absent_and_doubled():
    (x, y), net = curve(4), mlp.init(KEY, (3, 5, 1))
    evaluate, rows = jax.value_and_grad(REGRESSION, has_aux=True), [1, 1, 2, 3]
    assert_close(
        evaluate(net, (x, y, np.array([0, 2, 1, 1]))), evaluate(net, (x[rows], y[rows])), 1e-6
    )


def test_a_loss_that_averages_its_rows_is_refused():
    objective = losses.supervised(mlp.apply, lambda outputs, y: outputs.mean())
    with pytest.raises(ValueError, match="one value for each"):
        objective(mlp.init(KEY, (3, 1)), curve())


def test_schedules_have_their_shapes():
    steps = np.arange(1500)
    cycles = np.asarray(schedules.cycles(2, 1500)(steps))
    fade = np.asarray(schedules.fade(2, 1500)(steps))
    assert cycles[[0, 99, 299, 699, 1499]].max() < 2e-3 and cycles.max() == pytest.approx(
        2, rel=1e-3
    )
    np.testing.assert_allclose(fade[[0, 749, 1125, 1499]], [2, 2, 1, 0], atol=0.01)


def test_the_error_rate_holds_for_logits_that_the_compiler_could_work_out_twice():
    def logits(a, b, c):
        return -((a - b[:1]) ** 2) - (c - b[:, :1]) ** 2

    rate = jax.jit(lambda tables, labels: losses.error_rate(logits(*tables), labels))
    for tables in np.random.default_rng(0).normal(size=(40, 3, 1, 7)).astype("f"):
        assert rate(tables, logits(*tables).argmax(axis=1)) == 0
