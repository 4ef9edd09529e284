"""Networks as C99 functions `static void NAME(const real *x, real *y)`."""

import dataclasses
import re
import textwrap
from typing import Any

import numpy as np

from jaxnn.core.activations import Activation
from jaxnn.networks import graph, mlp
from jaxnn.networks.graph import Graph
from jaxnn.networks.mlp import MLP
from jaxnn.networks.rbf import RBF

_SOFTPLUS = "fmaxf(z, 0) + log1pf(expf(-fabsf(z)))"
_ACTIVATIONS = {
    "identity": "z",
    "step": "z >= 0",
    "logistic": "1 / (1 + expf(-z))",
    "tanh": "tanhf(z)",
    "relu": "z > 0 ? z : 0",
    "leaky_relu": "z > 0 ? z : 0.01f * z",
    "elu": "z > 0 ? z : expm1f(z)",
    "selu": "1.05070099f * (z > 0 ? z : 1.67326324f * expm1f(z))",
    "gelu": "z / 2 * (1 + tanhf(0.797884561f * (z + 0.044715f * z * z * z)))",
    "silu": "z / (1 + expf(-z))",
    "mish": f"z * tanhf({_SOFTPLUS})",
    "softplus": _SOFTPLUS,
    "abs": "fabsf(z)",
    "gaussian": "expf(-z * z)",
    "wave": "(z *= 0.159154943f, z = 2 * fabsf(z - rintf(z)), 1 + z * z * (4 * z - 6))",
}


@dataclasses.dataclass
class Source:
    """A C file in the making. `real` is the type in which its networks compute."""

    name: str
    real: str = "float"
    parts: list[str] = dataclasses.field(default_factory=list)

    def fresh(self, kind: str) -> str:
        return f"{self.name}_{kind}{len(self.parts)}"

    def table(self, values: Any, kind: str | None = None) -> str:
        """Declares a constant array, and gives its name."""
        kind, name, values = kind or self.real, self.fresh("table"), np.ravel(values)
        if not np.isfinite(values).all():
            raise ValueError("The model has a weight that is not finite.")
        layout = {"float": "{:#.9g}f", "double": "{!r}"}.get(kind, "{:d}")
        items = textwrap.fill(", ".join(map(layout.format, values.tolist())), 96) or "0"
        self.parts.append(
            f"static const {kind} {name}[] = {{\n{textwrap.indent(items, '    ')}\n}};"
        )
        return name

    def function(self, head: str, lines: list[str]) -> None:
        self.parts.append(f"{head}\n{{\n{textwrap.indent(chr(10).join(lines), '    ')}\n}}")


def _formula(source: Source, activation: Activation) -> str:
    if not isinstance(activation, str):
        raise ValueError("Your own activation cannot be written as C. Use a named one.")
    formula = _ACTIVATIONS[activation]
    return formula if source.real == "float" else re.sub(r"f\b", "", formula)


def _index_table(source: Source, values: np.ndarray) -> str:
    """Declares whole numbers in the narrowest type that holds them."""
    largest = values.max(initial=0)
    narrowest = "char" if largest < 2**8 else "short" if largest < 2**16 else "long"
    return source.table(values, f"unsigned {narrowest}")


def _sparse(source: Source, net: MLP) -> list[str]:
    """One loop over the live weights, unit by unit. Node 0 is the 1 that biases multiply."""
    matrix, inputs, outputs = mlp.connection_matrix(net), len(net.used_inputs), net.sizes[-1]
    units, nodes = len(matrix), 1 + inputs + len(matrix)
    targets, sources = np.nonzero(matrix)
    weights, feeds = source.table(matrix[targets, sources]), _index_table(source, sources)
    ends = _index_table(source, np.searchsorted(targets, np.arange(units), side="right"))
    functions = [f for layer in net.layers for f in layer.unit_activations]
    options = list(dict.fromkeys(functions))
    kinds = _index_table(source, np.array([options.index(f) for f in functions]))
    shift = "" if net.offset is None else f" + {source.table(net.offset)}[o]"
    return [
        f"float v[{nodes}];",
        "long i = 0;",
        "v[0] = 1;",
        *([f"for (int j = 0; j < {inputs}; j++) v[1 + j] = x[j];"] if inputs else ["(void)x;"]),
        f"for (int j = 0; j < {units}; j++) {{",
        "    float z = 0;",
        f"    for (; i < (long){ends}[j]; i++) z += {weights}[i] * v[{feeds}[i]];",
        f"    switch ({kinds}[j]) {{",
        *(
            f"    case {number}: v[{1 + inputs} + j] = {_formula(source, f)}; break;"
            for number, f in enumerate(options)
        ),
        "    }",
        "}",
        f"for (int o = 0; o < {outputs}; o++) y[o] = v[{nodes - outputs} + o]{shift};",
    ]


def _perceptron(source: Source, net: MLP) -> list[str]:
    if not net.is_dense:
        return _sparse(source, net)
    lines, direct, h, count = [], [], "x", net.sizes[0]
    if (stage := net.features) is not None:
        h, waves = "u", len(stage.frequency)
        lines += [f"float u[{count + waves}];", f"for (int i = 0; i < {count}; i++) u[i] = x[i];"]
        if waves:
            frequency, phase = source.table(stage.frequency), source.table(stage.phase)
            lines += [
                f"for (int i = 0; i < {waves}; i++) {{",
                f"    float t = {frequency}[i] * x[i % {stage.columns}] + {phase}[i];",
                "    float s = 2 * fabsf(t - rintf(t));",
                f"    u[{count} + i] = 1 + s * s * (4 * s - 6);",
                "}",
            ]
        if stage.trend is not None:
            slope = f"{source.table(stage.trend)}[j * {stage.columns} + i]"
            direct = [f"    for (int i = 0; i < {stage.columns}; i++) z += {slope} * x[i];"]
        if stage.gain is not None:
            gain = source.table(stage.gain)
            lines += [f"for (int i = 0; i < {count + waves}; i++) u[i] *= {gain}[i];"]
    for number, layer in enumerate(net.layers):
        steepness = np.exp(0 * layer.bias if layer.log_steepness is None else layer.log_steepness)
        weights = source.table(np.asarray(layer.weights) * steepness[:, None])
        bias = source.table(np.asarray(layer.bias) * steepness)
        units, fan_in = layer.weights.shape
        out = "y" if number == len(net.layers) - 1 else f"h{number}"
        lines += [f"{source.real} {out}[{units}];"] * (out != "y") + [
            f"for (long j = 0; j < {units}; j++) {{",
            f"    {source.real} z = {bias}[j];",
            f"    for (int i = 0; i < {fan_in}; i++) z += {weights}[j * {fan_in} + i] * {h}[i];",
            *(direct if out == "y" else []),
            f"    {out}[j] = {_formula(source, layer.activation)};",
            "}",
        ]
        h = out
    return lines


def _radial(source: Source, net: RBF) -> list[str]:
    (units, inputs), outputs = net.centers.shape, len(net.weights)
    centers, widths, weights = map(source.table, (net.centers, net.widths, net.weights.T))
    scaled = "x[i]" if net.scales is None else f"x[i] * {source.table(net.scales)}[i]"
    each, weight = f"for (int o = 0; o < {outputs}; o++)", f"{weights}[j * {outputs} + o]"
    start, add, finish = {
        "sum": ([], [f"{each} y[o] += exp(-depth) * {weight};"], []),
        "winner": (
            ["double least = HUGE_VAL;"],
            ["if (depth >= least) continue;", "least = depth;", f"{each} y[o] = {weight};"],
            [],
        ),
        "normalized": (
            ["double least = HUGE_VAL, total = 0;"],
            [
                "double kept = exp(fmin(depth - least, 0)), share = exp(fmin(least - depth, 0));",
                "least = fmin(least, depth);",
                "total = total * kept + share;",
                f"{each} y[o] = y[o] * kept + share * {weight};",
            ],
            [f"{each} y[o] /= total;"],
        ),
    }[net.form]
    if net.slopes is not None:
        slope = f"{source.table(net.slopes)}[o * {inputs} + i]"
        finish += [f"{each} for (int i = 0; i < {inputs}; i++) y[o] += {slope} * {scaled};"]
    return [
        *start,
        f"{each} y[o] = 0;",
        f"for (long j = 0; j < {units}; j++) {{",
        "    double depth = 0;",
        f"    for (int i = 0; i < {inputs}; i++) {{",
        f"        double gap = ({scaled} - {centers}[j * {inputs} + i]) / {widths}[j];",
        "        depth += gap * gap;",
        "    }",
        *(f"    {line}" for line in add),
        "}",
        *finish,
        *([] if net.bias is None else [f"{each} y[o] += {source.table(net.bias)}[o];"]),
    ]


def _feedforward(source: Source, net: Graph) -> list[str]:
    stages, has_loops = graph.stages(net)
    if has_loops:
        raise ValueError("A graph with loops cannot be written as C.")
    (sources, targets), inputs = np.array(net.links).T, net.n_inputs
    order = np.argsort(targets, kind="stable")
    ends = np.searchsorted(targets[order], np.arange(inputs, inputs + len(net.bias) + 1))
    weights, bias = source.table(np.asarray(net.weights)[order]), source.table(net.bias)
    feeds = source.table(sources[order], "int")
    lines = [
        f"float z, v[{inputs + len(net.bias)}];",
        f"for (int i = 0; i < {inputs}; i++) v[i] = x[i];",
    ]
    for unit in (unit for stage in stages for unit in stage):
        lines += [
            f"z = {bias}[{unit}];",
            f"for (int i = {ends[unit]}; i < {ends[unit + 1]}; i++) z += {weights}[i] * "
            f"v[{feeds}[i]];",
            f"v[{inputs + unit}] = {_formula(source, net.activations[unit])};",
        ]
    return lines + [f"y[{place}] = v[{node}];" for place, node in enumerate(net.outputs)]


WRITERS: dict[type, Any] = {MLP: _perceptron, RBF: _radial, Graph: _feedforward}


def sizes(net: Any) -> tuple[int, int]:
    """The numbers of inputs that its function reads, and of outputs."""
    if isinstance(net, MLP):
        return len(net.used_inputs), net.sizes[-1]
    if isinstance(net, RBF):
        return net.centers.shape[1], len(net.weights)
    return net.n_inputs, len(net.outputs)


def write(source: Source, net: Any) -> str:
    """Adds the network's function to `source`, and gives its name."""
    lines, name = WRITERS[type(net)](source, net), source.fresh("network")
    source.function(f"static void {name}(const {source.real} *x, {source.real} *y)", lines)
    return name
