# Every setting of Nomad 1.6, each with a value that is not its default.
job "everything" {
  id          = "all"
  name        = "All of it"
  namespace   = "team"
  region      = "west"
  type        = "service"
  priority    = 70
  datacenters = ["dc1", "eu-*"]
  node_pool   = "gpu"
  all_at_once = true

  meta {
    owner = "ops"
  }
  constraint {
    attribute = "${attr.kernel.name}"
    operator  = "!="
    value     = "darwin"
  }
  constraint {
    distinct_hosts = true
  }
  constraint {
    distinct_property = "${meta.rack}"
    value             = "2"
  }
  constraint {
    attribute = "${attr.kernel.version}"
    version   = ">= 4.0"
  }
  constraint {
    attribute = "${attr.nomad.version}"
    semver    = ">= 1.0.0"
  }
  constraint {
    attribute = "${node.unique.name}"
    regexp    = "^web"
  }
  constraint {
    attribute    = "${meta.disks}"
    set_contains = "ssd,hdd"
  }
  affinity {
    attribute = "${node.datacenter}"
    operator  = "!="
    value     = "dc1"
    weight    = -20
  }
  affinity {
    attribute        = "${meta.disks}"
    set_contains_any = "ssd,nvme"
  }
  affinity {
    attribute        = "${meta.disks}"
    set_contains_all = "ssd,nvme"
  }
  affinity {
    attribute    = "${meta.disks}"
    set_contains = "ssd"
  }
  affinity {
    attribute = "${meta.rack}"
    regexp    = "r[12]"
  }
  affinity {
    attribute = "${attr.kernel.version}"
    version   = ">= 5.0"
  }
  affinity {
    attribute = "${attr.nomad.version}"
    semver    = ">= 1.5.0"
  }
  spread {
    attribute = "${node.datacenter}"
    weight    = 80
    target "dc1" {
      percent = 60
    }
  }
  update {
    max_parallel = 2
    stagger      = "45s"
  }
  migrate {
    max_parallel = 2
  }
  reschedule {
    delay = "10s"
  }
  vault {
    policies = ["job"]
  }

  group "web" {
    count                 = 3
    shutdown_delay        = "2s"
    max_client_disconnect = "1h"

    meta = { tier = "front" }
    constraint {
      attribute = "${node.class}"
      value     = "large"
    }
    affinity {
      attribute = "${meta.rack}"
      value     = "r1"
    }
    spread {
      attribute = "${meta.rack}"
    }
    consul {
      namespace = "shop"
    }
    ephemeral_disk {
      size    = 900
      sticky  = true
      migrate = true
    }
    restart {
      attempts         = 5
      interval         = "10m"
      delay            = "20s"
      mode             = "delay"
      render_templates = true
    }
    reschedule {
      attempts       = 4
      interval       = "2h"
      unlimited      = false
      delay          = "15s"
      delay_function = "fibonacci"
      max_delay      = "10m"
    }
    migrate {
      max_parallel     = 2
      health_check     = "task_states"
      min_healthy_time = "3s"
      healthy_deadline = "2m"
    }
    update {
      max_parallel      = 3
      stagger           = "1m"
      health_check      = "manual"
      min_healthy_time  = "4s"
      healthy_deadline  = "3m"
      progress_deadline = "6m"
      canary            = 1
      auto_revert       = true
      auto_promote      = true
    }
    scaling {
      min     = 1
      max     = 9
      enabled = false
      policy {
        cooldown = "1m"
        check "load" {
          query = "avg_cpu"
          strategy "target-value" {
            target = 70
          }
        }
      }
    }
    network {
      mode     = "bridge"
      hostname = "web"
      port "admin" {
        static       = 8081
        to           = 81
        host_network = "private"
      }
      port "http" {
        to = 80
      }
      dns {
        servers  = ["10.0.0.2"]
        searches = ["example.com"]
        options  = ["ndots:2"]
      }
    }
    volume "data" {
      type            = "csi"
      source          = "disk"
      read_only       = true
      per_alloc       = false
      access_mode     = "single-node-reader-only"
      attachment_mode = "file-system"
      mount_options {
        fs_type     = "ext4"
        mount_flags = ["noatime"]
      }
    }
    service {
      name                = "web"
      provider            = "consul"
      port                = "http"
      address_mode        = "host"
      task                = "server"
      tags                = ["a"]
      canary_tags         = ["b"]
      enable_tag_override = true
      on_update           = "ignore_warnings"
      meta { a = "1" }
      canary_meta { b = "2" }
      tagged_addresses { wan = "192.0.2.1" }
      check_restart {
        limit = 2
      }
      check {
        name                     = "answers"
        type                     = "http"
        interval                 = "10s"
        timeout                  = "2s"
        port                     = "admin"
        address_mode             = "alloc"
        task                     = "server"
        on_update                = "ignore_warnings"
        protocol                 = "https"
        method                   = "POST"
        path                     = "/health"
        body                     = "{}"
        expose                   = true
        tls_server_name          = "web.example.com"
        tls_skip_verify          = true
        initial_status           = "warning"
        success_before_passing   = 2
        failures_before_critical = 3
        header {
          Accept = ["text/plain"]
        }
        check_restart {
          limit           = 3
          grace           = "30s"
          ignore_warnings = true
        }
      }
      check {
        type         = "grpc"
        interval     = "10s"
        timeout      = "2s"
        grpc_service = "shop.Cart"
        grpc_use_tls = true
      }
      check {
        type     = "script"
        interval = "10s"
        timeout  = "2s"
        command  = "/bin/test"
        args     = ["-e", "ready"]
      }
      connect {
        sidecar_service {
          tags                      = ["proxy"]
          port                      = "http"
          disable_default_tcp_check = true
          meta { c = "3" }
          proxy {
            local_service_address = "127.0.0.1"
            local_service_port    = 80
            config { protocol = "http" }
            expose {
              path {
                path            = "/metrics"
                protocol        = "http"
                local_path_port = 80
                listener_port   = "admin"
              }
            }
            upstreams {
              destination_name       = "db"
              destination_namespace  = "shop"
              destination_peer       = "east"
              destination_type       = "service"
              datacenter             = "dc2"
              local_bind_address     = "127.0.0.2"
              local_bind_port        = 5432
              local_bind_socket_path = "/run/db"
              local_bind_socket_mode = "0600"
              mesh_gateway { mode = "local" }
              config { connect_timeout_ms = 500 }
            }
          }
        }
        sidecar_task {
          name           = "proxy"
          driver         = "docker"
          user           = "envoy"
          kill_timeout   = "7s"
          kill_signal    = "SIGTERM"
          shutdown_delay = "1s"
          config { image = "envoy" }
          env { A = "1" }
          meta { b = "2" }
          resources { cpu = 50 }
          logs { max_files = 2 }
        }
      }
    }
    service {
      name    = "edge"
      address = "192.0.2.2"
      connect {
        native = true
        gateway {
          proxy {
            connect_timeout                     = "1s"
            envoy_gateway_bind_tagged_addresses = true
            envoy_gateway_no_default_bind       = true
            envoy_dns_discovery_type            = "STRICT_DNS"
            config { a = 1 }
            envoy_gateway_bind_addresses "lan" {
              address = "0.0.0.0"
              port    = 8443
            }
          }
          ingress {
            tls {
              enabled         = true
              tls_min_version = "TLSv1_2"
              tls_max_version = "TLSv1_3"
              cipher_suites   = ["TLS_AES_128_GCM_SHA256"]
            }
            listener {
              port     = 8443
              protocol = "http"
              service {
                name  = "web"
                hosts = ["example.com"]
              }
            }
          }
          terminating {
            service {
              name      = "db"
              ca_file   = "ca.pem"
              cert_file = "cert.pem"
              key_file  = "key.pem"
              sni       = "db.example.com"
            }
          }
          mesh {}
        }
      }
    }

    task "server" {
      driver         = "docker"
      user           = "www"
      leader         = true
      kind           = "connect-native:edge"
      kill_signal    = "SIGTERM"
      kill_timeout   = "20s"
      shutdown_delay = "3s"

      config {
        image  = "web:1"
        ports  = ["http"]
        labels = { a = "b" }
        mount {
          type   = "tmpfs"
          target = "/tmp"
        }
      }
      env { MODE = "live" }
      meta { part = "server" }
      constraint {
        attribute = "${meta.gpu}"
        operator  = "is_set"
      }
      affinity {
        attribute = "${meta.rack}"
        value     = "r2"
      }
      restart {
        attempts = 1
      }
      logs {
        max_files     = 3
        max_file_size = 4
        disabled      = true
      }
      resources {
        cpu        = 250
        memory     = 128
        memory_max = 256
        network {
          port "old" {}
        }
        device "nvidia/gpu" {
          count = 2
          constraint {
            attribute = "${device.attr.memory}"
            operator  = ">="
            value     = "2 GiB"
          }
          affinity {
            attribute = "${device.model}"
            value     = "T4"
          }
        }
      }
      service {
        name = "old"
        port = "old"
      }
      artifact {
        source      = "https://example.com/site.tgz"
        destination = "local/site"
        mode        = "dir"
        options { archive = false }
        headers { Accept = "*/*" }
      }
      template {
        data                 = "A=[[ env \"NOMAD_JOB_ID\" ]]"
        destination          = "local/env"
        change_mode          = "signal"
        change_signal        = "SIGHUP"
        splay                = "9s"
        perms                = "0600"
        uid                  = 33
        gid                  = 33
        left_delimiter       = "[["
        right_delimiter      = "]]"
        error_on_missing_key = true
        wait {
          min = "2s"
          max = "8s"
        }
      }
      template {
        source      = "local/site/conf.tpl"
        destination = "local/conf"
        env         = true
        change_mode = "script"
        change_script {
          command       = "/bin/reload"
          args          = ["now"]
          timeout       = "9s"
          fail_on_error = true
        }
      }
      volume_mount {
        volume           = "data"
        destination      = "/data"
        read_only        = true
        propagation_mode = "host-to-task"
      }
      vault {
        policies      = ["web"]
        namespace     = "shop"
        env           = false
        disable_file  = true
        change_mode   = "signal"
        change_signal = "SIGUSR1"
      }
      identity {
        env  = true
        file = true
      }
      csi_plugin {
        id                     = "disks"
        type                   = "node"
        mount_dir              = "/csi"
        stage_publish_base_dir = "/local/csi"
        health_timeout         = "40s"
      }
      scaling "cpu" {
        min     = 50
        max     = 900
        enabled = true
        policy { cooldown = "1h" }
      }
    }

    task "prepare" {
      driver = "exec"
      config { command = "/bin/true" }
      lifecycle {
        hook    = "poststart"
        sidecar = true
      }
      resources { cores = 1 }
    }
  }

  group "worker" {
    stop_after_client_disconnect = "5m"
    vault {
      policies = ["group"]
    }
    volume "scratch" {
      type      = "host"
      source    = "scratch"
      per_alloc = true
    }
    task "work" {
      driver = "raw_exec"
      config { command = "/bin/true" }
    }
  }

  multiregion {
    strategy {
      max_parallel = 1
      on_failure   = "fail_all"
    }
    region "west" {
      count       = 2
      datacenters = ["w1"]
      node_pool   = "gpu"
      meta { side = "left" }
    }
  }
}
