"""Convert packages as a user's own script would, with none of shipworthy's code."""

import coremltools as ct
import numpy as np
import torch
import transformers

LENGTH = 24


class Classifier(torch.nn.Module):
    def __init__(self, folder, masked=-1e4, layers=None):
        super().__init__()
        kind = transformers.AutoModelForSequenceClassification
        self.model, self.masked = kind.from_pretrained(folder, attn_implementation="eager"), masked
        self.model.bert.encoder.layer = self.model.bert.encoder.layer[:layers]

    def forward(self, ids, mask):
        bias = (1 - mask[:, None, None, :].float()) * self.masked
        return self.model(input_ids=ids, attention_mask=bias).logits


def tokens(names=("input_ids", "attention_mask"), batch=1):
    return {name: torch.ones(batch, LENGTH, dtype=torch.int32) for name in names}


def convert(path, module, inputs, outputs=None, *, fp32=False, shape=None, trace=False):
    """`shape` makes the last axis of every input flexible."""
    example = tuple(inputs.values())
    with torch.no_grad():
        if trace:
            program = torch.jit.trace(module.eval(), example)
        else:
            free = shape and [{x.ndim - 1: torch.export.Dim.AUTO} for x in example]
            program = torch.export.export(module.eval(), example, dynamic_shapes=free)
            program = program.run_decompositions({})
    types = [
        ct.TensorType(name, shape or x.shape, np.float32 if x.is_floating_point() else np.int32)
        for name, x in inputs.items()
    ]
    ct.convert(
        program,
        inputs=types,
        outputs=outputs and [ct.TensorType(name) for name in outputs],
        minimum_deployment_target=ct.target.iOS18,
        compute_precision=ct.precision.FLOAT32 if fp32 else ct.precision.FLOAT16,
        skip_model_load=True,
    ).save(str(path := path / "shipped.mlpackage"))
    return {"variants": [], "packages": {"shipped": str(path)}}
