"""Evolves a network of a dozen weights that tells three wines apart, and draws it."""

from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

from jaxnn import plot
from jaxnn.estimators import GeneticSearchClassifier

X, y = load_wine(return_X_y=True, as_frame=True)
X, X_test, y, y_test = train_test_split(X, y.map("cultivar {}".format), stratify=y, random_state=0)

model = GeneticSearchClassifier(max_weights=12, generations=8, random_state=0).fit(X, y)

needed = model.used_features_
right = model.score(X_test[needed], y_test)
print(f"{model.n_weights_} weights, {len(needed)} of {X.shape[1]} columns, {right:.0%} right")

figure = plot.network(model).figure
figure.set_size_inches(5.5, 4)
figure.savefig("small_network.png", dpi=110)
