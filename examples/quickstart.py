"""Evolves networks that read handwritten digits, and shows how small one can be."""

import jax
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from jaxnn import count_weights, genetic, losses

x, y = load_digits(return_X_y=True)
x_train, x_test, y_train, y_test = train_test_split(x, y, stratify=y, random_state=0)

found = genetic.search(
    jax.random.key(0), (x_train, y_train), loss=losses.cross_entropy, max_time=23, progress=True
)

models = {f"within {size} weights": found.best_within(size) for size in (50, 100, 200, 400, 800)}
models |= {"smallest within 0.01": found.smallest(0.01), "best": found.best}
print(f"{'':20}  weights  wrong on unseen digits")
for name, model in (models | {"ensemble": found.ensemble}).items():
    error = (found.predict(x_test, model) != y_test).mean()
    print(f"{name:20}  {count_weights(model):7}  {error:.1%}")
