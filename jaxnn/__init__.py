"""The classical neural-network toolbox as pure JAX functions over parameter pytrees."""

from jaxnn.core import activations, initializers, losses, schedules
from jaxnn.core.status import Status
from jaxnn.networks import mlp, perceptron
from jaxnn.training import backprop, population
