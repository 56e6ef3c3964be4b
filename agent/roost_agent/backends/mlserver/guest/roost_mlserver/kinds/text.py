"""What comes before and after a Hugging Face text model: tokens in, and one vector for each text out."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
from mlserver.errors import InferenceError

TOKENIZER = "tokenizer.json"

_Tensors = dict[str, Any]

_MOST_TOKENS = 512  # Where the tokenizer sets no limit.
_TEXTS_AT_ONCE = 32  # The memory that attention takes grows with each.
_POOLINGS: dict[str, Callable[[Any, Any], Any]] = {
    "mean": lambda states, mask: states.mean(axis=1, where=mask[..., None].astype(bool)),
    "cls": lambda states, _: states[:, 0],
}


class TextModel:
    def __init__(self, folder: Path, parameters: dict[str, Any]) -> None:
        from tokenizers import Padding, Tokenizer, Truncation  # Only a text model needs this library.

        if (pooling := parameters.get("pooling", "mean")) not in _POOLINGS:
            raise ValueError(f"the parameter pooling must be {' or '.join(_POOLINGS)}")
        self._pool = _POOLINGS[pooling]
        tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        own_limit = tokenizer.truncation.max_length if tokenizer.truncation else _MOST_TOKENS
        tokenizer.truncation = Truncation(int(parameters.get("max_tokens", own_limit)))
        # To the longest text of each batch, where many files say a fixed length.
        tokenizer.padding = Padding("right", tokenizer.padding.pad_id if tokenizer.padding else 0)
        self._tokenizer = tokenizer.compile()

    def answer(self, texts: list[str], run: Callable[[_Tensors], _Tensors]) -> _Tensors:
        if not texts:
            raise InferenceError("the request has no text")
        starts = range(0, len(texts), _TEXTS_AT_ONCE)
        parts = [self._answer_batch(texts[start : start + _TEXTS_AT_ONCE], run) for start in starts]
        return {name: numpy.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _answer_batch(self, texts: list[str], run: Callable[[_Tensors], _Tensors]) -> _Tensors:
        encodings = self._tokenizer.encode_batch(texts)
        mask = numpy.array([each.attention_mask for each in encodings])
        ids, types = numpy.array([each.ids for each in encodings]), numpy.array([each.type_ids for each in encodings])
        outputs = run({"input_ids": ids, "attention_mask": mask, "token_type_ids": types})
        if "sentence_embedding" in outputs:
            vectors = outputs["sentence_embedding"]
        elif "last_hidden_state" in outputs:
            vectors = self._pool(outputs["last_hidden_state"], mask)
        else:
            return outputs  # It is no embedding model: a classifier, say.
        return {"embedding": vectors / numpy.linalg.norm(vectors, axis=1, keepdims=True)}
