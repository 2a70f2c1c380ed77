"""Writes a tiny BART and a tiny Qwen2 with random weights, so that tests download no model."""

import sys

import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]

vocabulary = {
    token: i for i, token in enumerate(SPECIAL + sorted(pre_tokenizers.ByteLevel.alphabet()))
}
bytewise = Tokenizer(models.BPE(vocabulary, []))
bytewise.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
bytewise.decoder = decoders.ByteLevel()
bytewise.add_special_tokens(SPECIAL)
tokenizer = transformers.PreTrainedTokenizerFast(
    tokenizer_object=bytewise, pad_token=SPECIAL[0], eos_token=SPECIAL[2]
)

tokens = {"vocab_size": len(vocabulary), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
halves = {f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in sizes.items()}
bart = transformers.BartConfig(d_model=16, **halves, **tokens)
qwen = transformers.Qwen2Config(
    hidden_size=16,
    intermediate_size=32,
    num_hidden_layers=1,
    num_attention_heads=2,
    num_key_value_heads=2,
    **tokens,
)
for name, model in [
    ("bart", transformers.BartForConditionalGeneration(bart)),
    ("qwen", transformers.Qwen2ForCausalLM(qwen)),
]:
    model.save_pretrained(f"{sys.argv[1]}/{name}")
    tokenizer.save_pretrained(f"{sys.argv[1]}/{name}")
