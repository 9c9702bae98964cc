# A service: it is kept running until it is stopped.
#
#   drover job run examples/clock.nomad.hcl
#   drover alloc logs -f -job clock
#   drover job scale clock 3
#   drover job stop clock

job "clock" {
  group "clocks" {
    count = 2

    # A task that exits is started again where it is, twice in ten minutes...
    restart {
      attempts = 2
      interval = "10m"
      delay    = "2s"
      mode     = "fail"
    }

    # ...and after that its allocation is replaced, on another node if there is one.
    reschedule {
      unlimited      = true
      delay          = "5s"
      delay_function = "exponential"
      max_delay      = "5m"
    }

    task "tell" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "while date +%T; do sleep 5; done"]
      }

      # A shell acts on the default, SIGINT, only once its current command has ended.
      kill_signal = "SIGTERM"

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
