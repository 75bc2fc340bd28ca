"""A tiny random question-answering checkpoint of any transformers family."""

import torch
import transformers

SIZES = {
    32: "hidden_size d_model n_embd dim emb_dim embedding_size input_embedding_size intra_bottleneck_size "
    "true_hidden_size intermediate_size hidden_dim d_ff d_inner encoder_ffn_dim decoder_ffn_dim ffn_dim "
    "word_embed_proj_dim moe_intermediate_size shared_expert_intermediate_size entity_emb_size entity_vocab_size "
    "pooler_hidden_size feed_forward_size",
    16: "head_dim d_kv d_head rotary_dim",
    2: "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers num_decoder_layers "
    "num_attention_heads n_head n_heads num_heads encoder_attention_heads decoder_attention_heads "
    "num_key_value_heads num_experts num_local_experts num_experts_per_tok",
    128: "max_position_embeddings n_positions max_encoder_position_embeddings",
}
FAMILY_SETTINGS = {
    "deberta": {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]},
    "deberta-v2": {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]},
    "t5": {"decoder_start_token_id": 1},
    "reformer": {"axial_pos_embds": False, "attn_layers": ["local"], "attention_head_size": 16},
    "funnel": {"block_sizes": [1, 1], "num_decoder_layers": 1},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "led": {"attention_window": 8},
    "longformer": {"attention_window": 8},
    "qwen3_next": {"use_cache": False},
    "splinter": {"question_token_id": 3},
    "xmod": {"default_language": "en_XX"},
}


def write_tiny_checkpoint(directory, family, tokenizer_directory, model_class=None, **overrides):
    """Uses the tokenizer in `tokenizer_directory`, whose padding token has id 1."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_directory)
    defaults = transformers.AutoConfig.for_model(family).to_dict()
    settings = {key: size for size, keys in SIZES.items() for key in keys.split() if key in defaults}
    settings |= {"vocab_size": len(tokenizer), "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    settings |= {key: 0.3 for key in ("initializer_range", "init_std") if key in defaults}
    config = transformers.AutoConfig.for_model(family, **settings | FAMILY_SETTINGS.get(family, {}) | overrides)
    torch.manual_seed(0)
    (model_class or transformers.AutoModelForQuestionAnswering).from_config(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory
