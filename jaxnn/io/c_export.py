"""A fitted model as one C99 file that needs only `math.h` and allocates nothing.

>>> import jax
>>> from jaxnn import mlp
>>> source = to_c(mlp.init(jax.random.key(0), (2, 1)), "gate")
>>> "void gate_predict(const double *x, double *y)" in source
True
"""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxnn.core.scaling import Scaling
from jaxnn.io import c_networks, pipelines
from jaxnn.io.c_networks import Source
from jaxnn.networks import narx
from jaxnn.networks.mlp import MLP
from jaxnn.networks.narx import NARX
from jaxnn.networks.rbf import RBF

_HEADER = """/* Written by jaxnn.
 *
{usage}
 */
#include <math.h>

enum {{ {name}_INPUTS = {inputs}, {name}_OUTPUTS = {outputs} }};"""

_PREDICT = """ * {name}_predict(x, y) reads {name}_INPUTS numbers and writes {name}_OUTPUTS.
 * For an estimator, x follows {name}_input_names, in the units of the training table, with NAN for
 * a gap and seconds for a date. A name in column i is its place in {name}_categories_i, or -1.
 * A classifier writes probabilities, and {name}_classify(x) gives a place in {name}_classes."""

_STEP = """ * Start with a {name}_state of zeros, which stands for the mean levels, and give it the
 * last {name}_DEPTH measured samples through {name}_observe(&state, u, y).
 * Each {name}_step(&state, u, y) then reads {name}_INPUTS numbers and writes {name}_OUTPUTS."""


def _strings(source: Source, what: str, texts: Iterable[Any]) -> None:
    """The one place where a user's text enters the file: escaped, inside string literals."""

    def literal(text: Any) -> str:
        escaped = re.sub(rb"[^\w .,+-]", lambda byte: b"\\%03o" % ord(byte[0]), str(text).encode())
        return f'    "{escaped.decode()}",\n'

    items = "".join(map(literal, texts))
    source.parts.append(f"const char *const {source.name}_{what}[] = {{\n{items}}};")


def _scaled(source: Source, scaling: Scaling, columns: Iterable[int], gap: str) -> list[str]:
    """Lines that put these columns of x into the first entries of z."""
    if not scaling.center:
        return []
    places = source.table(list(columns), "int")
    tamed = source.table(np.array(scaling.tamed, int), "int")
    center, factor = source.table(scaling.center, "double"), source.table(scaling.factor, "double")
    return [
        f"for (int i = 0; i < {len(scaling.center)}; i++) {{",
        f"    double v = (x[{places}[i]] - {center}[i]) * {factor}[i];",
        f"    z[i] = isnan(v) ? {gap} : fmax(-1e15, fmin(1e15, {tamed}[i] ? 2 * asinh(v / 2) : "
        "v));",
        "}",
    ]


def _calendar(calendar: Any, column: int) -> list[str]:
    """An expression for each input that the calendar of this column of x gives."""
    if calendar is None:
        return []
    day = f"floor((x[{column}] + {-calendar.day_start}) / 86400)"
    flags = [f"fmod({day} - {first}, 7) == 0" for first in calendar.first_days]
    waves = [f"{form}({2 * np.pi / period!r} * x[{column}])" for period, form in calendar.waves]
    return flags + waves


def _encoded(source: Source, encoder: Any, used: np.ndarray) -> list[str]:
    """Lines that put the encoder's `used` outputs into z."""
    _strings(source, "input_names", encoder.column_names)
    columns, numbers = encoder.sources[used], used[used < encoder.n_numbers]
    lines = _scaled(source, encoder.scaling.of(numbers), columns[: len(numbers)], "0")
    is_flag_or_name = (encoder.n_numbers <= used) & (used < encoder.calendar_start)
    calendars = [term for i, c in enumerate(encoder.columns) for term in _calendar(c.calendar, i)]
    for place in np.flatnonzero(used >= encoder.calendar_start):
        term = calendars[used[place] - encoder.calendar_start]
        lines += [f"z[{place}] = isnan(x[{columns[place]}]) ? 0 : {term};"]
    for i, column in enumerate(encoder.columns):
        places = np.flatnonzero((columns == i) & is_flag_or_name)
        if len(places) and column.flags_gaps:
            lines += [f"z[{places[0]}] = isnan(x[{i}]) != 0;"]
        elif len(places):
            _strings(source, f"categories_{i}", names := column.categories)
            chosen = f"(isnan(x[{i}]) ? {names.index('') if '' in names else -1} : x[{i}])"
            wanted = "i"
            if len(places) < len(names):
                wanted = source.table(used[places] - encoder.places[i].start, "int") + "[i]"
            each = f"for (int i = 0; i < {len(places)}; i++)"
            lines += [f"{each} z[{places[0]} + i] = {chosen} == {wanted};"]
        if column.fences and len(own := np.flatnonzero(columns == i)):
            low, high = column.fences
            gap = " ".join(f"z[{place}] = {int(is_flag_or_name[place])};" for place in own)
            lines += [f"if (x[{i}] < {low!r} || x[{i}] > {high!r}) {{ {gap} }}"]
    return lines


def _in_metric(source: Source, metric: Any) -> list[str]:
    """Lines that append the metric's directions to z, and scale the entries before them."""
    inputs, lines = len(metric.scales), []
    each = f"for (int i = 0; i < {inputs}; i++)"
    for place, direction in enumerate(metric.directions.T, inputs):
        lines += [f"z[{place}] = 0;", f"{each} z[{place}] += {source.table(direction)}[i] * z[i];"]
    return [*lines, f"{each} z[i] *= {source.table(metric.scales)}[i];"]


def _averaged(source: Source, nets: tuple[Any, ...], target: Any) -> list[str]:
    """Lines that run each member on z, and put the predictions into y."""
    each = f"for (int o = 0; o < {source.name}_OUTPUTS; o++)"
    gives_logits = hasattr(target, "labels") and getattr(nets[0], "form", "sum") == "sum"
    before, value = [], "out[o]"
    if gives_logits and type(target).__name__ == "Labels":
        value = "1 / (1 + exp(-out[o]))"
    elif gives_logits:
        value = "exp(out[o] - top) / sum"
        before = [
            "double top = out[0], sum = 0;",
            f"{each} top = fmax(top, out[o]);",
            f"{each} sum += exp(out[o] - top);",
        ]
    members = ", ".join(c_networks.write(source, net) for net in nets)
    lines = [
        f"static void (*const members[])(const {source.real} *, {source.real} *) = {{{members}}};",
        f"{each} y[o] = 0;",
        f"for (int m = 0; m < {len(nets)}; m++) {{",
        *(
            f"    {line}"
            for line in ("members[m](z, out);", *before, f"{each} y[o] += {value} / {len(nets)};")
        ),
        "}",
    ]
    if hasattr(target, "spread"):
        spread = source.table(target.spread, "double")
        center = source.table(target.center, "double")
        lines += [f"{each} y[o] = y[o] * {spread}[o] + {center}[o];"]
    return lines


def _predictor(source: Source, nets: tuple[Any, ...], encoder: Any, target: Any) -> tuple[int, int]:
    name, (width, outputs) = source.name, c_networks.sizes(nets[0])
    used, inputs = np.arange(width), width
    if isinstance(nets[0], MLP):
        used, inputs = nets[0].used_inputs, nets[0].sizes[0]
    if encoder is not None:
        lines = _encoded(source, encoder, used[used < encoder.n_outputs])
        lines += [] if encoder.metric is None else _in_metric(source, encoder.metric)
        inputs = len(encoder.columns)
    elif getattr(nets[0], "scaling", None):
        lines = _scaled(source, nets[0].scaling.of(used), used, "v")
    elif width < inputs:
        lines = [f"z[{place}] = x[{column}];" for place, column in enumerate(used)]
    else:
        lines = [f"for (int i = 0; i < {width}; i++) z[i] = x[i];"]
    lines = [
        f"{source.real} z[{width or 1}], out[{outputs}];",
        *(lines or ["z[0] = x[0];"]),  # a network of biases alone reads nothing
        *_averaged(source, nets, target),
    ]
    source.function(f"void {name}_predict(const double *x, double *y)", lines)
    if type(target).__name__ == "Classes":
        _strings(source, "classes", target.labels.tolist())
        choose = f"for (int o = 1; o < {outputs}; o++) if (y[o] > y[best]) best = o;"
        lines = [f"double y[{outputs}];", "int best = 0;", f"{name}_predict(x, y);", choose]
        source.function(f"int {name}_classify(const double *x)", [*lines, "return best;"])
    return inputs, outputs


def _stepper(source: Source, net: NARX, inputs: Any, target: Any) -> tuple[int, int]:
    name, n_outputs, depth = source.name, len(net.linear), net.depth
    n_inputs = (net.linear.shape[1] - len(net.output_delays) * n_outputs) // max(
        len(net.input_delays), 1
    )
    channels = n_outputs + n_inputs
    center, spread = (
        source.table(
            np.r_[getattr(target, part), getattr(inputs, part)] if target else [plain] * channels
        )
        for part, plain in (("center", 0.0), ("spread", 1.0))
    )
    places = np.arange((depth + 1) * channels).reshape(-1, channels)
    read = source.table(narx.regressors(net, places[:, n_outputs:], places[1:, :n_outputs]), "int")
    linear, width = source.table(net.linear), net.linear.shape[1]
    network = c_networks.write(source, net.perceptron)
    source.parts.append(f"typedef struct {{ double past[{places.size}]; }} {name}_state;")
    shift = [
        f"for (int i = {places.size - 1}; i >= {channels}; i--) s->past[i] = s->past[i - "
        f"{channels}];",
        f"for (int i = {n_outputs}; i < {channels}; i++) s->past[i] = (u[i - {n_outputs}] - "
        f"{center}[i]) / {spread}[i];",
    ]
    each = f"for (int o = 0; o < {n_outputs}; o++)"
    observe = [*shift, f"{each} s->past[o] = (y[o] - {center}[o]) / {spread}[o];"]
    source.function(
        f"void {name}_observe({name}_state *s, const double *u, const double *y)", observe
    )
    low, high = map(source.table, net.bounds or ([-1e300] * n_outputs, [1e300] * n_outputs))
    lines = [
        f"double x[{width}];",
        *shift,
        f"for (int i = 0; i < {width}; i++) x[i] = s->past[{read}[i]];",
        f"{network}(x, y);",
        f"{each} {{",
        f"    for (int i = 0; i < {width}; i++) y[o] += {linear}[o * {width} + i] * x[i];",
        f"    s->past[o] = y[o] < {low}[o] ? {low}[o] : y[o] > {high}[o] ? {high}[o] : y[o];",
        f"    y[o] = s->past[o] * {spread}[o] + {center}[o];",
        "}",
    ]
    source.function(f"void {name}_step({name}_state *s, const double *u, double *y)", lines)
    source.parts.append(f"enum {{ {name}_DEPTH = {depth} }};")
    return n_inputs, n_outputs


def to_c(model: Any, name: str = "model") -> str:
    """The source of a C file that predicts as `model` does, its scaling included.

    Args:
        model: an `mlp.MLP`, an `rbf.RBF`, a `narx.NARX`, a feedforward `graph.Graph`, or a fitted
            estimator made of those, which may follow scalers in a `Pipeline`.
        name: starts every name in the file. The file's first comment says how to call it.
    """
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"name must be a C identifier that starts with a letter, but is {name!r}.")
    model = pipelines.folded(model)
    if hasattr(model, "fit") and not hasattr(model, "network_"):
        raise ValueError(f"This {type(model).__name__} is not fitted yet, or is not jaxnn's.")
    nets = getattr(model, "network_", model)
    nets = nets if isinstance(nets, tuple) else (nets,)
    source = Source(name, "double" if isinstance(nets[0], RBF | NARX) else "float")
    if isinstance(nets[0], NARX):
        scales = getattr(model, "inputs_", None), getattr(model, "target_", None)
        usage, (inputs, outputs) = _STEP, _stepper(source, nets[0], *scales)
    elif type(nets[0]) in c_networks.WRITERS and (hasattr(model, "target_") or model is nets[0]):
        parts = getattr(model, "encoder_", None), getattr(model, "target_", None)
        usage, (inputs, outputs) = _PREDICT, _predictor(source, nets, *parts)
    else:
        raise TypeError(f"A {type(model).__name__} cannot be written as C. See to_c's docstring.")
    header = _HEADER.format(
        usage=usage.format(name=name), name=name, inputs=inputs, outputs=outputs
    )
    return "\n\n".join([header, *source.parts]) + "\n"
