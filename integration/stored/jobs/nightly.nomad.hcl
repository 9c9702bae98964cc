job "nightly" {
  type = "sysbatch"
  periodic {
    crons            = ["0 0 0 1 1 * 2099"]
    time_zone        = "America/New_York"
    prohibit_overlap = true
  }
  task "main" {
    driver = "raw_exec"
    config { command = "/bin/true" }
  }
}
