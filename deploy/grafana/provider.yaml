apiVersion: 1
providers:
  - name: watchman-guard
    type: file
    options: {path: /etc/dashboards}
