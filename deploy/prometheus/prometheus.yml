global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: watchman-guard
    static_configs:
      - targets: ["guard:8080"]
