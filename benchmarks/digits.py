"""The neocognitron on MNIST, beside its top layer alone on pixels, and an MLP. Needs --mnist.

Shifted test digits move 3 pixels up, down, left or right in turn, with no wrapping round.
"""

from typing import Any

import numpy as np
from scipy import ndimage

from benchmarks import harness


def neocognitron(images: np.ndarray, y: np.ndarray) -> tuple[Any, Any]:
    from jaxnn.estimators import NeocognitronClassifier

    model = NeocognitronClassifier(random_state=0).fit(images, y)
    return model.predict, model.n_planes_


def top_alone(images: np.ndarray, y: np.ndarray) -> tuple[Any, Any]:
    from jaxnn import neocognitron, seeding
    from jaxnn._runtime import blocks, draws

    top, labels = seeding.teach_top(
        draws.from_seed(0), images[..., None] / np.float32(255), y.astype("i"), 28
    )

    def predict(block: np.ndarray) -> np.ndarray:
        return neocognitron.class_scores(
            top, labels, 10, block[..., None] / np.float32(255)
        ).argmax(1)

    return lambda x: blocks.at_fixed_sizes(predict, x), (len(top),)


def perceptron(images: np.ndarray, y: np.ndarray) -> tuple[Any, Any]:
    from sklearn.neural_network import MLPClassifier

    model = MLPClassifier((256,), max_iter=15, random_state=0).fit(
        images.reshape(-1, 784) / np.float32(255), y
    )
    return lambda x: model.predict(x.reshape(-1, 784) / np.float32(255)), None


TOOLS = {"jaxnn": neocognitron, "top layer alone": top_alone, "scikit-learn MLP": perceptron}


def measure(case: str, tool: str, mnist: str) -> harness.Row:
    saved = np.load(mnist)
    images, y, test, truth = (saved[part] for part in ("x_train", "y_train", "x_test", "y_test"))
    moves = (3, 0), (-3, 0), (0, 3), (0, -3)
    shifted = np.array(
        [ndimage.shift(image, moves[i % 4], order=0) for i, image in enumerate(test)]
    )
    seconds, (predict, planes) = harness.timed(lambda: TOOLS[tool](images, y))
    scores = {
        name: float(np.mean(predict(x) == truth))
        for name, x in (("accuracy", test), ("shifted", shifted))
    }
    return {"cold_s": seconds, "warm_s": None, "planes": planes and str(planes)} | scores


def main() -> None:
    parser = harness.parser(__doc__, ["MNIST"], TOOLS)
    parser.add_argument(
        "--mnist", required=True, help="an .npz file: x_train, y_train, x_test, y_test"
    )
    options = parser.parse_args()
    harness.run_all(measure, options, options.mnist)


if __name__ == "__main__":
    main()
