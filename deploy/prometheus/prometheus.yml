# Scrapes the cluster of docker-compose.yml. For another cluster, change the targets and `ca_file`.

global:
  scrape_interval: 5s
  evaluation_interval: 15s

# A pattern, so that Prometheus also starts without the file.
rule_files: [alerts.yml]

# A certificate names its service's role and region, and not its address.
scrape_configs:
  - job_name: state
    scheme: https
    tls_config: { ca_file: /keys/ca.pem, server_name: state.global.drover }
    static_configs: [{ targets: ["state-1:4647", "state-2:4647", "state-3:4647"] }]

  - job_name: broker
    scheme: https
    tls_config: { ca_file: /keys/ca.pem, server_name: broker.global.drover }
    static_configs: [{ targets: ["broker-1:4648", "broker-2:4648"] }]

  - job_name: scheduler
    scheme: https
    tls_config: { ca_file: /keys/ca.pem, server_name: scheduler.global.drover }
    # The name has an address for each, however many there are.
    dns_sd_configs: [{ names: [scheduler], type: A, port: 4649, refresh_interval: 5s }]

  - job_name: gateway
    scheme: https
    tls_config: { ca_file: /keys/ca.pem, server_name: gateway.global.drover }
    static_configs: [{ targets: ["gateway:4646"] }]

  - job_name: history
    scheme: https
    tls_config: { ca_file: /keys/ca.pem, server_name: history.global.drover }
    static_configs: [{ targets: ["history:4651"] }]

  - job_name: client
    scheme: https
    tls_config: { ca_file: /keys/ca.pem, server_name: node.global.drover }
    static_configs: [{ targets: ["node-1:4650", "node-2:4650"] }]
