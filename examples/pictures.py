"""Draws every picture of `jaxnn.plot`, into the current folder."""

from matplotlib import pyplot
from sklearn.datasets import load_iris, make_moons

from jaxnn import genetic, plot
from jaxnn.estimators import GeneticSearchClassifier, MLPClassifier, MLPRegressor

x, y = make_moons(600, noise=0.2, random_state=0)
space = genetic.MLPSpace(width=(1, 32), waves=0)
search = GeneticSearchClassifier(space=space, generations=4, random_state=0).fit(x, y)
iris = load_iris(as_frame=True)
species = iris.target_names[iris.target]
small = MLPClassifier((3,), n_members=1, waves=0, validation_fraction=0.2, random_state=0).fit(
    iris.data, species
)
length, width = iris.data[["petal length (cm)"]], iris.data["petal width (cm)"]

figure, axes = pyplot.subplots(2, 3, figsize=(14, 7.5), layout="constrained")
plot.search_progress(search, ax=axes[0, 0])
plot.front(search, ax=axes[0, 1])
plot.decision_regions(search.smallest(), x, y, ax=axes[0, 2])
plot.learning_curve(small, ax=axes[1, 0])
plot.network(small, ax=axes[1, 1])
plot.fitted_curve(MLPRegressor(random_state=0).fit(length, width), length, width, ax=axes[1, 2])
figure.savefig("pictures.png", dpi=80)
print("wrote pictures.png")
