variable "name" {}
variable "release" { default = "1" }

job "service" {
  id = var.name
  update {
    canary           = 1
    min_healthy_time = "10ms"
  }
  group "work" {
    network {
      port "http" {}
    }
    service {
      name     = var.name
      provider = "nomad"
      port     = "http"
      tags     = ["stored"]
    }
    restart { delay = "10ms" }
    task "main" {
      driver = "raw_exec"
      env { RELEASE = var.release }
      config {
        command = "/bin/sleep"
        args    = ["600"]
      }
    }
  }
}
