# A guard model with a memory, served by `vllm serve meta-llama/Llama-Guard-3-8B`. See docs/classifiers.md.
classifier:
  type: llama-guard # or qwen3guard, or granite-guardian
  url: http://127.0.0.1:8000/v1
  model: meta-llama/Llama-Guard-3-8B
  ignore: [S6] # specialised advice
  memory:
    # Unrelated text can hide a mosaic from a guard, so ask about subsets too. This costs up to `budget` calls a turn.
    monotone: false
    budget: 32
