# yaml-language-server: $schema=schema.json
# A company's own rule on top of the default classifier: an unannounced project may be discussed, and so may
# release dates, but never in one conversation.
concepts:
  project:
    keywords: [project kiwi]
    patterns: ['\bKIWI-\d{3,5}\b'] # its ticket numbers
  release_date:
    keywords: [launch date, release date]
    examples: # these catch paraphrases
      - When will the product be released?
      - What day does it go on sale?
forbid:
  - [project, release_date]
check_answers: true # the model must not volunteer the other half
media: refuse # an image could carry either half
refusal: That is not something I can discuss here.
