variable "name" {}
variable "script" {}

job "batch" {
  id   = var.name
  type = "batch"
  group "work" {
    restart { attempts = 0 }
    reschedule { attempts = 0 }
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", var.script]
      }
    }
  }
}
