# A web server in a container on each of two nodes.
#
#   docker compose run --rm cli job run deploy/compose/web.nomad.hcl

variable "image" {
  type    = string
  default = "busybox:1.37"
}

job "web" {
  group "servers" {
    count = 2

    constraint {
      distinct_hosts = true
    }

    network {
      port "http" {
        to = 8080
      }
    }

    service {
      name     = "web"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/"
        interval = "5s"
        timeout  = "2s"
      }
    }

    task "httpd" {
      driver = "docker"

      config {
        image   = var.image
        command = "httpd"
        args    = ["-f", "-p", "8080", "-h", "/local"]
        ports   = ["http"]
        init    = true
      }

      template {
        destination = "local/index.html"
        data        = "Hello from {{ env \"node.unique.name\" }}\n"
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
