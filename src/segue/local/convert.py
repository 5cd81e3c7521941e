"""A llama-architecture model in safetensors, written as a Q8_0 GGUF file without PyTorch."""

import json
import math
import os
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal

from segue.core.errors import ConfigError
from segue.core.json import Json

SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
"""The files that are read beside the weights."""

_FLOATS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def check(name: str, source: Path) -> None:
    """Refuse a model that llama.cpp would get wrong after this conversion."""
    config, tokenizer = _json(source / "config.json"), _json(source / "tokenizer.json")
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    rope = config.get("rope_parameters") or {}
    if config.get("model_type") != "llama":
        obstacle = f"the {config.get('model_type')} architecture"
    elif config.get("quantization_config"):
        obstacle = "quantised weights"
    elif config.get("rope_scaling") or rope.get("rope_type", "default") != "default":
        obstacle = "scaled rotary positions"
    elif [step["type"] for step in steps] != ["Digits", "ByteLevel"] or tokenizer.get("normalizer"):
        obstacle = "its kind of tokenizer"  # llama.cpp knows each way to split text by name; `smollm` is this one.
    else:
        return
    raise ConfigError(
        f"{name} has no GGUF files, and Segue cannot convert a model with {obstacle}. "
        "Name a GGUF build of it, or make one with llama.cpp's convert_hf_to_gguf.py."
    )


def convert(source: Path, weights: list[Path], target: Path) -> None:
    """Write `target`, whole or not at all, holding one tensor in memory at a time. The caller keeps rivals out."""
    config = _json(source / "config.json")
    heads = {"attn_q": config["num_attention_heads"]}
    heads["attn_k"] = config.get("num_key_value_heads") or heads["attn_q"]
    partial = target.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "llama")
    try:
        _describe(writer, config, heads["attn_q"], heads["attn_k"])
        _add_vocabulary(writer, source, config["vocab_size"])
        tensors = _tensors(weights, config["num_hidden_layers"])
        for name, tensor in tensors.items():
            block, size = gguf.GGML_QUANT_SIZES[_kind(tensor)]
            nbytes = math.prod(tensor.shape) // block * size
            writer.add_tensor_info(name, tensor.shape, np.dtype("f4"), nbytes, _kind(tensor))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name, tensor in tensors.items():
            values = _values(tensor)
            if count := heads.get(name.split(".")[-2]):
                # Transformers rotates the two halves of a head against each other, and llama.cpp neighbouring rows.
                values = values.reshape(count, 2, -1, *tensor.shape[1:]).swapaxes(1, 2).reshape(tensor.shape)
            writer.write_tensor_data(gguf.quantize(values, _kind(tensor)))
        writer.close()
        with partial.open("r+b") as written:
            os.fsync(written)
        partial.replace(target)
    except (KeyError, ValueError) as error:
        raise ConfigError(f"Cannot convert the model in {source} ({error!r}). Name a GGUF build of it.") from None
    finally:
        writer.close()
        partial.unlink(missing_ok=True)


def _json(file: Path) -> Json:
    try:
        return dict(json.loads(file.read_bytes()))
    except ValueError as error:
        raise ConfigError(f"{file} is not JSON ({error}). Delete it to download it again.") from None


def _describe(writer: gguf.GGUFWriter, config: Json, heads: int, key_heads: int) -> None:
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(key_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base((config.get("rope_parameters") or config).get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_vocabulary(writer: gguf.GGUFWriter, source: Path, size: int) -> None:
    tokenizer, kinds = _json(source / "tokenizer.json"), gguf.TokenType
    known = {id: (text, kinds.NORMAL) for text, id in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        known[added["id"]] = (added["content"], kinds.CONTROL if added["special"] else kinds.USER_DEFINED)
    tokens = [known.get(id, (f"[PAD{id}]", kinds.UNUSED)) for id in range(size)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)  # With the chat template.


def _tensors(weights: list[Path], layers: int) -> dict[str, LocalTensor]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    tensors = {}
    for file in weights:
        for name, tensor in SafetensorsLocal(file).tensors.items():
            if not name.endswith("inv_freq"):  # Older checkpoints store this table; llama.cpp computes it.
                tensors[names.get_name(name, try_suffixes=(".weight", ".bias")) or names[name]] = tensor
    return tensors


def _kind(tensor: LocalTensor) -> gguf.GGMLQuantizationType:
    # Q8_0 packs rows in blocks of 32, and llama.cpp wants norms and biases in full precision.
    packs = len(tensor.shape) == 2 and tensor.shape[1] % 32 == 0
    return gguf.GGMLQuantizationType.Q8_0 if packs else gguf.GGMLQuantizationType.F32


def _values(tensor: LocalTensor) -> "np.ndarray[Any, Any]":
    values = np.asarray(tensor.mmap_bytes()).view(_FLOATS[tensor.dtype]).reshape(tensor.shape)
    # numpy has no bfloat16, which is the upper half of a float32.
    return (values.astype("u4") << 16).view("f4") if tensor.dtype == "BF16" else values.astype("f4")
