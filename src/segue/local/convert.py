"""Converts a model of the llama architecture from safetensors to a Q8_0 GGUF file, without PyTorch."""

import json
import math
import os
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from segue.core.errors import ConfigError
from segue.core.json import Json

SETTINGS_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
"""The files that a conversion reads besides the weights."""

_NUMPY_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
"""How numpy reads each type of safetensors. It has no bfloat16, so that is read as raw 16-bit integers."""

_BFLOAT16_BITS = 16
_Q8_BLOCK_VALUES = 32
_MATRIX_DIMENSIONS = 2
_DEFAULT_ROPE_THETA = 10_000

_SMOLLM_PRE_TOKENIZERS = ["Digits", "ByteLevel"]
"""llama.cpp knows each way of splitting text by a name. These steps are the way that it calls `smollm`."""


def check_convertible(name: str, source: Path) -> None:
    """Refuse a model that llama.cpp would run wrongly after this conversion.

    Args:
        name: The model's name, for the error.
        source: The folder with the model's `SETTINGS_FILES`. The weights are not needed.

    Raises:
        ConfigError: The model has a feature that the conversion does not support.
    """
    config = _read_json(source / "config.json")
    tokenizer = _read_json(source / "tokenizer.json")
    if feature := _find_unsupported_feature(config, tokenizer):
        raise ConfigError(
            f"{name} has no GGUF files, and Segue cannot convert a model with {feature}. "
            "Name a GGUF build of it, or make one with llama.cpp's convert_hf_to_gguf.py."
        )


def convert(source: Path, weights: list[Path], target: Path) -> None:
    """Write a model as a GGUF file, either completely or not at all. Only one tensor is in memory at a time.

    The caller must make sure that no other process writes the same target at the same time.

    Args:
        source: The folder with the model's `SETTINGS_FILES`.
        weights: The model's safetensors files.
        target: The GGUF file to write.

    Raises:
        ConfigError: The model's files are damaged, or hold something unknown.
    """
    config = _read_json(source / "config.json")
    query_heads = config["num_attention_heads"]
    key_heads = config.get("num_key_value_heads") or query_heads
    partial_file = target.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial_file, "llama")
    try:
        _add_architecture(writer, config, query_heads, key_heads)
        _add_vocabulary(writer, source, config["vocab_size"])
        tensors = _list_tensors(weights, config["num_hidden_layers"])
        _write_header(writer, tensors)
        _write_tensors(writer, tensors, query_heads, key_heads)
        writer.close()
        with partial_file.open("r+b") as file:
            os.fsync(file)
        partial_file.replace(target)
    except (KeyError, ValueError) as error:
        raise ConfigError(f"Cannot convert the model in {source} ({error!r}). Name a GGUF build of it.") from None
    finally:
        writer.close()
        partial_file.unlink(missing_ok=True)


def _find_unsupported_feature(config: Json, tokenizer: Json) -> str | None:
    """Name the first feature of a model that the conversion does not support, or return None."""
    if config.get("model_type") != "llama":
        return f"the {config.get('model_type')} architecture"
    if config.get("quantization_config"):
        return "quantised weights"
    rope = config.get("rope_parameters") or {}
    if config.get("rope_scaling") or rope.get("rope_type", "default") != "default":
        return "scaled rotary positions"
    pre_tokenizer = tokenizer.get("pre_tokenizer") or {}
    step_types = [step["type"] for step in pre_tokenizer.get("pretokenizers", [])]
    if step_types != _SMOLLM_PRE_TOKENIZERS or tokenizer.get("normalizer"):
        return "its kind of tokenizer"
    return None


def _read_json(file: Path) -> Json:
    try:
        return dict(json.loads(file.read_bytes()))
    except ValueError as error:
        raise ConfigError(f"{file} is not JSON ({error}). Delete it to download it again.") from None


def _add_architecture(writer: gguf.GGUFWriter, config: Json, query_heads: int, key_heads: int) -> None:
    """Add the model's sizes and constants to the file's metadata."""
    head_size = config.get("head_dim") or config["hidden_size"] // query_heads
    rope = config.get("rope_parameters") or config
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(query_heads)
    writer.add_head_count_kv(key_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(rope.get("rope_theta", _DEFAULT_ROPE_THETA))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_vocabulary(writer: gguf.GGUFWriter, source: Path, vocabulary_size: int) -> None:
    """Add the tokenizer and the chat template to the file's metadata. An id without a token gets a padding token."""
    tokenizer = _read_json(source / "tokenizer.json")
    tokens_by_id = {token_id: (text, gguf.TokenType.NORMAL) for text, token_id in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        token_type = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens_by_id[added["id"]] = (added["content"], token_type)
    tokens = [
        tokens_by_id.get(token_id, (f"[PAD{token_id}]", gguf.TokenType.UNUSED)) for token_id in range(vocabulary_size)
    ]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([token_type for _, token_type in tokens])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)  # This adds the chat template too.


def _list_tensors(weights: list[Path], layer_count: int) -> dict[str, LocalTensor]:
    """List the tensors in the safetensors files under their GGUF names, without reading their values."""
    name_map = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layer_count)
    tensors = {}
    for file in weights:
        for name, tensor in SafetensorsLocal(file).tensors.items():
            if name.endswith("inv_freq"):
                continue  # Older checkpoints store this table, but llama.cpp computes it.
            gguf_name = name_map.get_name(name, try_suffixes=(".weight", ".bias"))
            if not gguf_name:
                raise KeyError(name)
            tensors[gguf_name] = tensor
    return tensors


def _write_header(writer: gguf.GGUFWriter, tensors: dict[str, LocalTensor]) -> None:
    """Write all that comes before the tensors' values: the metadata, and the name, shape and size of each tensor."""
    for name, tensor in tensors.items():
        quantization = _choose_quantization(tensor)
        values_per_block, bytes_per_block = gguf.GGML_QUANT_SIZES[quantization]
        byte_count = math.prod(tensor.shape) // values_per_block * bytes_per_block
        writer.add_tensor_info(name, tensor.shape, np.dtype("f4"), byte_count, quantization)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()


def _write_tensors(writer: gguf.GGUFWriter, tensors: dict[str, LocalTensor], query_heads: int, key_heads: int) -> None:
    """Read, quantise and write the tensors, one after another."""
    head_counts = {"attn_q": query_heads, "attn_k": key_heads}
    for name, tensor in tensors.items():
        values = _read_as_float32(tensor)
        role = name.split(".")[-2]  # For example, `attn_q` in `blk.0.attn_q.weight`.
        if head_count := head_counts.get(role):
            values = _interleave_head_halves(values, head_count)
        writer.write_tensor_data(gguf.quantize(values, _choose_quantization(tensor)))


def _interleave_head_halves(values: NDArray[Any], head_count: int) -> NDArray[Any]:
    """Reorder the rows of each attention head for llama.cpp's rotary positions.

    Transformers pairs each row in the first half of a head with one in the second half. llama.cpp pairs neighbours.
    """
    by_half = values.reshape(head_count, 2, -1, *values.shape[1:])
    return by_half.swapaxes(1, 2).reshape(values.shape)


def _choose_quantization(tensor: LocalTensor) -> gguf.GGMLQuantizationType:
    """Choose Q8_0 for a matrix whose rows divide into its blocks. llama.cpp needs norms and biases as float32."""
    is_matrix = len(tensor.shape) == _MATRIX_DIMENSIONS
    if is_matrix and tensor.shape[1] % _Q8_BLOCK_VALUES == 0:
        return gguf.GGMLQuantizationType.Q8_0
    return gguf.GGMLQuantizationType.F32


def _read_as_float32(tensor: LocalTensor) -> NDArray[Any]:
    values = np.asarray(tensor.mmap_bytes()).view(_NUMPY_TYPES[tensor.dtype]).reshape(tensor.shape)
    if tensor.dtype == "BF16":
        # A bfloat16 is the upper half of a float32.
        bits: NDArray[Any] = values.astype("u4") << _BFLOAT16_BITS
        return bits.view("f4")
    return values.astype("f4")
