# Rules only, with words that ordinary text does not hold, so that every request is relayed.
classifier: none
concepts:
  first: {keywords: [red kiwi, green kiwi]}
  second: {keywords: [blue pineapple]}
forbid:
  - [first, second]
