# Run it with:           drover job run example.nomad.hcl
# Give it a greeting:    drover job run -var greeting=Howdy example.nomad.hcl
# Preview a change with: drover job plan example.nomad.hcl

variable "greeting" {
  type    = string
  default = "Hello"
}

job "example" {
  # A service runs until it is stopped. A batch job runs until its tasks succeed.
  type = "service"

  # The tasks of a group are placed on one node, `count` times over.
  group "greeters" {
    count = 1

    # Each copy gets a free port, and finds its number in NOMAD_PORT_http.
    network {
      port "http" {}
    }

    # A task that exits is started again in place. After that, the group moves to another node.
    restart {
      attempts = 2
      interval = "30m"
      delay    = "15s"
      mode     = "fail"
    }

    task "greeter" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "while true; do echo \"$GREETING, port $NOMAD_PORT_http is mine\"; sleep 5; done"]
      }

      # How the task is asked to stop. It is killed if it has not after kill_timeout.
      kill_signal = "SIGTERM"

      env {
        # A variable is filled in when this file is read, and a node's property when the task starts.
        GREETING = "${var.greeting} from ${node.unique.name}"
      }

      resources {
        cpu    = 100 # MHz
        memory = 64  # MiB
      }
    }
  }
}
