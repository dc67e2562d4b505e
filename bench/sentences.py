"""Make the `sentences` data set, in a few minutes: `python -m bench.sentences`, on Debian after `apt-get update`.

The one-line descriptions of the packages that apt knows go through the MiniLM sentence model. Real sentences have
near-duplicates and uneven groups, which word embeddings and synthetic ones lack.
"""

import re
import subprocess
from itertools import batched

import numpy as np
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession
from tokenizers import Padding, Tokenizer

from bench.data import SEED, SENTENCES

MODEL = "Xenova/all-MiniLM-L6-v2"
BATCH = 128


def descriptions() -> list[str]:
    listing = subprocess.check_output(["apt-cache", "dumpavail"], text=True)
    return sorted(set(re.findall(r"^Description(?:-en)?: (.*)", listing, re.MULTILINE)))


def embeddings(texts: list[str]) -> np.ndarray:
    """The mean over each text's tokens, at unit length. Texts of like length share a batch, to spare padding."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.padding = Padding()  # to the longest text of a batch
    encoder = tokenizer.compile()
    session, parts = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx")), []
    for batch in batched(sorted(texts, key=len), BATCH):
        encoded = encoder.encode_batch(list(batch))
        fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
        feed = {name: np.array([getattr(text, field) for text in encoded]) for name, field in fields.items()}
        parts.append(np.einsum("stc,st->sc", session.run(None, feed)[0], feed["attention_mask"].astype(np.float32)))
    sums = np.concatenate(parts)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


if __name__ == "__main__":
    SENTENCES.parent.mkdir(parents=True, exist_ok=True)
    np.save(SENTENCES, np.random.default_rng(SEED).permutation(embeddings(descriptions())))
