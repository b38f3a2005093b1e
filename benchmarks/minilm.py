"""all-MiniLM-L6-v2 in ONNX form, downloaded at its first use."""

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"


def embed(texts: list[str]) -> list[list[float]]:
    """The mean of each text's token vectors, at unit length."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    encoded = tokenizer.compile().encode_batch(texts, padding=Padding())
    ids = numpy.array([each.ids for each in encoded])
    mask = numpy.array([each.attention_mask for each in encoded])
    tokens, *_ = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0})
    sums = (tokens * mask[..., None]).sum(axis=1)
    return (sums / numpy.linalg.norm(sums, axis=1, keepdims=True)).tolist()
