# A web server with a health check, for docs/tutorial.md. It needs python3.

variable "greeting" {
  default = "Hello"
}

variable "module" {
  default = "http.server"
}

job "web" {
  group "front" {
    count = 2

    # One at a time, and each must pass its check for a second before the next is touched.
    update {
      max_parallel     = 1
      min_healthy_time = "1s"
    }

    migrate {
      min_healthy_time = "1s"
    }

    network {
      port "http" {}
    }

    service {
      name = "web"
      port = "http"

      check {
        type     = "http"
        path     = "/"
        interval = "2s"
        timeout  = "1s"
      }
    }

    task "server" {
      driver = "raw_exec"

      config {
        command = "python3"
        args    = ["-m", var.module, "--bind", "${NOMAD_IP_http}", "--directory", "local", "${NOMAD_PORT_http}"]
      }

      template {
        destination = "local/index.html"
        data        = "${var.greeting} from {{ env \"node.unique.name\" }}\n"
      }

      resources {
        cpu    = 50
        memory = 64
      }
    }
  }
}
