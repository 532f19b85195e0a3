"""Score one case's outputs against the checkpoint's. A NaN always gives an infinite error."""

import math
from collections.abc import Mapping

import numpy as np

from shipworthy.coreml.cases import Array, Arrays, Case
from shipworthy.coreml.measured import CaseInfo, CaseList, Flip, Reading, Score

MAX_PSNR = 200.0
# An output with fewer numbers than this can lie near zero by chance, so its own peak is no scale.
MIN_SIZE_FOR_OWN_PEAK = 8
ROWS_AT_ONCE = 32


class WrongShape(ValueError):
    """An output cannot be what the checkpoint gives."""


def failed(why: str) -> Score:
    return Score(error=math.inf, failure=why)


def score(cases: CaseList, case: Case, outputs: Mapping[str, Array]) -> Score:
    """`outputs` are as a package returns them, under the checkpoint's names."""
    try:
        with np.errstate(all="ignore"):
            if cases.reading == "tensors" and cases.task != "custom":
                if "logits" not in outputs:
                    raise WrongShape("The package gives probabilities, and the model a score.")
                scores = [
                    _tensor(
                        "logits", case.expected["logits"], _own_row(case, outputs["logits"]), cases
                    )
                ]
            elif cases.reading == "tensors":
                scores = [_tensor(n, e, outputs[n], cases) for n, e in case.expected.items()]
            elif cases.reading == "embedding":
                scores = [_embedding(case, outputs["embedding"], cases.pooling)]
            else:
                scores = [_distribution(cases, case, n, a) for n, a in outputs.items()]
    except WrongShape as error:
        return failed(str(error))
    worst = max(scores, key=lambda each: each.error)
    if "logits" in outputs and cases.reading != "tensors" and worst.finite:
        # Logit error, KL and PSNR are those of the logits, whichever output errs most.
        verdict = {"error", "output", "flips", "found", "found_pick"}
        logits = scores[list(outputs).index("logits")]
        return logits.model_copy(update={key: getattr(worst, key) for key in verdict})
    return worst


def psnr(peak: float, noise: float) -> float:
    if noise == 0:
        return MAX_PSNR
    return min(MAX_PSNR, 10 * math.log10(peak**2 / noise)) if peak else -MAX_PSNR


def log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(-1, keepdims=True)
    result: Array = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return result


def logit_rows(reading: Reading, logits: Array) -> Array:
    """One row of logits for each distribution. A sigmoid is a softmax over 0 and its logit."""
    if reading == "sigmoid":
        return np.stack([np.zeros(logits.size), logits.ravel()], -1)
    return logits.reshape(-1, logits.shape[-1])


def pool(hidden: Array, pooling: str | None) -> Array:
    """One vector from those of a text's real tokens."""
    vector: Array = {"cls": hidden[0], "last": hidden[-1]}.get(pooling or "", hidden.mean(0))
    return vector


def _own_row(case: Case, array: Array) -> Array:
    """The case's part of a batched output, without axes of size one."""
    batch = len(case.inputs["input_ids"])
    if batch > 1 and array.shape[:1] != (batch,):
        raise WrongShape(f"An output has shape {list(array.shape)} for a batch of {batch}.")
    return np.atleast_1d(np.squeeze(array[case.info.row] if batch > 1 else array))


def _wrong(name: str, array: Array, expected: str) -> WrongShape:
    return WrongShape(f"The output {name} has shape {list(array.shape)}; expected {expected}.")


def _distribution(cases: CaseList, case: Case, name: str, array: Array) -> Score:
    reading = cases.reading
    expected, found = case.expected["logits"], _own_row(case, array)
    width = expected.shape[-1]
    if reading == "next-token":
        shape = (case.inputs["input_ids"].shape[1], width)
        if found.size != math.prod(shape) or found.shape[-1] != width:
            raise _wrong(name, array, f"{shape[0]} positions of {width} logits")
        found = found.reshape(shape)[: case.info.tokens]
    else:
        slots = case.inputs["option_map"].shape[1] if reading == "options" else width
        if found.shape != (slots,):
            raise _wrong(name, array, f"{slots} values")
    given = name == "probabilities"
    if given and reading == "sigmoid":
        found = np.stack([1 - found, found], -1)
    else:
        found = logit_rows(reading, found)
    expected = logit_rows(reading, expected)
    # A logit of minus infinity is a probability of zero; any other that is not finite is a fault.
    if not (np.isfinite(found.max(-1)).all() and (not given or np.isfinite(found).all())):
        return Score(error=math.inf, finite=False, output=name, rows=len(found), found="NaN")
    return _rows(case.info, name, expected, found, cases.peaks.get("logits", 0))


def _rows(info: CaseInfo, name: str, expected: Array, found: Array, peak: float) -> Score:
    """Found rows may be wider: probability that lands in an unused slot is missed elsewhere."""
    error = difference = noise = signal = kl = 0.0
    flips, width, given = [], expected.shape[1], name == "probabilities"
    for start in range(0, len(expected), ROWS_AT_ONCE):
        want = expected[start : start + ROWS_AT_ONCE].astype(np.float64)
        got = found[start : start + ROWS_AT_ONCE].astype(np.float64)
        log_p = log_softmax(want)
        log_q = np.log(np.maximum(got, 1e-30)) if given else log_softmax(got)
        p, q = np.exp(log_p), got if given else np.exp(log_q)
        errors = np.maximum(
            np.abs(p - q[:, :width]).max(-1), np.abs(q[:, width:]).max(-1, initial=0)
        )
        error = max(error, errors.max())
        kl += (p * (log_p - np.maximum(log_q[:, :width], -1e4))).sum()
        for row in np.flatnonzero(p.argmax(-1) != q.argmax(-1)):
            pick = q[row].argmax()
            gap = p[row].max() - (p[row, pick] if pick < width else 0)
            flips.append(Flip(gap=gap, error=errors[row]))
        delta = np.maximum((log_q if given else got)[:, :width], -1e4) - np.maximum(
            log_p if given else want, -1e4
        )
        difference = max(difference, np.abs(delta).max())
        noise += delta.var(-1).sum()
        signal += want.var(-1).sum()
    rows = len(expected)
    return Score(
        error=error,
        output=name,
        max_difference=difference,
        noise=noise / rows,
        signal=signal / rows,
        psnr=psnr(peak, noise / rows) if peak else None,
        kl=max(0.0, kl / rows),
        rows=rows,
        flips=flips,
        expected=answer(info, p[-1]),
        found=answer(info, q[-1, :width]),
        found_pick=int(q[-1].argmax()),
    )


def answer(info: CaseInfo, probabilities: Array) -> str:
    """What a user of the model would read from its (last) row of probabilities."""
    if info.question == "noul":
        return f"p(yes) {probabilities[1]:.4f}"
    if info.question == "score":
        return f"score {probabilities @ np.arange(len(probabilities)):.4f}"
    pick = int(probabilities.argmax())
    name = info.options[pick][:40] if len(info.options) == len(probabilities) else f"#{pick}"
    return f"{name} ({probabilities[pick]:.4f})"


def _embedding(case: Case, array: Array, pooling: str | None) -> Score:
    want = case.expected["embedding"].astype(np.float64)
    got = _own_row(case, array).astype(np.float64)
    if got.shape == (case.inputs["input_ids"].shape[1], len(want)):
        got = pool(got[: case.info.tokens], pooling)
    if got.shape != want.shape:
        raise _wrong("embedding", array, f"{len(want)} values")
    if not np.isfinite(got).all():
        return Score(error=math.inf, finite=False, output="embedding", found="NaN")
    norms = float(np.linalg.norm(want)), float(np.linalg.norm(got))
    cosine = want @ got / math.prod(norms) if all(norms) else float(not any(norms))
    noise = np.square(got - want).mean()
    return Score(
        error=max(0.0, 1 - cosine),
        output="embedding",
        max_difference=np.abs(got - want).max(),
        noise=noise,
        signal=np.square(want).mean(),
        psnr=psnr(np.abs(want).max(), noise),
        scale=norms[1] / norms[0] if norms[0] else None,
    )


def _tensor(name: str, expected: Array, array: Array, cases: CaseList) -> Score:
    if np.squeeze(array).shape != np.squeeze(expected).shape:
        raise _wrong(name, array, str(list(expected.shape)))
    want, got = expected.astype(np.float64).ravel(), array.astype(np.float64).ravel()
    real = np.isfinite(want)
    if not (np.isfinite(got[real]).all() and np.array_equal(got[~real], want[~real])):
        return Score(error=math.inf, finite=False, output=name, found="NaN or infinity")
    want, got = want[real], got[real]
    size = max(1, want.size)
    noise, peak = np.square(got - want).sum() / size, np.abs(want).max(initial=0)
    if want.size < MIN_SIZE_FOR_OWN_PEAK or not peak:
        peak = max(peak, cases.peaks.get(name, 0))
    # An index or a flag is right or wrong, however small the step to the next one.
    ratio = 0.0 if noise and expected.dtype.kind != "f" else psnr(peak, noise)
    return Score(
        error=-ratio,
        output=name,
        max_difference=np.abs(got - want).max(initial=0),
        noise=noise,
        signal=np.square(want).sum() / size,
        psnr=ratio,
    )


class Spread:
    """How much the reference's answers vary between cases, in the gate's own measure."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._bounds: dict[tuple[str, tuple[int, ...]], tuple[Array, Array]] = {}
        self.peaks: dict[str, float] = {}

    def add(self, expected: Arrays) -> None:
        for name, array in expected.items():
            values = np.nan_to_num(array.astype(np.float32), posinf=0, neginf=0)
            self.peaks[name] = max(self.peaks.get(name, 0), float(np.abs(values).max(initial=0)))
            low, high = self._range(values)
            before = self._bounds.get((name, low.shape), (low, high))
            self._bounds[name, low.shape] = np.minimum(before[0], low), np.maximum(before[1], high)

    def _range(self, values: Array) -> tuple[Array, Array]:
        if self._reading == "embedding":
            values = values / (np.linalg.norm(values) or 1)
        elif self._reading != "tensors":
            values = np.exp(log_softmax(logit_rows(self._reading, values)))
        if self._reading == "next-token":
            return values.min(0), values.max(0)
        return values, values

    def constant_error(self) -> float:
        """About the error of a package that always answered with the middle of the range."""
        errors = []
        for (name, _), (low, high) in self._bounds.items():
            half = (high.astype(np.float64) - low) / 2
            if self._reading == "tensors":
                errors.append(-psnr(self.peaks[name], np.square(half).sum() / max(1, half.size)))
            elif self._reading == "embedding":
                errors.append(np.square(half).sum() / 2)
            else:
                errors.append(half.max())
        return float(max(errors, default=0))
