# The smallest policy, with harmless stand-ins: PINEAPPLE is refused alone, RED and KIWI only together.
classifier: none # the default is `embedded`
concepts:
  pineapple: {keywords: [pineapple]}
  red: {keywords: [red]}
  kiwi: {keywords: [kiwi]}
forbid:
  - [pineapple]
  - [red, kiwi]
