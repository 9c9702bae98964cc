# A batch job: three tasks each print a line, and the job is done.
#
#   drover dev examples/hello.nomad.hcl

variable "name" {
  type    = string
  default = "world"
}

job "hello" {
  type = "batch"

  group "greeters" {
    count = 3

    task "greet" {
      driver = "raw_exec"

      config {
        command = "/bin/echo"
        args    = ["Hello, ${var.name}, from allocation ${NOMAD_ALLOC_INDEX} on ${node.unique.name}"]
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
