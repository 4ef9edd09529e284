"""How do an estimator's time and memory grow with the rows of a 50-column float32 table?"""

import resource
import sys

import numpy as np

from benchmarks import harness

TOOLS = {
    "jaxnn": ("MLPClassifier", {}),
    "jaxnn search 12 s": ("GeneticSearchClassifier", {"max_time": 12}),
}


def measure(case: str, tool: str) -> harness.Row:
    from jaxnn import estimators

    x = np.random.default_rng(0).standard_normal((int(case), 50), np.float32)
    y = x[:, 0] * x[:, 1] + np.sin(x[:, 2]) > 0
    name, settings = TOOLS[tool]
    model = getattr(estimators, name)(random_state=0, **settings)
    fitting, _ = harness.timed(lambda: model.fit(x, y))
    predicting, accuracy = harness.timed(lambda: model.score(x, y))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return {
        "cold_s": fitting,
        "warm_s": None,
        "predict_s": predicting,
        "accuracy": accuracy,
        "data_gb": x.nbytes / 1e9,
        "peak_gb": peak / 1e9,
    }


def main() -> None:
    harness.run_all(measure, harness.parser(__doc__, ["100000", "1000000"], TOOLS).parse_args())


if __name__ == "__main__":
    main()
