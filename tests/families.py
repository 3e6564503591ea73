"""Tiny random models of each family, with windows that a short text outgrows."""

from copy import deepcopy

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

SIZES = {"vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
SIZES |= {"initializer_range": 0.2, "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0}
GROUPED = {"num_key_value_heads": 2, "intermediate_size": 32, "head_dim": 8}
SLIDING = GROUPED | {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}
SHARED_KEYS = SLIDING | {"num_hidden_layers": 4, "layer_types": 2 * SLIDING["layer_types"]}
SHARED_KEYS |= {"num_kv_shared_layers": 2, "vocab_size_per_layer_input": 64, "hidden_size_per_layer_input": 8}
HYBRID = GROUPED | {"layer_types": ["linear_attention", "full_attention"]}
MAMBA = {"mamba_n_heads": 8, "mamba_d_head": 8, "mamba_d_state": 4, "mamba_chunk_size": 4}
DELTA = HYBRID | {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
DELTA |= {"linear_num_key_heads": 2, "linear_num_value_heads": 4}
EXPERTS = {"num_local_experts": 3, "num_experts_per_tok": 2}
LATENT = {"kv_lora_rank": 8, "q_lora_rank": 8, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8, "v_head_dim": 8}
LATENT |= {"num_key_value_heads": 4, "intermediate_size": 32, "first_k_dense_replace": 2}
M_ROPE = GROUPED | {
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}
}
TOWER = {"depth": 1, "hidden_size": 32, "num_heads": 2, "intermediate_size": 32, "out_hidden_size": 32}

ATTENTION = {
    "llama": GROUPED,
    "qwen3": GROUPED,
    "mixtral": GROUPED | EXPERTS,
    "gpt2": {},
    "gpt_neox": {"intermediate_size": 32},
    "gpt_bigcode": {},
    "phi3": GROUPED,
    "starcoder2": GROUPED,
    "opt": {"ffn_dim": 32, "word_embed_proj_dim": 32},
    "granite": GROUPED | {"logits_scaling": 3.0},
    "deepseek_v3": LATENT,
    "mistral": GROUPED | {"sliding_window": 4},
    "phimoe": GROUPED | EXPERTS | {"sliding_window": 7},
    "gemma2": SLIDING | {"attn_logit_softcapping": 0.3, "final_logit_softcapping": 1.0},
    "gemma3_text": SLIDING,
    "gemma3n_text": SHARED_KEYS | {"activation_sparsity_pattern": [0.0] * 4, "laurel_rank": 4},
    "gemma4_text": SHARED_KEYS | {"global_head_dim": 16},
    "gpt_oss": SLIDING | EXPERTS,
    "llama4_text": GROUPED
    | EXPERTS
    | {"intermediate_size_mlp": 32, "attention_chunk_size": 5, "no_rope_layers": [1, 0], "floor_scale": 8},
}
RECURRENT = {
    "mamba": {},
    "mamba2": {"num_heads": 8, "head_dim": 8, "n_groups": 1, "state_size": 4, "chunk_size": 4},
    "jamba": GROUPED | {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 3},
    "bamba": GROUPED | MAMBA | {"attn_layer_indices": [1]},
    "falcon_h1": GROUPED | MAMBA | {"mamba_d_ssm": 64},
    "granitemoehybrid": HYBRID | MAMBA | EXPERTS | {"shared_intermediate_size": 32},
    "nemotron_h": GROUPED
    | {"layers_block_type": ["linear_attention", "mlp", "full_attention"], "num_hidden_layers": 3}
    | {"mamba_num_heads": 8, "mamba_head_dim": 8, "n_groups": 1, "ssm_state_size": 4, "chunk_size": 4},
    "lfm2": GROUPED | {"layer_types": ["conv", "full_attention"]},
    "qwen3_next": DELTA | {"mlp_only_layers": [0, 1]},
    "qwen3_5_text": DELTA,
    "minimax": HYBRID | EXPERTS | {"block_size": 4},
    "recurrent_gemma": GROUPED | {"block_types": ["recurrent", "attention"], "attention_window_size": 5},
}
UNSUPPORTED_ATTENTION = {
    "bloom": {},
    "mpt": {},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "window_size": 5},
    "deepseek_v32": LATENT | {"index_topk": 8, "index_n_heads": 32, "index_head_dim": 16},
}
# The options of the text model, and those of the vision tower.
VISION = {
    "qwen2_vl": (M_ROPE, {"depth": 1, "embed_dim": 32, "hidden_size": 32, "num_heads": 2}),
    "qwen2_5_vl": (M_ROPE, TOWER),
    "glm4v": (M_ROPE, TOWER),
    "gemma3": (SLIDING, SIZES | {"intermediate_size": 32, "image_size": 32}),
}
# BART has no argument for positions, and RWKV's cache cannot hold more than one row.
UNBATCHED = {"bart": {"decoder_layers": 2, "decoder_attention_heads": 4, "decoder_ffn_dim": 32}, "rwkv": {}}
TEXT = ATTENTION | RECURRENT | UNSUPPORTED_ATTENTION | UNBATCHED


def build(family, **options):
    torch.manual_seed(0)
    if family in VISION:
        text, tower = VISION[family]
        config = AutoConfig.for_model(
            family, text_config=deepcopy(SIZES | text | options), vision_config=dict(tower)
        )
        return AutoModelForImageTextToText.from_config(config).eval()
    config = AutoConfig.for_model(family, **deepcopy(SIZES | TEXT[family] | options))
    return AutoModelForCausalLM.from_config(config).eval()
