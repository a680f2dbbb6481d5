# Refuse when two of three classifiers do. If any of them fails, the check fails. See docs/classifiers.md.
classifier:
  type: committee
  votes: majority # or any, all, or a number
  members:
    - embedded
    - type: granite-guardian
      url: http://127.0.0.1:8000/v1
      model: ibm-granite/granite-guardian-3.3-8b
    - type: http # gets {"text": "..."}, and answers {"risk": 0.1}
      url: http://127.0.0.1:9000/check
      threshold: 0.8 # each member votes by its own
