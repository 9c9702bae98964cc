# What `everything.nomad.hcl` can't hold: the settings of batch jobs, and those that came after Nomad 1.6.
job "later" {
  type = "batch"

  periodic {
    crons            = ["@daily", "30 2 * * *"]
    time_zone        = "America/New_York"
    prohibit_overlap = true
    enabled          = false
  }
  parameterized {
    payload        = "required"
    meta_required  = ["a"]
    meta_optional  = ["b"]
    max_concurrent = 4
  }
  ui {
    description = "Runs at night"
    link {
      label = "Runbook"
      url   = "https://example.com/runbook"
    }
  }

  group "shards" {
    dense_indexes    = true
    max_run_duration = "2h"
    disconnect {
      lost_after = "10m"
      replace    = false
      reconcile  = "keep_original"
    }
    scaling {
      max  = 2
      type = "horizontal"
    }
    service {
      name = "shard"
      identity {
        aud = ["consul.io"]
      }
    }
    task "work" {
      driver = "raw_exec"
      config { command = "/bin/true" }
      dispatch_payload { file = "input" }
      consul { namespace = "shop" }
      vault { role = "reader" }
      template {
        data        = "x"
        destination = "local/x"
        once        = true
      }
      identity {
        name          = "cloud"
        aud           = ["example.com"]
        file          = true
        filepath      = "secrets/cloud.jwt"
        ttl           = "1h"
        change_mode   = "signal"
        change_signal = "SIGHUP"
      }
      identity { env = true }
      action "flush" {
        command = "/bin/sync"
        args    = ["-f"]
      }
    }
  }

  group "fenced" {
    disconnect { stop_on_client_after = "1m" }
    task "work" {
      driver = "raw_exec"
      config { command = "/bin/true" }
    }
  }
}
