"""The capacity of a Hopfield memory, and the RBM beside scikit-learn's. The RBM needs --mnist.

Both RBMs have 256 hidden units and train for 3 epochs on binarised digits, at scikit-learn's
default rate. One estimate of log Z, by annealed importance sampling, judges each on the test
digits.
"""

import numpy as np

from benchmarks import harness

UNITS = 1000
LOADS = (0.10, 0.12, 0.13, 0.14, 0.15, 0.16, 0.17, 0.18, 0.20)


def capacity() -> harness.Row:
    import jax

    from jaxnn import hopfield

    def recalled(load: float) -> float:
        patterns = np.random.default_rng(0).choice(
            np.float32([-1, 1]), (round(load * UNITS), UNITS)
        )
        states = hopfield.recall(
            jax.random.key(0), hopfield.store(patterns, "hebb"), patterns[:100]
        )
        return float(np.mean((np.asarray(states) * patterns[:100]).mean(axis=1) > 0.9))

    row, shares = harness.cold_and_warm(lambda: [recalled(load) for load in LOADS], 1)
    return row | {
        "result": ", ".join(
            f"{load}: {share:.0%}" for load, share in zip(LOADS, shares, strict=True)
        )
    }


def measure(case: str, tool: str, mnist: str) -> harness.Row:
    if case == "Hopfield":
        return capacity() if tool == "jaxnn" else {"cold_s": None, "warm_s": None}
    import jax
    from sklearn.neural_network import BernoulliRBM

    from jaxnn import rbm
    from jaxnn.estimators import BoltzmannMachine

    x, test = (
        (np.load(mnist)[part].reshape(-1, 784) > 127).astype(np.float32)
        for part in ("x_train", "x_test")
    )
    settings = {
        "batch_size": int(case.split()[-1]),
        "n_iter": 3,
        "learning_rate": 0.1,
        "random_state": 0,
    }
    model = (BoltzmannMachine if tool == "jaxnn" else BernoulliRBM)(256, **settings)
    row, _ = harness.cold_and_warm(lambda: model.fit(x), 1)
    net = (
        model.network_
        if tool == "jaxnn"
        else rbm.RBM(model.components_, model.intercept_visible_, model.intercept_hidden_)
    )
    constant = rbm.log_partition(jax.random.key(0), net, base=rbm.independent_biases(x))
    return row | {"result": f"log-likelihood {-rbm.free_energy(net, test).mean() - constant:.1f}"}


def main() -> None:
    parser = harness.parser(
        __doc__, ["Hopfield", "RBM, batch 10", "RBM, batch 100"], ["jaxnn", "scikit-learn"]
    )
    parser.add_argument("--mnist", help="an .npz file with x_train and x_test")
    options = parser.parse_args()
    options.cases = [case for case in options.cases if options.mnist or case == "Hopfield"]
    harness.run_all(measure, options, options.mnist)


if __name__ == "__main__":
    main()
