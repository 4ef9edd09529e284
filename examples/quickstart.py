"""Evolves networks that read handwritten digits, and shows how small one can be."""

import jax
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from jaxnn import count_weights, genetic, losses

x, y = load_digits(return_X_y=True)
x_train, x_test, y_train, y_test = train_test_split(x, y, stratify=y, random_state=0)

found = genetic.search(
    jax.random.key(0), (x_train, y_train), loss=losses.cross_entropy, generations=5, progress=True
)

print(found, end="\n\n")
for name, network in [("best", found.best), ("smallest within 0.01", found.smallest(0.01))]:
    error = (found.predict(x_test, network) != y_test).mean()
    print(f"{name}: {count_weights(network)} weights, {error:.1%} wrong on unseen digits")
