# Its children fail, and are restarted once and rescheduled once.
job "report" {
  type = "batch"
  parameterized {
    payload        = "required"
    meta_required  = ["day"]
    max_concurrent = 4
  }
  group "work" {
    dense_indexes    = true
    max_run_duration = "2h"
    restart {
      attempts = 1
      delay    = "10ms"
    }
    reschedule {
      attempts = 1
      delay    = "5s"
    }
    disconnect {
      lost_after = "10m"
      reconcile  = "keep_original"
    }
    task "main" {
      driver = "raw_exec"
      config { command = "/bin/false" }
      dispatch_payload { file = "input" }
      action "flush" { command = "/bin/sync" }
    }
  }
}
