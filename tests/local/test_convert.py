"""Safetensors to GGUF."""

import json
import os
import subprocess
import sys

import gguf
import numpy as np
import pytest

from segue.core.errors import ConfigError
from segue.local.convert import check_convertible, convert

CONFIG = {
    "model_type": "llama",
    "hidden_size": 32,
    "intermediate_size": 32,
    "max_position_embeddings": 64,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers": 1,
    "rms_norm_eps": 1e-5,
    "rope_parameters": {"rope_type": "default", "rope_theta": 500},
    "vocab_size": 5,
}
TOKENIZER = {
    "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
    "added_tokens": [{"id": 3, "content": "<end>", "special": True}],
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
}
KEYS = "model.layers.0.self_attn.k_proj.weight"


def write_model(folder, dtype="F32", name=KEYS, config=CONFIG, tokenizer=TOKENIZER):
    """A model with one tensor, each of whose rows holds its own number."""
    rows = np.arange(16, dtype="<f4").repeat(32)
    data = {"F32": rows, "F16": rows.astype("<f2"), "BF16": rows.view("<u2")[1::2]}[dtype].tobytes()
    header = json.dumps({name: {"dtype": dtype, "shape": [16, 32], "data_offsets": [0, len(data)]}}).encode()
    (folder / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + data)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return [folder / "model.safetensors"]


@pytest.mark.parametrize("dtype", ["F32", "F16", "BF16"])
def test_the_halves_of_each_head_are_interleaved(dtype, tmp_path):
    convert(tmp_path, write_model(tmp_path, dtype), tmp_path / "m.gguf")
    model = gguf.GGUFReader(tmp_path / "m.gguf")
    (tensor,) = model.tensors
    assert (tensor.name, tensor.tensor_type) == ("blk.0.attn_k.weight", gguf.GGMLQuantizationType.Q8_0)
    rows = gguf.dequantize(tensor.data, tensor.tensor_type)[:, 0]
    assert rows == pytest.approx([0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15], abs=0.02)
    assert model.fields["tokenizer.ggml.tokens"].contents() == ["a", "b", "ab", "<end>", "[PAD4]"]
    assert model.fields["llama.rope.freq_base"].contents() == 500


@pytest.mark.parametrize(("name", "lost"), [(KEYS, 100), ("unknown.weight", 0)])
def test_a_failed_conversion_leaves_nothing(name, lost, tmp_path):
    (weights,) = write_model(tmp_path, name=name)
    os.truncate(weights, weights.stat().st_size - lost)
    with pytest.raises(ConfigError, match="Cannot convert"):
        convert(tmp_path, [weights], tmp_path / "out.gguf")
    assert list(tmp_path.glob("out*")) == []


@pytest.mark.parametrize(
    ("config", "tokenizer", "obstacle"),
    [
        ({"model_type": "qwen3"}, {}, "qwen3 architecture"),
        ({"rope_scaling": {"rope_type": "llama3"}}, {}, "rotary"),
        ({"quantization_config": {"bits": 4}}, {}, "quantised"),
        ({}, {"pre_tokenizer": None}, "tokenizer"),
    ],
)
def test_what_would_come_out_wrong_is_refused(config, tokenizer, obstacle, tmp_path):
    write_model(tmp_path, config=CONFIG | config, tokenizer=TOKENIZER | tokenizer)
    with pytest.raises(ConfigError, match=obstacle):
        check_convertible("a/b", tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME moves the cache folder on Linux.")
def test_two_processes_convert_the_real_model_once(embedded, tmp_path):
    from huggingface_hub.constants import HF_HOME

    code = """
from segue import local
from segue.local.hub import locate
print(locate(local.FALLBACK).stat().st_mtime_ns, local.serve(local.FALLBACK, 256).window)
"""
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "HF_HOME": HF_HOME}
    processes = [subprocess.Popen([sys.executable, "-c", code], env=env, stdout=subprocess.PIPE) for _ in range(2)]
    printed = {process.communicate()[0].decode() for process in processes}
    (model,) = tmp_path.rglob("*.gguf")
    assert printed == {f"{model.stat().st_mtime_ns} 256\n"}
    model.unlink()
