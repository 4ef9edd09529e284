"""A neocognitron learns digits by Fukushima's rules."""

from matplotlib import pyplot
from sklearn.datasets import load_digits

from jaxnn import plot
from jaxnn.estimators import NeocognitronClassifier

digits = load_digits()
model = NeocognitronClassifier(random_state=0).fit(digits.images[:500], digits.target[:500])

figure, axes = pyplot.subplots(2, 4, figsize=(11, 5.5), layout="constrained")
plot.plane_features(model, digits.images[:64], stage=1, ax=axes[0, 0])
plot.plane_features(model, digits.images[:64], stage=2, ax=axes[0, 1])
axes[0, 2].imshow(digits.images[3], cmap="magma")
axes[0, 2].set(title="input", xticks=[], yticks=[])
plot.plane_responses(model, digits.images[3], axes.flat[3:])
figure.savefig("neocognitron.png", dpi=70)
print(
    f"planes {model.n_planes_}: {model.score(digits.images[-300:], digits.target[-300:]):.1%} right"
)
