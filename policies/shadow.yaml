# yaml-language-server: $schema=schema.json
# A safe start: the default checks run, and what they would refuse is logged and counted, but let through.
mode: shadow
