"""How long does `predict` take on one row? scikit-learn's MLP is in a pipeline with its encoder."""

import warnings

import numpy as np

from benchmarks import datasets, harness


def measure(case: str, tool: str) -> harness.Row:
    from sklearn import neural_network, pipeline, preprocessing

    from jaxnn.estimators import MLPClassifier

    table = datasets.load(None, "breast_cancer")
    x, encoder = table.x, preprocessing.StandardScaler()
    if case == "array":
        x = x.to_numpy()
    elif case == "mixed frame":
        x = x.iloc[:, :10].assign(
            **{
                f"name {i}": np.where(x.iloc[:, i] > x.iloc[:, i].median(), "high", "low")
                for i in range(10, 15)
            }
        )
        encoder = datasets.encoder()
    model = (
        MLPClassifier()
        if tool == "jaxnn"
        else pipeline.make_pipeline(encoder, neural_network.MLPClassifier())
    )
    with warnings.catch_warnings(action="ignore"):
        model.fit(x, table.y)
    row = x[:1]
    return harness.cold_and_warm(lambda: model.predict(row), 1001)[0]


def main() -> None:
    parser = harness.parser(
        __doc__, ["array", "numeric frame", "mixed frame"], ["jaxnn", "scikit-learn"]
    )
    harness.run_all(measure, parser.parse_args())


if __name__ == "__main__":
    main()
