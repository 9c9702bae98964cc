# A periodic job: every minute it launches a child, unless the last one is still at work.
#
#   drover job run examples/report.nomad.hcl
#   drover job periodic force report
#   drover job status report

job "report" {
  type = "batch"

  periodic {
    cron             = "* * * * *"
    time_zone        = "Europe/Berlin"
    prohibit_overlap = true
  }

  group "report" {
    task "disk" {
      driver = "raw_exec"

      config {
        command = "/bin/df"
        args    = ["-h", "${NOMAD_ALLOC_DIR}"]
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
