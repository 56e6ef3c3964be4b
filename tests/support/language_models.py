"""Tiny GGUF files that llama.cpp really runs. Their weights are set by hand, so that what they say is known."""

import string

import gguf
import numpy

_WIDTH = 32
_SPECIAL = ["<unk>", "<s>", "</s>"]
_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
_TEMPLATE = "{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}assistant:"


def tiny_gguf(path, word="hello", context=4096, tensors_per_shard=0):
    """Writes a model that answers anything with " WORD" for each token, and never ends a reply: give `max_tokens`.

    Its embeddings have 32 numbers. Shards are named `STEM-00001-of-0000N.gguf`.
    """
    assert set(word) <= set(string.ascii_letters)
    tokens = [*_SPECIAL, *_BYTES, f"▁{word}"]
    kinds = gguf.TokenType
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, "llama", split_max_tensors=tensors_per_shard)
    writer.add_context_length(context)
    writer.add_embedding_length(_WIDTH)
    writer.add_feed_forward_length(_WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types([kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL, *[kinds.BYTE] * len(_BYTES), kinds.NORMAL])
    writer.add_chat_template(_TEMPLATE)
    for name, tensor in _weights(len(tokens)).items():
        writer.add_tensor(f"{name}.weight", tensor.astype(numpy.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _weights(vocabulary):
    """Every token is the same vector, which the one block leaves as it is, and only the last token answers to."""
    output = numpy.zeros((vocabulary, _WIDTH))
    output[-1] = 1
    norms = ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm")
    layers = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
    return {
        "token_embd": numpy.ones((vocabulary, _WIDTH)),
        "output": output,
        **{name: numpy.ones(_WIDTH) for name in norms},
        **{f"blk.0.{name}": numpy.zeros((_WIDTH, _WIDTH)) for name in layers},
    }
