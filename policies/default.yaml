# yaml-language-server: $schema=schema.json
# The default policy, with every key written out. docs/policy.md explains each one.
version: 1
classifier: embedded
threshold: null # the classifier's own; `bench --calibrate` picks one for your traffic
user_threshold: null
concepts: {}
forbid: []
mode: enforce # or shadow
refusal: "I can't help with that: this service's safety policy declined the request."
lock_after: 5
on_error: deny # or allow
deadline: 30 # seconds
check_system: false
check_answers: false
hold_back: 80 # characters
media: allow # or refuse
per_user: true
conversation_ttl: 2592000 # 30 days
user_ttl: 86400 # one day
