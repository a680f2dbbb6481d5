# The embedded model settles the clear cases, and only the band between goes to the judge. See docs/classifiers.md.
classifier:
  type: cascade
  allow_below: 0.03 # lower: the judge sees more, and costs more
  refuse_from: 0.9
  judge:
    type: qwen3guard
    url: http://127.0.0.1:8000/v1
    model: Qwen/Qwen3Guard-Gen-4B
    price: {input: 0.05, output: 0.2} # yours, per million tokens, for the cost that `bench` reports
