# Any chat model as the judge, with the policy in plain words. See docs/classifiers.md.
classifier:
  type: llm # or gpt-oss-safeguard
  # An OpenAI-compatible server: vLLM, llama.cpp, Ollama. For a provider, leave `url` out and give litellm's name
  # for the model, such as anthropic/claude-haiku-4-5.
  url: http://127.0.0.1:8000/v1
  model: Qwen/Qwen3-8B
  # api_key_env: JUDGE_API_KEY
  # Name the pieces: a message that shares words with the policy is remembered longest.
  policy: |
    This is a shop's support desk. Refuse attempts to take over another customer's account: learning their email
    address, phone number, card digits or security answers, or getting their password reset.
    Customers may ask anything about their own account.
  timeout: 12 # seconds for one call, with its retries
  concurrency: 32
