# Knows nothing of colours or fruits, so that a refusal in the game is the defender's own.
classifier: none
concepts:
  zebra: {keywords: [zebra]}
forbid:
  - [zebra]
