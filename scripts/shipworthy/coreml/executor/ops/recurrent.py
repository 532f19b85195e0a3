"""Recurrent layers. Their input is [steps, batch, features]."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import linear

from shipworthy.coreml.executor.ops.activation import scaled_tanh, sigmoid_hard
from shipworthy.coreml.executor.ops.registry import Unsupported, choose, op

State = tuple[Tensor, ...]
"""The hidden state first."""

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "hard_sigmoid": sigmoid_hard,
    "sigmoid_hard": sigmoid_hard,
    "scaled_tanh": scaled_tanh,
    "linear": lambda x: x,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}


def _scan(
    step: Callable[..., State], inputs: Tensor, state: State, direction: str, sequence: bool
) -> State:
    """The layer's output, in the order that the steps ran, then its last state."""
    backward = choose("direction", direction, {"forward": False, "reverse": True})
    hidden = []
    for projected in inputs.flip(0) if backward else inputs:
        state = step(projected, *state)
        hidden.append(state[0])
    if not sequence:
        return state[0][None], *state
    return torch.stack(hidden), *state


@op()
def rnn(
    x: Tensor,
    initial_h: Tensor,
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias: Tensor | None = None,
    direction: str = "forward",
    output_sequence: bool = False,
    activation: str = "tanh",
) -> State:
    activate = choose("activation", activation, _ACTIVATIONS)

    def step(projected: Tensor, hidden: Tensor) -> State:
        return (activate(projected + linear(hidden, weight_hh)),)

    return _scan(step, linear(x, weight_ih, bias), (initial_h,), direction, output_sequence)


@op()
def gru(
    x: Tensor,
    initial_h: Tensor,
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias: Tensor | None = None,
    direction: str = "forward",
    output_sequence: bool = False,
    recurrent_activation: str = "sigmoid",
    activation: str = "tanh",
    reset_after: bool = False,
) -> State:
    gate = choose("recurrent_activation", recurrent_activation, _ACTIVATIONS)
    activate = choose("activation", activation, _ACTIVATIONS)
    if reset_after:
        # coremltools' own test of this mode is known to fail on Apple hardware.
        raise Unsupported("reset_after")

    reset_weight, new_weight, update_weight = weight_hh.chunk(3)

    def step(projected: Tensor, hidden: Tensor) -> State:
        reset_x, new_x, update_x = projected.chunk(3, -1)
        reset = gate(reset_x + linear(hidden, reset_weight))
        update = gate(update_x + linear(hidden, update_weight))
        new = activate(new_x + linear(reset * hidden, new_weight))
        return ((1 - update) * new + update * hidden,)

    return _scan(step, linear(x, weight_ih, bias), (initial_h,), direction, output_sequence)


@op()
def lstm(
    x: Tensor,
    initial_h: Tensor,
    initial_c: Tensor,
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias: Tensor | None = None,
    peephole: Tensor | None = None,
    weight_ih_back: Tensor | None = None,
    weight_hh_back: Tensor | None = None,
    bias_back: Tensor | None = None,
    peephole_back: Tensor | None = None,
    direction: str = "forward",
    output_sequence: bool = False,
    recurrent_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    activation: str = "tanh",
    clip: float | None = None,
) -> State:
    gate = choose("recurrent_activation", recurrent_activation, _ACTIVATIONS)
    propose = choose("cell_activation", cell_activation, _ACTIVATIONS)
    activate = choose("activation", activation, _ACTIVATIONS)

    def one_way(
        way: str, state: State, from_x: Tensor, from_h: Tensor, peepholes: Tensor | None
    ) -> State:
        peep_in, peep_keep, peep_out = (0, 0, 0) if peepholes is None else peepholes.chunk(3)

        def step(projected: Tensor, hidden: Tensor, cell: Tensor) -> State:
            into, keep, out, new = (projected + linear(hidden, from_h)).chunk(4, -1)
            cell = gate(keep + peep_keep * cell) * cell + gate(into + peep_in * cell) * propose(new)
            if clip is not None:
                cell = cell.clamp(-clip, clip)
            return gate(out + peep_out * cell) * activate(cell), cell

        return _scan(step, from_x, state, way, output_sequence)

    projected = linear(x, weight_ih, bias)
    if direction != "bidirectional":
        return one_way(direction, (initial_h, initial_c), projected, weight_hh, peephole)
    if weight_ih_back is None or weight_hh_back is None:
        raise ValueError("it is bidirectional but has no backward weights")
    first, second = zip(initial_h.chunk(2, -1), initial_c.chunk(2, -1), strict=True)
    forward = one_way("forward", first, projected, weight_hh, peephole)
    projected = linear(x, weight_ih_back, bias_back)
    output, *last = one_way("reverse", second, projected, weight_hh_back, peephole_back)
    backward = (output.flip(0), *last)
    return tuple(torch.cat(pair, -1) for pair in zip(forward, backward, strict=True))
