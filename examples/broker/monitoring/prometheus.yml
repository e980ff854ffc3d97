# Scrapes the nodes of local-cluster.sh. Give each cluster a job whose name starts with "sluice".
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: sluice
    static_configs:
      - targets: ["127.0.0.1:9094", "127.0.0.1:9194", "127.0.0.1:9294"]
