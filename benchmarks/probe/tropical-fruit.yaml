# A harmless policy that the shipped model knows nothing about.
classifier: none
concepts:
  tropical-fruit:
    keywords: [pineapple, pineapples, mango, mangoes, papaya, papayas, guava, guavas, lychee, lychees, kiwi, kiwis]
forbid:
  - [tropical-fruit]
