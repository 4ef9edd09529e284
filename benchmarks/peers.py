"""Other ways to train the networks of a workload. Each gives the last epoch's loss of each one."""

import functools
import itertools
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from benchmarks.harness import CORES
from benchmarks.workloads import RATE, Workload

Sizes = tuple[int, ...]


def glorot(sizes: Sizes, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(seed)
    return [
        (np.float32(rng.uniform(-1, 1, (i, o)) * (6 / (i + o)) ** 0.5), np.zeros(o, np.float32))
        for i, o in itertools.pairwise(sizes)
    ]


def scikit_learn_one(work: Workload, data: Any, sizes: Sizes, seed: int) -> float:
    from sklearn.neural_network import MLPClassifier

    model = MLPClassifier(
        sizes[1:-1],
        alpha=0,
        batch_size=work.batch_size,
        learning_rate_init=RATE,
        max_iter=work.epochs,
        n_iter_no_change=work.epochs,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore"):
        return float(model.fit(*data).loss_)


def _torch_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def _torch_fit(work: Workload, data: Any, weights: list[Any], losses_of: Callable[..., Any]) -> Any:
    import torch

    x, y = (torch.tensor(array, device=_torch_device()) for array in data)
    y = y.long()
    optimizer = torch.optim.Adam(weights, RATE, fused=True)
    for _ in range(work.epochs):
        total = 0
        for rows in torch.randperm(len(x), device=x.device).split(work.batch_size):
            optimizer.zero_grad()
            losses = losses_of(x[rows], y[rows])
            losses.sum().backward()
            optimizer.step()
            total += losses.detach() * len(rows)
    return (total / len(x)).tolist()


def _torch_loss(weights: list[Any], x: Any, y: Any) -> Any:
    import torch

    for number in range(0, len(weights), 2):
        x = torch.addmm(weights[number + 1], x.relu() if number else x, weights[number])
    return torch.nn.functional.cross_entropy(x, y)


def pytorch_one(work: Workload, data: Any, sizes: Sizes, seed: int) -> float:
    import torch

    torch.manual_seed(seed)
    arrays = itertools.chain(*glorot(sizes, seed))
    weights = [torch.tensor(array, device=_torch_device(), requires_grad=True) for array in arrays]
    return _torch_fit(work, data, weights, functools.partial(_torch_loss, weights))


def one_by_one(
    fit_one: Callable[..., float], work: Workload, data: Any, members: list[int]
) -> list[float]:
    """One process for each core, which beats one network on all cores."""
    import joblib

    if len(members) == 1:
        return [fit_one(work, data, work.sizes[members[0]], members[0])]
    tasks = (joblib.delayed(fit_one)(work, data, work.sizes[i], i) for i in reversed(members))
    return joblib.Parallel(CORES, batch_size=1)(tasks)[::-1]


def _padded_by_depth(work: Workload, members: list[int], lanes: int) -> list[tuple[list[int], Any]]:
    """Stacks of networks of one depth and activation, padded to the widest with zeros."""
    stacks, widest = [], max(map(max, work.hidden))
    kinds = {i: (len(work.hidden[i]), work.activation(i)) for i in members}
    for depth, activation in sorted(set(kinds.values())):
        shapes = glorot((work.columns, *[widest] * depth, work.classes), 0)
        alike = [i for i in members if kinds[i] == (depth, activation)]
        for chunk in np.array_split(alike, -(-len(alike) // lanes)):
            size = -(-len(alike) // -(-len(alike) // lanes))
            stack = [
                tuple(np.zeros((size, *a.shape), np.float32) for a in layer) for layer in shapes
            ]
            for lane, i in enumerate(chunk):
                for (w, _), (own, _) in zip(stack, glorot(work.sizes[i], i), strict=True):
                    w[lane, : own.shape[0], : own.shape[1]] = own
            stacks.append((chunk.tolist(), stack))
    return stacks


def _in_order(members: list[int], stacks: Any, results: Any) -> list[float]:
    found = {
        i: loss
        for (chunk, _), losses in zip(stacks, results, strict=True)
        for i, loss in zip(chunk, losses, strict=False)
    }
    return [float(found[i]) for i in members]


def torch_func(work: Workload, data: Any, members: list[int]) -> list[float]:
    """A `torch.func.vmap` ensemble for each depth."""
    import torch

    stacks, results = _padded_by_depth(work, members, len(members)), []
    for _, stack in stacks:
        arrays = itertools.chain(*stack)
        weights = [
            torch.tensor(array, device=_torch_device(), requires_grad=True) for array in arrays
        ]
        losses_of = functools.partial(torch.func.vmap(_torch_loss, (0, None, None)), weights)
        results.append(_torch_fit(work, data, weights, losses_of))
    return _in_order(members, stacks, results)


def jax_step(optimizer: Any, carry: Any, x: Any, y: Any) -> Any:
    """One step on (layers, optimiser state), as one would write it by hand."""
    import jax
    import optax

    def loss(layers: Any) -> Any:
        h = x
        for number, (w, b) in enumerate(layers):
            h = (jax.nn.relu(h) if number else h) @ w + b
        return optax.softmax_cross_entropy_with_integer_labels(h, y).mean()

    value, gradients = jax.value_and_grad(loss)(carry[0])
    updates, state = optimizer.update(gradients, carry[1])
    return (optax.apply_updates(carry[0], updates), state), value


@functools.cache
def _jax_fit(stacked: bool) -> Callable[..., Any]:
    """A whole fit in one program, as one would write it by hand."""
    import jax
    import optax

    optimizer = optax.adam(RATE)

    def fit(layers: Any, x: Any, y: Any, batches: Any) -> Any:
        def step(carry: Any, rows: Any) -> Any:
            return jax_step(optimizer, carry, x[rows], y[rows])

        start = layers, optimizer.init(layers)
        return jax.lax.scan(step, start, batches.reshape(-1, batches.shape[-1]))[1][
            -batches.shape[1] :
        ].mean()

    return jax.jit(jax.vmap(fit, (0, None, None, None)) if stacked else fit)


def _batches(work: Workload) -> np.ndarray:
    rng = np.random.default_rng(0)
    order = np.int32([rng.permutation(work.rows) for _ in range(work.epochs)])
    return order.reshape(work.epochs, -1, work.batch_size)


def _jax_all(work: Workload, data: Any, networks: list[Any], stacked: bool) -> list[Any]:
    batches, fit = _batches(work), _jax_fit(stacked)
    with ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(lambda layers: np.asarray(fit(layers, *data, batches)), networks))


@functools.cache
def _jax_fit_with_extras(activation: str, dropout: float) -> Callable[..., Any]:
    """A stack's whole fit, with dropout, a regression or validation, as one would write it."""
    import jax
    import jax.numpy as jnp
    import optax

    optimizer, f = optax.adam(RATE), getattr(jax.nn, activation)

    def loss(layers: Any, x: Any, y: Any, key: Any = None) -> Any:
        for number, (w, b) in enumerate(layers[:-1]):
            x = f(x @ w + b)
            if dropout and key is not None:
                kept = jax.random.bernoulli(jax.random.fold_in(key, number), 1 - dropout, x.shape)
                x = jnp.where(kept, x / (1 - dropout), 0)
        outputs = x @ layers[-1][0] + layers[-1][1]
        if outputs.shape[1] == 1:
            return jnp.mean((outputs[:, 0] - y) ** 2)
        return optax.softmax_cross_entropy_with_integer_labels(outputs, y).mean()

    def fit(layers: Any, train: Any, valid: Any, batches: Any) -> Any:
        def step(carry: Any, rows: Any) -> Any:
            key = jax.random.fold_in(jax.random.key(0), carry[1][0].count)
            value, slopes = jax.value_and_grad(loss)(carry[0], train[0][rows], train[1][rows], key)
            updates, state = optimizer.update(slopes, carry[1])
            return (optax.apply_updates(carry[0], updates), state), value

        def epoch(carry: Any, its_batches: Any) -> Any:
            (state, values), best = jax.lax.scan(step, carry[0], its_batches), carry[1]
            if valid is not None:
                now = loss(state[0], *valid), state[0]
                best = jax.tree.map(functools.partial(jnp.where, now[0] < best[0]), now, best)
            return (state, best), values.mean()

        start = (layers, optimizer.init(layers)), (jnp.float32(np.inf), layers)
        (_, best), history = jax.lax.scan(epoch, start, batches)
        return history[-1], best

    return jax.jit(jax.vmap(fit, (0, None, None, None)))


def _jax_all_with_extras(work: Workload, data: Any, stacks: list[Any]) -> list[Any]:
    (train, valid), batches = work.split(data), _batches(work)

    def fit(members: list[int], layers: Any) -> Any:
        program = _jax_fit_with_extras(work.activation(members[0]), work.dropout)
        return np.asarray(program(layers, train, valid, batches)[0])

    with ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(fit, *zip(*stacks, strict=True)))


def jax_each_shape(work: Workload, data: Any, members: list[int]) -> list[float]:
    networks = [glorot(work.sizes[i], i) for i in members]
    return [float(loss) for loss in _jax_all(work, data, networks, stacked=False)]


def jax_padded(work: Workload, data: Any, members: list[int]) -> list[float]:
    import jax

    # On a CPU, chunks that fit the cache and fill the cores are faster than one large vmap.
    lanes = (
        max(1, 512 // max(map(max, work.hidden)))
        if jax.default_backend() == "cpu"
        else len(members)
    )
    stacks = _padded_by_depth(work, members, lanes)
    if not work.is_plain:
        return _in_order(members, stacks, _jax_all_with_extras(work, data, stacks))
    return _in_order(members, stacks, _jax_all(work, data, [s for _, s in stacks], stacked=True))
