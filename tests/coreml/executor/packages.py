"""Small saved packages, made with coremltools from programs that tests write."""

import gc

import coremltools as ct
import numpy as np
import torch
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types

from shipworthy.coreml.executor import load


def convert(program, path, target=ct.target.iOS17, fp16=False, **options):
    # Every conversion collects garbage, which takes longer than the test if all is searched.
    gc.freeze()
    try:
        model = ct.convert(
            program,
            minimum_deployment_target=target,
            compute_precision=ct.precision.FLOAT16 if fp16 else ct.precision.FLOAT32,
            skip_model_load=True,
            **options,
        )
    finally:
        gc.unfreeze()
    model.save(str(path))
    return model


def trace(function, arrays, target=ct.target.iOS17):
    specs = [
        mb.TensorSpec(array.shape, types.numpy_type_to_builtin_type(array.dtype))
        for array in arrays.values()
    ]
    return mb.program(input_specs=specs, opset_version=target)(function)


def build(function, arrays, folder, target=ct.target.iOS17, **options):
    """The program of a function of MIL ops, op for op, for inputs like `arrays`."""
    path = folder / "model.mlpackage"
    program = trace(function, arrays, target)
    convert(program, path, target, pass_pipeline=ct.PassPipeline.EMPTY, **options)
    return load(path)


def run(function, arrays, folder, target=ct.target.iOS17):
    return list(build(function, arrays, folder, target).predict(arrays).values())


def from_torch(module, example, path, target=ct.target.iOS17, **options):
    exported = torch.export.export(module.eval(), example).run_decompositions({})
    convert(exported, path, target, **options)
    return load(path)


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)
