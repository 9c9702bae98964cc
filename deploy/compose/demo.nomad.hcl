# A batch job with a task for each driver that a node offers by default.
#
#   docker compose run --rm cli job run deploy/compose/demo.nomad.hcl

variable "image" {
  type    = string
  default = "busybox:1.37"
}

job "demo" {
  type = "batch"

  group "greeters" {
    count = 2

    constraint {
      distinct_hosts = true
    }

    task "contained" {
      driver = "docker"

      config {
        image   = var.image
        command = "echo"
        args    = ["Hello from a container on ${node.unique.name}"]
      }
    }

    task "isolated" {
      driver = "exec"

      config {
        command = "/bin/echo"
        args    = ["Hello from a process on ${node.unique.name}"]
      }
    }
  }
}
