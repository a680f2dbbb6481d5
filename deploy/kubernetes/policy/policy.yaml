# The policy that compose and Kubernetes serve. As it stands it is the default one; policies/ has examples.
version: 1
classifier: embedded
