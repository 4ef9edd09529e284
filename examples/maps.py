"""A Kohonen map of handwritten digits."""

from matplotlib import pyplot
from sklearn.datasets import load_digits

from jaxnn import plot
from jaxnn.estimators import SelfOrganizingMap

X, y = load_digits(return_X_y=True, as_frame=True)
model = SelfOrganizingMap(shape=(14, 12), topology="hexagonal", random_state=0).fit(X)

figure, axes = pyplot.subplots(1, 4, figsize=(13, 3), layout="constrained")
plot.u_matrix(model, axes[0])
plot.hits(model, X, axes[1])
plot.map_labels(model, X, y, axes[2]).set_title("commonest digit")
plot.component_planes(model, ["pixel_4_4"], axes[3])
figure.savefig("maps.png", dpi=70)
print(f"topographic error {model.topographic_error(X):.2f}")
