# As many settings as a cluster takes in one job. No node can run it, so it leaves a blocked evaluation.
job "everything" {
  id          = "all"
  name        = "All of it"
  namespace   = "team"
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
      progress_deadline = "0s"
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
      type            = "host"
      source          = "disk"
      read_only       = true
      per_alloc       = false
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
    }
    service {
      name    = "edge"
      address = "192.0.2.2"
    }

    task "server" {
      driver         = "docker"
      user           = "www"
      leader         = true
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
      type   = "host"
      source = "scratch"
    }
    task "work" {
      driver = "raw_exec"
      config { command = "/bin/true" }
    }
  }
}
